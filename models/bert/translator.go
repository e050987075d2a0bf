package bert

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/device"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/tokenizer"
)

var errNotFinite = errors.New("bert: the model gave NaN or infinity; its weights may be damaged")

// A piece is what a network reads at once: a text, a pair, or a window of a long text.
type piece struct {
	tokenizer.Encoding
	unpooled int // how many tokens at the start an embedding leaves out
}

func pieceOf(e tokenizer.Encoding, err error) (piece, error) {
	if err != nil {
		return piece{}, invalid("%w", err)
	}
	return piece{Encoding: e}, nil
}

// An inputError is the caller's fault.
type inputError struct{ error }

func (e inputError) Unwrap() []error { return []error{e.error, task.ErrInvalid} }

func invalid(format string, args ...any) error { return inputError{fmt.Errorf(format, args...)} }

func (p piece) usage() task.Usage {
	return task.Usage{Tokens: len(p.IDs), Truncated: p.Truncated[0] || p.Truncated[1]}
}

// A translator tokenizes inputs for a runner's network, and makes a result of each one's values.
type translator[In, Out any] struct {
	*layout
	length func(In) int
	read   func(In) (piece, error)
	result func(piece, []float32) Out
}

func pieceTranslator(r *runner) infer.Translator[piece, []float32] {
	return &translator[piece, []float32]{
		layout: &r.layout,
		length: func(p piece) int { return len(p.IDs) },
		read:   func(p piece) (piece, error) { return p, nil },
		result: func(_ piece, values []float32) []float32 { return values },
	}
}

func (t *translator[In, Out]) Length(in In) int { return t.length(in) }

func (t *translator[In, Out]) Memory(batch []In) int64 {
	tokens, longest := 0, 1
	for _, in := range batch {
		p, _ := t.read(in) // Encode reports the error
		tokens, longest = tokens+max(len(p.IDs), 1), max(longest, len(p.IDs))
	}
	// The inputs are in the predictor's cache only if they fit there.
	inputs := int64(len(pieceInputs) * len(batch) * longest * ebb.Int64.Size())
	return t.memory(len(batch), tokens, longest) + inputs
}

// pieceInputs has the tensors of [Encoder.Hidden], and then the mask of what is pooled.
var pieceInputs = [...]string{"input_ids", "attention_mask", "token_type_ids", "pooling_mask"}

func (t *translator[In, Out]) Encode(c infer.Context, batch []In) ([]ebb.Tensor, error) {
	pieces, time, count := make([]piece, len(batch)), 1, len(pieceInputs)-1
	for i, in := range batch {
		err := c.Context().Err()
		if err == nil {
			pieces[i], err = t.read(in)
		}
		if err != nil {
			return nil, err
		}
		if time = max(time, len(pieces[i].IDs)); pieces[i].unpooled > 0 {
			count = len(pieceInputs)
		}
	}
	c.Attach(pieces)

	var inputs [len(pieceInputs)]ebb.Tensor
	for k, name := range pieceInputs[:count] {
		fill := func(values []int64) {
			for i, p := range pieces {
				for j, id := range p.IDs {
					values[i*time+j] = int64([...]int{id, 1, p.Types[j], min(max(j+1-p.unpooled, 0), 1)}[k])
				}
			}
		}
		var err error
		if device.IsGPU(c.Scope) {
			inputs[k], err = device.Make(c.Scope, ebb.Int64, []int{len(batch), time}, fill)
		} else {
			inputs[k] = c.Scratch(infer.PerPredictor, name, ebb.Int64, len(batch), time)
			err = ebb.With(inputs[k], fill)
		}
		if err != nil {
			return nil, err
		}
	}
	return c.Tensors(inputs[:count]...), nil
}

func (t *translator[In, Out]) Decode(c infer.Context, _ []In, outputs []ebb.Tensor, results []Out) error {
	pieces, _ := c.Attached().([]piece)
	want, stride := []int{len(pieces), t.width}, t.width
	if t.perToken {
		time := 1
		for _, p := range pieces {
			time = max(time, len(p.IDs))
		}
		want, stride = []int{len(pieces), time, t.width}, time*t.width
	}
	if len(outputs) != 1 || !slices.Equal(outputs[0].Shape(), want) {
		return fmt.Errorf("bert: %w: the translator needs one output of shape %v; is it for another model?", ebb.ErrShape, want)
	}
	values, err := ebb.ToSlice[float32](outputs[0])
	if err != nil {
		return err
	}
	if slices.ContainsFunc(values, func(v float32) bool { return !(math.Abs(float64(v)) <= math.MaxFloat32) }) {
		return errNotFinite
	}
	for i, p := range pieces {
		size := t.width
		if t.perToken {
			size *= len(p.IDs)
		}
		results[i] = t.result(p, values[i*stride:][:size:size])
	}
	return nil
}
