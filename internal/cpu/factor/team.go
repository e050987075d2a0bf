package factor

import (
	"github.com/ebbml/ebb/internal/cpu/linalg"
	"github.com/ebbml/ebb/internal/cpu/work"
	"github.com/ebbml/ebb/internal/op"
)

const (
	// maxPanel is the most columns that are factored before the rest of a matrix is updated.
	maxPanel = 64
	// One task of a product takes a block of this size, in layers of this depth.
	blockRows, blockCols, blockDepth = 96, 256, 128
	// maxScalar is the most multiply-adds for which a loop in Go beats calling a kernel.
	maxScalar = 96
	// maxSmall is the size up to which a matrix is factored in Go, with no panels.
	maxSmall = 32
	// kernelSpeed is roughly how many times faster than Go the product kernels are.
	kernelSpeed = 32
)

// A team is the threads that work on one matrix. Once the call is cancelled, its methods may skip
// their work, and whatever comes of that is discarded.
type team[T float] struct {
	host op.Host
	// members has a team of one for each thread, if there are several.
	members []*team[T]

	packed, products []T
	weights          [maxPanel]T
}

// newTeam takes the scratch memory for matrices of up to a size.
func newTeam[T float](a *work.Arena, host op.Host, threads, size int) *team[T] {
	t := &team[T]{
		host:     host,
		products: work.Take[T](a, min(size*min(size, blockRows), reflectorPanel*blockRows)),
	}
	if size*size*size > maxScalar || size > 1<<10 {
		t.packed = work.Take[T](a, linalg.SubtractScratch[T](min(size, blockDepth), min(size, blockCols)))
	}
	if threads > 1 {
		t.members = append(t.members, &team[T]{host: host, packed: t.packed, products: t.products})
		for range threads - 1 {
			t.members = append(t.members, newTeam[T](a, host, 1, size))
		}
	}
	return t
}

func (t *team[T]) stopped() bool { return t.host.Err() != nil }

// each shares out n tasks, which each take so many multiply-adds in a kernel.
func (t *team[T]) each(n, cost int, f func(t *team[T], task int)) {
	if width := min(len(t.members), work.Width(n, float64(cost/kernelSpeed))); width > 1 {
		_ = work.Each(t.host, width, n, float64(cost/kernelSpeed), func(worker, task int) error {
			f(t.members[worker], task)
			return nil
		})
		return
	}
	for task := 0; task < n && (task == 0 || !t.stopped()); task++ {
		f(t, task)
	}
}

// panelWidth returns how many columns to factor at a time. Wide panels make for efficient
// products, but some work inside them is done in Go.
func panelWidth(size int) int {
	switch {
	case size <= 128:
		return 16
	case size <= 768:
		return 32
	}
	return maxPanel
}

// subtractRows subtracts from dst the first k rows that start down apart, each times a weight.
// The weights lie step apart, and k is at most maxPanel.
func (t *team[T]) subtractRows(dst, weights []T, step int, rows []T, down, k int) {
	if k*len(dst) <= maxScalar {
		for i := range k {
			w := weights[i*step]
			for j, v := range rows[i*down:][:len(dst)] {
				dst[j] -= w * v
			}
		}
		return
	}
	for i := range k {
		t.weights[i] = -weights[i*step]
	}
	c, a, b := dense(dst, 1, len(dst)), dense(t.weights[:], 1, k), dense(rows, k, len(dst))
	b.Down = down
	linalg.AddProduct(c.strided(), a.strided(), b.strided())
}

// subtract subtracts a·b, which have any strides, from c. If lower is set, what lies above
// the diagonal of c is left undefined.
func (t *team[T]) subtract(c, a, b matrix[T], lower bool) {
	if c.isEmpty() || a.Cols == 0 {
		return
	}
	down, across := ceilDiv(c.Rows, blockRows), ceilDiv(c.Cols, blockCols)
	t.each(down*across, min(c.Rows, blockRows)*min(c.Cols, blockCols)*a.Cols, func(t *team[T], task int) {
		// The last rows come first, because a triangle has the most work there.
		i, j, cols := (down-1-task/across)*blockRows, task%across*blockCols, blockCols
		if lower {
			cols = min(cols, i+blockRows-j)
		}
		for k := 0; k < a.Cols && cols > 0; k += blockDepth {
			t.subtractBlock(c.part(i, j, blockRows, cols), a.part(i, k, blockRows, blockDepth), b.part(k, j, blockDepth, cols))
		}
	})
}

func (t *team[T]) subtractBlock(c, a, b matrix[T]) {
	if c.Rows*c.Cols*a.Cols > maxScalar {
		linalg.SubtractProduct(c.strided(), a.strided(), b.strided(), t.packed)
		return
	}
	for i := range c.Rows {
		for j := range c.Cols {
			for k := range a.Cols {
				*c.at(i, j) -= *a.at(i, k) * *b.at(k, j)
			}
		}
	}
}

// setProduct sets c to a·b, for the strides that linalg.AddProduct takes.
func setProduct[T float](c, a, b matrix[T]) {
	// Short sums round less, and their operands stay in the cache.
	const depth = 1024
	c.zero()
	for k := 0; k < a.Cols && !c.isEmpty(); k += depth {
		left, right := a.part(0, k, a.Rows, depth), b.part(k, 0, depth, b.Cols)
		linalg.AddProduct(c.strided(), left.strided(), right.strided())
	}
}
