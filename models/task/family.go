package task

import (
	"context"
	"fmt"
	"image"
	"io"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/nn"
)

// A Kind names a task.
type Kind string

// The tasks, each with its interface.
const (
	Embed            Kind = "embedding text"           // [Embedder]
	Rerank           Kind = "reranking"                // [Reranker]
	Classify         Kind = "classifying text"         // [Classifier]
	ClassifyZeroShot Kind = "zero-shot classification" // [ZeroShotClassifier]
	FindEntities     Kind = "finding entities"         // [EntityFinder]
	Answer           Kind = "answering questions"      // [Answerer]
	Generate         Kind = "generating text"          // [Generator]
	EmbedImages      Kind = "embedding images"         // [ImageEmbedder]
	ClassifyImages   Kind = "classifying images"       // [ImageClassifier]
)

// A Family loads the checkpoints of an architecture. Package models finds it by the
// model_type in their config.json.
type Family struct {
	// Types lists the values of model_type that it loads.
	Types []string
	// Tasks lists what a checkpoint can do, its main task first. It reads no weights.
	Tasks func(ctx context.Context, repo *hub.Repo) ([]Kind, error)
	// Load returns a model that implements the interface of one of those tasks.
	Load func(ctx context.Context, s ebb.Scope, repo *hub.Repo, kind Kind, opts Options) (io.Closer, error)
	// An encoder may have one of these, to be given a new head.
	NewTextClassifier  NewClassifier[string]
	NewImageClassifier NewClassifier[image.Image]
}

// An Option changes how a model is held or run. It is [WithWeights], [Frozen], or any [infer.Option],
// such as infer.WithBatchSize.
type Option interface{ ModelOption() }

type weightsOption struct{ precision nn.Precision }

func (weightsOption) ModelOption() {}

// WithWeights holds a model's matrices as Float32, Float16, Int8, or blocks of Q8_0 or Q4_0. All
// but the first are rounded as they load, and count against the budget. Only a model with
// Float32 weights can be trained in full. Package lora trains any.
//
// The default is Float32, except that the decoders of package llama keep 16-bit weights as they are.
func WithWeights(p nn.Precision) Option { return weightsOption{p} }

type frozenOption struct{}

func (frozenOption) ModelOption() {}

// Frozen says that a model's own weights will not be trained, so a text or ViT encoder may rearrange
// them for faster products. Package lora can still adapt it. The models of a task, such as an
// [Embedder], are always frozen.
func Frozen() Option { return frozenOption{} }

// Options are what a list of [Option] values asks of a loader.
type Options struct {
	Weights nn.Precision // nil for the model's default
	Frozen  bool
	Infer   []infer.Option
}

// ModelOption lets Options stand for the list that it came from.
func (Options) ModelOption() {}

// Collect applies options in order, over the defaults.
func Collect(opts ...Option) (Options, error) {
	var o Options
	for _, opt := range opts {
		switch opt := opt.(type) {
		case nil:
		case Options:
			o.Weights, o.Frozen, o.Infer = opt.Weights, o.Frozen || opt.Frozen, append(o.Infer, opt.Infer...)
		case weightsOption:
			o.Weights = opt.precision
		case frozenOption:
			o.Frozen = true
		case infer.Option:
			o.Infer = append(o.Infer, opt)
		default:
			return o, fmt.Errorf("%T is not an option of package task or infer", opt)
		}
	}
	return o, nil
}
