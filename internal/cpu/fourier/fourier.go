// Package fourier holds the kernels of package fft.
//
// Its core is Stockham's algorithm on several signals side by side, a cache line of them, so that
// every butterfly is a vector operation. A long signal is cut into such short ones by the four-step
// method. A length with a large prime factor goes through Bluestein's convolution, and a real signal
// through a complex one of half its length.
//
// Each call computes its own tables, in time that is linear in the length, and nothing is cached.
// A signal's result depends neither on the values of others in its batch nor on the number of threads.
package fourier

import (
	"math"

	"github.com/ebbml/ebb/internal/cpu/parallel"
	"github.com/ebbml/ebb/internal/cpu/work"
	"github.com/ebbml/ebb/internal/op"
)

// A Transform is a discrete Fourier transform, times a number. Its input and output are dense, and a
// complex one has a last axis of 2.
type Transform struct {
	// N is the length of a signal. The spectrum of a real one has N/2 + 1 elements.
	N             int
	Real, Inverse bool
	Scale         float64
	// Stride counts the complex numbers from one element of a signal to the next. It is 1 unless
	// TakesStride says otherwise.
	Stride int
}

// TakesStride reports whether complex signals of a length may be interleaved with a stride.
func TakesStride(n, stride int) bool { return n <= maxDirect && isSmooth(n) && stride >= 4 }

// Run transforms each signal.
func (t Transform) Run(c *op.Call) error {
	switch {
	case c.Out[0].Len() == 0:
		return nil
	case c.In[0].DType == op.Float32:
		return run[float32](c, t)
	}
	return run[float64](c, t)
}

// A plan transforms dense signals of one length: as many as a vector has lanes if it is made of
// direct transforms, and otherwise one. dst and src do not overlap. Once the call is cancelled, it
// may leave garbage.
type plan[T float] interface {
	Apply(worker int, dst, src []pair[T])
}

// A setting is what the plans of one call share.
type setting struct {
	host    op.Host
	inverse bool
	// Threads take either signals of their own, or parts of one signal. One of these is 1.
	outer, inner int
	// group is the most signals in one call of Apply.
	group int
	// direct is the greatest length of a direct plan.
	direct int
}

func newPlan[T float](s *setting, n int, scale float64) (plan[T], error) {
	switch {
	case !isSmooth(n):
		return newBluestein[T](s, n, scale)
	case n > s.direct:
		return newFourStep[T](s, n, scale)
	}
	return newDirect[T](s, n, scale)
}

func costOf(n int) float64 { return float64(n) * math.Log2(float64(2*n)) / 4 }

// newSetting divides count complex signals of length n among threads.
func newSetting[T float](host op.Host, inverse bool, n, count int) *setting {
	// Above this length, work space for each thread would be large beside the signals.
	const maxPrivate = 1 << 16
	s := &setting{host: host, inverse: inverse, outer: 1, inner: 1, group: 1, direct: maxDirect}
	if 2*count <= lanes[T]() {
		s.direct = 256 // a few signals would leave lanes empty, but their parts fill them
	}
	if !isSmooth(n) {
		n = paddedLength(n)
	}
	switch threads := parallel.Threads(); {
	case n <= s.direct:
		s.group = min(lanes[T](), count)
		s.outer = work.Width(ceilDiv(count, s.group), costOf(n)*float64(s.group))
	case n <= maxPrivate && count >= threads:
		s.outer = work.Width(count, costOf(n))
	default:
		s.inner = work.Width(n/maxDirect, costOf(maxDirect))
	}
	return s
}

func run[T float](c *op.Call, t Transform) error {
	src, dst := work.Elements[T](&c.In[0]), work.Elements[T](&c.Out[0])
	if t.Stride > 1 {
		return runStrided(c.Host, t, work.Cast[pair[T]](dst), work.Cast[pair[T]](src))
	}
	from, to, n := 2*t.N, 2*t.N, t.N
	if t.Real {
		if from, to = t.N, 2*(t.N/2+1); t.Inverse {
			from, to = to, from
		}
		if n%2 == 0 {
			n /= 2
		}
	}
	count := len(src) / from
	s := newSetting[T](c.Host, t.Inverse, n, count)
	apply, err := prepare[T](s, t)
	if err != nil {
		return err
	}
	return work.Each(c.Host, s.outer, ceilDiv(count, s.group), costOf(n)*float64(s.group), func(worker, group int) error {
		first, end := group*s.group, min((group+1)*s.group, count)
		apply(worker, dst[first*to:end*to], src[first*from:end*from])
		return nil
	})
}

func prepare[T float](s *setting, t Transform) (func(worker int, dst, src []T), error) {
	switch {
	case t.Real && t.N%2 == 0:
		return prepareEven[T](s, t.N, t.Scale)
	case t.Real:
		return prepareOdd[T](s, t.N, t.Scale)
	}
	p, err := newPlan[T](s, t.N, t.Scale)
	return func(worker int, dst, src []T) { p.Apply(worker, work.Cast[pair[T]](dst), work.Cast[pair[T]](src)) }, err
}

// runStrided transforms the columns of each matrix of N rows.
func runStrided[T float](host op.Host, t Transform, dst, src []pair[T]) error {
	size, groups, cost := t.N*t.Stride, ceilDiv(t.Stride, lanes[T]()), costOf(t.N)*float64(lanes[T]())
	tasks := len(src) / size * groups
	s := &setting{host: host, inverse: t.Inverse, outer: work.Width(tasks, cost), inner: 1}
	p, err := newDirect[T](s, t.N, t.Scale)
	if err != nil {
		return err
	}
	return work.Each(host, s.outer, tasks, cost, func(worker, task int) error {
		column := task % groups * lanes[T]()
		at, count := task/groups*size+column, min(lanes[T](), t.Stride-column)
		p.storeColumns(dst[at:], p.transformColumns(worker, src[at:], t.Stride, count), t.Stride, count)
		return nil
	})
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
