package conformance

import (
	"math"

	"github.com/ebbml/ebb"
)

// A badCall must fail with an error that names its operation and its own line.
type badCall struct {
	name string
	want error
	call func(ebb.Scope)
}

// badCalls makes its operands in s.
func badCalls(s ebb.Scope) []badCall {
	const f32 = ebb.Float32
	var (
		nan, inf = math.NaN(), math.Inf(1)
		g        = ebb.NewGenerator(1)

		m         = s.Ones(f32, 2, 3)
		flags     = s.Ones(ebb.Bool, 2, 3)
		zeros     = s.Zeros(ebb.Int64, 2, 3)
		twos      = s.Full(ebb.Int64, 2, 2, 3)
		negatives = s.Full(ebb.Int32, -1, 2, 3)
		scalar    = s.Ones(f32)
		empty     = s.Ones(f32, 0)
		deep      = s.Ones(f32, 1, 1, 1, 1, 1, 1, 1, 1)
		repeated  = s.BroadcastTo(scalar, 2, 3)
		tall      = s.BroadcastTo(scalar, 1<<50, 1)
		wide      = s.Transpose(tall)
	)
	return []badCall{
		// Axes that do not exist.
		{"Sum", ebb.ErrIndex, func(s ebb.Scope) { s.Sum(m, 2) }},
		{"Prod", ebb.ErrIndex, func(s ebb.Scope) { s.Prod(m, 2) }},
		{"Mean", ebb.ErrIndex, func(s ebb.Scope) { s.Mean(m, 2) }},
		{"Max", ebb.ErrIndex, func(s ebb.Scope) { s.Max(m, 2) }},
		{"Min", ebb.ErrIndex, func(s ebb.Scope) { s.Min(m, 2) }},
		{"LogSumExp", ebb.ErrIndex, func(s ebb.Scope) { s.LogSumExp(m, 2) }},
		{"Norm", ebb.ErrIndex, func(s ebb.Scope) { s.Norm(m, 2) }},
		{"ArgMax", ebb.ErrIndex, func(s ebb.Scope) { s.ArgMax(m, 2) }},
		{"ArgMin", ebb.ErrIndex, func(s ebb.Scope) { s.ArgMin(m, 2) }},
		{"CumSum", ebb.ErrIndex, func(s ebb.Scope) { s.CumSum(m, 2) }},
		{"Softmax", ebb.ErrIndex, func(s ebb.Scope) { s.Softmax(m, 2) }},
		{"LogSoftmax", ebb.ErrIndex, func(s ebb.Scope) { s.LogSoftmax(m, 2) }},
		{"Flip", ebb.ErrIndex, func(s ebb.Scope) { s.Flip(m, 2) }},
		{"Squeeze", ebb.ErrIndex, func(s ebb.Scope) { s.Squeeze(m, 2) }},
		{"Sum", ebb.ErrIndex, func(s ebb.Scope) { s.Sum(m, -3) }},
		{"Sum", ebb.ErrIndex, func(s ebb.Scope) { s.Sum(m, math.MinInt) }},
		{"Any", ebb.ErrIndex, func(s ebb.Scope) { s.Any(flags, 2) }},
		{"All", ebb.ErrIndex, func(s ebb.Scope) { s.All(flags, -3) }},
		{"Var", ebb.ErrIndex, func(s ebb.Scope) { s.Var(m, 0, 2) }},
		{"Std", ebb.ErrIndex, func(s ebb.Scope) { s.Std(m, 0, 2) }},
		{"Sort", ebb.ErrIndex, func(s ebb.Scope) { s.Sort(m, 2, ebb.Ascending) }},
		{"ArgSort", ebb.ErrIndex, func(s ebb.Scope) { s.ArgSort(m, 2, ebb.Ascending) }},
		{"TopK", ebb.ErrIndex, func(s ebb.Scope) { s.TopK(m, 2, 1) }},
		{"Take", ebb.ErrIndex, func(s ebb.Scope) { s.Take(m, 2, zeros) }},
		{"Gather", ebb.ErrIndex, func(s ebb.Scope) { s.Gather(m, 2, zeros) }},
		{"Scatter", ebb.ErrIndex, func(s ebb.Scope) { s.Scatter(m, 2, zeros, m) }},
		{"ScatterAdd", ebb.ErrIndex, func(s ebb.Scope) { s.ScatterAdd(m, 2, zeros, m) }},
		{"Concat", ebb.ErrIndex, func(s ebb.Scope) { s.Concat(2, m, m) }},
		{"Stack", ebb.ErrIndex, func(s ebb.Scope) { s.Stack(3, m, m) }},
		{"Pad", ebb.ErrIndex, func(s ebb.Scope) { s.Pad(m, 2, 1, 1, 0) }},
		{"Tile", ebb.ErrIndex, func(s ebb.Scope) { s.Tile(m, 2, 2) }},
		{"Repeat", ebb.ErrIndex, func(s ebb.Scope) { s.Repeat(m, 2, 2) }},
		{"Roll", ebb.ErrIndex, func(s ebb.Scope) { s.Roll(m, 2, 1) }},
		{"Transpose", ebb.ErrIndex, func(s ebb.Scope) { s.Transpose(m, 0, 2) }},
		{"SwapAxes", ebb.ErrIndex, func(s ebb.Scope) { s.SwapAxes(m, 2, 0) }},
		{"SwapAxes", ebb.ErrIndex, func(s ebb.Scope) { s.SwapAxes(m, 0, -3) }},
		{"Slice", ebb.ErrIndex, func(s ebb.Scope) { s.Slice(m, 2, 0, 1) }},
		{"SliceStep", ebb.ErrIndex, func(s ebb.Scope) { s.SliceStep(m, 2, 0, 1, 1) }},
		{"Select", ebb.ErrIndex, func(s ebb.Scope) { s.Select(m, 2, 0) }},
		{"Unsqueeze", ebb.ErrIndex, func(s ebb.Scope) { s.Unsqueeze(m, 3) }},
		{"Unsqueeze", ebb.ErrIndex, func(s ebb.Scope) { s.Unsqueeze(m, -4) }},
		{"Split", ebb.ErrIndex, func(s ebb.Scope) { s.Split(m, 2, 1) }},
		{"Chunk", ebb.ErrIndex, func(s ebb.Scope) { s.Chunk(m, 2, 1) }},

		// Shapes.
		{"Zeros", ebb.ErrShape, func(s ebb.Scope) { s.Zeros(f32, -1) }},
		{"Ones", ebb.ErrShape, func(s ebb.Scope) { s.Ones(f32, 1, 1, 1, 1, 1, 1, 1, 1, 1) }},
		{"Full", ebb.ErrShape, func(s ebb.Scope) { s.Full(f32, 1, 2, -2) }},
		{"Eye", ebb.ErrShape, func(s ebb.Scope) { s.Eye(f32, -1) }},
		{"Arange", ebb.ErrShape, func(s ebb.Scope) { s.Arange(f32, 0, 1, 0) }},
		{"Arange", ebb.ErrShape, func(s ebb.Scope) { s.Arange(f32, 0, nan, 1) }},
		{"Linspace", ebb.ErrShape, func(s ebb.Scope) { s.Linspace(f32, 0, 1, -1) }},
		{"Sum", ebb.ErrShape, func(s ebb.Scope) { s.Sum(m, 1, -1) }},
		{"Max", ebb.ErrShape, func(s ebb.Scope) { s.Max(empty) }},
		{"Min", ebb.ErrShape, func(s ebb.Scope) { s.Min(empty, 0) }},
		{"ArgMax", ebb.ErrShape, func(s ebb.Scope) { s.ArgMax(empty) }},
		{"ArgMin", ebb.ErrShape, func(s ebb.Scope) { s.ArgMin(empty) }},
		{"Concat", ebb.ErrShape, func(s ebb.Scope) { s.Concat(0) }},
		{"Concat", ebb.ErrShape, func(s ebb.Scope) { s.Concat(0, scalar, scalar) }},
		{"Stack", ebb.ErrShape, func(s ebb.Scope) { s.Stack(0) }},
		{"Stack", ebb.ErrShape, func(s ebb.Scope) { s.Stack(0, deep, deep) }},
		{"Pad", ebb.ErrShape, func(s ebb.Scope) { s.Pad(m, 0, -1, 0, 0) }},
		{"Pad", ebb.ErrShape, func(s ebb.Scope) { s.Pad(m, 0, 0, -1, 0) }},
		{"Tile", ebb.ErrShape, func(s ebb.Scope) { s.Tile(m, 0, -1) }},
		{"Repeat", ebb.ErrShape, func(s ebb.Scope) { s.Repeat(m, 0, -1) }},
		{"Triu", ebb.ErrShape, func(s ebb.Scope) { s.Triu(scalar, 0) }},
		{"Tril", ebb.ErrShape, func(s ebb.Scope) { s.Tril(scalar, 0) }},
		{"Transpose", ebb.ErrShape, func(s ebb.Scope) { s.Transpose(m, 0) }},
		{"Transpose", ebb.ErrShape, func(s ebb.Scope) { s.Transpose(m, 0, 0) }},
		{"Reshape", ebb.ErrShape, func(s ebb.Scope) { s.Reshape(m, 4) }},
		{"Reshape", ebb.ErrShape, func(s ebb.Scope) { s.Reshape(m, -1, 4) }},
		{"Reshape", ebb.ErrShape, func(s ebb.Scope) { s.Reshape(m, -1, -1) }},
		{"Reshape", ebb.ErrShape, func(s ebb.Scope) { s.Reshape(empty, 0, -1) }},
		{"Squeeze", ebb.ErrShape, func(s ebb.Scope) { s.Squeeze(m, 0) }},
		{"Unsqueeze", ebb.ErrShape, func(s ebb.Scope) { s.Unsqueeze(deep, 0) }},
		{"BroadcastTo", ebb.ErrShape, func(s ebb.Scope) { s.BroadcastTo(m, 3) }},
		{"BroadcastTo", ebb.ErrShape, func(s ebb.Scope) { s.BroadcastTo(m, 4, 3) }},
		{"Diagonal", ebb.ErrShape, func(s ebb.Scope) { s.Diagonal(scalar) }},
		{"Split", ebb.ErrShape, func(s ebb.Scope) { s.Split(m, 1, 1, 1) }},
		{"Split", ebb.ErrShape, func(s ebb.Scope) { s.Split(m, 1, 4, -1) }},
		{"MatMul", ebb.ErrShape, func(s ebb.Scope) { s.MatMul(m, m) }},
		{"MatMul", ebb.ErrShape, func(s ebb.Scope) { s.MatMul(scalar, m) }},
		{"LayerNorm", ebb.ErrShape, func(s ebb.Scope) { s.LayerNorm(scalar, ebb.Tensor{}, ebb.Tensor{}, 0) }},
		{"Attention", ebb.ErrShape, func(s ebb.Scope) { s.Attention(scalar, m, m, ebb.AttentionOptions{}) }},
		{"Attention", ebb.ErrShape, func(s ebb.Scope) { s.Attention(m, m, m, ebb.AttentionOptions{Mask: flags}) }},
		{"Take", ebb.ErrShape, func(s ebb.Scope) { s.Take(deep, 0, zeros) }},
		{"OneHot", ebb.ErrShape, func(s ebb.Scope) { s.OneHot(f32, zeros, -1) }},
		{"Fill", ebb.ErrShape, func(s ebb.Scope) { s.Fill(repeated, 1) }},
		{"Assign", ebb.ErrShape, func(s ebb.Scope) { s.Assign(repeated, m) }},
		{"Assign", ebb.ErrShape, func(s ebb.Scope) { s.Assign(scalar, m) }},
		{"Uniform", ebb.ErrShape, func(s ebb.Scope) { s.Uniform(g, f32, 0, 1, -1) }},
		{"Normal", ebb.ErrShape, func(s ebb.Scope) { s.Normal(g, f32, 0, 1, -1) }},
		{"RandInt", ebb.ErrShape, func(s ebb.Scope) { s.RandInt(g, ebb.Int32, 0, 2, -1) }},
		{"Bernoulli", ebb.ErrShape, func(s ebb.Scope) { s.Bernoulli(g, 0.5, -1) }},
		{"Permutation", ebb.ErrShape, func(s ebb.Scope) { s.Permutation(g, -1) }},
		{"Categorical", ebb.ErrShape, func(s ebb.Scope) { s.Categorical(g, empty) }},
		{"Categorical", ebb.ErrShape, func(s ebb.Scope) { s.Categorical(g, scalar) }},

		{"Compress", ebb.ErrShape, func(s ebb.Scope) { s.Compress(m, 1, flags) }},
		{"Compress", ebb.ErrIndex, func(s ebb.Scope) { s.Compress(m, 2, flags) }},
		{"UniqueAlong", ebb.ErrIndex, func(s ebb.Scope) { s.UniqueAlong(m, 2) }},
		{"Einsum", ebb.ErrShape, func(s ebb.Scope) { s.Einsum("") }},
		{"Einsum", ebb.ErrShape, func(s ebb.Scope) { s.Einsum("ij,jk", m, m) }},

		// Sizes that overflow.
		{"Zeros", ebb.ErrShape, func(s ebb.Scope) { s.Zeros(f32, math.MaxInt, 2) }},
		{"Zeros", ebb.ErrShape, func(s ebb.Scope) { s.Zeros(f32, 0, math.MaxInt, math.MaxInt) }},
		{"Eye", ebb.ErrShape, func(s ebb.Scope) { s.Eye(f32, math.MaxInt) }},
		{"Arange", ebb.ErrShape, func(s ebb.Scope) { s.Arange(f32, 0, 1e300, 1) }},
		{"Arange", ebb.ErrShape, func(s ebb.Scope) { s.Arange(f32, 0, inf, 1) }},
		{"Linspace", ebb.ErrShape, func(s ebb.Scope) { s.Linspace(f32, 0, 1, math.MaxInt) }},
		{"Pad", ebb.ErrShape, func(s ebb.Scope) { s.Pad(m, 0, math.MaxInt, math.MaxInt, 0) }},
		{"Tile", ebb.ErrShape, func(s ebb.Scope) { s.Tile(m, 0, math.MaxInt) }},
		{"Repeat", ebb.ErrShape, func(s ebb.Scope) { s.Repeat(m, 0, math.MinInt) }},
		{"Reshape", ebb.ErrShape, func(s ebb.Scope) { s.Reshape(m, 1<<32, 1<<32, 6) }},
		{"BroadcastTo", ebb.ErrShape, func(s ebb.Scope) { s.BroadcastTo(scalar, 1<<32, 1<<32) }},
		{"Split", ebb.ErrShape, func(s ebb.Scope) { s.Split(m, 1, math.MaxInt, math.MaxInt, 5) }},
		{"OneHot", ebb.ErrShape, func(s ebb.Scope) { s.OneHot(f32, zeros, math.MaxInt) }},
		{"Add", ebb.ErrShape, func(s ebb.Scope) { s.Add(tall, wide) }},
		{"MatMul", ebb.ErrShape, func(s ebb.Scope) { s.MatMul(tall, wide) }},

		// Sizes that no machine has.
		{"Zeros", ebb.ErrOutOfMemory, func(s ebb.Scope) { s.Zeros(f32, 1<<50) }},
		{"Arange", ebb.ErrOutOfMemory, func(s ebb.Scope) { s.Arange(f32, 0, 1<<50, 1) }},
		{"Clone", ebb.ErrOutOfMemory, func(s ebb.Scope) { s.Clone(tall) }},
		{"Exp", ebb.ErrOutOfMemory, func(s ebb.Scope) { s.Exp(tall) }},
		{"Concat", ebb.ErrOutOfMemory, func(s ebb.Scope) { s.Concat(0, tall, tall) }},
		{"Sort", ebb.ErrOutOfMemory, func(s ebb.Scope) { s.Sort(tall, 0, ebb.Ascending) }},
		{"NonZero", ebb.ErrOutOfMemory, func(s ebb.Scope) { s.NonZero(tall) }},
		{"Unique", ebb.ErrOutOfMemory, func(s ebb.Scope) { s.Unique(tall) }},
		{"UniqueAlong", ebb.ErrOutOfMemory, func(s ebb.Scope) { s.UniqueAlong(wide, 0) }},
		{"Tile", ebb.ErrOutOfMemory, func(s ebb.Scope) { s.Tile(m, 0, 1<<48) }},
		{"Permutation", ebb.ErrOutOfMemory, func(s ebb.Scope) { s.Permutation(g, 1<<50) }},

		// Indices and other numbers.
		{"Take", ebb.ErrIndex, func(s ebb.Scope) { s.Take(m, 0, twos) }},
		{"Take", ebb.ErrIndex, func(s ebb.Scope) { s.Take(m, 0, negatives) }},
		{"Take", ebb.ErrIndex, func(s ebb.Scope) { s.Take(empty, 0, zeros) }},
		{"Gather", ebb.ErrIndex, func(s ebb.Scope) { s.Gather(m, 0, twos) }},
		{"Gather", ebb.ErrIndex, func(s ebb.Scope) { s.Gather(m, 0, negatives) }},
		{"Scatter", ebb.ErrIndex, func(s ebb.Scope) { s.Scatter(m, 0, twos, m) }},
		{"ScatterAdd", ebb.ErrIndex, func(s ebb.Scope) { s.ScatterAdd(m, 0, negatives, m) }},
		{"OneHot", ebb.ErrIndex, func(s ebb.Scope) { s.OneHot(f32, twos, 2) }},
		{"OneHot", ebb.ErrIndex, func(s ebb.Scope) { s.OneHot(f32, negatives, 2) }},
		{"FloorDiv", ebb.ErrIndex, func(s ebb.Scope) { s.FloorDiv(twos, zeros) }},
		{"Mod", ebb.ErrIndex, func(s ebb.Scope) { s.Mod(twos, zeros) }},
		{"TopK", ebb.ErrIndex, func(s ebb.Scope) { s.TopK(m, 1, 4) }},
		{"TopK", ebb.ErrIndex, func(s ebb.Scope) { s.TopK(m, 1, -1) }},
		{"Slice", ebb.ErrIndex, func(s ebb.Scope) { s.Slice(m, 1, 0, 4) }},
		{"Slice", ebb.ErrIndex, func(s ebb.Scope) { s.Slice(m, 1, -4, 3) }},
		{"Slice", ebb.ErrIndex, func(s ebb.Scope) { s.Slice(m, 1, 2, 1) }},
		{"Slice", ebb.ErrIndex, func(s ebb.Scope) { s.Slice(m, 1, math.MinInt, math.MaxInt) }},
		{"SliceStep", ebb.ErrIndex, func(s ebb.Scope) { s.SliceStep(m, 1, 0, 3, 0) }},
		{"SliceStep", ebb.ErrIndex, func(s ebb.Scope) { s.SliceStep(m, 1, 0, 3, -1) }},
		{"Select", ebb.ErrIndex, func(s ebb.Scope) { s.Select(m, 0, 2) }},
		{"Select", ebb.ErrIndex, func(s ebb.Scope) { s.Select(m, 0, -3) }},
		{"Select", ebb.ErrIndex, func(s ebb.Scope) { s.Select(empty, 0, 0) }},
		{"Chunk", ebb.ErrIndex, func(s ebb.Scope) { s.Chunk(m, 0, 0) }},
		{"Chunk", ebb.ErrIndex, func(s ebb.Scope) { s.Chunk(m, 0, math.MaxInt) }},
		{"Clamp", ebb.ErrIndex, func(s ebb.Scope) { s.Clamp(m, 1, 0) }},
		{"Clamp", ebb.ErrIndex, func(s ebb.Scope) { s.Clamp(m, nan, 1) }},
		{"LayerNorm", ebb.ErrIndex, func(s ebb.Scope) { s.LayerNorm(m, ebb.Tensor{}, ebb.Tensor{}, -1) }},
		{"Uniform", ebb.ErrIndex, func(s ebb.Scope) { s.Uniform(g, f32, 1, 1) }},
		{"Uniform", ebb.ErrIndex, func(s ebb.Scope) { s.Uniform(g, f32, 0, inf) }},
		{"Normal", ebb.ErrIndex, func(s ebb.Scope) { s.Normal(g, f32, 0, -1) }},
		{"RandInt", ebb.ErrIndex, func(s ebb.Scope) { s.RandInt(g, ebb.Int32, 2, 2) }},
		{"RandInt", ebb.ErrIndex, func(s ebb.Scope) { s.RandInt(g, ebb.Int64, 0, math.MaxInt64) }},
		{"RandInt", ebb.ErrIndex, func(s ebb.Scope) { s.RandInt(g, ebb.Int64, math.MaxInt64, math.MinInt64) }},
		{"Bernoulli", ebb.ErrIndex, func(s ebb.Scope) { s.Bernoulli(g, 1.5) }},
		{"Bernoulli", ebb.ErrIndex, func(s ebb.Scope) { s.Bernoulli(g, nan) }},

		// Types, and values that a type cannot hold.
		{"Zeros", ebb.ErrDType, func(s ebb.Scope) { s.Zeros(0) }},
		{"Ones", ebb.ErrDType, func(s ebb.Scope) { s.Ones(99) }},
		{"Eye", ebb.ErrDType, func(s ebb.Scope) { s.Eye(0, 2) }},
		{"Cast", ebb.ErrDType, func(s ebb.Scope) { s.Cast(m, 0) }},
		{"Cast", ebb.ErrDType, func(s ebb.Scope) { s.Cast(m, 99) }},
		{"OneHot", ebb.ErrDType, func(s ebb.Scope) { s.OneHot(0, zeros, 2) }},
		{"OneHot", ebb.ErrDType, func(s ebb.Scope) { s.OneHot(f32, m, 2) }},
		{"Full", ebb.ErrDType, func(s ebb.Scope) { s.Full(ebb.Int8, 128) }},
		{"Full", ebb.ErrDType, func(s ebb.Scope) { s.Full(ebb.Uint8, -1) }},
		{"Full", ebb.ErrDType, func(s ebb.Scope) { s.Full(ebb.Int64, nan) }},
		{"FullLike", ebb.ErrDType, func(s ebb.Scope) { s.FullLike(twos, inf) }},
		{"Fill", ebb.ErrDType, func(s ebb.Scope) { s.Fill(twos, 1e30) }},
		{"Pad", ebb.ErrDType, func(s ebb.Scope) { s.Pad(twos, 0, 1, 1, nan) }},
		{"MaskedFill", ebb.ErrDType, func(s ebb.Scope) { s.MaskedFill(twos, flags, inf) }},
		{"Arange", ebb.ErrDType, func(s ebb.Scope) { s.Arange(ebb.Int8, 0, 200, 1) }},
		{"Linspace", ebb.ErrDType, func(s ebb.Scope) { s.Linspace(ebb.Uint8, 0, 300, 4) }},
		{"Scale", ebb.ErrDType, func(s ebb.Scope) { s.Scale(twos, 0.5) }},
		{"AddScalar", ebb.ErrDType, func(s ebb.Scope) { s.AddScalar(twos, nan) }},
		{"Clamp", ebb.ErrDType, func(s ebb.Scope) { s.Clamp(twos, 0.5, 3) }},
		{"RandInt", ebb.ErrDType, func(s ebb.Scope) { s.RandInt(g, ebb.Int8, 0, 129) }},
		{"Attention", ebb.ErrDType, func(s ebb.Scope) { s.Attention(m, m, m, ebb.AttentionOptions{Mask: twos}) }},

		// A nil generator has no sentinel.
		{"Uniform", nil, func(s ebb.Scope) { s.Uniform(nil, f32, 0, 1) }},
		{"Normal", nil, func(s ebb.Scope) { s.Normal(nil, f32, 0, 1) }},
		{"RandInt", nil, func(s ebb.Scope) { s.RandInt(nil, ebb.Int32, 0, 2) }},
		{"Bernoulli", nil, func(s ebb.Scope) { s.Bernoulli(nil, 0.5) }},
		{"Permutation", nil, func(s ebb.Scope) { s.Permutation(nil, 3) }},
		{"Categorical", nil, func(s ebb.Scope) { s.Categorical(nil, m) }},
	}
}
