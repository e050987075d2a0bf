package task

import (
	"context"
	"io"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/nn"
)

// A Trainable is an encoder with a classification head, for training. Its parameters have the names
// that they have in transformers. It is safe for concurrent use, except while it is trained.
type Trainable[In any] interface {
	// Encode turns a batch into the input of Forward. Images become normalised pixels. Texts become
	// token ids [batch, time], cut to the model's limit and padded with -1.
	Encode(s ebb.Scope, inputs []In) ebb.Tensor
	// Forward returns logits [batch, labels].
	nn.Block
	// Labels returns the name of each class.
	Labels() []string
	// Head returns the head alone, for [nn.Parameters] or a checkpoint.
	Head() any
	// Save writes a folder that package models, the ebb command and transformers load as a
	// classifier. The weights are Float32, with any LoRA adapter merged in.
	Save(ctx context.Context, dir string) error
	io.Closer
}

// A Head says what a classifier is to be trained for. If both fields are nil, it is the checkpoint's own.
type Head struct {
	Labels    []string
	Generator *ebb.Generator // of the new weights
}

// A NewClassifier loads an encoder, and puts a head on it.
type NewClassifier[In any] func(ctx context.Context, s ebb.Scope, repo *hub.Repo, head Head, opts Options) (Trainable[In], error)
