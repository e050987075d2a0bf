// Package tensorflow runs ebb's operations, and SavedModels, on TensorFlow's C library,
// on the CPU. The library is loaded when it is first used: see package engine.
//
// TensorFlow reads ebb's memory in place, and allocates its results, which ebb adopts.
// It reads only dense memory at a multiple of 64 bytes, so an operation on any other
// view runs on the built-in engine, and is counted in [ebb.Stats].FallbackOps.
package tensorflow

import (
	"os"
	"runtime"
	"sync"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
)

var library = &native.Library{
	Name:     "tensorflow",
	Variable: "EBB_TENSORFLOW",
	// The last is in the PyPI package, and has the same C API.
	Files:   []string{"libtensorflow.so*", "libtensorflow.*dylib", "libtensorflow_cc.so*"},
	Package: "tensorflow",
	Install: "conda install -c conda-forge 'libtensorflow=*=cpu*'",
	// conda-forge's builds of the two have versions of protobuf that share symbols.
	Conflicts: []string{"torch"},
	Prepare:   quieten,
	Bind:      bind,
}

// quieten keeps TensorFlow from logging every load, and every error that it also returns.
func quieten(string, native.Options) error {
	const variable = "TF_CPP_MIN_LOG_LEVEL"
	if _, set := os.LookupEnv(variable); set {
		return nil
	}
	return os.Setenv(variable, "2")
}

// Find loads the library, and says which it is.
func Find(opts ...engine.Option) (engine.Info, error) {
	path, version, err := library.Load(native.Apply(opts))
	return engine.Info{Path: path, Version: version}, err
}

var (
	opening sync.Mutex
	eager   *native.Eager
)

// Open returns the engine, for [ebb.WithEngine]. A process has one, which needs no closing.
func Open(opts ...engine.Option) (ebb.Engine, error) {
	if _, err := Find(opts...); err != nil {
		return nil, err
	}
	opening.Lock()
	defer opening.Unlock()
	if eager == nil {
		if err := startContext(native.Apply(opts).Threads); err != nil {
			return nil, err
		}
		eager = &native.Eager{
			Library: library, Kernels: kernels, Threads: native.NewThreads(runtime.GOMAXPROCS(0)), Inline: native.IsSmall,
			Aligns: [op.NumDTypes]int{op.Float32: alignment, op.Float64: alignment, op.Int32: alignment, op.Int64: alignment},
		}
	}
	return eager, nil
}

// Lend calls f with a TFE_TensorHandle on the memory of t, which stays until f returns.
// The tensor must be dense and lie at a multiple of 64 bytes, as the result of
// [ebb.Scope.Clone] does. f must not delete the handle, or keep anything that shares its memory.
func Lend(t ebb.Tensor, f func(handle uintptr) error) error {
	if _, err := Find(); err != nil {
		return err
	}
	return handles.Lend(t, f)
}
