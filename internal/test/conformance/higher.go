package conformance

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
)

// derivative returns the program that computes the gradients of p with Scope.Gradients. The
// cotangents of p become inputs, so that checking its gradients checks the rule of a linear
// operation too.
func (p program) derivative() program {
	d := program{inputs: slices.Concat(p.inputs, p.cotangents), eager: p.eager, checkpoint: p.checkpoint}
	r := rand.New(rand.NewPCG(uint64(len(d.inputs)), 2))
	var floats []int
	for i, a := range p.inputs {
		if a.dtype.IsFloat() {
			values := make([]float64, a.len())
			for j := range values {
				values[j] = r.NormFloat64()
			}
			floats, d.cotangents = append(floats, i), append(d.cotangents, float64Array(values, a.shape))
		}
	}
	d.run = func(s ebb.Scope, inputs []ebb.Tensor) []ebb.Tensor {
		var xs []ebb.Tensor
		for _, i := range floats {
			xs = append(xs, inputs[i])
		}
		return s.Gradients(xs, func(s ebb.Scope, xs []ebb.Tensor) ebb.Tensor {
			own := slices.Clone(inputs[:len(p.inputs)])
			for n, i := range floats {
				own[i] = xs[n]
			}
			// An empty sum uses an argument even if the operation, such as ZerosLike, does not.
			total, results := s.Cast(s.Sum(s.Slice(s.Unsqueeze(s.Sum(xs[0]), 0), 0, 0, 0)), ebb.Float64), p.run(s, own)
			for i, cotangent := range inputs[len(p.inputs):] {
				total = s.Add(total, s.Sum(s.Mul(results[i], cotangent)))
			}
			return total
		})
	}
	return d
}

// checkSecondDerivatives compares those of an operation with central differences of its gradients.
// If few is set, it stops after the first case that has a smooth point.
func checkSecondDerivatives(t *testing.T, engine ebb.Engine, cases []*testCase, few bool) {
	differentiable, points := false, 0
	for i, c := range cases {
		if !c.suitsDifferences() || c.isLarge() || points > 0 && (few || c.isCostly()) || slices.ContainsFunc(c.inputs, isNarrowFloat) {
			continue
		}
		differentiable = true
		p := c.program()
		p.checkpoint = i%3 == 2
		d := p.derivative()
		for i, gradient := range c.gradients {
			// Differences cannot see the finite terms of a sum that is not finite.
			weights := d.cotangents[i].numbers()
			for j, v := range gradient.numbers() {
				if !isFinite(v) {
					weights[j] = 0
				}
			}
			d.cotangents[i] = float64Array(weights, gradient.shape)
		}
		n, err := 0, d.checkValues(engine, c.gradients)
		if err == nil {
			n, err = d.checkDifferences(engine)
		}
		if points += n; err != nil {
			t.Errorf("the second derivative of %v: %v", c, err)
		}
	}
	if differentiable && points == 0 {
		t.Error("no case has a smooth point, for finite differences of its gradient")
	}
}

// isCostly reports whether a case has too many inputs, or too large ones, for hundreds of backward passes.
func (c *testCase) isCostly() bool {
	return len(c.inputs) > 5 || slices.ContainsFunc(c.inputs, func(a *array) bool { return a.len() > 300 })
}

func isNarrowFloat(a *array) bool { return a.dtype.IsFloat() && a.dtype != ebb.Float64 }

// checkValues compares the results of p with want, both alone and inside Backward, where some rules
// take another form.
func (p program) checkValues(engine ebb.Engine, want []*array) (err error) {
	s := ebb.NewScope(ebb.WithEngine(engine))
	defer s.Close()
	var inputs []ebb.Tensor
	for _, a := range p.inputs {
		inputs = append(inputs, a.tensor(s))
	}
	compare := func(s ebb.Scope) []ebb.Tensor {
		for i, result := range p.run(s, inputs) {
			got, readErr := read(result)
			if readErr != nil {
				err = readErr
				return nil
			}
			for j, w := range want[i].numbers() {
				if !math.IsNaN(w) && got[j] != w && !agree(got[j], w) {
					err = fmt.Errorf("element %d of gradient %d from Gradients is %v, want %v", j, i, got[j], w)
				}
			}
		}
		return nil
	}
	if compare(s); err == nil {
		backward(s, false, nil, compare)
	}
	return err
}
