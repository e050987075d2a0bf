package linalg

import (
	"sync"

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
	kernel *quant.TileKernel
	panels matrix // a row for each panel, and a column for each step
	chunks int
}

var packings = sync.Pool{New: func() any { return new(packing) }}

// PackMatrix runs op.PackMatrix.
func PackMatrix(c *op.Call) error {
	p, out := packings.Get().(*packing), &c.Out[0]
	p.kernelSet, p.dtype, p.panels = newKernelSet(op.Float32), out.DType, dense(out.Data, out.Shape[0], out.Shape[1], quant.StepBytes)
	p.kernel = quant.NewTileKernel(out.DType)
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
				bytes := quant.Bytes{Data: part.data, Rows: part.rows, Cols: part.cols, Down: part.down, Across: part.across, Unsigned: p.dtype == op.Uint8}
				p.kernel.Pack(p.panels.at(panel, i/4), p.sumsOf(panel), &bytes)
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
