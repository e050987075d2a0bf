//ebbvet:ignore these loops leave their tensors to collection on purpose

package main

import (
	"runtime"
	"time"

	"github.com/ebbml/ebb"
)

// The loops of work_loops.go as a PyTorch user would write them: a plain for on one scope.

// plainLoop also measures the share of a warm loop's time that collections take.
func plainLoop(e *env, loop func() ebb.Tensor) (job, error) {
	j, err := forward(loop)
	e.figures[collectingFigure] = collectingShare(func() {
		for start := time.Now(); err == nil && time.Since(start) < time.Second; {
			err = j.Step()
		}
	})
	return j, err
}

// collectingShare is in percent.
func collectingShare(work func()) float64 {
	before, start := ebb.ReadStats().CollectionTime, time.Now()
	work()
	return 100 * float64(ebb.ReadStats().CollectionTime-before) / float64(time.Since(start))
}

func plainConcat(e *env) (job, error) {
	delta := floats(e.s, 1, 1, e.Sizes[1])
	return plainLoop(e, func() ebb.Tensor {
		x := delta
		for range e.Sizes[0] {
			x = e.s.Concat(0, x, delta)
		}
		return x
	})
}

func plainRepeat(e *env, iteration func(ebb.Scope) ebb.Tensor) (job, error) {
	return plainLoop(e, func() (y ebb.Tensor) {
		for range e.Sizes[0] {
			y = iteration(e.s)
		}
		return y
	})
}

func plainZeroGrad(e *env) (job, error) {
	w := floats(e.s, 1, e.Sizes[1]).RequireGrad()
	return plainLoop(e, func() ebb.Tensor {
		for range e.Sizes[0] {
			e.s.ZeroGrad(w)
			e.s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Mul(w, w)) })
		}
		return w.Grad()
	})
}

// A link is an object of a heap that is nearly all pointers.
type link struct {
	next  *link
	other [7]*link
}

// besideHeap takes the bytes of the Go heap, the floats of a tensor and a number of
// collections. It times a thousand adds, over that many collections at first and then over one.
func besideHeap(e *env) (job, error) {
	lists := make([]*link, 1024)
	for i := range e.Sizes[0] / 64 {
		lists[i%len(lists)] = &link{next: lists[i%len(lists)], other: [7]*link{6: lists[i*7%len(lists)]}}
	}
	x, delta := floats(e.s, 1, e.Sizes[1]), floats(e.s, 2, e.Sizes[1])
	run := func(collections int) time.Duration {
		adds, until, start := 0, ebb.ReadStats().Collections+int64(collections), time.Now()
		for ; (adds < 1000 || ebb.ReadStats().Collections < until) && e.s.Err() == nil; adds++ {
			x = e.s.Add(x, delta)
		}
		runtime.KeepAlive(lists)
		return time.Since(start) * 1000 / time.Duration(max(adds, 1))
	}
	e.figures[collectingFigure] = collectingShare(func() { run(e.Sizes[2]) })
	return job{Latency: func() (time.Duration, error) { return run(1), nil }}, nil
}
