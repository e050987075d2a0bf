// Package formula writes functions such as exp and tanh once for every instruction set,
// and for both float32 and float64.
package formula

import "math"

// A Machine emits instructions on vectors V of floats. Each function returns a new
// vector, and leaves its arguments as they were.
type Machine[V any] struct {
	// Double says that the elements are float64, and not float32.
	Double bool
	// Bits is a constant, given as the bits of each element.
	Bits func(uint64) V

	Abs, Floor         func(a V) V
	Add, Sub, Mul, Div func(a, b V) V
	// Min and Max give NaN if b is one.
	Min, Max func(a, b V) V
	// FMA is a*b + c and FMS is a*b - c, rounded once.
	FMA, FMS func(a, b, c V) V
	// Polynomial takes coefficients from the constant term up.
	Polynomial func(x V, coefficients ...float64) V
	// PowerOfTwo is given a whole n, and a vector whose low bits hold n plus twice the
	// exponent bias.
	PowerOfTwo func(n, biased V) Power[V]

	// These treat the elements as integers. In float32, ShiftRight keeps the sign.
	// In float64 it does not, and there is no FromInteger.
	And, Or, Xor, SubBits func(a, b V) V
	ShiftLeft, ShiftRight func(a V, by uint8) V
	FromInteger           func(a V) V

	// These make masks. Odd tests the lowest bit.
	Less, Equal func(a, b V) V
	Odd         func(a V) V
	// These take masks.
	Blend    func(mask, yes, no V) V
	SubWhere func(mask, a V, b float64) V
	NaNWhere func(mask, a V) V
}

// A Power is a power of two, which may lie outside the range of the type.
type Power[V any] struct {
	Times func(V) V
	Value func() V
}

// byType returns the argument for the machine's type.
func byType[T, V any](m *Machine[V], single, double T) T {
	if m.Double {
		return double
	}
	return single
}

func (m *Machine[V]) constant(x float64) V {
	return m.Bits(byType(m, uint64(math.Float32bits(float32(x))), math.Float64bits(x)))
}

// either is a constant that depends on the type.
func (m *Machine[V]) either(single, double float64) V { return m.constant(byType(m, single, double)) }

// rounder rounds what it is added to, and leaves that whole number plus offset in the low bits.
func (m *Machine[V]) rounder(offset float64) V { return m.either(3<<22+offset, 3<<51+offset) }

func (m *Machine[V]) signBit() V { return m.Bits(byType[uint64](m, 1<<31, 1<<63)) }

func (m *Machine[V]) sign(x V) V { return m.And(x, m.signBit()) }

// only keeps x where the mask is true, and gives NaN elsewhere. With NaN, a kernel
// leaves an element to its Go twin.
func (m *Machine[V]) only(mask, x V) V { return m.Blend(mask, x, m.constant(math.NaN())) }
