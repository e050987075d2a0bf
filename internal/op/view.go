package op

import (
	"cmp"
	"slices"
)

// Permute reorders the axes so that axis i is the old axis perm[i]. No perm
// reverses them.
func (l *Layout) Permute(perm []int) error {
	if len(perm) == 0 {
		slices.Reverse(l.Shape[:l.Rank])
		slices.Reverse(l.Strides[:l.Rank])
		return nil
	}
	if len(perm) != l.Rank {
		return Errorf(ErrShape, "permutation %s does not name all %d axes", FormatShape(perm), l.Rank)
	}
	if _, err := l.AxisSet(perm); err != nil {
		return err
	}
	old := *l
	for i, axis := range perm {
		if axis < 0 {
			axis += l.Rank
		}
		l.Shape[i], l.Strides[i] = old.Shape[axis], old.Strides[axis]
	}
	return nil
}

// Narrow keeps every step-th index of [start, end) along an axis, and returns
// the offset of the new first element. Negative bounds count from the end.
func (l *Layout) Narrow(axis, start, end, step int) (offset int, err error) {
	if axis, err = l.Axis(axis); err != nil {
		return 0, err
	}
	size, from, to := l.Shape[axis], start, end
	if from < 0 {
		from += size
	}
	if to < 0 {
		to += size
	}
	if from < 0 || from > to || to > size {
		return 0, Errorf(ErrIndex, "range [%d:%d] on axis %d, whose size is %d", start, end, axis, size)
	}
	if step < 1 {
		return 0, Errorf(ErrIndex, "step %d is not positive", step)
	}
	step = min(step, max(size, 1))
	offset = from * l.Strides[axis]
	l.Shape[axis] = (to - from + step - 1) / step
	l.Strides[axis] *= step
	return offset, nil
}

// Remove drops the axes in the set, which leaves their first index.
func (l *Layout) Remove(axes AxisSet) {
	rank := 0
	for i := range l.Rank {
		if !axes.Has(i) {
			l.Shape[rank], l.Strides[rank] = l.Shape[i], l.Strides[i]
			rank++
		}
	}
	l.Rank = rank
}

// Insert adds an axis of size 1, which becomes the given axis of the result.
func (l *Layout) Insert(axis int) error {
	if l.Rank == MaxRank {
		return errRank(l.Rank + 1)
	}
	axis, err := ResolveAxis(axis, l.Rank+1)
	if err != nil {
		return err
	}
	copy(l.Shape[axis+1:], l.Shape[axis:l.Rank])
	copy(l.Strides[axis+1:], l.Strides[axis:l.Rank])
	l.Shape[axis], l.Strides[axis] = 1, 0
	l.Rank++
	return nil
}

// BroadcastTo repeats l to a valid shape, by NumPy's rule.
func (l *Layout) BroadcastTo(shape []int) error {
	if slices.Equal(l.Dims(), shape) {
		return nil
	}
	added := len(shape) - l.Rank
	fits := added >= 0
	wide := Layout{Rank: len(shape)}
	copy(wide.Shape[:], shape)
	for i := 0; fits && i < l.Rank; i++ {
		if l.Shape[i] == shape[added+i] {
			wide.Strides[added+i] = l.Strides[i]
		} else {
			fits = l.Shape[i] == 1
		}
	}
	if !fits {
		return Errorf(ErrShape, "%s does not broadcast to %s", FormatShape(l.Dims()), FormatShape(shape))
	}
	*l = wide
	return nil
}

// ReshapeTo gives l the shape of the dense layout to, which has as many
// elements. It reports false, and changes nothing, if no strides can do that.
func (l *Layout) ReshapeTo(to *Layout) bool {
	view := *to
	if l.IsDense() {
		*l = view
		return true
	}
	// Old axes merge into runs with one constant step, and each run must split
	// into whole new axes.
	next := view.Rank - 1
	for i := l.Rank - 1; i >= 0; {
		if l.Shape[i] == 1 {
			i--
			continue
		}
		step, run := l.Strides[i], 1
		for ; i >= 0 && (l.Shape[i] == 1 || l.Strides[i] == step*run); i-- {
			run *= l.Shape[i]
		}
		covered := 1
		for ; covered < run; next-- {
			view.Strides[next] = step * covered
			covered *= view.Shape[next]
		}
		if covered != run {
			return false
		}
	}
	*l = view
	return true
}

// joinShape widens the shape in l to the one that it and dims broadcast to.
func (l *Layout) joinShape(dims []int) error {
	if slices.Equal(l.Dims(), dims) {
		return nil
	}
	joined := Layout{Rank: max(l.Rank, len(dims))}
	for back := 1; back <= joined.Rank; back++ {
		a, b := 1, 1
		if back <= l.Rank {
			a = l.Shape[l.Rank-back]
		}
		if back <= len(dims) {
			b = dims[len(dims)-back]
		}
		if a == 1 {
			a = b
		} else if b != 1 && b != a {
			return Errorf(ErrShape, "%s and %s do not broadcast", FormatShape(l.Dims()), FormatShape(dims))
		}
		joined.Shape[joined.Rank-back] = a
	}
	*l = joined
	return nil
}

// Locate takes a view of l, which starts at an offset from l's first element. It returns
// the layout and the offset that the view would have in a dense copy of l, and reports
// false if l repeats elements or lacks some of the view's.
func (l *Layout) Locate(view *Layout, offset int) (located Layout, at int, ok bool) {
	if located = *view; view.Len() == 0 || l.IsDense() {
		return located, offset, true
	}
	at, ok = l.position(offset)
	for i, size := range view.Dims() {
		if size > 1 {
			next, found := l.position(offset + view.Strides[i])
			located.Strides[i], ok = next-at, ok && found && next >= at
		}
	}
	return located, at, ok && !l.Repeats()
}

// position returns the place in row-major order of the element at an offset.
func (l *Layout) position(offset int) (position int, ok bool) {
	dense := *l
	dense.Pack()
	order := [MaxRank]int{0, 1, 2, 3, 4, 5, 6, 7}
	slices.SortFunc(order[:l.Rank], func(a, b int) int { return cmp.Compare(l.Strides[b], l.Strides[a]) })
	for _, axis := range order[:l.Rank] {
		if stride := l.Strides[axis]; stride > 0 && l.Shape[axis] > 1 {
			index := min(offset/stride, l.Shape[axis]-1)
			position += index * dense.Strides[axis]
			offset -= index * stride
		}
	}
	return position, offset == 0
}

// BroadcastShapes returns the shape that two others broadcast to.
func BroadcastShapes(a, b []int) ([]int, error) {
	var l Layout
	if err := l.joinShape(a); err != nil {
		return nil, err
	}
	err := l.joinShape(b)
	return l.Dims(), err
}
