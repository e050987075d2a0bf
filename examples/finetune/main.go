// Command finetune trains a GPT-2 model further on a text file.
//
//	go run ./examples/finetune FILE.txt
//
// It writes a folder that "ebb generate --model" and Python's transformers load.
// Ctrl-C or SIGTERM saves and stops, and the same command then goes on from there.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/ebbml/ebb/examples/internal/device"
)

// maxSize is far above any batch or passage that fits in memory.
const maxSize = 1 << 20

type settings struct {
	file, source, out    string
	device               string
	steps, batch, length int
	lr                   float64
	seed                 uint64
	saveEvery            int
	lowMemory            bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C kills the process
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// run runs one command line, and returns its exit code.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	c, err := parse(args, stdout)
	if errors.Is(err, pflag.ErrHelp) {
		return 0
	} else if err != nil {
		fmt.Fprintf(stderr, "finetune: %v\nRun with --help for usage.\n", err)
		return 2
	}
	switch err := finetune(ctx, c, stdout, stderr); {
	case errors.Is(err, context.Canceled):
		fmt.Fprintln(stderr, "finetune: interrupted; run the same command to go on")
		return 130
	case err != nil:
		fmt.Fprintln(stderr, "finetune:", err)
		return 1
	}
	return 0
}

func parse(args []string, help io.Writer) (c settings, err error) {
	flags := pflag.NewFlagSet("finetune", pflag.ContinueOnError)
	flags.StringVar(&c.source, "model", "distilbert/distilgpt2", "a name on the Hugging Face hub, or a folder")
	flags.StringVar(&c.out, "out", "finetuned", "the `folder` for the model and its checkpoint")
	flags.StringVar(&c.device, "device", "cpu", device.Usage)
	flags.IntVar(&c.steps, "steps", 100, "updates of the weights")
	flags.IntVar(&c.batch, "batch", 4, "passages in a step")
	flags.IntVar(&c.length, "length", 128, "tokens in a passage")
	flags.Float64Var(&c.lr, "lr", 1e-4, "the highest learning rate")
	flags.Uint64Var(&c.seed, "seed", 0, "seeds the choice of passages, and dropout")
	flags.IntVar(&c.saveEvery, "save-every", 50, "steps between checkpoints")
	flags.BoolVar(&c.lowMemory, "low-memory", false, "compute each layer twice rather than keep its activations")
	flags.Usage = func() { fmt.Fprintf(help, "Usage: finetune FILE.txt [flags]\n\n%s", flags.FlagUsages()) }
	switch err := flags.Parse(args); {
	case err != nil:
		return c, err
	case flags.NArg() != 1:
		return c, errors.New("expected the name of one text file")
	case min(c.steps, c.batch, c.length, c.saveEvery) < 1:
		return c, errors.New("--steps, --batch, --length and --save-every must be at least 1")
	case max(c.batch, c.length) > maxSize:
		return c, fmt.Errorf("--batch and --length must be at most %d", maxSize)
	case !(c.lr > 0 && c.lr <= 1):
		return c, fmt.Errorf("--lr is %v, and must be above 0 and at most 1", c.lr)
	}
	c.file = flags.Arg(0)
	return c, nil
}
