package conformance

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
)

// A program is a function whose floats are all float64.
type program struct {
	inputs, cotangents []*array
	run                func(ebb.Scope, []ebb.Tensor) []ebb.Tensor
	eager, checkpoint  bool
}

func (c *testCase) program() program {
	return program{inputs: c.inputs, cotangents: c.cotangents, run: func(s ebb.Scope, inputs []ebb.Tensor) []ebb.Tensor {
		if c.writes() {
			inputs = c.copies(s, inputs)
		}
		return c.call(s, inputs)
	}}
}

// checkDifferences compares the gradients of an operation with central differences
// of its own results, which needs no reference.
func checkDifferences(t *testing.T, engine ebb.Engine, cases []*testCase) {
	differentiable, points := false, 0
	for _, c := range cases {
		differentiable = differentiable || c.gradients != nil && c.dtype == ebb.Float64
		if !c.suitsDifferences() {
			continue
		}
		n, err := c.program().checkDifferences(engine)
		if points += n; err != nil {
			t.Errorf("%v: %v", c, err)
		}
	}
	if differentiable && points == 0 {
		t.Error("no case has a smooth point, for finite differences")
	}
}

func (c *testCase) suitsDifferences() bool {
	// A large or infinite operand would swallow the step.
	return c.gradients != nil && c.dtype == ebb.Float64 && c.want[0].dtype == ebb.Float64 && !slices.ContainsFunc(c.inputs, hasExtremes)
}

func hasExtremes(a *array) bool {
	return slices.ContainsFunc(a.numbers(), func(v float64) bool { return !(math.Abs(v) < 200) })
}

// checkDifferences returns the count of elements that were smooth enough to check.
func (p program) checkDifferences(engine ebb.Engine) (points int, _ error) {
	const samples = 12 // of each input
	options := []ebb.Option{ebb.WithEngine(engine)}
	if p.eager {
		options = append(options, ebb.Eager())
	}
	s := ebb.NewScope(options...)
	defer s.Close()
	var inputs []ebb.Tensor
	for _, a := range p.inputs {
		if inputs = append(inputs, a.tensor(s)); a.dtype.IsFloat() {
			inputs[len(inputs)-1].RequireGrad()
		}
	}
	backward(s, p.checkpoint, p.cotangents, func(s ebb.Scope) []ebb.Tensor { return p.run(s, inputs) })
	centre, err := p.evaluate(s, inputs)
	if err != nil {
		return 0, err
	}
	for i, input := range inputs {
		if !input.RequiresGrad() {
			continue
		}
		got, err := read(input.Grad())
		if err != nil {
			return points, err
		}
		for j := 0; j < len(got); j += len(got)/samples + 1 {
			want, err := p.slope(s, inputs, i, j, centre)
			if err != nil {
				return points, err
			} else if math.IsNaN(want) || math.IsNaN(got[j]) && slices.ContainsFunc(centre, math.IsNaN) {
				continue
			}
			if points++; !agree(got[j], want) {
				return points, fmt.Errorf("gradient of input %d: element %d is %v, and differences give %v", i, j, got[j], want)
			}
		}
	}
	release(inputs)
	return points, checkEmpty(s)
}

func agree(a, b float64) bool { return math.Abs(a-b) <= 1e-5*max(math.Abs(b), 1) }

// evaluate returns the elements of the results, each times its cotangent.
func (p program) evaluate(s ebb.Scope, inputs []ebb.Tensor) (terms []float64, err error) {
	if err := s.Err(); err != nil {
		return nil, err
	}
	err = s.Do(func(s ebb.Scope) error {
		results := p.run(s, inputs)
		for i, cotangent := range p.cotangents {
			values, err := read(results[i])
			if err != nil {
				return err
			}
			for j, c := range cotangent.numbers() {
				terms = append(terms, c*values[j])
			}
		}
		return nil
	})
	return terms, err
}

// slope returns the derivative of the loss by element j of input i, or NaN at a
// point that is not smooth, or where rounding hides the slope.
func (p program) slope(s ebb.Scope, inputs []ebb.Tensor, i, j int, centre []float64) (float64, error) {
	const h = 1e-7
	values := p.inputs[i].numbers()
	at, moved := values[j], slices.Clone(inputs)
	// A kink makes the two sides differ, and a jump the two sizes of step.
	var slopes [3]float64
	var rounding float64 // what one in the last place of each term that moves would add to a slope
	for n, step := range [3]float64{h, -h, 2 * h} {
		values[j] = at + step
		moved[i] = ebb.FromSlice(s, values, p.inputs[i].shape...)
		terms, err := p.evaluate(s, moved)
		if moved[i].Release(); err != nil {
			return 0, err
		}
		for k, term := range terms {
			if isFinite(term) || isFinite(centre[k]) {
				slopes[n] += (term - centre[k]) / step
			}
			if n == 0 && isFinite(term) && term != centre[k] {
				rounding += math.Abs(term) * 0x1p-52 / h
			}
		}
	}
	// An element outside the domain changes only results that were NaN already.
	undefined := slopes[0] == 0 && slices.ContainsFunc(centre, math.IsNaN)
	if undefined || !isFinite(slopes[0]) || !agree(slopes[1], slopes[0]) || !agree(slopes[2], slopes[0]) ||
		!agree(slopes[0]+rounding, slopes[0]) {
		return math.NaN(), nil
	}
	return (slopes[0] + slopes[1]) / 2, nil
}

func float64Array(values []float64, shape []int) *array {
	data, _ := binary.Append(nil, binary.LittleEndian, values) // it accepts any []float64
	return &array{ebb.Float64, shape, data}
}
