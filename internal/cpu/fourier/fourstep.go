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
	// The factors for a group of rows are those for the first group, times those for its own first row.
	firstGroup, firstRows []pair[T]
}

func newFourStep[T float](s *setting, n int, scale float64) (f *fourStep[T], err error) {
	rows := int(math.Sqrt(float64(n)))
	for n%rows != 0 {
		rows--
	}
	f = &fourStep[T]{setting: s}
	if f.first, err = newDirect[T](s, rows, 1); err != nil {
		return nil, err
	}
	if f.second, err = newDirect[T](s, n/rows, scale); err != nil {
		return nil, err
	}
	w, err := newRoots(s, n)
	if err != nil {
		return nil, err
	}
	err = work.Carve(s.host, func(a *work.Arena) {
		f.firstGroup, f.firstRows = work.Take[pair[T]](a, lanes[T]()*rows), work.Take[pair[T]](a, ceilDiv(n/rows, lanes[T]())*rows)
	})
	fill := func(table []pair[T], step int) {
		for root := 0; len(table) > 0; root, table = root+step, table[rows:] {
			for j := range rows {
				table[j] = pairOf[T](w.at(root * j))
			}
		}
	}
	if err == nil {
		fill(f.firstGroup, 1)
		fill(f.firstRows, lanes[T]())
	}
	return f, err
}

func (f *fourStep[T]) Apply(worker int, dst, src []pair[T]) {
	rows, cols := f.first.n, f.second.n
	f.eachGroup(worker, cols, rows, func(worker, at, count int) {
		out, firstRow := dst[at*rows:][:count*rows], f.firstRows[at/lanes[T]()*rows:]
		transpose(out, rows, f.first.transformColumns(worker, src[at:], cols, count), lanes[T](), rows, count)
		multiply(out, out, f.firstGroup)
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
