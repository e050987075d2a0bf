package main

import (
	"context"
	"fmt"
	"io"
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/examples/internal/device"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/gpt2"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/optim"
	"github.com/ebbml/ebb/tokenizer"
)

// finetune does the whole job. If ctx is cancelled, it finishes its step and saves.
func finetune(ctx context.Context, c settings, stdout, stderr io.Writer) error {
	text, err := readText(c.file)
	if err != nil {
		return err
	}
	// The scope is not given ctx, since a step that is cut short leaves half an update.
	s, closeScope, err := device.NewScope(c.device)
	if err != nil {
		return err
	}
	defer closeScope()
	repo, err := hub.Open(ctx, c.source, hub.WithProgress(downloadMeter(stderr)))
	if err != nil {
		return err
	}
	tokens, err := tokenize(ctx, repo, text)
	if err != nil {
		return err
	}
	t, err := newTrainer(ctx, s, c, repo, tokens)
	if err != nil {
		return err
	}
	fmt.Fprintf(stdout, "%d tokens to train on, and %d held out\n", t.train.Len(), t.heldOut.Len())
	if err := t.resume(s, text); err != nil {
		return err
	}

	if done := t.optimizer.Steps(); done > 0 {
		fmt.Fprintf(stdout, "resuming after step %d of %d\n", done, c.steps)
	} else if t.checkpoint.Metadata[lossBefore], err = t.score(ctx, s); err != nil {
		return err
	}
	fmt.Fprintln(stdout, "held-out loss before:", t.checkpoint.Metadata[lossBefore])
	if err := t.loop(ctx, s, stderr); err != nil {
		return err
	}
	if err := t.model.Save(context.WithoutCancel(ctx), c.out); err != nil {
		return err
	}
	fmt.Fprintf(stdout, "saved the model in %q after step %d\n", c.out, t.optimizer.Steps())
	after, err := t.score(ctx, s)
	if err == nil {
		fmt.Fprintln(stdout, "held-out loss after: ", after)
	}
	return err
}

func tokenize(ctx context.Context, repo *hub.Repo, text string) ([]int, error) {
	tok, err := tokenizer.LoadPretrained(repo.FS(ctx))
	if err != nil {
		return nil, err
	}
	return tok.Encode(text)
}

type trainer struct {
	settings
	model      *gpt2.Model
	optimizer  *optim.Optimizer
	sampler    *ebb.Generator // picks the passages
	checkpoint optim.Checkpoint
	train      ebb.Tensor // [tokens]
	heldOut    ebb.Tensor // [passages, length+1]
}

func newTrainer(ctx context.Context, s ebb.Scope, c settings, repo *hub.Repo, tokens []int) (*trainer, error) {
	train, heldOut, err := split(tokens, c.length)
	if err != nil {
		return nil, err
	}
	opts := []gpt2.Option{gpt2.WithSeed(c.seed)}
	if c.lowMemory {
		opts = append(opts, gpt2.WithCheckpointing())
	}
	model, err := gpt2.Load(ctx, s, repo, opts...)
	if err != nil {
		return nil, err
	}
	if limit := model.Spec().Context; c.length > limit {
		return nil, fmt.Errorf("--length is %d, but the model's context is %d tokens", c.length, limit)
	}
	warmup := max(c.steps/10, 1)
	optimizer, err := optim.New(s, nn.Parameters(model), optim.AdamW{LR: c.lr, WeightDecay: 0.01},
		optim.WithoutDecay(optim.IsVector),
		optim.WithSchedule(optim.Warmup(warmup).Then(warmup, optim.Cosine(max(c.steps-warmup, 1), 0.1))))
	if err != nil {
		return nil, err
	}
	sampler := ebb.NewGenerator(^c.seed) // other numbers than dropout's
	return &trainer{
		settings: c, model: model, optimizer: optimizer, sampler: sampler,
		checkpoint: optim.Checkpoint{Model: model, Optimizer: optimizer, Generators: map[string]*ebb.Generator{"sampler": sampler}},
		train:      ebb.FromSlice(s, train, -1),
		heldOut:    ebb.FromSlice(s, heldOut, -1, c.length+1),
	}, s.Err()
}

// loop takes the steps that are left, or those before ctx is cancelled.
func (t *trainer) loop(ctx context.Context, s ebb.Scope, stderr io.Writer) error {
	nn.Train(t.model)
	meter := newStepMeter(stderr, t.optimizer.Steps(), t.steps)
	defer meter.close()
	// Each turn is a region, which frees whatever the step made.
	for _, s := range s.Steps(t.steps - t.optimizer.Steps()) {
		loss, err := t.step(s)
		if err != nil {
			return err
		}
		done := t.optimizer.Steps()
		meter.show(done, loss)
		last := done == t.steps || ctx.Err() != nil
		if last || done%t.saveEvery == 0 {
			if err := t.checkpoint.Save(t.checkpointPath()); err != nil || last {
				return err
			}
		}
	}
	return s.Err()
}

// step updates the model from some random passages, and returns their loss.
func (t *trainer) step(s ebb.Scope) (float32, error) {
	starts := s.RandInt(t.sampler, ebb.Int64, 0, int64(t.train.Len()-t.length), t.batch, 1)
	passages := s.Take(t.train, 0, s.Add(starts, s.Arange(ebb.Int64, 0, float64(t.length+1), 1)))

	t.optimizer.ZeroGrad(s)
	loss := s.Backward(func(s ebb.Scope) ebb.Tensor { return t.loss(s, passages) })
	norm, err := t.optimizer.ClipNorm(s, 1)
	if err != nil {
		return 0, err
	}
	if math.IsNaN(norm) || math.IsInf(norm, 0) {
		return 0, fmt.Errorf("the gradients of step %d are not finite: try a lower --lr", t.optimizer.Steps()+1)
	}
	if err := t.optimizer.Step(s); err != nil {
		return 0, err
	}
	return ebb.Item[float32](loss)
}

// loss measures how well the model predicts each token of passages from those before it.
func (t *trainer) loss(s ebb.Scope, passages ebb.Tensor) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		inputs, labels := s.Slice(passages, 1, 0, t.length), s.Slice(passages, 1, 1, t.length+1)
		return nn.CrossEntropy(s, t.model.Forward(s, inputs), labels)
	})
}

// score describes the loss on the held-out passages.
func (t *trainer) score(ctx context.Context, s ebb.Scope) (string, error) {
	nn.Eval(t.model)
	s = s.Child(ebb.WithContext(ctx))
	defer s.Close()
	passages, total := t.heldOut.Dim(0), s.Zeros(ebb.Float32)
	for i, s := range s.Steps(passages, &total) {
		total = s.Add(total, t.loss(s, s.Slice(t.heldOut, 0, i, i+1)))
	}
	// A loop that stops early leaves a total that looks whole.
	if err := s.Err(); err != nil {
		return "", err
	}
	sum, err := ebb.Item[float32](total)
	mean := float64(sum) / float64(passages)
	return fmt.Sprintf("%.4f (perplexity %.1f)", mean, math.Exp(mean)), err
}
