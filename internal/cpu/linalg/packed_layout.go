package linalg

import (
	"encoding/binary"
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/quant"
	"github.com/ebbml/ebb/internal/op"
)

// packedRows is how many rows go to one panel before the next, so that both sides stay in the cache.
const packedRows = 64

// A packing lays a matrix out in panels. See op.PanelCols.
type packing struct {
	kernelSet
	team
	w      stack
	dtype  op.DType
	panels matrix // a row for each panel, and a column for each step
	chunks int
}

var packings = sync.Pool{New: func() any { return new(packing) }}

// PackMatrix runs op.PackMatrix.
func PackMatrix(c *op.Call) error {
	p, out := packings.Get().(*packing), &c.Out[0]
	p.kernelSet, p.dtype, p.panels = newKernelSet(op.Float32), out.DType, dense(out.Data, out.Shape[0], out.Shape[1], quant.StepBytes)
	p.w.set(&c.In[0])
	p.sizeTeam(c.Host, &p.kernelSet, float64(out.Len())*readCost)
	p.chunks = min(ceilDiv(p.panels.rows, quant.MaxTilePanels), 2*p.width)
	err := p.run(p.chunks, p)
	*p = packing{}
	packings.Put(p)
	return err
}

// Do fills one share of the panels.
func (p *packing) Do(worker, chunk int) {
	th := p.thread(worker)
	first, n := share(p.panels.rows, quant.MaxTilePanels, chunk, p.chunks)
	for panel := first; panel < first+n; panel++ {
		if (panel+1)*op.PanelCols > p.w.cols {
			p.panels.rowRange(panel, 1).zero()
		} else if p.dtype != op.Float32 {
			clear(p.sumsOf(panel)[:])
		}
	}
	rows := packedRows
	if p.w.down < p.w.across {
		rows = 1 << 14 // columns are read in order
	}
	for i := 0; i < p.w.rows; i += rows {
		for panel := first; panel < first+n && th.proceed(rows*op.PanelCols); panel++ {
			part := p.w.rowRange(i, rows).colRange(panel*op.PanelCols, op.PanelCols)
			switch {
			case p.dtype != op.Float32:
				p.packBytes(panel, i/4, &part)
			case part.across == 4 && part.cols == op.PanelCols:
				for r := range part.rows {
					*(*[op.PanelCols]float32)(p.panels.at(panel, i+r)) = read[[op.PanelCols]float32](part.data, r*part.down)
				}
			default:
				p.move(matrix{p.panels.at(panel, i), part.rows, part.cols, quant.StepBytes, 4}, part)
			}
		}
	}
}

func (p *packing) sumsOf(panel int) *[op.PanelCols]int32 {
	return (*[op.PanelCols]int32)(p.panels.at(panel, p.panels.cols-1))
}

// packBytes writes part to a panel, from a step on, and adds it to the sums.
func (p *packing) packBytes(panel, first int, part *matrix) {
	var flip uint32
	if p.dtype == op.Uint8 {
		flip = 0x80808080
	}
	steps, done := unsafe.Slice((*[op.PanelCols]uint32)(p.panels.at(panel, first)), ceilDiv(part.rows, 4)), 0
	switch {
	case part.down == 1:
		done = part.rows / 4
		for i := range steps[:done] {
			for j := range part.cols {
				steps[i][j] = read[uint32](part.data, 4*i+j*part.across) ^ flip
			}
		}
	case part.across == 1 && part.cols == op.PanelCols:
		done = part.rows / 4
		for i := range steps[:done] {
			for j := 0; j < op.PanelCols; j += 8 {
				interleave((*[8]uint32)(steps[i][j:]), unsafe.Add(part.data, 4*i*part.down+j), part.down, uint64(flip)<<32|uint64(flip))
			}
		}
	}
	for i := done; i < len(steps); i++ {
		for j := range part.cols {
			var word [4]byte
			for r := range min(4, part.rows-4*i) {
				word[r] = read[byte](part.data, (4*i+r)*part.down+j*part.across) ^ byte(flip)
			}
			steps[i][j] = binary.LittleEndian.Uint32(word[:])
		}
	}
	addColumns(p.sumsOf(panel), steps)
}

const evenBytes, evenShorts = 0x00ff00ff00ff00ff, 0x0000ffff0000ffff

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
				two := read[uint64](unsafe.Pointer(&run[i]), 4*j) ^ 0x8080808080808080
				sum += two&evenBytes + two>>8&evenBytes
			}
			sum = sum&evenShorts + sum>>16&evenShorts
			sums[j] += int32(uint32(sum)) - int32(4*128*len(run))
			sums[j+1] += int32(sum>>32) - int32(4*128*len(run))
		}
		steps = steps[len(run):]
	}
}
