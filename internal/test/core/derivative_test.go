package core_test

import (
	"context"
	"errors"
	"math"
	"sync"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/test/testalloc"
)

type unary = func(ebb.Scope, ebb.Tensor) ebb.Tensor

// slope returns the derivative of a function that works element by element.
func slope(f unary) unary {
	return func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
		return s.Gradient(x, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Sum(f(s, x)) })
	}
}

func cube(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Mul(s.Square(x), x) }

func TestGradientNestsToAnyDepth(t *testing.T) {
	bothModes(t, func(t *testing.T, s ebb.Scope) {
		x, f := vector(s, 0, 2), func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Mul(cube(s, x), s.Square(x)) }
		for _, want := range [][]float32{{0, 80}, {0, 160}, {0, 240}, {0, 240}, {120, 120}, {0, 0}, {0, 0}} {
			f = slope(f)
			before := holdings(s.Stats())
			g := f(s, x)
			wantValues(t, g, want...)
			g.Release()
			equal(t, "holdings", holdings(s.Stats()), before)
		}
	})
}

func TestGradientKeepsItsVariablesApart(t *testing.T) {
	s := newScope(t)
	// d/dx (x · d/dy (x + y)) is 1, and 2 if the two are confused.
	inner := func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
		return s.Mul(x, s.Gradient(x, func(s ebb.Scope, y ebb.Tensor) ebb.Tensor { return s.Add(x, y) }))
	}
	w := vector(s, 3).RequireGrad()
	wantValues(t, s.Gradient(w, inner), 1)
	wantValues(t, w.Grad(), 0)
	must(t, s.Backward(func(s ebb.Scope) ebb.Tensor { return inner(s, w) }).Err())
	wantValues(t, w.Grad(), 1)

	both := s.Gradients([]ebb.Tensor{w, w}, func(s ebb.Scope, xs []ebb.Tensor) ebb.Tensor { return s.Mul(xs[0], cube(s, xs[1])) })
	wantValues(t, both[0], 27)
	wantValues(t, both[1], 81)
}

func TestGradientsAreDenseAndUnshared(t *testing.T) {
	s := newScope(t)
	x := vector(s, 1, 2)
	gs := s.Gradients([]ebb.Tensor{x, x, x}, func(s ebb.Scope, xs []ebb.Tensor) ebb.Tensor { return s.Sum(s.Add(xs[0], xs[1])) })
	s.Fill(gs[0], 5)
	wantValues(t, gs[0], 5, 5)
	wantValues(t, gs[1], 1, 1)
	wantValues(t, gs[2], 0, 0)
	equal(t, "gradients of nothing", len(s.Gradients(nil, func(s ebb.Scope, _ []ebb.Tensor) ebb.Tensor { return s.Sum(x) })), 0)
	must(t, s.Err())
}

func TestGradientInsideBackward(t *testing.T) {
	identity := func(s ebb.Scope, f func(ebb.Scope) ebb.Tensor) ebb.Tensor { return f(s) }
	type wrap = func(ebb.Scope, func(ebb.Scope) ebb.Tensor) ebb.Tensor
	wraps := []wrap{identity, ebb.Scope.Tidy, ebb.Scope.Checkpoint}
	bothModes(t, func(t *testing.T, s ebb.Scope) {
		x, w := vector(s, 1, 2), vector(s, 2, 3).RequireGrad()
		early := s.Slice(w, 0, 0, 2)
		for _, around := range wraps {
			for _, within := range wraps {
				s.ZeroGrad(w)
				// The inner function is w³x², so the loss is the sum of 2w³x.
				loss := s.Backward(func(s ebb.Scope) ebb.Tensor {
					return around(s, func(s ebb.Scope) ebb.Tensor {
						outer := s.Scale(w, 1)
						return s.Sum(s.Gradient(x, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
							return within(s, func(s ebb.Scope) ebb.Tensor {
								y := s.Square(x)
								for i, s := range s.Steps(3, &y) {
									y = s.Mul(y, []ebb.Tensor{w, outer, early}[i])
								}
								return s.Sum(y)
							})
						}))
					})
				})
				wantValues(t, loss, 124)
				wantValues(t, w.Grad(), 24, 108)
				must(t, w.GradErr())
			}
		}
	})
}

func TestGradientOnGoroutinesOfOneBackward(t *testing.T) {
	s := newScope(t)
	x, w := vector(s, 1, 2), vector(s, 2, 3).RequireGrad()
	must(t, s.Backward(func(s ebb.Scope) ebb.Tensor {
		var parts [8]ebb.Tensor
		var group sync.WaitGroup
		for i := range parts {
			group.Go(func() {
				parts[i] = slope(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
					return s.Checkpoint(func(s ebb.Scope) ebb.Tensor { return s.Mul(slope(cube)(s, x), w) })
				})(s, x)
			})
		}
		group.Wait()
		return s.Sum(s.Stack(0, parts[:]...))
	}).Err())
	wantValues(t, w.Grad(), 48, 96)
}

func TestGradientKeepsNoMoreThanBackward(t *testing.T) {
	root := newScope(t)
	x := ones(root, MiB)
	w := root.Ones(ebb.Float32).RequireGrad()
	w.Grad()
	peak := func(f func(ebb.Scope) ebb.Tensor) int64 {
		s := root.Child()
		defer s.Close()
		must(t, f(s).Err())
		return s.Stats().PeakBytes / MiB
	}
	deep := func(f unary) unary {
		return slope(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return chain(s, x, 20, f) })
	}
	scaled := deep(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Mul(x, w) })
	equal(t, "MiB when only a parameter's gradient needs values", peak(func(s ebb.Scope) ebb.Tensor { return scaled(s, x) }), 1)
	equal(t, "MiB when results are saved", peak(func(s ebb.Scope) ebb.Tensor { return deep(ebb.Scope.Tanh)(s, x) }), 20)

	// These gradients depend on no parameter, so Backward keeps nothing of them.
	got := peak(func(s ebb.Scope) ebb.Tensor {
		return s.Backward(func(s ebb.Scope) ebb.Tensor {
			y := x
			for _, s := range s.Steps(10, &y) {
				y = s.Sub(y, deep(ebb.Scope.Tanh)(s, y))
				must(t, y.Err())
			}
			return s.Mul(s.Sum(y), w)
		})
	})
	if got > 24 {
		t.Errorf("ten gradients inside Backward took %d MiB", got)
	}
}

func TestGradientOfManySlicesTakesLinearMemory(t *testing.T) {
	s := newScope(t)
	x := s.Ones(ebb.Float32, 256, KiB)
	g := slope(slope(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
		total := s.Zeros(ebb.Float32)
		for i := range 256 {
			total = s.Add(total, s.Sum(cube(s, s.Select(x, 0, i))))
		}
		return total
	}))(s, x)
	wantAll(t, g, 6)
	if stats := s.Stats(); stats.PeakBytes > 8*MiB || stats.CopiedBytes > 8*MiB {
		t.Errorf("a tensor of 1 MiB took %+v", stats)
	}
}

func TestJacobianRunsItsFunctionOnce(t *testing.T) {
	bothModes(t, func(t *testing.T, s ebb.Scope) {
		x, w, calls := vector(s, 1, 2, 3), vector(s, 2).RequireGrad(), 0
		f := func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
			calls++
			return s.Checkpoint(func(s ebb.Scope) ebb.Tensor { return s.Mul(s.Mul(s.Slice(x, 0, 0, 2), w), s.Slice(x, 0, 1, 3)) })
		}
		j := s.Jacobian(x, f)
		wantValues(t, j, 4, 2, 0, 0, 6, 4)
		equal(t, "rows", j.Dim(0), 2)
		equal(t, "calls", calls, 1)
		must(t, s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Jacobian(x, f)) }).Err())
		wantValues(t, w.Grad(), 8)
		equal(t, "columns of no rows", s.Jacobian(x, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Slice(x, 0, 0, 0) }).Dim(1), 3)
	})
}

func TestSecondDerivativesAtAwkwardPoints(t *testing.T) {
	s := newScope(t)
	hessian := func(x ebb.Tensor, f unary) ebb.Tensor {
		return s.Jacobian(x, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Gradient(x, f) })
	}
	wantValues(t, hessian(vector(s, 0, 0, 5), func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Prod(x) }), 0, 5, 0, 5, 0, 0, 0, 0, 0)
	wantValues(t, hessian(vector(s, 1000), func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Elu(x, 1) }), 0)
	wantValues(t, hessian(vector(s, 1, 0), func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Pow(s.Select(x, 0, 0), s.Select(x, 0, 1)) }), 0, 1, 1, 0)
	hidden := s.Full(ebb.Float32, math.Inf(-1), 1, 2)
	wantValues(t, hessian(vector(s, 1, 2), func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
		keys := s.Unsqueeze(x, 1)
		return s.Attention(s.Slice(keys, 0, 0, 1), keys, keys, ebb.AttentionOptions{Mask: hidden})
	}), 0, 0, 0, 0)
	// Products with narrow weights exist only in Float32, which finite differences do not suit.
	weights := s.Cast(ebb.FromSlice(s, []float32{1, 2}, 2, 1), ebb.Float16)
	wantValues(t, hessian(vector(s, 3, 4), func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Square(s.MixedMatMul(x, weights)) }), 2, 4, 4, 8)
	blocks := s.EncodeBlocks(s.Full(ebb.Float32, 127, 1, 32), ebb.Q8_0)
	wantAll(t, hessian(s.Ones(ebb.Float32, 32), func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Square(s.BlockMatMul(x, blocks, ebb.Q8_0)) }), 2*127*127)
}

func TestSecondDerivativeOfAFunction(t *testing.T) {
	root := newScope(t)
	three := root.Full(ebb.Float32, 3)
	var kept ebb.Tensor
	cubeInGo := func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
		v, _ := ebb.Item[float32](in[0])
		kept = root.Adopt(vector(s, 3*v*v))
		return vector(s, v*v*v)
	}
	square := &ebb.Function{Name: "square", Forward: func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
		v, _ := ebb.Item[float32](in[0])
		return vector(s, v*v)
	}, Backward: func(s ebb.Scope, in []ebb.Tensor, _, g ebb.Tensor) []ebb.Tensor {
		return []ebb.Tensor{s.Mul(s.Add(in[0], in[0]), g)}
	}}
	for name, c := range map[string]struct {
		works bool
		slope func(s ebb.Scope, x, y ebb.Tensor) ebb.Tensor
	}{
		"operations":       {true, func(s ebb.Scope, x, _ ebb.Tensor) ebb.Tensor { return s.Mul(s.Square(x), s.FullLike(x, 3)) }},
		"its output":       {true, func(s ebb.Scope, x, y ebb.Tensor) ebb.Tensor { return s.Div(s.Scale(y, 3), x) }},
		"another Function": {true, func(s ebb.Scope, x, _ ebb.Tensor) ebb.Tensor { return s.Scale(s.Apply(square, x), 3) }},
		"Gradient":         {true, func(s ebb.Scope, x, _ ebb.Tensor) ebb.Tensor { return s.Gradient(x, cube) }},
		"a constant":       {true, func(s ebb.Scope, x, _ ebb.Tensor) ebb.Tensor { return s.Mul(s.Square(x), s.StopGradient(three)) }},
		"a Formula": {true, func(s ebb.Scope, x, _ ebb.Tensor) ebb.Tensor {
			return s.Formula("triple", func(s ebb.Scope) ebb.Tensor { return s.Mul(s.Square(x), vector(s, 3)) })
		}},
		"a tensor from Forward": {false, func(ebb.Scope, ebb.Tensor, ebb.Tensor) ebb.Tensor { return kept }},
		"Go": {false, func(s ebb.Scope, x, _ ebb.Tensor) ebb.Tensor {
			v, _ := ebb.Item[float32](x)
			return s.FullLike(x, float64(3*v*v))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := root.Child()
			defer s.Close()
			fn := &ebb.Function{Name: "cube", Forward: cubeInGo, Backward: func(s ebb.Scope, in []ebb.Tensor, y, g ebb.Tensor) []ebb.Tensor {
				return []ebb.Tensor{s.Mul(c.slope(s, in[0], y), g)}
			}}
			f := func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Apply(fn, x) }
			x, w := vector(s, 2), vector(s, 1).RequireGrad()
			wantValues(t, slope(f)(s, x), 12)
			// The gradient is a constant here, so it need not be differentiable.
			must(t, s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Mul(slope(f)(s, x), w) }).Err())
			wantValues(t, w.Grad(), 12)
			if second := slope(slope(f))(s, x); c.works {
				wantValues(t, second, 12)
				wantValues(t, slope(slope(slope(f)))(s, x), 6)
			} else {
				wantError(t, second.Err(), ebb.ErrNoGradient, "Apply cube", "no second derivative")
				wantError(t, s.Backward(func(s ebb.Scope) ebb.Tensor { return slope(f)(s, s.Mul(x, w)) }).Err(), ebb.ErrNoGradient, "no second derivative")
			}
		})
	}
}

func TestGradientInTheForwardOfAFunction(t *testing.T) {
	s := newScope(t)
	w := vector(s, 2).RequireGrad()
	fn := &ebb.Function{
		Forward: func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.Gradient(in[0], cube) },
		Backward: func(s ebb.Scope, in []ebb.Tensor, _, g ebb.Tensor) []ebb.Tensor {
			return []ebb.Tensor{s.Mul(slope(slope(cube))(s, in[0]), g)}
		},
	}
	wantValues(t, s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Apply(fn, s.Scale(w, 2)) }), 48)
	wantValues(t, w.Grad(), 48)
}

func TestGradientErrors(t *testing.T) {
	root := newScope(t)
	x, w := vector(root, 1, 2), vector(root, 3, 4).RequireGrad()
	w.Grad()
	sum := func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Sum(x) }
	for _, c := range []struct {
		kind    error
		mention string
		x       ebb.Tensor
		f       unary
	}{
		{nil, "nil", x, nil},
		{ebb.ErrReleased, "Gradient", ebb.Tensor{}, sum},
		{ebb.ErrDType, "int64", root.Zeros(ebb.Int64), sum},
		{ebb.ErrShape, "use Jacobian", x, cube},
		{ebb.ErrDType, "int64", x, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.ArgMax(x) }},
		{ebb.ErrShape, "Reshape", x, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Reshape(x, 3) }},
		{ebb.ErrNoGradient, "outside", x, func(_ ebb.Scope, x ebb.Tensor) ebb.Tensor { return root.Sum(x) }},
		{ebb.ErrNoGradient, "ignores the tensor", w, func(s ebb.Scope, _ ebb.Tensor) ebb.Tensor { return s.Sum(w) }},
		{ebb.ErrNoGradient, "ignores the tensor", x, func(s ebb.Scope, _ ebb.Tensor) ebb.Tensor { return s.Sum(s.Mul(x, w)) }},
		{ebb.ErrNoGradient, "ignores the tensor", x, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
			v, _ := ebb.ToSlice[float32](x)
			return vector(s, v[0]*v[1])
		}},
		{ebb.ErrNoGradient, "Backward cannot", x, func(s ebb.Scope, _ ebb.Tensor) ebb.Tensor { return s.Backward(sumOfSquares(w)) }},
		{ebb.ErrModified, "Exp", x, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
			y := s.Exp(x)
			defer s.Fill(y, 0)
			return s.Sum(y)
		}},
	} {
		before := holdings(root.Stats())
		s := root.Child()
		wantError(t, s.Gradient(c.x, c.f).Err(), c.kind, c.mention)
		wantError(t, s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Mul(w, s.Gradient(c.x, c.f))) }).Err(), c.kind, c.mention)
		equal(t, "holdings", holdings(root.Stats()), before)
		wantError(t, s.Close(), c.kind)
	}
	wantValues(t, w.Grad(), 0, 0)
	huge := root.BroadcastTo(root.Ones(ebb.Float32), 1<<22)
	wantError(t, root.Jacobian(huge, ebb.Scope.Neg).Err(), nil, "Jacobian")
}

// PyTorch computes a value first, and asks for its derivative afterwards.
func TestDerivativeOfAnEarlierResultIsRefused(t *testing.T) {
	root := newScope(t)
	x, w := vector(root, 1, 2), vector(root, 3, 4).RequireGrad()
	for _, derive := range []func(ebb.Scope, ebb.Tensor, unary) ebb.Tensor{
		ebb.Scope.Gradient, ebb.Scope.Jacobian,
		func(s ebb.Scope, x ebb.Tensor, f unary) ebb.Tensor {
			return s.Gradients([]ebb.Tensor{x, x}, func(s ebb.Scope, xs []ebb.Tensor) ebb.Tensor { return f(s, xs[0]) })[1]
		},
	} {
		loss := func(constant bool) func(ebb.Scope) ebb.Tensor {
			return func(s ebb.Scope) ebb.Tensor {
				u := s.Sum(s.Mul(x, w))
				return s.Add(u, s.Sum(derive(s, x, func(s ebb.Scope, _ ebb.Tensor) ebb.Tensor {
					if constant {
						return s.StopGradient(u)
					}
					return u
				})))
			}
		}
		s := root.Child()
		wantValues(t, loss(true)(s), 11)
		wantValues(t, s.Backward(loss(true)), 11)
		wantError(t, loss(false)(s).Err(), ebb.ErrNoGradient, "inside the function")
		wantError(t, s.Backward(loss(false)).Err(), ebb.ErrNoGradient, "inside the function")
		wantError(t, s.Close(), ebb.ErrNoGradient)
	}
}

func TestGradientSurvivesPanicsAndCancellation(t *testing.T) {
	s := newScope(t)
	x := vector(s, 1, 2)
	before := holdings(s.Stats())
	func() {
		defer func() { equal(t, "panic", recover(), any("stop")) }()
		slope(slope(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
			s.Tanh(x)
			panic("stop")
		}))(s, x)
	}()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	wantError(t, s.DoContext(ctx, func(s ebb.Scope) error {
		return slope(slope(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
			defer cancel()
			return s.Tanh(x)
		}))(s, x).Err()
	}), context.Canceled)
	equal(t, "holdings", holdings(s.Stats()), before)
}

// In a region, the parts of a gradient are added up after Gradient has returned.
func TestGradientUnderABudgetIsWholeOrFailed(t *testing.T) {
	root := newScope(t)
	x, failures := ones(root, MiB), 0
	for budget := int64(MiB); budget <= 6*MiB; budget += MiB / 4 {
		s := root.Child(ebb.WithBudget(budget))
		g := s.Tidy(func(s ebb.Scope) ebb.Tensor {
			return s.Gradient(x, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
				half := x.Len() / 2
				return s.Add(s.Sum(cube(s, s.Slice(x, 0, 0, half))), s.Sum(cube(s, s.Slice(x, 0, half, 2*half))))
			})
		})
		if err := g.Err(); err != nil {
			wantError(t, err, ebb.ErrOutOfMemory)
			failures++
		} else {
			wantAll(t, g, 3)
		}
		_ = s.Close()
	}
	if failures == 0 || failures == 21 {
		t.Errorf("%d of 21 budgets were too small", failures)
	}
}

func TestGradientBeforeBackwardIsAConstant(t *testing.T) {
	s := newScope(t)
	x, w, other := vector(s, 1), vector(s, 2).RequireGrad(), vector(s, 3).RequireGrad()
	penalty := s.Gradient(x, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Mul(x, w) })
	must(t, w.GradErr())
	must(t, s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Mul(penalty, other) }).Err())
	wantError(t, w.GradErr(), ebb.ErrNoGradient, "outside Backward")
}

func TestRegionsWithSeveralResults(t *testing.T) {
	bothModes(t, func(t *testing.T, s ebb.Scope) {
		x := vector(s, 1, 2)
		before := holdings(s.Stats())
		a, b := s.Tidy2(func(s ebb.Scope) (ebb.Tensor, ebb.Tensor) { return s.Neg(s.Scale(x, 2)), x })
		all := s.TidyAll(func(s ebb.Scope) []ebb.Tensor {
			y := s.Add(a, b)
			return []ebb.Tensor{y, y, {}}
		})
		// Each result is a handle of its own.
		b.Release()
		all[0].Release()
		wantValues(t, a, -2, -4)
		wantValues(t, all[1], -1, -2)
		equal(t, "the zero Tensor", all[2], ebb.Tensor{})
		a.Release()
		all[1].Release()
		equal(t, "holdings", holdings(s.Stats()), before)

		w := vector(s, 3).RequireGrad()
		must(t, s.Backward(func(s ebb.Scope) ebb.Tensor {
			return s.Mul(s.Tidy2(func(s ebb.Scope) (ebb.Tensor, ebb.Tensor) { return s.Square(w), w }))
		}).Err())
		wantValues(t, w.Grad(), 27)
		_, b = s.Tidy2(nil)
		wantError(t, b.Err(), nil, "Tidy2", "nil")
		wantError(t, ebb.Scope{}.TidyAll(func(ebb.Scope) []ebb.Tensor { return nil })[0].Err(), ebb.ErrClosed)
	})
}

// The tape keeps a dense copy of borrowed memory, and the recorded backward pass saves views of that.
func TestSecondDerivativeOfBorrowedMemory(t *testing.T) {
	s := newScope(t)
	x := s.Transpose(s.Slice(ebb.Borrow(s, []float32{9, 9, 1, 2, 3, 4}, 3, 2), 0, 1, 3))
	wantValues(t, slope(slope(cube))(s, x), 6, 18, 12, 24)
}

type silentModel struct{}

func (silentModel) RunModel(*op.Call) error { return nil }

func TestGradientOfAnExportedModelIsRefused(t *testing.T) {
	s := newScope(t)
	x := vector(s, 1)
	wantError(t, s.Gradient(x, func(s ebb.Scope, in ebb.Tensor) ebb.Tensor {
		_, err := ebb.Internal(op.Key{}).Run(s, "model", silentModel{}, x, []ebb.Tensor{in}, nil, nil)
		return s.Fail("model", err)
	}).Err(), ebb.ErrNoGradient, "exported model")
}

func TestGradientOfNarrowFloats(t *testing.T) {
	s := newScope(t)
	for _, dt := range []ebb.DType{ebb.Float16, ebb.BFloat16} {
		g := slope(slope(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return cube(s, s.Slice(x, 0, 0, 2)) }))(s, s.Cast(vector(s, 1, 2, 3), dt))
		equal(t, "type", g.DType(), dt)
		wantValues(t, s.Cast(g, ebb.Float32), 6, 12, 0)
	}
}

func TestGradientThatOutlivesItsBackwardDoesNoHarm(t *testing.T) {
	s := newScope(t)
	w := vector(s, 2).RequireGrad()
	for turn := range 40 {
		var group sync.WaitGroup
		s.Backward(func(s ebb.Scope) ebb.Tensor {
			started, left := make(chan struct{}), make(chan struct{})
			defer close(left)
			group.Go(func() {
				g := s.Gradient(w, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
					y := chain(s, x, turn, ebb.Scope.Tanh)
					if close(started); turn%2 == 0 {
						<-left
					}
					return y
				})
				if err := g.Err(); err != nil && !errors.Is(err, ebb.ErrClosed) && !errors.Is(err, ebb.ErrReleased) {
					t.Error(err)
				}
			})
			<-started
			return s.Square(w)
		}).Release()
		group.Wait()
	}
}

func TestSlicesAndLookupsMakeNoGoAllocation(t *testing.T) {
	s := newScope(t)
	w, ids := s.Ones(ebb.Float32, 4, 8).RequireGrad(), s.Zeros(ebb.Int64, 3)
	train := func() {
		s.Backward(func(s ebb.Scope) ebb.Tensor {
			return s.Sum(s.Slice(s.Checkpoint(func(s ebb.Scope) ebb.Tensor { return s.Tanh(s.Take(w, 0, ids)) }), 1, 0, 2), ebb.KeepDims)
		}).Release()
	}
	train()
	skipUnderRace(t, "sync.Pool drops items on purpose")
	equal(t, "Go allocations", testalloc.PerRun(100, train), 0)
}
