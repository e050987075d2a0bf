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

	runner   *runner
	pipeline *pipeline
	prompt   *prompt // the default
}

// LoadEmbedder loads a model with the prompt, length limit, pooling, normalisation and
// width that its sentence-transformers files ask for. A plain BERT, which has
// none, gives the mean of its tokens' states, not normalised. The model lives until s
// or the embedder closes.
func LoadEmbedder(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts ...task.Option) (*Embedder, error) {
	return source{}.embedder(ctx, s, repo, opts)
}

func (from source) embedder(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts []task.Option) (*Embedder, error) {
	e, err := from.loadEmbedder(ctx, s, repo, opts)
	if err != nil {
		return nil, fmt.Errorf("loading BERT: %w", err)
	}
	return e, nil
}

func loadStates(ctx context.Context, s ebb.Scope, repo *hub.Repo, c *config, o task.Options) (states, error) {
	if o.Frozen = true; c.export == nil {
		return loadEncoder(ctx, s, repo, c, o, func(weights.Source) {})
	}
	e, err := loadExported(s, c, o)
	if err == nil {
		e.want("last_hidden_state", tokenStates)
	}
	return e, err
}

func (from source) loadEmbedder(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts []task.Option) (*Embedder, error) {
	o, err := task.Collect(opts...)
	if err != nil {
		return nil, err
	}
	c, err := from.config(ctx, repo)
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
	prompt, err := newPrompt(text, p.prompt, true, p.poolsPrompt)
	if err != nil {
		return nil, err
	}
	width, widest := p.widths(c)
	r := &runner{reader: text, layout: layout{config: c, width: min(width, p.maxWidth), widest: widest}}
	if err := r.start(s, o, func(s ebb.Scope) (infer.Network, error) {
		// These come first, since they are small, and older models have them only as pickles.
		for _, d := range p.dense {
			if err := d.load(ctx, s, repo, o); err != nil {
				return nil, err
			}
		}
		encoder, err := loadStates(ctx, s, repo, c, o)
		return &embeddingNetwork{encoder, p, len(p.modes) * c.Width, r.width}, err
	}); err != nil {
		return nil, err
	}
	e := &Embedder{
		Model: r.model, Width: r.width, MaxTokens: r.maxTokens, KeepsEnd: r.tokenizer.Settings().TruncatesLeft, Vocabulary: c.Vocabulary,
		runner: r, pipeline: p, prompt: prompt,
	}
	e.Translator = &translator[string, Embedding]{
		layout: &r.layout,
		length: func(text string) int { return r.estimate(len(text)) },
		read:   prompt.text,
		result: func(p piece, vector []float32) Embedding { return Embedding{vector, p.usage().Truncated} },
	}
	if e.Predictor, err = infer.NewPredictor(e.Model, e.Translator); err != nil {
		_ = r.Close()
		return nil, err
	}
	return e, nil
}

func (e *Embedder) loaded() bool { return e != nil && e.runner != nil }

// TokenLimit returns MaxTokens.
func (e *Embedder) TokenLimit() int {
	if !e.loaded() {
		return 0
	}
	return e.runner.maxTokens
}

// Healthy reports whether the model can run at present. See [infer.Healthy].
func (e *Embedder) Healthy() bool { return e.loaded() && e.runner.model.Healthy() }

// Tokenizer returns the tokenizer that the model reads texts with.
func (e *Embedder) Tokenizer() *tokenizer.Tokenizer {
	if !e.loaded() {
		return nil
	}
	return e.runner.tokenizer
}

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
	p, err := e.prompt.text(text)
	return p.Encoding, err
}

// Memory returns a budget under which Model runs a batch of so many texts, padded to so
// many tokens. It leaves out the weights and the inputs.
func (e *Embedder) Memory(texts, tokens int) int64 {
	if !e.loaded() {
		return 0
	}
	return e.runner.memory(texts, texts*tokens, tokens)
}

// Close waits for running predictions, and frees the model.
func (e *Embedder) Close() error {
	if !e.loaded() {
		return errNotLoaded
	}
	e.Predictor.Close()
	return e.runner.Close()
}
