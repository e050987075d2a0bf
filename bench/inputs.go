package main

import (
	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/bench/internal/worker"
)

// The figures that ebb's worker reports beside its time.
const (
	peakFigure        = "peak bytes"
	stateFigure       = "state bytes" // weights and optimizer state
	allocationsFigure = "Go allocations"
	collectingFigure  = "percent collecting"
	perplexityFigure  = "perplexity"
)

type job = worker.Job

func filled[T ebb.Element](s ebb.Scope, dt ebb.DType, shape []int, value func(i int) T) ebb.Tensor {
	t := s.Zeros(dt, shape...)
	if err := ebb.With(t, func(data []T) {
		for i := range data {
			data[i] = value(i)
		}
	}); err != nil {
		return s.Fail("filled", err)
	}
	return t
}

// floats lie in [-1, 1).
func floats(s ebb.Scope, seed int, shape ...int) ebb.Tensor {
	return filled(s, ebb.Float32, shape, func(i int) float32 { return worker.Float(seed, i) })
}

// integers lie in [0, limit).
func integers(s ebb.Scope, seed, limit int, shape ...int) ebb.Tensor {
	return filled(s, ebb.Int64, shape, func(i int) int64 { return int64(worker.Noise(seed, i) % limit) })
}

// forward makes a job of a function whose dense result is dropped at each step.
func forward(f func() ebb.Tensor) (j job, _ error) {
	j.Step = func() error {
		f().Release() // an error stays on the scope, which is checked after each round
		return nil
	}
	first := f()
	defer first.Release()
	err := ebb.With(first, func(values []float32) { j.Result = worker.Sample(values) })
	return j, err
}
