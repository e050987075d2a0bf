package linalg

import (
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/quant"
	"github.com/ebbml/ebb/internal/op"
)

const (
	// A band is the rows of x that are rounded at once. It stays in the level 2 cache, and its
	// sums in the level 1 cache. Each band reads and unpacks the weights again.
	maxBandRows, maxBandBytes = 128, 640 << 10
	// roundedRows is the number of rows that one task rounds.
	roundedRows = 16
	// stagedDepth is the most values of each row that are copied at once from an irregular panel.
	stagedDepth = 1024
	// blockTaskBytes is the most weights in a task. With more, the threads finish far apart.
	blockTaskBytes = 512 << 10
	// The kernel prefetches a panel and leadBytes ahead, so that the last line arrives in time.
	// On amd64 it asks again 4 KiB behind that.
	leadBytes = 6 << 10
)

// A blockProduct is x·Wᵀ for a W that is packed in blocks. It rounds a band of x to 8 bits.
// Each task then multiplies the band by some panels of W, which are a few rows each.
type blockProduct struct {
	team
	epilogueRunner
	quant.Product
	format  op.BlockFormat
	x       rowsOf
	weights matrix // of bytes
	out     matrix

	first, rows int          // the band
	band        []quant.Span // the first span of each row, then the second, and so on
	rounding    bool         // whether the tasks round the band or multiply it
	tasks       int

	// These are offsets in a worker's scratch. The last two stand in for weights and results
	// where a panel lacks rows, or its blocks are not contiguous.
	sums, staged, results int
	// resumes is the offset of the address at which the worker's last task ended.
	resumes int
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
	bandRows := min(evenStep(p.out.rows, max(min(maxBandRows, maxBandBytes/rowBytes)&^3, 4), 4), p.out.rows)
	p.sums = p.reserve(p.ScratchSize(bandRows))
	p.resumes = p.reserve(int(unsafe.Sizeof(uintptr(0))))
	p.staged = p.reserve(p.Lanes() * stagedDepth / p.format.Len() * p.format.Size())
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
		if err := p.run(ceilDiv(p.rows, roundedRows), p); err != nil {
			return err
		}
		tasks := max(2*p.width, ceilDiv(p.weights.rows*p.weights.cols, blockTaskBytes), p.rows/8)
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

// Do rounds some rows of the band, or multiplies the band by one task's share of the weights.
func (p *blockProduct) Do(worker, task int) {
	if p.rounding {
		p.roundRows(task * roundedRows)
		return
	}
	th := p.thread(worker)
	first, cols := share(p.out.cols, p.Lanes(), task, p.tasks)
	out := p.out.rowRange(p.first, p.rows)
	p.Clear(th.scratch(p.sums), p.rows)
	whole := cols - cols%p.Lanes()
	if p.weights.across != 1 {
		whole = 0
	}
	if !p.multiplyInPlace(&th, first, first+whole, p.runEnd(worker, task)) {
		return
	}
	for j := first + whole; j < first+cols; j += p.Lanes() {
		if !p.multiplyStaged(&th, out.colRange(j, p.Lanes()), p.weights.rowRange(j, p.Lanes())) {
			return
		}
	}
	p.finish(worker, out.colRange(first, cols))
}

// runEnd returns the row of the weights at which a worker is likely to stop going on from a task.
// It takes its own share of the tasks in order, and those of others from the back.
func (p *blockProduct) runEnd(worker, task int) int {
	if each := p.tasks / p.width; each > 0 && task/each == worker {
		task = (worker+1)*each - 1
	}
	first, n := share(p.out.cols, p.Lanes(), task, p.tasks)
	return first + n
}

// multiplyInPlace multiplies the band by a task's whole panels, and reports whether to continue.
// It prefetches no row from runEnd on. A panel can take under a microsecond, so this copies no matrix.
func (p *blockProduct) multiplyInPlace(th *thread, first, end, runEnd int) bool {
	if first == end {
		return true
	}
	w, lanes, sums := &p.weights, p.Lanes(), th.scratch(p.sums)
	blocks, cost, lead := w.cols/p.format.Size(), p.rows*p.x.width(), lanes+ceilDiv(leadBytes, w.cols)
	// The kernel reads all the rows of a panel at once, which memory serves slowly.
	resumes := (*uintptr)(th.scratch(p.resumes))
	if start := uintptr(w.at(first, 0)); *resumes != start {
		prefetch(start, min(lead, runEnd-first), w.cols, w.down)
	}
	*resumes = uintptr(w.data) + uintptr(end*w.down)
	// Panels go together for as long as the prefetching can move on with them.
	moving, most := min(end, runEnd-lead), max(pollCost/cost, 1)
	for j := first; j < end; {
		panels := min(max((moving-j)/lanes, 1), most)
		if !th.proceed(panels * cost) {
			return false
		}
		out, ahead := unsafe.Add(p.out.data, p.first*p.out.down+4*j), uintptr(w.data)+uintptr(min(j+lead, runEnd-lanes)*w.down)
		p.MultiplyPanels(out, sums, unsafe.Add(w.data, j*w.down), p.band, blocks, p.rows, panels, w.down, p.out.down, ahead)
		j += panels * lanes
	}
	return true
}

func (p *blockProduct) roundRows(first int) {
	var buffer [quant.SpanLen]float32
	for i := first; i < min(first+roundedRows, p.rows); i++ {
		row, step := p.x.row(p.first+i), p.x.width()
		if !p.x.contiguous() {
			step = len(buffer)
		}
		for k := 0; k < p.x.width(); k += step {
			p.Round(p.band[k/quant.SpanLen*p.rows+i:], p.rows, runOf(p.x, row, k, step, buffer[:]))
		}
	}
}

// multiplyStaged sets out to the band times an irregular panel, and reports whether to continue.
func (p *blockProduct) multiplyStaged(th *thread, out, w matrix) bool {
	lanes, size, sums := p.Lanes(), p.format.Size(), th.scratch(p.sums)
	if !th.proceed(p.rows * p.x.width()) {
		return false
	}
	staged, results := th.scratch(p.staged), dense(th.scratch(p.results), p.rows, lanes, 4)
	for k := 0; k < p.x.width(); k += stagedDepth {
		part := w.colRange(k/p.format.Len()*size, stagedDepth/p.format.Len()*size)
		stageBlocks(unsafe.Slice((*byte)(staged), lanes*part.cols), part)
		p.Multiply(sums, staged, p.band[k/quant.SpanLen*p.rows:], part.cols/size, p.rows, part.cols, uintptr(staged))
	}
	p.Flush(results.data, sums, p.rows, results.down)
	for i := range p.rows {
		copy(row[float32](out, i), row[float32](results, i))
	}
	return true
}

// stageBlocks copies the rows of w to dst, and fills the rest of that with zeros.
func stageBlocks(dst []byte, w matrix) {
	for i := range w.rows {
		if w.across == 1 {
			copy(dst[i*w.cols:], unsafe.Slice((*byte)(w.at(i, 0)), w.cols))
			continue
		}
		for j := range w.cols {
			dst[i*w.cols+j] = *(*byte)(w.at(i, j))
		}
	}
	clear(dst[w.rows*w.cols:])
}
