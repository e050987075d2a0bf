package fft

import (
	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/kernelop"
	"github.com/ebbml/ebb/internal/op"
)

// Complex joins real and imaginary parts, which broadcast together. The zero Tensor means no imaginary part.
func Complex(s ebb.Scope, re, im ebb.Tensor) ebb.Tensor {
	const name = "fft.Complex"
	parts := []ebb.Tensor{re, im}
	if im == (ebb.Tensor{}) {
		parts = parts[:1]
	}
	shape, err := op.BroadcastShapes(re.Shape(), im.Shape())
	if err == nil {
		err = kernelop.Check(parts...)
	}
	if err != nil {
		return s.Fail(name, err, parts...)
	}
	return s.Formula(name, func(s ebb.Scope) ebb.Tensor {
		if len(parts) == 1 {
			im = s.Zeros(re.DType())
		}
		return s.Stack(-1, s.BroadcastTo(re, shape...), s.BroadcastTo(im, shape...))
	})
}

// onParts runs f as an operation on the parts of a complex tensor.
func onParts(s ebb.Scope, name string, z ebb.Tensor, f func(s ebb.Scope, re, im ebb.Tensor) ebb.Tensor) ebb.Tensor {
	if err := checkComplex(z); err != nil {
		return s.Fail(name, err, z)
	}
	return s.Formula(name, func(s ebb.Scope) ebb.Tensor { return f(s, s.Select(z, -1, 0), s.Select(z, -1, 1)) })
}

// Real returns a view of the real part.
func Real(s ebb.Scope, z ebb.Tensor) ebb.Tensor {
	return onParts(s, "fft.Real", z, func(_ ebb.Scope, re, _ ebb.Tensor) ebb.Tensor { return re })
}

// Imag returns a view of the imaginary part.
func Imag(s ebb.Scope, z ebb.Tensor) ebb.Tensor {
	return onParts(s, "fft.Imag", z, func(_ ebb.Scope, _, im ebb.Tensor) ebb.Tensor { return im })
}

// Abs returns the magnitude of each complex number. Its gradient at 0 is 0.
func Abs(s ebb.Scope, z ebb.Tensor) ebb.Tensor {
	return onParts(s, "fft.Abs", z, func(s ebb.Scope, _, _ ebb.Tensor) ebb.Tensor { return s.Norm(z, -1) })
}

// Power returns the squared magnitude of each complex number.
func Power(s ebb.Scope, z ebb.Tensor) ebb.Tensor {
	return onParts(s, "fft.Power", z, func(s ebb.Scope, re, im ebb.Tensor) ebb.Tensor { return s.Add(s.Square(re), s.Square(im)) })
}

// Angle returns the phase of each complex number, in radians from -π to π.
func Angle(s ebb.Scope, z ebb.Tensor) ebb.Tensor {
	return onParts(s, "fft.Angle", z, func(s ebb.Scope, re, im ebb.Tensor) ebb.Tensor { return s.Atan2(im, re) })
}

// Conj returns the conjugate of each complex number.
func Conj(s ebb.Scope, z ebb.Tensor) ebb.Tensor {
	return onParts(s, "fft.Conj", z, func(s ebb.Scope, re, im ebb.Tensor) ebb.Tensor { return s.Stack(-1, re, s.Neg(im)) })
}

// Mul multiplies complex tensors, which broadcast. Scope.Add, Sub and Scale work on them as they are.
func Mul(s ebb.Scope, a, b ebb.Tensor) ebb.Tensor {
	const name = "fft.Mul"
	if err := checkComplex(a, b); err != nil {
		return s.Fail(name, err, a, b)
	}
	return onParts(s, name, a, func(s ebb.Scope, re, im ebb.Tensor) ebb.Tensor {
		x, y := Real(s, b), Imag(s, b)
		return s.Stack(-1, s.Sub(s.Mul(re, x), s.Mul(im, y)), s.Add(s.Mul(re, y), s.Mul(im, x)))
	})
}
