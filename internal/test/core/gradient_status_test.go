//ebbvet:ignore these tests use outer scopes on purpose

package core_test

import (
	"context"
	"testing"

	"github.com/ebbml/ebb"
)

func TestViewsFromBeforeBackwardPassTheirGradientOn(t *testing.T) {
	bothModes(t, func(t *testing.T, s ebb.Scope) {
		w := ebb.FromSlice(s, []float32{3}, 1, 1)
		early := s.Reshape(s.Transpose(w), 1)
		head, frozen := s.Transpose(w.RequireGrad()), s.Transpose(s.StopGradient(w))
		for view, want := range map[ebb.Tensor]float32{head: 7, early: 7, frozen: 1} {
			s.ZeroGrad(w)
			s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Add(w, s.Square(view)) })
			wantValues(t, w.Grad(), want)
		}
	})
}

func TestAViewGivesOneGradientWhereverItIsMade(t *testing.T) {
	s := newScope(t)
	data := func() ebb.Tensor { return s.Reshape(s.Arange(ebb.Float32, 1, 49, 1), 4, 3, 4) }
	for _, layout := range []func(ebb.Tensor) ebb.Tensor{
		s.Share,
		func(x ebb.Tensor) ebb.Tensor { return s.Transpose(x, 2, 0, 1) },
		func(x ebb.Tensor) ebb.Tensor { return s.Slice(s.Slice(x, 2, 1, 4), 0, 1, 4) },
	} {
		for _, view := range []func(ebb.Scope, ebb.Tensor) ebb.Tensor{
			ebb.Scope.Share,
			func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Transpose(x, 1, 2, 0) },
			func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Select(s.Slice(x, 1, 1, 3), 0, 2) },
			func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Diagonal(s.Select(x, 2, 1)) },
			func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.BroadcastTo(s.Slice(x, 2, 1, 2), x.Shape()...) },
			func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Slice(x, 0, 1, 1) },
		} {
			inside, outside := layout(data()).RequireGrad(), layout(data()).RequireGrad()
			s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Square(view(s, inside))) })
			made := view(s, outside)
			s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Square(made)) })
			want, err := ebb.ToSlice[float32](inside.Grad())
			must(t, err)
			wantValues(t, outside.Grad(), want...)
		}
	}
	must(t, s.Err())
}

func TestAViewFindsItsParameterWithoutTheViewsBetween(t *testing.T) {
	s := newScope(t)
	w := s.Reshape(vector(s, 3), 1, 1)
	head := s.Transpose(s.Slice(s.Share(w), 0, 0, 1))
	ebb.Collect()
	w.RequireGrad()
	s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Add(w, s.Square(head)) })
	wantValues(t, w.Grad(), 7)
}

// This takes minutes if dropping a view has to search the others.
func TestManyViewsOutliveTheViewsBetween(t *testing.T) {
	const n = 100_000
	s := newScope(t)
	w, between, kept := vector(s, 3), make([]ebb.Tensor, n), make([]ebb.Tensor, n)
	marked := s.Share(w).RequireGrad()
	ofMarked := s.Share(marked)
	for i := range between {
		between[i] = s.Share(w)
	}
	for i, view := range between {
		kept[i] = s.Share(view)
	}
	for _, view := range between {
		view.Release()
	}
	w.RequireGrad()
	s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Add(s.Mul(kept[0], kept[n-1]), ofMarked) })
	wantValues(t, w.Grad(), 6)
	wantValues(t, marked.Grad(), 1)
}

func TestOneBatchOnAnOuterScopeSpoilsAnAccumulatedGradient(t *testing.T) {
	s := newScope(t)
	w, other := vector(s, 3).RequireGrad(), vector(s, 1).RequireGrad()
	s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Mul(other, s.Square(w)) })
	s.Backward(func(r ebb.Scope) ebb.Tensor { return r.Mul(other, s.Square(w)) })
	wantError(t, w.GradErr(), ebb.ErrNoGradient, "kept in a struct")
}

func TestAMarkedViewLeavesItsBaseAConstant(t *testing.T) {
	s := newScope(t)
	data := vector(s, 3)
	x := s.Share(data).RequireGrad()
	s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Mul(x, s.Share(data)) })
	wantValues(t, x.Grad(), 3)
}

func TestPartOfALossOnAnOuterScopeIsAnError(t *testing.T) {
	bothModes(t, func(t *testing.T, root ebb.Scope) {
		w, teacher, kept := vector(root, 3).RequireGrad(), vector(root, 5).RequireGrad(), root.Child()
		backward := func(outside func() ebb.Tensor) error {
			return root.Do(func(s ebb.Scope) error {
				s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Add(s.Square(w), s.Scale(outside(), 2)) })
				return nil
			})
		}
		wantError(t, backward(func() ebb.Tensor { return kept.Neg(kept.Square(w)) }), ebb.ErrNoGradient, "kept in a struct")
		wantValues(t, w.Grad(), 0)
		must(t, backward(func() ebb.Tensor { return kept.StopGradient(kept.Square(w)) }))
		must(t, backward(func() ebb.Tensor { return kept.Square(kept.StopGradient(w)) }))
		must(t, backward(func() ebb.Tensor { return kept.Square(teacher) }))
		wantValues(t, w.Grad(), 18)
		must(t, w.GradErr())
	})
}

func TestGradErrFindsAParameterThatOnlyConstantsDependOn(t *testing.T) {
	type use func(s ebb.Scope, w ebb.Tensor) ebb.Tensor
	buffered := func(overwrite func(s ebb.Scope, buffer ebb.Tensor)) use {
		return func(s ebb.Scope, w ebb.Tensor) ebb.Tensor {
			buffer := vector(s, 0, 0)
			s.Into(s.Slice(buffer, 0, 0, 1), func(s ebb.Scope) ebb.Tensor { return s.Square(w) })
			overwrite(s, buffer)
			return buffer
		}
	}
	for name, c := range map[string]struct {
		outside  use
		bypassed bool
	}{
		"a forward pass":            {func(s ebb.Scope, w ebb.Tensor) ebb.Tensor { return s.Neg(s.Square(w)) }, true},
		"through views":             {func(s ebb.Scope, w ebb.Tensor) ebb.Tensor { return s.Transpose(s.Square(s.Transpose(w))) }, true},
		"a buffer":                  {buffered(func(ebb.Scope, ebb.Tensor) {}), true},
		"a buffer with one new row": {buffered(func(s ebb.Scope, b ebb.Tensor) { _ = ebb.CopyFrom(s.Slice(b, 0, 1, 2), []float32{1}) }), true},
		"a filled buffer":           {buffered(func(s ebb.Scope, b ebb.Tensor) { s.Fill(b, 1) }), false},
		"a reused buffer":           {buffered(func(_ ebb.Scope, b ebb.Tensor) { _ = ebb.CopyFrom(b, []float32{1, 2}) }), false},
		"unused":                    {func(s ebb.Scope, w ebb.Tensor) ebb.Tensor { s.Square(w); return vector(s, 1) }, false},
		"stopped after":             {func(s ebb.Scope, w ebb.Tensor) ebb.Tensor { return s.Neg(s.StopGradient(s.Square(w))) }, false},
		"stopped before":            {func(s ebb.Scope, w ebb.Tensor) ebb.Tensor { return s.Square(s.Transpose(s.StopGradient(w))) }, false},
		"a choice":                  {func(s ebb.Scope, w ebb.Tensor) ebb.Tensor { return s.Cast(s.ArgMax(s.Square(w), 0), ebb.Float32) }, false},
		"an earlier Backward's state": {func(s ebb.Scope, w ebb.Tensor) ebb.Tensor {
			defer s.ZeroGrad(w)
			return s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Square(w) })
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScope(t)
			encoder, head := vector(s, 2).RequireGrad(), vector(s, 3).RequireGrad()
			features := c.outside(s, encoder)
			s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Mul(s.Relu(features), head)) })
			must(t, head.GradErr())
			if c.bypassed {
				wantError(t, encoder.GradErr(), ebb.ErrNoGradient, "outside Backward", "StopGradient")
				s.ZeroGrad(encoder)
			}
			must(t, encoder.GradErr())
			must(t, s.Err())
		})
	}
}

func TestATargetFromTheSameParametersIsAConstant(t *testing.T) {
	s := newScope(t)
	q := vector(s, 3).RequireGrad()
	target := s.Scale(q, 0.5)
	s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Square(s.Sub(q, target)) })
	wantValues(t, q.Grad(), 3)
	must(t, q.GradErr())
}

func TestAParameterInsideAFunctionIsBypassed(t *testing.T) {
	s := newScope(t)
	x, captured := vector(s, 2).RequireGrad(), vector(s, 3).RequireGrad()
	f := &ebb.Function{
		Forward: func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.Mul(in[0], captured) },
		Backward: func(s ebb.Scope, _ []ebb.Tensor, _, g ebb.Tensor) []ebb.Tensor {
			return []ebb.Tensor{s.Mul(g, captured)}
		},
	}
	s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Apply(f, x) })
	must(t, x.GradErr())
	wantError(t, captured.GradErr(), ebb.ErrNoGradient, "not recorded")
}

func TestALossFromOutsideBackwardSaysSo(t *testing.T) {
	s := newScope(t)
	loss := s.Square(vector(s, 2).RequireGrad())
	wantError(t, s.Backward(func(ebb.Scope) ebb.Tensor { return loss }).Err(), ebb.ErrNoGradient, "run the forward pass inside Backward")
}

func TestGradErrLastsFromAFailedBackwardUntilZeroGrad(t *testing.T) {
	bothModes(t, func(t *testing.T, root ebb.Scope) {
		w := ones(root, KiB).RequireGrad()
		loss := func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Mul(s.Exp(s.Sin(w)), w)) }
		failures := 0
		for budget := int64(0); budget < 8*KiB; budget += 512 {
			for _, nested := range []bool{false, true} {
				root.Backward(loss).Release()
				s := root.Child(ebb.WithBudget(budget))
				if nested {
					// Here the failure comes after Backward has returned.
					s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Backward(loss) })
				} else {
					s.Backward(loss)
				}
				if s.Close() != nil {
					failures++
					root.Backward(loss).Release()
					wantError(t, w.GradErr(), ebb.ErrNoGradient, "incomplete", "ZeroGrad")
					root.ZeroGrad(w)
				}
				must(t, w.GradErr())
			}
		}
		if failures < 8 || failures == 32 {
			t.Errorf("%d of 32 runs failed", failures)
		}

		ctx, cancel := context.WithCancel(t.Context())
		root.Child(ebb.WithContext(ctx)).Backward(func(s ebb.Scope) ebb.Tensor { defer cancel(); return loss(s) })
		wantError(t, w.GradErr(), ebb.ErrNoGradient, "incomplete")

		// A bad batch changes no gradient, so good ones may be accumulated around it.
		root.ZeroGrad(w)
		root.Child().Backward(func(s ebb.Scope) ebb.Tensor { return s.Add(w, vector(s, 1, 2)) })
		wantError(t, w.GradErr(), ebb.ErrNoGradient, "has failed")
		root.Backward(loss)
		must(t, w.GradErr())
	})
}
