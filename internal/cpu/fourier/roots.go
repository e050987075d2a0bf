package fourier

import (
	"math"
	"math/bits"

	"github.com/ebbml/ebb/internal/cpu/work"
)

// roots gives the nth roots of unity, each as the product of two from tables of about √n.
type roots struct {
	n, shift int
	inverse  bool
	// These count in nths of a quarter turn, so that 1, i, -1 and -i are exact.
	coarse, fine []complex128
}

func newRoots(s *setting, n int) (roots, error) {
	r := roots{n: n, shift: bits.Len(uint(n)) / 2, inverse: s.inverse}
	err := work.Carve(s.host, func(a *work.Arena) {
		r.coarse, r.fine = work.Take[complex128](a, n>>r.shift+1), work.Take[complex128](a, 1<<r.shift)
	})
	turn := func(i int) complex128 {
		sin, cos := math.Sincos(math.Pi / 2 * (float64(i) / float64(n)))
		return complex(cos, sin)
	}
	for i := range r.coarse {
		r.coarse[i] = turn(i << r.shift)
	}
	for i := range r.fine {
		r.fine[i] = turn(i)
	}
	return r, err
}

// at returns exp(-2πi·k/n), or its conjugate for an inverse transform, for k in [0, n).
func (r *roots) at(k int) complex128 {
	k *= 4
	half := k >= 2*r.n
	if half {
		k -= 2 * r.n
	}
	quarter := k >= r.n
	if quarter {
		k -= r.n
	}
	w := r.coarse[k>>r.shift] * r.fine[k&(len(r.fine)-1)]
	re, im := real(w), imag(w)
	if quarter {
		re, im = -im, re
	}
	if half {
		re, im = -re, -im
	}
	if !r.inverse {
		im = -im
	}
	return complex(re, im)
}
