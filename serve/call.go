package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/models/task"
)

const (
	// A model gets a large request in parts, so that few of its inputs are tokenized or decoded
	// at once. A part has at most this much work and so many inputs, unless one input has more.
	partWork, partInputs = 32 << 10, 128
	// Work is counted in bytes of text. Each input has this much more, for its special tokens.
	workPerInput = 8
	// tokenBytes is what a token takes while it waits for its batch.
	tokenBytes = 16
)

// A cost is what the server can tell of an input before the model sees it.
type cost struct {
	work    int64
	text    int   // the bytes of text that are copied out of the body for it
	decoded int64 // the memory that it takes once it is decoded, which counts against the budget
}

func textCost(bytes int) cost { return cost{work: int64(bytes) + workPerInput, text: bytes} }

// A plan says how to run the inputs of a request through one of a model's methods.
type plan[R any] struct {
	kind  task.Kind
	costs []cost
	// shared is the bytes of text that go with every part, such as a query.
	shared int
	// run returns a result for each of the inputs at those places.
	run func(ctx context.Context, places []int) ([]R, error)
	// accept checks the result of input i, may cut it down, and returns the bytes that it keeps.
	accept func(i int, result *R) (bytes int, err error)
}

// execute returns the results in order. It is the one way from any route to a task's method.
//
// If the method calls predictors, the request waits for each batch, and holds no memory of the
// budget between them. Otherwise, or if its inputs must be decoded, it waits once for each part
// and cannot pause within it.
func (p plan[R]) execute(x *exchange, m *taskModel) ([]R, error) {
	method, order := m.methods[p.kind], make([]int, len(p.costs))
	var work int64
	for i, c := range p.costs {
		order[i], work = i, work+c.work
	}
	// Longest first, so that each part has inputs of similar length.
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(p.costs[b].work, p.costs[a].work) })
	defer x.jobIn(&x.slot.share).end()

	results := make([]R, len(order))
	for len(order) > 0 {
		c := &call{x: x, batches: &m.batches, method: method, work: work, part: cost{text: p.shared}, longest: p.shared}
		places := order[:c.takePart(p.costs, order)]
		var part []R
		err := c.run(func(ctx context.Context) (err error) {
			part, err = p.run(ctx, places)
			return checkCount(len(part), len(places), err)
		})
		if err != nil {
			return nil, blame(err, places)
		}
		for k, i := range places {
			bytes, err := p.accept(i, &part[k])
			if err == nil {
				err = x.hold(bytes)
			}
			if err != nil {
				return nil, err
			}
			results[i] = part[k]
		}
		order, work = order[len(places):], work-c.part.work
	}
	return results, nil
}

// blame names an input that failed by its place in the request.
func blame(err error, places []int) error {
	if each, ok := errors.AsType[*infer.BatchError](err); ok && len(each.Errors) == len(places) {
		if k := slices.IndexFunc(each.Errors, func(err error) bool { return err != nil }); k >= 0 {
			return fmt.Errorf("input %d: %w", places[k], each.Errors[k])
		}
	}
	return err
}

// A call is one call of a model's method, with a part of a request.
type call struct {
	x       *exchange
	batches *batcher
	method  *method
	work    int64 // what is left of the whole request
	part    cost
	longest int // the bytes of the longest text
	pauses  bool

	// mu lets one of the method's predictors at a time use the request's job. It guards the rest.
	mu        sync.Mutex
	tokenized func()
	// needs is set if the call cannot pause, and must start again with so much room.
	needs int64
}

// takePart returns how many of the inputs that are left the call takes.
func (c *call) takePart(costs []cost, left []int) (n int) {
	predicts := c.method.predicts.Load()
	mostDecoded := (c.x.budget - c.method.room.Load()) / muchLess
	for ; n < len(left); n++ {
		next := costs[left[n]]
		sum := cost{c.part.work + next.work, c.part.text + next.text, c.part.decoded + next.decoded}
		// A method that cannot pause anyway is told of all the texts at once.
		divisible := predicts || sum.decoded > 0
		if n > 0 && divisible && (n == partInputs || sum.work > partWork || sum.decoded > max(mostDecoded, 0)) {
			break
		}
		c.part, c.longest = sum, max(c.longest, next.text)
	}
	// To wait for a batch's memory while holding decoded inputs could deadlock.
	c.pauses = predicts && c.part.decoded == 0
	return n
}

func (c *call) run(f func(context.Context) error) (err error) {
	x := c.x
	if err := x.hold(c.part.text); err != nil {
		return err
	}
	defer x.drop(c.part.text)
	if c.pauses {
		x.job.leave()
		if c.tokenized, err = x.tokenizing(c.longest); err != nil {
			return err
		}
		return c.try(f)
	}
	room := min(c.method.room.Load(), x.budget-c.part.decoded)
	for {
		bytes := c.part.decoded + max(room, 0)
		if err := x.checkFits(bytes); err != nil {
			return err
		}
		if err := x.job.wait(x.ctx, demand{work: c.work, bytes: bytes}); err != nil {
			return err
		}
		if err := c.try(f); c.needs == 0 {
			return err
		}
		room, c.needs = c.needs, 0
	}
}

func (c *call) try(f func(context.Context) error) error {
	ctx, cancel := context.WithCancel(c.x.ctx)
	defer func() {
		// The method may have left a goroutine in a predictor.
		cancel()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.endTokenizing()
	}()
	return f(infer.WithScheduler(ctx, func(inner context.Context, r infer.Runner, inputs []*infer.Input) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		if err := cmp.Or(ctx.Err(), inner.Err()); err != nil {
			return err
		}
		inner, stop := context.WithCancel(inner)
		defer stop()
		defer context.AfterFunc(ctx, stop)()
		return c.schedule(inner, r, inputs)
	}))
}

func (c *call) endTokenizing() {
	if c.tokenized != nil {
		c.tokenized()
		c.tokenized = nil
	}
}

// schedule runs the inputs that the method has given to a predictor.
func (c *call) schedule(ctx context.Context, r infer.Runner, inputs []*infer.Input) error {
	c.method.predicts.Store(true)
	c.endTokenizing()
	if c.pauses {
		// The method may wait for a lock that a paused request has, so it keeps no processor.
		defer c.x.job.leave()
		var tokens int64
		for _, in := range inputs {
			tokens += int64(max(in.Length, 0))
		}
		bytes := int(min(tokens, c.part.work)) * tokenBytes // a translator's lengths may be in any unit
		if err := c.x.hold(bytes); err != nil {
			return err
		}
		defer c.x.drop(bytes)
	}
	return c.batches.runAll(&prediction{call: c, ctx: ctx, runner: r, left: inputs, back: make(chan struct{}, 1)})
}

// eitherWay runs inputs of two forms, which a model takes through two methods.
func eitherWay[In, R any](inputs []In, isFirst func(In) bool, first, second func([]In) ([]R, error)) ([]R, error) {
	var places [2][]int
	for i, in := range inputs {
		if isFirst(in) {
			places[0] = append(places[0], i)
		} else {
			places[1] = append(places[1], i)
		}
	}
	results := make([]R, len(inputs))
	for way, run := range []func([]In) ([]R, error){first, second} {
		if len(places[way]) == 0 {
			continue
		}
		some, err := run(each(places[way], func(i int) In { return inputs[i] }))
		if failed, ok := errors.AsType[*infer.BatchError](err); ok && len(failed.Errors) == len(places[way]) {
			errs := make([]error, len(inputs))
			for k, i := range places[way] {
				errs[i] = failed.Errors[k]
			}
			return nil, &infer.BatchError{Errors: errs}
		} else if err = checkCount(len(some), len(places[way]), err); err != nil {
			return nil, err
		}
		for k, i := range places[way] {
			results[i] = some[k]
		}
	}
	return results, nil
}
