package bert

import (
	"context"
	"fmt"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/models/weights"
	"github.com/ebbml/ebb/tokenizer"
)

// An Embedding is the vector of a text.
type Embedding struct {
	Vector []float32
	// Truncated says that the text was over the model's limit, and lost its end, or
	// its start under [Embedder.KeepsEnd].
	Truncated bool
}

// An Embedder turns texts into vectors, as sentence-transformers does. It is safe for
// concurrent use.
type Embedder struct {
	*infer.Predictor[string, Embedding]

	// Model takes the tensors of [Encoder.Hidden], of which the last two may be left
	// out, and gives vectors [batch, Width].
	Model *infer.Model
	// Translator serves further predictors on Model.
	Translator infer.Translator[string, Embedding]
	// Width is the length of a vector. MaxTokens is the limit on a text, with the
	// tokens that go around it.
	Width, MaxTokens int
	// KeepsEnd says that a text over MaxTokens loses its start, not its end.
	KeepsEnd bool
	// Vocabulary is the number of token ids.
	Vocabulary int

	text        *textTranslator
	config      *config
	pooledWidth int // Width, before truncate_dim
	exported    bool
}

// LoadEmbedder loads a model with the prompt, length limit, pooling, normalisation and
// width that its sentence-transformers files ask for. A plain BERT, which has
// none, gives the mean of its tokens' states, not normalised. The model lives until s
// or the embedder closes.
func LoadEmbedder(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts ...task.Option) (*Embedder, error) {
	e, err := loadEmbedder(ctx, s, repo, opts, func(s ebb.Scope, c *config, o task.Options) (states, error) {
		return loadEncoder(ctx, s, repo, c, o, func(weights.Source) {})
	})
	if err != nil {
		return nil, fmt.Errorf("loading BERT: %w", err)
	}
	return e, nil
}

func loadEmbedder(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts []task.Option, load func(ebb.Scope, *config, task.Options) (states, error)) (*Embedder, error) {
	o, err := task.Collect(opts...)
	if err != nil {
		return nil, err
	}
	c, err := loadConfig(ctx, repo)
	if err != nil {
		return nil, err
	}
	p, err := loadEmbedderPipeline(ctx, repo, c)
	if err != nil {
		return nil, err
	}
	text, err := loadReader(ctx, repo, c, p)
	if err != nil {
		return nil, err
	}
	pooledWidth := len(p.modes) * c.Width
	t := &textTranslator{text, min(pooledWidth, p.maxWidth)}
	e := &Embedder{
		Translator: t, Width: t.width, MaxTokens: t.maxTokens, KeepsEnd: t.tokenizer.Settings().TruncatesLeft, Vocabulary: c.Vocabulary,
		text: t, config: c, pooledWidth: pooledWidth,
	}
	e.Model, e.Predictor, err = newPredictor(s, e.Translator, o.Infer, func(s ebb.Scope) (infer.Network, error) {
		encoder, err := load(s, c, o)
		return &embeddingNetwork{encoder, p, pooledWidth, t.width}, err
	})
	return e, err
}

func (e *Embedder) loaded() bool { return e != nil && e.text != nil }

// Predict returns the vector of a text. See [infer.Predictor.Predict].
func (e *Embedder) Predict(ctx context.Context, text string, outputs ...ebb.Tensor) (Embedding, error) {
	if e == nil {
		return Embedding{}, errNotLoaded
	}
	return e.Predictor.Predict(ctx, text, outputs...)
}

// PredictBatch returns the vector of each text. See [infer.Predictor.PredictBatch].
func (e *Embedder) PredictBatch(ctx context.Context, texts []string, outputs ...ebb.Tensor) ([]Embedding, error) {
	if e == nil {
		return nil, errNotLoaded
	}
	return e.Predictor.PredictBatch(ctx, texts, outputs...)
}

// Tokenize returns the ids that the model is given for a text.
func (e *Embedder) Tokenize(text string) (tokenizer.Encoding, error) {
	if !e.loaded() {
		return tokenizer.Encoding{}, errNotLoaded
	}
	return e.text.tokenize(text)
}

// Memory returns a budget under which Model runs a batch of so many texts, padded to so
// many tokens. It leaves out the weights and the inputs.
func (e *Embedder) Memory(texts, tokens int) int64 {
	if !e.loaded() {
		return 0
	}
	n, time, float := int64(texts), int64(tokens), int64(ebb.Float32.Size())
	// An engine that overwrites nothing holds the inner layer twice.
	perToken := int64(6*e.config.Width + 2*e.config.Inner + 16)
	if e.exported {
		// A graph spells attention out, and its runtime keeps buffers for later nodes.
		perToken = 2*perToken + 3*int64(e.config.Heads)*time
	}
	part := max(min(n*time, partTokens), time) * perToken * float
	const rounding = 4 << 10
	return part + 2*n*time + 4*n*int64(e.pooledWidth)*float + rounding
}

// Close waits for running predictions, and frees the model.
func (e *Embedder) Close() error {
	if !e.loaded() {
		return errNotLoaded
	}
	e.Predictor.Close()
	return e.Model.Close()
}

type textTranslator struct {
	reader
	width int
}

func (t *textTranslator) Length(text string) int { return t.sortLength(len(text)) }

func (t *textTranslator) Encode(c infer.Context, batch []string) ([]ebb.Tensor, error) {
	return encode(c, batch, t.tokenize)
}

func (t *textTranslator) tokenize(text string) (tokenizer.Encoding, error) {
	return t.tokenizer.EncodeWithin(t.prompted(text), t.maxTokens)
}

func (t *textTranslator) Decode(c infer.Context, _ []string, outputs []ebb.Tensor, results []Embedding) error {
	values, truncated, err := decode(c, outputs, t.width)
	if err != nil {
		return err
	}
	for i := range truncated {
		results[i] = Embedding{values[i*t.width:][:t.width:t.width], truncated[i]}
	}
	return nil
}
