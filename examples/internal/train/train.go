// Package train is what the examples classifier and chatlora share: their flags, and a training loop
// that can be stopped and resumed.
package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/data"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/optim"
	"github.com/ebbml/ebb/safetensors"
)

const (
	// shuffled is how many records are held in memory, to be shuffled.
	shuffled = 100_000
	// mostHeldOut is enough records for a score.
	mostHeldOut = 500
)

// A Run is one invocation of an example.
type Run struct {
	Settings
	Stdout io.Writer
	fixed  map[string]string // the flags that change the result
}

// Split holds out a tenth of so many records, but at least 1 and at most 500.
func Split[T any](r *Run, all data.Dataset[T], count int) (train, heldOut data.Dataset[T], err error) {
	if count < 2 {
		return train, heldOut, fmt.Errorf("%s has %d records, and needs at least 2, since one is held out", r.File, count)
	}
	train, heldOut = all.Split(r.Seed, float64(min(max(count/10, 1), mostHeldOut))/float64(count))
	return train, heldOut, nil
}

// Loop trains the parameters of a block for the epochs that are left. If ctx ends, it finishes its
// step and saves.
func Loop[T any](ctx context.Context, s ebb.Scope, r *Run, block any, records data.Dataset[T], loss func(ebb.Scope, []T) ebb.Tensor) error {
	batches := data.Batch(records.Shuffle(r.Seed, shuffled), r.Batch).Prefetch(2)
	perEpoch, err := batches.Count(ctx)
	if err != nil {
		return err
	}
	steps := perEpoch * r.Epochs
	warmup := max(steps/10, 1)
	opt, err := optim.New(s, nn.Parameters(block), optim.AdamW{LR: r.LR, WeightDecay: 0.01}, optim.WithoutDecay(optim.IsVector),
		optim.WithSchedule(optim.Warmup(warmup).Then(warmup, optim.Cosine(max(steps-warmup, 1), 0.1))))
	if err != nil {
		return err
	}
	defer opt.Close()

	loader := data.NewLoader(batches)
	checkpoint := optim.Checkpoint{Model: block, Optimizer: opt, Data: loader, Metadata: r.fixed}
	if err := checkpoint.Load(s, r.checkpointPath()); err == nil {
		fmt.Fprintf(r.Stdout, "resuming after step %d of %d\n", opt.Steps(), steps)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; to start again, choose another --out", err)
	}
	if err := os.MkdirAll(r.Out, 0o777); err != nil {
		return err
	}

	nn.Train(block)
	defer nn.Eval(block)
	for epoch := range loader.Epochs(r.Epochs) {
		// Each iteration is a region, which frees whatever the step made.
		for s, batch := range loader.Steps(ctx, s) {
			value, err := step(s, opt, func(s ebb.Scope) ebb.Tensor { return loss(s, batch) })
			if err != nil {
				return err
			}
			fmt.Fprintf(r.Stdout, "epoch %d, step %d of %d: loss %.4f\n", epoch+1, opt.Steps(), steps, value)
			if opt.Steps()%r.SaveEvery == 0 {
				if err := checkpoint.Save(r.checkpointPath()); err != nil {
					return err
				}
			}
		}
	}
	if err := loader.Err(); err != nil && ctx.Err() == nil {
		return err
	}
	return cmp.Or(checkpoint.Save(r.checkpointPath()), loader.Err())
}

func step(s ebb.Scope, opt *optim.Optimizer, loss func(ebb.Scope) ebb.Tensor) (float32, error) {
	opt.ZeroGrad(s)
	value, err := ebb.Item[float32](s.Backward(loss))
	if err != nil {
		return 0, err
	}
	if norm, err := opt.ClipNorm(s, 1); err != nil {
		return 0, err
	} else if math.IsNaN(norm) || math.IsInf(norm, 0) {
		return 0, fmt.Errorf("the gradients of step %d are not finite: try a lower --lr", opt.Steps()+1)
	}
	return value, opt.Step(s)
}

func (r *Run) checkpointPath() string { return filepath.Join(r.Out, "checkpoint.safetensors") }

// checkFolder refuses one that holds another model, or a run with other settings.
func (r *Run) checkFolder() error {
	_, saved, err := safetensors.List(r.checkpointPath())
	if errors.Is(err, fs.ErrNotExist) {
		for _, name := range []string{"config.json", "adapter_config.json"} {
			if _, err := os.Stat(filepath.Join(r.Out, name)); err == nil {
				return fmt.Errorf("%s holds a model and no checkpoint to go on from; choose another --out", r.Out)
			}
		}
		return nil
	}
	for flag, value := range r.fixed {
		if err == nil && saved[flag] != value {
			err = fmt.Errorf("%s holds a run with %s %q, not %q; to start again, choose another --out", r.Out, flag, saved[flag], value)
		}
	}
	return err
}
