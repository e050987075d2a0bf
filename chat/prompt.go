package chat

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/generate/schema"
)

const startThinking, endThinking = "<think>", "</think>"

// A Prompt is a conversation that is ready for a reply.
type Prompt struct {
	// IDs are the tokens that the model reads.
	IDs []int

	template *Template
	opts     Options
	// thinking says that the template has opened the model's thinking, and mayThink that the model may open it.
	thinking, mayThink bool
	// calls is the schema of a call, if any is enforced.
	calls *schema.Schema
}

// Prepare renders and encodes messages. An error that is the caller's fault matches
// [generate.ErrInvalid], and also [generate.ErrTooLong] if no reply would fit in the context, or
// [errors.ErrUnsupported] if the model cannot do what the options ask.
func (t *Template) Prepare(messages []Message, opts Options) (*Prompt, error) {
	parts, err := t.checkAndRender(messages, &opts, true)
	if err != nil {
		return nil, err
	}
	text := join(parts)
	if len(text) > maxTokenBytes*t.spec.Context {
		return nil, t.tooLong(fmt.Sprint(len(text), " bytes"))
	}
	tail := strings.TrimSpace(text)
	// Some templates end with the user's words, and those must not pass for the mark.
	if last := strings.TrimSpace(messages[len(messages)-1].Content); last != "" && strings.HasSuffix(tail, last) {
		tail = ""
	}
	p := &Prompt{template: t, opts: opts, thinking: strings.HasSuffix(tail, startThinking)}
	p.mayThink = t.files.mentions(endThinking) && !p.thinking && !strings.HasSuffix(tail, endThinking)
	if p.IDs, err = t.tokenizer.EncodeParts(parts...); err != nil {
		return nil, invalidf("the conversation cannot be encoded: %w", err)
	}
	if len(p.IDs) >= t.spec.Context {
		return nil, t.tooLong(fmt.Sprint(len(p.IDs), " tokens"))
	}
	if err := p.planConstraints(); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Prompt) planConstraints() (err error) {
	t, o := p.template, &p.opts
	tools := o.offered()
	// Where the model chooses between a call and an answer, one token must show which it chose.
	chooses := len(tools) > 0 && !o.mustCall()
	enforces := o.mustCall() || chooses && (o.Schema != nil || slices.ContainsFunc(tools, func(t Tool) bool { return t.Strict }))
	switch {
	case !enforces && o.Schema == nil:
		return nil
	case enforces && t.form.argumentsMark != "":
		return refusef(errors.ErrUnsupported, "this model's tool calls are not JSON, so a call cannot be required or strict, or go with a schema")
	case chooses && t.ids(t.form.opener) == nil:
		return refusef(errors.ErrUnsupported, "this model has no token that starts a tool call, so with a strict tool or a schema, a call must be required")
	case p.thinking && t.ids(endThinking) == nil:
		return refusef(errors.ErrUnsupported, "this model has no token that ends its thinking, so it cannot follow a schema")
	case len(o.Stop)+len(o.EndTokens) > 0 && (o.Schema != nil || o.mustCall()):
		return refusef(errors.ErrUnsupported, "a stop string or an end token would cut the JSON of a schema or of a required tool call")
	case len(t.ends) == 0:
		return refusef(errors.ErrUnsupported, "this model has no end token, so it cannot follow a schema")
	case enforces:
		p.calls, err = t.form.schema(o)
	}
	return err
}

// Begin returns a request for one reply, and the reader for its tokens. Call it again for each further reply.
func (p *Prompt) Begin() (generate.Request, *Reader) {
	t, r := p.template, p.opts.Request
	r.Prompt, r.Tokenizer, r.EndTokens = p.IDs, t.tokenizer, slices.Concat(r.EndTokens, t.ends)
	if own, ok := t.spec.Settings.Search.(generate.Sample); ok && r.Search == nil {
		own.Seed = rand.Uint64()
		r.Search = own
	}
	if p.opts.Schema != nil || len(p.opts.offered()) > 0 {
		r.Tokenizer = t.tokenizer.Verbatim()
	}
	if p.opts.Schema != nil || p.calls != nil {
		g, own := newGuide(p), r.Hook
		r.Hook = func(generated []int, logits []float32) error {
			if own != nil {
				if err := own(generated, logits); err != nil {
					return err
				}
			}
			return g.mask(generated, logits)
		}
	}
	return r, newReader(p)
}
