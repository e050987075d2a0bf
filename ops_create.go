package ebb

import (
	"fmt"
	"math"
	"sync/atomic"

	"github.com/ebbml/ebb/internal/op"
)

// This file holds the operations that fill, copy, convert and draw tensors.

// Zeros returns a tensor of zeros.
func (s Scope) Zeros(dt DType, shape ...int) Tensor {
	return s.create("Zeros", op.Fill, op.Scalar(0), dt, shape)
}

// Ones returns a tensor of ones.
func (s Scope) Ones(dt DType, shape ...int) Tensor {
	return s.create("Ones", op.Fill, op.Scalar(1), dt, shape)
}

// Full returns a tensor filled with v. An integer type truncates v, and refuses
// one that it cannot hold.
func (s Scope) Full(dt DType, v float64, shape ...int) Tensor {
	return s.create("Full", op.Fill, op.Scalar(v), dt, shape)
}

// ZerosLike is [Scope.Zeros] with the type and shape of t.
func (s Scope) ZerosLike(t Tensor) Tensor { return s.fullLike("ZerosLike", t, 0) }

// OnesLike is [Scope.Ones] with the type and shape of t.
func (s Scope) OnesLike(t Tensor) Tensor { return s.fullLike("OnesLike", t, 1) }

// FullLike is [Scope.Full] with the type and shape of t.
func (s Scope) FullLike(t Tensor, v float64) Tensor { return s.fullLike("FullLike", t, v) }

func (s Scope) fullLike(name string, t Tensor, v float64) Tensor {
	a, err := t.array()
	if err != nil {
		return s.fail(name, err, t)
	}
	return s.create(name, op.Fill, op.Scalar(v), DType(a.DType), a.Dims())
}

// Arange returns the vector start, start+step, and so on, up to but not including
// end. It is empty if step leads away from end.
func (s Scope) Arange(dt DType, start, end, step float64) Tensor {
	count := math.Ceil((end - start) / step)
	if step == 0 || math.IsInf(step, 0) || !(math.Abs(count) < math.MaxInt) {
		return s.fail("Arange", op.Errorf(ErrShape, "steps of %v from %v to %v cannot be counted", step, start, end))
	}
	return s.create("Arange", op.Arange, op.Pack(op.ArangeArgs{Start: start, Step: step}), dt, []int{max(int(count), 0)})
}

// Linspace returns count evenly spaced values from first to last.
func (s Scope) Linspace(dt DType, first, last float64, count int) Tensor {
	return s.Formula("Linspace", func(s Scope) Tensor {
		step := (last - first) / float64(max(count-1, 1))
		t := s.create("Linspace", op.Arange, op.Pack(op.ArangeArgs{Start: first, Step: step}), dt, []int{count})
		if count > 1 {
			// Rounding can make the steps miss it.
			s.Fill(s.Select(t, 0, -1), last)
		}
		return t
	})
}

// Eye returns the identity matrix of size n.
func (s Scope) Eye(dt DType, n int) Tensor {
	return s.Formula("Eye", func(s Scope) Tensor {
		t := s.create("Eye", op.Fill, op.Scalar(0), dt, []int{n, n})
		s.Fill(s.Diagonal(t), 1)
		return t
	})
}

// Fill writes v to every element of dst, whatever it held before.
func (s Scope) Fill(dst Tensor, v float64) { s.write("Fill", op.Fill, op.Scalar(v), dst) }

// Assign copies src, which has the type of dst and broadcasts to its shape, into
// dst. It is right even when they overlap. In a region, the operation that makes
// src writes straight into dst if nothing else needs src.
func (s Scope) Assign(dst, src Tensor) { s.write("Assign", op.Copy, op.Args{}, dst, src) }

// Clone returns a dense copy of t.
func (s Scope) Clone(t Tensor) Tensor { return s.convert("Clone", t, t.DType()) }

// Contiguous returns a new handle on t if it is dense, and a dense copy if not.
func (s Scope) Contiguous(t Tensor) Tensor {
	if t.IsDense() {
		return s.view("Contiguous", t, sameView)
	}
	return s.convert("Contiguous", t, t.DType())
}

// Cast converts t to another type. If t has that type already, the result is a new
// handle on the same storage. Floats become integers by truncation, with NaN as 0,
// and integers that do not fit wrap around.
func (s Scope) Cast(t Tensor, dt DType) Tensor {
	if t.DType() == dt {
		return s.view("Cast", t, sameView)
	}
	return s.convert("Cast", t, dt)
}

func (s Scope) convert(name string, t Tensor, dt DType) Tensor {
	a, err := t.array()
	if err != nil {
		return s.fail(name, err, t)
	}
	return s.create(name, op.Copy, op.Args{}, dt, a.Dims(), t)
}

// A Generator is a seeded source of random tensors. What an operation draws depends
// only on the seed and on how many were called before it, not on when it runs or
// on how many threads. It is safe for concurrent use, and not for cryptography.
type Generator struct {
	seed  uint64
	draws atomic.Uint64
}

var errNilGenerator = invalid("the generator is nil; use NewGenerator")

// NewGenerator returns a generator with the given seed.
func NewGenerator(seed uint64) *Generator { return &Generator{seed: seed} }

// MarshalText returns the seed and the number of draws so far.
func (g *Generator) MarshalText() ([]byte, error) {
	if g == nil {
		return nil, explain("MarshalText", errNilGenerator)
	}
	return fmt.Appendf(nil, "%d:%d", g.seed, g.draws.Load()), nil
}

// UnmarshalText makes g go on from where MarshalText was called. Nothing may be
// drawing from g meanwhile.
func (g *Generator) UnmarshalText(text []byte) error {
	if g == nil {
		return explain("UnmarshalText", errNilGenerator)
	}
	var seed, draws uint64
	if _, err := fmt.Sscanf(string(text)+"\n", "%d:%d\n", &seed, &draws); err != nil {
		return fmt.Errorf("ebb: %.50q is not the state of a Generator: %w", text, err)
	}
	g.seed = seed
	g.draws.Store(draws)
	return nil
}

// nextKey returns the key of a new draw.
func (g *Generator) nextKey() op.RandomKey { return op.RandomKey{Seed: g.seed, Stream: g.draws.Add(1)} }

// uniform calls Uniform, RandInt or Permutation as a step of the named operation.
func (s Scope) uniform(name string, code op.Code, g *Generator, low, high float64, dt DType, shape []int) Tensor {
	if g == nil {
		return s.fail(name, errNilGenerator)
	}
	return s.create(name, code, op.Pack(op.UniformArgs{Low: low, High: high, Key: g.nextKey()}), dt, shape)
}

// Uniform draws floats evenly from [low, high).
func (s Scope) Uniform(g *Generator, dt DType, low, high float64, shape ...int) Tensor {
	return s.uniform("Uniform", op.Uniform, g, low, high, dt, shape)
}

// Normal draws floats from a normal distribution.
func (s Scope) Normal(g *Generator, dt DType, mean, std float64, shape ...int) Tensor {
	if g == nil {
		return s.fail("Normal", errNilGenerator)
	}
	return s.create("Normal", op.Normal, op.Pack(op.NormalArgs{Mean: mean, Std: std, Key: g.nextKey()}), dt, shape)
}

// RandInt draws integers evenly from [low, high), whose ends lie within ±2⁵³.
func (s Scope) RandInt(g *Generator, dt DType, low, high int64, shape ...int) Tensor {
	if low < -1<<53 || high > 1<<53 {
		return s.fail("RandInt", op.Errorf(ErrIndex, "the range [%d, %d) goes beyond ±2^53", low, high))
	}
	return s.uniform("RandInt", op.RandInt, g, float64(low), float64(high), dt, shape)
}

// Bernoulli draws bools that are true with probability p.
func (s Scope) Bernoulli(g *Generator, p float64, shape ...int) Tensor {
	if !(p >= 0 && p <= 1) {
		return s.fail("Bernoulli", op.Errorf(ErrIndex, "the probability is %v", p))
	}
	return s.Formula("Bernoulli", func(s Scope) Tensor {
		return s.Less(s.uniform("Bernoulli", op.Uniform, g, 0, 1, Float32, shape), s.Full(Float32, p))
	})
}

// Permutation returns the Int64 numbers from 0 to n-1 in random order.
func (s Scope) Permutation(g *Generator, n int) Tensor {
	return s.uniform("Permutation", op.Permutation, g, 0, 1, Int64, []int{n})
}

// Categorical draws one Int64 position along the last axis of logits, with the
// probabilities that [Scope.Softmax] gives them, and removes that axis. A logit of
// -Inf rules its position out. A row that holds NaN or +Inf, or only -Inf, gives
// [ErrIndex]. In a region that is found when the operation runs, not at the call.
func (s Scope) Categorical(g *Generator, logits Tensor) Tensor {
	a, err := logits.floatArray()
	if err != nil {
		return s.fail("Categorical", err, logits)
	}
	// The greatest logit, once Gumbel noise is added, has that distribution. The
	// noise is in float64 so that its tail reaches the rarest classes, and the
	// logits are shifted to 0 so that huge ones do not round it away.
	return s.Formula("Categorical", func(s Scope) Tensor {
		peak := s.Unsqueeze(s.reduceAs("Categorical", op.PeakLogit, 0, logits, []int{-1}), -1)
		noise := s.Log(s.Neg(s.Log(s.uniform("Categorical", op.Uniform, g, 0x1p-1022, 1, Float64, a.Dims()))))
		shifted := s.Sub(s.Cast(logits, Float64), s.Cast(peak, Float64))
		return s.reduceAs("Categorical", op.ArgMax, 0, s.Sub(shifted, noise), []int{-1})
	})
}
