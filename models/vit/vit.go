// Package vit is the vision transformer, for ViT and DINOv2 checkpoints in the Hugging Face
// format such as google/vit-base-patch16-224 and facebook/dinov2-small.
//
// To classify or embed images, use package models. A [Model] is the network alone.
package vit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/internal/encoder"
	"github.com/ebbml/ebb/models/internal/modelconfig"
	"github.com/ebbml/ebb/models/internal/pretrained"
	"github.com/ebbml/ebb/models/internal/vision"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/models/weights"
	"github.com/ebbml/ebb/nn"
)

// partTokens is how many tokens of a batch go through the layers at once, unless one image has
// more. That bounds the memory, and still lets each weight serve several images when it is read.
const partTokens = 1024

// A Model is a loaded ViT or DINOv2, whose parameters have the names that transformers gives them.
// It has no dropout, and is safe for concurrent use, except while it is trained.
type Model struct {
	parameters
	parts  `nn:"-"`
	origin *pretrained.Origin
}

type parameters map[string]any

type parts struct {
	scope  ebb.Scope // owns the weights
	config *config

	patches          *nn.Linear
	class, positions ebb.Tensor
	encoder          encoder.Encoder
	head             *nn.Linear // or nil
}

var _ nn.Block = (*Model)(nil)

// Family is the entry of both architectures in the registry of package models.
var Family = vision.Family(modelTypes, loadConfig)

var errNotLoaded = errors.New("the model was never loaded; use vit.Load")

// Load reads a model's config.json and safetensors weights, and downloads them first if need be.
// The weights live until s or the model closes.
//
// For another architecture, or a feature that this package lacks, the error matches
// [errors.ErrUnsupported], and no weights are downloaded.
func Load(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts ...task.Option) (*Model, error) {
	var m *Model
	o, optionErr := task.Collect(opts...)
	c, err := loadConfig(ctx, repo)
	if err = cmp.Or(optionErr, err); err == nil {
		m, err = c.load(ctx, s, repo, o, c.Classifies())
	}
	if err != nil {
		return nil, fmt.Errorf("loading a vision transformer: %w", err)
	}
	return m, nil
}

func (c *config) Load(ctx context.Context, s ebb.Scope, repo *hub.Repo, o task.Options, withHead bool) (trunk, head nn.Block, err error) {
	m, err := c.load(ctx, s, repo, o, withHead)
	return nn.Func(m.trunk), m.head, err
}

func (c *config) LoadWhole(ctx context.Context, s ebb.Scope, repo *hub.Repo, o task.Options) (vision.Network, *pretrained.Origin, error) {
	m, err := c.load(ctx, s, repo, o, true)
	return m, m.origin, err
}

func (c *config) load(ctx context.Context, s ebb.Scope, repo *hub.Repo, o task.Options, head bool) (m *Model, err error) {
	m = &Model{parts: parts{config: c}, origin: c.Origin(head)}
	m.scope, err = weights.Load(ctx, s, repo, weights.Options{Name: c.modelType, Type: o.Weights, Packed: true, Frozen: o.Frozen, Origin: m.origin}, func(w weights.Source) {
		w.TrimPrefix(c.modelType + ".")
		w.Rename(currentNames.Replace)
		m.buildEmbeddings(c, w.In("embeddings"))
		m.buildEncoder(c, w)
		if head && c.meanToHead {
			m.head = c.Head(w, "classifier", 2*c.Width)
		} else if head {
			m.head = c.Head(w, "classifier", c.Width)
		}
		m.name(c, w.Taken())
	})
	return m, err
}

// name lists the parameters as transformers does, where the patches go through a convolution.
func (m *Model) name(c *config, taken weights.Named) {
	prefix := ""
	if m.head != nil {
		prefix = c.modelType + "."
	}
	blocks := map[string]any{}
	for name, block := range taken {
		if rest, ok := strings.CutPrefix(name, "layers."); ok {
			name = c.layers + rest
		}
		blocks[name] = block
	}
	const patches = "embeddings.patch_embeddings.projection.weight"
	if blocks[patches] = m.patches.Weight; m.patches.Quantized != nil {
		blocks[patches] = m.patches.Quantized
	}
	named := pretrained.Prefixed(prefix, blocks)
	m.parameters, m.origin.Network, m.origin.Aliases = named, named, aliases
	m.origin.Restore = func(all pretrained.Weights) error {
		flat, shape := all[prefix+patches], []int{c.Width, c.Channels, c.patch.Y, c.patch.X}
		all[prefix+patches] = pretrained.Weight{Shape: shape, Compute: func(s ebb.Scope) ebb.Tensor { return s.Reshape(flat.Compute(s), shape...) }}
		return nil
	}
}

func (m *Model) buildEmbeddings(c *config, w weights.Source) {
	m.class = w.Tensor("cls_token", 1, 1, c.Width)
	m.positions = w.Tensor("position_embeddings", 1, c.tokens(c.image), c.Width)
	// Patches do not overlap, so their convolution is a linear layer.
	m.patches = &nn.Linear{Bias: w.Tensor("patch_embeddings.projection.bias", c.Width)}
	m.patches.Weight, m.patches.Quantized = w.Matrix(func(s ebb.Scope) ebb.Tensor {
		return s.Reshape(w.Read(s, "patch_embeddings.projection.weight", c.Width, c.Channels, c.patch.Y, c.patch.X), c.Width, -1)
	})
	if c.interpolates && w.Has("mask_token") { // only pretraining uses it, but transformers looks for it in a saved DINOv2
		w.Tensor("mask_token", 1, c.Width)
	}
	w.RefuseUnused("", ".mask_token")
}

func (m *Model) buildEncoder(c *config, w weights.Source) {
	m.encoder = encoder.Encoder{Heads: c.Heads, Activation: modelconfig.Activation(c.Activation), PreNorm: true}
	for i := 0; i < c.Layers && !w.Failed(); i++ {
		w := w.In("layers.%d", i)
		qkv := w.In("attention").WithBias(c.QKVBias)
		l := encoder.Layer{
			Query:  qkv.Linear("q_proj", c.Width, c.Width),
			Key:    qkv.Linear("k_proj", c.Width, c.Width),
			Value:  qkv.Linear("v_proj", c.Width, c.Width),
			Output: w.Linear("attention.o_proj", c.Width, c.Width),
		}
		c.layer(c, w, &l)
		m.encoder.Layers = append(m.encoder.Layers, l)
	}
	m.encoder.FinalNorm = w.LayerNorm("layernorm", c.Width, c.Epsilon)
	w.RefuseUnused("layers.")
}

// Forward turns normalised Float32 pixels [batch, channels, height, width] into logits [batch,
// classes]. A checkpoint with no classification head gives the last state of each image's class
// token instead, [batch, features].
//
// ViT takes only the image_size of its config.json, and DINOv2 any size.
func (m *Model) Forward(s ebb.Scope, pixels ebb.Tensor) ebb.Tensor {
	if err := m.check(pixels); err != nil {
		return s.Fail("ViT", err, pixels)
	}
	if m.head == nil {
		return m.trunk(s, pixels)
	}
	return s.Tidy(func(s ebb.Scope) ebb.Tensor { return m.head.Forward(s, m.trunk(s, pixels)) })
}

// trunk returns the last state of each image's class token, and whatever else the head needs.
func (m *Model) trunk(s ebb.Scope, pixels ebb.Tensor) ebb.Tensor {
	size := image.Pt(pixels.Dim(3), pixels.Dim(2))
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		positions := m.positionsFor(s, size)
		return vision.InParts(s, pixels, vision.PartSize(s, m.config, size, partTokens/m.config.tokens(size)), func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
			return m.encode(s, m.embed(s, x, positions))
		})
	})
}

func (m *Model) check(pixels ebb.Tensor) error {
	switch err := vision.CheckPixels(pixels); {
	case m == nil || m.config == nil:
		return errNotLoaded
	case err != nil:
		return err
	case pixels.Dim(1) != m.config.Channels:
		return fmt.Errorf("%w: the pixels have %d channels, and the model takes %d", ebb.ErrShape, pixels.Dim(1), m.config.Channels)
	}
	return m.config.CheckSize(image.Pt(pixels.Dim(3), pixels.Dim(2)))
}

// embed turns pixels into [batch, tokens, width].
func (m *Model) embed(s ebb.Scope, pixels, positions ebb.Tensor) ebb.Tensor {
	c, batch := m.config, pixels.Dim(0)
	grid := c.grid(image.Pt(pixels.Dim(3), pixels.Dim(2)))
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		x := s.Slice(s.Slice(pixels, 2, 0, grid.Y*c.patch.Y), 3, 0, grid.X*c.patch.X)
		x = s.Transpose(s.Reshape(x, batch, c.Channels, grid.Y, c.patch.Y, grid.X, c.patch.X), 0, 2, 4, 1, 3, 5)
		x = m.patches.Forward(s, s.Reshape(x, batch, grid.X*grid.Y, c.Channels*c.patch.X*c.patch.Y))
		return s.Add(s.Concat(1, s.BroadcastTo(m.class, batch, 1, c.Width), x), positions)
	})
}

// encode takes embeddings through the layers.
func (m *Model) encode(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	batch, tokens, width := x.Dim(0), x.Dim(1), m.config.Width
	b := encoder.NewBatch()
	defer b.Recycle()
	b.Add(batch, tokens)
	if x = s.Reshape(x, batch*tokens, width); m.head == nil || !m.config.meanToHead {
		return m.encoder.Firsts(s, x, b)
	}
	x = s.Reshape(m.encoder.Forward(s, x, b), batch, tokens, width)
	return s.Concat(1, s.Select(x, 1, 0), s.Mean(s.Slice(x, 1, 1, tokens), 1))
}

// Close frees the weights before the scope that [Load] was given closes. Work that still needs
// them fails with [ebb.ErrReleased].
func (m *Model) Close() error {
	if m == nil {
		return errNotLoaded
	}
	return m.scope.Close()
}
