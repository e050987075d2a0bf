package train

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/ebbml/ebb/examples/internal/device"
	"github.com/ebbml/ebb/hub"
)

// Settings are those that every run has.
type Settings struct {
	File, Model, Out, Device string
	Epochs, Batch, SaveEvery int
	LR                       float64
	Seed                     uint64
}

// A Command is an example's command line.
type Command struct {
	Name     string
	Defaults Settings
	// Sample is the data to use if no file is named, and SampleName its file's name.
	Sample     []byte
	SampleName string
	// Flags adds the example's own, which a resumed run must be given again.
	Flags func(*pflag.FlagSet)
	Train func(ctx context.Context, r *Run) error
}

// Main runs the command. Ctrl-C or SIGTERM ends its context.
func (c Command) Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C kills the process
	os.Exit(c.Run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// Run runs one command line, and returns its exit code.
func (c Command) Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	r, err := c.parse(args, stdout)
	if errors.Is(err, pflag.ErrHelp) {
		return 0
	} else if err != nil {
		fmt.Fprintf(stderr, "%s: %v\nRun with --help for usage.\n", c.Name, err)
		return 2
	}
	if err = r.checkFolder(); err == nil && r.File == "" {
		r.File = filepath.Join(r.Out, c.SampleName)
		fmt.Fprintf(stdout, "no file is named, so this trains on a small sample: see %s\n", r.File)
		err = errors.Join(os.MkdirAll(r.Out, 0o777), writeSample(r.File, c.Sample))
	}
	if err == nil {
		err = c.Train(ctx, r)
	}
	switch {
	case errors.Is(err, context.Canceled):
		fmt.Fprintf(stderr, "%s: interrupted; run the same command to go on\n", c.Name)
		return 130
	case err != nil:
		fmt.Fprintf(stderr, "%s: %v\n", c.Name, err)
		return 1
	}
	return 0
}

// writeSample leaves a file that is there already, since the user may have edited it.
func writeSample(path string, contents []byte) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	return os.WriteFile(path, contents, 0o666)
}

func (c Command) parse(args []string, stdout io.Writer) (*Run, error) {
	r, d := &Run{Stdout: stdout, fixed: map[string]string{}}, c.Defaults
	flags := pflag.NewFlagSet(c.Name, pflag.ContinueOnError)
	flags.StringVar(&r.Model, "model", d.Model, "a `name` on the Hugging Face hub, or a folder")
	flags.StringVar(&r.Out, "out", d.Out, "the `folder` for the result and its checkpoint")
	flags.StringVar(&r.Device, "device", "cpu", device.Usage)
	flags.IntVar(&r.Epochs, "epochs", d.Epochs, "passes over the data")
	flags.IntVar(&r.Batch, "batch", d.Batch, "records in a step")
	flags.Float64Var(&r.LR, "lr", d.LR, "the highest learning rate")
	flags.Uint64Var(&r.Seed, "seed", 0, "seeds the new weights, the order, and which records are held out")
	flags.IntVar(&r.SaveEvery, "save-every", 50, "steps between checkpoints")
	c.Flags(flags)
	flags.Usage = func() { fmt.Fprintf(stdout, "Usage: %s [FILE] [flags]\n\n%s", c.Name, flags.FlagUsages()) }
	switch err := flags.Parse(args); {
	case err != nil:
		return nil, err
	case flags.NArg() > 1:
		return nil, errors.New("expected the name of at most one file")
	case min(r.Epochs, r.Batch, r.SaveEvery) < 1:
		return nil, errors.New("--epochs, --batch and --save-every must be at least 1")
	case !(r.LR > 0 && r.LR <= 1):
		return nil, fmt.Errorf("--lr is %v, and must be above 0 and at most 1", r.LR)
	}
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Name != "out" && f.Name != "save-every" && f.Name != "merged" && f.Name != "device" {
			r.fixed["--"+f.Name] = f.Value.String()
		}
	})
	r.File = flags.Arg(0)
	return r, nil
}

// Open finds the model, and says when a file of it starts to download.
func (r *Run) Open(ctx context.Context) (*hub.Repo, error) {
	var last string
	return hub.Open(ctx, r.Model, hub.WithProgress(func(p hub.Progress) {
		if p.File != last {
			last = p.File
			fmt.Fprintln(r.Stdout, "downloading", p.File)
		}
	}))
}
