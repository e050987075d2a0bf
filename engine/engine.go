// Package engine holds what the native engines have in common: their options, their
// errors, and [Model], an exported model that runs as a block. The engines are the
// packages below this one. Each loads its library when it is first used, with no cgo.
// It takes the one that [WithLibrary] or its environment variable names (EBB_TORCH,
// EBB_TENSORFLOW, EBB_MXNET or EBB_ONNX), or else that of the active Python or conda
// environment, or of the system.
package engine

import "github.com/ebbml/ebb/engine/internal/native"

// The ways in which a library fails to load, for errors.Is. Each error says what to do.
var (
	// ErrNotFound means that the engine's library is not installed where ebb looks.
	ErrNotFound = native.ErrNotFound
	// ErrVersion means that the library is too old, damaged, or for another system.
	ErrVersion = native.ErrVersion
	// ErrConflict means that the process has loaded a library that this one would crash with.
	ErrConflict = native.ErrConflict
)

// A LoadError says why a library did not load, for errors.As. Its fields are the Engine's
// name, the environment Variable that locates the library, a command to Install it, and the Cause.
type LoadError = native.LoadError

// An Option sets up an engine or a model. An engine ignores those that it has no use for.
type Option func(*native.Options)

// WithLibrary names the engine's shared library, or a folder, Python environment or
// conda environment that holds it. A process loads one library for each engine.
func WithLibrary(path string) Option { return func(o *native.Options) { o.Library = path } }

// WithThreads sets how many threads one run may use. An engine that has a single pool
// takes the number from its first use in the process.
func WithThreads(n int) Option { return func(o *native.Options) { o.Threads = max(n, 0) } }

// Info describes a library that an engine's Find has loaded.
type Info struct {
	Path, Version string
}
