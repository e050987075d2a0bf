package quant

import (
	"encoding/binary"
	"unsafe"

	"github.com/ebbml/ebb/internal/op"
)

// Bytes are some rows of the columns of one panel, before they are packed.
type Bytes struct {
	Data                     unsafe.Pointer
	Rows, Cols, Down, Across int
	Unsigned                 bool
}

func read[T any](p unsafe.Pointer, offset int) T { return *(*T)(unsafe.Add(p, offset)) }

// Pack writes the steps that hold w, and adds their columns to sums. It leaves the columns that w lacks as they are.
func (k *TileKernel) Pack(dst unsafe.Pointer, sums *[op.PanelCols]int32, w *Bytes) {
	var flip uint64
	if w.Unsigned {
		flip = topBits
	}
	steps, done, summed := unsafe.Slice((*[op.PanelCols]uint32)(dst), (w.Rows+3)/4), w.Rows/4, 0
	switch {
	case w.Down == 1:
		for i := range steps[:done] {
			for j := range w.Cols {
				steps[i][j] = read[uint32](w.Data, 4*i+j*w.Across) ^ uint32(flip)
			}
		}
	case w.Across != 1 || w.Cols < op.PanelCols:
		done = 0
	case k.interleave != nil:
		k.interleave((*byte)(dst), (*byte)(w.Data), sums, done, w.Down, flip)
		summed = done
	default:
		for i := range steps[:done] {
			for j := 0; j < op.PanelCols; j += 8 {
				interleave((*[8]uint32)(steps[i][j:]), unsafe.Add(w.Data, 4*i*w.Down+j), w.Down, flip)
			}
		}
	}
	for i := done; i < len(steps); i++ {
		for j := range w.Cols {
			var word [4]byte
			for r := range min(4, w.Rows-4*i) {
				word[r] = read[byte](w.Data, (4*i+r)*w.Down+j*w.Across) ^ byte(flip)
			}
			steps[i][j] = binary.LittleEndian.Uint32(word[:])
		}
	}
	addColumns(sums, steps[summed:])
}

// interleave makes a word of each of 8 columns of four rows.
func interleave(words *[8]uint32, from unsafe.Pointer, down int, flip uint64) {
	a, b, c, d := read[uint64](from, 0)^flip, read[uint64](from, down)^flip, read[uint64](from, 2*down)^flip, read[uint64](from, 3*down)^flip
	a, b = a&evenBytes|b&evenBytes<<8, a>>8&evenBytes|b&^evenBytes
	c, d = c&evenBytes|d&evenBytes<<8, c>>8&evenBytes|d&^evenBytes
	a, c = a&evenShorts|c&evenShorts<<16, a>>16&evenShorts|c&^evenShorts
	b, d = b&evenShorts|d&evenShorts<<16, b>>16&evenShorts|d&^evenShorts
	words[0], words[1], words[2], words[3] = uint32(a), uint32(b), uint32(c), uint32(d)
	words[4], words[5], words[6], words[7] = uint32(a>>32), uint32(b>>32), uint32(c>>32), uint32(d>>32)
}

// addColumns adds the signed bytes of each column to its sum. It sums two columns at once, in 16 bits.
func addColumns(sums *[op.PanelCols]int32, steps [][op.PanelCols]uint32) {
	for len(steps) > 0 {
		run := steps[:min(len(steps), 64)]
		for j := 0; j < op.PanelCols; j += 2 {
			var sum uint64
			for i := range run {
				two := read[uint64](unsafe.Pointer(&run[i]), 4*j) ^ topBits
				sum += two&evenBytes + two>>8&evenBytes
			}
			sum = sum&evenShorts + sum>>16&evenShorts
			sums[j] += int32(uint32(sum)) - int32(4*128*len(run))
			sums[j+1] += int32(sum>>32) - int32(4*128*len(run))
		}
		steps = steps[len(run):]
	}
}
