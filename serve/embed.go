package serve

import (
	"context"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/models/task"
)

// An embedInput is a text or, if ids is not nil, a list of token ids.
type embedInput struct {
	text text
	ids  []int
}

// embedInputs reads a parameter that is a string, an array of token ids, or an array of either.
func (m *taskModel) embedInputs(x *exchange, r raw, param string) ([]embedInput, error) {
	values, err := splitInputs(r, param, maxTexts)
	if err != nil {
		return nil, err
	}
	inputs := make([]embedInput, len(values))
	for i, value := range values {
		if value.kind() != '[' {
			inputs[i].text, err = value.asText(param)
		} else if inputs[i].ids, err = m.readIDs(i, value, param); err == nil {
			if err = x.hold(cap(inputs[i].ids) * ebb.Int64.Size()); err == nil {
				err = x.pauseDecoding()
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return inputs, nil
}

// maxIDs limits the token ids of an input for a model that has no limit of its own.
const maxIDs = 1 << 17

// tokenLimit returns the most tokens that the model reads.
func (m *taskModel) tokenLimit() int {
	if limited, ok := m.value.(task.Limited); ok {
		return limited.TokenLimit()
	}
	return maxIDs
}

// readIDs leaves it to the model to check that its own tokenizer could have made them.
func (m *taskModel) readIDs(i int, r raw, param string) ([]int, error) {
	if _, ok := m.value.(task.TokenEmbedder); !ok {
		return nil, invalidf(param, "input %d is token ids, and the model takes only texts", i)
	}
	ids, err := r.counts(param, m.tokenLimit())
	if err == nil && len(ids) == 0 {
		return nil, invalidf(param, "input %d has no tokens", i)
	}
	return ids, err
}

// dimensionsOf checks a request's "dimensions" against a model's width, if that is known.
func dimensionsOf(given *int, width int) (int, error) {
	switch {
	case given == nil:
		return 0, nil
	case *given < 1:
		return 0, invalidf("dimensions", `"dimensions" is %d, and must be at least 1`, *given)
	case width > 0 && *given > width:
		return 0, invalidf("dimensions", `"dimensions" is %d, and the model gives only %d`, *given, width)
	}
	return *given, nil
}

// acceptVectors returns a plan's check for vectors. They must have one length, which is the
// dimensions that were asked for, or else the width unless that is 0.
func acceptVectors(dimensions, width int) func(int, *task.Embedding) (int, error) {
	return func(_ int, e *task.Embedding) (int, error) {
		if dimensions > 0 && len(e.Vector) != dimensions {
			return 0, invalidf("dimensions", `"dimensions" is %d, and the model gives only vectors of %d`, dimensions, len(e.Vector))
		} else if dimensions > 0 || width == 0 {
			width = len(e.Vector)
		}
		// A copy, so that one slow request does not keep a whole shared batch.
		e.Vector = slices.Clone(e.Vector)
		return 2 * width * ebb.Float32.Size(), checkVector(e.Vector, width) // once more for the response
	}
}

func (m *taskModel) embed(x *exchange, inputs []embedInput, opts task.EmbedOptions, cut truncation) ([]task.Embedding, error) {
	if opts.PromptName != "" && slices.ContainsFunc(inputs, func(in embedInput) bool { return in.ids != nil }) {
		return nil, invalidf("", "a prompt cannot be put before token ids; send texts")
	}
	// To hold the vectors' memory first refuses a request that is too large before its work.
	ahead := 2 * m.width * ebb.Float32.Size()
	if err := x.hold(len(inputs) * ahead); err != nil {
		return nil, err
	}
	accept := acceptVectors(opts.Dimensions, m.width)
	return plan[task.Embedding]{
		kind:  task.Embed,
		costs: each(inputs, embedInput.cost),
		run: func(ctx context.Context, places []int) ([]task.Embedding, error) {
			return m.embedMixed(ctx, each(places, func(i int) embedInput { return inputs[i] }), opts)
		},
		accept: func(i int, e *task.Embedding) (int, error) {
			if err := cut.check(m, i, e.Usage); err != nil {
				return 0, err
			}
			bytes, err := accept(i, e)
			return max(bytes-ahead, 0), err
		},
	}.execute(x, m)
}

func (in embedInput) cost() cost {
	const bytesPerToken = 4
	if in.ids != nil {
		return cost{work: int64(bytesPerToken * len(in.ids))}
	}
	return textCost(len(in.text.given))
}

func (m *taskModel) embedMixed(ctx context.Context, inputs []embedInput, opts task.EmbedOptions) ([]task.Embedding, error) {
	return eitherWay(inputs, func(in embedInput) bool { return in.ids == nil },
		func(texts []embedInput) ([]task.Embedding, error) {
			return m.value.(task.Embedder).Embed(ctx, each(texts, func(in embedInput) string { return in.text.String() }), opts)
		},
		func(lists []embedInput) ([]task.Embedding, error) {
			return m.value.(task.TokenEmbedder).EmbedTokens(ctx, each(lists, func(in embedInput) []int { return in.ids }), opts)
		})
}
