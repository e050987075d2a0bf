package bert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/tokenizer"
)

// roundTokens is how many tokens a call reads ahead, to sort them into batches of similar lengths.
const roundTokens = 32 * partTokens

var errClosed = fmt.Errorf("bert: the model is closed: %w", ebb.ErrClosed)

// A runner is what every task shares: a tokenizer, and a network that gives values for its tokens.
type runner struct {
	reader
	layout
	model     *infer.Model
	predictor *infer.Predictor[piece, []float32]
	calls     sync.RWMutex // read-locked by each call
}

// start loads the network into a model.
func (r *runner) start(s ebb.Scope, o task.Options, load func(ebb.Scope) (infer.Network, error)) (err error) {
	if r.model, err = infer.NewNetworkModel(s, load, o.Infer...); err != nil {
		return err
	}
	if r.predictor, err = infer.NewPredictor(r.model, pieceTranslator(r)); err != nil {
		_ = r.model.Close()
	}
	return err
}

// loadHeadRunner loads a checkpoint whose values are the logits of its head.
func loadHeadRunner(ctx context.Context, s ebb.Scope, repo *hub.Repo, c *config, p *pipeline, o task.Options) (*runner, *headNetwork, error) {
	text, err := loadReader(ctx, repo, c, p)
	if err != nil {
		return nil, nil, err
	}
	r := &runner{reader: text, layout: layout{config: c}}
	var n *headNetwork
	err = r.start(s, o, func(s ebb.Scope) (infer.Network, error) {
		if n, err = loadHead(ctx, s, repo, c, o); err != nil {
			return nil, err
		}
		r.width, r.widest, r.perToken = n.labels, max(n.labels, c.Width), n.perToken
		return n, nil
	})
	return r, n, err
}

// Tokenizer returns the tokenizer that the model reads texts with.
func (r *runner) Tokenizer() *tokenizer.Tokenizer {
	if r == nil {
		return nil
	}
	return r.tokenizer
}

// Close waits for running calls, and frees the model.
func (r *runner) Close() error {
	if r == nil {
		return errNotLoaded
	}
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
	case r == nil:
		return nil, errNotLoaded
	case ctx == nil:
		return nil, errors.New("bert: the context is nil")
	case !r.calls.TryRLock(): // which fails only once Close has begun
		return nil, errClosed
	}
	defer r.calls.RUnlock()
	// An empty batch tells whether the model is still open.
	if _, err := r.predictor.PredictBatch(ctx, nil); err != nil {
		return nil, err
	}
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
	input  int
	last   bool
	values []float32
	then   func(piece, []float32)
}

func (r *round) push(ctx context.Context, s step) error {
	r.steps = append(r.steps, s)
	if r.tokens += 1 + len(s.IDs); r.tokens >= roundTokens {
		return r.flush(ctx)
	}
	return ctx.Err()
}

// flush runs the pieces, longest first, and then hands their values over in order.
func (r *round) flush(ctx context.Context) error {
	var waiting []*step
	for i := range r.steps {
		if s := &r.steps[i]; !s.last && r.errs[s.input] == nil {
			waiting = append(waiting, s)
		}
	}
	slices.SortStableFunc(waiting, func(a, b *step) int { return cmp.Compare(len(b.IDs), len(a.IDs)) })
	for len(waiting) > 0 {
		n, tokens := 1, len(waiting[0].IDs)
		for ; n < len(waiting) && tokens+len(waiting[n].IDs) <= partTokens; n++ {
			tokens += len(waiting[n].IDs)
		}
		if err := r.predict(ctx, waiting[:n]); err != nil {
			return err
		}
		waiting = waiting[n:]
	}
	for _, s := range r.steps {
		if r.errs[s.input] == nil {
			s.then(s.piece, s.values)
		}
	}
	clear(r.steps)
	r.steps, r.tokens = r.steps[:0], 0
	return ctx.Err()
}

// predict runs one batch. It returns only an error that ends the whole call.
func (r *round) predict(ctx context.Context, steps []*step) error {
	batch := make([]piece, len(steps))
	for i, s := range steps {
		batch[i] = s.piece
	}
	values, err := r.predictor.PredictBatch(ctx, batch)
	failed, partial := errors.AsType[*infer.BatchError](err)
	if err != nil && !partial {
		return err
	}
	for i, s := range steps {
		if s.values = values[i]; partial {
			r.errs[s.input] = cmp.Or(r.errs[s.input], failed.Errors[i])
		}
	}
	return nil
}
