package vision

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/models/internal/modelconfig"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/nn"
)

// An Export is a network that was saved with its graph, and takes pixels.
type Export interface {
	infer.Network
	Inputs() []ebb.Port
	Outputs() []ebb.Port
}

// exported describes such a network, whatever its architecture.
type exported struct {
	Config
	modelType string
	features  int // once it has loaded
}

func (e *exported) Features() int             { return e.features }
func (*exported) CheckSize(image.Point) error { return nil } // the network does

// Activations allows for a ResNet-50, whose largest result has 16 values for each pixel, under a
// runtime that keeps its buffers for later nodes.
func (*exported) Activations(images int, size image.Point) int64 {
	return 128 * int64(images) * int64(size.X*size.Y)
}

func readExported(ctx context.Context, repo *hub.Repo) (*exported, error) {
	if err := modelconfig.RefuseAdapter(ctx, repo); err != nil {
		return nil, err
	}
	settings, modelType, err := modelconfig.Open(ctx, repo)
	if err != nil {
		return nil, err
	}
	model := &exported{Config: ReadConfig(settings, modelType), modelType: modelType}
	if err := model.Check(); err != nil {
		settings.Failf("%w", err)
	}
	return model, settings.Err()
}

// Exported returns the task of the export that load returns, with the rest from its repository.
// An export gives either logits or features, so it has only one task.
func Exported(load func(ebb.Scope) (Export, error)) task.Family {
	return task.Family{
		Tasks: func(ctx context.Context, repo *hub.Repo) ([]task.Kind, error) {
			switch model, err := readExported(ctx, repo); {
			case err != nil:
				return nil, err
			case model.Classifies():
				return []task.Kind{task.ClassifyImages}, nil
			case len(model.Architectures) > 0 && strings.Contains(model.Architectures[0], "For"):
				return nil, nil
			}
			return []task.Kind{task.EmbedImages}, nil
		},
		Load: func(ctx context.Context, s ebb.Scope, repo *hub.Repo, kind task.Kind, o task.Options) (io.Closer, error) {
			block := func(choose func(*exportedBlock) error) func(ebb.Scope) (nn.Block, error) {
				return func(s ebb.Scope) (nn.Block, error) {
					export, err := load(s)
					if err != nil {
						return nil, err
					}
					b := &exportedBlock{Export: export}
					if inputs := export.Inputs(); len(inputs) != 1 {
						return nil, fmt.Errorf("the export has %d inputs, and must take only pixel_values: %w", len(inputs), errors.ErrUnsupported)
					}
					return b, choose(b)
				}
			}
			if kind == task.ClassifyImages {
				return LoadExported(ctx, s, repo, block(func(b *exportedBlock) error { b.choose("logits"); return nil }), o)
			}
			return loadExportedEmbedder(ctx, s, repo, block, o)
		},
	}
}

// An exportedBlock gives a row for each image from one of an export's outputs.
type exportedBlock struct {
	Export `nn:"-"`
	output int
	// classToken says that an image's vector is the state of its first token, and not the mean of all.
	classToken bool
}

// choose takes the first of the named outputs that there is, or else the export's first.
func (b *exportedBlock) choose(names ...string) {
	for _, name := range slices.Backward(names) {
		if i := slices.IndexFunc(b.Outputs(), func(p ebb.Port) bool { return p.Name == name }); i >= 0 {
			b.output = i
		}
	}
}

func (b *exportedBlock) Healthy() bool { return infer.Healthy(b.Export) }

func (b *exportedBlock) Forward(s ebb.Scope, pixels ebb.Tensor) ebb.Tensor {
	port, most := b.Inputs()[0], math.MaxInt32
	if len(port.Shape) > 0 && port.Shape[0] == 1 {
		most = 1
	}
	return InParts(s, pixels, most, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
		if port.DType.IsFloat() {
			x = s.Cast(x, port.DType)
		}
		outputs := b.ForwardAll(s, []ebb.Tensor{x}, nil)
		if len(outputs) <= b.output {
			return s.Fail("Export", errors.New("the export gave too few outputs"), outputs...)
		}
		switch y := s.Cast(outputs[b.output], ebb.Float32); {
		case y.Rank() == 4: // channels, height and width
			return s.Mean(y, 2, 3)
		case y.Rank() == 3 && b.classToken:
			return s.Select(y, 1, 0)
		case y.Rank() == 3:
			return s.Mean(y, 1)
		default:
			return y
		}
	})
}

// classTokenTypes are the architectures whose vector is the last state of the class token, as that of
// package vit is. Their pooler, if they have one, is often not trained.
var classTokenTypes = strings.Fields("vit deit dinov2 dinov2_with_registers dinov3_vit vit_mae vit_msn")

func loadExportedEmbedder(ctx context.Context, s ebb.Scope, repo *hub.Repo,
	block func(func(*exportedBlock) error) func(ebb.Scope) (nn.Block, error), o task.Options,
) (io.Closer, error) {
	model, err := readExported(ctx, repo)
	if err := errors.Join(err, modelconfig.CheckExportWeights(o.Weights), refuseModules(ctx, repo)); err != nil {
		return nil, err
	}
	p, err := loadPreprocessor(ctx, repo, model)
	if err != nil {
		return nil, err
	}
	e := new(embedder)
	e.model, err = infer.NewModel(s, block(func(b *exportedBlock) error {
		if b.classToken = slices.Contains(classTokenTypes, model.modelType); b.classToken {
			b.choose("image_embeds", "last_hidden_state")
		} else {
			b.choose("image_embeds", "pooler_output", "last_hidden_state")
		}
		// Exports often leave the width undeclared, and each architecture has its own key for it.
		return s.DoContext(ctx, func(s ebb.Scope) error {
			y := b.Forward(s, s.Zeros(ebb.Float32, 1, model.Channels, p.output().Y, p.output().X))
			if model.features = y.Dim(1); y.Err() == nil && y.Rank() != 2 {
				return fmt.Errorf("%w: the export gives %v for an image, which is no vector", ebb.ErrShape, y.Shape())
			}
			return y.Err()
		})
	}), o.Infer...)
	if err != nil {
		return nil, err
	}
	e.width = model.features
	if e.vectors, err = infer.NewPredictor(e.model, vectorizer{p}); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

// LoadExported returns a classifier whose network comes from load, and the rest from repo.
func LoadExported(ctx context.Context, s ebb.Scope, repo *hub.Repo, load func(ebb.Scope) (nn.Block, error), o task.Options) (task.ImageClassifier, error) {
	if err := modelconfig.CheckExportWeights(o.Weights); err != nil {
		return nil, err
	}
	model, err := readExported(ctx, repo)
	if err != nil {
		return nil, err
	} else if !model.Classifies() {
		return nil, fmt.Errorf("the architecture %.80q is not for classifying images: %w", model.Architectures, errors.ErrUnsupported)
	}
	ranker, err := LoadRanker(ctx, repo, model, math.MaxInt)
	if err != nil {
		return nil, err
	}
	var c struct {
		closer
		ranking
	}
	if c.model, err = infer.NewModel(s, load, o.Infer...); err != nil {
		return nil, err
	}
	if c.scores, err = infer.NewPredictor(c.model, ranker); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}
