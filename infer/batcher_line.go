package infer

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// A batcher chooses among this many batches' worth of the oldest calls.
	lookAhead = 8
	// Inputs are of similar length if the longer is at most twice the shorter, plus this.
	lengthSlack = 16
)

func (b *Batcher[In, Out]) finish(r *request[In, Out], out Out, err error) {
	r.out, r.err = out, err
	b.release(r.call)
	close(r.done)
}

func (b *Batcher[In, Out]) serve() {
	for {
		batch, wait, more := b.next()
		switch {
		case !more:
			return
		case batch != nil:
			b.run(batch)
		default:
			select {
			case <-b.full:
			case <-time.After(wait):
			}
		}
	}
}

// next takes a batch, or says how long to wait for one.
func (b *Batcher[In, Out]) next() (batch []*request[In, Out], wait time.Duration, more bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.waiting) > 0 && b.waiting[0].ctx.Err() != nil {
		var none Out
		b.finish(b.waiting[0], none, b.waiting[0].ctx.Err())
		b.waiting[0], b.waiting = nil, b.waiting[1:]
	}
	if b.running = len(b.waiting) > 0; !b.running {
		return nil, 0, false
	}
	// The oldest call always goes next, so none starves.
	size, oldest := b.predictor.batchSize, b.waiting[0]
	window := b.waiting[:min(len(b.waiting), lookAhead*min(size, len(b.waiting)))]
	for _, r := range window {
		if r == oldest || r.ctx.Err() == nil && max(r.length, oldest.length) <= 2*min(r.length, oldest.length)+lengthSlack {
			batch = append(batch, r)
		}
	}
	if wait = time.Until(oldest.deadline); wait > 0 && b.predictor.takes(len(batch)+1, oldest.length) {
		return nil, wait, true
	}
	distance := func(r *request[In, Out]) int { return max(r.length-oldest.length, oldest.length-r.length) }
	slices.SortStableFunc(batch, func(x, y *request[In, Out]) int { return cmp.Compare(distance(x), distance(y)) })
	n, longest := 1, oldest.length
	for ; n < len(batch) && b.predictor.takes(n+1, max(longest, batch[n].length)); n++ {
		longest = max(longest, batch[n].length)
	}
	batch = batch[:n]

	// Those left in the window move to its end, so the rest of the line stays put.
	left := slices.DeleteFunc(slices.Clone(window), func(r *request[In, Out]) bool { return slices.Contains(batch, r) })
	clear(window)
	b.waiting = b.waiting[len(batch):]
	copy(b.waiting, left)
	// A network that runs a batch in parts then pads each of them least.
	slices.SortStableFunc(batch, func(x, y *request[In, Out]) int { return cmp.Compare(x.length, y.length) })
	return batch, 0, true
}

func (b *Batcher[In, Out]) run(batch []*request[In, Out]) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var cancelled atomic.Int64
	inputs := make([]In, len(batch))
	for i, r := range batch {
		inputs[i] = r.in
		defer context.AfterFunc(r.ctx, func() {
			if cancelled.Add(1) == int64(len(batch)) {
				cancel()
			}
		})()
	}
	run := func(inputs []In, results []Out) (err error) {
		defer func() {
			if p := recover(); p != nil {
				err = fmt.Errorf("infer: the prediction panicked: %v\n%s", p, debug.Stack())
			}
		}()
		return b.predictor.run(ctx, inputs, results, nil)
	}
	isolate(ctx, inputs, 0, run, func(i int, out Out, err error) { b.finish(batch[i], out, err) })
}
