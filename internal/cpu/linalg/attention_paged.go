package linalg

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/internal/op"
)

// paging is what an attention has if it is one sequence of PagedAttention.
type paging struct {
	// pages holds keys and values in turn, and each has slots rows. The stacks of keys and
	// values have the layout of a page, the address of the first, and the rows of all.
	pages []op.Array
	slots int
	// No query sees a key before firstKey. A window, unless it is 0, moves with the queries.
	firstKey, window int
	// rivals says that no query sees the key of another.
	rivals bool
	// crowded says that there are enough sequences to keep the threads busy.
	crowded bool
}

// withinPage shortens a run of n keys so that it lies in one page.
func (p *paging) withinPage(first, n int) int {
	if p.pages == nil {
		return n
	}
	return min(n, p.slots-first%p.slots)
}

// nextBlock returns how many keys of a run a task takes at once, if its queries are rows.
func (a *attention[T]) nextBlock(first, end int) int {
	n := min(a.keyBlock, end-first)
	if within := a.withinPage(first, n); !a.spansPages() || within == n {
		return within
	} else if first+n < end {
		n -= (first + n) % a.slots
	}
	return n
}

// rowsOf returns n rows of an item of a.k or a.v, which lie in one page.
func (a *attention[T]) rowsOf(from *stack, item, first, n int) matrix {
	m := from.item(item)
	if a.pages == nil {
		return m.rowRange(first, n)
	}
	page := 2 * (first / a.slots)
	if from == &a.v {
		page++
	}
	m.data = unsafe.Add(a.pages[page].Data, uintptr(m.data)-uintptr(from.data))
	return m.rowRange(first%a.slots, n)
}

// addressOf returns where to prefetch a row from, which may be the one after the last.
func (a *attention[T]) addressOf(from *stack, item, row int) uintptr {
	return uintptr(a.rowsOf(from, item, min(row, from.rows-1), 1).data)
}

// A pagedAttention is one call of PagedAttention. The tasks of all its sequences run on the
// team of the first.
type pagedAttention[T float32 | float64] struct {
	sequences []attention[T]
	ends      []int // of each sequence's tasks
}

var (
	pagedAttentions32 = sync.Pool{New: func() any { return new(pagedAttention[float32]) }}
	pagedAttentions64 = sync.Pool{New: func() any { return new(pagedAttention[float64]) }}
)

// PagedAttention runs op.PagedAttention.
func PagedAttention(c *op.Call) error {
	switch {
	case c.Out[0].Len() == 0:
		return nil
	case c.Out[0].DType == op.Float64:
		return attendPages[float64](c, &pagedAttentions64)
	}
	return attendPages[float32](c, &pagedAttentions32)
}

func attendPages[T float32 | float64](c *op.Call, pool *sync.Pool) error {
	p := pool.Get().(*pagedAttention[T])
	err := p.attend(c)
	clear(p.sequences)
	pool.Put(p)
	return err
}

func (p *pagedAttention[T]) attend(c *op.Call) error {
	table := unsafe.Slice((*[op.PagedColumns]int32)(c.In[1].Data), c.In[1].Shape[0])
	p.sequences, p.ends = slices.Grow(p.sequences[:0], len(table))[:len(table)], p.ends[:0]
	pages, token, cost := c.In[2:], 0, 0.0
	for i, row := range table {
		a, queries, keys := &p.sequences[i], int(row[0]), int(row[1])
		a.slots, a.rivals, a.crowded = pages[0].Shape[0], row[2] != 0, len(table) >= 4
		own := 2 * ceilDiv(keys, a.slots)
		a.pages, pages = pages[:own], pages[own:]
		a.setSequence(c, token, queries, keys)
		token, cost = token+queries, cost+a.cost()
	}

	first := &p.sequences[0]
	first.sizeTeam(c.Host, &first.kernelSet, cost)
	var tasks, held, keys, partialBytes int
	for i := range p.sequences {
		a := &p.sequences[i]
		a.width = first.width
		held = max(held, a.divide())
		if !a.spansPages() {
			a.keyBlock = min(a.keyBlock, a.slots)
		}
		tasks, keys, partialBytes = tasks+a.tasks, max(keys, a.keyBlock), partialBytes+a.partialBytes()
		p.ends = append(p.ends, tasks)
	}
	first.reserveScratch(held, keys)
	first.width = min(first.width, tasks)
	partials, err := first.borrow(partialBytes)
	if err != nil {
		return err
	}
	for i := range p.sequences {
		a := &p.sequences[i]
		a.offsets, a.partials, partials = first.offsets, partials, unsafe.Add(partials, a.partialBytes())
	}
	if err := first.run(min(tasks, maxChunks), p); err != nil {
		return err
	}
	th := first.thread(0)
	for i := range p.sequences {
		p.sequences[i].mergeAll(&th)
	}
	return first.outcome()
}

// setSequence describes the queries from one token on, and the keys and values in a.pages.
func (a *attention[T]) setSequence(c *op.Call, token, queries, keys int) {
	args, groups := c.Args.Paged(), a.pages[0].Shape[1]
	a.kernelSet, a.scale, a.causal = newKernelSet(c.Out[0].DType), T(args.Scale), queries > 1
	if a.rivals = a.rivals && a.causal; a.causal && !a.rivals {
		a.window = args.Window
	}
	if args.Window > 0 {
		a.firstKey = max(0, keys-queries+1-args.Window)
	}
	// The heads of a group are a batch axis that shares its keys. For a single token they
	// are the rows of one product instead.
	shared := c.In[0].Shape[1] / groups
	byGroup := func(s *stack, x *op.Array, first, rows, headStep, groupStep int) {
		view := op.Array{Data: unsafe.Add(x.Data, first*x.Strides[0]*x.DType.Size()), DType: x.DType}
		view.Rank = 4
		view.Shape[0], view.Shape[1], view.Shape[2], view.Shape[3] = groups, shared, rows, x.Shape[2]
		view.Strides[0], view.Strides[1], view.Strides[2], view.Strides[3] = groupStep*x.Strides[1], headStep*x.Strides[1], x.Strides[0], x.Strides[2]
		if !a.causal {
			if view.Shape[1] = 1; headStep != 0 {
				view.Shape[2], view.Strides[2] = shared, x.Strides[1]
			}
		}
		s.set(&view)
	}
	byGroup(&a.q, &c.In[0], token, queries, 1, shared)
	byGroup(&a.out, &c.Out[0], token, queries, 1, shared)
	byGroup(&a.k, &a.pages[0], 0, keys, 0, 1)
	byGroup(&a.v, &a.pages[1], 0, keys, 0, 1)
}

// Do runs the tasks of one chunk.
func (p *pagedAttention[T]) Do(worker, chunk int) {
	th, tasks := p.sequences[0].thread(worker), p.ends[len(p.ends)-1]
	first, n := share(tasks, 1, chunk, min(tasks, maxChunks))
	for task := first; task < first+n && th.proceed(callCost*queryBlock); task++ {
		i, _ := slices.BinarySearch(p.ends, task+1)
		a := &p.sequences[i]
		a.runTask(&th, task-(p.ends[i]-a.tasks))
	}
}
