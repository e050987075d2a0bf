package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine/onnx"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/bert"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/nn"
)

// registerONNX is register for a subcommand that can also run a model's ONNX export.
func (f *runtimeFlags) registerONNX(cmd *cobra.Command) {
	f.takesONNX = true
	f.register(cmd)
	cmd.Flags().StringVar(&f.onnxFile, "onnx-file", "", "with --engine onnx, the `name` of the model's file to run (default onnx/model.onnx, or else model.onnx)")
}

func (f *runtimeFlags) runsONNX() bool { return f.engine == "onnx" }

// fetchONNX returns the path of a model's export, or of the usual one if name is empty.
func fetchONNX(ctx context.Context, repo *hub.Repo, name string) (path string, err error) {
	names := []string{name}
	if name == "" {
		names = []string{"onnx/model.onnx", "model.onnx"}
	}
	for _, name = range names {
		if path, err = repo.File(ctx, name); !errors.Is(err, hub.ErrNotFound) {
			break
		}
	}
	if errors.Is(err, hub.ErrNotFound) {
		return "", fmt.Errorf("the model has no ONNX export at %s: %w", strings.Join(names, " or "), err)
	} else if err != nil {
		return "", err
	}
	// These are the names that Optimum and PyTorch give to external data.
	for _, suffix := range []string{"_data", ".data"} {
		if _, err := repo.File(ctx, name+suffix); err != nil && !errors.Is(err, hub.ErrNotFound) {
			return "", err
		}
	}
	return path, nil
}

// An onnxModel runs in this process or in a worker.
type onnxModel interface {
	bert.ExportedEncoder
	nn.Block
}

func (f *runtimeFlags) loadONNX(ctx context.Context, s ebb.Scope, repo *hub.Repo) (onnxModel, error) {
	if f.weights.rounds() {
		return nil, usagef("--weights %s cannot change an ONNX export; choose a quantized export with --onnx-file", f.weights)
	}
	path, err := fetchONNX(ctx, repo, f.onnxFile)
	if err != nil {
		return nil, err
	}
	if f.workerLog != nil {
		return f.loadInWorker(ctx, s, path, "")
	}
	return onnx.Load(s, path)
}

// refuseONNX is for a task that a subcommand can run only from a model's own weights.
func (f *runtimeFlags) refuseONNX(kind task.Kind) error {
	if f.runsONNX() {
		return usagef("--engine onnx runs exports for %s and %s, and not for %s", task.Embed, task.ClassifyImages, kind)
	}
	return nil
}

// loadEmbedder loads a model in the form that --engine runs.
func (f *runtimeFlags) loadEmbedder(ctx context.Context, s ebb.Scope, repo *hub.Repo) (task.Embedder, error) {
	if !f.runsONNX() {
		embedder, err := models.LoadEmbedder(ctx, s, repo, f.options())
		return embedder, suggestONNX(err)
	}
	return bert.LoadExportedEmbedder(ctx, s, repo, func(s ebb.Scope) (bert.ExportedEncoder, error) {
		return f.loadONNX(ctx, s, repo)
	})
}

// loadImageClassifier loads a model in the form that --engine runs.
func (f *runtimeFlags) loadImageClassifier(ctx context.Context, s ebb.Scope, repo *hub.Repo) (task.ImageClassifier, error) {
	if !f.runsONNX() {
		classifier, err := models.LoadImageClassifier(ctx, s, repo, f.options())
		return classifier, suggestONNX(err)
	}
	return models.LoadExportedImageClassifier(ctx, s, repo, func(s ebb.Scope) (nn.Block, error) { return f.loadONNX(ctx, s, repo) })
}

func lacksSafetensors(err error) bool {
	return errors.Is(err, hub.ErrNotFound) && strings.Contains(err.Error(), "model.safetensors")
}

func suggestONNX(err error) error {
	if lacksSafetensors(err) {
		return fmt.Errorf("%w\nif the model is an ONNX export, add --engine onnx", err)
	}
	return err
}
