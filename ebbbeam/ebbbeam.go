// Package ebbbeam runs ebb's models in Apache Beam pipelines. A [Transform] loads its
// model once on each worker, and runs one batch at a time there, so a worker's memory
// does not follow the size or the number of its bundles.
//
// [Embed] is ready to use, and [Register] makes others. The command embedfile is a
// whole pipeline.
package ebbbeam

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/window"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/models/bert"
)

// A Config is what a pipeline tells its workers.
type Config struct {
	// Model is passed to the transform's loader. For [Embed], it is a name on the Hugging
	// Face hub, or a folder that every worker has.
	Model string
	// Budget limits the model's tensors on each worker, as [ebb.WithBudget] does. A batch
	// that does not fit is halved. 0 means no limit. It counts the host's memory, so a
	// Loader that opens a child on a GPU should give that a budget itself.
	Budget int64
	// Gather is the number of elements that are sorted into batches at a time, and so the
	// most that a bundle holds back. The default is 256.
	Gather int
}

// A Loader makes a predictor in s, which lasts as long as the worker.
type Loader[In, Out any] func(ctx context.Context, s ebb.Scope, model string) (*infer.Predictor[In, Out], error)

// A Transform turns elements of type In into pairs of each and its prediction.
type Transform[In, Out any] struct {
	name string
	err  error
}

// Embed gives the vectors of texts, with a model that [bert.LoadEmbedder] loads.
var Embed = Register("embed", func(ctx context.Context, s ebb.Scope, model string) (*infer.Predictor[string, bert.Embedding], error) {
	repo, err := hub.Open(ctx, model)
	if err != nil {
		return nil, err
	}
	e, err := bert.LoadEmbedder(ctx, s, repo)
	if err != nil {
		return nil, err
	}
	return e.Predictor, nil
})

// Register returns a transform, under a name by which workers find its loader. Workers
// run the same program, so call it as the package is initialised, before beam.Init.
// Beam must be able to encode In and Out.
func Register[In, Out any](name string, load Loader[In, Out]) Transform[In, Out] {
	switch {
	case load == nil:
		return Transform[In, Out]{err: errors.New("its loader is nil")}
	case beam.Initialized():
		return Transform[In, Out]{err: errors.New("it was registered after beam.Init")}
	}
	if _, taken := loaders.LoadOrStore(name, load); taken {
		return Transform[In, Out]{err: fmt.Errorf("the name %q was registered twice", name)}
	}
	for _, t := range []reflect.Type{reflect.TypeFor[In](), reflect.TypeFor[Out]()} {
		if t.Kind() == reflect.Struct {
			beam.RegisterType(t)
		}
	}
	register.DoFn4x1[context.Context, beam.EventTime, In, func(beam.EventTime, In, Out), error](&predictFn[In, Out]{})
	register.Emitter3[beam.EventTime, In, Out]()
	return Transform[In, Out]{name: name}
}

// Apply takes a PCollection<In>, and returns a PCollection<KV<In, Out>> with the same
// timestamps. An element that the model refuses fails its bundle.
//
// The elements must be in the global window, since a batch would mix windows. Window the
// results instead.
func (t Transform[In, Out]) Apply(s beam.Scope, c Config, elements beam.PCollection) (beam.PCollection, error) {
	var outputs []beam.PCollection
	err := t.err
	switch {
	case err != nil:
	case t.name == "":
		err = errors.New("it has no name; use Register")
	case !s.IsValid() || !elements.IsValid():
		err = errors.New("the scope or the collection is not valid")
	case c.Budget < 0 || c.Gather < 0:
		err = fmt.Errorf("the Budget, %d, and Gather, %d, cannot be negative", c.Budget, c.Gather)
	case elements.WindowingStrategy().Fn.Kind != window.GlobalWindows:
		err = errors.New("the elements must be in the global window; window the results instead")
	default:
		outputs, err = beam.TryParDo(s.Scope("ebb."+t.name), &predictFn[In, Out]{Name: t.name, Config: c}, elements)
	}
	if err != nil {
		return beam.PCollection{}, fmt.Errorf("ebbbeam: applying the transform: %w", err)
	}
	return outputs[0], nil
}
