package ebb

import (
	"math"

	"github.com/ebbml/ebb/internal/op"
)

// This file holds the gradient rules that are too long for their table, and their helpers.

func (x *step) oneMinus(t Tensor) Tensor { return x.Sub(x.number(1), t) }

// unless returns t, but 0 where cond is true.
func (x *step) unless(cond, t Tensor) Tensor { return x.Where(cond, x.number(0), t) }

func (x *step) isZero(t Tensor) Tensor { return x.Equal(t, x.number(0)) }

// clampGradient is 0 on the bounds too.
func clampGradient(x *step, _ int) Tensor {
	a, bounds := x.in(0), x.args.Clamp()
	return x.Where(x.And(x.Greater(a, x.number(bounds.Low)), x.Less(a, x.number(bounds.High))), x.g, x.number(0))
}

// atan2Gradient is 0 at the origin.
func atan2Gradient(x *step, i int) Tensor {
	squared := x.Add(x.Square(x.in(0)), x.Square(x.in(1)))
	return x.Scale(x.Mul(x.g, x.unless(x.isZero(squared), x.Div(x.in(1-i), squared))), float64(1-2*i))
}

func powScalarGradient(x *step, _ int) Tensor {
	exponent := x.args.Scalar()
	if exponent == 0 {
		return Tensor{}
	}
	return x.Mul(x.Scale(x.PowScalar(x.in(0), exponent-1), exponent), x.g)
}

func powBaseGradient(x *step) Tensor {
	a, b := x.in(0), x.in(1)
	if x.recorded {
		// The slope is 0 where b is, but its derivative by b is not.
		a = x.Where(x.And(x.isZero(b), x.Not(x.IsFinite(x.Mul(a, x.Reciprocal(a))))), x.number(1), a)
		return x.Mul(x.g, x.Mul(b, x.Pow(a, x.AddScalar(b, -1))))
	}
	return x.unless(x.isZero(b), x.Mul(x.g, x.Mul(b, x.Pow(a, x.AddScalar(b, -1)))))
}

func powExponentGradient(x *step) Tensor {
	a, b := x.in(0), x.in(1)
	flat := x.And(x.isZero(a), x.GreaterEqual(b, x.number(0)))
	if x.recorded {
		a = x.Where(flat, x.number(1), a) // an infinity that is masked would still make the next derivative NaN
	}
	return x.Mul(x.g, x.unless(flat, x.Mul(x.out(0), x.Log(a))))
}

func eluSlope(x *step, a Tensor) Tensor {
	curved := x.LessEqual(a, x.number(0))
	if x.recorded {
		a = x.Where(curved, a, x.number(0)) // so that Exp cannot overflow
	}
	return x.Where(curved, x.Scale(x.Exp(a), x.args.Scalar()), x.number(1))
}

func (x *step) halvedOnTies() Tensor {
	return x.Where(x.Equal(x.in(0), x.in(1)), x.Scale(x.g, 0.5), x.g)
}

// gatedSlope is the derivative of a * Sigmoid(u), given u and a times its derivative.
func (x *step) gatedSlope(u, stretch Tensor) Tensor {
	gate := x.Sigmoid(u)
	return x.Mul(x.AddScalar(x.Mul(x.oneMinus(gate), stretch), 1), gate)
}

func hardSwishSlope(x *step, a Tensor) Tensor {
	return x.unless(x.LessEqual(a, x.number(-3)), x.Where(x.Less(a, x.number(3)), x.AddScalar(x.Scale(a, 1.0/3), 0.5), x.number(1)))
}

func geluSlope(x *step, a Tensor) Tensor {
	below := x.AddScalar(x.Scale(x.Erf(x.Scale(a, 1/math.Sqrt2)), 0.5), 0.5)
	density := x.Scale(x.Exp(x.Scale(x.Square(a), -0.5)), 1/(math.Sqrt2*math.SqrtPi))
	return x.Add(below, x.Mul(density, a))
}

// geluTanhSlope uses the identity (1 + tanh(z)) / 2 = Sigmoid(2z).
func geluTanhSlope(x *step, a Tensor) Tensor {
	const linear = 2 * math.Sqrt2 / math.SqrtPi
	const cubic = linear * 0.044715
	polynomial := func(c float64) Tensor {
		// The slope is 0 or 1 long before the bound, and an infinite term would give NaN.
		return x.Clamp(x.Mul(x.AddScalar(x.Scale(x.Square(a), c), linear), a), -1e4, 1e4)
	}
	return x.gatedSlope(polynomial(cubic), polynomial(3*cubic))
}

// spread broadcasts the result of a reduction back to the shape of its input.
func (x *step) spread(t Tensor) Tensor {
	kept := x.operands[0].array.Layout
	for axis := range kept.Rank {
		if x.args.Reduce().Axes.Has(axis) {
			kept.Shape[axis] = 1
		}
	}
	return x.BroadcastTo(x.Reshape(t, kept.Dims()...), x.shape(0)...)
}

// reduceAndSpread reduces another tensor along the same axes, and spreads the result.
func (x *step) reduceAndSpread(code op.Code, t Tensor) Tensor {
	return x.spread(x.apply(code, op.Pack(op.ReduceArgs{Axes: x.args.Reduce().Axes}), t))
}

func (x *step) reducedCount() float64 {
	count := 1.0
	for axis, size := range x.shape(0) {
		if x.args.Reduce().Axes.Has(axis) {
			count *= float64(size)
		}
	}
	return count
}

// prodGradient multiplies the other elements together, without dividing by 0.
func prodGradient(x *step, _ int) Tensor {
	a := x.in(0)
	if x.recorded && a.Len() > 0 {
		return x.Mul(x.alongReduced(a, x.productOfOthers), x.spread(x.g))
	}
	zero := x.isZero(a)
	nonzero, counted := x.Where(zero, x.number(1), a), x.Cast(zero, a.DType())
	anotherIsZero := x.Greater(x.reduceAndSpread(op.Sum, counted), counted)
	return x.Mul(x.unless(anotherIsZero, x.Div(x.reduceAndSpread(op.Prod, nonzero), nonzero)), x.spread(x.g))
}

// alongReduced calls f on t as a matrix, each of whose rows is reduced to one result.
func (x *step) alongReduced(t Tensor, f func(Tensor) Tensor) Tensor {
	var kept, reduced []int
	for axis := range t.Rank() {
		if x.args.Reduce().Axes.Has(axis) {
			reduced = append(reduced, axis)
		} else {
			kept = append(kept, axis)
		}
	}
	order, back := append(kept, reduced...), make([]int, t.Rank())
	for i, axis := range order {
		back[axis] = i
	}
	t = x.Transpose(t, order...)
	return x.Transpose(x.Reshape(f(x.Reshape(t, -1, int(x.reducedCount()))), t.Shape()...), back...)
}

// productOfOthers multiplies the other elements of each row together in pairs. It only multiplies, so
// its derivatives are right at 0 too.
func (x *step) productOfOthers(rows Tensor) Tensor {
	n := rows.Dim(1)
	if n <= 1 {
		return x.OnesLike(rows)
	}
	halves := x.Chunk(x.Pad(rows, 1, 0, n%2, 1), 1, 2)
	others := x.productOfOthers(x.Mul(halves[0], halves[1]))
	return x.Slice(x.Concat(1, x.Mul(others, halves[1]), x.Mul(others, halves[0])), 1, 0, n)
}

// extremeGradient shares the gradient evenly among ties.
func extremeGradient(x *step, _ int) Tensor {
	winners := x.Cast(x.Equal(x.in(0), x.spread(x.out(0))), x.g.DType())
	return x.Mul(x.Div(winners, x.reduceAndSpread(op.Sum, winners)), x.spread(x.g))
}

func logSumExpGradient(x *step, _ int) Tensor {
	a := x.in(0)
	var total Tensor
	if x.operands[0].array.DType.Size() == 2 {
		// Exp would magnify the rounding of a 16-bit result: by up to 28% at 100 in BFloat16.
		total = x.reduceAndSpread(op.LogSumExp, a)
	} else {
		total = x.spread(x.out(0))
	}
	return x.Mul(x.Exp(x.Sub(a, total)), x.spread(x.g))
}

func varGradient(x *step, _ int) Tensor {
	a := x.in(0)
	return x.Mul(x.Sub(a, x.reduceAndSpread(op.Mean, a)), x.spread(x.Scale(x.g, 2/max(x.reducedCount()-x.args.Reduce().Correction, 0))))
}

func stdGradient(x *step, _ int) Tensor {
	a := x.in(0)
	return x.throughRoot(op.Std, x.Sub(a, x.reduceAndSpread(op.Mean, a)), x.Scale(x.g, 1/max(x.reducedCount()-x.args.Reduce().Correction, 0)))
}

// throughRoot returns g times terms over the result of Norm or Std. It computes that
// again, since a 16-bit result may have overflowed. Both have a corner at 0, where
// PyTorch takes 0 as the gradient.
func (x *step) throughRoot(code op.Code, terms, g Tensor) Tensor {
	root := x.apply(code, *x.args, x.in(0))
	corner := x.isZero(root)
	return x.Mul(x.Div(terms, x.spread(x.Where(corner, x.number(1), root))), x.spread(x.unless(corner, g)))
}

func cumSumGradient(x *step, _ int) Tensor {
	axis := x.args.Axis()
	return x.Flip(x.CumSum(x.Flip(x.g, axis), axis), axis)
}

func (x *step) sumKeeping(t Tensor, axis int) Tensor {
	if t.Rank() == 0 {
		return t
	}
	return x.Unsqueeze(x.Sum(t, axis), axis)
}

func (x *step) throughSoftmax(y, g Tensor, axis int) Tensor {
	return x.Mul(x.Sub(g, x.sumKeeping(x.Mul(g, y), axis)), y)
}

func layerNormGradient(x *step, i int) Tensor {
	if i == 2 {
		return x.g
	}
	normal, epsilon := &x.shared[0], x.args.Norm().Epsilon
	if *normal == (Tensor{}) {
		*normal = x.LayerNorm(x.in(0), Tensor{}, Tensor{}, epsilon)
	}
	if i == 1 {
		return x.Mul(x.g, *normal)
	}
	g := x.g
	if x.entry.ins > 1 {
		g = x.Mul(g, x.in(1))
	}
	mean := func(t Tensor) Tensor { return x.Unsqueeze(x.Mean(t, -1), -1) }
	along := x.Mul(*normal, mean(x.Mul(g, *normal)))
	return x.Mul(x.Sub(x.Sub(g, mean(g)), along), x.Unsqueeze(x.Rsqrt(x.AddScalar(x.Var(x.in(0), 0, -1), epsilon)), -1))
}

func rmsNormGradient(x *step, i int) Tensor {
	normal, epsilon := &x.shared[0], x.args.Norm().Epsilon
	if *normal == (Tensor{}) {
		*normal = x.RMSNorm(x.in(0), Tensor{}, epsilon)
	}
	if i == 1 {
		return x.Mul(x.g, *normal)
	}
	g := x.g
	if x.entry.ins > 1 {
		g = x.Mul(g, x.in(1))
	}
	mean := func(t Tensor) Tensor { return x.Unsqueeze(x.Mean(t, -1), -1) }
	return x.Mul(x.Sub(g, x.Mul(*normal, mean(x.Mul(g, *normal)))), x.Rsqrt(x.AddScalar(mean(x.Square(x.in(0))), epsilon)))
}

func rotaryGradient(x *step, i int) Tensor {
	opts := RotaryOptions(*x.args.Rotary())
	if i == 0 {
		return x.Rotary(x.g, x.in(1), x.Neg(x.in(2)), opts)
	}
	pairs := x.shape(1)[len(x.shape(1))-1]
	member := func(t Tensor, which int) Tensor {
		if opts.Interleaved {
			return x.SliceStep(t, -1, min(which, pairs), 2*pairs, 2)
		}
		return x.Slice(t, -1, which*pairs, (which+1)*pairs)
	}
	a, b, ga, gb := member(x.in(0), 0), member(x.in(0), 1), member(x.g, 0), member(x.g, 1)
	if i == 1 {
		return x.Add(x.Mul(ga, a), x.Mul(gb, b))
	}
	return x.Sub(x.Mul(gb, a), x.Mul(ga, b))
}

func sortGradient(x *step, _ int) Tensor {
	if len(x.shape(0)) == 0 {
		return x.g
	}
	return x.addAt(x.args.Sort().Axis, x.out(1), x.g)
}

func takeGradient(x *step, _ int) Tensor {
	taken, along := x.operands[0].array.Layout, [op.MaxRank]int{1, 1, 1, 1, 1, 1, 1, 1}
	axis, count := x.args.Axis(), x.operands[1].array.Len()
	taken.Shape[axis], along[axis] = count, count
	return x.addAt(axis, x.Reshape(x.in(1), along[:taken.Rank]...), x.Reshape(x.g, taken.Dims()...))
}

// weightedGradient serves TakeWeighted and SpreadWeighted, each of which is the other's transpose.
func weightedGradient(x *step, i int) Tensor {
	axis, takes := x.args.Axis(), x.entry.code == op.TakeWeighted
	switch {
	case i == 0 && takes:
		return x.create(x.entry.name, op.SpreadWeighted, *x.args, x.g.DType(), x.shape(0), x.Contiguous(x.g), x.in(1), x.in(2))
	case i == 0:
		return x.TakeWeighted(x.g, axis, x.in(1), x.in(2))
	}
	table, mixed := x.in(0), x.g
	if !takes {
		table, mixed = mixed, table
	}
	if table.Len() == 0 || mixed.Len() == 0 {
		return Tensor{}
	}
	asRows := func(t Tensor) Tensor { return x.Reshape(x.SwapAxes(t, 0, axis), t.Dim(axis), -1) }
	return x.Squeeze(x.MatMul(x.Take(asRows(table), 0, x.in(1)), x.Unsqueeze(asRows(mixed), -1)), -1)
}

func scatterGradient(x *step, i int) Tensor {
	axis, positions := x.args.Axis(), x.in(1)
	if i == 0 {
		return x.Scatter(x.g, axis, positions, x.number(0))
	}
	// Of the values written to one place, only the last has any effect.
	along := [op.MaxRank]int{1, 1, 1, 1, 1, 1, 1, 1}
	along[axis] = positions.Dim(axis)
	order := x.Reshape(x.Arange(Int64, 0, float64(along[axis]), 1), along[:positions.Rank()]...)
	last := x.Scatter(x.BroadcastTo(x.Zeros(Int64), x.shape(0)...), axis, positions, order)
	return x.unless(x.NotEqual(x.Gather(last, axis, positions), order), x.Gather(x.g, axis, positions))
}

func scatterAddGradient(x *step, i int) Tensor {
	if i == 0 {
		return x.g
	}
	return x.Gather(x.g, x.args.Axis(), x.in(1))
}

func concatGradient(x *step, i int) Tensor {
	axis := x.args.Axis()
	// Inputs are asked for in order, so each start follows from the last.
	for ; x.counted < i; x.counted++ {
		x.reached += x.shape(x.counted)[axis]
	}
	return x.Slice(x.g, axis, x.reached, x.reached+x.shape(i)[axis])
}

func padGradient(x *step, _ int) Tensor {
	pad := x.args.Pad()
	return x.Slice(x.g, pad.Axis, pad.Before, pad.Before+x.shape(0)[pad.Axis])
}

func (x *step) transposed(t Tensor) Tensor { return x.SwapAxes(t, -1, -2) }

func matMulGradient(x *step, i int) Tensor {
	aRank, bRank := len(x.shape(0)), len(x.shape(1))
	g, other := x.g, x.in(1-i)
	// Vectors get the axis that the product dropped.
	if bRank == 1 {
		if g = x.Unsqueeze(g, -1); i == 0 {
			other = x.Unsqueeze(other, -1)
		}
	}
	if aRank == 1 {
		if g = x.Unsqueeze(g, -2); i == 1 {
			other = x.Unsqueeze(other, -2)
		}
	}
	if i == 0 {
		return x.productLike(0, g, x.transposed(other))
	}
	if bRank <= 2 && aRank > 2 && g.Len() > 0 && other.Len() > 0 {
		// One product over all the rows needs no sum over the batch.
		g, other = x.Reshape(g, -1, g.Dim(-1)), x.Reshape(other, -1, other.Dim(-1))
	}
	if g = x.productLike(1, x.transposed(other), g); bRank == 1 {
		return x.Squeeze(g, -1)
	}
	return g
}

func mixedMatMulGradient(x *step, i int) Tensor {
	if i == 0 {
		return x.MixedMatMul(x.g, x.Transpose(x.value(&x.operands[1])))
	}
	return matMulGradient(x, i)
}

// blockMatMulGradient decodes a few rows of the weights at a time, since they can be most of a model.
func blockMatMulGradient(x *step, _ int) Tensor {
	const bytes = 1 << 20
	blocks, format := x.value(&x.operands[1]), BlockFormat(x.args.BlockFormat())
	return x.sumOfParts(blocks.Dim(0), 1+bytes/max(blocks.Dim(1), 1), func(s Scope, from, end int) Tensor {
		return s.MatMul(s.Slice(x.g, -1, from, end), s.DecodeBlocks(s.Slice(blocks, 0, from, end), format))
	})
}

// sumOfParts adds up what f gives for ranges that cover n, and holds one part at a time.
func (x *step) sumOfParts(n, each int, f func(s Scope, from, end int) Tensor) Tensor {
	var sum Tensor
	for from := 0; from == 0 || from < n; from += each {
		before := sum
		sum = x.Tidy(func(s Scope) Tensor {
			part := f(s, from, min(from+each, n))
			if from == 0 {
				return part
			}
			return s.Add(before, part)
		})
		before.Release()
	}
	return sum
}

// productLike returns a·b, laid out as input i is. If that is a transposed view, its
// gradient then comes out of the view's rule dense.
func (x *step) productLike(i int, a, b Tensor) Tensor {
	if l := x.operands[i].array; l.Rank > 1 && l.Strides[l.Rank-2] == 1 && l.Strides[l.Rank-1] > 1 {
		return x.transposed(x.MatMul(x.transposed(b), x.transposed(a)))
	}
	return x.MatMul(a, b)
}

// attentionGradient computes the weights again, so the forward pass keeps none.
func attentionGradient(x *step, i int) Tensor {
	weights, scoreGrad := &x.shared[0], &x.shared[1]
	if *weights == (Tensor{}) {
		*weights = attentionWeights(x)
		*scoreGrad = x.throughSoftmax(*weights, x.MatMul(x.g, x.transposed(x.in(2))), -1)
	}
	switch i {
	case 0:
		return x.Scale(x.MatMul(*scoreGrad, x.in(1)), x.args.Attention().Scale)
	case 1:
		return x.Scale(x.MatMul(x.transposed(*scoreGrad), x.in(0)), x.args.Attention().Scale)
	case 2:
		return x.MatMul(x.transposed(*weights), x.g)
	}
	return *scoreGrad
}

func attentionWeights(x *step) Tensor {
	q, k, hidden := x.in(0), x.in(1), x.number(math.Inf(-1))
	queries, keys := q.Dim(-2), k.Dim(-2)
	scores := x.MatMul(x.Scale(q, x.args.Attention().Scale), x.transposed(k))
	masked := x.entry.ins > 3
	if masked && x.operands[3].array.DType == op.Bool {
		scores = x.Where(x.in(3), scores, hidden)
	} else if masked {
		scores = x.Add(scores, x.in(3))
	}
	if x.args.Attention().Causal {
		scores = x.Add(scores, x.Triu(x.BroadcastTo(hidden, queries, keys), keys-queries+1))
	}
	if keys == 0 || !masked && queries <= keys {
		return x.Softmax(scores, -1)
	}
	seesNoKey := x.Unsqueeze(x.Equal(x.Max(scores, -1), hidden), -1)
	if x.recorded {
		scores = x.unless(seesNoKey, scores) // NaN weights would reach the next derivative
	}
	return x.unless(seesNoKey, x.Softmax(scores, -1))
}

// throughWindows runs the operation that gives the gradient of input i of a
// convolution or pooling.
func (x *step) throughWindows(code op.Code, i int, ins ...Tensor) Tensor {
	return x.create(x.entry.name, code, *x.args, x.g.DType(), x.shape(i), ins...)
}

func convGradient(x *step, i int) Tensor {
	switch i {
	case 0:
		return x.throughWindows(op.Conv2DInputGradient, i, x.g, x.in(1))
	case 1:
		return x.throughWindows(op.Conv2DWeightGradient, i, x.g, x.in(0))
	}
	return x.Sum(x.g, 0, 2, 3)
}
