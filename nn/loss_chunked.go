package nn

import (
	"fmt"
	"slices"

	"github.com/ebbml/ebb"
)

// chunkRows is enough rows of logits to pay for reading the head's weights.
const chunkRows = 128

// ChunkedCrossEntropy is [CrossEntropy] of head(hidden), for a head with many classes such as that
// of a language model. hidden is [..., width], and labels is [...].
//
// It holds the logits of 128 positions at a time, and computes them again for the gradient. It
// never computes those of a position whose label is [IgnoreLabel]. It fails if all are.
func ChunkedCrossEntropy(s ebb.Scope, head Func, hidden, labels ebb.Tensor) ebb.Tensor {
	const name = "ChunkedCrossEntropy"
	if all := hidden.Shape(); len(all) == 0 || !slices.Equal(all[:len(all)-1], labels.Shape()) {
		return s.Fail(name, fmt.Errorf("%w: the labels must have the shape of the hidden states, less its last axis", ebb.ErrShape), hidden, labels)
	}
	all, err := readLabels(labels, nil)
	if err != nil {
		return s.Fail(name, err, hidden, labels)
	}
	var positions, classes []int64
	for i, class := range all {
		if class != IgnoreLabel {
			positions, classes = append(positions, int64(i)), append(classes, class)
		}
	}
	if positions == nil {
		return s.Fail(name, fmt.Errorf("%w: no position has a label, so there is no loss", ebb.ErrIndex), hidden, labels)
	}
	return s.Formula(name, func(s ebb.Scope) ebb.Tensor {
		rows := s.Take(s.Reshape(hidden, len(all), hidden.Dim(-1)), 0, ebb.FromSlice(s, positions, -1))
		total := s.Zeros(hidden.DType())
		for start := 0; start < len(classes); start += chunkRows {
			end := min(start+chunkRows, len(classes))
			part, wanted := s.Slice(rows, 0, start, end), ebb.FromSlice(s, classes[start:end], -1)
			mean := s.Checkpoint(func(s ebb.Scope) ebb.Tensor { return CrossEntropy(s, head.Forward(s, part), wanted) })
			total = s.Add(total, s.Scale(mean, float64(end-start)/float64(len(classes))))
		}
		return total
	})
}
