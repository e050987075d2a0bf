package linalg

import (
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/quant"
	"github.com/ebbml/ebb/internal/op"
)

const (
	// maxSwappedDepth keeps a band of A near the size of the level 2 cache.
	maxSwappedDepth = 4096
	// swappedLayer is the longest run of terms that is summed in order.
	swappedLayer = 768
)

// A swappedProduct computes a float32 product whose B has contiguous columns, as a linear layer's
// weight does, as the transpose of Bᵀ·Aᵀ. The kernel then reads B where it lies, once and in order,
// and only a band of A is packed.
type swappedProduct struct {
	kernelSet
	team
	epilogueRunner
	kernel           *quant.TileKernel
	a, b, c          matrix
	bands, colBlocks int // a task is one block of one band
	held, band, sums int // offsets in a worker's scratch; held has the first row of its band
}

var swappedProducts = sync.Pool{New: func() any { return new(swappedProduct) }}

// suitsSwapping reports whether a float32 product is faster as a swappedProduct.
func (k *kernelSet) suitsSwapping(a, b *matrix) bool {
	padding := -a.rows & (op.PanelCols - 1)
	return a.across == 4 && b.down == 4 && 8*padding <= a.rows && a.rows <= min(k.table.swappedRows, b.cols) &&
		min(b.rows, b.cols) >= 256 && b.rows <= maxSwappedDepth
}

func runSwapped(host op.Host, e epilogueRunner, c, a, b matrix) error {
	p := swappedProducts.Get().(*swappedProduct)
	p.kernelSet, p.epilogueRunner, p.kernel, p.a, p.b, p.c = newKernelSet(op.Float32), e, quant.NewTileKernel(op.Float32), a, b, c
	p.sizeTeam(host, &p.kernelSet, float64(b.rows*b.cols)*float64(a.rows+readCost))
	rows := tileCols
	if p.table.smallCache && b.rows > 1536 {
		rows /= 2
	}
	p.bands = ceilDiv(a.rows, rows)
	p.colBlocks = min(ceilDiv(4*p.width, p.bands), ceilDiv(b.cols, groupRows))
	p.held, p.band, p.sums = p.reserve(8), p.reserve(rows/op.PanelCols*(b.rows+1)*quant.StepBytes), p.reserve(groupRows*tileCols*4)
	_, err := p.borrow(0)
	for worker := 0; err == nil && worker < p.width; worker++ {
		th := p.thread(worker)
		*(*int)(th.scratch(p.held)) = -1
	}
	if err == nil {
		err = p.run(p.bands*p.colBlocks, p)
	}
	*p = swappedProduct{}
	swappedProducts.Put(p)
	return err
}

// Do multiplies one band by a range of columns.
func (p *swappedProduct) Do(worker, task int) {
	th := p.thread(worker)
	i, block := task/p.colBlocks, task%p.colBlocks
	i, rows := share(p.c.rows, op.PanelCols, i, p.bands)
	first, cols := share(p.c.cols, groupRows, block, p.colBlocks)
	band, c := p.packBand(&th, i, rows), p.c.rowRange(i, rows).colRange(first, cols)
	for done, j := 0, 0; j < cols; {
		b := p.b.colRange(first+j, min(groupRows, cols-j)).transposed()
		if !th.proceed((rows + readCost) * b.rows * b.cols) {
			return
		}
		sums := matrix{th.scratch(p.sums), b.rows, rows, 4 * tileCols, 4}
		p.multiplyGroup(&sums, &b, &band)
		p.move(c.colRange(j, b.rows), sums.transposed())
		if j += b.rows; j-done >= finishedCols || j == cols {
			p.finish(worker, c.colRange(done, j-done))
			done = j
		}
	}
}

// packBand returns the transpose of some rows of A, with a row for each panel.
func (p *swappedProduct) packBand(th *thread, first, rows int) matrix {
	// The spare line keeps the panels from competing for one set of the cache.
	band := matrix{th.scratch(p.band), ceilDiv(rows, op.PanelCols), p.a.cols, (p.a.cols + 1) * quant.StepBytes, quant.StepBytes}
	if held := (*int)(th.scratch(p.held)); *held != first {
		*held = first
		for i := range band.rows {
			part := p.a.rowRange(first+i*op.PanelCols, op.PanelCols).transposed()
			if part.cols < op.PanelCols {
				band.rowRange(i, 1).zero()
			}
			p.move(matrix{band.at(i, 0), part.rows, part.cols, quant.StepBytes, 4}, part)
		}
	}
	return band
}

// multiplyGroup sets sums to b times the band. Each strip prefetches the rows of b two strips on.
func (p *swappedProduct) multiplyGroup(sums, b, band *matrix) {
	calls, layer := ceilDiv(band.rows, p.kernel.Panels), evenStep(b.cols, swappedLayer, 2)
	t := quant.Tile{ARow: b.down, BPanel: band.down, CRow: sums.down, AheadStep: 2 * 4 * tileRows / calls}
	for i := 0; i < b.rows; i += tileRows {
		t.Rows, t.Ahead = min(tileRows, b.rows-i), uintptr(b.data)+uintptr((i+2*tileRows)*b.down)
		for step := 0; step < b.cols; step += layer {
			t.A, t.Steps, t.Add = unsafe.Add(b.data, i*b.down+4*step), min(layer, b.cols-step), step
			for panel := 0; panel < band.rows; panel += t.Panels {
				t.Panels = min(p.kernel.Panels, band.rows-panel)
				t.B, t.C = unsafe.Add(band.data, panel*band.down+step*quant.StepBytes), unsafe.Add(sums.data, i*sums.down+panel*quant.StepBytes)
				p.kernel.Multiply(&t)
				t.Ahead += uintptr(t.Steps / 2 * t.AheadStep)
			}
		}
	}
}
