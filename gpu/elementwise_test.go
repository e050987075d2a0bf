package gpu_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/gputest"
	"github.com/ebbml/ebb/internal/test/testkit"
)

type (
	unaryFunction  = func(ebb.Scope, ebb.Tensor) ebb.Tensor
	binaryFunction = func(ebb.Scope, ebb.Tensor, ebb.Tensor) ebb.Tensor
)

// everyMagnitude has float32 of all sizes, and more of those that functions usually get.
func everyMagnitude(s ebb.Scope, seed uint64) ebb.Tensor {
	const n = 8191
	return s.Concat(0, anyBits(s, seed, ebb.Float32, n), bellValues(s, seed, 1, n), bellValues(s, seed+10, 30, n))
}

func TestFunctionsHoldAtEveryMagnitude(t *testing.T) {
	w := newComparison(t)
	// inFloat64 makes the CPU's result the nearest float32 to the true one.
	inFloat64 := func(s ebb.Scope, f binaryFunction) ebb.Tensor {
		x, y := everyMagnitude(s, 1), everyMagnitude(s, 2)
		if s.Device() == ebb.CPU() {
			x, y = s.Cast(x, ebb.Float64), s.Cast(y, ebb.Float64)
		}
		return s.Cast(f(s, x, y), ebb.Float32)
	}
	for name, f := range map[string]unaryFunction{
		"Exp": ebb.Scope.Exp, "Expm1": ebb.Scope.Expm1, "Log": ebb.Scope.Log, "Log1p": ebb.Scope.Log1p, "Rsqrt": ebb.Scope.Rsqrt,
		"Sin": ebb.Scope.Sin, "Cos": ebb.Scope.Cos, "Tan": ebb.Scope.Tan, "Tanh": ebb.Scope.Tanh, "Erf": ebb.Scope.Erf,
		"Sigmoid": ebb.Scope.Sigmoid, "Silu": ebb.Scope.Silu, "Softplus": ebb.Scope.Softplus, "Gelu": ebb.Scope.Gelu, "GeluTanh": ebb.Scope.GeluTanh,
	} {
		floor := map[string]float64{"Gelu": 0x1p-4, "GeluTanh": 0x1p-4}[name]
		w.check(name, withinEpsilons(4, floor), func(s ebb.Scope) ebb.Tensor {
			return inFloat64(s, func(s ebb.Scope, x, _ ebb.Tensor) ebb.Tensor { return f(s, x) })
		})
	}
	w.check("Atan2", withinEpsilons(4, 0), func(s ebb.Scope) ebb.Tensor { return inFloat64(s, ebb.Scope.Atan2) })
	w.check("Div", withinEpsilons(1, 0), func(s ebb.Scope) ebb.Tensor { return inFloat64(s, ebb.Scope.Div) })
	w.check("Sqrt", withinEpsilons(1, 0), func(s ebb.Scope) ebb.Tensor { return s.Sqrt(everyMagnitude(s, 1)) })
	w.check("Pow", withinEpsilons(1, 0), func(s ebb.Scope) ebb.Tensor { return inFloat64(s, ebb.Scope.Pow) })
	w.check("Pow near 1", withinEpsilons(1, 0), func(s ebb.Scope) ebb.Tensor {
		return s.Pow(s.AddScalar(bellValues(s, 1, 1e-6, 999), 1), bellValues(s, 2, 3e7, 999))
	})
}

func TestWholeResultsAreExact(t *testing.T) {
	w := newComparison(t)
	count := func(s ebb.Scope, from, to float64, shape ...int) ebb.Tensor {
		return s.Reshape(s.Arange(ebb.Float32, from, to, 1), shape...)
	}
	w.check("Pow", nil, func(s ebb.Scope) ebb.Tensor { return s.Pow(count(s, -10, 11, -1, 1), count(s, 0, 8, -1)) })
	w.check("Sqrt", nil, func(s ebb.Scope) ebb.Tensor { return s.Sqrt(s.Square(count(s, 0, 4096, -1))) })
	w.check("Div", nil, func(s ebb.Scope) ebb.Tensor {
		divisors := count(s, 1, 200, -1)
		return s.Div(s.Mul(count(s, -50, 50, -1, 1), divisors), divisors)
	})
}

func TestExactOperationsGiveTheBitsOfTheCPU(t *testing.T) {
	w := newComparison(t)
	for _, dt := range []ebb.DType{ebb.Float32, ebb.BFloat16, ebb.Int8, ebb.Int64} {
		for name, f := range map[string]binaryFunction{
			"Add": ebb.Scope.Add, "Sub": ebb.Scope.Sub, "Mul": ebb.Scope.Mul, "Maximum": ebb.Scope.Maximum, "Minimum": ebb.Scope.Minimum,
			"Less": ebb.Scope.Less, "NotEqual": ebb.Scope.NotEqual,
			"Floor": func(s ebb.Scope, x, _ ebb.Tensor) ebb.Tensor { return s.Floor(x) },
			"Round": func(s ebb.Scope, x, _ ebb.Tensor) ebb.Tensor { return s.Round(x) },
			"Sign":  func(s ebb.Scope, x, _ ebb.Tensor) ebb.Tensor { return s.Sign(x) },
			"Relu":  func(s ebb.Scope, x, _ ebb.Tensor) ebb.Tensor { return s.Relu(x) },
		} {
			w.check(name, nil, func(s ebb.Scope) ebb.Tensor { return f(s, anyBits(s, 1, dt, 4099), anyBits(s, 2, dt, 4099)) })
		}
		w.check("Mod", anyZero, func(s ebb.Scope) ebb.Tensor {
			y := anyBits(s, 2, dt, 4099)
			return s.Mod(anyBits(s, 1, dt, 4099), s.MaskedFill(y, s.EqualScalar(y, 0), 3))
		})
	}
}

// A randomChain is a program in which each step may read the inputs and any earlier step.
func randomChain(s ebb.Scope, seed uint64, dt ebb.DType) ebb.Tensor {
	r, rows, cols := rand.New(rand.NewPCG(seed, 2)), 19, 60+int(seed%4)
	input := func(shape ...int) ebb.Tensor {
		if dt.IsFloat() {
			return s.Cast(bellValues(s, r.Uint64(), 1, shape...), dt)
		}
		return anyBits(s, r.Uint64(), dt, shape...)
	}
	inputs := []ebb.Tensor{input(rows, cols), s.Transpose(input(cols, rows)), s.Slice(input(rows, cols+1), 1, 1, cols+1), input(cols), input(rows, 1)}
	unary := []unaryFunction{ebb.Scope.Neg, ebb.Scope.Abs, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Scale(x, 3) }}
	binary := []binaryFunction{ebb.Scope.Add, ebb.Scope.Mul, ebb.Scope.Sub, ebb.Scope.Add, ebb.Scope.Maximum}
	if dt.IsFloat() {
		unary, binary = append(unary, ebb.Scope.Tanh, ebb.Scope.Silu), append(binary, ebb.Scope.Div)
	}
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		steps := []ebb.Tensor{s.Mul(inputs[0], inputs[r.IntN(len(inputs))])}
		for range 1 + r.IntN(20) {
			x, y := steps[len(steps)-1], steps[r.IntN(len(steps))]
			switch r.IntN(4) {
			case 0:
				steps = append(steps, unary[r.IntN(len(unary))](s, y))
			case 1:
				steps = append(steps, binary[r.IntN(len(binary))](s, inputs[r.IntN(len(inputs))], x))
			default:
				steps = append(steps, binary[r.IntN(len(binary))](s, x, y))
			}
		}
		return steps[len(steps)-1]
	})
}

func TestChainsGiveTheBitsOfSingleOperations(t *testing.T) {
	w := newComparison(t)
	scopes := []ebb.Scope{w.gpu, w.gpu.Child(ebb.Eager())}
	for _, dt := range []ebb.DType{ebb.Float32, ebb.Float16, ebb.BFloat16, ebb.Int8, ebb.Int64} {
		var dispatches [2]int64
		for seed := range uint64(30) {
			var results [2]ebb.Tensor
			for i, s := range scopes {
				before := w.dispatches()
				results[i] = s.Tidy(func(s ebb.Scope) ebb.Tensor { return randomChain(s, seed, dt) })
				dispatches[i] += w.dispatches() - before
			}
			w.wantClose(fmt.Sprint("seed ", seed), nil, results[0], results[1])
		}
		if 2*dispatches[0] > dispatches[1] {
			t.Errorf("%v: the chains took %d dispatches, and single operations %d", dt, dispatches[0], dispatches[1])
		}
	}
}

func TestChainsTakeOneDispatchForSixteenOperations(t *testing.T) {
	d, s := gputest.Device(t), gputest.Scope(t)
	x := ebb.FromSlice(s, []float32{1, 2, 3, 4, 5}, 5)
	for name, c := range map[string]struct {
		f          func(ebb.Scope) ebb.Tensor
		dispatches int64
		times      float32
	}{
		"50 adds": {func(s ebb.Scope) ebb.Tensor {
			total := x
			for range 50 {
				total = s.Add(total, x)
			}
			return total
		}, 4, 51},
		"8 values that are live at once": {func(s ebb.Scope) ebb.Tensor {
			var terms []ebb.Tensor
			for i := range 8 {
				terms = append(terms, s.Scale(x, float64(int(1)<<i)))
			}
			total := terms[0]
			for _, term := range terms[1:] {
				total = s.Add(term, total)
			}
			return total
		}, 1, 255},
	} {
		before := d.Counters().Dispatches
		testkit.WantValues(t, s.Tidy(c.f), c.times, 2*c.times, 3*c.times, 4*c.times, 5*c.times)
		if got := d.Counters().Dispatches - before; got != c.dispatches {
			t.Errorf("%s took %d dispatches, want %d", name, got, c.dispatches)
		}
	}
}

func TestChainsLeaveFloat64ToTheCPU(t *testing.T) {
	s := gputest.Scope(t)
	x := ebb.FromSlice(s, []float64{1, 0x1p-40}, 2)
	testkit.WantValues(t, s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Neg(s.AddScalar(x, 1)) }), -2, -1-0x1p-40)
}

func TestUpdatesFollowTheCPU(t *testing.T) {
	w := newComparison(t)
	type update = func(s ebb.Scope, weight, gradient, m, v ebb.Tensor, step int)
	sgd := func(o ebb.SGDOptions) update {
		return func(s ebb.Scope, weight, gradient, m, _ ebb.Tensor, _ int) {
			if o.Momentum == 0 {
				m = ebb.Tensor{}
			}
			s.SGDUpdate(weight, gradient, m, o)
		}
	}
	adam := func(decoupled bool) update {
		return func(s ebb.Scope, weight, gradient, m, v ebb.Tensor, step int) {
			s.AdamUpdate(weight, gradient, m, v, ebb.AdamOptions{LR: 0.1, Beta1: 0.9, Beta2: 0.99999, Epsilon: 1e-8, WeightDecay: 0.125, Decoupled: decoupled, Step: step})
		}
	}
	for name, f := range map[string]update{
		"SGD":      sgd(ebb.SGDOptions{LR: 0.1, WeightDecay: 0.1}),
		"momentum": sgd(ebb.SGDOptions{LR: 0.1, Momentum: 0.9, Dampening: 0.2}),
		"Nesterov": sgd(ebb.SGDOptions{LR: 0.1, Momentum: 0.9, Nesterov: true}),
		"Adam":     adam(false),
		"AdamW":    adam(true),
	} {
		for _, strided := range []bool{false, true} {
			w.check(fmt.Sprint(name, ", strided ", strided), withinEpsilons(16, 1), func(s ebb.Scope) ebb.Tensor {
				weight, m, v := bellValues(s, 0, 1, 37, 37), s.Zeros(ebb.Float32, 37, 37), s.Zeros(ebb.Float32, 37, 37)
				if strided {
					weight = s.Transpose(weight)
				}
				for step := 1; step <= 3; step++ {
					f(s, weight, bellValues(s, uint64(step), 1, 37, 37), m, v, step)
				}
				return s.Concat(0, weight, m, s.Scale(v, 1e5))
			})
		}
	}
}
