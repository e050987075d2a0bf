package linalg

import (
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/quant"
	"github.com/ebbml/ebb/internal/op"
)

const (
	// A band of x has at most so many rows, and as levels so many bytes. It stays in the level 2
	// cache while all the panels go by.
	packedBandRows, packedBandBytes = 144, 288 << 10
	// leastBandRows is the fewest rows for which a thread reads all the weights.
	leastBandRows = 30
	// layerSteps is the most steps of float panels that a band meets before the next panels.
	layerSteps = 512
	// finishedCols is the most columns of a band that are computed before the epilogue runs on them.
	finishedCols = 384
	// tileCols is the most columns of any tile.
	tileCols = quant.MaxTilePanels * op.PanelCols
)

// A packedProduct multiplies dense rows by a matrix in panels, of floats or of bytes. Each task
// takes a band of rows and a range of columns. Every result is summed in the same order, whatever
// the other rows and the number of threads.
type packedProduct struct {
	team
	epilogueRunner
	kernel *quant.TileKernel
	call   *op.Call
	args   *op.PackedArgs
	x, out matrix
	panels matrix // a row for each panel, and a column for each step
	layer  int    // steps

	// A task is one block of columns of one band of rows. A thread prepares a band once for its consecutive tasks.
	bands, colBlocks int
	chunks           int
	edge, edgeBias   int // offsets in a worker's scratch, for columns that do not fill a panel
	integerState
}

var packedProducts = sync.Pool{New: func() any { return new(packedProduct) }}

// PackedMatMul runs op.PackedMatMul and op.IntegerMatMul.
func PackedMatMul(c *op.Call) error { return PackedMatMulThen(c, nil) }

// PackedMatMulThen is PackedMatMul, and then runs e, unless nil, on each part of the result.
func PackedMatMulThen(c *op.Call, e Epilogue) error {
	p := packedProducts.Get().(*packedProduct)
	x, w, out, args := &c.In[0], &c.In[1], &c.Out[0], c.Args.Packed()
	p.call, p.args, p.kernel, p.epilogueRunner = c, args, quant.NewTileKernel(w.DType), newEpilogueRunner(e, out)
	p.out = dense(out.Data, out.Len()/max(args.Cols, 1), args.Cols, 4)
	p.x, p.panels = dense(x.Data, p.out.rows, args.Rows, x.DType.Size()), dense(w.Data, w.Shape[0], w.Shape[1], quant.StepBytes)
	err := p.multiply()
	*p = packedProduct{}
	packedProducts.Put(p)
	return err
}

func (p *packedProduct) integers() bool { return p.call.Op == op.IntegerMatMul }

// groupCols is the number of columns in a full tile.
func (p *packedProduct) groupCols() int { return p.kernel.Panels * op.PanelCols }

func (p *packedProduct) multiply() error {
	if p.x.cols == 0 || p.out.rows == 0 {
		p.setEmptySums()
		p.finish(0, p.out)
		return nil
	}
	bandRows := packedBandRows
	if p.layer = evenStep(p.panels.cols, layerSteps, 2); p.integers() {
		p.panels.cols-- // the sums of the columns
		p.layer, bandRows = p.panels.cols, min(bandRows, max(packedBandBytes/p.kernel.RowBytes(p.x.cols), 1))
	}
	k := newKernelSet(op.Float32)
	p.sizeTeam(p.call.Host, &k, float64(p.panels.cols)*float64(p.out.cols)*float64(p.out.rows+readCost))
	p.cut(bandRows)
	_, bandRows = share(p.out.rows, p.kernel.Rows, 0, p.bands)
	p.edge, p.edgeBias = p.reserve(bandRows*quant.StepBytes), p.reserve(quant.StepBytes)
	var err error
	if p.integers() {
		err = p.prepareLevels(bandRows)
	} else {
		_, err = p.borrow(0)
	}
	if err != nil {
		return err
	}
	return p.run(p.chunks, p)
}

// cut divides the result into tasks.
func (p *packedProduct) cut(bandRows int) {
	strips := ceilDiv(p.out.rows, p.kernel.Rows)
	p.bands = ceilDiv(strips, max(bandRows/p.kernel.Rows, 1))
	if p.out.rows >= leastBandRows*p.width {
		// A thread then finds its rows in its own cache, from the last operation, and rounds only those.
		p.bands = min(roundUp(p.bands, p.width), strips)
	}
	p.colBlocks = 1
	if p.width > 1 {
		// Small tasks let a thread that is ahead take over from one that is behind.
		groups, each := ceilDiv(p.out.cols, p.groupCols()), 8
		// Few groups divide evenly only into few tasks.
		for each > 1 && groups%ceilDiv(each*p.width, p.bands) != 0 && groups*p.bands < 4*each*p.width {
			each--
		}
		p.colBlocks = min(ceilDiv(each*p.width, p.bands), groups)
	}
	p.chunks = min(p.bands*p.colBlocks, maxChunks)
}

// Do runs the tasks of one chunk.
func (p *packedProduct) Do(worker, chunk int) {
	th := p.thread(worker)
	if p.bounding {
		p.boundPart(&th, chunk)
		return
	}
	first, n := share(p.bands*p.colBlocks, 1, chunk, p.chunks)
	for task := first; task < first+n; task++ {
		if !p.runTask(&th, task) {
			return
		}
	}
}

func (p *packedProduct) columnsOf(block int) (first, end int) {
	first, n := share(p.out.cols, p.groupCols(), block, p.colBlocks)
	return first, first + n
}

// address returns where a step of the panel of a column would be, if it exists.
func (p *packedProduct) address(col, step int) uintptr {
	return uintptr(p.panels.data) + uintptr(col/op.PanelCols*p.panels.down+step*quant.StepBytes)
}

// runTask reports whether it finished.
func (p *packedProduct) runTask(th *thread, task int) bool {
	i, block := task/p.colBlocks, task%p.colBlocks
	i, rows := share(p.out.rows, p.kernel.Rows, i, p.bands)
	band, out := p.x.rowRange(i, rows), p.out.rowRange(i, rows)
	if p.integers() {
		band = p.levelsOf(th, i, rows)
	}
	first, last := p.columnsOf(block)
	following, _ := p.columnsOf((block + 1) % p.colBlocks)
	for from, width := first, evenStep(last-first, finishedCols, p.groupCols()); from < last; from += width {
		end := min(from+width, last)
		for step := 0; step < p.panels.cols; step += p.layer {
			next := p.address(following, 0)
			if step+p.layer < p.panels.cols {
				next = p.address(from, step+p.layer)
			} else if end < last {
				next = p.address(end, 0)
			}
			if !p.multiplyLayer(th, &out, &band, from, end, step, next) {
				return false
			}
		}
		p.finish(th.worker, out.colRange(from, end-from))
	}
	return true
}

// multiplyLayer multiplies a band by one layer of some columns, and ends by prefetching next.
func (p *packedProduct) multiplyLayer(th *thread, out, band *matrix, from, end, step int, next uintptr) bool {
	strips := ceilDiv(band.rows, p.kernel.Rows)
	// Each strip prefetches its share of the panels that come next.
	t := quant.Tile{
		Steps: min(p.layer, p.panels.cols-step), ARow: band.down, BPanel: p.panels.down,
		AheadStep: min(ceilDiv(2*quant.StepBytes, strips), cacheLine), AheadPanel: p.panels.down, Add: step,
	}
	for j := from; j < end; j += t.Panels * op.PanelCols {
		t.Panels = min(p.kernel.Panels, max((end-j)/op.PanelCols, 1))
		cols := min(t.Panels*op.PanelCols, end-j)
		if !th.proceed((band.rows + readCost) * t.Steps * cols) {
			return false
		}
		if t.B, t.Ahead = p.panels.at(j/op.PanelCols, step), next; j+cols < end {
			t.Ahead = p.address(j+cols, step)
		}
		c := out.colRange(j, cols)
		if cols < op.PanelCols {
			c.data, c.down = th.scratch(p.edge), quant.StepBytes
		}
		if p.integers() {
			p.setColumns(th, &t, j, cols)
		} else if bias := p.factor(op.Bias); bias != nil && step+t.Steps == p.panels.cols {
			if t.Biases = unsafe.Add(bias.Data, 4*j); cols < op.PanelCols {
				// The kernel reads a whole panel of them.
				padded := unsafe.Slice((*float32)(th.scratch(p.edgeBias)), op.PanelCols)
				clear(padded[copy(padded, unsafe.Slice((*float32)(t.Biases), cols)):])
				t.Biases = unsafe.Pointer(&padded[0])
			}
		}
		t.CRow = c.down
		for i := 0; i < band.rows; i += t.Rows {
			if t.Rows = min(p.kernel.Rows, band.rows-i); t.Rows < band.rows-i && band.rows-i < 2*t.Rows {
				t.Rows = (band.rows - i + 1) / 2 // two even strips are faster than a full one and a thin one
			}
			t.A, t.C = unsafe.Add(band.data, i*band.down+4*step), unsafe.Add(c.data, i*c.down)
			if p.integers() {
				t.Terms = unsafe.Pointer(&p.termsOf(th)[i])
			}
			p.kernel.Multiply(&t)
			t.Ahead += uintptr(t.Steps / 2 * t.AheadStep)
		}
		for i := 0; cols < op.PanelCols && i < c.rows; i++ {
			copy(out.colRange(j, cols).rowBytes(i), c.rowBytes(i))
		}
	}
	return true
}
