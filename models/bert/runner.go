package bert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/device"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/tokenizer"
)

// roundTokens is how many tokens a call reads ahead, to sort them into batches of similar lengths.
const roundTokens, gpuRoundTokens = 32 * partTokens, 4 * gpuPartTokens

var errClosed = fmt.Errorf("bert: the model is closed: %w", ebb.ErrClosed)

// A runner is what every task shares: a tokenizer, and a network that gives values for its tokens.
type runner struct {
	reader
	layout
	model     *infer.Model
	predictor *infer.Predictor[piece, []float32]
	calls     sync.RWMutex // read-locked by each call
}

// inferOptions keeps a batch short, since a longer one is no faster, and holds up other calls.
func inferOptions(s ebb.Scope, o task.Options) []infer.Option {
	if device.IsGPU(s) {
		return append([]infer.Option{infer.WithBatchLength(gpuPartTokens), infer.WithBatchSize(1024)}, o.Infer...)
	}
	return append([]infer.Option{infer.WithBatchLength(partTokens)}, o.Infer...)
}

// start loads the network into a model.
func (r *runner) start(s ebb.Scope, o task.Options, load func(ebb.Scope) (infer.Network, error)) (err error) {
	r.onGPU = device.IsGPU(s)
	if r.model, err = infer.NewNetworkModel(s, load, inferOptions(s, o)...); err != nil {
		return err
	}
	if r.predictor, err = infer.NewPredictor(r.model, pieceTranslator(r)); err != nil {
		_ = r.model.Close()
	}
	return err
}

// loadHeadRunner loads a checkpoint whose values are the logits of its head.
func loadHeadRunner(ctx context.Context, s ebb.Scope, repo *hub.Repo, c *config, text reader, o task.Options) (r *runner, n infer.Network, err error) {
	if err := c.labels.Check(); err != nil {
		return nil, nil, err
	}
	r = &runner{reader: text, layout: layout{config: c, width: c.logits(), widest: max(c.logits(), c.Width), perToken: c.head() != sequenceHead}}
	err = r.start(s, o, func(s ebb.Scope) (infer.Network, error) {
		if o.Frozen = true; c.export != nil {
			n, err = loadExportedHead(s, c, o)
		} else {
			n, err = loadHead(ctx, s, repo, c, o)
		}
		return n, err
	})
	return r, n, err
}

// Healthy reports whether the model can run at present. See [infer.Healthy].
func (r *runner) Healthy() bool { return r.model.Healthy() }

// Tokenizer returns the tokenizer that the model reads texts with.
func (r *runner) Tokenizer() *tokenizer.Tokenizer { return r.tokenizer }

// TokenLimit returns the most tokens that the model reads at once.
func (r *runner) TokenLimit() int { return r.maxTokens }

// Close waits for running calls, and frees the model.
func (r *runner) Close() error {
	r.calls.Lock()
	defer r.calls.Unlock()
	r.predictor.Close()
	return r.model.Close()
}

// A job is the work for one input of a call. add is given the values of each piece, in order,
// and then result is called.
type job[Out any] struct {
	pieces iter.Seq2[piece, error]
	add    func(p piece, values []float32)
	result func() Out
}

// runEach is [run] for inputs that are one piece each.
func runEach[In, Out any](ctx context.Context, r *runner, inputs []In, read func(In) (piece, error), result func(piece, []float32) Out) ([]Out, error) {
	return run(ctx, r, inputs, func(in In) job[Out] {
		var out Out
		return job[Out]{
			pieces: func(yield func(piece, error) bool) { yield(read(in)) },
			add:    func(p piece, values []float32) { out = result(p, values) },
			result: func() Out { return out },
		}
	})
}

// run does the job of each input, and holds about roundTokens of their pieces at a time. If some
// inputs fail, the error is an [*infer.BatchError], and the other results are good.
func run[In, Out any](ctx context.Context, r *runner, inputs []In, plan func(In) job[Out]) ([]Out, error) {
	switch {
	case ctx == nil:
		return nil, errors.New("bert: the context is nil")
	case !r.calls.TryRLock(): // which fails only once Close has begun
		return nil, errClosed
	}
	defer r.calls.RUnlock()
	results := make([]Out, len(inputs))
	round := round{runner: r, errs: make([]error, len(inputs))}
	for i, in := range inputs {
		j := plan(in)
		for p, err := range j.pieces {
			if round.errs[i] = cmp.Or(round.errs[i], err); round.errs[i] != nil {
				break
			}
			if err := round.push(ctx, step{piece: p, input: i, then: j.add}); err != nil {
				return nil, err
			}
		}
		if err := round.push(ctx, step{input: i, last: true, then: func(piece, []float32) { results[i] = j.result() }}); err != nil {
			return nil, err
		}
	}
	if err := round.flush(ctx); err != nil {
		return nil, err
	}
	if cmp.Or(round.errs...) != nil {
		return results, &infer.BatchError{Errors: round.errs}
	}
	return results, nil
}

// A round is the steps that a call has read and not yet run.
type round struct {
	*runner
	steps  []step
	tokens int
	errs   []error // of each input
}

// A step is a piece of an input, or the mark that follows its last.
type step struct {
	piece
	input int
	last  bool
	then  func(piece, []float32)
}

func (r *round) push(ctx context.Context, s step) error {
	r.steps = append(r.steps, s)
	if r.tokens += 1 + len(s.IDs); r.tokens >= roundTokens && (!r.onGPU || r.tokens >= gpuRoundTokens) {
		return r.flush(ctx)
	}
	return ctx.Err()
}

// flush runs the pieces, and hands their values over in order. It returns only an error that ends
// the whole call.
func (r *round) flush(ctx context.Context) error {
	var pieces []piece
	for _, s := range r.steps {
		if !s.last {
			pieces = append(pieces, s.piece)
		}
	}
	values, err := r.predictor.PredictBatch(ctx, pieces)
	failed, partial := errors.AsType[*infer.BatchError](err)
	if err != nil && !partial {
		return err
	}
	next := 0
	for _, s := range r.steps {
		var own []float32
		if !s.last {
			if own = values[next]; partial {
				r.errs[s.input] = cmp.Or(r.errs[s.input], failed.Errors[next])
			}
			next++
		}
		if r.errs[s.input] == nil {
			s.then(s.piece, own)
		}
	}
	clear(r.steps)
	r.steps, r.tokens = r.steps[:0], 0
	return nil
}
