package serve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/list"
	"github.com/ebbml/ebb/models/bert"
)

// maxTexts is the most in a request, as in OpenAI's own service.
const maxTexts = 2048

// Embeddings serves an embedder at /v1/embeddings, and under /v2 with a BYTES input of
// texts. Concurrent requests share batches.
func Embeddings(e *bert.Embedder) Model { return embeddings{e} }

type embeddings struct{ *bert.Embedder }

type embedder struct {
	embeddings
	predictor *infer.Predictor[[]int, []float32]
	empty     []int // the ids of an empty text

	mu      sync.Mutex
	waiting list.List[*embedCall] // those that fit in one batch, oldest first
}

func (m embeddings) open(ctx context.Context, _, requests ebb.Scope) (backend, error) {
	if m.Embedder == nil || m.Model == nil {
		return nil, errors.New("the embedder was never loaded")
	}
	trial, err := m.Predict(ctx, "A trial.")
	if err != nil {
		return nil, err
	}
	if !allFinite(trial.Vector) {
		return nil, errNotFinite
	}
	empty, err := m.Tokenize("")
	if err != nil {
		return nil, err
	}
	predictor, err := infer.NewPredictor(m.Model, idTranslator(m), infer.WithReservations(requests), infer.WithBatchSize(batchTexts))
	if err != nil {
		return nil, err
	}
	return &embedder{embeddings: m, predictor: predictor, empty: empty.IDs}, nil
}

func (e *embedder) healthy() bool { return e.Model.Healthy() }

func (e *embedder) close() { e.predictor.Close() }

var errNotFinite = errors.New("the model's vector has NaN or infinite values, so its weights may be damaged")

func allFinite(values []float32) bool {
	return !slices.ContainsFunc(values, func(v float32) bool { return !finite(float64(v)) })
}

// embedded is the result of a request.
type embedded struct {
	vectors   [][]float32
	truncated []bool
	tokens    int
}

// embed returns the vectors of n texts, which input turns into ids.
func (e *embedder) embed(x *exchange, n int, input func(i int) (ids []int, truncated bool, err error)) (result embedded, err error) {
	if err := x.hold(2 * n * e.Width * ebb.Float32.Size()); err != nil { // once more for the response
		return result, err
	}
	texts := make([][]int, n)
	result.truncated = make([]bool, n)
	for i := range texts {
		if texts[i], result.truncated[i], err = input(i); err != nil {
			return result, err
		}
		result.tokens += len(texts[i])
		if err := errors.Join(x.checkFits(e.Memory(1, len(texts[i]))), x.hold(cap(texts[i])*ebb.Int64.Size()), x.pauseDecoding()); err != nil {
			return result, err
		}
	}
	result.vectors, err = e.vectorsOf(x, texts)
	return result, err
}

// tokenize takes a text that is still in its body, as a JSON string or as it is.
func (e *embedder) tokenize(x *exchange, i int, given []byte, quoted bool) (ids []int, truncated bool, err error) {
	done, err := x.tokenizing(len(given))
	if err != nil {
		return nil, false, err
	}
	defer done()
	var text string
	if !quoted {
		text = string(given)
	} else if text, err = raw(given).text("input"); err != nil {
		return nil, false, err
	}
	encoding, err := e.Tokenize(text)
	if err != nil {
		return nil, false, invalidf("input", "text %d: %v", i, err)
	}
	return encoding.IDs, encoding.Truncated[0], nil
}

// checkIDs takes only what the model's tokenizer could have made. Some clients send the
// ids of OpenAI's tokenizer, which would give vectors that mean nothing.
func (e *embedder) checkIDs(i int, ids []int) error {
	const advice = "send texts, or the ids of this model's own tokenizer"
	switch {
	case len(ids) == 0:
		return invalidf("input", "input %d has no tokens", i)
	case slices.Max(ids) >= e.Vocabulary:
		return invalidf("input", "input %d has a token outside the model's vocabulary of %d; %s", i, e.Vocabulary, advice)
	case len(e.empty) < 2:
		return nil
	}
	if first, last := e.empty[0], e.empty[len(e.empty)-1]; ids[0] != first || ids[len(ids)-1] != last {
		return invalidf("input", "input %d does not start with token %d and end with token %d; %s", i, first, last, advice)
	}
	return nil
}

// An idTranslator takes texts that their requests have tokenized, so that batches are
// made by true length, and need not wait for a tokenizer.
type idTranslator embeddings

func (idTranslator) Length(ids []int) int { return len(ids) }

func longest(batch [][]int) (n int) {
	for _, ids := range batch {
		n = max(n, len(ids))
	}
	return n
}

func (t idTranslator) Memory(batch [][]int) int64 {
	return t.Embedder.Memory(len(batch), longest(batch))
}

func (idTranslator) Encode(c infer.Context, batch [][]int) ([]ebb.Tensor, error) {
	time := longest(batch)
	ids := c.Scratch(infer.PerPredictor, "ids", ebb.Int32, len(batch), time)
	mask := c.Scratch(infer.PerPredictor, "mask", ebb.Bool, len(batch), time)
	return c.Tensors(ids, mask), errors.Join(
		fillRows(ids, batch, func(id int) int32 { return int32(id) }),
		fillRows(mask, batch, func(int) bool { return true }))
}

func fillRows[T ebb.Element](t ebb.Tensor, rows [][]int, value func(id int) T) error {
	time := t.Dim(1)
	return ebb.With(t, func(values []T) {
		for i, row := range rows {
			for j, id := range row {
				values[i*time+j] = value(id)
			}
		}
	})
}

func (t idTranslator) Decode(_ infer.Context, batch [][]int, outputs []ebb.Tensor, results [][]float32) error {
	values, err := ebb.ToSlice[float32](outputs[0])
	switch {
	case err != nil:
		return err
	case len(values) != len(batch)*t.Width:
		return fmt.Errorf("the model gave the shape %v for %d texts", outputs[0].Shape(), len(batch))
	case !allFinite(values):
		return errNotFinite
	}
	for i := range results {
		// A copy, so that one slow client does not keep a whole batch.
		results[i] = slices.Clone(values[i*t.Width:][:t.Width])
	}
	return nil
}
