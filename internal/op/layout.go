package op

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
)

// MaxRank is the most axes that a tensor can have. A fixed bound lets layouts
// be copied without allocation.
const MaxRank = 8

// maxElements keeps the size in bytes of any tensor, doubled, within an int.
const maxElements = math.MaxInt >> 5

// A Layout places elements in memory. Strides count elements and are never
// negative; a stride of 0 repeats an element. The stride of an axis of size 1
// means nothing, and neither do the entries past Rank.
type Layout struct {
	Rank           int
	Shape, Strides [MaxRank]int
}

// An AxisSet has bit i set for axis i.
type AxisSet uint8

// Has reports whether axis is in the set.
func (s AxisSet) Has(axis int) bool { return s>>axis&1 != 0 }

// Dims returns the shape, sharing memory with l.
func (l *Layout) Dims() []int { return l.Shape[:l.Rank] }

// Len returns the number of elements.
func (l *Layout) Len() int { return Count(l.Dims()) }

// Count returns the number of elements in a shape.
func Count(shape []int) int {
	n := 1
	for _, size := range shape {
		n *= size
	}
	return n
}

// Span returns the number of elements from the first to just past the last.
func (l *Layout) Span() int {
	span := 1
	for i, size := range l.Dims() {
		if size == 0 {
			return 0
		}
		span += (size - 1) * l.Strides[i]
	}
	return span
}

// IsDense reports whether the elements lie in row-major order with no gaps.
func (l *Layout) IsDense() bool {
	next := 1
	for i := l.Rank - 1; i >= 0; i-- {
		if l.Shape[i] != 1 && l.Strides[i] != next {
			return l.Len() == 0
		}
		next *= l.Shape[i]
	}
	return true
}

// DenseLenLike returns the number of elements if l and m are dense and have one
// shape, and otherwise 0.
func (l *Layout) DenseLenLike(m *Layout) int {
	if l.Rank != m.Rank {
		return 0
	}
	n := 1
	for i := l.Rank - 1; i >= 0; i-- {
		size := l.Shape[i]
		if size != m.Shape[i] || size != 1 && (l.Strides[i] != n || m.Strides[i] != n) {
			return 0
		}
		n *= size
	}
	return n
}

// Pack gives dense strides to a shape that is valid and not empty.
func (l *Layout) Pack() {
	for i, next := l.Rank-1, 1; i >= 0; i-- {
		l.Strides[i] = next
		next *= l.Shape[i]
	}
}

// Repeats reports whether several elements share an address.
func (l *Layout) Repeats() bool {
	for i, size := range l.Dims() {
		if size > 1 && l.Strides[i] == 0 {
			return l.Len() > 0
		}
	}
	return false
}

// SameShape reports whether l and m have equal shapes.
func (l *Layout) SameShape(m *Layout) bool { return slices.Equal(l.Dims(), m.Dims()) }

// SameOrder reports whether l and m reach the same offsets in row-major order.
func (l *Layout) SameOrder(m *Layout) bool {
	if !l.SameShape(m) {
		return l.IsDense() && m.IsDense() && l.Len() == m.Len()
	}
	for i, size := range l.Dims() {
		if size > 1 && l.Strides[i] != m.Strides[i] {
			return false
		}
	}
	return true
}

// SetDense makes l the dense layout of shape, which may share memory with l.
func (l *Layout) SetDense(shape ...int) error {
	if len(shape) > MaxRank {
		return errRank(len(shape))
	}
	l.Rank = copy(l.Shape[:], shape)
	next := 1
	for i := l.Rank - 1; i >= 0; i-- {
		l.Strides[i] = next
		if l.Shape[i] < 0 {
			return Errorf(ErrShape, "shape %s has a negative size", FormatShape(shape))
		}
		high, low := bits.Mul(uint(next), uint(max(l.Shape[i], 1)))
		if high != 0 || low > maxElements {
			return Errorf(ErrShape, "the size of shape %s overflows", FormatShape(shape))
		}
		next = int(low)
	}
	return nil
}

// SetDenseFor is SetDense for exactly n elements. One size may be -1.
func (l *Layout) SetDenseFor(n int, shape ...int) error {
	if len(shape) > MaxRank {
		return errRank(len(shape))
	}
	var buf [MaxRank]int
	sizes := buf[:copy(buf[:], shape)]
	if free := slices.Index(sizes, -1); free >= 0 {
		sizes[free] = 1
		if slices.Contains(sizes, -1) {
			return Errorf(ErrShape, "shape %s has more than one -1", FormatShape(shape))
		}
		if err := l.SetDense(sizes...); err != nil {
			return err
		}
		if l.Len() == 0 {
			return Errorf(ErrShape, "the -1 in shape %s is ambiguous beside a 0", FormatShape(shape))
		}
		sizes[free] = n / l.Len()
	}
	if err := l.SetDense(sizes...); err != nil {
		return err
	}
	if l.Len() != n {
		if len(shape) == 0 {
			return Errorf(ErrShape, "%d elements do not fit shape []: no shape means a scalar, and -1 a vector", n)
		}
		return Errorf(ErrShape, "%d elements do not fit shape %s", n, FormatShape(shape))
	}
	return nil
}

// Axis resolves an axis that may count from the end.
func (l *Layout) Axis(axis int) (int, error) { return ResolveAxis(axis, l.Rank) }

// ResolveAxis resolves an axis, among rank of them, that may count from the end.
func ResolveAxis(axis, rank int) (int, error) {
	if axis < -rank || axis >= rank {
		return 0, axisError{axis, rank}
	}
	if axis < 0 {
		axis += rank
	}
	return axis, nil
}

// AxisSet resolves distinct axes. None means all of them.
func (l *Layout) AxisSet(axes []int) (AxisSet, error) {
	if len(axes) == 0 {
		return AxisSet(uint(1)<<l.Rank - 1), nil
	}
	var set AxisSet
	for _, given := range axes {
		axis, err := l.Axis(given)
		if err != nil {
			return 0, err
		}
		if set.Has(axis) {
			return 0, Errorf(ErrShape, "axis %d is named twice", axis)
		}
		set |= 1 << axis
	}
	return set, nil
}

// An axisError is both a shape and an index error, as NumPy's AxisError is.
type axisError struct{ axis, rank int }

func (e axisError) Error() string {
	return fmt.Sprintf("%v: there is no axis %d among %d axes", ErrShape, e.axis, e.rank)
}

func (axisError) Is(kind error) bool { return errors.Is(kind, ErrShape) || errors.Is(kind, ErrIndex) }

func errRank(rank int) error {
	return Errorf(ErrShape, "%d axes, and the limit is %d", rank, MaxRank)
}

// FormatShape prints a shape. It copies it, so callers' shapes stay on the stack.
func FormatShape(shape []int) string { return fmt.Sprint(append([]int{}, shape...)) }

// Describe prints a type and shape, as in float32[2 3].
func Describe(d DType, l *Layout) string { return d.String() + FormatShape(l.Dims()) }
