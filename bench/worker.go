package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/bench/internal/worker"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/resnet"
	"github.com/ebbml/ebb/models/vit"
	"github.com/ebbml/ebb/optim"
)

// workerVariable, in the environment, makes this program one side of a row.
const workerVariable = "EBB_BENCH_WORKER"

// An env is what a work is prepared with.
type env struct {
	worker.Order
	ctx     context.Context
	s       ebb.Scope
	repo    *hub.Repo
	figures map[string]float64
}

// works holds ebb's side of each row. A function returns after the first step. The files that
// startAlone builds add their own.
var works = map[string]func(*env) (job, error){
	"multiply": multiplyLimit, "read": readLimit,
	"product": product, "add": add, "chain": chain, "live": live, "carried": carried, "recorded_concat": recordedConcat,
	"plain_adds": shared(plainOperations), "region_adds": shared(regionOperations), "shared_products": shared(productOperations),
	"control_adds":   shared(controlOperations),
	"cancel_product": cancelProduct, "cancel_steps": cancelSteps,
	"plain_concat": plainConcat, "plain_transposed": repeater(plainRepeat).transposed, "plain_zero_grad": plainZeroGrad,
	"plain_predict": repeater(plainRepeat).predict, "beside_heap": besideHeap,
	"greedy": decode(generate.Greedy{}), "contrastive": decode(generate.Contrastive{TopK: 4, PenaltyAlpha: 0.6}),
	"prompt": readPrompt, "perplexity": perplexity, "first_token": timeFirstToken, "encode": encode, "classify": classify(resnet.Load),
	"vit": classify(vit.Load), "tokenize": tokenize,
	"continue_texts": continueTexts, servingWork: chatRequests,
	"unet":  unet,
	"solve": solve, "cholesky": cholesky, "fft": complexFFT, "rfft": realFFT,
	"torch_add": torchAdd, "onnx_encode": onnxEncode,
	"mlp_sgd": mlp(optim.SGD{LR: 0.01, Momentum: 0.9}), "mlp_adam": mlp(optim.Adam{LR: 1e-4}), "fine_tune": fineTune,
	"square": square, "llama_decode": llamaDecode,
	"lora":       loraStep,
	"dense_wgan": wgan(denseGAN), "convolutional_wgan": wgan(convolutionalGAN), "lstm_model": lstmModel,
}

func serve() error {
	s := ebb.NewScope()
	err := worker.Serve(runtime.Version(), func(o worker.Order) (job, error) {
		ebb.SetThreads(o.Threads)
		return choose(o.OnGPU, prepareOnGPU, prepare)(context.Background(), s, o)
	})
	return errors.Join(err, s.Close())
}

func prepare(ctx context.Context, s ebb.Scope, o worker.Order) (j job, err error) {
	e, work := &env{Order: o, ctx: ctx, s: s, figures: map[string]float64{}}, works[o.Work]
	if work == nil {
		return j, fmt.Errorf("there is no work %q", o.Work)
	}
	if o.Model != "" && filepath.Ext(o.Model) != ".onnx" && o.Library == "" {
		if e.repo, err = hub.Open(ctx, o.Model); err != nil {
			return j, err
		}
	}
	if j, err = work(e); err != nil {
		return j, err
	}
	j.Figures, e.figures[peakFigure] = e.figures, float64(s.Stats().PeakBytes)
	if j.Check == nil {
		j.Check = s.Err
	}
	return j, s.Err()
}
