package quant

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/isa"
	"github.com/ebbml/ebb/internal/op"
)

// eachKernel runs a test on each format of each table that this processor can run, and
// gives it the Go twin too.
func eachKernel(t *testing.T, test func(t *testing.T, p, twin Product, random *rand.Rand)) {
	for _, table := range tables {
		for f := op.Q8_0; f < op.NumBlockFormats && isa.Current().Has(table.needs); f++ {
			t.Run(fmt.Sprintf("%v%#x/%v", table.needs, uint32(table.needs), f), func(t *testing.T) {
				test(t, Product{table, f}, Product{&goTable, f}, rand.New(rand.NewPCG(1, uint64(f))))
			})
		}
	}
}

func TestEachTableIsCompleteAndIsChosen(t *testing.T) {
	if len(tables) == 0 {
		t.Skip("there is no assembly")
	}
	for _, table := range tables {
		if table.round == nil || table.flush == nil || slices.ContainsFunc(table.multiply[op.Q8_0:], func(m multiplier) bool { return m == nil }) {
			t.Errorf("the table for %#x lacks a kernel", uint32(table.needs))
		}
		if isa.Current().Has(table.needs) {
			restore := isa.Use(table.needs)
			if got := NewProduct(op.Q8_0).table; got != table {
				t.Errorf("%#x gets the table for %#x", uint32(table.needs), uint32(got.needs))
			}
			restore()
		}
	}
}

// activations returns spans of many kinds: ordinary, constant, tiny, huge, and with ties and outliers.
func activations(random *rand.Rand, spans int) []float32 {
	x := make([]float32, spans*SpanLen)
	for span := range slices.Chunk(x, SpanLen) {
		kind := random.IntN(10)
		for i := range span {
			v := float32(random.NormFloat64())
			span[i] = [10]float32{v, v, v, v, 1, -1, 0, v * 1e-40, v * 1e20, float32(random.IntN(253)-126) / 2}[kind]
		}
		if kind == 0 || kind == 9 {
			span[random.IntN(SpanLen)] = -127
		}
	}
	return x
}

func TestRoundGivesTheBitsOfItsTwin(t *testing.T) {
	eachKernel(t, func(t *testing.T, p, _ Product, random *rand.Rand) {
		const spans, step = 99, 3
		table := *p.table
		table.round = nil
		x, got, want := activations(random, spans), make([]Span, spans*step), make([]Span, spans*step)
		x[5], x[SpanLen+31], x[2*SpanLen] = float32(math.NaN()), float32(math.Inf(-1)), math.MaxFloat32
		p.Round(got, step, x)
		Product{&table, p.format}.Round(want, step, x)
		if nan, inf := float64(got[0].scale), float64(got[step].scale); !math.IsNaN(nan) || !math.IsInf(inf, 1) {
			t.Errorf("NaN and Inf give the scales %v and %v", nan, inf)
		}
		for i := 2 * step; i < len(got); i++ {
			if got[i] != want[i] {
				t.Fatalf("span %d is %v, want %v", i, got[i], want[i])
			}
		}
	})
}

// halvesAt lists the offsets of the Float16 numbers in a block.
var halvesAt = [op.NumBlockFormats][]int{op.Q8_0: {0}, op.Q4_0: {0}, op.Q5_0: {0}, op.Q4_K: {0, 2}, op.Q5_K: {0, 2}, op.Q6_K: {208}}

// randomRow returns blocks whose bytes are all extreme or all random. Their Float16 numbers are
// of any finite kind.
func randomRow(random *rand.Rand, f op.BlockFormat, blocks int) []byte {
	row := make([]byte, blocks*f.Size())
	for block := range slices.Chunk(row, f.Size()) {
		kind := random.IntN(8)
		for i := range block {
			if block[i] = byte(random.Uint32()); kind < 4 {
				block[i] = []byte{0, 0x7f, 0x80, 0xff}[kind]
			}
		}
		for _, at := range halvesAt[f] {
			magnitude := []uint16{0, 1, 0x7bff, uint16(random.IntN(0x7c00)), 0x3c00, 0x3555}[random.IntN(6)]
			binary.LittleEndian.PutUint16(block[at:], magnitude|uint16(random.IntN(2))<<15)
		}
	}
	return row
}

// multiply returns x times each row of weights, with a row of results for each row of x.
func multiply(p Product, weights [][]byte, x []float32, rows int) []float32 {
	depth, cols := len(x)/rows, len(weights)
	spans, out := make([]Span, len(x)/SpanLen), make([]float32, rows*cols)
	for i := range rows {
		p.Round(spans[i:], rows, x[i*depth:][:depth])
	}
	scratch := unsafe.Pointer(&make([]float32, p.ScratchSize(rows)/4)[0])
	var panels []byte
	for _, row := range weights {
		panels = append(append(panels, 0xff), row...) // which leaves the rows unaligned
	}
	p.MultiplyPanels(unsafe.Pointer(&out[0]), scratch, unsafe.Pointer(&panels[1]), spans, depth/p.format.Len(), rows, cols/p.Lanes(), len(weights[0])+1, 4*cols, 0)
	return out
}

func TestMultiplyMatchesItsTwin(t *testing.T) {
	eachKernel(t, func(t *testing.T, p, twin Product, random *rand.Rand) {
		for _, rows := range []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 13} {
			f, blocks := p.format, 1+rows%3
			weights, depth := make([][]byte, 2*p.Lanes()), blocks*f.Len()
			for j := range weights {
				weights[j] = randomRow(random, f, blocks)
			}
			x := activations(random, rows*depth/SpanLen)
			got, want := multiply(p, weights, x, rows), multiply(twin, weights, x, rows)
			for i := range got {
				size := termsSize(f, weights[i%len(weights)], x[i/len(weights)*depth:])
				if !(math.Abs(float64(got[i])-float64(want[i])) <= size*0x1p-20+1e-37) {
					t.Fatalf("of %d rows, result %d, %d is %v, want %v", rows, i/len(weights), i%len(weights), got[i], want[i])
				}
			}
		}
	})
}

func TestARowAloneHasTheBitsThatItHasAmongOthers(t *testing.T) {
	eachKernel(t, func(t *testing.T, p, _ Product, random *rand.Rand) {
		const rows, blocks = 5, 9
		weights, depth := make([][]byte, 3*p.Lanes()), blocks*p.format.Len()
		for j := range weights {
			weights[j] = randomRow(random, p.format, blocks)
		}
		x := activations(random, rows*depth/SpanLen)
		together := multiply(p, weights, x, rows)
		for i := range rows {
			if got, want := multiply(p, weights, x[i*depth:][:depth], 1), together[i*len(weights):][:len(weights)]; !slices.Equal(got, want) {
				t.Fatalf("row %d gives %v alone, and %v among others", i, got, want)
			}
		}
	})
}

// termsSize bounds the sum of the magnitudes of a product's terms, which sets its rounding error.
func termsSize(f op.BlockFormat, row []byte, x []float32) (size float64) {
	form := &formats[f]
	for block := range slices.Chunk(row, f.Size()) {
		var u unpacked
		form.unpack(&u, block)
		for i, level := range u.levels[:f.Len()] {
			scaled := float64(u.scales[i/form.group]) * float64(int32(level)-form.zero)
			size += (math.Abs(scaled) + math.Abs(float64(u.minimums[i/form.group]))) * math.Abs(float64(x[i]))
		}
		x = x[f.Len():]
	}
	return size
}
