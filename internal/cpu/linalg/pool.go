package linalg

import (
	"sync"

	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/op"
)

// poolTile is how many windows are pooled at once, in the level 1 cache.
const poolTile = 2048

// A pooling is one call of a pooling or its gradient. Each task takes some
// channels of some images, a tile of windows at a time and one tap after another.
type pooling struct {
	kernelSet
	team
	code           op.Code
	images, result windows // of a gradient, result holds the result's
	gradient       windows // of the images

	channels, columns  int
	tileRows, taskCols int
	rowBlocks          int
	tasks, chunkTasks  int
	tiles              [3]int // offsets

	slabs slabPooling // if that method is taken
}

var poolings = sync.Pool{New: func() any { return new(pooling) }}

// Pool runs op.MaxPool2D and op.AvgPool2D.
func Pool(call *op.Call) error { return pool(call, &call.In[0], &call.Out[0]) }

// PoolGradient runs op.MaxPool2DGradient and op.AvgPool2DGradient.
func PoolGradient(call *op.Call) error {
	if call.Op == op.MaxPool2DGradient {
		return pool(call, &call.In[1], &call.In[0])
	}
	return pool(call, &call.Out[0], &call.In[0])
}

func pool(call *op.Call, images, result *op.Array) error {
	p := poolings.Get().(*pooling)
	err := p.compute(call, images, result)
	*p = pooling{}
	poolings.Put(p)
	return err
}

func (p *pooling) compute(call *op.Call, images, result *op.Array) error {
	p.kernelSet, p.code = newKernelSet(images.DType), call.Op
	p.images.set(images, call.Args.Pool())
	p.result.set(result, &onePixel)
	if p.code == op.MaxPool2DGradient || p.code == op.AvgPool2DGradient {
		p.gradient.set(&call.Out[0], call.Args.Pool())
	}
	positions, taps := p.images.positions(), p.images.taps()
	p.channels, p.columns = images.Shape[1], images.Shape[0]*positions
	p.tileRows = min(p.channels, max(1, poolTile/positions))
	p.taskCols = max(1, poolTile/(p.tileRows*positions)) * positions
	p.rowBlocks = ceilDiv(p.channels, p.tileRows)
	p.tasks = p.rowBlocks * ceilDiv(p.columns, p.taskCols)
	p.chunkTasks = max(ceilDiv(p.tasks, maxChunks), p.table.threadCost/(poolTile*readCost*taps))
	p.sizeTeam(call.Host, &p.kernelSet, float64(result.Len())*float64(taps)*2*readCost)
	if p.gradient.data == nil && p.slabs.makePlan(p, images.Shape[0]) {
		if _, err := p.borrow(0); err != nil {
			return err
		}
		return p.run(ceilDiv(p.slabs.tasks, p.slabs.chunkTasks), &p.slabs)
	}
	for i := range p.tiles {
		p.tiles[i] = p.reserve(poolTile * p.size)
	}
	if _, err := p.borrow(0); err != nil {
		return err
	}
	return p.run(ceilDiv(p.tasks, p.chunkTasks), p)
}

// Do runs the tasks of one chunk.
func (p *pooling) Do(worker, chunk int) {
	if th := p.thread(worker); p.size == 4 {
		poolChunk[float32](p, &th, chunk)
	} else {
		poolChunk[float64](p, &th, chunk)
	}
}

func poolChunk[T vec.Float](p *pooling, th *thread, chunk int) {
	for task := chunk * p.chunkTasks; task < min((chunk+1)*p.chunkTasks, p.tasks); task++ {
		if !th.proceed(callCost) {
			return
		}
		from := place{task % p.rowBlocks * p.tileRows, task / p.rowBlocks * p.taskCols}
		rows, end := min(p.tileRows, p.channels-from.channel), min(from.column+p.taskCols, p.columns)
		if p.gradient.data != nil {
			p.gradient.zero(from, rows, end-from.column)
		}
		for ; from.column < end; from.column += poolTile {
			t := windowTile[T]{p, th, from, rows, min(poolTile, end-from.column)}
			if !t.compute() {
				return
			}
		}
	}
}
