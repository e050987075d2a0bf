package cpu

import (
	"math/rand/v2"
	"testing"

	"github.com/ebbml/ebb/internal/op"
)

// BenchmarkKernels holds the cases that reference/vec_speed.py times beside PyTorch.
func BenchmarkKernels(b *testing.B) {
	const vocabulary = 50257
	r := rand.New(rand.NewPCG(1, 1))
	normal := func(d op.DType, shape ...int) tensor {
		return dense(d, shape...).fill(func(int) float64 { return r.NormFloat64() })
	}
	positions := func(n, below int) tensor {
		return dense(op.Int64, n).fill(func(int) float64 { return float64(r.IntN(below)) })
	}
	into := func(d op.DType, shape ...int) *tensor { x := dense(d, shape...); return &x }
	var (
		f32                = op.Float32
		small, row, logits = normal(f32, 16), normal(f32, 768), normal(f32, vocabulary)
		x, y, halves       = normal(f32, 512, 768), normal(f32, 512, 768), normal(op.Float16, 512, 768)
		square, cache      = normal(f32, 1024, 1024), normal(f32, 256, 4, 12, 64)
		points, mask       = normal(f32, 100000, 3), apply(b, op.Less, op.Args{}, x, y)
		columns            = square
	)
	columns.Shape[1] = 768
	var none op.Args
	in := func(in ...tensor) []tensor { return in }
	for _, c := range []struct {
		name string
		code op.Code
		args op.Args
		out  *tensor
		in   []tensor
	}{
		{"add16", op.Add, none, nil, in(small, small)},
		{"add", op.Add, none, nil, in(x, y)},
		{"addHalves", op.Add, none, nil, in(halves, halves)},
		{"addBias", op.Add, none, nil, in(x, row)},
		{"addColumn", op.Add, none, nil, in(x, normal(f32, 512, 1))},
		{"addShortRows", op.Add, none, nil, in(points, normal(f32, 3))},
		{"addTransposed", op.Add, none, nil, in(square, square.transposed())},
		{"less", op.Less, none, nil, in(x, y)},
		{"where", op.Where, none, nil, in(mask, x, y)},
		{"neg", op.Neg, none, nil, in(x)},
		{"exp", op.Exp, none, nil, in(x)},
		{"tanh", op.Tanh, none, nil, in(x)},
		{"gelu", op.Gelu, none, nil, in(x)},
		{"geluTanh", op.GeluTanh, none, nil, in(x)},
		{"erf", op.Erf, none, nil, in(x)},
		{"sin", op.Sin, none, nil, in(x)},
		{"fill", op.Fill, op.Scalar(1), into(f32, 512, 768), nil},
		{"normal", op.Normal, op.Pack(op.NormalArgs{Std: 1}), into(f32, 512, 768), nil},
		{"copyTransposed", op.Copy, none, into(f32, 1024, 1024), in(square.transposed())},
		{"copyRows", op.Copy, none, into(f32, 1024, 768), in(columns)},
		{"copyHeads", op.Copy, none, into(f32, 4, 12, 256, 64), in(cache.transposed(1, 2, 0, 3))},
		{"castToHalf", op.Copy, none, into(op.Float16, 512, 768), in(x)},
		{"castToInt", op.Copy, none, into(op.Int32, 512, 768), in(x)},
		{"castFromBool", op.Copy, none, into(f32, 512, 768), in(mask)},
		{"takeRows", op.Take, op.Along(0), nil, in(x, positions(512, 512))},
		{"takeBeams", op.Take, op.Along(1), nil, in(cache, positions(4, 4))},
		{"takeElements", op.Take, op.Along(0), nil, in(logits, positions(vocabulary, vocabulary))},
		{"argMax", op.ArgMax, reducing(1), nil, in(logits)},
		{"softmax", op.Softmax, op.Along(0), nil, in(logits)},
		{"logSoftmax", op.LogSoftmax, op.Along(0), nil, in(logits)},
		{"topK", op.TopK, op.Pack(op.SortArgs{Count: 50, Descending: true}), nil, in(logits)},
		{"sort", op.Sort, op.Pack(op.SortArgs{Descending: true}), nil, in(logits)},
		{"cumSum", op.CumSum, op.Along(0), nil, in(logits)},
		{"softmaxRows", op.Softmax, op.Along(3), nil, in(cache)},
		{"softmaxOuter", op.Softmax, op.Along(0), nil, in(x)},
		{"layerNormRow", op.LayerNorm, op.Pack(op.NormArgs{Epsilon: 1e-5}), nil, in(row, row, row)},
		{"layerNorm", op.LayerNorm, op.Pack(op.NormArgs{Epsilon: 1e-5}), nil, in(x, row, row)},
		{"sum", op.Sum, reducing(3), nil, in(x)},
		{"sumInner", op.Sum, reducing(2), nil, in(x)},
		{"sumOuter", op.Sum, reducing(1), nil, in(x)},
		{"sumShortRows", op.Sum, reducing(2), nil, in(points)},
		{"sumFewColumns", op.Sum, reducing(1), nil, in(points)},
		{"maxInner", op.Max, reducing(2), nil, in(x)},
		{"maxOuter", op.Max, reducing(1), nil, in(x)},
		{"varOuter", op.Var, op.Pack(op.ReduceArgs{Axes: 1, Correction: 1}), nil, in(x)},
		{"any", op.Any, reducing(3), nil, in(mask)},
	} {
		b.Run(c.name, func(b *testing.B) {
			call := prepare(b, c.code, c.args, c.out, c.in...)
			call.host.clean = true
			for b.Loop() {
				call.host.lent = 0
				if err := (Engine{}).Run(&call.Call); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
