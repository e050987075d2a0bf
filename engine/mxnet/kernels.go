package mxnet

import (
	"strconv"
	"unsafe"

	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
)

const (
	floats   op.TypeSet = 1<<op.Float32 | 1<<op.Float64
	integers op.TypeSet = 1<<op.Int32 | 1<<op.Int64
	numbers             = floats | integers
)

// kernels lists the operations, and their types, for which MXNet gives what ebb defines.
var kernels = [op.NumCodes]native.Kernel{
	op.Neg:          elementwise("_npi_negative", numbers),
	op.Abs:          elementwise("_npi_absolute", floats),
	op.Relu:         elementwise("_npx_relu", numbers),
	op.Floor:        elementwise("_npi_floor", floats),
	op.Ceil:         elementwise("_npi_ceil", floats),
	op.Trunc:        elementwise("_npi_trunc", floats),
	op.Exp:          elementwise("_npi_exp", floats),
	op.Expm1:        elementwise("_npi_expm1", floats),
	op.Log:          elementwise("_npi_log", floats),
	op.Log1p:        elementwise("_npi_log1p", floats),
	op.Sqrt:         elementwise("_npi_sqrt", floats),
	op.Rsqrt:        elementwise("rsqrt", floats),
	op.Reciprocal:   elementwise("_npi_reciprocal", floats),
	op.Sin:          elementwise("_npi_sin", floats),
	op.Cos:          elementwise("_npi_cos", floats),
	op.Tan:          elementwise("_npi_tan", floats),
	op.Tanh:         elementwise("_npi_tanh", floats),
	op.Erf:          elementwise("erf", floats),
	op.Sigmoid:      elementwise("_npx_sigmoid", floats),
	op.Add:          elementwise("broadcast_add", numbers),
	op.Sub:          elementwise("broadcast_sub", numbers),
	op.Mul:          elementwise("broadcast_mul", numbers),
	op.Div:          elementwise("broadcast_div", floats),
	op.Pow:          elementwise("broadcast_power", floats),
	op.Maximum:      elementwise("broadcast_maximum", numbers),
	op.Minimum:      elementwise("broadcast_minimum", numbers),
	op.Equal:        elementwise("_npi_equal", numbers),
	op.NotEqual:     elementwise("_npi_not_equal", numbers),
	op.Less:         elementwise("_npi_less", numbers),
	op.LessEqual:    elementwise("_npi_less_equal", numbers),
	op.Greater:      elementwise("_npi_greater", numbers),
	op.GreaterEqual: elementwise("_npi_greater_equal", numbers),
	op.Scale:        withScalar("broadcast_mul"),
	op.AddScalar:    withScalar("broadcast_add"),

	op.Sum:  reduction("sum", floats),
	op.Prod: reduction("prod", floats),
	op.Mean: reduction("mean", floats),
	op.Max:  reduction("max", numbers),
	op.Min:  reduction("min", numbers),

	op.Softmax:    softmax("softmax"),
	op.LogSoftmax: softmax("log_softmax"),
	op.MatMul:     matMul,
}

func elementwise(name string, types op.TypeSet) native.Kernel {
	o := newOperator(name)
	return func(c native.Call) error {
		ins, out, ok := native.Unbroadcast(c.Call)
		if !ok || !accepts(c, types) {
			return native.ErrFallback
		}
		return o.run(c, ins[:len(c.In)], out, 0)
	}
}

// withScalar passes the scalar as an array, since MXNet rounds one that it parses.
func withScalar(name string) native.Kernel {
	o := newOperator(name)
	return func(c native.Call) error {
		ins, out, ok := native.Unbroadcast(c.Call)
		if !ok || !accepts(c, floats) {
			return native.ErrFallback
		}
		memory, err := c.Workspace(8)
		if err != nil {
			return err
		}
		scalar := op.Array{Data: unsafe.Pointer(&memory[0]), DType: out.DType}
		if scalar.DType == op.Float32 {
			*(*float32)(scalar.Data) = float32(c.Args.Scalar())
		} else {
			*(*float64)(scalar.Data) = c.Args.Scalar()
		}
		ins[1] = native.Shaped(&scalar, 1)
		return o.run(c, ins[:2], out, 0)
	}
}

func reduction(name string, types op.TypeSet) native.Kernel {
	o := newOperator(name, "axis", "keepdims")
	return func(c native.Call) error {
		in, set, ok := native.Reduction(c.Call)
		if !ok || !accepts(c, types) {
			return native.ErrFallback
		}
		axes, shape := "(", in.Shape
		for axis := range in.Rank {
			if set.Has(axis) {
				axes, shape[axis] = axes+strconv.Itoa(axis)+",", 1
			}
		}
		return o.run(c, []op.Array{in}, native.Shaped(&c.Out[0], shape[:in.Rank]...), 0, axes+")", "1")
	}
}

func softmax(name string) native.Kernel {
	o := newOperator(name, "axis")
	return func(c native.Call) error {
		in, ok := native.Around(&c.In[0], c.Args.Axis())
		if !ok || !accepts(c, floats) {
			return native.ErrFallback
		}
		return o.run(c, []op.Array{in}, in, 0, "1")
	}
}

var gemm = newOperator("_linalg_gemm2", "transpose_a", "transpose_b")

func matMul(c native.Call) error {
	a, b, ok := native.Factors(c.Call)
	if !ok || !accepts(c, floats) {
		return native.ErrFallback
	}
	// MXNet does not broadcast a batch, so it gets each stretch in which neither factor repeats.
	outer, count := a.Rank-2, 1
	for ; outer > 0 && a.Shape[outer-1] == b.Shape[outer-1]; outer-- {
		count *= a.Shape[outer-1]
	}
	products := 1
	for axis := range outer {
		products *= max(a.Shape[axis], b.Shape[axis])
	}
	cols := c.In[1].Shape[c.In[1].Rank-1]
	out := native.Shaped(&c.Out[0], count, c.Out[0].Len()/products/count/cols, cols)
	for product := range products {
		ins := make([]op.Array, 2)
		for i, f := range []*native.Factor{&a, &b} {
			ins[i] = native.Shaped(&f.Array, count, f.Shape[f.Rank-2], f.Shape[f.Rank-1])
			for axis, rest := outer-1, product; axis >= 0; axis-- {
				size := max(a.Shape[axis], b.Shape[axis])
				ins[i].Data = unsafe.Add(ins[i].Data, rest%size%f.Shape[axis]*f.Strides[axis]*f.DType.Size())
				rest /= size
			}
		}
		if err := gemm.run(c, ins, out, product*out.Len(), strconv.FormatBool(a.Transposed), strconv.FormatBool(b.Transposed)); err != nil {
			return err
		}
		if err := c.Err(); err != nil {
			return err
		}
	}
	return nil
}
