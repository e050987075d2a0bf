package generate

import (
	"math"

	"github.com/ebbml/ebb"
)

// Temperatures outside these would overflow or flatten a Float32 logit.
const minTemperature, maxTemperature = 1e-6, 1e6

// Sample draws each token at random, with the probability that the model gives it.
// Temperature, TopK, TopP and MinP apply in that order.
type Sample struct {
	// Temperature divides the logits, and lies between 1e-6 and 1e6. At 1 they are
	// unchanged, and less favours the likelier tokens.
	Temperature float64
	// TopK keeps only that many of the likeliest tokens. 0 keeps all.
	TopK int
	// TopP keeps only the fewest tokens whose probabilities reach it. 0 and 1 keep all.
	TopP float64
	// MinP, from 0 to 1, drops each token whose probability is less than MinP times the greatest.
	MinP float64
	// Seed fixes the draws, whatever else is generated meanwhile. In [Run], each prompt
	// has draws of its own, which depend on its place in the batch.
	Seed uint64
}

// Validate reports a setting that is out of range.
func (p Sample) Validate() error {
	switch {
	case math.IsNaN(p.Temperature) || p.Temperature < minTemperature || p.Temperature > maxTemperature:
		return invalidf("the temperature is %v, and must be from %v to %v; for no randomness, use greedy search",
			p.Temperature, minTemperature, maxTemperature)
	case p.TopK < 0:
		return invalidf("top-k is %d, and cannot be negative", p.TopK)
	case math.IsNaN(p.TopP) || p.TopP < 0 || p.TopP > 1:
		return invalidf("top-p is %v, and must be from 0 to 1", p.TopP)
	case math.IsNaN(p.MinP) || p.MinP < 0 || p.MinP > 1:
		return invalidf("min-p is %v, and must be from 0 to 1", p.MinP)
	}
	return nil
}

func (p Sample) begin(q *sequence, row int) (searcher, error) {
	// The odd multiplier keeps the rows of one batch from those of the next seed.
	random := ebb.NewGenerator(p.Seed + uint64(row)*0x9e3779b97f4a7c15)
	return func(k *picker, logits logitRows) error {
		best, describe, err := k.prepare(q, logits)
		if err != nil {
			return err
		}
		var id int
		err = k.scope.Do(func(s ebb.Scope) (err error) {
			id, err = ebb.Item[int](s.Tidy(func(s ebb.Scope) ebb.Tensor {
				// With the greatest at 0, no temperature can make a logit overflow upwards.
				return p.draw(s, random, s.AddScalar(ebb.Borrow(s, k.row, -1), -float64(k.row[best])))
			}))
			return err
		})
		if err != nil {
			return err
		}
		return q.accept(describe(id))
	}, nil
}

// draw takes logits [vocabulary], of which the greatest is 0.
func (p Sample) draw(s ebb.Scope, random *ebb.Generator, logits ebb.Tensor) ebb.Tensor {
	logits = s.Scale(logits, 1/p.Temperature)
	limitCount, limitMass := 0 < p.TopK && p.TopK < logits.Len(), 0 < p.TopP && p.TopP < 1
	var ids ebb.Tensor
	if limitCount {
		logits, ids = s.TopK(logits, 0, p.TopK)
	} else if limitMass {
		logits, ids = s.Sort(logits, 0, ebb.Descending)
	}
	if limitMass {
		probabilities := s.Softmax(logits, 0)
		likelier := s.Sub(s.CumSum(probabilities, 0), probabilities)
		// The least positive float keeps the first token, however small TopP is.
		enough := s.Full(ebb.Float32, max(p.TopP, math.SmallestNonzeroFloat32))
		logits = s.MaskedFill(logits, s.GreaterEqual(likelier, enough), math.Inf(-1))
	}
	if p.MinP > 0 {
		logits = s.MaskedFill(logits, s.Less(logits, s.Full(ebb.Float32, math.Log(p.MinP))), math.Inf(-1))
	}
	if ids == (ebb.Tensor{}) {
		return s.Categorical(random, logits)
	}
	return s.Take(ids, 0, s.Categorical(random, logits))
}
