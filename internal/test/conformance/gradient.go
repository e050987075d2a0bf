package conformance

import (
	"fmt"
	"math"
	"slices"

	"github.com/ebbml/ebb"
)

// A gradientWay is a way to ask for the gradients of a case.
type gradientWay struct {
	arrangement arrangement
	name        string
	eager       bool
	// computed inputs are copies made on the tape, whose gradients pass through it.
	computed, checkpoint bool
	// tied passes one tensor for all inputs that are equal.
	tied bool
	// alone asks for one gradient at a time, so that the tape saves only what that needs.
	alone bool
}

// The first two are the main ways.
var gradientWays = []gradientWay{
	{arrangement: all(dense), name: "queued"},
	{arrangement: lastDense, name: "in a checkpoint", computed: true, checkpoint: true, tied: true},
	{arrangement: all(transposed), name: "one at a time", alone: true},
	{arrangement: all(gapped), name: "eagerly", eager: true, tied: true},
	{arrangement: all(borrowed), name: "one at a time in an eager checkpoint", eager: true, checkpoint: true, alone: true},
	{arrangement: firstDense, name: "that the tape computed", computed: true, tied: true},
}

func (k *checker) checkGradients(engine ebb.Engine, mainWays bool) error {
	ways := gradientWays
	if mainWays {
		ways = ways[:2]
	}
	floats := k.floatInputs()
	for _, w := range ways {
		for first := range k.gradients {
			wanted := floats
			if w.alone {
				wanted = floats[first : first+1]
			} else if first > 0 {
				break
			}
			if err := k.runGradients(engine, w, wanted); err != nil {
				return fmt.Errorf("%v, on %s inputs %s: %w", k.testCase, w.arrangement.name, w.name, err)
			}
		}
	}
	return nil
}

func (c *testCase) floatInputs() (positions []int) {
	for i, a := range c.inputs {
		if a.dtype.IsFloat() {
			positions = append(positions, i)
		}
	}
	return positions
}

func (k *checker) runGradients(engine ebb.Engine, w gradientWay, wanted []int) error {
	options := []ebb.Option{ebb.WithEngine(engine)}
	if w.eager {
		options = append(options, ebb.Eager())
	}
	s := ebb.NewScope(options...)
	defer s.Close()
	t := &trial{checker: k, way: way{arrangement: w.arrangement}}
	placed := t.placeInputs(s, false)
	inputs := slices.Clone(placed)
	for i, a := range k.inputs {
		if w.tied {
			inputs[i] = placed[slices.Index(k.inputs, a)]
		}
	}
	for _, i := range wanted {
		inputs[i].RequireGrad()
	}
	backward(s, w.checkpoint, k.cotangents, func(s ebb.Scope) []ebb.Tensor {
		if w.computed || k.writes() {
			return k.call(s, k.copies(s, inputs))
		}
		return k.call(s, inputs)
	})
	if err := s.Err(); err != nil {
		return err
	}
	for _, i := range wanted {
		if err := k.verifyGradient(inputs, i); err != nil {
			return fmt.Errorf("gradient of input %d: %w", i, err)
		}
	}
	for i := range t.watched {
		t.watched[i].result = unchanged
	}
	return t.finish(s, placed)
}

// copies keeps inputs that are one tensor as one, but makes a destination a constant.
func (c *testCase) copies(s ebb.Scope, inputs []ebb.Tensor) (copies []ebb.Tensor) {
	for i, input := range inputs {
		switch first := slices.Index(inputs, input); {
		case c.writes() && i == 0:
			copies = append(copies, s.Clone(s.StopGradient(input)))
		case !c.writes() && first < i:
			copies = append(copies, copies[first])
		default:
			copies = append(copies, s.Clone(input))
		}
	}
	return copies
}

// backward gives each float result of f its cotangent as a gradient, exactly.
func backward(s ebb.Scope, checkpoint bool, cotangents []*array, f func(ebb.Scope) []ebb.Tensor) {
	// With this, the loss has a gradient even if f passes none on.
	anchor := s.Zeros(ebb.Float32).RequireGrad()
	defer anchor.Release()
	loss := func(s ebb.Scope) ebb.Tensor {
		total, results := anchor, f(s)
		for i, a := range cotangents {
			total = s.Add(total, s.Cast(s.Sum(s.Mul(results[i], a.tensor(s))), ebb.Float32))
		}
		return total
	}
	s.Backward(func(s ebb.Scope) ebb.Tensor {
		if checkpoint {
			return s.Checkpoint(loss)
		}
		return loss(s)
	}).Release()
}

// verifyGradient expects the sum of the gradients of all places where input i was used.
func (k *checker) verifyGradient(inputs []ebb.Tensor, i int) error {
	a, grad := k.inputs[i], inputs[i].Grad()
	got, err := read(grad)
	if err != nil {
		return err
	}
	if grad.DType() != a.dtype || !slices.Equal(grad.Shape(), a.shape) {
		return fmt.Errorf("got %v%v, want %v", grad.DType(), grad.Shape(), a)
	}
	want, slack := make([]float64, len(got)), make([]float64, len(got))
	f := floatTypes[a.dtype]
	for n, place := range k.floatInputs() {
		if inputs[place] != inputs[i] {
			continue
		}
		for j, v := range k.gradients[n].numbers() {
			want[j] += v
			// Rules read saved results, so 16-bit floats bring a rounding error in too.
			slack[j] += (64*f.epsilon + 2*f.rounding) * max(math.Abs(v), 4)
		}
	}
	for j, w := range want {
		if math.IsNaN(w) || got[j] == w || isFinite(w) && math.Abs(got[j]-w) <= slack[j] {
			continue
		}
		return fmt.Errorf("element %d, at %v, is %v, want %v", j, a.numbers()[j], got[j], w)
	}
	return nil
}

func isFinite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }

func read(t ebb.Tensor) ([]float64, error) {
	data, err := contents(t)
	if err != nil {
		return nil, err
	}
	return numbers(t.DType(), data), nil
}
