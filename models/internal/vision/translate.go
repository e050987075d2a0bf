package vision

import (
	"context"
	"errors"
	"fmt"
	"image"
	"math"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/device"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/nn"
)

// A Ranker is the translator from images to their best classes, best first.
type Ranker struct {
	*preprocessor
	labels []string
	top    int
	head   nn.Block `nn:"-"` // nil if the network gives logits itself
}

// LoadRanker returns one that gives top scores for each image, or all if the model has fewer classes.
func LoadRanker(ctx context.Context, repo *hub.Repo, model Description, top int) (*Ranker, error) {
	p, err := loadPreprocessor(ctx, repo, model)
	if err != nil {
		return nil, err
	}
	return newRanker(p, top)
}

func newRanker(p *preprocessor, top int) (*Ranker, error) {
	labels := p.model.Shared().Labels
	if labels.ProblemType == "regression" {
		return nil, fmt.Errorf(`problem_type is "regression", so the outputs are not probabilities; use Model.Forward: %w`, errors.ErrUnsupported)
	}
	return &Ranker{preprocessor: p, labels: labels.List(), top: min(top, labels.Count)}, nil
}

// Decode picks the best classes of each image.
func (r *Ranker) Decode(c infer.Context, _ []image.Image, outputs []ebb.Tensor, results [][]task.Score) error {
	if r.head != nil {
		outputs = c.Tensors(r.head.Forward(c.Scope, outputs[0]))
	}
	// Ranking on a GPU would take three reads from it.
	return device.OnHost(c.Scope, func(s ebb.Scope) error {
		if len(outputs) == 1 {
			outputs = c.Tensors(s.Transfer(outputs[0]))
		}
		return r.rank(s, outputs, results)
	})
}

func (r *Ranker) rank(s ebb.Scope, outputs []ebb.Tensor, results [][]task.Score) error {
	logits, err := read(outputs, len(results), len(r.labels))
	if err != nil {
		return err
	}
	probabilities, err := read([]ebb.Tensor{r.probabilities(s, outputs[0])}, len(results), len(r.labels))
	if err != nil {
		return err
	}
	// Logits still differ where probabilities have rounded to 0 or 1.
	_, best := s.TopK(outputs[0], 1, r.top)
	classes, err := ebb.ToSlice[int64](best)
	if err != nil {
		return err
	}
	for i := range results {
		results[i] = make([]task.Score, r.top)
		for j, class := range classes[i*r.top:][:r.top] {
			at := i*len(r.labels) + int(class)
			results[i][j] = task.Score{Class: int(class), Label: r.labels[class], Probability: probabilities[at], Logit: logits[at]}
		}
	}
	return nil
}

func (r *Ranker) probabilities(s ebb.Scope, logits ebb.Tensor) ebb.Tensor {
	if r.model.Shared().Labels.Independent() {
		return s.Sigmoid(logits)
	}
	return s.Softmax(logits, 1)
}

// A vectorizer is the translator from images to their embeddings.
type vectorizer struct{ *preprocessor }

func (v vectorizer) Decode(c infer.Context, batch []image.Image, outputs []ebb.Tensor, results []task.Embedding) error {
	width := v.model.Features()
	values, err := read(c.Tensors(c.Slice(outputs[0], 1, 0, width)), len(batch), width)
	if err != nil {
		return err
	}
	for i := range results {
		// A vector that the caller keeps must not keep the whole batch alive.
		results[i].Vector = slices.Clone(values[i*width:][:width])
	}
	return nil
}

// read returns the values of a network's only output.
func read(outputs []ebb.Tensor, rows, columns int) ([]float32, error) {
	if len(outputs) != 1 || outputs[0].Err() == nil && !slices.Equal(outputs[0].Shape(), []int{rows, columns}) {
		return nil, fmt.Errorf("%w: the translator needs one output of shape [%d %d]; is it for another model?", ebb.ErrShape, rows, columns)
	}
	values, err := ebb.ToSlice[float32](outputs[0])
	if slices.ContainsFunc(values, func(v float32) bool { return math.IsNaN(float64(v)) }) {
		return nil, errors.New("the model gave NaN, so its weights may be damaged")
	}
	return values, err
}
