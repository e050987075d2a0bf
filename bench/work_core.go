package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ebbml/ebb"
)

func product(e *env) (job, error) {
	s, batch, m, k, n := e.s, e.Sizes[0], e.Sizes[1], e.Sizes[2], e.Sizes[3]
	lead := choose(batch > 1, []int{batch}, nil)
	matrix := func(seed, rows, columns, flip int) ebb.Tensor {
		if flip != 0 {
			return s.SwapAxes(floats(s, seed, append(lead, columns, rows)...), -1, -2)
		}
		return floats(s, seed, append(lead, rows, columns)...)
	}
	a, b := matrix(1, m, k, e.Sizes[4]), matrix(2, k, n, e.Sizes[5])
	return forward(func() ebb.Tensor { return s.MatMul(a, b) })
}

func add(e *env) (job, error) {
	s := e.s
	a, b := floats(s, 1, e.Sizes...), floats(s, 2, e.Sizes...)
	j, err := forward(func() ebb.Tensor { return s.Add(a, b) })
	e.figures[allocationsFigure] = testing.AllocsPerRun(1000, func() { _ = j.Step() })
	return j, err
}

func chain(e *env) (job, error) {
	x, y := floats(e.s, 1, e.Sizes...), floats(e.s, 2, e.Sizes...)
	return forward(func() ebb.Tensor {
		return e.s.Tidy(func(s ebb.Scope) ebb.Tensor {
			t := s.Scale(s.Relu(s.Add(s.Mul(x, y), x)), 0.5)
			return s.Scale(s.Abs(s.Add(s.Mul(s.Tanh(s.Sub(t, y)), x), y)), 0.25)
		})
	})
}

// live holds many tensors at once, and then frees them all.
func live(e *env) (job, error) {
	a, all := floats(e.s, 1, 256), make([]ebb.Tensor, e.Sizes[0])
	return forward(func() ebb.Tensor {
		child := e.s.Child()
		defer child.Close()
		defer clear(all)
		for i := range all {
			all[i] = child.Add(a, a)
		}
		return child.Keep(all[len(all)-1])
	})
}

// carried replaces many tensors in each of four iterations.
func carried(e *env) (job, error) {
	a, state := floats(e.s, 1, 16), make([]ebb.Tensor, e.Sizes[0])
	return forward(func() ebb.Tensor {
		child := e.s.Child()
		defer child.Close()
		for i := range state {
			state[i] = a
		}
		for _, s := range child.StepsFunc(4, slices.Values(state)) {
			for i, t := range state {
				state[i] = s.Add(t, a)
			}
		}
		return child.Keep(state[0])
	})
}

// recordedConcat takes the gradient of the concat loop.
func recordedConcat(e *env) (job, error) {
	delta := floats(e.s, 1, 1, e.Sizes[1]).RequireGrad()
	return forward(func() ebb.Tensor {
		return e.s.Backward(func(s ebb.Scope) ebb.Tensor {
			x := delta
			for _, s := range s.Steps(e.Sizes[0], &x) {
				x = s.Concat(0, x, delta)
			}
			return s.Sum(x)
		})
	})
}

// An operationLoop does n operations, and returns the result of the last.
type operationLoop func(s ebb.Scope, a ebb.Tensor, n int) ebb.Tensor

func plainOperations(s ebb.Scope, a ebb.Tensor, n int) (last ebb.Tensor) {
	for range n {
		last.Release()
		last = s.Add(a, a)
	}
	return last
}

func regionOperations(s ebb.Scope, a ebb.Tensor, n int) (last ebb.Tensor) {
	for range n / 4 {
		last.Release()
		last = s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Add(s.Add(s.Add(s.Add(a, a), a), a), a) })
	}
	return last
}

// controlOperations take about as long as plainOperations, but call nothing. They show how well the machine itself scales.
func controlOperations(s ebb.Scope, a ebb.Tensor, n int) ebb.Tensor {
	var counts [256]float32
	for i := range 128 * n {
		counts[i%len(counts)] = float32(i % 16)
	}
	return s.AddScalar(a, float64(counts[1]))
}

// productOperations are each large enough to ask for every thread.
func productOperations(s ebb.Scope, _ ebb.Tensor, n int) (last ebb.Tensor) {
	a := floats(s, 1, 256, 256)
	for range n {
		last.Release()
		last = s.MatMul(a, a)
	}
	return last
}

// shared gives each goroutine a child of one root, as a server does for its requests.
func shared(loop operationLoop) func(*env) (job, error) {
	return func(e *env) (job, error) {
		goroutines, each := e.Sizes[0], e.Sizes[1]
		return forward(func() ebb.Tensor {
			results := make([]ebb.Tensor, goroutines)
			var running sync.WaitGroup
			for i := range results {
				running.Go(func() {
					child := e.s.Child()
					results[i] = child.Keep(loop(child, floats(child, 1, 16), each))
					if err := child.Close(); err != nil {
						e.s.Fail("goroutine", err)
					}
				})
			}
			running.Wait()
			for _, t := range results[1:] {
				t.Release()
			}
			return results[0]
		})
	}
}

func cancelProduct(e *env) (job, error) {
	a := floats(e.s, 1, e.Sizes[0], e.Sizes[0])
	return cancelling(e, func(s ebb.Scope) { s.MatMul(a, a) }), nil
}

func cancelSteps(e *env) (job, error) {
	a := floats(e.s, 1, e.Sizes[0], e.Sizes[0])
	return cancelling(e, func(s ebb.Scope) {
		x := a
		for _, s := range s.Steps(-1, &x) {
			x = s.Tanh(s.MatMul(x, a))
		}
	}), nil
}

// cancelling times work from a cancellation, at a random moment, until it has
// returned and its memory is released.
func cancelling(e *env, work func(ebb.Scope)) job {
	return job{Latency: func() (time.Duration, error) {
		ctx, cancel := context.WithCancel(e.ctx)
		defer cancel()
		cancelled := make(chan time.Time, 1)
		time.AfterFunc(20*time.Millisecond+rand.N(100*time.Millisecond), func() {
			cancelled <- time.Now()
			cancel()
		})
		s := e.s.Child(ebb.WithContext(ctx))
		work(s)
		if err := s.Close(); !errors.Is(err, context.Canceled) {
			return 0, errors.Join(errors.New("the work ended without being cancelled"), err)
		}
		return time.Since(<-cancelled), nil
	}}
}
