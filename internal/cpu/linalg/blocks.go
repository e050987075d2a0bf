package linalg

import (
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/quant"
	"github.com/ebbml/ebb/internal/op"
)

const (
	// A band is the rows of x that are rounded at once. Each band unpacks the weights again.
	maxBandRows, maxBandBytes = 256, 3 << 19
	// A panel of blockDepth values fits in the level 1 cache. For a single tile of x, memory sets
	// the speed. Panels are then shallower, so that prefetches are issued at an even rate.
	blockDepth, thinBlockDepth = 1024, 256
	// blockTaskBytes is the most weights in a task, so that the threads finish close together.
	blockTaskBytes = 256 << 10
)

// A blockProduct is x·Wᵀ for a W that is packed in blocks. It rounds a band of x to 8 bits.
// Each task then unpacks a few rows of W at a time into a panel, and multiplies the band by that.
type blockProduct struct {
	team
	epilogueRunner
	quant.Product
	format  op.BlockFormat
	x       rowsOf
	weights matrix // of bytes
	out     matrix

	first, rows int          // the band
	band        []quant.Span // tile after tile
	rounding    bool         // whether the tasks round the band or multiply it
	tasks       int

	// These are offsets in a worker's scratch. The last two stand in for weights and results
	// where a panel lacks rows, or its blocks are not contiguous.
	panel, staged, results int
}

var blockProducts = sync.Pool{New: func() any { return new(blockProduct) }}

// BlockMatMul runs op.BlockMatMul.
func BlockMatMul(c *op.Call) error { return BlockMatMulThen(c, nil) }

// BlockMatMulThen runs op.BlockMatMul, and then e, unless nil, on each part of the result.
func BlockMatMulThen(c *op.Call, e Epilogue) error {
	p := blockProducts.Get().(*blockProduct)
	w := &c.In[1]
	p.format, p.x, p.epilogueRunner = c.Args.BlockFormat(), rowsOf{&c.In[0]}, newEpilogueRunner(e, &c.Out[0])
	p.Product = quant.NewProduct(p.format)
	p.weights = matrix{w.Data, w.Shape[0], w.Shape[1], w.Strides[0], w.Strides[1]}
	p.out = dense(c.Out[0].Data, c.Out[0].Len()/max(w.Shape[0], 1), w.Shape[0], 4)
	err := p.multiply(c.Host)
	*p = blockProduct{}
	blockProducts.Put(p)
	return err
}

func (p *blockProduct) spans() int { return p.x.width() / quant.SpanLen }

func (p *blockProduct) multiply(host op.Host) error {
	if p.spans() == 0 || p.out.rows == 0 {
		p.out.zero()
		p.finish(0, p.out)
		return nil
	}
	k := newKernelSet(op.Float32)
	p.sizeTeam(host, &k, float64(p.x.width())*float64(p.out.cols)*float64(p.out.rows+readCost)/4)
	rowBytes := p.spans() * quant.SpanSize
	bandRows := evenStep(p.out.rows, max(min(maxBandRows, maxBandBytes/rowBytes)/p.Rows(), 1)*p.Rows(), p.Rows())
	bandRows = min(bandRows, p.out.rows)
	p.panel = p.reserve(p.PanelSize(blockDepth))
	p.staged = p.reserve(p.Lanes() * blockDepth / p.format.Len() * p.format.Size())
	p.results = p.reserve(bandRows * p.Lanes() * 4)
	band, err := p.borrowBand(bandRows * rowBytes)
	if err != nil {
		return err
	}
	p.band = unsafe.Slice((*quant.Span)(band), bandRows*p.spans())
	panels := ceilDiv(p.out.cols, p.Lanes())
	for p.first = 0; p.first < p.out.rows; p.first += bandRows {
		p.rows = min(bandRows, p.out.rows-p.first)
		p.rounding = true
		if err := p.run(ceilDiv(p.rows, p.Rows()), p); err != nil {
			return err
		}
		tasks := max(2*p.width, ceilDiv(p.weights.rows*p.weights.cols, blockTaskBytes), p.rows/p.Rows())
		p.rounding, p.tasks = false, min(roundUp(tasks, p.width), panels, maxChunks)
		if err := p.run(p.tasks, p); err != nil {
			return err
		}
	}
	return nil
}

// borrowBand is borrow, but charges the budget for a band of extremely long rows.
func (p *blockProduct) borrowBand(bytes int) (unsafe.Pointer, error) {
	if bytes <= maxBandBytes {
		return p.borrow(bytes)
	}
	band, err := p.host.Temp(bytes)
	if err == nil {
		_, err = p.borrow(0)
	}
	return unsafe.Pointer(unsafe.SliceData(band)), err
}

// Do rounds one tile of the band, or multiplies the band by one task's share of the weights.
func (p *blockProduct) Do(worker, task int) {
	if p.rounding {
		p.roundTile(task * p.Rows())
		return
	}
	th := p.thread(worker)
	first, cols := share(p.out.cols, p.Lanes(), task, p.tasks)
	out := p.out.rowRange(p.first, p.rows)
	for j := first; j < first+cols; j += p.Lanes() {
		if !p.multiplyPanel(&th, out.colRange(j, p.Lanes()), p.weights.rowRange(j, p.Lanes())) {
			return
		}
	}
	p.finish(worker, out.colRange(first, cols))
}

func (p *blockProduct) roundTile(first int) {
	rows, tile := min(p.Rows(), p.rows-first), p.band[first*p.spans():]
	var buffer [quant.SpanLen]float32
	for i := range rows {
		row, step := p.x.row(p.first+first+i), p.x.width()
		if !p.x.contiguous() {
			step = len(buffer)
		}
		for k := 0; k < p.x.width(); k += step {
			p.Round(tile[k/quant.SpanLen*rows+i:], rows, runOf(p.x, row, k, step, buffer[:]))
		}
	}
}

// multiplyPanel sets out to the band times w, and reports whether to continue.
func (p *blockProduct) multiplyPanel(th *thread, out, w matrix) bool {
	lanes, tileRows, size, spans := p.Lanes(), p.Rows(), p.format.Size(), p.spans()
	sums, irregular := out, w.rows < lanes || w.across != 1
	if irregular {
		sums = dense(th.scratch(p.results), p.rows, lanes, 4)
	}
	depth := blockDepth
	if p.rows <= tileRows {
		depth = thinBlockDepth
	}
	blocks, perBlock, step := w.cols/size, p.format.Len()/quant.SpanLen, depth/p.format.Len()
	panel, ahead := th.scratch(p.panel), uintptr(w.data)+uintptr(lanes*w.down)
	for b := 0; b < blocks; b += step {
		n := min(step, blocks-b)
		if !th.proceed(p.rows * depth) {
			return false
		}
		src, stride := w.at(0, b*size), w.down
		if irregular {
			src, stride = th.scratch(p.staged), n*size
			stageBlocks(unsafe.Slice((*byte)(src), lanes*stride), w.colRange(b*size, stride))
		}
		p.Unpack(panel, src, n, stride, ahead+uintptr(b*size*lanes))
		for i := 0; i < p.rows; i += tileRows {
			rows := min(tileRows, p.rows-i)
			p.Tile(sums.at(i, 0), panel, p.band[i*spans+b*perBlock*rows:], rows, n*perBlock, sums.down, b > 0)
		}
	}
	for i := 0; irregular && i < p.rows; i++ {
		copy(row[float32](out, i), row[float32](sums, i))
	}
	return true
}

// stageBlocks copies the rows of w to dst, and fills the rest of that with zeros.
func stageBlocks(dst []byte, w matrix) {
	for i := range w.rows {
		for j := range w.cols {
			dst[i*w.cols+j] = *(*byte)(w.at(i, j))
		}
	}
	clear(dst[w.rows*w.cols:])
}
