package linalg

import (
	"math"
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/op"
)

const (
	// queryBlock is the most queries in a task. The assembly generator repeats it.
	queryBlock = 64
	// fewQueries is the most queries per head that are kept as rows. More are
	// kept as columns.
	fewQueries = 24
	// rowKeys is the most keys whose scores exist at once when queries are rows.
	rowKeys = 256
)

// An attention is one call of Attention, computed in T. It goes through the keys
// in blocks, with a running softmax for each query.
type attention[T vec.Float] struct {
	kernelSet
	team
	paging
	q, k, v, mask stack
	out           stack
	maskType      op.DType // 0 if there is no mask
	scale         T
	causal        bool
	hidden        line[T] // all -Inf, when queries are columns

	tasks      int
	keyBlock   int
	heads      int            // along the last batch axis
	groupHeads int            // in a task, when queries are rows
	usesGEMV   bool           // whether keys and values are a cache
	parts      int            // of the keys, when queries are rows
	partials   unsafe.Pointer // the state of the softmax for each part
	offsets    struct{ queries, results, scores, mask, spare, softmax int }
}

// A softmax is the state of each query in a task.
type softmax[T vec.Float] struct {
	peaks   line[T] // the greatest score so far
	sums    line[T] // of exp(score - peak)
	factors line[T]
}

var (
	attentions32 = sync.Pool{New: func() any { return new(attention[float32]) }}
	attentions64 = sync.Pool{New: func() any { return new(attention[float64]) }}
)

// Attention runs op.Attention.
func Attention(c *op.Call) error {
	if c.Out[0].DType == op.Float64 {
		return attend[float64](c, &attentions64)
	}
	return attend[float32](c, &attentions32)
}

func attend[T vec.Float](c *op.Call, pool *sync.Pool) error {
	a := pool.Get().(*attention[T])
	err := a.attend(c)
	*a = attention[T]{}
	pool.Put(a)
	return err
}

func (a *attention[T]) attend(c *op.Call) error {
	out := &c.Out[0]
	if out.Len() == 0 {
		return nil
	}
	a.kernelSet = newKernelSet(out.DType)
	a.q.set(&c.In[0])
	a.k.set(&c.In[1])
	a.v.set(&c.In[2])
	if len(c.In) > 3 {
		a.mask.set(&c.In[3])
		a.maskType = c.In[3].DType
	}
	a.scale, a.causal = T(c.Args.Attention().Scale), c.Args.Attention().Causal
	a.out.set(out)

	a.sizeTeam(c.Host, &a.kernelSet, a.cost())
	a.reserveScratch(a.divide(), a.keyBlock)
	a.width = min(a.width, a.tasks)
	var err error
	if a.partials, err = a.borrow(a.partialBytes()); err != nil {
		return err
	}
	if err := a.run(min(a.tasks, maxChunks), a); err != nil {
		return err
	}
	th := a.thread(0)
	a.mergeAll(&th)
	return a.outcome()
}

func (a *attention[T]) cost() float64 {
	return float64(a.q.len()*(a.q.rows+2*readCost)) * float64(a.k.rows-a.firstKey) * float64(a.q.cols+a.v.cols)
}

// keepsRows reports whether the queries are few. Short texts in an encoder have no cache to read,
// so they are faster as columns once they fill half a vector.
func (a *attention[T]) keepsRows() bool {
	return a.q.rows <= fewQueries && (a.causal || a.q.rows != a.k.rows || a.q.rows < 8)
}

// divide cuts the work into tasks for a.width threads, and returns the most queries in one.
func (a *attention[T]) divide() (held int) {
	items, queries := a.q.len(), a.q.rows
	a.tasks = items * ceilDiv(queries, queryBlock)
	held, keys := queryBlock, a.table.columnKeys
	if a.keepsRows() {
		a.usesGEMV = a.isCache()
		a.tasks = a.groupNeighbours(items) * a.parts
		held, keys = a.groupHeads*queries, rowKeys
	} else {
		for i := range a.hidden {
			a.hidden[i] = T(math.Inf(-1))
		}
	}
	// Wide heads take fewer keys at a time, which bounds the time between polls.
	a.keyBlock = max(1, min(keys, 4*pollCost/queryBlock/(a.q.cols+a.v.cols)))
	return held
}

// reserveScratch makes room for tasks with up to so many queries, and keys in a block.
func (a *attention[T]) reserveScratch(held, keys int) {
	a.offsets.queries = a.reserve(held * a.q.cols * a.size)
	a.offsets.results = a.reserve(held * a.v.cols * a.size)
	a.offsets.scores = a.reserve(held * keys * a.size)
	if a.maskType == a.computed {
		a.offsets.mask = a.reserve(held * keys * a.size)
	}
	a.offsets.spare = a.reserve(max(keys, held) * max(a.q.cols, a.v.cols) * a.size)
	a.offsets.softmax = a.reserve(int(unsafe.Sizeof(softmax[T]{})))
}

func (a *attention[T]) partialBytes() int {
	if a.parts <= 1 {
		return 0
	}
	return a.parts * a.q.len() * a.q.rows * (2 + a.v.cols) * a.size
}

// mergeAll finishes the queries whose keys were taken in parts.
func (a *attention[T]) mergeAll(th *thread) {
	for group := 0; a.parts > 1 && group < a.tasks/a.parts; group++ {
		item, heads := a.groupOf(group)
		a.mergeParts(th, item, heads)
	}
}

// groupNeighbours puts neighbouring heads in groups, and returns how many there are.
func (a *attention[T]) groupNeighbours(items int) int {
	a.heads = 1
	if a.q.axes > 0 {
		a.heads = a.q.shape[a.q.axes-1]
	}
	sequences := items / a.heads
	groups := ceilDiv(a.heads, min(maxGroupHeads, queryBlock/a.q.rows))
	a.parts = a.keyParts(sequences)
	for each := sequences * a.parts; groups < a.heads && each*groups < 4*a.width && each*groups%a.width != 0; {
		groups++
	}
	a.groupHeads = ceilDiv(a.heads, groups)
	return sequences * ceilDiv(a.heads, a.groupHeads)
}

// groupOf returns the first item of a group, and how many it has.
func (a *attention[T]) groupOf(group int) (item, heads int) {
	groups := ceilDiv(a.heads, a.groupHeads)
	head := group % groups * a.groupHeads
	return group/groups*a.heads + head, min(a.groupHeads, a.heads-head)
}

// Do runs the tasks of one chunk.
func (a *attention[T]) Do(worker, chunk int) {
	th := a.thread(worker)
	first, n := share(a.tasks, 1, chunk, min(a.tasks, maxChunks))
	for task := first; task < first+n && th.proceed(callCost*queryBlock); task++ {
		a.runTask(&th, task)
	}
}

func (a *attention[T]) runTask(th *thread, task int) {
	if a.keepsRows() {
		item, heads := a.groupOf(task / a.parts)
		a.asRows(th, item, heads, task%a.parts)
		return
	}
	// Later queries see more keys, so they go first.
	blocks := ceilDiv(a.q.rows, queryBlock)
	block := blocks - 1 - task%blocks
	first, count := block*queryBlock, queryBlock
	if !a.causal {
		first, count = share(a.q.rows, 16, block, blocks) // a thin last block would be slow
	}
	a.asColumns(th, task/blocks, first, count)
}

func (a *attention[T]) newSoftmax(th *thread, queries int) *softmax[T] {
	// A finite peak makes a hidden score weigh 0 even when all are hidden.
	lowest := -math.MaxFloat64
	if a.size == 4 {
		lowest = -math.MaxFloat32
	}
	s := (*softmax[T])(th.scratch(a.offsets.softmax))
	for i := range queries {
		s.peaks[i], s.sums[i] = T(lowest), 0
	}
	return s
}

// normaliser returns the factor that scales a query's weighted sum to its result.
func (s *softmax[T]) normaliser(query int) T {
	if s.sums[query] == 0 {
		return 0
	}
	return 1 / s.sums[query]
}

// needsRecompute reports whether a result whose elements add up to total may hold a NaN or
// an Inf from a hidden value. The products give those values a weight of 0, but 0 times
// either is NaN.
func (a *attention[T]) needsRecompute(total T) bool {
	return total*0 != 0 && (a.causal || a.maskType != 0)
}
