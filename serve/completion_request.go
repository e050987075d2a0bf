package serve

import "github.com/ebbml/ebb"

const (
	maxLogprobs = 20
	// maxTokenBytes is twice the size of GPT-2's longest token.
	maxTokenBytes    = 256
	defaultMaxTokens = 16
)

type completionRequest struct {
	generationFields
	Prompt   raw  `json:"prompt"`
	Logprobs *int `json:"logprobs"`
	Echo     bool `json:"echo"`

	// Many clients send these with the values that change nothing, and only those are taken.
	BestOf *int   `json:"best_of"`
	Suffix string `json:"suffix"`
}

func valueOr[T any](given *T, otherwise T) T {
	if given == nil {
		return otherwise
	}
	return *given
}

func (r *completionRequest) check() error {
	switch bestOf := valueOr(r.BestOf, 1); {
	case bestOf != 1 && bestOf != valueOr(r.N, 1):
		return unsupported("best_of")
	case r.Suffix != "":
		return unsupported("suffix")
	case valueOr(r.MaxTokens, 0) < 0:
		return invalidf("max_tokens", `"max_tokens" is %d, and cannot be negative`, *r.MaxTokens)
	case r.Logprobs != nil && (*r.Logprobs < 0 || *r.Logprobs > maxLogprobs):
		return invalidf("logprobs", `"logprobs" is %d, and must be from 0 to %d`, *r.Logprobs, maxLogprobs)
	case r.Logprobs != nil && r.Echo:
		return invalidf("logprobs", `"logprobs" is not supported with "echo", since the tokens of a prompt are not scored`)
	}
	return r.checkStreaming()
}

type prompt struct {
	ids  []int
	echo string
}

func (c *completer) prompts(x *exchange, r *completionRequest) (prompts []prompt, err error) {
	inputs := []raw{raw(`""`)}
	if r.Prompt != nil {
		if inputs, err = splitInputs(r.Prompt, "prompt", maxChoices); err != nil {
			return nil, err
		}
	}
	if choices := len(inputs) * valueOr(r.N, 1); choices > maxChoices {
		return nil, invalidf("n", `the prompts and "n" make %d choices, and the limit is %d`, choices, maxChoices)
	}
	for i, input := range inputs {
		p, err := c.prompt(x, input, r.Echo)
		if err != nil {
			return nil, err
		}
		// The default is cut to fit, since the client did not ask for it.
		if more := valueOr(r.MaxTokens, 1); more > c.spec.Context-len(p.ids) {
			return nil, overContext("max_tokens", `prompt %d has %d tokens, and with %d more it would not fit in the model's context of %d`, i, len(p.ids), more, c.spec.Context)
		}
		if err := x.hold(cap(p.ids)*ebb.Int64.Size() + len(p.echo)); err != nil {
			return nil, err
		}
		if err := x.pauseDecoding(); err != nil {
			return nil, err
		}
		prompts = append(prompts, p)
	}
	return prompts, nil
}

func (c *completer) prompt(x *exchange, input raw, echo bool) (p prompt, err error) {
	if input.kind() == '[' {
		if p.ids, err = input.counts("prompt", c.spec.Context); err != nil || !echo {
			return p, err
		}
		if p.echo, err = c.tokenizer.Decode(p.ids); err != nil {
			return p, invalidf("prompt", "%v", err)
		}
		return p, nil
	}
	done, err := x.tokenizing(len(input))
	if err != nil {
		return p, err
	}
	defer done()
	text, err := input.text("prompt")
	if err != nil {
		return p, err
	}
	tooLong := overContext("prompt", "a prompt is longer than the model's context of %d tokens", c.spec.Context)
	if len(text) > maxTokenBytes*c.spec.Context {
		return p, tooLong
	}
	encoding, err := c.tokenizer.EncodeWithin(text, c.spec.Context)
	if err != nil {
		return p, invalidf("prompt", "%v", err)
	} else if encoding.Truncated[0] {
		return p, tooLong
	}
	if p.ids = encoding.IDs; len(p.ids) == 0 && len(c.spec.EndTokens) > 0 {
		p.ids = c.spec.EndTokens[:1] // as at the start of a document
	}
	if echo {
		p.echo = text
	}
	return p, nil
}
