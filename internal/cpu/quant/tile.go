package quant

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/isa"
	"github.com/ebbml/ebb/internal/op"
)

// StepBytes is the size of a step of a panel, which has a word for each column. A word is a
// float32, or the signed bytes of four rows.
const StepBytes = 4 * op.PanelCols

// MaxTilePanels is the most panels that any kernel takes at once.
const MaxTilePanels = 4

// A Tile is the argument of the kernels that set some rows of C to those of A times whole panels
// of a packed matrix. No size is 0, and strides count bytes. The amd64 generator repeats the
// order of the fields.
type Tile struct {
	A, B, C             unsafe.Pointer
	Rows, Panels, Steps int
	ARow, BPanel, CRow  int
	// For every two steps, a kernel may prefetch a line for each panel, AheadPanel apart from Ahead on,
	// and then move on by AheadStep. The addresses need not be valid.
	Ahead                 uintptr
	AheadStep, AheadPanel int

	// Add, unless it is 0, has a float kernel add to C.
	Add int

	// The rest is for integers, whose panels have the sums of their columns after the last step.
	// Terms has a RowTerm for each row, and the others a word for each column.
	Terms unsafe.Pointer
	Zeros unsafe.Pointer // int32, or nil for 0
	// Scales and Biases are float32. If they are nil, C is int32. A float kernel takes Biases too, and adds them last.
	Scales, Biases unsafe.Pointer
}

// A RowTerm describes the levels in a row of A.
type RowTerm struct {
	Zero  int32
	Total int32 // of the levels, each less Zero. It is read only with a Tile's Zeros
	Scale float32
}

// A TileKernel multiplies tiles on one instruction set.
type TileKernel struct {
	needs        isa.Features
	Rows, Panels int // at most
	run          func(*Tile)

	// These make the rows of an integer A, and take runs of SpanLen values. Where one is nil, its Go twin runs.
	bounds func(x *float32, runs int) (least, most float32)
	levels func(dst *byte, x *float32, runs int, scale, zero float32)
	// flip copies bytes, with the given bits of every 8 flipped, and adds up what it writes.
	flip func(dst, src *byte, runs int, bits uint64) (sum uint32)
	// interleave makes steps of a panel from contiguous rows, flips likewise, and adds to the sums of the columns.
	interleave func(dst, src *byte, sums *[op.PanelCols]int32, steps, down int, bits uint64)
	// signed says that the kernel takes each level less 128.
	signed bool
	// spread, unless it is nil, widens a row to 16 bits in place, since the kernel needs that.
	spread func(row *byte, bytes int)
}

var (
	floatTwin   = TileKernel{Rows: 6, Panels: 1, run: floatTileGo}
	integerTwin = TileKernel{Rows: 6, Panels: 1, run: integerTileGo}
)

// NewTileKernel returns the fastest kernel for panels of a type that the processor can run.
func NewTileKernel(panels op.DType) *TileKernel {
	kernels, twin := integerTiles, &integerTwin
	if panels == op.Float32 {
		kernels, twin = floatTiles, &floatTwin
	}
	for _, k := range kernels {
		if isa.Current().Has(k.needs) {
			return k
		}
	}
	return twin
}

// Multiply runs the kernel, and leaves t as it was.
func (k *TileKernel) Multiply(t *Tile) { k.run(noescape(t)) }

func line[T any](p unsafe.Pointer, offset int) *[op.PanelCols]T {
	return (*[op.PanelCols]T)(unsafe.Add(p, offset))
}

func floatTileGo(t *Tile) {
	for i := range t.Rows {
		a, c := unsafe.Slice((*float32)(unsafe.Add(t.A, i*t.ARow)), t.Steps), line[float32](t.C, i*t.CRow)
		for j := 0; j < op.PanelCols; j += 4 {
			var s0, s1, s2, s3 float32
			for step, x := range a {
				b := (*[4]float32)(unsafe.Add(t.B, step*StepBytes+4*j))
				s0, s1, s2, s3 = s0+x*b[0], s1+x*b[1], s2+x*b[2], s3+x*b[3]
			}
			for at, sum := range [...]float32{s0, s1, s2, s3} {
				if t.Add != 0 {
					sum += c[j+at]
				}
				if t.Biases != nil {
					sum += line[float32](t.Biases, 0)[j+at]
				}
				c[j+at] = sum
			}
		}
	}
}

func integerTileGo(t *Tile) {
	for i, term := range unsafe.Slice((*RowTerm)(t.Terms), t.Rows) {
		var sums [op.PanelCols]int32
		for step, x := range unsafe.Slice((*[4]uint8)(unsafe.Add(t.A, i*t.ARow)), t.Steps) {
			x0, x1, x2, x3, b := int32(x[0]), int32(x[1]), int32(x[2]), int32(x[3]), line[[4]int8](t.B, step*StepBytes)
			for j := range sums {
				sums[j] += x0*int32(b[j][0]) + x1*int32(b[j][1]) + x2*int32(b[j][2]) + x3*int32(b[j][3])
			}
		}
		for j, sum := range sums {
			if sum -= term.Zero * line[int32](t.B, t.Steps*StepBytes)[j]; t.Zeros != nil {
				sum -= term.Total * line[int32](t.Zeros, 0)[j]
			}
			if t.Scales == nil {
				line[int32](t.C, i*t.CRow)[j] = sum
			} else {
				// The conversion keeps the compiler from fusing the two roundings.
				line[float32](t.C, i*t.CRow)[j] = float32(float32(sum)*(term.Scale*line[float32](t.Scales, 0)[j])) + line[float32](t.Biases, 0)[j]
			}
		}
	}
}
