package torch

import (
	"math"

	"github.com/ebbml/ebb/internal/op"
)

func unary(operator string) kernel {
	return func(f *frame) { f.write(operator, f.in(0)) }
}

func binary(operator string) kernel {
	return func(f *frame) { f.write(operator, f.in(0), f.in(1)) }
}

// allocating is unary for an operator that takes no destination.
func allocating(operator string) kernel {
	return func(f *frame) {
		f.reserve()
		f.deliver(f.call(operator, f.in(0)))
	}
}

func fill(f *frame) { f.call("fill_.Tensor", f.out(), f.scalar(f.Out[0].DType, f.Args.Scalar())) }

func convert(f *frame) {
	if op.Floats.Has(f.dtype()) && op.Integers.Has(f.Out[0].DType) {
		f.decline() // C++ leaves NaN and floats out of range undefined
		return
	}
	f.copy(f.out(), f.in(0))
}

func where(f *frame) { f.write("where.self_out", f.in(0), f.in(1), f.in(2)) }

func isNaN(f *frame) { f.write("ne.Tensor_out", f.in(0), f.in(0)) }

// gelu spells the formula out. libtorch would pass it to oneDNN, whose AVX-512 kernel
// loses digits below zero, overflows on the largest floats and gives NaN for +Inf.
func gelu(f *frame) {
	x, dtype := f.wideIn(0), wide(f.dtype())
	gate := f.call("mul.Tensor", x, f.scalar(dtype, -1/math.Sqrt2))
	f.call("erfc.out", gate, gate)
	f.call("mul.out", gate, f.scalar(dtype, 0.5), gate)
	f.write("mul.out", gate, x)
}

func geluTanh(f *frame) { f.write("gelu.out", f.in(0), "tanh") }

func relu(f *frame) { f.write("maximum.out", f.in(0), f.scalar(f.dtype(), 0)) }

// erf widens, because the 16-bit kernels lose the digits of small numbers.
func erf(f *frame) { f.write("erf.out", f.wideIn(0)) }

func softplus(f *frame) {
	const linearFrom = 20 // PyTorch's default threshold, which only float64 can tell
	x, zero := f.in(0), f.scalar(f.dtype(), 0)
	if f.dtype() != op.Float64 {
		f.write("logaddexp.out", x, zero)
		return
	}
	f.write("where.self_out", f.call("gt.Tensor", x, f.scalar(op.Float64, linearFrom)), x, f.call("logaddexp", x, zero))
}

func leakyRelu(f *frame) { f.rectify(f.wideIn(0)) }

func elu(f *frame) { f.rectify(f.call("expm1", f.wideIn(0))) }

// rectify gives the input where it is positive, and elsewhere the scalar times below.
func (f *frame) rectify(below tensor) {
	x := f.in(0)
	below = f.cast(f.call("mul.Tensor", below, f.scalar(wide(f.dtype()), f.Args.Scalar())), f.dtype())
	f.write("where.self_out", f.call("gt.Tensor", x, f.scalar(f.dtype(), 0)), x, below)
}

func scale(f *frame) { f.write("mul.out", f.in(0), f.scalar(wide(f.dtype()), f.Args.Scalar())) }

func powScalar(f *frame) {
	// PyTorch's power of a number takes these short cuts, which differ at 0 and -Inf.
	switch f.Args.Scalar() {
	case 0.5:
		f.write("sqrt.out", f.in(0))
	case -0.5:
		f.write("rsqrt.out", f.in(0))
	case 2:
		f.write("mul.out", f.in(0), f.in(0))
	default:
		f.write("pow.Tensor_Tensor_out", f.wideIn(0), f.scalar(wide(f.dtype()), f.Args.Scalar()))
	}
}

func clamp(f *frame) {
	x, out, dtype, bounds := f.in(0), f.out(), f.dtype(), f.Args.Clamp()
	if dtype.Holds(bounds.Low) && !math.IsInf(bounds.Low, -1) {
		x = f.call("maximum.out", x, f.scalar(dtype, bounds.Low), out)
	}
	if dtype.Holds(bounds.High) {
		f.call("minimum.out", x, f.scalar(dtype, bounds.High), out)
	} else {
		f.copy(out, x)
	}
}

func floorDiv(f *frame) {
	if !op.Integers.Has(f.dtype()) || f.dtype() == op.Uint8 {
		f.write("floor_divide.out", f.wideIn(0), f.wideIn(1))
		return
	}
	divisor, flipped := f.safeDivisor()
	f.write("where.self_out", flipped, f.call("neg", f.in(0)), f.call("floor_divide", f.in(0), divisor))
}

func mod(f *frame) {
	switch {
	case f.dtype() == op.Uint8:
		f.write("remainder.Tensor_out", f.in(0), f.in(1))
	case op.Integers.Has(f.dtype()):
		divisor, _ := f.safeDivisor()
		f.write("remainder.Tensor_out", f.in(0), divisor)
	default:
		// The vector loop gives NaN when the quotient overflows, and a strided result avoids it.
		pairs := f.allocate(f.dtype(), f.Out[0].Len(), 2)
		strided := f.call("view", f.call("select.int", pairs, 1, 0), f.Out[0].Dims())
		f.copy(f.out(), f.call("remainder.Tensor_out", f.in(0), f.in(1), strided))
	}
}

// safeDivisor has 1 in place of -1, by which the least integer traps on x86.
func (f *frame) safeDivisor() (divisor, flipped tensor) {
	flipped = f.call("eq.Tensor", f.in(1), f.scalar(f.dtype(), -1))
	return f.call("where.self", flipped, f.scalar(f.dtype(), 1), f.in(1)), flipped
}
