package ebb

import (
	"math"

	"github.com/ebbml/ebb/internal/op"
)

// An operandSet names the operands of an entry whose values a gradient needs.
type operandSet uint8

const (
	in0 operandSet = 1 << iota
	in1
	in2
	in3 // and all later inputs
	out0
	out1       // and all later outputs
	everything = in0 | in1 | in2 | in3 | out0 | out1
)

func (s operandSet) hasInput(i int) bool  { return s&(in0<<min(i, 3)) != 0 }
func (s operandSet) hasOutput(i int) bool { return s&(out0<<min(i, 1)) != 0 }

// has is for an operand of an entry with so many inputs.
func (s operandSet) has(operand, ins int) bool {
	if operand < ins {
		return s.hasInput(operand)
	}
	return s.hasOutput(operand - ins)
}

// A rule differentiates one operation. An operation with no rule has no derivative, and says so.
//
// A rule only calls operations, so that it can be recorded and differentiated in turn. Where its
// formula has the right value but not the right derivative, it needs another for when x.recorded is set.
type rule struct {
	// needs lists what the gradient of each input needs. The last stands for the rest.
	needs []operandSet
	// of returns the gradient of input i, which may still be broadcast. It returns
	// the zero Tensor if there is none, or if it has called addAt.
	of func(x *step, i int) Tensor
	// exact says that the rule only moves values, so 16-bit floats stay as they are.
	exact bool
}

func (r *rule) needsFor(input int) operandSet {
	if len(r.needs) == 0 {
		return 0
	}
	return r.needs[min(input, len(r.needs)-1)]
}

func needing(needs operandSet, of func(x *step, i int) Tensor) rule {
	return rule{needs: []operandSet{needs}, of: of}
}

// slopeAtInput and slopeAtOutput make the rule of an elementwise function from its derivative.
func slopeAtInput(slope func(x *step, in Tensor) Tensor) rule {
	return needing(in0, func(x *step, _ int) Tensor { return x.Mul(slope(x, x.in(0)), x.g) })
}

func slopeAtOutput(slope func(x *step, out Tensor) Tensor) rule {
	return needing(out0, func(x *step, _ int) Tensor { return x.Mul(slope(x, x.out(0)), x.g) })
}

// pair makes the rule of an operation on two tensors.
func pair(needsA operandSet, a func(x *step) Tensor, needsB operandSet, b func(x *step) Tensor) rule {
	return rule{needs: []operandSet{needsA, needsB}, of: func(x *step, i int) Tensor {
		if i == 0 {
			return a(x)
		}
		return b(x)
	}}
}

func moving(needs operandSet, of func(x *step, i int) Tensor) rule {
	return rule{needs: []operandSet{needs}, of: of, exact: true}
}

func same(x *step) Tensor { return x.g }

// flat is the rule of a function that is constant between its jumps.
var flat = moving(0, func(*step, int) Tensor { return Tensor{} })

// rules is filled in init because the rules call operations, which consult it.
var rules [op.NumCodes]rule

func init() {
	rules = [op.NumCodes]rule{
		op.Copy:      needing(0, func(x *step, _ int) Tensor { return x.g }),
		op.AddScalar: moving(0, func(x *step, _ int) Tensor { return x.g }),
		op.Neg:       moving(0, func(x *step, _ int) Tensor { return x.Neg(x.g) }),
		op.Scale:     moving(0, func(x *step, _ int) Tensor { return x.Scale(x.g, x.args.Scalar()) }),

		op.Sign: flat, op.Floor: flat, op.Ceil: flat, op.Round: flat, op.Trunc: flat, op.FloorDiv: flat,

		op.Abs:        slopeAtInput(func(x *step, a Tensor) Tensor { return x.Sign(a) }),
		op.Exp:        slopeAtOutput(func(_ *step, y Tensor) Tensor { return y }),
		op.Expm1:      slopeAtInput(func(x *step, a Tensor) Tensor { return x.Exp(a) }),
		op.Log:        needing(in0, func(x *step, _ int) Tensor { return x.Div(x.g, x.in(0)) }),
		op.Log1p:      needing(in0, func(x *step, _ int) Tensor { return x.Div(x.g, x.AddScalar(x.in(0), 1)) }),
		op.Sqrt:       needing(out0, func(x *step, _ int) Tensor { return x.Div(x.g, x.Scale(x.out(0), 2)) }),
		op.Rsqrt:      slopeAtOutput(func(x *step, y Tensor) Tensor { return x.Scale(x.Mul(x.Square(y), y), -0.5) }),
		op.Reciprocal: slopeAtOutput(func(x *step, y Tensor) Tensor { return x.Neg(x.Square(y)) }),
		op.PowScalar:  needing(in0, powScalarGradient),
		op.Sin:        slopeAtInput(func(x *step, a Tensor) Tensor { return x.Cos(a) }),
		op.Cos:        slopeAtInput(func(x *step, a Tensor) Tensor { return x.Neg(x.Sin(a)) }),
		op.Tan:        slopeAtOutput(func(x *step, y Tensor) Tensor { return x.AddScalar(x.Square(y), 1) }),
		op.Tanh:       slopeAtOutput(func(x *step, y Tensor) Tensor { return x.oneMinus(x.Square(y)) }),
		op.Erf:        slopeAtInput(func(x *step, a Tensor) Tensor { return x.Scale(x.Exp(x.Neg(x.Square(a))), 2/math.SqrtPi) }),
		op.Sigmoid:    slopeAtOutput(func(x *step, y Tensor) Tensor { return x.Mul(x.oneMinus(y), y) }),
		op.Softplus:   slopeAtInput(func(x *step, a Tensor) Tensor { return x.Sigmoid(a) }),
		op.HardSwish:  slopeAtInput(hardSwishSlope),
		op.Silu:       slopeAtInput(func(x *step, a Tensor) Tensor { return x.gatedSlope(a, a) }),
		op.Gelu:       slopeAtInput(geluSlope),
		op.GeluTanh:   slopeAtInput(geluTanhSlope),
		op.Relu:       needing(out0, func(x *step, _ int) Tensor { return x.unless(x.LessEqual(x.out(0), x.number(0)), x.g) }),
		op.LeakyRelu: needing(in0, func(x *step, _ int) Tensor {
			return x.Where(x.Greater(x.in(0), x.number(0)), x.g, x.Scale(x.g, x.args.Scalar()))
		}),
		op.Elu:   slopeAtInput(eluSlope),
		op.Clamp: needing(in0, clampGradient),

		op.Add: pair(0, same, 0, same),
		op.Sub: pair(0, same, 0, func(x *step) Tensor { return x.Neg(x.g) }),
		op.Mul: pair(in1, func(x *step) Tensor { return x.Mul(x.g, x.in(1)) },
			in0, func(x *step) Tensor { return x.Mul(x.g, x.in(0)) }),
		op.Div: pair(in1, func(x *step) Tensor { return x.Div(x.g, x.in(1)) },
			in1|out0, func(x *step) Tensor { return x.Neg(x.Mul(x.g, x.Div(x.out(0), x.in(1)))) }),
		op.Mod:     pair(0, same, in0|in1, func(x *step) Tensor { return x.Neg(x.Mul(x.g, x.FloorDiv(x.in(0), x.in(1)))) }),
		op.Pow:     pair(in0|in1, powBaseGradient, in0|in1|out0, powExponentGradient),
		op.Atan2:   needing(in0|in1, atan2Gradient),
		op.Maximum: needing(in0|in1, func(x *step, i int) Tensor { return x.unless(x.Less(x.in(i), x.in(1-i)), x.halvedOnTies()) }),
		op.Minimum: needing(in0|in1, func(x *step, i int) Tensor { return x.unless(x.Greater(x.in(i), x.in(1-i)), x.halvedOnTies()) }),
		op.Where: needing(in0, func(x *step, i int) Tensor {
			if i == 1 {
				return x.Where(x.in(0), x.g, x.number(0))
			}
			return x.unless(x.in(0), x.g)
		}),

		op.Sum:  moving(0, func(x *step, _ int) Tensor { return x.spread(x.g) }),
		op.Mean: needing(0, func(x *step, _ int) Tensor { return x.spread(x.Scale(x.g, 1/x.reducedCount())) }),
		op.Prod: needing(in0, prodGradient),
		op.Max:  needing(in0|out0, extremeGradient),
		op.Min:  needing(in0|out0, extremeGradient),
		op.Var:  needing(in0, varGradient),
		op.Std:  needing(in0, stdGradient),
		op.Norm: needing(in0, func(x *step, _ int) Tensor { return x.throughRoot(op.Norm, x.in(0), x.g) }),

		op.LogSumExp: needing(in0|out0, logSumExpGradient),

		op.CumSum:  needing(0, cumSumGradient),
		op.Flip:    moving(0, func(x *step, _ int) Tensor { return x.Flip(x.g, x.args.Axis()) }),
		op.Softmax: needing(out0, func(x *step, _ int) Tensor { return x.throughSoftmax(x.out(0), x.g, x.args.Axis()) }),
		op.LogSoftmax: needing(out0, func(x *step, _ int) Tensor {
			return x.Sub(x.g, x.Mul(x.Exp(x.out(0)), x.sumKeeping(x.g, x.args.Axis())))
		}),
		op.Sort:      moving(out1, sortGradient),
		op.TopK:      moving(out1, sortGradient),
		op.LayerNorm: {needs: []operandSet{in0 | in1, in0, 0}, of: layerNormGradient},
		op.RMSNorm:   {needs: []operandSet{in0 | in1, in0}, of: rmsNormGradient},
		op.Rotary:    {needs: []operandSet{in1 | in2, in0}, of: rotaryGradient},
		op.Triu:      moving(0, func(x *step, _ int) Tensor { return x.Triu(x.g, x.args.Triangle().Diagonal) }),
		op.Tril:      moving(0, func(x *step, _ int) Tensor { return x.Tril(x.g, x.args.Triangle().Diagonal) }),

		op.Take:       moving(in1, takeGradient),
		op.Gather:     moving(in1, func(x *step, _ int) Tensor { return x.addAt(x.args.Axis(), x.in(1), x.g) }),
		op.Scatter:    needing(in1, scatterGradient),
		op.ScatterAdd: {needs: []operandSet{0, in1}, of: scatterAddGradient},
		op.Concat:     moving(0, concatGradient),
		op.Pad:        moving(0, padGradient),

		op.PackMatrix:    needing(0, packMatrixGradient),
		op.PackedMatMul:  {needs: []operandSet{in1, in0, in2}, of: packedMatMulGradient},
		op.IntegerMatMul: needing(in1|in2|in3, packedMatMulGradient),

		op.MatMul:      {needs: []operandSet{in1, in0}, of: matMulGradient},
		op.MixedMatMul: {needs: []operandSet{in1, in0}, of: mixedMatMulGradient},
		op.BlockMatMul: needing(in1, blockMatMulGradient),
		op.Attention:   needing(in0|in1|in2|in3, attentionGradient),

		op.TakeWeighted:   {needs: []operandSet{in1 | in2, 0, in0 | in1}, of: weightedGradient},
		op.SpreadWeighted: {needs: []operandSet{in1 | in2, 0, in0 | in1}, of: weightedGradient},

		op.Conv2D:    {needs: []operandSet{in1, in0, 0}, of: convGradient},
		op.MaxPool2D: needing(in0, func(x *step, _ int) Tensor { return x.throughWindows(op.MaxPool2DGradient, 0, x.g, x.in(0)) }),
		op.AvgPool2D: needing(0, func(x *step, _ int) Tensor { return x.throughWindows(op.AvgPool2DGradient, 0, x.g) }),

		op.Recurrence: needing(in1|in3|out0|out1, recurrenceGradient),

		op.Conv2DInputGradient:  {needs: []operandSet{in1, in0}, of: convInputGradientRule},
		op.Conv2DWeightGradient: {needs: []operandSet{in1, in0}, of: convWeightGradientRule},
		op.MaxPool2DGradient:    {needs: []operandSet{in1, 0}, of: maxPoolGradientRule},
		op.AvgPool2DGradient:    needing(0, avgPoolGradientRule),
	}
}
