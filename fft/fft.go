// Package fft computes discrete Fourier transforms of any length in O(n log n), and short-time ones.
//
//	spectrum := fft.RFFT(s, signal, fft.Options{})
//	magnitude := fft.Abs(s, spectrum)
//
// ebb has no complex type. A complex tensor has one more axis, the last, of size 2: the real part and
// then the imaginary part, as in ONNX and torch.view_as_real. Axes are counted without that one.
//
// Each function is an operation like those of [ebb.Scope]: the scope owns its result, a region
// queues it, its work space counts against budgets, and a context cancels it. It takes Float32 or
// Float64, and has derivatives of any order. Nothing is cached between calls.
package fft

import (
	"math"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/cpu/fourier"
	"github.com/ebbml/ebb/internal/kernelop"
	"github.com/ebbml/ebb/internal/op"
)

// A Norm says which direction of a transform is divided by the length n.
type Norm uint8

// The norms, under NumPy's names. Give a transform and its inverse the same one.
const (
	Backward Norm = iota // the inverse is divided by n
	Ortho                // both are divided by √n
	Forward              // the transform is divided by n
)

func (norm Norm) scale(n int, inverse bool) float64 {
	switch {
	case norm == Ortho:
		return 1 / math.Sqrt(float64(n))
	case inverse == (norm == Backward):
		return 1 / float64(n)
	}
	return 1
}

// Options adjust a transform. The zero value transforms the last axis, as NumPy's fft does.
type Options struct {
	// Axes lists the axes to transform: -2 and -1 give NumPy's fft2. None means the last, or as many
	// last axes as there are Lengths.
	Axes []int
	// Lengths, if given, holds the length of the signal along each of the axes. The input is cut, or
	// padded with zeros, to suit it.
	Lengths []int
	Norm    Norm
}

// FFT returns the transform of a complex tensor. For a real one, use [RFFT] or [Complex].
func FFT(s ebb.Scope, z ebb.Tensor, opts Options) ebb.Tensor {
	return transform(s, "fft.FFT", z, opts, fourier.Transform{})
}

// IFFT is the inverse of [FFT].
func IFFT(s ebb.Scope, z ebb.Tensor, opts Options) ebb.Tensor {
	return transform(s, "fft.IFFT", z, opts, fourier.Transform{Inverse: true})
}

// RFFT returns the complex transform of a real tensor. Along the last of the axes it has only the
// n/2 + 1 frequencies that are not negative, since the others are their conjugates.
func RFFT(s ebb.Scope, x ebb.Tensor, opts Options) ebb.Tensor {
	return transform(s, "fft.RFFT", x, opts, fourier.Transform{Real: true})
}

// IRFFT is the inverse of [RFFT]. It takes the signal's length to be even, unless Lengths gives it.
func IRFFT(s ebb.Scope, z ebb.Tensor, opts Options) ebb.Tensor {
	return transform(s, "fft.IRFFT", z, opts, fourier.Transform{Real: true, Inverse: true})
}

func checkComplex(zs ...ebb.Tensor) error {
	err := kernelop.Check(zs...)
	for _, z := range zs {
		if err == nil && z.Dim(-1) != 2 {
			err = op.Errorf(ebb.ErrShape, "a complex tensor needs a last axis of size 2; fft.Complex makes one from real parts")
		}
	}
	return err
}

// An axisPlan is the transform along one axis.
type axisPlan struct {
	fourier.Transform
	axis int
}

// planAxes returns the transforms of a kind that the options ask for, in the order in which they run.
func planAxes(x ebb.Tensor, opts Options, kind fourier.Transform) ([]axisPlan, error) {
	err, rank := checkComplex(x), x.Rank()-1
	if kind.Real && !kind.Inverse {
		err, rank = kernelop.Check(x), x.Rank()
	}
	axes := opts.Axes
	for i := -max(1, len(opts.Lengths)); len(opts.Axes) == 0 && i < 0; i++ {
		axes = append(slices.Clip(axes), i)
	}
	switch {
	case err != nil:
		return nil, err
	case opts.Norm > Forward:
		return nil, op.Errorf(ebb.ErrIndex, "there is no Norm %d", opts.Norm)
	case len(opts.Lengths) > 0 && len(opts.Lengths) != len(axes):
		return nil, op.Errorf(ebb.ErrShape, "%d lengths for %d axes", len(opts.Lengths), len(axes))
	}
	if _, err := (&op.Layout{Rank: rank}).AxisSet(axes); err != nil {
		return nil, err
	}
	plans := make([]axisPlan, len(axes))
	for i, axis := range axes {
		p := axisPlan{kind, (axis + rank) % rank}
		p.Real = kind.Real && i == len(axes)-1
		if p.N = x.Dim(p.axis); len(opts.Lengths) > 0 {
			p.N = opts.Lengths[i]
		} else if p.Real && p.Inverse {
			p.N = 2 * (p.N - 1)
		}
		if p.N < 1 {
			return nil, op.Errorf(ebb.ErrShape, "the signal has length %d along axis %d, and needs at least 1", p.N, axis)
		}
		p.Scale = opts.Norm.scale(p.N, p.Inverse)
		plans[i] = p
	}
	if !kind.Inverse {
		slices.Reverse(plans)
	}
	return plans, nil
}

func transform(s ebb.Scope, name string, x ebb.Tensor, opts Options, kind fourier.Transform) ebb.Tensor {
	plans, err := planAxes(x, opts, kind)
	if err != nil {
		return s.Fail(name, err, x)
	}
	return s.Formula(name, func(s ebb.Scope) ebb.Tensor {
		for _, p := range plans {
			size := p.N
			if p.Real && p.Inverse {
				size = p.N/2 + 1
			}
			x = p.apply(s, name, resize(s, x, p.axis, size))
		}
		return x
	})
}

// resize cuts an axis, or pads it with zeros.
func resize(s ebb.Scope, x ebb.Tensor, axis, size int) ebb.Tensor {
	if size > x.Dim(axis) {
		return s.Pad(x, axis, 0, size-x.Dim(axis), 0)
	}
	return s.Slice(x, axis, 0, size)
}

// linear applies a linear map, whose gradient is its adjoint.
func linear(s ebb.Scope, name string, x ebb.Tensor, forward, adjoint func(ebb.Scope, ebb.Tensor) ebb.Tensor) ebb.Tensor {
	return s.Apply(&ebb.Function{
		Name:    name,
		Forward: func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return forward(s, in[0]) },
		Backward: func(s ebb.Scope, _ []ebb.Tensor, _, g ebb.Tensor) []ebb.Tensor {
			return []ebb.Tensor{linear(s, name, g, adjoint, forward)}
		},
	}, x)
}

func (p axisPlan) apply(s ebb.Scope, name string, x ebb.Tensor) ebb.Tensor {
	forward := func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return p.run(s, name, x) }
	return linear(s, name, x, forward, func(s ebb.Scope, g ebb.Tensor) ebb.Tensor {
		back := p
		back.Inverse = !p.Inverse
		switch {
		case !p.Real:
			return back.run(s, name, g)
		case p.Inverse:
			return p.weigh(s, back.run(s, name, g), 2)
		}
		return back.run(s, name, p.weigh(s, g, 0.5))
	})
}

// weigh scales those frequencies of a real signal's spectrum that stand for their conjugates too.
func (p axisPlan) weigh(s ebb.Scope, z ebb.Tensor, by float64) ebb.Tensor {
	weights := s.Pad(s.Full(z.DType(), by, (p.N-1)/2), 0, 1, 1-p.N%2, 1)
	for range z.Rank() - 1 - p.axis {
		weights = s.Unsqueeze(weights, -1)
	}
	return s.Mul(z, weights)
}

func (p axisPlan) run(s ebb.Scope, name string, x ebb.Tensor) ebb.Tensor {
	if x.DType() == 0 {
		return x
	}
	shape, last := x.Shape(), x.Rank()-2
	if p.Real && !p.Inverse {
		last++
	}
	p.Stride = 1
	for _, size := range shape[p.axis+1 : last+1] {
		p.Stride *= size
	}
	if p.Stride > 1 && (p.Real || !fourier.TakesStride(p.N, p.Stride)) {
		moved := axisPlan{p.Transform, last}
		return s.Contiguous(s.SwapAxes(moved.run(s, name, s.SwapAxes(x, p.axis, last)), p.axis, last))
	}
	if p.Real && p.Inverse {
		shape, shape[p.axis] = shape[:last+1], p.N
	} else if p.Real {
		shape[p.axis] = p.N/2 + 1
		shape = append(shape, 2)
	}
	return kernelop.Run(s, name, p.Run, []ebb.Tensor{s.Contiguous(x)}, kernelop.Result{DType: x.DType(), Shape: shape})[0]
}
