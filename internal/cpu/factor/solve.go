package factor

import (
	"fmt"
	"slices"

	"github.com/ebbml/ebb/internal/cpu/work"
	"github.com/ebbml/ebb/internal/op"
)

var errRightNotFinite = fmt.Errorf("in the right-hand side, %w", ErrNotFinite)

// A Step solves with one factor of a matrix.
type Step struct {
	Part Part
	// Transposed solves with the transpose of the factor, and Unit takes its diagonal as ones.
	Transposed, Unit bool
}

// A Part is where a factor is stored.
type Part uint8

// The parts.
const (
	Lower Part = iota
	Upper
	Pivots
)

// A System is a matrix that is the product of some factors.
type System struct {
	Steps []Step
	// CheckFactors and CheckRight refuse factors, and right-hand sides, that are not finite.
	CheckFactors, CheckRight bool
}

// Transposed returns the system of the transposed matrix. It has no checks.
func (s System) Transposed() System {
	steps := slices.Clone(s.Steps)
	slices.Reverse(steps)
	for i := range steps {
		steps[i].Transposed = !steps[i].Transposed
	}
	return System{Steps: steps}
}

// Solve takes factors [batch..., n, n], right-hand sides [batch..., n, r] and, if a step needs
// them, the pivots of LU. It gives the solutions.
func (s System) Solve(c *op.Call) error {
	if c.In[0].DType == op.Float32 {
		return solve[float32](c, s)
	}
	return solve[float64](c, s)
}

func solve[T float](c *op.Call, system System) error {
	factors, rights, solutions := stackOf[T](&c.In[0], 2), stackOf[T](&c.In[1], 2), stackOf[T](&c.Out[0], 2)
	var pivots *stack[int32]
	if len(c.In) > 2 {
		pivots = stackOf[int32](&c.In[2], 1)
	}
	n, cols := rights.rows, rights.cols
	body := func(t *team[T], item int) error {
		x := itemOf(solutions, item)
		if copyItem(x.Data, rights, item); system.CheckRight && !isFinite(largest(x.Data, n*cols, 1)) {
			return errRightNotFinite
		}
		for i, step := range system.Steps {
			if step.Part == Pivots {
				x.permute(pivots.from(item)[:pivots.cols], step.Transposed)
				continue
			}
			f, upper := itemOf(factors, item), step.Part == Upper
			if step.Transposed {
				f.Down, f.Across, upper = f.Across, f.Down, !upper
			}
			if system.CheckFactors && i == 0 && !f.isTriangleFinite(upper, !step.Unit) {
				return ErrNotFinite
			}
			for j := 0; j < n && !step.Unit; j++ {
				if *f.at(j, j) == 0 {
					return fmt.Errorf("%w: element %d of its triangular factor's diagonal is 0", ErrSingular, j)
				}
			}
			if cols == 1 && n <= maxVector {
				substituteVector(&f, &x, upper, step.Unit)
			} else {
				t.solveTriangle(f, x, upper, step.Unit)
			}
		}
		return nil
	}
	return job[T]{n, cols, float64(n) * float64(n) * float64(cols), func(*work.Arena) func(*team[T], int) error { return body }}.run(c.Host, &solutions.batch)
}

// permute swaps each row i with row pivots[i], in order or in reverse.
func (m *matrix[T]) permute(pivots []int32, reverse bool) {
	for i := 0; i < len(pivots) && m.Cols > 0; i++ {
		at := i
		if reverse {
			at = len(pivots) - 1 - i
		}
		if other := int(pivots[at]); other != at && m.Cols == 1 {
			*m.at(at, 0), *m.at(other, 0) = *m.at(other, 0), *m.at(at, 0)
		} else if other != at {
			swap(m.row(at), m.row(other))
		}
	}
}

// solveTriangle replaces x by a⁻¹·x, for a triangle of a, which has any strides.
func (t *team[T]) solveTriangle(a, x matrix[T], upper, unit bool) {
	const leaf = 16
	n := x.Rows
	switch {
	case x.isEmpty():
	case x.Cols == 1 && n <= maxVector:
		substituteVector(&a, &x, upper, unit)
	case x.Cols > blockCols:
		t.solveByColumns(a, x, upper, unit)
	case n > leaf:
		// One half of x is solved for, and taken out of the other.
		half := ceilDiv(n, 2*leaf) * leaf
		first, firstRows, second, secondRows := 0, half, half, n-half
		if upper {
			first, firstRows, second, secondRows = second, secondRows, first, firstRows
		}
		known, unknown := x.part(first, 0, firstRows, x.Cols), x.part(second, 0, secondRows, x.Cols)
		t.solveTriangle(a.part(first, first, firstRows, firstRows), known, upper, unit)
		t.subtract(unknown, a.part(second, first, secondRows, firstRows), known, false)
		if !t.stopped() {
			t.solveTriangle(a.part(second, second, secondRows, secondRows), unknown, upper, unit)
		}
	default:
		t.substitute(&a, &x, upper, unit)
	}
}

func (t *team[T]) solveByColumns(a, x matrix[T], upper, unit bool) {
	t.each(ceilDiv(x.Cols, blockCols), x.Rows*x.Rows*blockCols, func(t *team[T], task int) {
		t.solveTriangle(a, x.part(0, task*blockCols, x.Rows, blockCols), upper, unit)
	})
}

// substitute is solveTriangle one row at a time.
func (t *team[T]) substitute(a, x *matrix[T], upper, unit bool) {
	for known := range x.Rows {
		i, first := known, 0
		if upper {
			i, first = x.Rows-1-known, x.Rows-known
		}
		row, weights := x.row(i), i*a.Down+first*a.Across
		if known > 0 {
			t.subtractRows(row, a.Data[weights:], a.Across, x.Data[first*x.Down:], x.Down, known)
		}
		if !unit {
			divide(row, *a.at(i, i))
		}
	}
}

// maxVector is the most rows for which one right-hand side is solved for in Go.
const maxVector = 64

// substituteVector takes each unknown out of all the others as soon as it is known, so that the
// subtractions are independent.
func substituteVector[T float](a, x *matrix[T], upper, unit bool) {
	data, values, down, step := a.Data, x.Data, a.Down, x.Down
	diagonal, at, next := 0, 0, a.Down+a.Across
	if last := x.Rows - 1; upper {
		diagonal, at, next, down, step = last*next, last*step, -next, -down, -step
	}
	for left := x.Rows - 1; left >= 0; left, diagonal, at = left-1, diagonal+next, at+step {
		known := values[at]
		if !unit {
			known /= data[diagonal]
			values[at] = known
		}
		for k, weight, other := left, diagonal+down, at+step; k > 0; k, weight, other = k-1, weight+down, other+step {
			values[other] -= data[weight] * known
		}
	}
}

// CheckRight refuses right-hand sides [batch..., n, r] that are not finite, and otherwise gives a Float64 0.
func CheckRight(c *op.Call) error { return byType(c, checkRight[float32], checkRight[float64]) }

func checkRight[T float](c *op.Call) error {
	clear(c.Out[0].Bytes())
	distinct := c.In[0]
	distinct.DropRepeats() // a broadcast view may be far larger than memory
	rights := stackOf[T](&distinct, 2)
	return work.Each(c.Host, 1, rights.batch.Len(), float64(rights.rows*rights.cols), func(_, item int) error {
		if !isFinite(itemOf(rights, item).largest()) {
			return blame(&rights.batch, item, errRightNotFinite)
		}
		return nil
	})
}
