package fourier

import (
	"github.com/ebbml/ebb/internal/cpu/work"
)

// maxDirect is the greatest length for which both buffers of a direct plan fit the level 2 cache.
const maxDirect = 4096

// radices lists the butterflies, in the order in which they are used.
var radices = [...]int{4, 2, 3, 5, 7, 11, 13}

const maxRadix = 13

func isSmooth(n int) bool {
	for _, radix := range radices {
		for n%radix == 0 {
			n /= radix
		}
	}
	return n == 1
}

// A direct plan runs Stockham's algorithm between two buffers. Row i of a buffer holds element i of
// each signal.
type direct[T float] struct {
	n       int
	passes  []pass[T]
	scale   T
	buffers [][2][]pair[T] // for each thread
}

// A pass turns transforms of length radix·count into transforms of length count.
type pass[T float] struct {
	radix, count int
	// twiddles has radix - 1 factors for each of count butterflies. In the last pass it holds only
	// the scale, twice.
	twiddles []pair[T]
	// roots holds (cos, cos) and (-sin, sin) for each root of unity of the radix.
	roots [maxRadix][2]pair[T]
}

func newDirect[T float](s *setting, n int, scale float64) (*direct[T], error) {
	d := &direct[T]{n: n, scale: T(scale), buffers: make([][2][]pair[T], s.outer*s.inner)}
	d.passes = make([]pass[T], 0, 6)
	rest := n
	for _, radix := range radices {
		for ; rest%radix == 0; rest /= radix {
			d.passes = append(d.passes, pass[T]{radix: radix, count: rest / radix})
		}
	}
	err := work.Carve(s.host, func(a *work.Arena) {
		for i := range d.passes {
			p := &d.passes[i]
			p.twiddles = work.Take[pair[T]](a, (p.radix-1)*p.count)
		}
		for i := range d.buffers {
			// The spare rows keep the same rows of the two out of one set of the cache.
			d.buffers[i] = [2][]pair[T]{work.Take[pair[T]](a, (n+5)*lanes[T]()), work.Take[pair[T]](a, n*lanes[T]())}
		}
	})
	if err != nil {
		return nil, err
	}
	w, err := newRoots(s, n)
	for i := 0; err == nil && i < len(d.passes); i++ {
		d.passes[i].fill(&w, d.scale)
	}
	return d, err
}

func (p *pass[T]) fill(w *roots, scale T) {
	for k := range p.radix {
		root := pairOf[T](w.at(k * w.n / p.radix))
		p.roots[k] = [2]pair[T]{{root.re, root.re}, {-root.im, root.im}}
	}
	step, twiddles := w.n/(p.radix*p.count), p.twiddles[:0]
	for i := range p.count {
		for k := 1; k < p.radix; k++ {
			twiddles = append(twiddles, pairOf[T](w.at(i*k*step)))
		}
	}
	if p.count == 1 {
		p.twiddles[0] = pair[T]{scale, scale}
	}
}

// input returns the buffer to fill with so many signals. Its other lanes are 0, since garbage may
// be subnormal and slow.
func (d *direct[T]) input(worker, signals int) []pair[T] {
	in := d.buffers[worker][0][:d.n*lanes[T]()]
	if signals < lanes[T]() {
		clear(in)
	}
	return in
}

// transform returns the buffer with the transforms of the input.
func (d *direct[T]) transform(worker, signals int) []pair[T] {
	src, dst := d.buffers[worker][0][:d.n*lanes[T]()], d.buffers[worker][1]
	for i := range d.passes {
		d.passes[i].run(dst, src, signals)
		src, dst = dst, src
	}
	for i := 0; d.n == 1 && i < signals; i++ {
		src[i] = src[i].scaled(d.scale)
	}
	return src
}

func (d *direct[T]) Apply(worker int, dst, src []pair[T]) {
	signals := len(src) / d.n
	transpose(d.input(worker, signals), lanes[T](), src, d.n, signals, d.n)
	transpose(dst, d.n, d.transform(worker, signals), lanes[T](), d.n, signals)
}

// transformColumns is transform for the first columns of a matrix whose rows are stride apart.
func (d *direct[T]) transformColumns(worker int, src []pair[T], stride, columns int) []pair[T] {
	copyRows(d.input(worker, columns), lanes[T](), src, stride, d.n, columns)
	return d.transform(worker, columns)
}

func (d *direct[T]) storeColumns(dst, buffer []pair[T], stride, columns int) {
	copyRows(dst, stride, buffer, lanes[T](), d.n, columns)
}
