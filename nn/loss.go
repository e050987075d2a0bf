package nn

import (
	"fmt"
	"slices"
	"sync"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
)

// IgnoreLabel marks a position that a classification loss leaves out, such as padding.
const IgnoreLabel = -100

// CrossEntropy returns the mean negative log probability of integer labels [...]
// under logits [..., classes]. Unlike in PyTorch, the classes are always the last
// axis. A label that is no class, other than [IgnoreLabel], gives [ebb.ErrIndex].
func CrossEntropy(s ebb.Scope, logits, labels ebb.Tensor) ebb.Tensor {
	return SmoothedCrossEntropy(s, logits, labels, 0)
}

// SmoothedCrossEntropy is [CrossEntropy] against labels that give a share of their
// probability, from 0 to 1, evenly to all classes.
func SmoothedCrossEntropy(s ebb.Scope, logits, labels ebb.Tensor, smoothing float64) ebb.Tensor {
	if !(smoothing >= 0 && smoothing <= 1) {
		return s.Fail("CrossEntropy", fmt.Errorf("%w: the smoothing is %v", ebb.ErrIndex, smoothing), logits, labels)
	}
	if d := logits.DType(); (d == ebb.Float16 || d == ebb.BFloat16) && logits.Len() > 0 && logits.Rank() > 0 {
		// The difference of two large 16-bit numbers would keep few digits of the loss.
		return s.Tidy(func(s ebb.Scope) ebb.Tensor {
			return crossEntropy(s, s.Sub(logits, s.Unsqueeze(s.Max(s.StopGradient(logits), -1), -1)), labels, smoothing)
		})
	}
	return crossEntropy(s, logits, labels, smoothing)
}

func crossEntropy(s ebb.Scope, logits, labels ebb.Tensor, smoothing float64) ebb.Tensor {
	return classification(s, "CrossEntropy", logits, labels, func(s ebb.Scope, picked ebb.Tensor) ebb.Tensor {
		if picked = s.Squeeze(picked, -1); smoothing > 0 {
			picked = s.Add(s.Scale(picked, 1-smoothing), s.Scale(s.Mean(logits, -1), smoothing))
		}
		// In this form the gradient takes the place of the logits, and needs no second copy.
		return s.Sub(s.LogSumExp(logits, -1), picked)
	})
}

// NLL is [CrossEntropy] for log probabilities, such as LogSoftmax gives.
func NLL(s ebb.Scope, logProbabilities, labels ebb.Tensor) ebb.Tensor {
	return classification(s, "NLL", logProbabilities, labels, ebb.Scope.Neg)
}

// classification averages a loss of the scores that the labels pick, [..., 1].
func classification(s ebb.Scope, name string, scores, labels ebb.Tensor, loss Func) ebb.Tensor {
	shape, all := labels.Shape(), scores.Shape()
	if len(all) == 0 || !slices.Equal(all[:len(all)-1], shape) {
		return s.Fail(name, fmt.Errorf("%w: the labels must have the shape of the scores, less its last axis", ebb.ErrShape), scores, labels)
	}
	room := labelRooms.Get().(*[4096]int64)
	defer labelRooms.Put(room)
	classes, err := readLabels(labels, room[:])
	if err != nil {
		return s.Fail(name, err, scores, labels)
	}
	var ignored []bool
	counted, limit := len(classes), uint64(scores.Dim(-1))
	for i := firstOutside(classes, 0, limit); i < len(classes); i = firstOutside(classes, i+1, limit) {
		if class := classes[i]; class != IgnoreLabel {
			return s.Fail(name, fmt.Errorf("%w: label %d, at position %d, is not one of the %d classes", ebb.ErrIndex, class, i, limit), scores, labels)
		}
		if ignored == nil {
			ignored = make([]bool, len(classes))
		}
		classes[i], ignored[i], counted = 0, true, counted-1
	}
	all[len(shape)] = 1
	return s.Formula(name, func(s ebb.Scope) ebb.Tensor {
		each := loss(s, s.Gather(scores, -1, ebb.FromSlice(s, classes, all...)))
		if counted == len(classes) {
			return s.Mean(each)
		}
		return s.Scale(s.Mean(s.MaskedFill(each, ebb.FromSlice(s, ignored, each.Shape()...), 0)), float64(len(classes))/float64(counted))
	})
}

// firstOutside returns the position of the next label that is no class, or their number.
//
//go:noinline
func firstOutside(labels []int64, from int, classes uint64) int {
	for i, label := range labels[from:] {
		if uint64(label) >= classes {
			return from + i
		}
	}
	return len(labels)
}

// labelRooms spares Go's collector a copy of each batch's labels.
var labelRooms = sync.Pool{New: func() any { return new([4096]int64) }}

func readLabels(labels ebb.Tensor, room []int64) ([]int64, error) {
	switch labels.DType() {
	case ebb.Int64:
		return ebb.Internal(op.Key{}).Int64sIn(room, labels)
	case ebb.Int32:
		return widened(ebb.ToSlice[int32](labels))
	case ebb.Uint8:
		return widened(ebb.ToSlice[uint8](labels))
	}
	return nil, fmt.Errorf("%w: labels must be int64, int32 or uint8", ebb.ErrDType)
}

func widened[T int32 | uint8](narrow []T, err error) ([]int64, error) {
	wide := make([]int64, len(narrow))
	for i, v := range narrow {
		wide[i] = int64(v)
	}
	return wide, err
}

// MSE returns the mean squared difference of two tensors of one shape.
func MSE(s ebb.Scope, predicted, target ebb.Tensor) ebb.Tensor {
	return pairwise(s, "MSE", predicted, target, func(s ebb.Scope) ebb.Tensor { return s.Square(s.Sub(predicted, target)) })
}

// L1 returns the mean absolute difference of two tensors of one shape.
func L1(s ebb.Scope, predicted, target ebb.Tensor) ebb.Tensor {
	return pairwise(s, "L1", predicted, target, func(s ebb.Scope) ebb.Tensor { return s.Abs(s.Sub(predicted, target)) })
}

// Huber is half of [MSE] for differences up to delta, and grows linearly beyond.
func Huber(s ebb.Scope, predicted, target ebb.Tensor, delta float64) ebb.Tensor {
	if !(delta > 0) {
		return s.Fail("Huber", fmt.Errorf("%w: delta is %v, and must be positive", ebb.ErrIndex, delta), predicted, target)
	}
	return pairwise(s, "Huber", predicted, target, func(s ebb.Scope) ebb.Tensor {
		difference := s.Sub(predicted, target)
		near := s.Clamp(difference, -delta, delta)
		return s.Mul(near, s.Sub(difference, s.Scale(near, 0.5)))
	})
}

// BinaryCrossEntropy returns the mean cross-entropy of Sigmoid(logits) against
// probabilities of the same shape, as PyTorch's BCEWithLogitsLoss does.
func BinaryCrossEntropy(s ebb.Scope, logits, target ebb.Tensor) ebb.Tensor {
	return pairwise(s, "BinaryCrossEntropy", logits, target, func(s ebb.Scope) ebb.Tensor {
		return s.Sub(s.Softplus(logits), s.Mul(logits, target))
	})
}

// pairwise refuses to broadcast, since [n] against [n, 1] would train on nonsense.
func pairwise(s ebb.Scope, name string, predicted, target ebb.Tensor, each func(ebb.Scope) ebb.Tensor) ebb.Tensor {
	if !slices.Equal(predicted.Shape(), target.Shape()) {
		return s.Fail(name, fmt.Errorf("%w: the prediction and the target must have one shape", ebb.ErrShape), predicted, target)
	}
	return s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Mean(each(s)) })
}
