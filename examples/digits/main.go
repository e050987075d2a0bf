// Digits trains a convolutional network to read handwritten digits, and saves a
// checkpoint after each epoch.
//
//	go run ./examples/digits             # on the small set in data/
//	go run ./examples/digits -resume     # after an interruption
//	go run ./examples/digits -mnist DIR  # on MNIST's four IDX files
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/examples/internal/device"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/optim"
)

const (
	batchSize     = 32
	defaultEpochs = 20
)

type settings struct {
	mnist, checkpoint string
	device            string
	epochs            int
	seed              uint64
	resume            bool
}

func main() {
	var c settings
	flag.StringVar(&c.mnist, "mnist", "", "read MNIST's IDX files, gzipped or not, from this `folder`")
	flag.StringVar(&c.checkpoint, "checkpoint", "digits.safetensors", "the `file` to replace after each epoch")
	flag.StringVar(&c.device, "device", "cpu", device.Usage)
	flag.IntVar(&c.epochs, "epochs", defaultEpochs, "passes over the training images")
	flag.Uint64Var(&c.seed, "seed", 1, "seed of the weights, dropout and shuffling")
	flag.BoolVar(&c.resume, "resume", false, "go on from the checkpoint")
	if flag.Parse(); flag.NArg() > 0 || c.epochs < 1 {
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C kills the process
	correct, total, err := run(ctx, c, os.Stderr)
	if errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, "digits: interrupted; -resume goes on from the last whole epoch")
		os.Exit(130)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "digits:", err)
		os.Exit(1)
	}
	fmt.Printf("%d of %d held-out digits are right (%.1f%%). The model is in %s\n",
		correct, total, 100*float64(correct)/float64(total), c.checkpoint)
}

// run trains a model, and counts the held-out digits that it gets right.
func run(ctx context.Context, c settings, progress io.Writer) (correct, total int, err error) {
	s, closeScope, err := device.NewScope(c.device, ebb.WithContext(ctx))
	if err != nil {
		return 0, 0, err
	}
	defer closeScope() // frees the data, the model and the optimizer

	training, heldOut, err := loadDigits(s, c.mnist)
	if err != nil {
		return 0, 0, err
	}
	g := ebb.NewGenerator(c.seed)
	model := newModel(s, g, training.images.Dim(1), training.images.Dim(2))
	if err := train(s, g, model, training, c, progress); err != nil {
		return 0, 0, err
	}
	correct, err = evaluate(s, model, heldOut)
	return correct, heldOut.len(), err
}

func newModel(s ebb.Scope, g *ebb.Generator, height, width int) nn.Block {
	same, relu := ebb.ConvOptions{Padding: [2]int{1, 1}}, nn.Func(ebb.Scope.Relu)
	return nn.Sequential{
		nn.NewConv2D(s, g, 1, 16, 3, same), nn.NewBatchNorm(s, 16), relu,
		nn.NewConv2D(s, g, 16, 32, 3, same), nn.NewBatchNorm(s, 32), relu,
		nn.MaxPool2D{Size: [2]int{2, 2}}, nn.Flatten{}, nn.NewDropout(g, 0.25),
		nn.NewLinear(s, g, 32*(height/2)*(width/2), 64), relu,
		nn.NewLinear(s, g, 64, 10),
	}
}

func train(s ebb.Scope, g *ebb.Generator, model nn.Block, data digits, c settings, progress io.Writer) error {
	batches := data.batches()
	opt, err := optim.New(s, nn.Parameters(model), optim.AdamW{LR: 5e-3, WeightDecay: 0.05},
		optim.WithoutDecay(optim.IsVector),
		optim.WithSchedule(optim.Warmup(batches).Then(batches, optim.Cosine((c.epochs-1)*batches, 0))))
	if err != nil {
		return err
	}
	defer opt.Close()

	checkpoint := optim.Checkpoint{Model: model, Optimizer: opt, Generators: map[string]*ebb.Generator{"shuffle": g}}
	done := 0
	if c.resume {
		if err := checkpoint.Load(s, c.checkpoint); err != nil {
			return err
		}
		if done, err = strconv.Atoi(checkpoint.Metadata["epochs"]); err != nil {
			return fmt.Errorf("%s does not say how many epochs are done: %w", c.checkpoint, err)
		}
	}

	for epoch := done + 1; epoch <= c.epochs; epoch++ {
		bar := progressbar.NewOptions(batches, progressbar.OptionSetWriter(progress), progressbar.OptionThrottle(time.Second/10))
		err := trainEpoch(s, g, model, opt, data, func(meanLoss float32) {
			bar.Describe(fmt.Sprintf("epoch %2d/%d, loss %.3f", epoch, c.epochs, meanLoss))
			_ = bar.Add(1)
		})
		fmt.Fprintln(progress)
		if err != nil {
			return err
		}
		checkpoint.Metadata = map[string]string{"epochs": strconv.Itoa(epoch)}
		if err := checkpoint.Save(c.checkpoint); err != nil {
			return err
		}
	}
	return nil
}

func trainEpoch(s ebb.Scope, g *ebb.Generator, model nn.Block, opt *optim.Optimizer, data digits, report func(meanLoss float32)) error {
	order := s.Permutation(g, data.len())
	defer order.Release()
	var total float32
	// Each turn is a region, which frees the batch, the activations and the loss.
	for i, s := range s.Steps(data.batches()) {
		x, y := data.batch(s, order, i)
		opt.ZeroGrad(s)
		loss, err := ebb.Item[float32](s.Backward(func(s ebb.Scope) ebb.Tensor {
			return nn.SmoothedCrossEntropy(s, model.Forward(s, x), y, 0.1)
		}))
		if err != nil {
			return err
		}
		if err := opt.Step(s); err != nil {
			return err
		}
		total += loss
		report(total / float32(i+1))
	}
	return s.Err()
}

func evaluate(s ebb.Scope, model nn.Block, data digits) (correct int, err error) {
	nn.Eval(model)
	defer nn.Train(model)
	order := s.Arange(ebb.Int64, 0, float64(data.len()), 1)
	defer order.Release()
	for i, s := range s.Steps(data.batches()) {
		x, y := data.batch(s, order, i)
		hits, err := ebb.Item[int](s.Sum(s.Equal(s.ArgMax(model.Forward(s, x), -1), y)))
		if err != nil {
			return 0, err
		}
		correct += hits
	}
	return correct, s.Err()
}
