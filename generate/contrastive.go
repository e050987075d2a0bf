package generate

import (
	"math"

	"github.com/ebbml/ebb"
)

// maxRivals is the most beams or candidates.
const maxRivals = 256

// Contrastive tries the likeliest few tokens, and takes the one with the best
//
//	(1 - α) · probability - α · similarity
//
// where similarity is the greatest cosine between the token's hidden state and an
// earlier one. This avoids the loops that [Greedy] falls into, with no randomness.
type Contrastive struct {
	// TopK is the number of tokens to try, from 1 to 256. 4 is usual.
	TopK int
	// PenaltyAlpha is α, from 0 to 1. 0.6 is usual.
	PenaltyAlpha float64
}

// Validate reports a setting that is out of range.
func (c Contrastive) Validate() error {
	switch {
	case c.TopK < 1 || c.TopK > maxRivals:
		return invalidf("top-k is %d, and contrastive search takes 1 to %d", c.TopK, maxRivals)
	case math.IsNaN(c.PenaltyAlpha) || c.PenaltyAlpha < 0 || c.PenaltyAlpha > 1:
		return invalidf("the penalty alpha is %v, and must be from 0 to 1", c.PenaltyAlpha)
	}
	return nil
}

// A trial is the state of a contrastive search. The model reads the candidates as rivals
// for one place, so they share the sequence's pages, which also hold its hidden states.
type trial struct {
	Contrastive
	// candidates is empty until the prompt has been read.
	candidates    []Token
	probabilities []float32
	winner        int
}

func (c Contrastive) begin(q *sequence, _ int) (searcher, error) {
	if c.TopK > q.spec.Vocabulary {
		return nil, invalidf("top-k is %d, which is more than the model's vocabulary of %d", c.TopK, q.spec.Vocabulary)
	}
	t := &trial{Contrastive: c}
	q.trial, q.branches[0].private = t, true
	return func(k *picker, logits logitRows) error {
		if len(t.candidates) > 0 {
			if err := q.accept(t.candidates[t.winner]); err != nil || q.result.Stop != "" {
				return err
			}
			q.branches[0].read++
		}
		_, describe, err := k.prepare(q, logits)
		if err != nil {
			return err
		}
		t.candidates, t.probabilities = t.candidates[:0], t.probabilities[:0]
		for _, id := range topK(k.row, c.TopK) {
			t.candidates = append(t.candidates, describe(id))
		}
		err = k.logSoftmax(k.row)
		for _, candidate := range t.candidates {
			t.probabilities = append(t.probabilities, float32(math.Exp(float64(k.row[candidate.ID]))))
		}
		return err
	}, nil
}

// observe takes the hidden states [tokens, width] of a segment. It remembers them, and if
// they are the candidates', it chooses the winner and moves that to the first of their slots.
func (t *trial) observe(s ebb.Scope, g *segment, hidden ebb.Tensor) error {
	states := s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Div(hidden, s.Unsqueeze(s.Norm(hidden, -1), -1)) })
	if g.store(s, statesPlane, states, 0, len(g.ids)); !g.rivals {
		return nil
	}
	winner, err := ebb.Item[int](s.Tidy(func(s ebb.Scope) ebb.Tensor {
		var cosines []ebb.Tensor
		for _, earlier := range g.parts(s, statesPlane, g.read) {
			cosines = append(cosines, s.MatMul(states, s.SwapAxes(earlier, 0, 1)))
		}
		similarity := s.Max(s.Concat(1, cosines...), 1)
		return s.ArgMax(s.Sub(s.Scale(ebb.FromSlice(s, t.probabilities, -1), 1-t.PenaltyAlpha), s.Scale(similarity, t.PenaltyAlpha)))
	}))
	if t.winner = winner; err == nil && winner > 0 {
		g.moveSlot(s, g.read, g.read+winner)
	}
	return err
}
