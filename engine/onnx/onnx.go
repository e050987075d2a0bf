// Package onnx runs ONNX models through ONNX Runtime, on the CPU, with no cgo.
//
// Install the runtime with "pip install onnxruntime", or name its library in
// EBB_ONNX. It reads its inputs in ebb's storage and takes its working memory from
// ebb's pool, so statistics and budgets cover a run as they do any operation.
//
// The runtime's official builds send telemetry. Unless ORT_DISABLE_TELEMETRY is set
// already, this package sets it to 1 before it loads the library.
package onnx

import (
	"cmp"
	"fmt"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/internal/native"
)

// Find loads the runtime's library, and says which it is.
func Find(opts ...engine.Option) (engine.Info, error) {
	path, version, err := library.Load(native.Apply(opts))
	return engine.Info{Path: path, Version: version}, err
}

// Load reads an .onnx file, and any files of external data that it names. The model's
// weights are charged to s, and go when s closes. Each model has threads of its own:
// [ebb.Threads] of them, unless [engine.WithThreads] says otherwise.
//
// The runtime maps external data, so outside the hub's cache that is first copied to
// temporary files. The model then outlives any change to the originals.
//
// If an input or output is not a tensor of one of ebb's types, the error matches
// [errors.ErrUnsupported].
func Load(s ebb.Scope, path string, opts ...engine.Option) (*engine.Model, error) {
	o := native.Apply(opts)
	if _, _, err := library.Load(o); err != nil {
		return nil, err
	}
	program, err := loadProgram(s, path, cmp.Or(o.Threads, ebb.Threads()))
	if err != nil {
		return nil, fmt.Errorf("onnx: %w", err)
	}
	loaded, err := native.Load(s, program)
	return (*engine.Model)(loaded), err
}

// Lend calls f with an OrtValue* on the memory of t, which must be dense. The memory
// stays until f returns, even if t is released. f must not keep or release the value.
func Lend(t ebb.Tensor, f func(value uintptr) error) error {
	if _, err := Find(); err != nil {
		return err
	}
	return values.Lend(t, f)
}
