// Package mxnet runs ebb's operations, and exported models, on Apache MXNet 1.9, on the
// CPU. The library is loaded when it is first used: see package engine.
//
// MXNet reads ebb's memory in place, and writes its results into it. It has no strides,
// so an operation on a view with gaps runs on the built-in engine, and is counted in
// [ebb.Stats].FallbackOps.
package mxnet

import (
	"errors"
	"os"
	"runtime"
	"strconv"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
)

var library = &native.Library{
	Name:     "mxnet",
	Variable: "EBB_MXNET",
	Files:    []string{"libmxnet.so", "libmxnet.dylib"},
	Package:  "mxnet",
	Install:  "pip install --no-deps mxnet==1.9.1",
	// After PyPI's build of TensorFlow, MXNet ends the process with a C++ exception.
	Conflicts: []string{"libtensorflow_cc"},
	Prepare:   prepare,
	Bind:      bind,
}

var (
	// worker is the one thread for models and large calls, as in MXNet's own scheduler.
	// MXNet keeps scratch memory and an OpenMP team for each thread that calls it.
	worker = native.NewThreads(1)
	// team is the size of the worker's team for large calls.
	team  = runtime.GOMAXPROCS(0)
	eager = &native.Eager{
		Library: library, Kernels: kernels, Threads: worker, Inline: isInline,
		Aligns: [op.NumDTypes]int{op.Float32: 4, op.Float64: 8, op.Int32: 4, op.Int64: 8},
	}
)

// prepare sets what MXNet takes only from the environment.
func prepare(_ string, o native.Options) (err error) {
	// Otherwise it keeps a compiled kernel for every shape that it has seen.
	if _, set := os.LookupEnv("MXNET_MKLDNN_CACHE_NUM"); !set {
		err = os.Setenv("MXNET_MKLDNN_CACHE_NUM", "256")
	}
	if o.Threads > 0 {
		team = o.Threads
		err = errors.Join(err, os.Setenv("MXNET_OMP_MAX_THREADS", strconv.Itoa(team)))
	}
	// With this scheduler a call has ended when it returns.
	return errors.Join(err, os.Setenv("MXNET_ENGINE_TYPE", "NaiveEngine"))
}

// Find loads the library, and says which it is.
func Find(opts ...engine.Option) (engine.Info, error) {
	path, version, err := library.Load(native.Apply(opts))
	return engine.Info{Path: path, Version: version}, err
}

// Open returns the engine, for [ebb.WithEngine]. A process has one, which needs no closing.
func Open(opts ...engine.Option) (ebb.Engine, error) {
	if _, err := Find(opts...); err != nil {
		return nil, err
	}
	return eager, nil
}

// Lend calls f with an NDArrayHandle on the memory of t, which must be dense, and stays
// until f returns. f must not free the handle, or keep anything that shares its memory.
func Lend(t ebb.Tensor, f func(handle uintptr) error) error {
	if _, err := Find(); err != nil {
		return err
	}
	runtime.LockOSThread() // for the text of an error
	defer runtime.UnlockOSThread()
	return arrays.Lend(t, f)
}
