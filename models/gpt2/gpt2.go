// Package gpt2 is the GPT-2 language model, for checkpoints in the Hugging Face
// format such as openai-community/gpt2 and distilbert/distilgpt2.
//
// A [Model] gives logits by itself, and text through package generate. It is an
// [nn.Block], so package optim trains it, and [Model.Save] writes the result.
package gpt2

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/models/internal/pretrained"
	"github.com/ebbml/ebb/nn"
)

// A Model is a loaded GPT-2, whose parameters have the names that transformers gives
// those of GPT2LMHeadModel. It is safe for concurrent use, except while it is trained.
//
// It starts in evaluation mode. [nn.Train] turns on its dropout.
type Model struct {
	config  config
	options options
	origin  *pretrained.Origin
	scope   ebb.Scope // owns the weights

	transformer transformer
	lmHead      *nn.Linear // its weight is that of wte, if they are tied
}

var (
	_ generate.Model = (*Model)(nil)
	_ nn.Block       = (*Model)(nil)
)

var errNotLoaded = errors.New("the model was never loaded; use gpt2.Load")

func (m *Model) loaded() bool { return m != nil && m.lmHead != nil }

// Forward returns the logits [batch, time, vocabulary] of the token that follows
// each of ids [batch, time].
func (m *Model) Forward(s ebb.Scope, ids ebb.Tensor) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		return m.Head(s, m.Hidden(s, generate.Input{IDs: ids}))
	})
}

// ForwardLast is [Model.Forward] for the last position alone: [batch, vocabulary].
func (m *Model) ForwardLast(s ebb.Scope, ids ebb.Tensor) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		return m.Head(s, s.Select(m.Hidden(s, generate.Input{IDs: ids}), 1, -1))
	})
}

// Hidden returns the last hidden states, [batch, time, width].
func (m *Model) Hidden(s ebb.Scope, in generate.Input) ebb.Tensor {
	if err := m.checkShape(in); err != nil {
		return s.Fail("GPT-2", err, in.IDs)
	}
	runLayer := ebb.Scope.Tidy
	if m.options.checkpointing {
		runLayer = ebb.Scope.Checkpoint
	}
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		t := &m.transformer
		x := t.embed(s, in)
		finished := 0
		for i, s := range s.Steps(len(t.h), &x) {
			x = runLayer(s, func(s ebb.Scope) ebb.Tensor { return t.h[i].forward(s, x, in) })
			finished++
		}
		// A loop that stops early can leave x healthy, and some layers short.
		if finished < len(t.h) {
			return s.Fail("GPT-2", s.Err(), x)
		}
		return t.lnF.Forward(s, x)
	})
}

func (m *Model) checkShape(in generate.Input) error {
	switch time := in.IDs.Dim(1); {
	case !m.loaded():
		return errNotLoaded
	case in.IDs.Rank() != 2:
		return fmt.Errorf("%w: the ids must be [batch, time]", ebb.ErrShape)
	case time > m.config.Context && in.Positions == (ebb.Tensor{}):
		return fmt.Errorf("%w: %d tokens do not fit in the model's context of %d", ebb.ErrIndex, time, m.config.Context)
	}
	return nil
}

// Head turns hidden states [..., width] into logits [..., vocabulary].
func (m *Model) Head(s ebb.Scope, hidden ebb.Tensor) ebb.Tensor {
	if !m.loaded() {
		return s.Fail("GPT-2", errNotLoaded, hidden)
	}
	return m.lmHead.Forward(s, hidden)
}

// Spec returns the model's sizes, and the settings of its generation_config.json.
func (m *Model) Spec() generate.Spec {
	if !m.loaded() {
		return generate.Spec{}
	}
	c := &m.config
	width, floatBytes := int64(c.Width), int64(ebb.Float32.Size())
	widest := max(3*width, int64(c.inner()))
	if m.origin.Adapter != nil {
		widest *= 2 // for an update, before it is added
	}
	return generate.Spec{
		Vocabulary: c.Vocabulary,
		Context:    c.Context,
		EndTokens:  slices.Clone(c.generation.EndTokens),
		Settings:   c.generation.Settings,
		Layers:     c.Layers,
		Width:      c.Width,
		CacheBytes: 2 * int64(c.Layers) * width * floatBytes,
		// The residual and one more state, with the queries, keys and values or the
		// inner layer.
		WorkBytes: (2*width + widest) * floatBytes,
	}
}

// Close frees the weights before the scope that [Load] was given closes. Work
// that still needs them fails with [ebb.ErrReleased].
func (m *Model) Close() error {
	if !m.loaded() {
		return errNotLoaded
	}
	return m.scope.Close()
}
