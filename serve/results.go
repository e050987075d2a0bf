package serve

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/ebbml/ebb/models/task"
)

// The model may be anyone's, so the server checks its results before it builds on them.

var errNotFinite = errors.New("the model's result has NaN or infinite values, so its weights may be damaged")

func checkCount(results, inputs int, err error) error {
	if err == nil && results != inputs {
		return fmt.Errorf("the model gave %d results for %d inputs", results, inputs)
	}
	return err
}

func checkFinite(values ...float32) error {
	if slices.ContainsFunc(values, func(v float32) bool { return !finite(float64(v)) }) {
		return errNotFinite
	}
	return nil
}

func checkVector(vector []float32, width int) error {
	if len(vector) != width || width == 0 {
		return fmt.Errorf("the model gave a vector of %d values, and its vectors must all have one length above 0", len(vector))
	}
	return checkFinite(vector...)
}

func checkScores(scores []task.Score) error {
	for _, s := range scores {
		if err := checkFinite(s.Probability, s.Logit); err != nil {
			return err
		}
	}
	return nil
}

func checkSpan(s task.Span, text string) error {
	if s.Start < 0 || s.End < s.Start || s.End > len(text) {
		return fmt.Errorf("the model gave the span from byte %d to %d in a text of %d", s.Start, s.End, len(text))
	}
	return checkFinite(s.Score)
}

func lengthOf(vector []float32) float64 {
	var sum float64
	for _, v := range vector {
		sum += float64(v) * float64(v)
	}
	return math.Sqrt(sum)
}

func hasUnitLength(vector []float32) bool { return math.Abs(lengthOf(vector)-1) < 1e-4 }

func sigmoid(logit float32) float32 { return float32(1 / (1 + math.Exp(-float64(logit)))) }
