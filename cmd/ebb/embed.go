package main

import (
	"context"
	"encoding/json"
	"fmt"
	"image"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/npy"
)

const (
	defaultEmbedder      = "sentence-transformers/all-MiniLM-L6-v2"
	defaultImageEmbedder = "facebook/dinov2-small"
)

type embedFlags struct {
	model, output string
	options       task.EmbedOptions
	input         inputFlags
	runtime       runtimeFlags
}

func embedCommand() *cobra.Command {
	var f embedFlags
	cmd := &cobra.Command{
		Use:   "embed [flags] [FILE | IMAGE...]",
		Short: "Turn texts or images into vectors",
		Long: `Print a JSON array for each text in FILE, or in standard input, in order. For each
IMAGE, print an object with its name and its vector.

A text is a line of a plain file, where an empty line gets a vector too, or one
column of a record in CSV, TSV or JSON Lines. A text over the model's limit is
truncated, and is reported. The default model is
` + defaultEmbedder + `, or for images ` + defaultImageEmbedder + "." + inputHelp,
		Example: `  echo "The tide goes out" | ebb embed
  ebb embed sentences.txt > vectors.jsonl
  ebb embed --column review --id sku reviews.csv
  ebb embed --model intfloat/e5-small-v2 --prompt "passage: " --output vectors.npy sentences.txt
  ebb embed --prompt-name query --dimensions 128 --text "When is low tide?"
  ebb embed photos/*.jpg
  ebb embed --model Xenova/all-MiniLM-L6-v2 --onnx-file onnx/model_quantized.onnx sentences.txt`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	modelFlag(cmd, &f.model, "")
	flags.StringVarP(&f.output, "output", "o", "", "write a matrix with a row for each input to this .npy `file`, and print only the ids, if any")
	flags.StringVar(&f.options.PromptName, "prompt-name", "", "put the model's prompt of this `name` before each text: query, document, or another that it has")
	completeFlag(cmd, "prompt-name", task.Query, task.Document)
	flags.StringVar(&f.options.Prompt, "prompt", "", "put this `text` before each text, in place of the model's prompts")
	flags.IntVar(&f.options.Dimensions, "dimensions", 0, "keep only so many values at the start of each vector (default all)")
	f.input.register(cmd)
	f.runtime.registerONNX(cmd)
	return withTrace(cmd)
}

func (f *embedFlags) check(cmd *cobra.Command) error {
	switch given, o := cmd.Flags().Changed, f.options; {
	case given("output") && !strings.EqualFold(filepath.Ext(f.output), ".npy"):
		return usagef("--output is %q, and must end in .npy; for JSON, redirect standard output", f.output)
	case given("dimensions") && o.Dimensions < 1:
		return usagef("--dimensions is %d, and must be at least 1", o.Dimensions)
	case given("prompt") && given("prompt-name"):
		return usagef("give either --prompt or --prompt-name")
	case given("prompt") && o.Prompt == "", given("prompt-name") && o.PromptName == "":
		return usagef("the prompt is empty")
	case o.Prompt == task.Query || o.Prompt == task.Document:
		return usagef("--prompt would put the word %s itself before each text; for the model's own prompt, give --prompt-name %[1]s", o.Prompt)
	}
	return nil
}

func (f *embedFlags) run(cmd *cobra.Command, paths []string) error {
	if err := f.check(cmd); err != nil {
		return err
	}
	s, err := f.runtime.newScope(cmd)
	if err != nil {
		return err
	}
	defer s.Close()
	repo, images, err := f.runtime.chooseUse(cmd, f.model, slices.ContainsFunc(paths, isImage),
		modelUse{task.Embed, defaultEmbedder, func() error {
			if len(paths) > 1 && !isImage(paths[0]) {
				return usagef("expected at most one FILE, with the texts on its lines, and got %.200q; for a text itself, use --text", paths[:min(len(paths), 4)])
			}
			return f.input.choose(cmd, paths[:min(len(paths), 1)])
		}},
		modelUse{task.EmbedImages, defaultImageEmbedder, func() error { return checkImageArgs(cmd, paths, "prompt", "prompt-name") }})
	switch {
	case err != nil:
		return err
	case images:
		return f.embedImages(cmd, s, repo, paths)
	}
	return f.embedTexts(cmd, s, repo)
}

type identifiedVector struct {
	ID     json.RawMessage `json:"id"`
	Vector []float32       `json:"vector"`
}

func (f *embedFlags) embedTexts(cmd *cobra.Command, s ebb.Scope, repo *hub.Repo) error {
	embedder, err := models.LoadEmbedder(cmd.Context(), s, repo, f.runtime.optionsFor(cmd.Context(), repo)...)
	if err != nil {
		return err
	}
	defer embedder.Close()
	job := textJob[task.Embedding]{
		input: &f.input, model: embedder, verb: "embedded",
		predict: func(ctx context.Context, texts []string) ([]task.Embedding, error) {
			return embedder.Embed(ctx, texts, f.options)
		},
		usage: func(e task.Embedding) task.Usage { return e.Usage },
		write: func(out io.Writer, o outcome[task.Embedding]) error {
			if f.input.id == "" {
				return printJSON(out, o.result.Vector) // null keeps a bad text's place
			}
			return o.print(out, identifiedVector{o.ID, o.result.Vector})
		},
	}
	if f.output == "" {
		return job.run(cmd)
	}
	sample, err := job.predict(cmd.Context(), []string{"a"})
	if err != nil {
		return blameFlags(err)
	}
	return f.saveMatrix(cmd, len(sample[0].Vector), func(add func([]float32) error) error {
		job.strict, job.silent = true, f.input.id == ""
		job.write = func(out io.Writer, o outcome[task.Embedding]) error {
			if err := add(o.result.Vector); err != nil || job.silent {
				return err
			}
			return printJSON(out, o.ID)
		}
		return job.run(cmd)
	})
}

type imageVector struct {
	Image  string    `json:"image"`
	Vector []float32 `json:"vector,omitempty"`
	Error  string    `json:"error,omitempty"`
}

func (f *embedFlags) embedImages(cmd *cobra.Command, s ebb.Scope, repo *hub.Repo, paths []string) error {
	embedder, err := models.LoadImageEmbedder(cmd.Context(), s, repo, f.runtime.optionsFor(cmd.Context(), repo)...)
	if err != nil {
		return err
	}
	defer embedder.Close()
	job := imageJob[task.Embedding]{
		predict: func(ctx context.Context, images []image.Image) ([]task.Embedding, error) {
			return embedder.EmbedImages(ctx, images, f.options)
		},
		write: func(path string, e task.Embedding, unread error) error {
			return printJSON(cmd.OutOrStdout(), imageVector{path, e.Vector, errorText(unread)})
		},
	}
	if f.output == "" {
		return job.run(cmd, paths)
	}
	sample, err := job.predict(cmd.Context(), []image.Image{image.NewGray(image.Rect(0, 0, 32, 32))})
	if err != nil {
		return blameFlags(err)
	}
	return f.saveMatrix(cmd, len(sample[0].Vector), func(add func([]float32) error) error {
		job.strict = true
		job.write = func(_ string, e task.Embedding, _ error) error { return add(e.Vector) }
		return job.run(cmd, paths)
	})
}

// saveMatrix writes --output. Its callers embed a sample for the width, since there may be no
// input. A matrix has no way to mark a bad row, so they stop at the first.
func (f *embedFlags) saveMatrix(cmd *cobra.Command, width int, produce func(add func([]float32) error) error) error {
	rows := 0
	err := npy.SaveRows(f.output, width, func(add func([]float32) error) error {
		return produce(func(row []float32) error {
			rows++
			return add(row)
		})
	})
	if err == nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "ebb: wrote a %d by %d matrix to %s\n", rows, width, f.output)
	}
	return err
}
