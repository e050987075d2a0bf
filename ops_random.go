package ebb

import (
	"fmt"
	"sync/atomic"

	"github.com/ebbml/ebb/internal/op"
)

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

// uniform calls Uniform or RandInt as a step of the named operation.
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
	return s.composite("Bernoulli", func(s Scope) Tensor {
		return s.Less(s.uniform("Bernoulli", op.Uniform, g, 0, 1, Float32, shape), s.Full(Float32, p))
	})
}

// Permutation returns the Int64 numbers from 0 to n-1 in random order.
func (s Scope) Permutation(g *Generator, n int) Tensor {
	return s.composite("Permutation", func(s Scope) Tensor {
		return s.ArgSort(s.uniform("Permutation", op.Uniform, g, 0, 1, Float64, []int{n}), 0, Ascending)
	})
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
	return s.composite("Categorical", func(s Scope) Tensor {
		peak := s.Unsqueeze(s.reduceAs("Categorical", op.PeakLogit, 0, logits, []int{-1}), -1)
		noise := s.Log(s.Neg(s.Log(s.uniform("Categorical", op.Uniform, g, 0x1p-1022, 1, Float64, a.Dims()))))
		shifted := s.Sub(s.Cast(logits, Float64), s.Cast(peak, Float64))
		return s.reduceAs("Categorical", op.ArgMax, 0, s.Sub(shifted, noise), []int{-1})
	})
}
