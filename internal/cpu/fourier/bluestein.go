package fourier

import (
	"math/cmplx"

	"github.com/ebbml/ebb/internal/cpu/work"
)

// A bluestein plan writes j·k as ((j+k)² - j² - k²)/2, which makes a transform of any length a
// correlation with a chirp. Two transforms of a longer, smooth length compute that.
type bluestein[T float] struct {
	*setting
	padded        plan[T]
	chirp, filter []pair[T]
	buffers       [][2][]pair[T] // for each thread
}

// paddedLength returns the least length of the form 2ᵃ·3ᵇ·5ᶜ that holds the chirp for n.
func paddedLength(n int) int {
	best := 4 * n
	for fives := 1; fives < best; fives *= 5 {
		for odd := fives; odd < best; odd *= 3 {
			m := 8 * odd // which fills whole vectors
			for m < 2*n-1 {
				m *= 2
			}
			best = min(best, m)
		}
	}
	return best
}

func newBluestein[T float](s *setting, n int, scale float64) (*bluestein[T], error) {
	m := paddedLength(n)
	b := &bluestein[T]{setting: s, buffers: make([][2][]pair[T], s.outer)}
	err := work.Carve(s.host, func(a *work.Arena) {
		b.chirp, b.filter = work.Take[pair[T]](a, n), work.Take[pair[T]](a, m)
		for i := range b.buffers {
			b.buffers[i] = [2][]pair[T]{work.Take[pair[T]](a, s.group*m), work.Take[pair[T]](a, s.group*m)}
		}
	})
	if err != nil {
		return nil, err
	}
	if b.padded, err = newPlan[T](s, m, 1); err != nil {
		return nil, err
	}
	w, err := newRoots(s, 2*n)
	if err != nil {
		return nil, err
	}
	// Transforming twice reverses a signal, so the filter holds the chirp in reverse.
	filter, factor := b.buffers[0][0][:m], complex(scale/float64(m), 0)
	clear(filter)
	for i, square := 0, 0; i < n; i++ {
		if i%(1<<16) == 0 && s.host.Err() != nil {
			return nil, s.host.Err()
		}
		root := w.at(square)
		b.chirp[i] = pairOf[T](cmplx.Conj(root))
		tap := pairOf[T](root * factor)
		if filter[(m-i)%m] = tap; i < n-1 {
			filter[m-i-n] = tap.scaled(T(1 - n%2*2)) // the chirp repeats, with a change of sign if n is odd
		}
		if square += 2*i + 1; square >= 2*n {
			square -= 2 * n
		}
	}
	b.padded.Apply(0, b.filter, filter)
	return b, s.host.Err()
}

func (b *bluestein[T]) Apply(worker int, dst, src []pair[T]) {
	n, m := len(b.chirp), len(b.filter)
	signals := len(src) / n
	x, y := b.buffers[worker][0][:signals*m], b.buffers[worker][1][:signals*m]
	for i := range signals {
		multiply(x[i*m:][:n], src[i*n:], b.chirp)
		clear(x[i*m:][n:m])
	}
	if b.padded.Apply(worker, y, x); b.host.Err() != nil {
		return
	}
	for i := range signals {
		multiply(y[i*m:][:m], y[i*m:], b.filter)
	}
	b.padded.Apply(worker, x, y)
	for i := range signals {
		multiply(dst[i*n:][:n], x[i*m:], b.chirp)
	}
}
