package fourier

import "github.com/ebbml/ebb/internal/cpu/work"

// takeBuffers takes room for a group of signals of length n, for each thread.
func takeBuffers[T float](a *work.Arena, s *setting, n int) [][]pair[T] {
	buffers := make([][]pair[T], s.outer)
	for i := range buffers {
		buffers[i] = work.Take[pair[T]](a, s.group*n)
	}
	return buffers
}

// prepareEven takes the even and odd samples of a real signal as the parts of a complex one. The
// inverse ignores the imaginary parts at both ends of a spectrum, as NumPy does.
func prepareEven[T float](s *setting, length int, scale float64) (func(worker int, dst, src []T), error) {
	n, turn := length/2, -1i
	if s.inverse {
		scale, turn = 2*scale, 1i
	}
	var weights []pair[T]
	var buffers [][]pair[T]
	if err := work.Carve(s.host, func(a *work.Arena) { weights, buffers = work.Take[pair[T]](a, n-1), takeBuffers[T](a, s, n) }); err != nil {
		return nil, err
	}
	w, err := newRoots(s, length)
	if err != nil {
		return nil, err
	}
	for k := range n / 2 {
		v := turn * w.at(k+1)
		weight := pair[T]{T((1 + real(v)) / 2), T(imag(v) / 2)}
		weights[n-2-k], weights[k] = weight.conjugate(), weight
	}
	p, err := newPlan[T](s, n, scale)
	if s.inverse {
		return func(worker int, dst, src []T) {
			packed := buffers[worker][:len(dst)/2]
			for z, x := packed, work.Cast[pair[T]](src); len(z) > 0; z, x = z[n:], x[n+1:] {
				z[0] = pair[T]{(x[0].re + x[n].re) / 2, (x[0].re - x[n].re) / 2}
				untangle(z[1:n], x[1:n], weights)
			}
			p.Apply(worker, work.Cast[pair[T]](dst), packed)
		}, err
	}
	return func(worker int, dst, src []T) {
		packed := buffers[worker][:len(src)/2]
		p.Apply(worker, packed, work.Cast[pair[T]](src))
		for z, x := packed, work.Cast[pair[T]](dst); len(z) > 0; z, x = z[n:], x[n+1:] {
			x[0], x[n] = pair[T]{re: z[0].re + z[0].im}, pair[T]{re: z[0].re - z[0].im}
			untangle(x[1:n], z[1:n], weights)
		}
	}, err
}

// prepareOdd transforms a real signal as a complex one.
func prepareOdd[T float](s *setting, n int, scale float64) (func(worker int, dst, src []T), error) {
	var signals, spectra [][]pair[T]
	if err := work.Carve(s.host, func(a *work.Arena) { signals, spectra = takeBuffers[T](a, s, n), takeBuffers[T](a, s, n) }); err != nil {
		return nil, err
	}
	p, err := newPlan[T](s, n, scale)
	bins := n/2 + 1
	if s.inverse {
		return func(worker int, dst, src []T) {
			signal, spectrum := signals[worker][:len(dst)], spectra[worker][:len(dst)]
			for z, x := spectrum, work.Cast[pair[T]](src); len(z) > 0; z, x = z[n:], x[bins:] {
				z[0] = pair[T]{re: x[0].re}
				for k := 1; k < bins; k++ {
					z[k], z[n-k] = x[k], x[k].conjugate()
				}
			}
			p.Apply(worker, signal, spectrum)
			for i, v := range signal {
				dst[i] = v.re
			}
		}, err
	}
	return func(worker int, dst, src []T) {
		signal, spectrum := signals[worker][:len(src)], spectra[worker][:len(src)]
		for i, v := range src {
			signal[i] = pair[T]{re: v}
		}
		p.Apply(worker, spectrum, signal)
		for z, x := spectrum, work.Cast[pair[T]](dst); len(z) > 0; z, x = z[n:], x[bins:] {
			copy(x[:bins], z)
			x[0].im = 0
		}
	}, err
}
