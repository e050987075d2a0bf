package conformance

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
)

// checkPrograms compares the gradients of random programs with finite differences.
// One operation alone cannot show a fault in how gradients are shared and summed.
func checkPrograms(t *testing.T, engine ebb.Engine, few bool) {
	count, points := 400, 0
	if few {
		count = 30
	}
	for seed := range count {
		p := randomProgram(uint64(seed))
		// Of every eleven programs, one has its second derivative checked and one its third.
		for range seed%11 - 8 {
			p = p.derivative()
		}
		n, err := p.checkDifferences(engine)
		if points += n; err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
	if points < 10*count {
		t.Errorf("only %d points of %d programs were smooth", points, count)
	}
}

func randomProgram(seed uint64) program {
	r := rand.New(rand.NewPCG(seed, 0))
	p := program{eager: seed%3 == 1, checkpoint: seed%4 == 1, cotangents: []*array{float64Array([]float64{1}, nil)}}
	for _, shape := range [][]int{{2, 3, 2}, {3, 3}, {1 + r.IntN(3)}} {
		values := make([]float64, product(shape))
		for i := range values {
			values[i] = r.NormFloat64()
		}
		p.inputs = append(p.inputs, float64Array(values, shape))
	}
	p.run = func(s ebb.Scope, inputs []ebb.Tensor) []ebb.Tensor {
		// Each run makes the same choices, since they depend on shapes alone.
		w := writer{rand.New(rand.NewPCG(seed, 1)), slices.Clone(inputs)}
		w.extend(s, 14)
		loss := s.Zeros(ebb.Float64)
		for _, t := range []ebb.Tensor{w.last(), w.pick(), w.pick()} {
			weights := s.Normal(ebb.NewGenerator(w.Uint64()), ebb.Float64, 0, 1, t.Shape()...)
			loss = s.Add(loss, s.Sum(s.Mul(s.Sin(t), weights)))
		}
		return []ebb.Tensor{loss}
	}
	return p
}

// A writer makes up a program as it runs. Any value so far may be used again.
type writer struct {
	*rand.Rand
	values []ebb.Tensor
}

func (w *writer) last() ebb.Tensor { return w.values[len(w.values)-1] }

func (w *writer) pick() ebb.Tensor { return w.values[w.IntN(len(w.values))] }

func (w *writer) extend(s ebb.Scope, steps int) {
	for range steps {
		t := w.last()
		if w.IntN(3) == 0 {
			t = w.pick()
		}
		if t.Rank() == 0 || t.Rank() > 4 || t.Len() > 64 {
			t = s.Unsqueeze(s.Mean(t), 0)
		}
		switch choice := w.IntN(15); {
		case choice < 7:
			t = w.view(s, t)
		case choice < 14:
			t = w.compute(s, t)
		default:
			t = s.Checkpoint(func(s ebb.Scope) ebb.Tensor {
				inner := writer{w.Rand, append(slices.Clone(w.values), t)}
				inner.extend(s, 3)
				return inner.last()
			})
		}
		w.values = append(w.values, t)
	}
}

func (w *writer) view(s ebb.Scope, t ebb.Tensor) ebb.Tensor {
	axis := w.IntN(t.Rank())
	size := t.Dim(axis)
	start := w.IntN(size)
	switch w.IntN(9) {
	case 0:
		return s.Transpose(t, w.Perm(t.Rank())...)
	case 1:
		return s.Reshape(t, size, -1)
	case 2:
		return s.Slice(t, axis, start, start+1+w.IntN(size-start))
	case 3:
		return s.SliceStep(t, axis, start/2, size, 2)
	case 4:
		return s.Select(t, axis, start)
	case 5:
		return s.BroadcastTo(s.Unsqueeze(t, axis), slices.Insert(t.Shape(), axis, 2)...)
	case 6:
		return s.Diagonal(s.Reshape(t, -1, size))
	case 7:
		return s.Squeeze(t)
	}
	return s.Share(t)
}

// partner returns some value with the shape of t, which may be t itself.
func (w *writer) partner(t ebb.Tensor) ebb.Tensor {
	others := slices.DeleteFunc(slices.Clone(w.values), func(u ebb.Tensor) bool { return !slices.Equal(u.Shape(), t.Shape()) })
	return append(others, t)[w.IntN(len(others)+1)]
}

func (w *writer) compute(s ebb.Scope, t ebb.Tensor) ebb.Tensor {
	axis, u := w.IntN(t.Rank()), w.partner(t)
	switch w.IntN(14) {
	case 0:
		return s.Add(t, u)
	case 1:
		return s.Sub(t, s.Mean(w.pick()))
	case 2:
		return s.Mul(s.Tanh(t), u)
	case 3:
		return s.Div(t, s.AddScalar(s.Square(u), 1))
	case 4:
		return s.Tanh(s.MatMul(t, s.SwapAxes(u, -1, max(t.Rank()-2, 0))))
	case 5:
		return s.Concat(axis, t, u)
	case 6:
		return s.Sum(t, axis)
	case 7:
		return s.Softmax(t, axis)
	case 8:
		return s.Take(t, axis, s.RandInt(ebb.NewGenerator(w.Uint64()), ebb.Int64, 0, int64(t.Dim(axis)), 3))
	case 9:
		return s.Where(s.Bernoulli(ebb.NewGenerator(w.Uint64()), 0.5, t.Shape()...), t, u)
	case 10:
		return s.Roll(s.CumSum(t, axis), axis, 1)
	case 11:
		return s.LayerNorm(t, ebb.Tensor{}, ebb.Tensor{}, 0.5)
	case 12:
		dst := s.ZerosLike(t)
		s.Into(dst, func(s ebb.Scope) ebb.Tensor { return s.Add(s.Sin(t), u) })
		return dst
	}
	return s.Gelu(t)
}
