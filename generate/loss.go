package generate

import (
	"fmt"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/nn"
)

// An Example is a text to train a [Model] on.
type Example struct {
	IDs []int
	// Learned is true for each token that the model should learn to write, and false for one that
	// it only reads. Nil means all. The first token is never learned, since nothing comes before it.
	Learned []bool
}

// Targets returns how many tokens the example adds to a loss.
func (e Example) Targets() (n int) {
	for i := 1; i < len(e.IDs); i++ {
		if e.learns(i) {
			n++
		}
	}
	return n
}

func (e Example) learns(i int) bool { return e.Learned == nil || i < len(e.Learned) && e.Learned[i] }

// Loss returns the mean cross-entropy of the learned tokens of a batch, each given those before it.
// The examples may differ in length. It holds few of the logits at once, as [nn.ChunkedCrossEntropy] does.
func Loss(s ebb.Scope, model Model, batch []Example) ebb.Tensor {
	const name = "generate.Loss"
	time := 0
	for i, e := range batch {
		if e.Learned != nil && len(e.Learned) != len(e.IDs) {
			return s.Fail(name, fmt.Errorf("%w: example %d has %d IDs, and %d values in Learned", ebb.ErrShape, i, len(e.IDs), len(e.Learned)))
		}
		// The model need not read the last learned token, or any after it.
		for at := len(e.IDs) - 1; at > time; at-- {
			if e.learns(at) {
				time = at
			}
		}
	}
	if model == nil || time == 0 {
		return s.Fail(name, fmt.Errorf("%w: it needs a model, and a batch with a token to learn", ebb.ErrShape))
	}
	// No token sees a later one, so padding at the end needs no mask.
	ids, labels := make([]int, len(batch)*time), slices.Repeat([]int{nn.IgnoreLabel}, len(batch)*time)
	for i, e := range batch {
		copy(ids[i*time:][:time], e.IDs)
		for at := 1; at < len(e.IDs) && at <= time; at++ {
			if e.learns(at) {
				labels[i*time+at-1] = e.IDs[at]
			}
		}
	}
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		hidden := model.Hidden(s, Input{IDs: ebb.FromSlice(s, ids, len(batch), time)})
		return nn.ChunkedCrossEntropy(s, model.Head, hidden, ebb.FromSlice(s, labels, len(batch), time))
	})
}
