package tensorflow

import (
	"math"

	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
)

// TensorFlow rounds 16-bit floats after every step of a computation, where ebb rounds
// once, and has few kernels for 8-bit integers.
const (
	floats   op.TypeSet = 1<<op.Float32 | 1<<op.Float64
	integers op.TypeSet = 1<<op.Int32 | 1<<op.Int64
	numbers             = floats | integers
	// single is for functions whose float64 kernels are less exact than ebb's.
	single op.TypeSet = 1 << op.Float32
)

// kernels lists the operations, and their types, for which TensorFlow gives what ebb defines.
var kernels = [op.NumCodes]native.Kernel{
	op.Neg:          elementwise("Neg", numbers),
	op.Abs:          elementwise("Abs", numbers),
	op.Sign:         elementwise("Sign", integers), // its sign of NaN is NaN
	op.Relu:         elementwise("Relu", numbers),
	op.Floor:        elementwise("Floor", floats),
	op.Ceil:         elementwise("Ceil", floats),
	op.Round:        elementwise("Rint", floats),
	op.Exp:          elementwise("Exp", floats),
	op.Expm1:        elementwise("Expm1", floats),
	op.Log:          elementwise("Log", floats),
	op.Log1p:        elementwise("Log1p", floats),
	op.Sqrt:         elementwise("Sqrt", floats),
	op.Rsqrt:        elementwise("Rsqrt", floats),
	op.Reciprocal:   elementwise("Reciprocal", floats),
	op.Sin:          elementwise("Sin", single),
	op.Cos:          elementwise("Cos", single),
	op.Tan:          elementwise("Tan", single),
	op.Tanh:         elementwise("Tanh", floats),
	op.Erf:          elementwise("Erf", floats),
	op.Sigmoid:      elementwise("Sigmoid", floats),
	op.Softplus:     elementwise("Softplus", single),
	op.IsNaN:        elementwise("IsNan", floats),
	op.IsInf:        elementwise("IsInf", floats),
	op.IsFinite:     elementwise("IsFinite", floats),
	op.Not:          elementwise("Invert", integers),
	op.Add:          elementwise("AddV2", numbers),
	op.Sub:          elementwise("Sub", numbers),
	op.Mul:          elementwise("Mul", numbers),
	op.Div:          elementwise("RealDiv", floats),
	op.Pow:          elementwise("Pow", floats),
	op.Maximum:      elementwise("Maximum", numbers),
	op.Minimum:      elementwise("Minimum", numbers),
	op.Atan2:        elementwise("Atan2", floats),
	op.And:          elementwise("BitwiseAnd", integers),
	op.Or:           elementwise("BitwiseOr", integers),
	op.Xor:          elementwise("BitwiseXor", integers),
	op.Equal:        elementwise("Equal", numbers),
	op.NotEqual:     elementwise("NotEqual", numbers),
	op.Less:         elementwise("Less", numbers),
	op.LessEqual:    elementwise("LessEqual", numbers),
	op.Greater:      elementwise("Greater", numbers),
	op.GreaterEqual: elementwise("GreaterEqual", numbers),
	op.Where:        elementwise("SelectV2", numbers),
	op.Scale:        withScalar("Mul", numbers),
	op.AddScalar:    withScalar("AddV2", numbers),
	op.PowScalar:    powScalar,

	op.Sum:  reduction("Sum", floats|1<<op.Int64),
	op.Prod: reduction("Prod", floats|1<<op.Int64),
	op.Mean: reduction("Mean", floats),
	op.Max:  reduction("Max", numbers),
	op.Min:  reduction("Min", numbers),

	op.Softmax:    softmax("Softmax"),
	op.LogSoftmax: softmax("LogSoftmax"),
	op.Take:       take,
	op.MatMul:     matMul,
}

func elementwise(name string, types op.TypeSet) native.Kernel {
	o := newOperator(name)
	return func(c native.Call) error {
		ins, _, ok := native.Unbroadcast(c.Call)
		if !ok || !types.Has(c.In[len(c.In)-1].DType) || wouldFlush(ins[:len(c.In)]...) {
			return native.ErrFallback
		}
		r := start(c)
		var inputs [len(ins)]uintptr
		for i := range c.In {
			inputs[i] = r.operand(&ins[i])
		}
		return r.finish(o, inputs[:len(c.In)]...)
	}
}

func withScalar(name string, types op.TypeSet) native.Kernel {
	o := newOperator(name)
	return func(c native.Call) error {
		ins, _, ok := native.Unbroadcast(c.Call)
		in, scalar := &ins[0], c.Args.Scalar()
		if !ok || !types.Has(in.DType) || scalar != 0 && math.Abs(scalar) < leastFloat32 || wouldFlush(*in) {
			return native.ErrFallback
		}
		r := start(c)
		return r.finish(o, r.operand(in), r.scalar(in.DType, scalar))
	}
}

var pow = withScalar("Pow", floats)

func powScalar(c native.Call) error {
	// These are square roots, which differ from powers at -0 and -Inf.
	if math.Abs(c.Args.Scalar()) == 0.5 {
		return native.ErrFallback
	}
	return pow(c)
}

func reduction(name string, types op.TypeSet) native.Kernel {
	o := newOperator(name)
	return func(c native.Call) error {
		in, set, ok := native.Reduction(c.Call)
		if !ok || !types.Has(in.DType) || wouldFlush(in) {
			return native.ErrFallback
		}
		axes := make([]int32, 0, op.MaxRank)
		for axis := range in.Rank {
			if set.Has(axis) {
				axes = append(axes, int32(axis))
			}
		}
		r := start(c)
		return r.finish(o, r.operand(&in), r.vector(axes...))
	}
}

var transpose = newOperator("Transpose")

func softmax(name string) native.Kernel {
	o := newOperator(name)
	return func(c native.Call) error {
		in, ok := native.Around(&c.In[0], c.Args.Axis())
		if !ok || !floats.Has(in.DType) || in.Len() > math.MaxInt32 {
			return native.ErrFallback
		}
		r := start(c)
		if in.Shape[2] == 1 {
			in = native.Shaped(&in, in.Shape[:2]...)
			return r.finish(o, r.operand(&in))
		}
		// TensorFlow's works only along the last axis.
		swap := r.vector(0, 2, 1)
		return r.finish(transpose, r.step(o, r.step(transpose, r.operand(&in), swap)), swap)
	}
}

var gather = newOperator("GatherV2")

func take(c native.Call) error {
	in, ok := native.Around(&c.In[0], c.Args.Axis())
	if !ok || !numbers.Has(in.DType) || !c.In[1].IsDense() || in.Len() > math.MaxInt32 {
		return native.ErrFallback
	}
	r, positions := start(c), native.Shaped(&c.In[1], c.In[1].Len())
	return r.finish(gather, r.operand(&in), r.operand(&positions), r.scalar(op.Int32, 1))
}

// products is indexed by whether the left factor is transposed, and the right one.
var products = map[[2]bool]operator{
	{false, false}: newOperator("BatchMatMulV2"),
	{true, false}:  newOperator("BatchMatMulV2", "adj_x"),
	{false, true}:  newOperator("BatchMatMulV2", "adj_y"),
	{true, true}:   newOperator("BatchMatMulV2", "adj_x", "adj_y"),
}

func matMul(c native.Call) error {
	a, b, ok := native.Factors(c.Call)
	if !ok || !numbers.Has(a.DType) {
		return native.ErrFallback
	}
	r := start(c)
	return r.finish(products[[2]bool{a.Transposed, b.Transposed}], r.operand(&a.Array), r.operand(&b.Array))
}
