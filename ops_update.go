package ebb

import (
	"math"
	"slices"

	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/queue"
)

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
