package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/chat"
	"github.com/ebbml/ebb/engine/exported"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/serve"
)

// A servedModel is what a --model flag names.
type servedModel struct{ name, source, signature string }

func parseModels(flags, signatures []string) (models []servedModel, err error) {
	if len(flags) == 0 {
		return nil, usagef("give at least one --model NAME=MODEL, such as --model gpt2=openai-community/gpt2")
	}
	for _, flag := range flags {
		name, source, _ := strings.Cut(flag, "=")
		if name == "" || source == "" {
			return nil, usagef("--model is %q, and must be NAME=MODEL, such as gpt2=openai-community/gpt2", flag)
		}
		if slices.ContainsFunc(models, func(m servedModel) bool { return m.name == name }) {
			return nil, usagef("two models have the name %q", name)
		}
		models = append(models, servedModel{name: name, source: source})
	}
	for _, flag := range signatures {
		name, signature, _ := strings.Cut(flag, "=")
		i := slices.IndexFunc(models, func(m servedModel) bool { return m.name == name })
		if i < 0 || signature == "" {
			return nil, usagef("--signature is %q, and must be NAME=SIGNATURE, with the NAME of a --model", flag)
		}
		if models[i].signature != "" {
			return nil, usagef("%s has two signatures; to serve both, give each a --model of its own", name)
		}
		if err := checkSignature(models[i].source, signature); err != nil {
			return nil, err
		}
		models[i].signature = signature
	}
	return models, nil
}

// load finds what kind of model it is from its files.
func (f *serveFlags) load(ctx context.Context, s ebb.Scope, served servedModel, stderr io.Writer) (serve.Model, error) {
	source, runtime := served.source, f.runtime
	runtime.workerLog = f.runtime.workerLog.With("model", served.name)
	if exported.Is(source) {
		m, err := runtime.loadExported(ctx, s, source, served.signature)
		if err != nil {
			return nil, suggestFlag(err, "--signature "+served.name+"=SIGNATURE")
		}
		return serve.Tensors(m, m.Inputs(), m.Outputs()), nil
	}
	repo, err := openModel(ctx, source, stderr)
	if err != nil {
		return nil, err
	}
	if _, err := fs.Stat(repo.FS(ctx), "config.json"); errors.Is(err, hub.ErrNotFound) {
		return nil, fmt.Errorf("%w\nif it is an exported model, name its file, as in FOLDER/model.onnx", err)
	}
	model, err := models.Load(ctx, s, repo, runtime.optionsFor(ctx, repo)...)
	if generator, ok := model.(task.Generator); ok && err == nil {
		model = withTemplate(s, generator, repo.FS(ctx), runtime.workerLog)
	}
	return serve.Tasks(model), err
}

// withTemplate returns a chat model if it can, and otherwise the generator, which still continues texts.
func withTemplate(s ebb.Scope, generator task.Generator, files fs.FS, log *slog.Logger) io.Closer {
	template, err := chat.LoadTemplate(files, generator)
	if err == nil {
		var model *chat.Model
		if model, err = chat.New(s, generator, template); err == nil {
			return model
		}
	}
	if !errors.Is(err, chat.ErrNoTemplate) {
		log.Warn("the chat template cannot be used, so the model only continues texts", "error", err)
	}
	return generator
}
