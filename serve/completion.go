package serve

import (
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/models/task"
)

// A completion is the work on one request to /v1/completions.
type completion struct {
	*completer
	answer
	request *completionRequest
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
	c := &completion{completer: m.completer, answer: newAnswer(x, &r.generationFields, "cmpl-", "text_completion"), request: r, n: valueOr(r.N, 1)}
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
	return c.finish(func() []object { return each(c.choices, (*choice).take) }, usage)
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
				own := shared
				own.Prompt, own.Search = p.ids, r.search(ch.index)
				requests = append(requests, own)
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
	c.begin()
	for _, ch := range c.choices {
		if err := c.stream(ch); err != nil {
			return nil, err
		}
	}
	err = g.each(func(i int, t generate.Token) error {
		c.choices[i].add(t, c.tokenizer)
		return c.stream(c.choices[i])
	})
	if shared.MaxTokens == 0 {
		return usageOf(read, 0, 0), err
	}
	return g.usage(c.n), err
}

// stream sends what is new of a choice, if the response is a stream.
func (c *completion) stream(ch *choice) error {
	if !c.request.Stream || ch.text.Len() == 0 && ch.reason == "" {
		return nil
	}
	return c.send(ch.take())
}
