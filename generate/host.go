package generate

import "context"

// A Host shares memory and processors between a [Scheduler] and other work, as package serve
// does between its models. The scheduler calls Grant and Rest from one goroutine at a time.
type Host interface {
	// Budget returns the most that the scheduler could ever be given. Any goroutine may call it.
	Budget() int64
	// Grant waits until the scheduler may take a step, or ctx ends. The scheduler may then hold
	// d.Least bytes for its oldest sequence, or the returned bytes for all, whichever is more.
	// If ok is false, it frees all that it holds and asks again.
	Grant(ctx context.Context, d Demand) (bytes int64, ok bool)
	// Rest says that no sequence is left, and that so many bytes of pages are kept for reuse.
	// The scheduler frees those if the channel becomes ready before its next call.
	Rest(held int64) <-chan struct{}
}

// A Demand is what a [Scheduler] asks of its [Host] before a step.
type Demand struct {
	// Oldest identifies the oldest sequence. That can always end within Least bytes.
	Oldest uint64
	Least  int64
	// Held is the bytes that the scheduler has now, and Wanted is enough for a step that leaves nothing out.
	Held, Wanted int64
	// Work is what the oldest sequence may have left to do, in tokens of a prompt.
	Work int64
}

// A fixedBudget is the Host of a scheduler that has its memory to itself.
type fixedBudget int64

func (b fixedBudget) Budget() int64                               { return int64(b) }
func (b fixedBudget) Grant(context.Context, Demand) (int64, bool) { return int64(b), true }
func (fixedBudget) Rest(int64) <-chan struct{}                    { return nil }
