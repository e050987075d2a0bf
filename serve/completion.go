package serve

import (
	"crypto/rand"
	"io"
	"net/http"
	"time"

	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/models/task"
)

// A completion is the work on one request to /v1/completions.
type completion struct {
	*completer
	x       *exchange
	request *completionRequest
	id      string
	created int64
	// Each prompt has n choices.
	n       int
	choices []*choice
}

func createCompletion(x *exchange) error {
	r := new(completionRequest)
	if err := x.receiveJSON(r); err != nil {
		return err
	}
	m, err := x.useNamed(task.Generate, r.Model)
	if err != nil {
		return err
	}
	c := &completion{completer: m.completer, x: x, request: r, n: valueOr(r.N, 1), id: "cmpl-" + rand.Text(), created: time.Now().Unix()}
	shared, err := r.request()
	if err != nil {
		return err
	}
	if err := r.check(); err != nil {
		return err
	}
	prompts, err := c.prompts(x, r)
	if err != nil {
		return err
	}
	usage, err := c.run(shared, prompts)
	if err != nil {
		return err
	}
	return c.finish(usage)
}

// run generates the choices, streams them if that was asked for, and returns the usage.
func (c *completion) run(shared generate.Request, prompts []prompt) (object, error) {
	x, r := c.x, c.request
	shared.LogProbs, shared.Alternatives = r.Logprobs != nil, valueOr(r.Logprobs, 0)
	shared.MaxTokens = valueOr(r.MaxTokens, defaultMaxTokens)
	var requests []generate.Request
	read := 0
	for _, p := range prompts {
		read += len(p.ids)
		for range c.n {
			ch := &choice{index: len(c.choices)}
			if ch.text.WriteString(p.echo); shared.LogProbs {
				ch.scores = new(logprobs)
			}
			if shared.MaxTokens == 0 { // which to package generate means no limit
				ch.reason = finishReason(generate.TokenLimit)
			} else {
				shared.Prompt, shared.Search = p.ids, r.search(ch.index)
				requests = append(requests, shared)
			}
			c.choices = append(c.choices, ch)
		}
	}
	if shared.LogProbs {
		if err := x.hold(len(requests) * min(shared.MaxTokens, c.spec.Context) * (1 + shared.Alternatives) * scoreBytes); err != nil {
			return nil, err
		}
	}
	g, err := c.start(x, requests...)
	if err != nil {
		return nil, err
	}
	defer g.close()
	if r.Stream {
		x.startEvents()
	}
	for _, ch := range c.choices {
		if err := c.stream(ch); err != nil {
			return nil, err
		}
	}
	err = g.each(func(i int, t generate.Token) error {
		c.choices[i].add(t, c.tokenizer)
		return c.stream(c.choices[i])
	})
	if len(requests) == 0 {
		return usageOf(read, 0, 0), err
	}
	return g.usage(c.n), err
}

// startEvents begins a response of server-sent events.
func (x *exchange) startEvents() {
	x.response.Header().Set("Cache-Control", "no-cache")
	x.response.Header().Set("X-Accel-Buffering", "no") // or nginx would hold the events back
	x.start(http.StatusOK, "text/event-stream")
	x.streaming = true
	x.push()
}

// stream sends what is new of a choice, if the response is a stream.
func (c *completion) stream(ch *choice) error {
	if !c.request.Stream || ch.text.Len() == 0 && ch.reason == "" {
		return nil
	}
	return c.x.sendEvent(c.form([]object{ch.take()}, nil))
}

func (c *completion) form(choices []object, usage any) object {
	return object{"id": c.id, "object": "text_completion", "created": c.created, "model": c.request.Model, "choices": choices, "usage": usage}
}

func (c *completion) finish(usage object) error {
	if !c.request.Stream {
		var choices []object
		for _, ch := range c.choices {
			choices = append(choices, ch.take())
		}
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
