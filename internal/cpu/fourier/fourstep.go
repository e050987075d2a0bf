package fourier

import (
	"math"

	"github.com/ebbml/ebb/internal/cpu/work"
)

// A fourStep plan takes a long signal as a matrix. It transforms the columns, transposes, multiplies
// element (i, j) by the root of unity i·j, and transforms the columns again.
type fourStep[T float] struct {
	*setting
	first, second *direct[T]
	roots         roots
	// The factors for a group of rows are those for the first group, times those for its own first row.
	firstGroup []pair[T]
	firstRow   [][]pair[T] // for each thread
}

func newFourStep[T float](s *setting, n int, scale float64) (f *fourStep[T], err error) {
	rows := int(math.Sqrt(float64(n)))
	for n%rows != 0 {
		rows--
	}
	f = &fourStep[T]{setting: s, firstRow: make([][]pair[T], s.outer*s.inner)}
	if f.first, err = newDirect[T](s, rows, 1); err != nil {
		return nil, err
	}
	if f.second, err = newDirect[T](s, n/rows, scale); err != nil {
		return nil, err
	}
	if f.roots, err = newRoots(s, n); err != nil {
		return nil, err
	}
	err = work.Carve(s.host, func(a *work.Arena) {
		f.firstGroup = work.Take[pair[T]](a, lanes[T]()*rows)
		for i := range f.firstRow {
			f.firstRow[i] = work.Take[pair[T]](a, rows)
		}
	})
	for i := 0; err == nil && i < lanes[T](); i++ {
		f.powers(f.firstGroup[i*rows:][:rows], i)
	}
	return f, err
}

func (f *fourStep[T]) powers(dst []pair[T], root int) {
	for j := range dst {
		dst[j] = pairOf[T](f.roots.at(root * j))
	}
}

func (f *fourStep[T]) apply(worker int, dst, src []pair[T]) {
	rows, cols := f.first.n, f.second.n
	f.eachGroup(worker, cols, rows, func(worker, at, count int) {
		out, firstRow := dst[at*rows:][:count*rows], f.firstRow[worker]
		transpose(out, rows, f.first.transformColumns(worker, src[at:], cols, count), lanes[T](), rows, count)
		multiply(out, out, f.firstGroup)
		f.powers(firstRow, at)
		for ; len(out) > 0; out = out[rows:] {
			multiply(out[:rows], out, firstRow)
		}
	})
	f.eachGroup(worker, rows, cols, func(worker, at, count int) {
		f.second.storeColumns(dst[at:], f.second.transformColumns(worker, dst[at:], rows, count), rows, count)
	})
}

// eachGroup shares out columns of a length, as many at a time as there are lanes.
func (f *fourStep[T]) eachGroup(worker, columns, length int, do func(worker, at, count int)) {
	// The caller looks for cancellation itself.
	_ = work.Each(f.host, f.inner, ceilDiv(columns, lanes[T]()), costOf(length)*float64(lanes[T]()), func(helper, group int) error {
		at := group * lanes[T]()
		do(worker+helper, at, min(lanes[T](), columns-at))
		return nil
	})
}
