// Command classifier trains a text classifier from a CSV file that has a text and a label in each row.
//
//	go run ./examples/classifier [FILE.csv]
//
// It writes a folder that "ebb classify --model" and Python's transformers load. Ctrl-C saves and
// stops, and the same command then goes on from there.
package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/text/unicode/norm"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/data"
	"github.com/ebbml/ebb/examples/internal/device"
	"github.com/ebbml/ebb/examples/internal/train"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/nn"
)

// sample has messages to a shop. A language model wrote them, and they are model-labelled.
//
//go:embed sample.csv
var sample []byte

// maxLabels is passed when the column of labels is really one of ids.
const maxLabels = 10_000

func main() { command().Main() }

type columns struct{ text, label string }

func command() train.Command {
	var c columns
	return train.Command{
		Name: "classifier", Sample: sample, SampleName: "sample.csv",
		Defaults: train.Settings{Model: "sentence-transformers/all-MiniLM-L6-v2", Out: "my-classifier", Epochs: 5, Batch: 16, LR: 1e-4},
		Flags: func(flags *pflag.FlagSet) {
			flags.StringVar(&c.text, "text-column", "text", "the `name` of the column of texts")
			flags.StringVar(&c.label, "label-column", "label", "the `name` of the column of labels")
		},
		Train: func(ctx context.Context, r *train.Run) error { return run(ctx, r, c) },
	}
}

type row struct{ text, label string }

func (c columns) read(record data.Record) (r row, err error) {
	if r.text, err = record.Text(c.text); err == nil {
		r.label, err = record.Text(c.label)
	}
	if r.label = strings.TrimSpace(r.label); err == nil && (r.label == "" || strings.TrimSpace(r.text) == "") {
		err = errors.New("the text or the label is empty")
	}
	return r, err
}

func run(ctx context.Context, r *train.Run, c columns) error {
	rows := data.Map(data.Files[data.Record](r.File), c.read)
	labels, count, err := findLabels(ctx, rows)
	if err != nil {
		return err
	}
	training, heldOut, err := train.Split(r, rows, count)
	if err != nil {
		return err
	}
	fmt.Fprintf(r.Stdout, "%d rows, with %d labels: %.300s\n", count, len(labels), strings.Join(labels, ", "))

	s, closeScope, err := device.NewScope(r.Device)
	if err != nil {
		return err
	}
	defer closeScope()
	repo, err := r.Open(ctx)
	if err != nil {
		return err
	}
	model, err := models.NewTextClassifier(ctx, s, repo, ebb.NewGenerator(r.Seed), labels)
	if err != nil {
		return err
	}
	if err := train.Loop(ctx, s, r, model, training, func(s ebb.Scope, batch []row) ebb.Tensor {
		logits, classes := forward(s, model, batch)
		return nn.CrossEntropy(s, logits, classes)
	}); err != nil {
		return err
	}
	if err := model.Save(context.WithoutCancel(ctx), r.Out); err != nil {
		return err
	}

	right, all := 0, 0
	loader := data.NewLoader(data.Batch(heldOut, r.Batch))
	for s, batch := range loader.Steps(ctx, s) {
		logits, classes := forward(s, model, batch)
		n, _ := ebb.Item[int](s.Sum(s.Cast(s.Equal(s.ArgMax(logits, 1), classes), ebb.Int64))) // an error ends the loop
		right, all = right+n, all+len(batch)
	}
	if loader.Err() == nil {
		fmt.Fprintf(r.Stdout, "it labels %d of %d held-out rows correctly\n", right, all)
		fmt.Fprintf(r.Stdout, "try it: go run ./cmd/ebb classify --model %q --text \"Where is my parcel?\"\n", r.Out)
	}
	return loader.Err()
}

// forward returns the logits of a batch, and the classes that they should give.
func forward(s ebb.Scope, model task.Trainable[string], batch []row) (logits, classes ebb.Tensor) {
	labels, texts, ids := model.Labels(), make([]string, len(batch)), make([]int, len(batch))
	for i, r := range batch {
		texts[i], ids[i] = r.text, slices.Index(labels, r.label)
	}
	return model.Forward(s, model.Encode(s, texts)), ebb.FromSlice(s, ids, -1)
}

// findLabels reads the whole file, so that a bad row shows before training starts.
func findLabels(ctx context.Context, rows data.Dataset[row]) (labels []string, count int, err error) {
	spellings := map[string]string{}
	noted := data.Map(rows, func(r row) (row, error) {
		key := strings.TrimRight(strings.ToLower(norm.NFKC.String(r.label)), ".")
		if first, seen := spellings[key]; seen && first != r.label {
			return r, fmt.Errorf("the label %+.60q is spelled %+.60q in an earlier row; use one spelling", r.label, first)
		} else if spellings[key] = r.label; len(spellings) > maxLabels {
			return r, fmt.Errorf("there are more than %d labels; is --label-column right?", maxLabels)
		}
		return r, nil
	})
	for _, err := range noted.All(ctx) {
		if count++; err != nil {
			return nil, 0, err
		}
	}
	return slices.Sorted(maps.Values(spellings)), count, nil
}
