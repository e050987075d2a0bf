package serve_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/serve"
)

// A toy does every task with one predictor, which gives the length of a text.
type toy struct {
	predictor *infer.Predictor[string, float32]
	model     *infer.Model
	// bytesPerLetter is what a batch really takes, and see is shown each batch.
	bytesPerLetter int
	see            func(ctx context.Context, batch []string)
	// around is called around the predictor, if it is set.
	around func(predict func())
	// unsized hides the translator's Memory.
	unsized bool
	claims  int64        // the least that Memory says
	images  atomic.Int64 // how many it has been given
}

func (t *toy) load(_ context.Context, s ebb.Scope) (_ serve.Model, err error) {
	t.bytesPerLetter = cmp.Or(t.bytesPerLetter, 4)
	sums := networkFunc(func(s ebb.Scope, in []ebb.Tensor) []ebb.Tensor { return []ebb.Tensor{s.Sum(in[0], 1)} })
	if t.model, err = infer.NewNetworkModel(s, func(ebb.Scope) (infer.Network, error) { return sums, nil }); err != nil {
		return nil, err
	}
	var translator infer.Translator[string, float32] = t
	if t.unsized {
		translator = struct {
			infer.Translator[string, float32]
		}{t}
	}
	t.predictor, err = infer.NewPredictor(t.model, translator, infer.WithBatchLength(512))
	return serve.Tasks(t), err
}

func (t *toy) Close() error { return t.model.Close() }

func (*toy) Length(text string) int { return len(text) }

func (t *toy) columns(batch []string) int {
	return 1 + len(slices.MaxFunc(batch, func(a, b string) int { return len(a) - len(b) }))*t.bytesPerLetter/4
}

func (t *toy) Memory(batch []string) int64 {
	return max(int64(5*len(batch)*t.columns(batch)+1024), t.claims)
}

func (t *toy) Encode(c infer.Context, batch []string) ([]ebb.Tensor, error) {
	if t.see != nil {
		t.see(c.Context(), batch)
	}
	columns := t.columns(batch)
	x := c.Zeros(ebb.Float32, len(batch), columns)
	for _, text := range batch {
		switch text {
		case "bad":
			return nil, fmt.Errorf("a bad text: %w", task.ErrInvalid)
		case "panic":
			panic("a toy broke")
		}
	}
	return c.Tensors(x), ebb.With(x, func(values []float32) {
		for i, text := range batch {
			values[i*columns] = float32(len(text))
		}
	})
}

func (*toy) Decode(_ infer.Context, _ []string, outputs []ebb.Tensor, results []float32) error {
	return ebb.With(outputs[0], func(values []float32) { copy(results, values) })
}

func measure[R any](ctx context.Context, t *toy, texts []string, result func(i int, length float32) R) (results []R, err error) {
	var lengths []float32
	predict := func() { lengths, err = t.predictor.PredictBatch(ctx, texts) }
	if t.around != nil {
		t.around(predict)
	} else {
		predict()
	}
	for i, length := range lengths {
		results = append(results, result(i, length))
	}
	return results, err
}

func lengthVector(_ int, length float32) task.Embedding {
	return task.Embedding{Vector: []float32{length, 4}}
}

func lengthLabels(_ int, length float32) task.Classification {
	return task.Classification{Scores: []task.Score{{Label: "long", Probability: 0.75, Logit: length}, {Class: 1, Label: "short", Probability: 0.25, Logit: 1}}}
}

func (t *toy) Embed(ctx context.Context, texts []string, opts task.EmbedOptions) ([]task.Embedding, error) {
	return measure(ctx, t, texts, func(i int, length float32) task.Embedding {
		return lengthVector(i, length+float32(100*len(opts.PromptName)))
	})
}

func (t *toy) Rank(ctx context.Context, _ string, passages []string) ([]task.Match, error) {
	matches, err := measure(ctx, t, passages, func(i int, length float32) task.Match { return task.Match{Index: i, Score: length, Logit: length} })
	slices.SortStableFunc(matches, func(a, b task.Match) int { return cmp.Compare(b.Score, a.Score) })
	return matches, err
}

func (t *toy) Classify(ctx context.Context, texts []string) ([]task.Classification, error) {
	return measure(ctx, t, texts, lengthLabels)
}

func (t *toy) ClassifyAs(ctx context.Context, texts, labels []string, opts task.ZeroShotOptions) ([]task.Classification, error) {
	return measure(ctx, t, texts, func(int, float32) task.Classification {
		return task.Classification{Scores: []task.Score{{Label: fmt.Sprint(labels, opts), Probability: 1}}}
	})
}

func spanOf(text, word string) task.Span {
	start := strings.Index(text, word)
	if start < 0 {
		return task.Span{}
	}
	return task.Span{Text: word, Start: start, End: start + len(word), Score: 0.5}
}

func (t *toy) FindEntities(ctx context.Context, texts []string) ([][]task.Entity, error) {
	return measure(ctx, t, texts, func(i int, _ float32) []task.Entity {
		return []task.Entity{{Label: "LOC", Span: spanOf(texts[i], "Köln")}, {Label: "PER", Span: spanOf(texts[i], "Zoë")}}
	})
}

func (t *toy) Answer(ctx context.Context, questions []task.Question) ([]task.Span, error) {
	var passages []string
	for _, q := range questions {
		passages = append(passages, q.Passage)
	}
	return measure(ctx, t, passages, func(i int, _ float32) task.Span { return spanOf(passages[i], questions[i].Text) })
}

// rowsOf stands for each image with a text as long as it is wide.
func (t *toy) rowsOf(images []image.Image) (texts []string) {
	t.images.Add(int64(len(images)))
	for _, picture := range images {
		texts = append(texts, strings.Repeat("x", picture.Bounds().Dx()))
	}
	return texts
}

func (t *toy) ClassifyImages(ctx context.Context, images []image.Image) ([]task.Classification, error) {
	return measure(ctx, t, t.rowsOf(images), lengthLabels)
}

func (t *toy) EmbedImages(ctx context.Context, images []image.Image, _ task.EmbedOptions) ([]task.Embedding, error) {
	return measure(ctx, t, t.rowsOf(images), lengthVector)
}

func blackPNG(width, height int) []byte {
	var file bytes.Buffer
	must(0, png.Encode(&file, image.NewGray(image.Rect(0, 0, width, height))))
	return file.Bytes()
}

func base64PNG(width, height int) string {
	return base64.StdEncoding.EncodeToString(blackPNG(width, height))
}

func pipeline(model, name string) string { return "/models/" + model + "/pipeline/" + name }

// toyRequests has a request for each of the toy's routes, with n inputs of that text or as wide as it.
func toyRequests(n int, text string) map[string]object {
	texts, images := slices.Repeat([]string{text}, n), slices.Repeat([]string{base64PNG(len(text), 1)}, n)
	return map[string]object{
		"/v1/embeddings":      {"model": "toy", "input": texts},
		"/v2/rerank":          {"model": "toy", "query": "q", "documents": texts},
		"/models/toy/embed":   {"inputs": texts},
		"/models/toy/rerank":  {"query": "q", "texts": texts},
		"/models/toy/predict": {"inputs": slices.Repeat([][]string{{text}}, n)},

		pipeline("toy", "text-classification"):      {"inputs": texts},
		pipeline("toy", "zero-shot-classification"): {"inputs": texts, "parameters": object{"candidate_labels": []string{"a"}}},
		pipeline("toy", "token-classification"):     {"inputs": texts},
		pipeline("toy", "question-answering"):       {"inputs": slices.Repeat([]object{{"question": "q", "context": text}}, n)},
		pipeline("toy", "image-classification"):     {"inputs": images},
		pipeline("toy", "image-feature-extraction"): {"inputs": images},
	}
}
