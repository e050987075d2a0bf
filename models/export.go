package models

import (
	"context"
	"errors"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/models/bert"
	"github.com/ebbml/ebb/models/internal/vision"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/onnx"
)

// An Export is a model that was saved with its graph, as the Load functions of package onnx and of
// the engines return.
type Export interface {
	infer.Network
	// Inputs and Outputs are in the order of ForwardAll.
	Inputs() []ebb.Port
	Outputs() []ebb.Port
}

// An exportOption loads what runs in place of a model's own weights.
type exportOption func(ctx context.Context, s ebb.Scope, repo *hub.Repo) (Export, error)

func (exportOption) ModelOption() {}

// WithONNX runs one of the model's ONNX files with package onnx, in place of its safetensors weights.
// An empty name stands for onnx/model.onnx, or else model.onnx. A model that has one of those
// needs no option if it has no safetensors weights, or if its architecture is not built in.
//
// The tokenizer, the pooling, the labels and the preprocessing still come from the model's other
// files. An export can do every task but generation.
func WithONNX(name string) task.Option { return usingONNX(name) }

func usingONNX(name string) exportOption {
	return func(ctx context.Context, s ebb.Scope, repo *hub.Repo) (Export, error) {
		name, _, err := onnxfile.Find(repo.FS(ctx), name)
		if err != nil {
			return nil, err
		}
		return onnx.LoadFS(s, repo.FS(ctx), name)
	}
}

// WithExport is [WithONNX] for an export that load returns, such as one on ONNX Runtime. It is called
// with the scope that is to own the export, once the model's other files are known to be supported.
func WithExport(load func(ebb.Scope) (Export, error)) task.Option {
	return exportOption(func(_ context.Context, s ebb.Scope, _ *hub.Repo) (Export, error) {
		if load == nil {
			return nil, errors.New("models: the function that loads the export is nil")
		}
		return load(s)
	})
}

// takeExport separates this package's options from those that a family takes.
func takeExport(opts []task.Option) (export exportOption, rest []task.Option) {
	for _, opt := range opts {
		if chosen, is := opt.(exportOption); is {
			export = chosen
		} else {
			rest = append(rest, opt)
		}
	}
	return export, rest
}

// hasAny takes a file that cannot be had for absent, since the error of the usual way then stands.
func hasAny(ctx context.Context, repo *hub.Repo, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		has, _ := repo.Has(ctx, name)
		return has
	})
}

func hasOnlyExport(ctx context.Context, repo *hub.Repo) bool {
	return !hasAny(ctx, repo, "model.safetensors", "model.safetensors.index.json") && hasAny(ctx, repo, onnxfile.UsualNames...)
}

// family returns the tasks of an export, which need to know only whether it reads texts or images.
func (export exportOption) family(ctx context.Context, repo *hub.Repo, config *jsonfile.Settings) task.Family {
	load := func(s ebb.Scope) (Export, error) {
		model, err := export(ctx, s, repo)
		if err == nil && model == nil {
			err = errors.New("models: the function that loads the export returned nil")
		}
		return model, err
	}
	if !config.Has("vocab_size") && slices.ContainsFunc([]string{"num_channels", "image_size", "hidden_sizes"}, config.Has) {
		return vision.Exported(func(s ebb.Scope) (vision.Export, error) { return load(s) })
	}
	return bert.Exported(func(s ebb.Scope) (bert.ExportedEncoder, error) { return load(s) })
}
