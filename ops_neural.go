package ebb

import (
	"math"
	"slices"

	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/queue"
)

// This file holds the operations that networks are built and trained with: products,
// attention, normalisation and the updates of the optimizers.

// MatMul returns the matrix product of the last two axes, and broadcasts the
// others. A vector acts as a row on the left and a column on the right, as in NumPy.
func (s Scope) MatMul(a, b Tensor) Tensor { return s.apply(op.MatMul, op.Args{}, a, b) }

// MixedMatMul is [Scope.MatMul] of a Float32 x by a matrix of Float16, BFloat16 or
// Int8 weights, which it reads as Float32 without making a copy. For a few rows of x,
// it is fastest when the weights are the transpose of a dense [out, in] tensor.
func (s Scope) MixedMatMul(x, weights Tensor) Tensor {
	return s.apply(op.MixedMatMul, op.Args{}, x, weights)
}

// AttentionOptions adjusts [Scope.Attention]. The zero value lets every query see
// every key.
type AttentionOptions struct {
	// Causal hides later keys. The last query lines up with the last key, as a
	// key-value cache needs.
	Causal bool
	// Mask, unless it is the zero Tensor, broadcasts to [..., queries, keys]. It holds
	// bools that are true where attention is allowed, or floats to add to the scores.
	Mask Tensor
	// Scale multiplies the scores. 0 means 1 / sqrt(width).
	Scale float64
}

// Attention returns Softmax(Scale * q·kᵀ)·v without storing all the scores. It takes
// q [..., queries, width], k [..., keys, width] and v [..., keys, any], and
// broadcasts the leading axes. A query that sees no key gives zeros.
func (s Scope) Attention(q, k, v Tensor, opts AttentionOptions) Tensor {
	if opts.Scale == 0 {
		opts.Scale = 1 / math.Sqrt(float64(max(q.Dim(-1), 1)))
	}
	args := op.Pack(op.AttentionArgs{Scale: opts.Scale, Causal: opts.Causal})
	if opts.Mask == (Tensor{}) {
		return s.apply(op.Attention, args, q, k, v)
	}
	return s.apply(op.Attention, args, q, k, v, opts.Mask)
}

// Softmax returns Exp(t), scaled to sum to 1 along an axis.
func (s Scope) Softmax(t Tensor, axis int) Tensor { return s.apply(op.Softmax, op.Along(axis), t) }

// LogSoftmax returns the logarithm of [Scope.Softmax], with no underflow.
func (s Scope) LogSoftmax(t Tensor, axis int) Tensor {
	return s.apply(op.LogSoftmax, op.Along(axis), t)
}

// LayerNorm gives the last axis mean 0 and variance 1, with epsilon added to the
// variance, then multiplies by weight and adds bias. Either may be the zero Tensor.
func (s Scope) LayerNorm(t, weight, bias Tensor, epsilon float64) Tensor {
	args, none := op.Pack(op.NormArgs{Epsilon: epsilon}), Tensor{}
	switch {
	case weight == none && bias == none:
		return s.apply(op.LayerNorm, args, t)
	case bias == none:
		return s.apply(op.LayerNorm, args, t, weight)
	case weight == none:
		return s.Formula("LayerNorm", func(s Scope) Tensor { return s.apply(op.LayerNorm, args, t, s.OnesLike(bias), bias) })
	}
	return s.apply(op.LayerNorm, args, t, weight, bias)
}

// RMSNorm divides the last axis by the root of its mean square, to which epsilon is added.
// It then multiplies by weight, unless that is the zero Tensor.
func (s Scope) RMSNorm(t, weight Tensor, epsilon float64) Tensor {
	args := op.Pack(op.NormArgs{Epsilon: epsilon})
	if weight == (Tensor{}) {
		return s.apply(op.RMSNorm, args, t)
	}
	return s.apply(op.RMSNorm, args, t, weight)
}

// RotaryOptions adjusts [Scope.Rotary]. The zero value pairs feature i with feature i + pairs,
// as transformers does.
type RotaryOptions struct {
	// Interleaved pairs feature 2i with feature 2i + 1, as GPT-J and Llama's GGUF files do.
	Interleaved bool
}

// Rotary applies rotary position embeddings to t [..., width]. It turns each pair of features (a, b)
// into (a·cos - b·sin, b·cos + a·sin). cos and sin are [..., pairs], and broadcast over the other
// axes of t. Features after the first 2·pairs stay as they are.
func (s Scope) Rotary(t, cos, sin Tensor, opts RotaryOptions) Tensor {
	args := op.Pack(op.RotaryArgs(opts))
	if d := t.DType(); (d == Float16 || d == BFloat16) && cos.DType() == d && sin.DType() == d {
		return s.Formula("Rotary", func(s Scope) Tensor {
			return s.Cast(s.apply(op.Rotary, args, s.Cast(t, Float32), s.Cast(cos, Float32), s.Cast(sin, Float32)), d)
		})
	}
	return s.apply(op.Rotary, args, t, cos, sin)
}

// GroupNorm splits the channels of x [batch, channels, ...] into groups, and gives each group
// of each sample mean 0 and variance 1, with epsilon added to the variance. It then multiplies
// by weight [channels] and adds bias [channels]. Either may be the zero Tensor.
func (s Scope) GroupNorm(x Tensor, groups int, weight, bias Tensor, epsilon float64) Tensor {
	return s.groupNorm("GroupNorm", x, groups, weight, bias, epsilon)
}

// InstanceNorm is [Scope.GroupNorm] with a group for each channel.
func (s Scope) InstanceNorm(x, weight, bias Tensor, epsilon float64) Tensor {
	return s.groupNorm("InstanceNorm", x, max(x.Dim(1), 1), weight, bias, epsilon)
}

func (s Scope) groupNorm(name string, x Tensor, groups int, weight, bias Tensor, epsilon float64) Tensor {
	a, err := sameFloats(x, weight, bias)
	batch, channels := a.Shape[0], a.Shape[1]
	switch {
	case err != nil:
	case a.Rank < 2:
		err = op.Errorf(ErrShape, "the input needs axes for the batch and the channels")
	case groups < 1 || channels%groups != 0:
		err = op.Errorf(ErrShape, "%d groups do not divide %d channels", groups, channels)
	case !isVectorOrAbsent(weight, channels) || !isVectorOrAbsent(bias, channels):
		err = op.Errorf(ErrShape, "the weight and the bias must have shape [%d]", channels)
	}
	if err != nil {
		return s.fail(name, err, x)
	}
	return s.Formula(name, func(s Scope) Tensor {
		perGroup := func(t Tensor) Tensor { return s.Reshape(t, batch, groups, 1, 1) }
		perChannel := func(t Tensor) Tensor { return s.Reshape(s.inFloat32(t), groups, channels/groups, 1) }
		y := s.Reshape(s.inFloat32(x), batch, groups, channels/groups, a.Len()/max(batch*channels, 1))
		// In this order, the centred values are all that a gradient has to keep.
		y = s.Sub(y, perGroup(s.Mean(y, 2, 3)))
		scale := perGroup(s.Rsqrt(s.AddScalar(s.Var(y, 0, 2, 3), epsilon)))
		if weight != (Tensor{}) {
			scale = s.Mul(scale, perChannel(weight))
		}
		if y = s.Mul(y, scale); bias != (Tensor{}) {
			y = s.Add(y, perChannel(bias))
		}
		return s.asType(s.Reshape(y, a.Dims()...), a.DType)
	})
}

func isVectorOrAbsent(t Tensor, n int) bool { return t == Tensor{} || t.Rank() == 1 && t.Len() == n }

// sameFloats returns the array of x, after checking that it holds floats and that the others
// have its type or are the zero Tensor.
func sameFloats(x Tensor, others ...Tensor) (op.Array, error) {
	a, err := x.floatArray()
	for _, t := range others {
		if err != nil || t == (Tensor{}) {
			continue
		}
		var b op.Array
		if b, err = t.array(); err == nil && b.DType != a.DType {
			err = op.Errorf(ErrDType, "the operands hold both %v and %v", a.DType, b.DType)
		}
	}
	return a, err
}

// inFloat32 widens a 16-bit float, so that a formula rounds only once. It may return t itself.
func (s Scope) inFloat32(t Tensor) Tensor {
	if d := t.DType(); d == Float16 || d == BFloat16 {
		return s.Cast(t, Float32)
	}
	return t
}

// asType undoes inFloat32.
func (s Scope) asType(t Tensor, dt op.DType) Tensor {
	if t.DType() == DType(dt) {
		return t
	}
	return s.Cast(t, DType(dt))
}

// SGDOptions holds the coefficients of [Scope.SGDUpdate].
type SGDOptions struct {
	LR, Momentum, Dampening, WeightDecay float64
	Nesterov                             bool
}

// SGDUpdate takes one step of PyTorch's SGD on w, in place and in one pass. Package
// optim keeps the state for you.
//
// momentum starts as zeros, or is the zero Tensor for none. It is dense, has the shape
// of w, and holds Float64 if w does and Float32 otherwise. No two operands may
// share memory. No gradient flows through an update.
func (s Scope) SGDUpdate(w, grad, momentum Tensor, opts SGDOptions) {
	dsts := []Tensor{w, momentum}
	if momentum == (Tensor{}) && opts.Momentum == 0 {
		dsts = dsts[:1]
	}
	args := op.SGDArgs{Rate: opts.LR, Decay: opts.WeightDecay, Momentum: opts.Momentum, Dampening: opts.Dampening, Nesterov: opts.Nesterov}
	s.update(op.SGDUpdate, op.Pack(args), dsts, grad, args.Rate, args.Decay, args.Momentum, args.Dampening)
}

// AdamOptions holds the coefficients of [Scope.AdamUpdate]. None has a default.
type AdamOptions struct {
	LR, Beta1, Beta2, Epsilon, WeightDecay float64
	// Decoupled shrinks the weights, as AdamW does, rather than add to the gradient.
	Decoupled bool
	// Step counts the updates, this one included.
	Step int
}

// AdamUpdate is [Scope.SGDUpdate] for PyTorch's Adam and AdamW, whose state is the
// running averages of the gradient and of its square.
func (s Scope) AdamUpdate(w, grad, average, averageSquare Tensor, opts AdamOptions) {
	if opts.Step < 1 || !(opts.Beta1 >= 0 && opts.Beta1 < 1 && opts.Beta2 >= 0 && opts.Beta2 < 1) {
		s.Fail("AdamUpdate", op.Errorf(ErrIndex, "the step is %d and the betas are %v and %v; steps count from 1, and betas lie in [0, 1)",
			opts.Step, opts.Beta1, opts.Beta2), w, grad)
		return
	}
	// Both corrections for starting at zero fold into the rate and epsilon.
	step := float64(opts.Step)
	root := math.Sqrt(1 - math.Pow(opts.Beta2, step))
	args := op.AdamArgs{
		Rate:  opts.LR * root / (1 - math.Pow(opts.Beta1, step)),
		Decay: opts.WeightDecay, Beta1: opts.Beta1, Beta2: opts.Beta2, Epsilon: opts.Epsilon * root, Decoupled: opts.Decoupled,
	}
	if opts.Decoupled {
		args.Decay *= opts.LR
	}
	s.update(op.AdamUpdate, op.Pack(args), []Tensor{w, average, averageSquare}, grad, args.Rate, args.Decay, args.Epsilon)
}

func (s Scope) update(code op.Code, args op.Args, dsts []Tensor, grad Tensor, coefficients ...float64) {
	if err := checkUpdate(dsts, grad, coefficients); err != nil {
		s.Fail(code.String(), err, append(slices.Clone(dsts), grad)...)
		return
	}
	s.writeAll(code.String(), code, args, dsts, []Tensor{grad})
}

func checkUpdate(dsts []Tensor, grad Tensor, coefficients []float64) error {
	if slices.ContainsFunc(coefficients, func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) }) {
		return op.Errorf(ErrIndex, "a coefficient is not finite")
	}
	// The kernel compares addresses too, for borrowed slices, but it may run later.
	extents := [4]extent{grad.extent()}
	for i, dst := range dsts {
		extents[i+1] = dst.extent()
		if slices.ContainsFunc(extents[:i+1], extents[i+1].overlaps) {
			return op.ErrUpdateOverlap
		}
	}
	return nil
}

// An extent is the bytes of a storage that a tensor spans.
type extent struct {
	storage  *queue.Storage
	from, to int
}

func (t Tensor) extent() extent {
	st := t.tryLock()
	if st == nil {
		return extent{}
	}
	defer st.Unlock()
	return extent{st, t.h.offset, t.h.offset + t.h.array.Span()*t.h.array.DType.Size()}
}

func (e extent) overlaps(other extent) bool {
	return e.storage == other.storage && max(e.from, other.from) < min(e.to, other.to)
}
