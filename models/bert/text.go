package bert

import (
	"cmp"
	"context"
	"fmt"
	"unicode/utf8"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/tokenizer"
)

// leastTokens leaves room for a token of each text of a pair.
const leastTokens = 5

// A reader is a model's tokenizer, with what goes before a text and the limit on length.
type reader struct {
	tokenizer *tokenizer.Tokenizer
	prompt    string
	maxTokens int
}

func loadReader(ctx context.Context, repo *hub.Repo, c *config, p *pipeline) (r reader, err error) {
	if r.tokenizer, err = tokenizer.LoadPretrained(repo.FS(ctx)); err != nil {
		return r, err
	}
	if p.lowercase {
		r.tokenizer = r.tokenizer.Lowercased()
	}
	settings := r.tokenizer.Settings()
	limit := *cmp.Or(p.maxTokens, new(float64(settings.MaxTokens)))
	switch size := r.tokenizer.VocabSize(); {
	case limit < leastTokens:
		return r, fmt.Errorf("max_seq_length, max_length or model_max_length is %v, and must be at least %d", limit, leastTokens)
	case size > c.Vocabulary:
		return r, fmt.Errorf("the tokenizer has %d tokens, and config.json's vocab_size is %d", size, c.Vocabulary)
	// With either of these, a text's result in Python depends on the rest of its batch.
	case settings.PadsLeft:
		return r, unsupported(`padding_side in tokenizer_config.json, or padding.direction in tokenizer.json, is "left"`)
	case settings.NoMask:
		return r, unsupported("model_input_names in tokenizer_config.json lacks attention_mask")
	}
	r.prompt, r.maxTokens = p.prompt, int(min(limit, float64(c.maxTokens())))
	return r, nil
}

// prompted puts the prompt before text. It copies little more than the tokenizer reads.
func (r *reader) prompted(text string) string {
	size := max(1<<20, 256*r.maxTokens)
	if r.prompt == "" || len(text) > size && r.tokenizer.Settings().TruncatesLeft {
		return text
	}
	return r.prompt + text[:min(len(text), size+utf8.UTFMax)]
}

// sortLength stands in for the number of tokens in a text of the given size.
func (r *reader) sortLength(bytes int) int { return min(bytes, 16*r.maxTokens) }

// encode pads the encodings of a batch into a network's inputs, and attaches which
// were truncated.
func encode[In any](c infer.Context, batch []In, tokenize func(In) (tokenizer.Encoding, error)) ([]ebb.Tensor, error) {
	encodings, truncated, time := make([]tokenizer.Encoding, len(batch)), make([]bool, len(batch)), 1
	for i, in := range batch {
		if err := c.Context().Err(); err != nil {
			return nil, err
		}
		e, err := tokenize(in)
		if err != nil {
			return nil, err
		}
		encodings[i], truncated[i], time = e, e.Truncated[0] || e.Truncated[1], max(time, len(e.IDs))
	}
	c.Attach(truncated)

	inputs := c.Tensors(
		c.Scratch(infer.PerPredictor, "input_ids", ebb.Int64, len(batch), time),
		c.Scratch(infer.PerPredictor, "attention_mask", ebb.Int64, len(batch), time),
		c.Scratch(infer.PerPredictor, "token_type_ids", ebb.Int64, len(batch), time),
	)
	for k, input := range inputs {
		if err := ebb.With(input, func(values []int64) {
			for i, e := range encodings {
				for j, id := range e.IDs {
					values[i*time+j] = int64([...]int{id, 1, e.Types[j]}[k])
				}
			}
		}); err != nil {
			return nil, err
		}
	}
	return inputs, nil
}

// decode returns the values of a network's output, and what encode attached.
func decode(c infer.Context, outputs []ebb.Tensor, width int) (values []float32, truncated []bool, err error) {
	truncated, _ = c.Attached().([]bool)
	if len(outputs) != 1 || outputs[0].Rank() != 2 || outputs[0].Dim(0) != len(truncated) || outputs[0].Dim(1) != width {
		return nil, nil, fmt.Errorf("bert: %w: the translator needs one output of shape [%d %d]; is it for another model?",
			ebb.ErrShape, len(truncated), width)
	}
	values, err = ebb.ToSlice[float32](outputs[0])
	return values, truncated, err
}

// newPredictor loads a network into a model, and joins that to a translator.
func newPredictor[In, Out any](s ebb.Scope, t infer.Translator[In, Out], opts []infer.Option, load func(ebb.Scope) (infer.Network, error)) (*infer.Model, *infer.Predictor[In, Out], error) {
	model, err := infer.NewNetworkModel(s, load, opts...)
	if err != nil {
		return nil, nil, err
	}
	predictor, err := infer.NewPredictor(model, t)
	if err != nil {
		_ = model.Close()
		return nil, nil, err
	}
	return model, predictor, nil
}
