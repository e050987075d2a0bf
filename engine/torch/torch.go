// Package torch runs ebb's operations, and models that AOTInductor compiled, on
// libtorch 2.10 or later. It calls only the library's stable C interface.
//
// The library is the one that [engine.WithLibrary] or the environment variable EBB_TORCH
// names, or else that of the active Python or conda environment, or of the system.
package torch

import (
	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/internal/native"
)

// Find loads libtorch, and says which one it is.
func Find(opts ...engine.Option) (engine.Info, error) {
	path, version, err := library.Load(native.Apply(opts))
	return engine.Info{Path: path, Version: version}, err
}

// Open returns an engine for [ebb.WithEngine]. It needs no closing.
func Open(opts ...engine.Option) (ebb.Engine, error) {
	o := native.Apply(opts)
	if _, _, err := library.Load(o); err != nil {
		return nil, err
	}
	return newBackend(o.Threads).eager(), nil
}

// Lend calls f with an AtenTensorHandle on the memory of t, with no copy. The storage
// stays until f returns, even if t is released. f must not free the handle, resize it,
// or keep it or a view of it.
func Lend(t ebb.Tensor, f func(handle uintptr) error) error {
	if _, err := Find(); err != nil {
		return err
	}
	return wrapper.Lend(t, f)
}
