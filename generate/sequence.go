package generate

import (
	"slices"
	"sync"
	"sync/atomic"
)

// A sequence is a request while it is worked on. Its pages can be dropped between any two
// steps, since the texts of its branches are enough to compute them again.
type sequence struct {
	Request
	spec *Spec
	// After limit new tokens it stops, with the reason atLimit.
	limit   int
	atLimit Stop
	arrival uint64

	search searcher
	// beams is the most branches that it will have.
	beams    int
	branches []*branch
	// trial is nil except in contrastive search.
	trial *trial
	// cached is how many tokens of the prompt it found in pages, if it has started.
	cached  atomic.Int64
	started bool

	text   *textStream // nil without a tokenizer
	result Result

	// cancelled returns the error of its context, in a Scheduler.
	cancelled func() error
	onStart   func() // may be nil
	onToken   func(Token) error
	// onEnd is called once, with nil after the last token.
	onEnd func(error)
	// busy is held while the search takes a step, so that no hook runs after the end.
	busy  sync.Mutex
	ended atomic.Bool
}

// advance runs f, unless q has ended, and ends q if f fails or completes the result.
func (q *sequence) advance(f func() error) {
	q.busy.Lock()
	defer q.busy.Unlock()
	if q.ended.Load() {
		return
	}
	if err := f(); err != nil || q.result.Stop != "" {
		q.ended.Store(true)
		q.onEnd(err)
	}
}

// fail may be called from any goroutine.
func (q *sequence) fail(err error) { q.advance(func() error { return err }) }

func (q *sequence) isEnd(token int) bool { return slices.Contains(q.EndTokens, token) }

// emit adds a token to the result, unless that is complete.
func (q *sequence) emit(t Token) (err error) {
	r := &q.result
	if r.Stop != "" {
		return nil
	}
	switch r.Tokens = append(r.Tokens, t.ID); {
	case q.isEnd(t.ID):
		r.Stop = EndOfText
	case len(r.Tokens) == q.limit:
		r.Stop = q.atLimit
	}
	if q.text != nil {
		if t.Text, r.Stop, err = q.text.add(t.ID, r.Stop); err != nil {
			return err
		}
	}
	t.Stop = r.Stop
	return q.onToken(t)
}

// accept is emit for a search with one branch, which the token extends.
func (q *sequence) accept(t Token) error {
	q.branches[0].text = append(q.branches[0].text, t.ID)
	return q.emit(t)
}

// stepTokens is about how many tokens of a prompt can be read in the time of one step.
const stepTokens = 16

// work returns what may be left to do, in tokens of a prompt.
func (q *sequence) work() int64 {
	b := q.branches[0]
	return int64(b.unread()) + stepTokens*min(int64(q.limit)-int64(len(b.text)-len(q.Prompt)), 1<<40)
}

func (q *sequence) holdsPages() bool {
	return slices.ContainsFunc(q.branches, func(b *branch) bool { return len(b.pages) > 0 })
}
