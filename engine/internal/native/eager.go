package native

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/ebbml/ebb/internal/cpu"
	"github.com/ebbml/ebb/internal/op"
)

// ErrFallback is what a Kernel returns to leave its call to the built-in engine. It
// must not have written to an output, which may lie over an input.
var ErrFallback = errors.New("the engine lacks this operation")

var builtIn cpu.Engine

// A Kernel runs one operation natively, on one thread from start to end. It calls
// Place and writes into Out, or calls Charge, lets the engine allocate, and calls Adopt.
type Kernel func(c Call) error

// Eager is an engine made of a table of kernels.
type Eager struct {
	op.Seal
	Library *Library
	Kernels [op.NumCodes]Kernel
	// Threads, if not nil, runs every call that Inline does not claim for its caller's thread.
	Threads *Threads
	Inline  func(c *op.Call) bool
	// Aligns has the alignment that the kernels need of each type that they take, or 0.
	Aligns [op.NumDTypes]int
}

// Alignment is what op.AlignmentOf asks for.
func (e *Eager) Alignment(d op.DType) int { return max(e.Aligns[d], 1) }

// Name implements op.Engine.
func (e *Eager) Name() string { return e.Library.Name }

// IsNative implements op.Native.
func (*Eager) IsNative() {}

// Run implements op.Engine.
func (e *Eager) Run(call *op.Call) error {
	c := newCall(call)
	err := e.runKernel(c)
	if !errors.Is(err, ErrFallback) {
		c.Count(true)
		return err
	}
	c.Count(false)
	if err := c.Place(); err != nil {
		return err
	}
	return builtIn.Run(call)
}

func (e *Eager) runKernel(c Call) error {
	kernel := e.Kernels[c.Op]
	if kernel == nil {
		return ErrFallback
	}
	if e.Threads != nil && (e.Inline == nil || !e.Inline(c.Call)) {
		return e.onThread(kernel, c)
	}
	// Engines keep the text of an error for the thread that caused it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return kernel(c)
}

func (e *Eager) onThread(kernel Kernel, c Call) error {
	return e.Threads.Do(func() error { return kernel(c) })
}

// Errorf returns an error of the engine's own.
func (l *Library) Errorf(format string, args ...any) error {
	return fmt.Errorf(l.Name+": "+format, args...)
}
