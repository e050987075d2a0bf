package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/edits"
)

const (
	defaultKeep = 5 * time.Minute
	// A scheduler whose budget something else has taken looks again at this interval.
	pollInterval = 20 * time.Millisecond
)

// SchedulerOptions adjusts [NewScheduler].
type SchedulerOptions struct {
	// Budget is the most bytes that pages and steps take together. 0 means half of
	// [ebb.Scope.MemoryLimit]. Either is cut to the room that the scope has at the start.
	Budget int64
	// KeepFor is how long a page that no sequence uses stays for a later prompt. 0 means
	// five minutes, and less than 0 means not at all.
	KeepFor time.Duration
	// Host, unless it is nil, takes the place of Budget, and decides when each step runs.
	Host Host
}

// A Scheduler generates for many requests at once, within one budget. Each step of the model
// adds a token to every sequence that is under way, and reads a chunk of the new prompts.
//
// Keys and values lie in pages, which a sequence takes as it grows. When memory is short, a
// sequence waits, or gives up its pages and computes them again later. Pages outlast their
// sequence while there is room, so a prompt that starts like an earlier text reads only the rest.
// Those pages would be stale if the model's weights changed, so make a new Scheduler then.
//
// It is safe for concurrent use. It needs no closing unless it has a [Host]: its goroutine runs
// only while there are sequences, and its pages go when its scope closes or the program drops it.
type Scheduler struct {
	spec   *Spec
	opts   SchedulerOptions
	copies bool // whether the model calls Past
	ctx    context.Context
	cancel context.CancelFunc
	wake   chan struct{}
	// batch belongs to the goroutine, which runs while there are sequences, or pages that a Host may want back.
	batch     *batch
	goroutine sync.WaitGroup
	// unfinished counts the sequences that have not ended. mustEvict asks the goroutine to free the idle pages.
	unfinished atomic.Int64
	mustEvict  atomic.Bool

	mu       sync.Mutex
	arrived  []*sequence
	arrivals uint64
	running  bool
	expiry   *time.Timer // of the oldest page; may be nil
}

var (
	errClosed  = fmt.Errorf("the scheduler or its scope has been closed: %w", ebb.ErrClosed)
	errNotMade = errors.New("the scheduler was never made; use generate.NewScheduler")
)

// NewScheduler tries the model on one token, and returns a Scheduler that works in a child of s.
func NewScheduler(s ebb.Scope, m Model, opts SchedulerOptions) (*Scheduler, error) {
	spec, err := checkedSpec(m)
	if err != nil {
		return nil, err
	}
	switch {
	case opts.Budget < 0:
		return nil, invalidf("the budget is %d, and cannot be negative", opts.Budget)
	case opts.Budget > 0 && opts.Host != nil:
		return nil, invalidf("a scheduler takes a budget or a host, not both")
	case opts.Host == nil:
		budget := cmp.Or(opts.Budget, s.MemoryLimit()/2)
		s.EvictCaches(budget)
		opts.Host = fixedBudget(min(budget, s.Room()))
	}
	opts.KeepFor = cmp.Or(opts.KeepFor, defaultKeep)
	sc := &Scheduler{spec: spec, opts: opts, wake: make(chan struct{}, 1)}
	sc.ctx, sc.cancel = context.WithCancel(context.Background())
	sc.batch = newBatch(s.Child(ebb.WithContext(sc.ctx), ebb.WithName("generate")), m, spec)
	if err := cmp.Or(sc.batch.scope.Err(), sc.probe()); err != nil {
		_ = sc.Close()
		return nil, err
	}
	sc.batch.keeps, sc.batch.packs = opts.KeepFor > 0, !sc.copies
	if !sc.hasHost() {
		sc.offerPages()
	}
	return sc, nil
}

func (sc *Scheduler) hasHost() bool {
	_, fixed := sc.opts.Host.(fixedBudget)
	return !fixed
}

// probe reads one token, which shows whether the model works and whether it calls Past. That
// is outside the budget, which may be in use.
func (sc *Scheduler) probe() error {
	s := ebb.NewScope(ebb.WithDevice(sc.batch.scope.Device()))
	defer s.Close()
	b := batch{model: sc.batch.model, scope: s, pool: pool{scope: s, spec: sc.spec}}
	g := &segment{branch: &branch{text: []int{0}}, q: new(sequence), ids: []int{0}}
	b.pool.addPage(g.branch)
	err := guard("the model", func() error { return b.compute([]*segment{g}) })
	sc.copies = !b.packs
	return err
}

// Start begins a request, and returns at once. Cancelling ctx ends the sequence.
//
// It refuses a bad request with [ErrInvalid], and one that could not reach its token limit within
// the whole budget with a [BudgetError]. A request with no limit of its own needs room only
// for its prompt, and stops with [EndOfBudget] if it must. No sequence runs out of memory later.
func (sc *Scheduler) Start(ctx context.Context, r Request) (*Sequence, error) {
	if sc == nil || sc.batch == nil {
		return nil, errNotMade
	}
	if ctx == nil {
		return nil, invalidf("the context is nil")
	}
	q, err := newSequence(sc.spec, r, "the prompt", 0)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(ctx.Err(), sc.fit(q, sc.opts.Host.Budget())); err != nil {
		return nil, err
	}
	sc.mu.Lock()
	defer sc.mu.Unlock()
	if sc.ctx.Err() != nil {
		return nil, errClosed
	}
	sc.unfinished.Add(1)
	seq := follow(ctx, q, func() { sc.unfinished.Add(-1) }, sc.signal)
	sc.arrivals++
	q.arrival = sc.arrivals
	// While the host keeps the goroutine waiting, abandoned requests must not pile up.
	sc.arrived = append(slices.DeleteFunc(sc.arrived, func(q *sequence) bool { return q.ended.Load() }), q)
	sc.run()
	return seq, nil
}

// run wakes or starts the goroutine. It needs sc locked.
func (sc *Scheduler) run() {
	if sc.signal(); !sc.running && sc.ctx.Err() == nil {
		sc.running = true
		sc.goroutine.Go(sc.loop)
	}
}

// need returns the memory in which q can add so many tokens, if nothing else runs.
func (sc *Scheduler) need(q *sequence, tokens int) int64 {
	return q.mostBytes(tokens, leastChunk, sc.copies)
}

// fit refuses a sequence that could never end within the budget, or lowers a limit that it did not ask for.
func (sc *Scheduler) fit(q *sequence, budget int64) error {
	if q.limit == 0 || sc.need(q, q.limit) <= budget {
		return nil
	}
	tokens := q.limit
	if q.MaxTokens == 0 {
		if tokens = 1; sc.need(q, 1) <= budget {
			q.limit, q.atLimit = sort.Search(q.limit, func(n int) bool { return sc.need(q, n+1) > budget }), EndOfBudget
			return nil
		}
	}
	return &BudgetError{Prompt: len(q.Prompt), Tokens: tokens, Need: sc.need(q, tokens), Budget: budget}
}

// A BudgetError refuses a request that could never fit. It matches [ebb.ErrOutOfMemory].
type BudgetError struct {
	// Prompt and Tokens count the tokens that it has, and that it would add.
	Prompt, Tokens int
	Need, Budget   int64
}

func (e *BudgetError) Error() string {
	return fmt.Sprintf("a prompt of %d tokens and %d more would need %d KiB, and the whole budget is %d KiB", e.Prompt, e.Tokens, e.Need>>10+1, e.Budget>>10)
}

func (e *BudgetError) Unwrap() error { return ebb.ErrOutOfMemory }

func (sc *Scheduler) signal() {
	select {
	case sc.wake <- struct{}{}:
	default:
	}
}

// Close fails the sequences that have not ended with [ebb.ErrClosed], and frees all memory.
// A hook must not call it.
func (sc *Scheduler) Close() error {
	if sc == nil || sc.batch == nil {
		return errNotMade
	}
	sc.mu.Lock()
	sc.cancel()
	sc.mu.Unlock()
	sc.goroutine.Wait()
	_ = sc.batch.scope.Close() // sequences have had its errors
	return nil
}

func (sc *Scheduler) loop() {
	b := sc.batch
	defer b.open()()
	for {
		if sc.admit(); len(b.queue) == 0 {
			if !sc.rest() {
				return
			}
		} else if err := guard("the model", sc.step); err != nil {
			// Closing the scope empties a step's tensors at any moment, which can make a model panic.
			err = cmp.Or(sc.checkScope(), err)
			b.clear()
			for _, q := range b.queue {
				q.fail(err)
			}
		}
	}
}

// admit brings the queue and the pages up to date.
func (sc *Scheduler) admit() {
	b := sc.batch
	sc.mu.Lock()
	arrived := sc.arrived
	sc.arrived = nil
	sc.mu.Unlock()
	for _, q := range arrived {
		b.add(q)
	}
	for _, q := range b.queue {
		if err := q.cancelled(); err != nil {
			q.fail(err)
		}
	}
	b.reap()
	// Pages from before a model was trained would give the answers that it gave then.
	before := b.edits
	b.edits = edits.Count()
	all := sc.mustEvict.Swap(false) || sc.ctx.Err() != nil || b.edits != before
	b.pool.evictWhile(func(pg *page) bool { return all || time.Since(pg.idleSince) >= sc.opts.KeepFor })
}

// rest reports whether the goroutine is still needed. For a Host, it first waits for a request or until a page must go.
func (sc *Scheduler) rest() bool {
	b := sc.batch
	wantedBack := sc.opts.Host.Rest(b.scope.Stats().LiveBytes)
	pg := b.pool.oldestIdle()
	if pg != nil && sc.hasHost() {
		select {
		case <-time.After(sc.opts.KeepFor - time.Since(pg.idleSince)):
		case <-wantedBack:
			b.clear()
		case <-sc.wake:
		case <-sc.ctx.Done():
		}
		return true
	}
	sc.mu.Lock()
	defer sc.mu.Unlock()
	if sc.running = len(sc.arrived) > 0; pg != nil {
		sc.runAfter(sc.opts.KeepFor - time.Since(pg.idleSince))
	}
	return sc.running
}

// checkScope returns an error if the scheduler can no longer allocate at all.
func (sc *Scheduler) checkScope() error {
	err := sc.batch.scope.Do(func(s ebb.Scope) error { return s.Zeros(ebb.Bool, 0).Err() })
	if errors.Is(err, ebb.ErrClosed) || sc.ctx.Err() != nil {
		return errClosed
	}
	return err
}

func (sc *Scheduler) step() error {
	b := sc.batch
	oldest := b.queue[0]
	d := Demand{Oldest: oldest.arrival, Least: sc.need(oldest, oldest.limit), Held: b.scope.Stats().LiveBytes, Wanted: b.wanted(), Work: oldest.work()}
	granted, ok := sc.opts.Host.Grant(sc.ctx, d)
	if sc.ctx.Err() != nil {
		return errClosed
	}
	// A scope that has been closed or cancelled has no room, and never will.
	if err := sc.checkScope(); err != nil {
		return err
	}
	if !ok {
		b.clear()
		return nil
	}
	if oldest.ended.Load() {
		return nil
	}
	room := b.room()
	b.insists = room >= d.Least
	b.shed(min(granted, room))
	if (b.insists || oldest.holdsPages() || !oldest.started) && b.step(min(granted, room)) {
		return nil
	}
	// Something else has taken the scope's room. Freeing all lets that end, if it is waiting too.
	// A sequence that has lost its pages so starts again only when it is sure to finish.
	b.clear()
	b.scope.EvictCaches(d.Least)
	select {
	case <-time.After(pollInterval):
	case <-sc.ctx.Done():
	}
	return nil
}
