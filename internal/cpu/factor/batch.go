package factor

import (
	"errors"
	"fmt"

	"github.com/ebbml/ebb/internal/cpu/parallel"
	"github.com/ebbml/ebb/internal/cpu/work"
	"github.com/ebbml/ebb/internal/op"
)

// The ways in which a matrix is refused. Package linalg exports them.
var (
	ErrSingular            = errors.New("it is singular")
	ErrNotPositiveDefinite = errors.New("it is not positive definite")
	ErrNotFinite           = errors.New("it holds NaN or an infinity")
	ErrNoConvergence       = errors.New("the iteration did not converge")
)

// A stack is an operand whose last axes hold one item, and whose others are those of the batch.
type stack[T any] struct {
	data                     []T
	batch                    op.Layout
	step                     int // between items, or -1 if they are not evenly spaced
	rows, cols, down, across int
}

// stackOf takes so many last axes as an item. A vector is one row.
func stackOf[T any](a *op.Array, axes int) *stack[T] {
	s := &stack[T]{data: work.Elements[T](a), batch: a.Layout, rows: 1, cols: 1, across: 1}
	s.batch.Rank -= axes
	if last := a.Rank - 1; axes > 0 && a.Shape[last] != 1 {
		s.cols, s.across = a.Shape[last], a.Strides[last]
	}
	if s.down = s.cols * s.across; axes > 1 && a.Shape[a.Rank-2] != 1 {
		s.rows, s.down = a.Shape[a.Rank-2], a.Strides[a.Rank-2]
	}
	var line op.Layout
	_ = line.SetDense(s.batch.Len()) // as large as a shape that exists
	if flat := s.batch; flat.ReshapeTo(&line) {
		s.step = flat.Strides[0]
	} else {
		s.step = -1
	}
	return s
}

// from returns the memory from an item on.
func (s *stack[T]) from(item int) []T {
	switch {
	case s.data == nil:
		return nil
	case s.step >= 0:
		return s.data[item*s.step:]
	}
	return s.data[s.batch.Offset(item):]
}

func itemOf[T float](s *stack[T], item int) matrix[T] {
	return matrix[T]{Data: s.from(item), Rows: s.rows, Cols: s.cols, Down: s.down, Across: s.across}
}

// copyItem copies an item to the start of dst, densely.
func copyItem[T float](dst []T, s *stack[T], item int) {
	if s.across == 1 && s.down == s.cols {
		copy(dst[:s.rows*s.cols], s.from(item))
	} else {
		dense(dst, s.rows, s.cols).load(itemOf(s, item))
	}
}

// blame says which matrix of a batch an error is about.
func blame(batch *op.Layout, item int, err error) error {
	if batch.Rank == 0 {
		return fmt.Errorf("bad matrix: %w", err)
	}
	index := make([]int, batch.Rank)
	for axis := batch.Rank - 1; axis >= 0; axis-- {
		index[axis], item = item%batch.Shape[axis], item/batch.Shape[axis]
	}
	return fmt.Errorf("bad matrix %v of the batch: %w", index, err)
}

// A job is the work on each matrix of a batch.
type job[T float] struct {
	// rows and cols bound the sizes of all that is multiplied, and cost counts multiply-adds.
	rows, cols int
	cost       float64
	// prepare takes the work space of one thread, and returns the function that uses it.
	prepare func(*work.Arena) func(t *team[T], item int) error
}

// run gives each thread matrices of its own if there are enough, and otherwise has the threads
// share each one.
func (j job[T]) run(host op.Host, batch *op.Layout) error {
	count, cost := batch.Len(), j.cost+float64(j.rows*j.cols)+100
	if count == 0 {
		return nil
	}
	width, helpers := work.Width(count, cost), 1
	if threads := parallel.Threads(); j.cost >= 1<<22 && count < 4*threads && count%threads != 0 {
		width, helpers = 1, threads
	}
	teams, bodies := make([]*team[T], width), make([]func(*team[T], int) error, width)
	err := work.Carve(host, func(a *work.Arena) {
		for i := range teams {
			teams[i], bodies[i] = newTeam[T](a, host, helpers, max(j.rows, j.cols)), j.prepare(a)
		}
	})
	if err != nil {
		return err
	}
	return work.Each(host, width, count, cost, func(worker, item int) error {
		if err := bodies[worker](teams[worker], item); err != nil {
			return blame(batch, item, err)
		}
		return nil
	})
}

// byType runs the form of a kernel that suits the call's first input.
func byType(c *op.Call, single, double func(*op.Call) error) error {
	if c.In[0].DType == op.Float32 {
		return single(c)
	}
	return double(c)
}
