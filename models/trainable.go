package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"strings"
	"unicode/utf8"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/internal/modelconfig"
	"github.com/ebbml/ebb/models/task"
)

// NewTextClassifier loads a text encoder, such as answerdotai/ModernBERT-base, and gives it a new
// head for the labels, whose weights it draws from g. With nil labels, it keeps the head of a
// model that already is a classifier, to train it further.
func NewTextClassifier(ctx context.Context, s ebb.Scope, repo *hub.Repo, g *ebb.Generator, labels []string, opts ...task.Option) (task.Trainable[string], error) {
	return newClassifier(ctx, s, repo, task.Head{Labels: labels, Generator: g}, opts, "text", func(f task.Family) task.NewClassifier[string] { return f.NewTextClassifier })
}

// NewImageClassifier is [NewTextClassifier] for an image encoder, such as facebook/dinov2-small.
func NewImageClassifier(ctx context.Context, s ebb.Scope, repo *hub.Repo, g *ebb.Generator, labels []string, opts ...task.Option) (task.Trainable[image.Image], error) {
	return newClassifier(ctx, s, repo, task.Head{Labels: labels, Generator: g}, opts, "image", func(f task.Family) task.NewClassifier[image.Image] { return f.NewImageClassifier })
}

func newClassifier[In any](ctx context.Context, s ebb.Scope, repo *hub.Repo, head task.Head, opts []task.Option, kind string,
	of func(task.Family) task.NewClassifier[In]) (task.Trainable[In], error) {
	o, err := task.Collect(opts...)
	if err = cmp.Or(err, checkHead(head)); err != nil {
		return nil, fmt.Errorf("models: %w", err)
	}
	m, err := identify(ctx, repo, nil)
	if err != nil {
		return nil, err
	}
	if m.isExport {
		return nil, fmt.Errorf("ebb runs this %.80s only from its ONNX export, which cannot be given a head; onnx.Trainable trains the export as it is: %w", m.architecture, errors.ErrUnsupported)
	} else if of(m.family) == nil {
		return nil, fmt.Errorf("the model is a %.80s, which is no %s encoder: %w", m.architecture, kind, errors.ErrUnsupported)
	}
	if head.Labels == nil {
		head.Generator = nil
	}
	return of(m.family)(ctx, s, repo, head, o)
}

func checkHead(head task.Head) error {
	if head.Labels == nil {
		return nil
	} else if head.Generator == nil {
		return errors.New("a new head needs a generator, such as ebb.NewGenerator(1)")
	} else if len(head.Labels) < 2 {
		return fmt.Errorf("a classifier needs at least 2 labels, and has %.80q", head.Labels)
	}
	seen := map[string]bool{}
	for _, label := range head.Labels {
		if seen[label] || strings.TrimSpace(label) == "" || !utf8.ValidString(label) {
			return fmt.Errorf("the label %.80q is blank, is not UTF-8, or is given twice", label)
		}
		seen[label] = true
	}
	return modelconfig.Labels{Count: len(head.Labels)}.Check()
}
