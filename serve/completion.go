package serve

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/tokenizer"
)

// maxRows is the most choices of one prompt that are generated together.
const maxRows = 8

type completer struct {
	model     generate.Model
	tokenizer *tokenizer.Tokenizer
	spec      generate.Spec
}

func (c *completer) Tokenizer() *tokenizer.Tokenizer { return c.tokenizer }

func tryCompleter(ctx context.Context, m *taskModel, own ebb.Scope) error {
	var c completer
	switch model := m.value.(type) {
	case *completer:
		c = *model
	case task.Generator:
		c = completer{model: model, tokenizer: model.Tokenizer()}
	default:
		return errors.ErrUnsupported
	}
	if isNil(c.model) || c.tokenizer == nil {
		return errors.New("completions need a model and a tokenizer")
	}
	c.spec, m.completer = c.model.Spec(), &c
	_, err := generate.Run(ctx, own, c.model, [][]int{{0}}, generate.Options{MaxTokens: 2})
	return err
}

// A completion is the work on one request.
type completion struct {
	*completer
	x       *exchange
	request *completionRequest
	prompts []prompt
	stops   []string
	// Each prompt has n choices, generated rows at a time.
	n, rows int
	// left has the work that is left, in tokens of a prompt, and the memory that it needs.
	left demand

	id      string
	created int64
	choices []*choice
}

func createCompletion(x *exchange) error {
	r := new(completionRequest)
	if err := x.receiveJSON(r); err != nil {
		return err
	}
	c := &completion{x: x, request: r, n: valueOr(r.N, 1), id: "cmpl-" + rand.Text(), created: time.Now().Unix()}
	m, err := x.useNamed(task.Generate, r.Model)
	if err != nil {
		return err
	}
	c.completer = m.completer
	if err := r.check(); err != nil {
		return err
	}
	if c.stops, err = r.stops(); err != nil {
		return err
	}
	if c.prompts, err = c.completer.prompts(x, r); err != nil {
		return err
	}
	if c.left.bytes, err = c.plan(); err != nil {
		return err
	}
	for _, p := range c.prompts {
		for left := c.n; left > 0; left -= c.rows {
			c.left.work += c.workOf(p, min(left, c.rows))
		}
	}
	if err := x.reserved(c.left, c.left.bytes, c.run); err != nil {
		return err
	}
	return c.finish()
}

// plan chooses as many rows as the budget has room for, and returns what they need.
func (c *completion) plan() (bytes int64, err error) {
	opts := c.request.options(0)
	opts.MaxTokens = max(opts.MaxTokens, 1) // to package generate, 0 means no limit
	for c.rows = min(c.n, maxRows); ; c.rows /= 2 {
		bytes = 0
		for _, p := range c.prompts {
			need, err := generate.Memory(c.model, slices.Repeat([][]int{p.ids}, c.rows), opts)
			if err != nil {
				return 0, invalidf("prompt", "%v", err)
			}
			bytes = max(bytes, need)
		}
		if c.rows == 1 || c.x.checkFits(bytes) == nil {
			return bytes, nil
		}
	}
}

// limit returns the most tokens that a choice of p may have.
func (c *completion) limit(p prompt) int {
	return min(valueOr(c.request.MaxTokens, defaultMaxTokens), c.spec.Context-len(p.ids))
}

func (c *completion) workOf(p prompt, rows int) int64 {
	return int64(rows*len(p.ids) + c.limit(p)*tokensPerStep)
}

// pause counts work as done, and lets other jobs run. They may meanwhile use the part of the
// reservation that s does not hold, so nothing of s may be queued or running.
func (c *completion) pause(s ebb.Scope, done int64) error {
	if c.left.work -= done; !c.x.job.sliceEnded() {
		return nil
	}
	c.left.held = s.Stats().LiveBytes
	return c.x.job.wait(c.x.ctx, c.left)
}

func (c *completion) run(s ebb.Scope) error {
	if x := c.x; c.request.Stream {
		x.response.Header().Set("Cache-Control", "no-cache")
		x.response.Header().Set("X-Accel-Buffering", "no") // or nginx would hold the events back
		x.start(http.StatusOK, "text/event-stream")
		x.streaming = true
		x.push()
	}
	for _, p := range c.prompts {
		for left := c.n; left > 0; left -= c.rows {
			rows := min(left, c.rows)
			after := c.left.work - c.workOf(p, rows)
			if err := c.runRows(s, p, rows); err != nil {
				return err
			}
			c.left.work = after
		}
	}
	return nil
}

var errAllEnded = errors.New("every choice has ended")

func (c *completion) runRows(s ebb.Scope, p prompt, rows int) error {
	first := len(c.choices)
	for i := range rows {
		c.choices = append(c.choices, &choice{index: first + i, decoder: c.tokenizer.NewDecoder(), stops: c.stops})
	}
	choices, opts := c.choices[first:], c.request.options(first)
	limit := c.limit(p)
	for _, ch := range choices {
		if limit == 0 {
			ch.reason = "length"
		}
		if err := c.emit(ch, p.echo); err != nil {
			return err
		}
	}
	if limit == 0 {
		return nil
	}
	opts.Stream = func(row, token int) error {
		ch := choices[row]
		if ch.ended() {
			return nil
		}
		piece, err := ch.add(token, slices.Contains(c.spec.EndTokens, token), limit)
		if err == nil {
			err = c.emit(ch, piece)
		}
		if err == nil && !slices.ContainsFunc(choices, (*choice).open) {
			return errAllEnded
		}
		if err == nil && !slices.ContainsFunc(choices[row+1:], (*choice).open) {
			return c.pause(s, tokensPerStep)
		}
		return err
	}
	model := pausing{c.model, func(work int64) error { return c.pause(s, work) }}
	if _, err := generate.Run(c.x.ctx, s, model, slices.Repeat([][]int{p.ids}, rows), opts); !errors.Is(err, errAllEnded) {
		return err
	}
	return nil
}

// emit sends more of a choice's text, or keeps it for the end.
func (c *completion) emit(ch *choice, piece string) error {
	switch {
	case !c.request.Stream:
		ch.text.WriteString(piece)
		return nil
	case piece == "" && !ch.ended():
		return nil
	}
	return c.x.sendEvent(c.form([]object{ch.form(piece)}, nil))
}

func (c *completion) form(choices []object, usage any) object {
	return object{"id": c.id, "object": "text_completion", "created": c.created, "model": c.request.Model, "choices": choices, "usage": usage}
}

func (c *completion) finish() error {
	var read, written int
	for _, p := range c.prompts {
		read += len(p.ids)
	}
	var choices []object
	for _, ch := range c.choices {
		written += ch.tokens
		choices = append(choices, ch.form(ch.text.String()))
	}
	usage := object{"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
	if !c.request.Stream {
		return c.x.sendResult(c.form(choices, usage))
	}
	if options := c.request.Streaming; options != nil && options.Usage {
		if err := c.x.sendEvent(c.form(nil, usage)); err != nil {
			return err
		}
	}
	_, err := io.WriteString(c.x, "data: [DONE]\n\n")
	return err
}
