package generate

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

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
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], p.Seed)
	binary.LittleEndian.PutUint64(seed[8:], uint64(row))
	random := rand.New(rand.NewChaCha8(seed))
	return func(k *picker, logits logitRows) error {
		best, describe, err := k.prepare(q, logits)
		if err != nil {
			return err
		}
		id, err := p.draw(k, k.row[best], random.Float64())
		if err != nil {
			return err
		}
		return q.accept(describe(id))
	}, nil
}

// draw chooses from k.row, whose greatest is peak, with a number from 0 up to 1. It takes one
// such number and sorts few logits, where Scope.Categorical and Scope.Sort on a large
// vocabulary would take as long as a small model's step.
func (p Sample) draw(k *picker, peak float32, random float64) (int, error) {
	logits := k.row
	var ids []int
	err := k.scope.Do(func(s ebb.Scope) (err error) {
		t := ebb.Borrow(s, logits, -1)
		if 0 < p.TopK && p.TopK < len(logits) {
			var places ebb.Tensor
			t, places = s.TopK(t, 0, p.TopK)
			ids, _ = ebb.ToSlice[int](places) // t has the same error
			if logits, err = ebb.ToSlice[float32](t); err != nil {
				return err
			}
		}
		// With the greatest at 0, no temperature can make a logit overflow upwards.
		k.weights = slices.Grow(k.weights[:0], len(logits))[:len(logits)]
		s.Assign(ebb.Borrow(s, k.weights, -1), s.Exp(s.Scale(s.AddScalar(t, -float64(peak)), 1/p.Temperature)))
		return nil
	})
	if err != nil {
		return 0, err
	}
	if 0 < p.TopP && p.TopP < 1 {
		keepNucleus(logits, k.weights, peak, p.TopP)
	}
	at := choose(k.weights, max(float32(p.MinP), math.SmallestNonzeroFloat32), random)
	if ids != nil {
		return ids[at], nil
	}
	return at, nil
}

// keepNucleus leaves their weights only to the fewest tokens that have a share of the whole. It
// groups the logits by their distance from the peak, and sorts only the group in which the share is reached.
func keepNucleus(logits, weights []float32, peak float32, share float64) {
	const groups, width = 4096, 1.0 / 64
	group := func(i int) int {
		if distance := (peak - logits[i]) / width; distance < groups {
			return int(distance)
		}
		return groups - 1
	}
	var masses [groups]float64
	for i, weight := range weights {
		masses[group(i)] += float64(weight)
	}
	var left float64
	for _, mass := range masses[:] {
		left += mass
	}
	last := 0
	for left *= share; last < groups-1 && masses[last] < left; last++ {
		left -= masses[last]
	}
	var members []int
	for i, weight := range weights {
		if g := group(i); g > last {
			weights[i] = 0
		} else if g == last && weight > 0 {
			members = append(members, i)
		}
	}
	slices.SortFunc(members, func(a, b int) int { return cmp.Or(cmp.Compare(logits[b], logits[a]), a-b) })
	for _, i := range members {
		if left <= 0 {
			weights[i] = 0
		}
		left -= float64(weights[i])
	}
}

// choose returns a place whose weight is at least least, with a chance in proportion to that weight.
func choose(weights []float32, least float32, random float64) (at int) {
	var left float64
	for _, weight := range weights {
		if weight >= least {
			left += float64(weight)
		}
	}
	left *= random
	for i, weight := range weights {
		if weight >= least {
			if at, left = i, left-float64(weight); left < 0 {
				break
			}
		}
	}
	return at
}
