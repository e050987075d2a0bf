package serve

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/chat"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/tokenizer"
)

// A completer is a language model as the server runs it.
type completer struct {
	model     generate.Model
	tokenizer *tokenizer.Tokenizer
	spec      generate.Spec
	template  *chat.Template // nil if the model cannot chat
	// scheduler runs all the requests.
	scheduler *generate.Scheduler
}

func tryCompleter(ctx context.Context, m *taskModel, own ebb.Scope) error {
	var c completer
	switch model := m.value.(type) {
	case *completer:
		c = *model
	case *chat.Model:
		c = completer{model: model.Generator(), template: model.Template()}
		if c.template != nil {
			c.tokenizer = model.Generator().Tokenizer()
		}
	case task.Generator:
		c = completer{model: model, tokenizer: model.Tokenizer()}
	default:
		return errors.ErrUnsupported
	}
	if isNil(c.model) || c.tokenizer == nil {
		return errors.New("completions need a model and a tokenizer")
	}
	c.spec, m.completer = c.model.Spec(), &c
	_, err := generate.Run(ctx, own, c.model, [][]int{{0}}, generate.Options{MaxTokens: 2, Tokenizer: c.tokenizer})
	return err
}

// attach makes the scheduler, whose pages and steps count against the server's budget.
func (c *completer) attach(s *Server, place *slot) (err error) {
	h := &host{scheduler: &s.scheduler, share: &place.share, budget: s.budget.Load, recall: make(chan struct{}, 1)}
	c.scheduler, err = generate.NewScheduler(place.requests, c.model, generate.SchedulerOptions{Host: h})
	return err
}

// A generation is the sequences of one HTTP request.
type generation struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	ticket *ticket
	x      *exchange
	// prompts has the length of each, since the sequences have copies of their own.
	prompts   []int
	sequences []*generate.Sequence
	// results is filled by each.
	results []generate.Completion
}

// start queues the requests, with the model's tokenizer if they have none. The caller must close the generation.
func (c *completer) start(x *exchange, requests ...generate.Request) (_ *generation, err error) {
	x.job.end() // in which the prompts may have been tokenized
	g := &generation{x: x, results: make([]generate.Completion, len(requests))}
	g.ctx, g.cancel = context.WithCancelCause(x.ctx)
	defer func() {
		if err != nil {
			g.close()
		}
	}()
	for _, r := range requests {
		// A sequence has a copy of its prompt, and another to which it appends.
		if err := x.hold(2 * len(r.Prompt) * ebb.Int64.Size()); err != nil {
			return nil, err
		}
		r.Tokenizer = cmp.Or(r.Tokenizer, c.tokenizer)
		seq, err := c.scheduler.Start(g.ctx, r)
		if err != nil {
			return nil, x.refusedGeneration(err)
		}
		g.sequences, g.prompts = append(g.sequences, seq), append(g.prompts, len(r.Prompt))
	}
	g.ticket = x.server.scheduler.newTicket(&x.slot.share, g.cancel)
	// While it is queued the request can still be refused, so no response may start.
	if len(g.sequences) > 0 {
		select {
		case <-g.sequences[0].Started():
		case <-g.ctx.Done():
		}
	}
	g.ticket.begin()
	if err := context.Cause(g.ctx); err != nil {
		return nil, err
	}
	return g, nil
}

func (x *exchange) refusedGeneration(err error) error {
	if short, ok := errors.AsType[*generate.BudgetError](err); ok {
		return tooLarge("needs "+mem.FormatBytes(short.Need), short.Budget)
	}
	if errors.Is(err, generate.ErrTooLong) {
		return overContext("", "%v", err)
	}
	return err
}

func overContext(param, format string, args ...any) error {
	f := invalidf(param, format, args...)
	f.code = "context_length_exceeded"
	return f
}

// each calls f with every token, and the index of its request, as they come.
func (g *generation) each(f func(i int, t generate.Token) error) error {
	type event struct {
		i     int
		token generate.Token
		err   error
	}
	events := make(chan event)
	var readers sync.WaitGroup
	for i, seq := range g.sequences {
		readers.Go(func() {
			for token, err := range seq.Tokens() {
				events <- event{i, token, err}
			}
			g.results[i], _ = seq.Wait() // the loop has sent its error
		})
	}
	go func() {
		readers.Wait()
		close(events)
	}()
	var failure error
	defer func() {
		// This also runs if f panics, so that no reader is left.
		g.cancel(nil)
		for range events {
		}
	}()
	for e := range events {
		if failure = e.err; failure == nil {
			failure = f(e.i, e.token)
		}
		if failure != nil {
			break
		}
	}
	return failure
}

// close cancels the sequences that have not ended.
func (g *generation) close() {
	if g.cancel(nil); g.ticket != nil {
		g.ticket.end()
	}
}

// usage follows each. Every n requests in a row share a prompt, which counts once.
func (g *generation) usage(n int) object {
	var read, cached, written int
	for i, result := range g.results {
		if written += len(result.Tokens); i%n == 0 {
			read, cached = read+g.prompts[i], cached+result.CachedTokens
		}
	}
	return usageOf(read, cached, written)
}

func usageOf(read, cached, written int) object {
	return object{
		"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written,
		"prompt_tokens_details": object{"cached_tokens": cached},
	}
}

// finishReason returns OpenAI's word for why a text ended, or "" if it has not.
func finishReason(stop generate.Stop) string {
	switch stop {
	case "":
		return ""
	case generate.EndOfText, generate.StopString:
		return "stop"
	}
	return "length"
}
