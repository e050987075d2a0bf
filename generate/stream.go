package generate

import (
	"context"
	"errors"
	"iter"
	"strings"
	"sync"
)

// A Token is one step of a continuation.
type Token struct {
	ID int
	// Text is what has become certain of the continuation's text, if the request has a
	// tokenizer. Part of a character, or what may start a stop string, waits for a later
	// token. It never holds an end token or a stop string.
	Text string
	// LogProb is the natural logarithm of the probability that the model gave the token,
	// before any bias, penalty, hook or temperature.
	LogProb float64
	// Alternatives lists the tokens that were likeliest in that sense, best first.
	Alternatives []Alternative
	// Stop is empty except in the last token.
	Stop Stop
}

// An Alternative is a token that could have been chosen.
type Alternative struct {
	ID      int
	LogProb float64
}

// A Completion is the outcome of a [Request].
type Completion struct {
	Result
	// Text joins that of all the tokens.
	Text string
	// CachedTokens counts the tokens of the prompt that did not have to be read.
	CachedTokens int
}

// A Sequence is a request that has started. It runs to its end whether or not anything reads
// its tokens, so a slow reader holds up no other.
type Sequence struct {
	q             *sequence
	cancel        context.CancelFunc
	started, done chan struct{}

	mu     sync.Mutex
	grown  sync.Cond
	tokens []Token
	ended  bool
	err    error
}

var errNotStarted = errors.New("the sequence was never started; use Scheduler.Start")

// follow returns the Sequence that gets the tokens of q. It calls ending before a reader can see
// the end of q, and cancelled after ctx has ended q.
func follow(ctx context.Context, q *sequence, ending, cancelled func()) *Sequence {
	seq := &Sequence{q: q, started: make(chan struct{}), done: make(chan struct{})}
	q.onStart = sync.OnceFunc(func() { close(seq.started) })
	seq.grown.L = &seq.mu
	ctx, seq.cancel = context.WithCancel(ctx)
	q.cancelled = ctx.Err
	q.onToken = func(t Token) error {
		seq.mu.Lock()
		defer seq.mu.Unlock()
		seq.tokens = append(seq.tokens, t)
		seq.grown.Broadcast()
		return nil
	}
	q.onEnd = func(err error) {
		ending()
		seq.mu.Lock()
		defer seq.mu.Unlock()
		seq.ended, seq.err = true, err
		seq.grown.Broadcast()
		q.onStart()
		close(seq.done)
		seq.cancel()
	}
	if q.ended.Load() {
		q.onEnd(nil)
	}
	context.AfterFunc(ctx, func() {
		q.fail(ctx.Err())
		cancelled()
	})
	return seq
}

// Started returns a channel that is closed when the model begins to read the prompt, or the
// sequence has ended.
func (seq *Sequence) Started() <-chan struct{} { return seq.started }

// Tokens yields each token from the first on, as soon as it is certain, and last the error if
// the sequence fails. Leaving the loop early cancels the sequence.
func (seq *Sequence) Tokens() iter.Seq2[Token, error] {
	return func(yield func(Token, error) bool) {
		if seq == nil || seq.q == nil {
			yield(Token{}, errNotStarted)
			return
		}
		defer seq.cancel()
		for i := 0; ; i++ {
			seq.mu.Lock()
			for i == len(seq.tokens) && !seq.ended {
				seq.grown.Wait()
			}
			tokens, err := seq.tokens, seq.err
			seq.mu.Unlock()
			if i == len(tokens) {
				if err != nil {
					yield(Token{}, err)
				}
				return
			}
			if !yield(tokens[i], nil) {
				return
			}
		}
	}
}

// Wait returns when the sequence has ended. With an error, it returns what came before that.
func (seq *Sequence) Wait() (Completion, error) {
	if seq == nil || seq.q == nil {
		return Completion{}, errNotStarted
	}
	<-seq.done
	var text strings.Builder
	for _, t := range seq.tokens {
		text.WriteString(t.Text)
	}
	return Completion{Result: seq.q.result, Text: text.String(), CachedTokens: int(seq.q.cached.Load())}, seq.err
}
