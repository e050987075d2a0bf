package cpu

import (
	"math"
	"unsafe"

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
		op.Sign:         func(b block, _ args) { map1(b, func(x T) T { return T(int(bit(x > 0)) - int(bit(x < 0))) }) },
		op.IsNaN:        func(b block, _ args) { map1(b, func(x T) bool { return x != x }) },
		op.IsInf:        func(b block, _ args) { map1(b, func(x T) bool { return math.Abs(float64(x)) > math.MaxFloat64 }) },
		op.IsFinite:     func(b block, _ args) { map1(b, func(x T) bool { return math.Abs(float64(x)) <= math.MaxFloat64 }) },
		op.Equal:        func(b block, _ args) { map2(b, func(x, y T) bool { return x == y }) },
		op.NotEqual:     func(b block, _ args) { map2(b, func(x, y T) bool { return x != y }) },
		op.Less:         func(b block, _ args) { map2(b, func(x, y T) bool { return x < y }) },
		op.LessEqual:    func(b block, _ args) { map2(b, func(x, y T) bool { return x <= y }) },
		op.Greater:      func(b block, _ args) { map2(b, func(x, y T) bool { return x > y }) },
		op.GreaterEqual: func(b block, _ args) { map2(b, func(x, y T) bool { return x >= y }) },
		op.Where:        where[W],
	}
}

func floatLoops[T float, W word]() *loopTable {
	t := numberLoops[T, W]()
	t[op.Less] = func(b block, _ args) { vec.Less(slice[bool](b.dst, b.n), slice[T](b.a, b.n), slice[T](b.b, b.n)) }
	t[op.Greater] = func(b block, _ args) { vec.Less(slice[bool](b.dst, b.n), slice[T](b.b, b.n), slice[T](b.a, b.n)) }
	t[op.LessEqual] = func(b block, _ args) { vec.LessEqual(slice[bool](b.dst, b.n), slice[T](b.a, b.n), slice[T](b.b, b.n)) }
	t[op.GreaterEqual] = func(b block, _ args) { vec.LessEqual(slice[bool](b.dst, b.n), slice[T](b.b, b.n), slice[T](b.a, b.n)) }
	t[op.Neg] = func(b block, _ args) { vec.MulScalar(slice[T](b.dst, b.n), slice[T](b.a, b.n), -1) }
	t[op.Floor] = func(b block, _ args) { map1(b, func(x T) T { return T(math.Floor(float64(x))) }) }
	t[op.Ceil] = func(b block, _ args) { map1(b, func(x T) T { return T(math.Ceil(float64(x))) }) }
	t[op.Round] = vector1(vec.Round[T])
	t[op.Trunc] = func(b block, _ args) { map1(b, func(x T) T { return T(math.Trunc(float64(x))) }) }
	t[op.Scale] = func(b block, a args) { vec.MulScalar(slice[T](b.dst, b.n), slice[T](b.a, b.n), T(a.Scalar())) }
	t[op.AddScalar] = func(b block, a args) { vec.AddScalar(slice[T](b.dst, b.n), slice[T](b.a, b.n), T(a.Scalar())) }
	t[op.Clamp] = func(b block, a args) {
		vec.Clamp(slice[T](b.dst, b.n), slice[T](b.a, b.n), T(a.Clamp().Low), T(a.Clamp().High))
	}
	t[op.LeakyRelu] = func(b block, a args) { vec.LeakyRelu(slice[T](b.dst, b.n), slice[T](b.a, b.n), T(a.Scalar())) }
	t[op.Elu] = func(b block, a args) {
		alpha := a.Scalar()
		map1(b, func(x T) T { return T(elu(float64(x), alpha)) })
	}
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
	t[op.Expm1] = scalar1[T](math.Expm1)
	t[op.Log1p] = scalar1[T](math.Log1p)
	t[op.Sin] = vector1(vec.Sin[T])
	t[op.Cos] = vector1(vec.Cos[T])
	t[op.Tan] = scalar1[T](math.Tan)
	t[op.Erf] = vector1(vec.Erf[T])
	t[op.Softplus] = scalar1[T](softplus)
	t[op.Add] = vector2(vec.Add[T])
	t[op.Sub] = vector2(vec.Sub[T])
	t[op.Mul] = vector2(vec.Mul[T])
	t[op.Div] = vector2(vec.Div[T])
	t[op.Maximum] = vector2(vec.Maximum[T])
	t[op.Minimum] = vector2(vec.Minimum[T])
	t[op.FloorDiv] = func(b block, _ args) { map2(b, floorDivFloat[T]) }
	t[op.Mod] = scalar2[T](modFloat)
	t[op.Pow] = func(b block, _ args) { map2(b, powFloat[T]) }
	t[op.Atan2] = scalar2[T](math.Atan2)
	return t
}

func integerLoops[T integer, W word]() *loopTable {
	t := numberLoops[T, W]()
	same := func(b block, _ args) { copy(slice[T](b.dst, b.n), slice[T](b.a, b.n)) }
	t[op.Floor], t[op.Ceil], t[op.Round], t[op.Trunc] = same, same, same, same
	t[op.Neg] = func(b block, _ args) { map1(b, func(x T) T { return -x }) }
	t[op.Abs] = func(b block, _ args) { map1(b, func(x T) T { return T(max(int64(x), -int64(x))) }) }
	t[op.Relu] = func(b block, _ args) { map1(b, func(x T) T { return max(x, 0) }) }
	t[op.Scale] = func(b block, a args) {
		factor := T(int64(a.Scalar()))
		map1(b, func(x T) T { return x * factor })
	}
	t[op.AddScalar] = func(b block, a args) {
		term := T(int64(a.Scalar()))
		map1(b, func(x T) T { return x + term })
	}
	t[op.Clamp] = func(b block, a args) {
		low, high := saturate(a.Clamp().Low), saturate(a.Clamp().High)
		map1(b, func(x T) T { return T(min(max(int64(x), low), high)) })
	}
	t[op.Not] = func(b block, _ args) { map1(b, func(x T) T { return ^x }) }
	t[op.Add] = func(b block, _ args) { map2(b, func(x, y T) T { return x + y }) }
	t[op.Sub] = func(b block, _ args) { map2(b, func(x, y T) T { return x - y }) }
	t[op.Mul] = func(b block, _ args) { map2(b, func(x, y T) T { return x * y }) }
	t[op.FloorDiv] = func(b block, _ args) { map2(b, floorDivInt[T]) }
	t[op.Mod] = func(b block, _ args) { map2(b, modInt[T]) }
	t[op.Pow] = func(b block, _ args) { map2(b, powInt[T]) }
	t[op.Maximum] = func(b block, _ args) { map2(b, func(x, y T) T { return max(x, y) }) }
	t[op.Minimum] = func(b block, _ args) { map2(b, func(x, y T) T { return min(x, y) }) }
	t[op.And] = func(b block, _ args) { map2(b, func(x, y T) T { return x & y }) }
	t[op.Or] = func(b block, _ args) { map2(b, func(x, y T) T { return x | y }) }
	t[op.Xor] = func(b block, _ args) { map2(b, func(x, y T) T { return x ^ y }) }
	return t
}

// boolLoops relies on load, which makes every bool 0 or 1.
func boolLoops() *loopTable {
	t := integerLoops[uint8, uint8]()
	t[op.Not] = func(b block, _ args) { map1(b, func(x uint8) uint8 { return x ^ 1 }) }
	return t
}

// where picks with a mask, because a branch on random conditions is slow.
func where[W word](b block, a args) {
	if unsafe.Sizeof(W(0)) == 4 {
		vec.Where(slice[uint32](b.dst, b.n), slice[uint8](b.a, b.n), slice[uint32](b.b, b.n), slice[uint32](a.c, b.n))
		return
	}
	dst, yes, no := slice[W](b.dst, b.n), slice[W](b.b, b.n), slice[W](a.c, b.n)
	for i, condition := range slice[uint8](b.a, b.n) {
		dst[i] = no[i] ^ (no[i]^yes[i])&-W(bit(condition != 0))
	}
}

// powScalar treats the same exponents apart as PyTorch does, which also decides
// the results for -0 and -Inf.
func powScalar[T float](b block, exponent float64) {
	dst, x := slice[T](b.dst, b.n), slice[T](b.a, b.n)
	switch exponent {
	case 2:
		vec.Mul(dst, x, x)
	case 3:
		map1(b, func(x T) T { return x * x * x })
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
		map1(b, func(x T) T { return powFloat(x, T(exponent)) })
	}
}
