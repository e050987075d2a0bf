// Package generate continues text with a language model, by greedy search,
// sampling, beam search or contrastive search.
//
// [Run] continues a batch of prompts, and leaves nothing when it returns. [Memory] says
// beforehand how much it may need. A [Scheduler] takes requests as they come, from any
// goroutine, computes them together, and remembers prompts that may come again.
package generate

import (
	"context"
	"errors"
	"fmt"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/tokenizer"
)

var (
	// ErrInvalid means that a prompt or an option was refused, before any work.
	ErrInvalid = errors.New("invalid generation request")
	// ErrTooLong means that a prompt is longer than the model's context. An error that
	// matches it also matches ErrInvalid.
	ErrTooLong = errors.New("the prompt is too long")
)

// maxPrompts is the most prompts in a batch.
const maxPrompts = 1 << 16

// Options adjusts [Run]. The zero value follows the model's [Settings], which for most
// models means greedy search until the text ends or fills [Spec.Context].
type Options struct {
	// Search chooses the tokens. Nil means the model's own search, or else [Greedy].
	Search Search
	// MaxTokens is the most tokens to add to each prompt. 0 means the model's own
	// limit, if it has one.
	MaxTokens int
	// Stream, unless it is nil, gets each token as soon as it is certain, with the
	// index of its prompt. It is called on Run's goroutine, and its error ends Run.
	Stream func(prompt, token int) error
	// Tokenizer is needed only if the model's settings have stop strings.
	Tokenizer *tokenizer.Tokenizer
}

// A Search is a way to choose tokens: [Greedy], [Sample], [Beam] or [Contrastive].
type Search interface {
	// Validate reports a setting that no model could accept.
	Validate() error
	// begin returns the state of the search for one sequence, or why it does not suit that.
	// row is the sequence's place in a batch.
	begin(q *sequence, row int) (searcher, error)
}

// A searcher takes one step of a search, given the logits of each of the sequence's branches.
type searcher func(k *picker, logits logitRows) error

// A Result is the continuation of one prompt.
type Result struct {
	// Tokens holds the new tokens, the one that ended the text included.
	Tokens []int
	Stop   Stop
}

// A Stop says why a continuation ended.
type Stop string

// The reasons to stop.
const (
	EndOfText    Stop = "end of text"    // the last token is one of [Spec.EndTokens] or [Request.EndTokens]
	StopString   Stop = "stop string"    // the last token completed one of [Request.Stop] or [Settings.Stop]
	TokenLimit   Stop = "token limit"    // there are [Options.MaxTokens] tokens, or the model's own limit
	EndOfContext Stop = "end of context" // the model can take no more
	EndOfBudget  Stop = "end of budget"  // a request with no limit of its own filled a [Scheduler]'s whole budget
)

// Run continues each prompt, and returns the results in the same order. Prompts
// may differ in length, and each ends by itself.
//
// The work is done in a child of s, which is closed when Run returns. So the
// budget of s applies, and an error, such as [ebb.ErrOutOfMemory] or that of ctx,
// is not recorded on s. Prompts that do not fit in the budget together wait for each other.
func Run(ctx context.Context, s ebb.Scope, m Model, prompts [][]int, opts Options) ([]Result, error) {
	spec, sequences, err := newSequences(m, prompts, opts)
	if err != nil {
		return nil, err
	}
	s = s.Child(ebb.WithContext(ctx), ebb.WithName("generate"))
	defer s.Close()
	if err := s.Err(); err != nil {
		return nil, err
	}
	b := newBatch(s, m, spec)
	defer b.open()()
	// Nothing else would make room, and the text may end before it needs any.
	b.insists = true

	var failure error
	for i, q := range sequences {
		q.onEnd = func(err error) {
			if failure == nil {
				failure = err
			}
		}
		q.onToken = func(t Token) error {
			if failure != nil || opts.Stream == nil {
				return failure
			}
			return opts.Stream(i, t.ID)
		}
		b.queue = append(b.queue, q)
	}
	for b.reap(); failure == nil && len(b.queue) > 0; b.reap() {
		if ctx != nil && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		b.step(b.room())
	}
	if failure != nil {
		return nil, failure
	}
	results := make([]Result, len(sequences))
	for i, q := range sequences {
		results[i] = q.result
	}
	return results, nil
}

// newSequences checks the arguments of Run, and returns a sequence for each prompt.
func newSequences(m Model, prompts [][]int, opts Options) (*Spec, []*sequence, error) {
	spec, err := checkedSpec(m)
	if err != nil {
		return nil, nil, err
	}
	if len(prompts) == 0 || len(prompts) > maxPrompts {
		return nil, nil, invalidf("there are %d prompts, and a batch takes 1 to %d", len(prompts), maxPrompts)
	}
	r := Request{Search: opts.Search, MaxTokens: opts.MaxTokens}
	if len(spec.Settings.Stop) > 0 {
		r.Tokenizer = opts.Tokenizer
	}
	sequences := make([]*sequence, len(prompts))
	for row, prompt := range prompts {
		name := "the prompt"
		if r.Prompt = prompt; len(prompts) > 1 {
			name = fmt.Sprint("prompt ", row)
		}
		if sequences[row], err = newSequence(spec, r, name, row); err != nil {
			return nil, nil, err
		}
	}
	return spec, sequences, nil
}

func checkedSpec(m Model) (*Spec, error) {
	if m == nil {
		return nil, invalidf("the model is nil")
	}
	spec := m.Spec()
	if spec.Vocabulary < 1 {
		return nil, invalidf("the model has no vocabulary; was it loaded?")
	}
	return &spec, spec.Settings.Validate(spec.Vocabulary)
}

// A refusal matches its causes without repeating their words.
type refusal struct {
	message string
	causes  []error
}

func (e *refusal) Error() string   { return e.message }
func (e *refusal) Unwrap() []error { return e.causes }

func invalidf(format string, args ...any) error {
	return &refusal{fmt.Sprintf(format, args...), []error{ErrInvalid}}
}
