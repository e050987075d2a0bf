// Package bert runs the text encoders that descend from BERT, from checkpoints in the Hugging
// Face format: BERT, DistilBERT, RoBERTa, XLM-RoBERTa, MPNet and ModernBERT. Package models loads
// them for every task.
//
// An [Embedder] turns texts into vectors, with a model such as
// sentence-transformers/all-MiniLM-L6-v2. A [Reranker] scores passages against a
// query, with one such as cross-encoder/ms-marco-MiniLM-L6-v2. Both are predictors of
// package infer. An [Encoder] is the bare network, to build on.
//
// Loading downloads what it needs. For another architecture, or a feature that this
// package lacks, the error matches [errors.ErrUnsupported], and no weights are
// downloaded. Float32 weights cost no budget, and other floats are cast to Float32.
package bert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/device"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/internal/encoder"
	"github.com/ebbml/ebb/models/internal/modelconfig"
	"github.com/ebbml/ebb/models/internal/pretrained"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/models/weights"
	"github.com/ebbml/ebb/nn"
)

var none ebb.Tensor

var errNotLoaded = errors.New("bert: the model was never loaded; use LoadEmbedder, LoadReranker or LoadEncoder")

// An Encoder is a model without its head, such as transformers' BertModel without the pooler,
// and has the same parameter names. It has no dropout, and is safe for concurrent use.
type Encoder struct {
	parameters
	parts  `nn:"-"`
	origin *pretrained.Origin
}

// parameters are the blocks among the parts, under the names that the checkpoint gives them.
type parameters weights.Named

type parts struct {
	scope  ebb.Scope // owns the weights
	config *config

	words            *nn.Embedding
	positions, types ebb.Tensor // tables, or the zero Tensor
	norm             *nn.LayerNorm
	layers           encoder.Encoder
}

var _ nn.Block = (*Encoder)(nil)

// LoadEncoder reads a model's config.json and safetensors weights, which live until
// s or the encoder closes.
func LoadEncoder(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts ...task.Option) (*Encoder, error) {
	var e *Encoder
	o, optionErr := task.Collect(opts...)
	c, err := loadConfig(ctx, repo)
	if err = cmp.Or(optionErr, err); err == nil {
		e, err = loadEncoder(ctx, s, repo, c, o, func(weights.Source) {})
	}
	if err != nil {
		return nil, fmt.Errorf("loading BERT: %w", err)
	}
	e.origin.Companions = slices.Concat(e.origin.Companions, embedderFiles(jsonfile.Folder{FS: repo.FS(ctx)}))
	return e, nil
}

// loadEncoder also lets head take weights, which live as long as the encoder's.
func loadEncoder(ctx context.Context, s ebb.Scope, repo *hub.Repo, c *config, o task.Options, head func(weights.Source)) (e *Encoder, err error) {
	e = new(Encoder)
	e.config = c
	e.layers = encoder.Encoder{Heads: c.Heads, Activation: modelconfig.Activation(c.activation), Causal: c.causal}
	e.origin = pretrained.New(pretrained.Description{Suffix: "Model", Config: c.all, Companions: pretrained.TextFiles})
	e.scope, err = weights.Load(ctx, s, repo, weights.Options{Name: "bert", Type: o.Weights, Packed: true, Frozen: o.Frozen, Origin: e.origin}, func(w weights.Source) {
		// Google's own checkpoints keep TensorFlow's names.
		w.Rename(strings.NewReplacer("LayerNorm.gamma", "LayerNorm.weight", "LayerNorm.beta", "LayerNorm.bias").Replace)
		w.TrimPrefix(c.family.prefix())
		c.family.build(e, c, w)
		head(w)
		e.parameters, e.origin.Network = parameters(w.Taken()), w.Taken()
	})
	return e, err
}

// Close frees the weights. Work that still needs them fails with [ebb.ErrReleased].
func (e *Encoder) Close() error {
	if e == nil {
		return errNotLoaded
	}
	return e.scope.Close()
}

// Forward is [Encoder.Hidden] for single texts with no padding.
func (e *Encoder) Forward(s ebb.Scope, ids ebb.Tensor) ebb.Tensor {
	return e.Hidden(s, ids, none, none)
}

// Hidden returns the last hidden states, [batch, time, width], of token ids [batch,
// time]. mask is false or 0 at padding, and types has each token's type id. Each has
// the shape of ids, or is the zero Tensor for no padding, or for all of type 0.
func (e *Encoder) Hidden(s ebb.Scope, ids, mask, types ebb.Tensor) ebb.Tensor {
	in := tokens{ids: ids, mask: mask, types: types}
	if err := e.check(in); err != nil {
		return s.Fail("BERT", err, ids)
	}
	return e.inParts(s, in, 0, ids.Dim(0))
}

// inParts is Hidden for a range of the texts, of which it takes a few at a time.
func (e *Encoder) inParts(s ebb.Scope, in tokens, start, end int) ebb.Tensor {
	time := in.ids.Dim(1)
	size := max(partSize(device.IsGPU(s))/time, 1)
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		if end-start > size {
			// Halving needs no list of the parts, which would be an allocation.
			middle := start + (end-start+size)/(2*size)*size
			return s.Concat(0, e.inParts(s, in, start, middle), e.inParts(s, in, middle, end))
		}
		b := encoder.NewBatch()
		defer b.Recycle()
		b.Add(end-start, time)
		return s.Reshape(e.hidden(s, in.part(s, start, b, true), b, false), end-start, time, e.config.Width)
	})
}

// tokens are the arguments of [Encoder.Hidden], and perhaps a mask of those that are pooled.
type tokens struct{ ids, mask, types, pooled ebb.Tensor }

func (e *Encoder) check(in tokens) error {
	if e == nil || e.config == nil {
		return errNotLoaded
	}
	return in.check(e.config.maxTokens())
}

func (in tokens) check(limit int) error {
	for i, t := range [...]ebb.Tensor{in.ids, in.mask, in.types, in.pooled} {
		switch {
		case i > 0 && t == none:
		case t.DType() == 0:
			return t.Err()
		case t.Rank() != 2 || t.Len() == 0 || t.Dim(0) != in.ids.Dim(0) || t.Dim(1) != in.ids.Dim(1):
			return fmt.Errorf("%w: the ids, mask and types must share a shape [batch, time] that is not empty, and one is %v", ebb.ErrShape, t.Shape())
		}
	}
	if in.ids.Dim(1) > limit {
		return fmt.Errorf("%w: there are %d tokens, and the model's limit is %d", ebb.ErrShape, in.ids.Dim(1), limit)
	}
	return nil
}

func (e *Encoder) hidden(s ebb.Scope, in tokens, b *encoder.Batch, firsts bool) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		if firsts {
			return e.layers.Firsts(s, e.embed(s, in, b), b)
		}
		return e.layers.Forward(s, e.embed(s, in, b), b)
	})
}

func (e *Encoder) embed(s ebb.Scope, in tokens, b *encoder.Batch) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		ids := b.Pack(s, in.ids)
		x := e.words.Forward(s, ids)
		if e.types != none && in.types != none {
			x = s.Add(x, s.Take(e.types, 0, b.Pack(s, in.types)))
		} else if e.types != none {
			x = s.Add(x, s.Select(e.types, 0, 0))
		}
		if e.positions != none {
			x = s.Add(x, s.Take(e.positions, 0, b.Map(s, func(s ebb.Scope, g encoder.Group) ebb.Tensor {
				return s.Reshape(e.config.positionsOf(s, g.Of(s, ids)), -1)
			})))
		}
		return e.norm.Forward(s, x)
	})
}

// positionsOf returns a row of the position table for each of ids [count, length, 1].
func (c *config) positionsOf(s ebb.Scope, ids ebb.Tensor) ebb.Tensor {
	if c.firstPosition == 0 {
		return s.BroadcastTo(s.Arange(ebb.Int64, 0, float64(ids.Dim(1)), 1), ids.Dim(0), ids.Dim(1))
	}
	padding := float64(c.firstPosition - 1)
	counted := s.Cast(s.NotEqual(ids, s.Full(ids.DType(), padding)), ebb.Int64)
	// Clamp changes nothing, but its results need no check as indices, for which a GPU would have to wait.
	return s.Clamp(s.AddScalar(s.Mul(s.CumSum(counted, 1), counted), padding), 0, padding+float64(ids.Dim(1)))
}
