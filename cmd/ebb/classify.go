package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"io"
	"io/fs"
	"math"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/models/resnet"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/nn"
)

type classifyFlags struct {
	model   string
	top     int
	json    bool
	runtime runtimeFlags
}

func classifyCommand() *cobra.Command {
	var f classifyFlags
	cmd := &cobra.Command{
		Use:   "classify [flags] IMAGE...",
		Short: "Say what images show, with a ResNet model",
		Long: `Print the most likely classes of each IMAGE: a JPEG, PNG, WebP, GIF, BMP or TIFF file.

An image that cannot be read does not stop the others, and makes the exit code 1.
A model from the Hugging Face hub is downloaded on first use.`,
		Example: `  ebb classify cat.jpg
  ebb classify --top 1 --json photos/*
  ebb classify --model microsoft/resnet-18 cat.jpg`,
		Args: expectArgs(1, math.MaxInt, "at least one IMAGE"),
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.model, "model", "microsoft/resnet-50", "a model's `name` on the Hugging Face hub, or its folder")
	flags.IntVar(&f.top, "top", 5, "how many classes to print for each image")
	flags.BoolVar(&f.json, "json", false, "print a line for each image, with an object: image, and scores or error")
	f.runtime.registerONNX(cmd)
	return withTrace(cmd)
}

func (f *classifyFlags) run(cmd *cobra.Command, paths []string) error {
	if f.top < 1 {
		return usagef("--top is %d, and must be at least 1", f.top)
	}
	s, err := f.runtime.newScope(cmd)
	if err != nil {
		return err
	}
	defer s.Close()

	ctx, stderr := cmd.Context(), cmd.ErrOrStderr()
	classifier, err := f.loadClassifier(ctx, s, stderr)
	if err != nil {
		return err
	}
	failures := 0
	for _, path := range paths {
		report := classifyReport{Image: path}
		img, err := interruptibly(ctx, func() (image.Image, error) { return readImage(path) }, nil)
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			failures++
			report.Error = err.Error()
			fmt.Fprintf(stderr, "ebb: %s: %v\n", quoteUnprintable(path), err)
		} else if report.Scores, err = classifier.Predict(ctx, img); err != nil {
			// The model takes any image, so this would happen to the rest too.
			return err
		}
		if err := report.print(cmd.OutOrStdout(), f.json); err != nil {
			return err
		}
	}
	if failures > 0 {
		return fmt.Errorf("%d of %d images could not be read", failures, len(paths))
	}
	return nil
}

// loadClassifier returns a predictor that closes with s.
func (f *classifyFlags) loadClassifier(ctx context.Context, s ebb.Scope, stderr io.Writer) (*infer.Predictor[image.Image, []task.Score], error) {
	repo, err := openModel(ctx, f.model, stderr)
	if err != nil {
		return nil, err
	}
	translator, err := resnet.LoadTranslator(ctx, repo, f.top)
	if err != nil {
		return nil, err
	}
	model, err := infer.NewModel(s, func(s ebb.Scope) (nn.Block, error) {
		if f.runtime.runsONNX() {
			return f.runtime.loadONNX(ctx, s, repo)
		}
		if f.runtime.weights.rounds() {
			return nil, usagef("an image model takes no --weights but f32")
		}
		model, err := resnet.Load(ctx, s, repo)
		return model, suggestONNX(err)
	})
	if err != nil {
		return nil, err
	}
	return infer.NewPredictor(model, translator)
}

// readImage's errors leave out the path, which may not be fit to print as it is.
func readImage(path string) (image.Image, error) {
	var img image.Image
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		img, err = resnet.DecodeImage(file)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return img, err
}

type classifyReport struct {
	Image  string       `json:"image"`
	Scores []task.Score `json:"scores,omitempty"`
	Error  string       `json:"error,omitempty"`
}

func (r *classifyReport) print(out io.Writer, asJSON bool) error {
	if asJSON {
		encoder := json.NewEncoder(out)
		encoder.SetEscapeHTML(false)
		return encoder.Encode(r)
	}
	if r.Error != "" {
		return nil
	}
	var text strings.Builder
	fmt.Fprintln(&text, quoteUnprintable(r.Image))
	for _, score := range r.Scores {
		fmt.Fprintf(&text, "%7.2f%%  %s\n", 100*score.Probability, quoteUnprintable(score.Label))
	}
	_, err := io.WriteString(out, text.String())
	return err
}
