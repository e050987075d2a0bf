package bert

import (
	"context"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/internal/encoder"
	"github.com/ebbml/ebb/models/internal/pretrained"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/models/weights"
	"github.com/ebbml/ebb/nn"
)

// A headNetwork is an encoder with the head that its checkpoint has. It takes the tensors of
// [Encoder.Hidden]. A sequence head gives logits [batch, labels]. The others give
// [batch, time, labels], with any values for padding, and a span head's labels are start and end.
type headNetwork struct {
	*Encoder
	perToken bool
	labels   int
	pooling  []poolingMode `nn:"-"` // or nil, for the first token
	top      nn.Block      `nn:"-"`
}

func loadHead(ctx context.Context, s ebb.Scope, repo *hub.Repo, c *config, o task.Options) (*headNetwork, error) {
	return loadHeadFrom(ctx, s, repo, c, o, func(w weights.Source) weights.Source { return w })
}

// loadHeadFrom takes the head's weights from the source that choose returns.
func loadHeadFrom(ctx context.Context, s ebb.Scope, repo *hub.Repo, c *config, o task.Options, choose func(weights.Source) weights.Source) (n *headNetwork, err error) {
	if err := c.labels.Check(); err != nil {
		return nil, err
	}
	n = &headNetwork{perToken: c.head() != sequenceHead, labels: c.logits()}
	n.Encoder, err = loadEncoder(ctx, s, repo, c, o, func(w weights.Source) { c.family.head(n, c, choose(w)) })
	if err == nil {
		n.origin.Suffix, n.origin.Network = string(c.head()), pretrained.Prefixed(c.family.prefix(), n.parameters)
	}
	return n, err
}

// takeHead takes one that is like BERT's. The families differ only in the two layers of a sequence head.
func (n *headNetwork) takeHead(c *config, w weights.Source, first string, activation nn.Func, second string) {
	switch c.head() {
	case sequenceHead:
		n.top = nn.Sequential{w.Linear(first, c.Width, c.Width), activation, w.Linear(second, c.Width, n.labels)}
	case spanHead:
		n.top = w.Linear("qa_outputs", c.Width, n.labels)
	default:
		n.top = w.Linear("classifier", c.Width, n.labels)
	}
}

func (n *headNetwork) ForwardAll(s ebb.Scope, inputs, outputs []ebb.Tensor) []ebb.Tensor {
	return append(outputs, n.forward(s, inputs))
}

func (n *headNetwork) forward(s ebb.Scope, inputs []ebb.Tensor) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		if !n.perToken {
			return n.top.Forward(s, summarize(s, n.Encoder, inputs, n.config.Width, n.pool))
		}
		return labelTokens(s, n.Encoder, inputs, n.labels, func(s ebb.Scope, in tokens, b *encoder.Batch) ebb.Tensor {
			return n.top.Forward(s, n.hidden(s, in, b, false))
		})
	})
}

// labelTokens is [summarize] for an f that gives [tokens, labels]. It returns [batch, time, labels].
func labelTokens(s ebb.Scope, e states, inputs []ebb.Tensor, labels int, f summary) ebb.Tensor {
	time := 0
	if len(inputs) > 0 {
		time = inputs[0].Dim(1)
	}
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		rows := summarize(s, e, inputs, time*labels, func(s ebb.Scope, in tokens, b *encoder.Batch) ebb.Tensor {
			logits := f(s, in, b)
			return b.Map(s, func(s ebb.Scope, g encoder.Group) ebb.Tensor {
				return s.Reshape(s.Pad(g.Of(s, logits), 1, 0, time-g.Length, 0), g.Count, -1)
			})
		})
		return s.Reshape(rows, -1, time, labels)
	})
}

func (n *headNetwork) pool(s ebb.Scope, in tokens, b *encoder.Batch) ebb.Tensor {
	if n.pooling == nil {
		return n.hidden(s, in, b, true)
	}
	return pool(s, n.hidden(s, in, b, false), b.Mask, b, n.pooling)
}
