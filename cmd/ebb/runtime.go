package main

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/exported"
	"github.com/ebbml/ebb/engine/worker"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/task"
)

const (
	maxThreads    = 1024
	builtInEngine = "cpu"
)

// runtimeFlags are the flags of every subcommand that runs a model.
type runtimeFlags struct {
	engine, budget string
	device         deviceFlag
	weights        weightsFlag
	threads        int
	takesONNX      bool
	onnxFile       string
	// workerLog is set by a subcommand that must outlive an engine's faults, and so runs
	// exported models in worker processes.
	workerLog *slog.Logger
}

func (f *runtimeFlags) register(cmd *cobra.Command) {
	flags, names := cmd.Flags(), engineNames(f.takesONNX)
	f.device.register(cmd)
	f.weights.register(cmd)
	flags.StringVar(&f.budget, "budget", "", "the `size` that tensors may take, such as 512MiB or 2GB; float32 safetensors weights are free")
	flags.IntVar(&f.threads, "threads", 0, "threads to compute with (default one for each processor)")
	flags.StringVar(&f.engine, "engine", builtInEngine, "the `name` of the engine that runs the model: "+strings.Join(names, ", "))
	completeFlag(cmd, "engine", names...)
}

// withModel applies the flags, loads the named model, and calls use with it.
func withModel[M io.Closer](cmd *cobra.Command, f *runtimeFlags, name string,
	load func(context.Context, ebb.Scope, *hub.Repo, ...task.Option) (M, error), use func(M) error,
) error {
	s, err := f.newScope(cmd)
	if err != nil {
		return err
	}
	defer s.Close()
	repo, err := openModel(cmd.Context(), name, cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	model, err := load(cmd.Context(), s, repo, f.optionsFor(cmd.Context(), repo)...)
	if err != nil {
		return err
	}
	defer model.Close()
	return use(model)
}

// newScope applies the flags, and returns a scope for the caller to close.
func (f *runtimeFlags) newScope(cmd *cobra.Command) (ebb.Scope, error) {
	bytes, err := f.budgetBytes(cmd)
	if err != nil {
		return ebb.Scope{}, err
	}
	if bytes == 0 {
		return f.newScopeWith(cmd)
	}
	return f.newScopeWith(cmd, ebb.WithBudget(bytes))
}

// budgetBytes returns 0 if there is no --budget.
func (f *runtimeFlags) budgetBytes(cmd *cobra.Command) (int64, error) {
	if !cmd.Flags().Changed("budget") {
		return 0, nil
	}
	bytes, err := humanize.ParseBytes(f.budget)
	// ParseBytes drops commas, and so would read 1,5GB as 15GB.
	if err != nil || strings.Contains(f.budget, ",") || bytes < 1 || bytes > math.MaxInt64 {
		return 0, usagef("--budget is %q, and must be a size above 0, such as 512MiB or 2GB", f.budget)
	}
	return int64(bytes), nil
}

// newScopeWith is newScope with options in place of --budget.
func (f *runtimeFlags) newScopeWith(cmd *cobra.Command, opts ...ebb.Option) (ebb.Scope, error) {
	if err := cmp.Or(f.device.check(), f.weights.check()); err != nil {
		return ebb.Scope{}, err
	}
	if cmd.Flags().Changed("threads") {
		if f.threads < 1 || f.threads > maxThreads {
			return ebb.Scope{}, usagef("--threads is %d, and must be from 1 to %d", f.threads, maxThreads)
		}
		ebb.SetThreads(f.threads)
	}
	e, err := f.openEngine(cmd)
	if err != nil {
		return ebb.Scope{}, err
	}
	runner := ebb.WithEngine(e)
	if f.device.isGPU() {
		d, err := f.device.open()
		if err != nil {
			return ebb.Scope{}, err
		}
		runner = ebb.WithDevice(d)
	}
	return ebb.NewScope(append(opts, ebb.WithName(cmd.CommandPath()), runner)...), nil
}

// options is what the flags ask of a model's loader.
func (f *runtimeFlags) options() task.Option { return task.WithWeights(f.weights.precision()) }

// openEngine loads the library that --engine needs, so that its absence is found
// before a model is downloaded.
func (f *runtimeFlags) openEngine(cmd *cobra.Command) (ebb.Engine, error) {
	e := exported.Named(f.engine)
	switch {
	case e == nil && f.engine != builtInEngine:
		return nil, unknownEngine(f.engine, f.takesONNX)
	case cmd.Flags().Changed("onnx-file") && !hasExtension(f.onnxFile, ".onnx", ".ort"):
		return nil, usagef("--onnx-file is %q, and must name an .onnx file in the model's folder, such as onnx/model.onnx", f.onnxFile)
	case (f.usesONNXRuntime() || f.onnxFile != "") && f.weights.rounds():
		return nil, usagef("--weights %s cannot change an ONNX export; choose a quantized export with --onnx-file", f.weights)
	case e != nil && f.device.isGPU():
		return nil, usagef("--engine %s runs only on the cpu, so it cannot be given with --device %s", e.Name, f.device.name)
	case hasExtension(f.onnxFile, ".ort") && f.device.isGPU():
		return nil, f.device.refuse("--onnx-file " + f.onnxFile)
	case e == nil:
		return ebb.CPU(), nil
	case e.Open != nil:
		return e.Open(f.nativeThreads())
	case !f.takesONNX:
		return nil, usagef("%s runs only whole exported models, and %s needs an engine that runs operations: %s",
			e.Name, cmd.Name(), english.OxfordWordSeries(engineNames(false), "or"))
	}
	// What comes before and after the exported model runs on the built-in engine.
	_, err := e.Find()
	return ebb.CPU(), err
}

func (f *runtimeFlags) nativeThreads() engine.Option { return engine.WithThreads(f.threads) }

func (f *runtimeFlags) loadInWorker(ctx context.Context, s ebb.Scope, path, signature string) (*worker.Model, error) {
	return worker.Load(ctx, s, worker.Spec{Path: path, Signature: signature, Threads: f.threads}, f.workerLog)
}

// engineNames leaves out the engines that run only exported models, unless all is set.
func engineNames(all bool) []string {
	names := []string{builtInEngine}
	for _, e := range exported.Engines {
		if all || e.Open != nil {
			names = append(names, e.Name)
		}
	}
	return names
}

func unknownEngine(name string, all bool) error {
	return usagef("unknown engine %q: choose one of %s", name, strings.Join(engineNames(all), ", "))
}
