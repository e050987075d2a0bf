// Package torchcase checks functions against the results and gradients that
// reference/linalg_fft_cases.py wrote, and their second derivatives against finite differences.
package torchcase

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/npy"
)

// A Function is what a case calls.
type Function func(s ebb.Scope, in []ebb.Tensor) []ebb.Tensor

// Unary adapts a function of one tensor.
func Unary(f func(ebb.Scope, ebb.Tensor) ebb.Tensor) Function {
	return func(s ebb.Scope, in []ebb.Tensor) []ebb.Tensor { return []ebb.Tensor{f(s, in[0])} }
}

// Binary adapts a function of two.
func Binary(f func(s ebb.Scope, a, b ebb.Tensor) ebb.Tensor) Function {
	return func(s ebb.Scope, in []ebb.Tensor) []ebb.Tensor { return []ebb.Tensor{f(s, in[0], in[1])} }
}

// Run checks every case of a file with the function that its first word names.
func Run(t *testing.T, path string, functions map[string]Function) {
	arrays, err := npy.LoadNPZ(testkit.Scope(t), path)
	testkit.Must(t, err)
	unused := maps.Clone(functions)
	for _, key := range slices.Sorted(maps.Keys(arrays)) {
		name, found := strings.CutSuffix(key, "/in0")
		if !found {
			continue
		}
		list := func(kind string) (ts []ebb.Tensor) {
			for next := arrays[name+"/"+kind+"0"]; next != (ebb.Tensor{}); next = arrays[fmt.Sprint(name, "/", kind, len(ts))] {
				ts = append(ts, next)
			}
			return ts
		}
		word := strings.Fields(name)[0]
		delete(unused, word)
		c := testCase{functions[word], list("in"), list("out"), list("weight"), list("grad"), list("direction")}
		t.Run(name, c.run)
	}
	for name := range unused {
		t.Errorf("%s has no case", name)
	}
}

type testCase struct {
	f                                       Function
	in, out, weights, gradients, directions []ebb.Tensor
}

func (c testCase) run(t *testing.T) {
	for dt, tolerance := range map[ebb.DType]float64{ebb.Float64: 1e-12, ebb.Float32: 3e-5} {
		s := testkit.Scope(t)
		dense, strided := each(c.in, func(x ebb.Tensor) ebb.Tensor { return s.Cast(x, dt) }), each(c.in, func(x ebb.Tensor) ebb.Tensor {
			return s.Transpose(s.Select(s.Stack(-1, s.Transpose(s.Cast(x, dt)), s.Transpose(s.Full(dt, math.NaN(), x.Shape()...))), -1, 0))
		})
		own := s.Child()
		results := c.f(own, dense)
		Compare(t, dt.String(), results, c.out, tolerance)
		if got := own.Stats().LiveTensors; int(got) != len(results) {
			t.Errorf("%d tensors are left for %d results", got, len(results))
		}
		if slices.ContainsFunc(results, func(x ebb.Tensor) bool { return x.DType() != dt }) {
			t.Errorf("a result is not %v", dt)
		}
		Compare(t, "strided, in a region", s.TidyAll(func(s ebb.Scope) []ebb.Tensor { return c.f(s, strided) }), c.out, tolerance)
		if c.gradients != nil {
			Compare(t, dt.String()+" gradient", s.Gradients(strided, c.loss(1)), c.gradients, tolerance)
			c.checkBackward(t, s, dense, tolerance)
		}
		testkit.Must(t, errors.Join(own.Close(), s.Err()))
	}
	if c.directions != nil {
		c.checkSecondDerivative(t)
	}
	if c.gradients != nil {
		c.checkMisuse(t)
	}
}

func each(ts []ebb.Tensor, f func(ebb.Tensor) ebb.Tensor) (results []ebb.Tensor) {
	for _, t := range ts {
		results = append(results, f(t))
	}
	return results
}

func dot(s ebb.Scope, ts, weights []ebb.Tensor) ebb.Tensor {
	sum := s.Zeros(ts[0].DType())
	for i, t := range ts {
		sum = s.Add(sum, s.Sum(s.Mul(t, s.Cast(weights[i], t.DType()))))
	}
	return sum
}

// loss weighs a power of the results.
func (c testCase) loss(power float64) func(ebb.Scope, []ebb.Tensor) ebb.Tensor {
	return func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
		return dot(s, each(c.f(s, in), func(t ebb.Tensor) ebb.Tensor { return s.PowScalar(t, power) }), c.weights)
	}
}

func (c testCase) checkBackward(t *testing.T, s ebb.Scope, in []ebb.Tensor, tolerance float64) {
	leaves := each(in, func(x ebb.Tensor) ebb.Tensor { return s.Clone(x).RequireGrad() })
	s.Backward(func(s ebb.Scope) ebb.Tensor {
		return s.Checkpoint(func(s ebb.Scope) ebb.Tensor { return c.loss(1)(s, each(leaves, s.Clone)) })
	})
	Compare(t, "gradient in a checkpoint", each(leaves, ebb.Tensor.Grad), c.gradients, tolerance)
	for _, leaf := range leaves {
		testkit.Must(t, leaf.GradErr())
	}
}

// checkSecondDerivative takes a loss of squares, so that even a linear function has one.
func (c testCase) checkSecondDerivative(t *testing.T) {
	const step = 1e-6
	s := testkit.Scope(t)
	gradientsAt := func(distance float64) []ebb.Tensor {
		moved := slices.Clone(c.in)
		for i := range moved {
			moved[i] = s.Add(moved[i], s.Scale(c.directions[i], distance))
		}
		return s.Gradients(moved, c.loss(2))
	}
	want, behind := gradientsAt(step), gradientsAt(-step)
	for i := range want {
		want[i] = s.Scale(s.Sub(want[i], behind[i]), 0.5/step)
	}
	got := s.Gradients(c.in, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return dot(s, s.Gradients(in, c.loss(2)), c.directions) })
	Compare(t, "second derivative", got, want, 1e-6)
}

func (c testCase) checkMisuse(t *testing.T) {
	s := testkit.Scope(t)
	refused := func(on ebb.Scope, in []ebb.Tensor, kind error) {
		t.Helper()
		for _, result := range c.f(on, in) {
			testkit.WantError(t, result.Err(), kind)
		}
		if left := on.Stats().LiveTensors; left != 0 {
			t.Errorf("%d tensors are left after %v", left, kind)
		}
		_ = on.Close()
	}
	for i := range c.in {
		in := slices.Clone(c.in)
		in[i] = s.Clone(in[i])
		in[i].Release()
		refused(s.Child(), in, ebb.ErrReleased)
	}
	// A result from outside Backward passes no gradient on unless it is a view, and the parameter must say so.
	leaves, other := each(c.in, func(x ebb.Tensor) ebb.Tensor { return s.Clone(x).RequireGrad() }), s.Ones(ebb.Float64).RequireGrad()
	outside := c.f(s, leaves)
	s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Mul(other, dot(s, outside, c.weights)) })
	for i, leaf := range leaves {
		if !errors.Is(leaf.GradErr(), ebb.ErrNoGradient) {
			Compare(t, "gradient through a result from outside", []ebb.Tensor{leaf.Grad()}, c.gradients[i:i+1], 1e-12)
		}
	}

	closed := s.Child()
	_ = closed.Close()
	refused(closed, c.in, ebb.ErrClosed)
}

// Compare checks that each tensor is within a share of the greatest magnitude that is wanted, or of 1.
func Compare(t *testing.T, what string, got, want []ebb.Tensor, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: got %d tensors, want %d", what, len(got), len(want))
	}
	s := ebb.NewScope()
	defer s.Close()
	for i := range want {
		g, err := ebb.ToSlice[float64](s.Cast(got[i], ebb.Float64))
		w, wantErr := ebb.ToSlice[float64](s.Cast(want[i], ebb.Float64))
		if err := errors.Join(err, wantErr); err != nil || !slices.Equal(got[i].Shape(), want[i].Shape()) {
			t.Fatalf("%s %d: got shape %v and error %v, want %v", what, i, got[i].Shape(), err, want[i].Shape())
		}
		size := 1.0
		for _, v := range w {
			if math.Abs(v) > size && !math.IsInf(v, 0) {
				size = math.Abs(v)
			}
		}
		for j := range w {
			if g[j] != w[j] && !(math.Abs(g[j]-w[j]) <= tolerance*size) {
				t.Fatalf("%s %d: element %d is %v, want %v", what, i, j, g[j], w[j])
			}
		}
	}
}
