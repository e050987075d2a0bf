package bert

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/tokenizer"
)

// leastTokens leaves room for a token of each text of a pair.
const leastTokens = 5

// A reader is a model's tokenizer, with the limit on length.
type reader struct {
	tokenizer *tokenizer.Tokenizer // for users' text, which never becomes a control token
	trusting  *tokenizer.Tokenizer // for the model's own prompts
	maxTokens int
}

func loadReader(ctx context.Context, repo *hub.Repo, c *config, p *pipeline) (r reader, err error) {
	if r.tokenizer, err = tokenizer.LoadPretrained(repo.FS(ctx)); err != nil {
		return r, err
	}
	if p.lowercase {
		r.tokenizer = r.tokenizer.Lowercased()
	}
	r.trusting, r.tokenizer = r.tokenizer, r.tokenizer.PlainText()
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
	r.maxTokens = int(min(limit, float64(c.maxTokens())))
	return r, nil
}

func (r *reader) text(text string) (piece, error) {
	return pieceOf(r.tokenizer.EncodeWithin(text, r.maxTokens))
}

func (r *reader) pair(first, second string) (piece, error) {
	return pieceOf(r.tokenizer.EncodePair(first, second, r.maxTokens))
}

// estimate guesses the number of tokens in a text from its size, for a predictor that sorts all
// its inputs before it reads any.
func (r *reader) estimate(bytes int) int { return min(2+bytes/4, r.maxTokens) }
