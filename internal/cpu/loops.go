package cpu

import (
	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/op"
)

type loopTable [op.NumCodes]loop

// loops holds the elementwise operations by the type of their operands.
var loops = [op.NumDTypes]*loopTable{
	op.Float32:  floatLoops[float32, uint32](),
	op.Float64:  floatLoops[float64, uint64](),
	op.Float16:  floatLoops[float32, uint32](),
	op.BFloat16: floatLoops[float32, uint32](),
	op.Int8:     integerLoops[int8, uint8](),
	op.Uint8:    integerLoops[uint8, uint8](),
	op.Int32:    integerLoops[int32, uint32](),
	op.Int64:    integerLoops[int64, uint64](),
	op.Bool:     boolLoops(),
}

// numberLoops holds what floats and integers share. W has the size of T.
func numberLoops[T number, W word]() *loopTable {
	return &loopTable{
		op.IsNaN:        func(b block, _ args) { vec.NotEqual(slice[bool](b.dst, b.n), slice[T](b.a, b.n), slice[T](b.a, b.n)) },
		op.Equal:        comparing(vec.Equal[T], false),
		op.NotEqual:     comparing(vec.NotEqual[T], false),
		op.Less:         comparing(vec.Less[T], false),
		op.LessEqual:    comparing(vec.LessEqual[T], false),
		op.Greater:      comparing(vec.Less[T], true),
		op.GreaterEqual: comparing(vec.LessEqual[T], true),
		op.Where: func(b block, a args) {
			vec.Where(slice[W](b.dst, b.n), slice[uint8](b.a, b.n), slice[W](b.b, b.n), slice[W](a.c, b.n))
		},
	}
}

//go:noinline
func comparing[T number](f func(dst []bool, a, b []T), swapped bool) loop {
	return func(b block, _ args) {
		if swapped {
			b.a, b.b = b.b, b.a
		}
		f(slice[bool](b.dst, b.n), slice[T](b.a, b.n), slice[T](b.b, b.n))
	}
}

func floatLoops[T float, W word]() *loopTable {
	t := numberLoops[T, W]()
	t[op.IsInf] = func(b block, _ args) { vec.IsInf(slice[bool](b.dst, b.n), slice[T](b.a, b.n)) }
	t[op.IsFinite] = func(b block, _ args) { vec.IsFinite(slice[bool](b.dst, b.n), slice[T](b.a, b.n)) }
	t[op.Sign] = vector1(vec.Sign[T])
	t[op.Neg] = func(b block, _ args) { vec.MulScalar(slice[T](b.dst, b.n), slice[T](b.a, b.n), -1) }
	t[op.Floor] = vector1(vec.Floor[T])
	t[op.Ceil] = vector1(vec.Ceil[T])
	t[op.Round] = vector1(vec.Round[T])
	t[op.Trunc] = vector1(vec.Trunc[T])
	t[op.Scale] = func(b block, a args) { vec.MulScalar(slice[T](b.dst, b.n), slice[T](b.a, b.n), T(a.Scalar())) }
	t[op.AddScalar] = func(b block, a args) { vec.AddScalar(slice[T](b.dst, b.n), slice[T](b.a, b.n), T(a.Scalar())) }
	t[op.Clamp] = func(b block, a args) {
		vec.Clamp(slice[T](b.dst, b.n), slice[T](b.a, b.n), T(a.Clamp().Low), T(a.Clamp().High))
	}
	t[op.LeakyRelu] = func(b block, a args) { vec.LeakyRelu(slice[T](b.dst, b.n), slice[T](b.a, b.n), T(a.Scalar())) }
	t[op.Elu] = func(b block, a args) { vec.Elu(slice[T](b.dst, b.n), slice[T](b.a, b.n), T(a.Scalar())) }
	t[op.PowScalar] = func(b block, a args) { powScalar[T](b, a.Scalar()) }
	t[op.Rsqrt] = func(b block, _ args) { powScalar[T](b, -0.5) }
	t[op.Reciprocal] = func(b block, _ args) { powScalar[T](b, -1) }
	t[op.Abs] = vector1(vec.Abs[T])
	t[op.Relu] = vector1(vec.Relu[T])
	t[op.Exp] = vector1(vec.Exp[T])
	t[op.Log] = vector1(vec.Log[T])
	t[op.Sqrt] = vector1(vec.Sqrt[T])
	t[op.Tanh] = vector1(vec.Tanh[T])
	t[op.Sigmoid] = vector1(vec.Sigmoid[T])
	t[op.Gelu] = vector1(vec.Gelu[T])
	t[op.GeluTanh] = vector1(vec.GeluTanh[T])
	t[op.HardSwish] = vector1(vec.HardSwish[T])
	t[op.Silu] = vector1(vec.Silu[T])
	t[op.Expm1] = vector1(vec.Expm1[T])
	t[op.Log1p] = vector1(vec.Log1p[T])
	t[op.Sin] = vector1(vec.Sin[T])
	t[op.Cos] = vector1(vec.Cos[T])
	t[op.Tan] = vector1(vec.Tan[T])
	t[op.Erf] = vector1(vec.Erf[T])
	t[op.Softplus] = vector1(vec.Softplus[T])
	t[op.Add] = vector2(vec.Add[T])
	t[op.Sub] = vector2(vec.Sub[T])
	t[op.Mul] = vector2(vec.Mul[T])
	t[op.Div] = vector2(vec.Div[T])
	t[op.Maximum] = vector2(vec.Maximum[T])
	t[op.Minimum] = vector2(vec.Minimum[T])
	t[op.FloorDiv] = vector2(vec.FloorDiv[T])
	t[op.Mod] = vector2(vec.Mod[T])
	t[op.Pow] = vector2(vec.Pow[T])
	t[op.Atan2] = vector2(vec.Atan2[T])
	return t
}

func integerLoops[T integer, W word]() *loopTable {
	t := numberLoops[T, W]()
	same := func(b block, _ args) { copy(slice[T](b.dst, b.n), slice[T](b.a, b.n)) }
	t[op.IsInf] = func(b block, _ args) { repeat(slice[uint8](b.dst, b.n), 0) }
	t[op.IsFinite] = func(b block, _ args) { repeat(slice[uint8](b.dst, b.n), 1) }
	t[op.Floor], t[op.Ceil], t[op.Round], t[op.Trunc] = same, same, same, same
	t[op.Sign] = func(b block, _ args) { map1(b, func(x T) T { return T(int(bit(x > 0)) - int(bit(x < 0))) }) }
	t[op.Neg], t[op.Abs] = withConstant(vec.Negate, T(0)), withConstant(vec.Magnitude, T(0))
	t[op.Relu], t[op.Not] = withConstant(vec.Greatest, T(0)), withConstant(vec.Xor, ^T(0))
	t[op.Scale] = func(b block, a args) { withScalar(vec.Times, b, T(int64(a.Scalar()))) }
	t[op.AddScalar] = func(b block, a args) { withScalar(vec.Plus, b, T(int64(a.Scalar()))) }
	t[op.Clamp] = clampIntegers[T]
	t[op.Add], t[op.Sub], t[op.Mul] = onIntegers[T](vec.Plus), onIntegers[T](vec.Minus), onIntegers[T](vec.Times)
	t[op.Maximum], t[op.Minimum] = onIntegers[T](vec.Greatest), onIntegers[T](vec.Least)
	t[op.And], t[op.Or], t[op.Xor] = onIntegers[T](vec.And), onIntegers[T](vec.Or), onIntegers[T](vec.Xor)
	t[op.FloorDiv] = func(b block, _ args) { map2(b, floorDivInt[T]) }
	t[op.Mod] = func(b block, _ args) { map2(b, modInt[T]) }
	t[op.Pow] = func(b block, _ args) { map2(b, powInt[T]) }
	return t
}

//go:noinline
func onIntegers[T integer](code vec.IntegerOp) loop {
	return func(b block, _ args) {
		vec.Integers(code, slice[T](b.dst, b.n), slice[T](b.a, b.n), slice[T](b.b, b.n))
	}
}

//go:noinline
func withConstant[T integer](code vec.IntegerOp, s T) loop {
	return func(b block, _ args) { withScalar(code, b, s) }
}

func withScalar[T integer](code vec.IntegerOp, b block, s T) {
	vec.IntegersScalar(code, slice[T](b.dst, b.n), slice[T](b.a, b.n), s)
}

func clampIntegers[T integer](b block, a args) {
	low, high := saturate(a.Clamp().Low), saturate(a.Clamp().High)
	if int64(T(low)) != low || int64(T(high)) != high {
		map1(b, func(x T) T { return T(min(max(int64(x), low), high)) })
		return
	}
	vec.ClampIntegers(slice[T](b.dst, b.n), slice[T](b.a, b.n), T(low), T(high))
}

func boolLoops() *loopTable {
	t := integerLoops[uint8, uint8]()
	t[op.And], t[op.Or], t[op.Xor] = onIntegers[uint8](vec.Both), onIntegers[uint8](vec.Either), onIntegers[uint8](vec.Differ)
	t[op.Not] = withConstant(vec.Differ, uint8(1))
	return t
}

// repeatingLoops take one float32 for the whole of their second input.
var repeatingLoops = loopTable{
	op.Add: func(b block, _ args) {
		vec.AddScalar(slice[float32](b.dst, b.n), slice[float32](b.a, b.n), *(*float32)(b.b))
	},
	op.Sub: func(b block, _ args) {
		vec.AddScalar(slice[float32](b.dst, b.n), slice[float32](b.a, b.n), -*(*float32)(b.b))
	},
	op.Mul: func(b block, _ args) {
		vec.MulScalar(slice[float32](b.dst, b.n), slice[float32](b.a, b.n), *(*float32)(b.b))
	},
}

// storedLoop returns a loop that needs its operands neither loaded nor stored, or nil. The other
// loops on bools rely on load to make them 0 or 1.
func storedLoop(dtype op.DType, code op.Code) loop {
	switch {
	case dtype == op.Bool && (code == op.And || code == op.Or || code == op.Xor || code == op.Not):
		return loops[op.Bool][code]
	case isHalf(dtype):
		return halfLoops[formatOf(dtype)][code]
	}
	return nil
}

var halfLoops = [...]*loopTable{vec.Float16: loopsOnHalves(vec.Float16), vec.BFloat16: loopsOnHalves(vec.BFloat16)}

func loopsOnHalves(format vec.Half) *loopTable {
	t := &loopTable{op.Abs: absHalves, op.Neg: negHalves}
	for code, kernel := range map[op.Code]vec.HalfOp{
		op.Add: vec.HalfAdd, op.Sub: vec.HalfSub, op.Mul: vec.HalfMul, op.Div: vec.HalfDiv, op.AddScalar: vec.HalfAddScalar,
		op.Scale: vec.HalfMulScalar, op.Relu: vec.HalfRelu, op.Sqrt: vec.HalfSqrt, op.Rsqrt: vec.HalfRsqrt,
	} {
		t[code] = func(b block, a args) {
			var scalar float32
			if code == op.AddScalar || code == op.Scale {
				scalar = float32(a.Scalar())
			}
			format.Apply(kernel, slice[uint16](b.dst, b.n), slice[uint16](b.a, b.n), slice[uint16](b.b, b.n), scalar)
		}
	}
	return t
}

// These treat two 16-bit floats as one integer, and the last apart in case it has no partner.

const halfSign = 0x8000

func absHalves(b block, _ args) {
	*element[uint16](b.dst, b.n-1) = *element[uint16](b.a, b.n-1) &^ halfSign
	withScalar(vec.And, block{dst: b.dst, a: b.a, n: b.n / 2}, int32(0x7fff7fff))
}

func negHalves(b block, _ args) {
	last := *element[uint16](b.a, b.n-1) ^ halfSign
	withScalar(vec.Xor, block{dst: b.dst, a: b.a, n: b.n / 2}, ^int32(0x7fff7fff))
	*element[uint16](b.dst, b.n-1) = last
}

// powScalar treats the same exponents apart as PyTorch does, which also decides
// the results for -0 and -Inf.
func powScalar[T float](b block, exponent float64) {
	dst, x := slice[T](b.dst, b.n), slice[T](b.a, b.n)
	switch exponent {
	case 2:
		vec.Mul(dst, x, x)
	case 3:
		vec.Cube(dst, x)
	case 0.5:
		vec.Sqrt(dst, x)
	case -0.5:
		vec.Sqrt(dst, x)
		vec.Reciprocal(dst, dst)
	case -1:
		vec.Reciprocal(dst, x)
	case -2:
		vec.Mul(dst, x, x)
		vec.Reciprocal(dst, dst)
	default:
		vec.PowScalar(dst, x, T(exponent))
	}
}
