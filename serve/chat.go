package serve

import (
	"cmp"
	"errors"

	"github.com/ebbml/ebb/chat"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/models/task"
)

func createChatCompletion(x *exchange) error {
	r := new(chatRequest)
	if err := x.receiveJSON(r); err != nil {
		return err
	}
	m, err := x.useNamed(task.Generate, r.Model)
	if err != nil {
		return err
	}
	c := m.completer
	if c.template == nil {
		return invalidf("model", "the model %s has no chat template that the server could load, so it can only continue a text, at /v1/completions; "+
			"for chats, serve an instruction-tuned model", x.slot.name)
	}
	prompt, err := r.prepare(x, c)
	if err != nil {
		return err
	}
	requests, choices := make([]generate.Request, valueOr(r.N, 1)), make([]*chatChoice, valueOr(r.N, 1))
	for i := range choices {
		choices[i] = &chatChoice{index: i, scored: r.Logprobs, tokenizer: c.tokenizer}
		requests[i], choices[i].reader = prompt.Begin()
		requests[i].Search = r.withDefaults(c.spec.Settings.Search).search(i)
	}
	g, err := c.start(x, requests...)
	if err != nil {
		return err
	}
	defer g.close()
	return r.answer(g, choices)
}

// prepare checks the whole request, and encodes its conversation.
func (r *chatRequest) prepare(x *exchange, c *completer) (*chat.Prompt, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	// The texts are copied out of the body, and then into the prompt.
	size := len(r.Messages) + len(r.Tools) + len(r.Variables)
	done, err := x.tokenizing(size)
	if err != nil {
		return nil, err
	}
	defer done()
	messages, err := readMessages(r.Messages, c.spec.Context)
	if err != nil {
		return nil, err
	}
	opts, err := r.options(x)
	if err != nil {
		return nil, err
	}
	prompt, err := c.template.Prepare(messages, opts)
	switch {
	case errors.Is(err, generate.ErrTooLong):
		return nil, overContext("messages", "%v", err)
	case errors.Is(err, errors.ErrUnsupported):
		return nil, unsupportedValue("", "%.1000v", err)
	case err != nil:
		return nil, err
	case opts.MaxTokens > c.spec.Context-len(prompt.IDs):
		return nil, overContext("messages", "the conversation has %d tokens, and with the %d of %q it would not fit in the model's context of %d",
			len(prompt.IDs), opts.MaxTokens, r.limitName(), c.spec.Context)
	case opts.LogProbs:
		// Past usualReplyTokens, scores are small beside the pages that the budget limits.
		tokens := cmp.Or(opts.MaxTokens, min(usualReplyTokens, c.spec.Context))
		err = x.hold(valueOr(r.N, 1) * tokens * (2*keptTokenBytes + opts.Alternatives*alternativeBytes))
	}
	return prompt, err
}

// answer sends the choices as the generation writes them.
func (r *chatRequest) answer(g *generation, choices []*chatChoice) error {
	a := newAnswer(g.x, &r.generationFields, "chatcmpl-", "chat.completion")
	if a.begin(); r.Stream {
		a.kind += ".chunk"
		for _, ch := range choices {
			if err := a.send(ch.opening()); err != nil {
				return err
			}
		}
	}
	err := g.each(func(i int, t generate.Token) error {
		for _, part := range choices[i].add(t, r.Stream) {
			if err := a.send(part); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return a.finish(func() []object { return each(choices, (*chatChoice).whole) }, g.usage(len(choices)))
}
