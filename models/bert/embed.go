package bert

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/tokenizer"
)

// Embed returns the vector of each text. See [task.Embedder].
func (e *Embedder) Embed(ctx context.Context, texts []string, opts task.EmbedOptions) ([]task.Embedding, error) {
	if !e.loaded() {
		return nil, errNotLoaded
	}
	p, err := e.choosePrompt(opts)
	if err != nil {
		return nil, err
	}
	return embed(ctx, e, texts, opts.Dimensions, p.text)
}

// EmbedTokens is [Embedder.Embed] for texts that [Embedder.Tokenize] has turned into ids. It adds
// no prompt, and refuses a text of more than MaxTokens.
func (e *Embedder) EmbedTokens(ctx context.Context, texts [][]int, opts task.EmbedOptions) ([]task.Embedding, error) {
	if !e.loaded() {
		return nil, errNotLoaded
	}
	if opts.Prompt != "" || opts.PromptName != "" {
		return nil, invalid("a prompt cannot be added to token ids")
	}
	r := e.runner
	around, err := r.text("")
	if err != nil {
		return nil, err
	}
	// Some clients send the ids of OpenAI's tokenizer, which would give vectors that mean nothing.
	const advice = "give texts, or the ids of this model's own tokenizer"
	return embed(ctx, e, texts, opts.Dimensions, func(ids []int) (piece, error) {
		if len(ids) == 0 || len(ids) > r.maxTokens {
			return piece{}, invalid("there are %d token ids, and the model takes 1 to %d", len(ids), r.maxTokens)
		}
		if i := slices.IndexFunc(ids, func(id int) bool { return id < 0 || id >= r.config.Vocabulary }); i >= 0 {
			return piece{}, invalid("the token id %d is not in the model's vocabulary of %d; %s", ids[i], r.config.Vocabulary, advice)
		}
		if n := len(around.IDs); n > 1 && (ids[0] != around.IDs[0] || ids[len(ids)-1] != around.IDs[n-1]) {
			return piece{}, invalid("the ids do not start with token %d and end with token %d; %s", around.IDs[0], around.IDs[n-1], advice)
		}
		p := piece{Encoding: tokenizer.Encoding{IDs: slices.Clone(ids), Types: make([]int, len(ids))}}
		if lead := e.prompt.lead; len(ids) > len(lead) && slices.Equal(ids[:len(lead)], lead) {
			p.unpooled = len(lead)
		}
		return p, nil
	})
}

func embed[In any](ctx context.Context, e *Embedder, inputs []In, dimensions int, read func(In) (piece, error)) ([]task.Embedding, error) {
	if dimensions < 0 || dimensions > e.runner.width {
		return nil, invalid("dimensions is %d, and must be from 1 to the model's %d", dimensions, e.runner.width)
	}
	return runEach(ctx, e.runner, inputs, read, func(p piece, vector []float32) task.Embedding {
		if dimensions > 0 {
			if vector = slices.Clone(vector[:dimensions]); e.pipeline.normalize {
				normalize(vector)
			}
		}
		return task.Embedding{Vector: vector, Usage: p.usage()}
	})
}

func normalize(vector []float32) {
	var squares float64
	for _, v := range vector {
		squares += float64(v) * float64(v)
	}
	length := max(math.Sqrt(squares), 1e-12)
	for i, v := range vector {
		vector[i] = float32(float64(v) / length)
	}
}

// choosePrompt follows sentence-transformers' encode, or for the names of search, its
// encode_query and encode_document.
func (e *Embedder) choosePrompt(opts task.EmbedOptions) (*prompt, error) {
	p, r := e.pipeline, e.runner.reader
	if opts.Prompt == "" && opts.PromptName == "" {
		return e.prompt, nil
	}
	text, known := p.prompts[opts.PromptName]
	if opts.PromptName != "" && !known {
		names := slices.Sorted(maps.Keys(p.prompts))
		return nil, invalid("the model has no prompt named %.80q, only %.80q", opts.PromptName, names[:min(len(names), 32)])
	}
	if limit := p.lengths[opts.PromptName]; limit != nil {
		r.maxTokens = min(*limit, e.runner.config.maxTokens())
	}
	if opts.Prompt != "" {
		return newPrompt(r, opts.Prompt, false, p.poolsPrompt)
	}
	return newPrompt(r, text, true, p.poolsPrompt)
}
