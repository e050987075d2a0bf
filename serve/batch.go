package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/list"
	"github.com/ebbml/ebb/internal/mem"
)

const (
	// A batch is filled from among this many of the oldest waiting requests.
	lookAhead = 256
	// Inputs are of similar length if the longer is at most twice the shorter, plus this.
	lengthSlack = 16
)

// A batcher makes the batches of one model's predictors, from the inputs of any requests.
type batcher struct {
	mu      sync.Mutex
	waiting list.List[*prediction] // those that fit in one batch, oldest first
	needs   estimator              // for translators that have no Memory
}

// A prediction is the inputs that a request has given to a predictor. When the scheduler lets
// it run, it runs one batch of its own inputs, and takes whole waiting predictions along.
type prediction struct {
	*call
	ctx    context.Context
	runner infer.Runner
	left   []*infer.Input // longest first
	// least is the memory to ask for after a batch has run out of it.
	least int64

	// The batcher's mutex guards these, which are set while others may take it along.
	link        list.Link[*prediction]
	stopWaiting context.CancelFunc
	back        chan struct{} // from the prediction that took it along
}

// runAll runs p's inputs, and lets other jobs run between their batches.
func (b *batcher) runAll(p *prediction) error {
	for len(p.left) > 0 {
		if err := p.ctx.Err(); err != nil {
			return err
		}
		bytes := b.memory(p, p.left[:1])
		if err := p.x.checkFits(p.part.decoded + bytes); err != nil {
			return err
		}
		if taken, err := b.admit(p, bytes); taken {
			p.x.job.leave()
			<-p.back
		} else if err != nil {
			return err
		} else {
			b.runOne(p, bytes)
		}
	}
	return p.ctx.Err()
}

// sizeOf is what the memory of a batch is taken to grow with.
func sizeOf(batch []*infer.Input) int64 {
	longest := 1
	for _, in := range batch {
		longest = max(longest, in.Length)
	}
	return int64(len(batch)) * int64(longest)
}

func (p *prediction) most() int64 { return p.x.budget - p.part.decoded }

func (b *batcher) memory(p *prediction, batch []*infer.Input) int64 {
	bytes, known := p.runner.Memory(batch)
	if !known {
		bytes = b.needs.guess(sizeOf(batch), p.most()-p.x.budget/spareShare, p.most())
	}
	return max(bytes, p.least, 1)
}

// admit returns when p may run with so many bytes, or another prediction has taken it along.
func (b *batcher) admit(p *prediction, bytes int64) (taken bool, err error) {
	if !p.pauses {
		p.method.room.Store(bytes)
		if !p.widen(bytes) {
			p.needs = max(p.needs, bytes)
			return false, errNeedsMore
		}
		return false, nil
	}
	d := demand{work: p.work, bytes: bytes}
	if p.least > 0 || !p.runner.Takes(len(p.left), p.left[0].Length) {
		return false, p.x.job.wait(p.ctx, d)
	}
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	b.mu.Lock()
	p.stopWaiting = cancel
	b.waiting.Add(&p.link, p)
	b.mu.Unlock()

	err = p.x.job.wait(ctx, d)

	b.mu.Lock()
	defer b.mu.Unlock()
	if taken = p.stopWaiting == nil; !taken {
		b.take(p)
	}
	return taken, err
}

func (p *prediction) widen(bytes int64) bool {
	return p.x.job.widen(p.part.decoded+bytes) >= p.part.decoded+bytes
}

func (b *batcher) take(p *prediction) {
	p.stopWaiting()
	p.stopWaiting = nil
	b.waiting.Remove(&p.link)
}

// A batch is some of the inputs of the prediction that leads it, and all those of the others.
type batch struct {
	inputs            []*infer.Input
	shortest, longest int
	bytes             int64
	others            []*prediction
}

// runOne runs a batch that starts with p's next input, for which the job has the given bytes.
func (b *batcher) runOne(p *prediction, bytes int64) {
	first := p.left[0]
	t := &batch{inputs: []*infer.Input{first}, shortest: first.Length, longest: first.Length, bytes: bytes}
	defer func() {
		for _, other := range t.others {
			other.back <- struct{}{}
		}
	}()
	own := 1
	for own < len(p.left) && b.add(t, p, p.left[own:own+1]) {
		own++
	}
	b.takeAlong(t, p)

	ctx, stop := whileAnyWaits(append(t.others, p))
	defer stop()
	err := b.run(ctx, p, t.inputs, t.bytes)
	if refusal, ok := outgrew(err); ok && t.bytes < p.most() && (len(t.inputs) > 1 || refusal.Bytes <= p.most()) {
		more := min(max(muchLess*t.bytes, t.bytes+refusal.Bytes), p.most())
		b.needs.learn(sizeOf(t.inputs), int64(float64(more)/margin))
		for _, q := range append(t.others, p) {
			q.least = min(more, q.most())
		}
		return
	}
	b.isolate(ctx, p, t.inputs, t.bytes, err)
	p.left, p.least = p.left[own:], 0
	for _, other := range t.others {
		other.left = nil
	}
}

// add puts inputs in the batch, if the predictor takes that many and there is memory for them.
func (b *batcher) add(t *batch, p *prediction, inputs []*infer.Input) bool {
	longest := max(t.longest, inputs[0].Length)
	if !p.runner.Takes(len(t.inputs)+len(inputs), longest) {
		return false
	}
	wider := append(t.inputs, inputs...)
	bytes := max(t.bytes, b.memory(p, wider))
	if !p.widen(bytes) {
		return false
	}
	t.inputs, t.shortest, t.longest, t.bytes = wider, min(t.shortest, inputs[len(inputs)-1].Length), longest, bytes
	return true
}

func (b *batcher) takeAlong(t *batch, p *prediction) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var candidates []*prediction
	for link, n := b.waiting.First(), 0; link != nil && n < lookAhead; link, n = link.Next(), n+1 {
		if link.Item.runner == p.runner {
			candidates = append(candidates, link.Item)
		}
	}
	// Those nearest in length need the least padding.
	distance := func(other *prediction) int {
		difference := other.left[0].Length - t.longest
		return max(difference, -difference)
	}
	slices.SortStableFunc(candidates, func(a, b *prediction) int { return cmp.Compare(distance(a), distance(b)) })
	for _, other := range candidates {
		longest, shortest := max(t.longest, other.left[0].Length), min(t.shortest, other.left[len(other.left)-1].Length)
		if longest <= 2*shortest+lengthSlack && b.add(t, p, other.left) {
			t.others = append(t.others, other)
			b.take(other)
		}
	}
}

// whileAnyWaits returns a context that ends when those of all the predictions have.
func whileAnyWaits(all []*prediction) (context.Context, func()) {
	if len(all) == 1 {
		return all[0].ctx, func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var gone atomic.Int64
	stops := make([]func() bool, len(all))
	for i, p := range all {
		stops[i] = context.AfterFunc(p.ctx, func() {
			if gone.Add(1) == int64(len(stops)) {
				cancel()
			}
		})
	}
	return ctx, func() {
		for _, stop := range stops {
			stop()
		}
		cancel()
	}
}

func (b *batcher) run(ctx context.Context, p *prediction, inputs []*infer.Input, bytes int64) (err error) {
	s := p.x.slot.requests.Child(ebb.WithContext(ctx), ebb.WithBudget(bytes), ebb.WithName("batch"))
	defer s.Close()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the model panicked: %v\n%s", cause, debug.Stack())
		}
	}()
	if err = s.Err(); err == nil {
		err = p.runner.Run(ctx, s, inputs)
	}
	if err == nil {
		b.needs.learn(sizeOf(inputs), s.Stats().PeakBytes)
	}
	return err
}

// isolate halves a batch that has failed until the bad inputs are alone, and gives them their errors.
func (b *batcher) isolate(ctx context.Context, p *prediction, inputs []*infer.Input, bytes int64, err error) {
	if half := len(inputs) / 2; err != nil && half > 0 && ctx.Err() == nil {
		for _, part := range [][]*infer.Input{inputs[:half], inputs[half:]} {
			b.isolate(ctx, p, part, bytes, b.run(ctx, p, part, bytes))
		}
		return
	}
	if _, ok := outgrew(err); ok {
		err = tooLarge("ran out of memory", p.x.budget)
	}
	for _, in := range inputs {
		in.Err = err
	}
}

// outgrew reports whether work failed at its own budget, and not for want of the process's memory.
func outgrew(err error) (*mem.Refusal, bool) {
	refusal, ok := errors.AsType[*mem.Refusal](err)
	return refusal, ok && refusal.ByBudget()
}
