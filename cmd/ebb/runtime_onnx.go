package main

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine/exported"
	"github.com/ebbml/ebb/engine/tensorflow"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/onnx"
)

// registerONNX is register for a subcommand that can also run a model's ONNX export.
func (f *runtimeFlags) registerONNX(cmd *cobra.Command) {
	f.takesONNX = true
	f.register(cmd)
	cmd.Flags().StringVar(&f.onnxFile, "onnx-file", "", "run the model's ONNX export of this `name`, such as onnx/model_quantized.onnx")
}

func (f *runtimeFlags) usesONNXRuntime() bool { return f.engine == "onnx" }

// interprets reports whether package onnx is to run an exported model.
func (f *runtimeFlags) interprets(path string) bool { return isONNX(path) && !f.usesONNXRuntime() }

func isONNX(path string) bool { return hasExtension(path, ".onnx") && exported.Is(path) }

// checkDevice refuses an exported model that only a native engine runs, if the device is a GPU.
func (f *runtimeFlags) checkDevice(path string) error {
	if f.device.isGPU() && exported.Is(path) && !isONNX(path) {
		return f.device.refuse(path)
	}
	return nil
}

// fetchONNX returns the path of a model's export, or of the usual one if name is empty. It downloads
// the external data too.
func fetchONNX(ctx context.Context, repo *hub.Repo, name string) (string, error) {
	name, file, err := onnxfile.Find(repo.FS(ctx), name)
	if err != nil {
		return "", err
	}
	// Loading says what is wrong with a file, or with the place of its data.
	if model, err := onnxfile.Read(file.Path); err == nil {
		for _, location := range model.External {
			if !filepath.IsLocal(location) {
				continue
			} else if _, err := repo.File(ctx, path.Join(path.Dir(name), location)); err != nil {
				return "", err
			}
		}
	}
	return file.Path, nil
}

// loadExported loads an exported model of any format. A native engine runs it in a worker, if the
// subcommand has those. Package onnx needs none, since it keeps to its budget and cannot crash.
func (f *runtimeFlags) loadExported(ctx context.Context, s ebb.Scope, path, signature string) (models.Export, error) {
	switch {
	case f.weights.rounds():
		return nil, usagef("--weights %s cannot change %s, which is an exported model; export it with such weights", f.weights, path)
	case f.interprets(path):
		return onnx.Load(s, path)
	case f.workerLog != nil:
		return f.loadInWorker(ctx, s, path, signature)
	}
	return exported.Load(s, path, tensorflow.WithSignature(signature), f.nativeThreads())
}

// optionsFor is options with the export that the flags choose from a model's files, if they choose one.
func (f *runtimeFlags) optionsFor(ctx context.Context, repo *hub.Repo) []task.Option {
	switch {
	case f.usesONNXRuntime() || hasExtension(f.onnxFile, ".ort"):
		return []task.Option{f.options(), models.WithExport(func(s ebb.Scope) (models.Export, error) {
			path, err := fetchONNX(ctx, repo, f.onnxFile)
			if err != nil {
				return nil, err
			}
			return f.loadExported(ctx, s, path, "")
		})}
	case f.onnxFile != "":
		return []task.Option{f.options(), models.WithONNX(f.onnxFile)}
	}
	return []task.Option{f.options()}
}

func lacksSafetensors(err error) bool {
	return errors.Is(err, hub.ErrNotFound) && strings.Contains(err.Error(), "model.safetensors")
}

// suggestONNXRuntime adds the way out to an error that lists unsupported operators.
func suggestONNXRuntime(err error) error {
	if errors.Is(err, onnx.ErrOperators) {
		return fmt.Errorf("%w\nONNX Runtime may have them: add --engine onnx", err)
	}
	return err
}
