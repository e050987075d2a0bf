// Package op declares each operation once: its name, the types it accepts, its
// shape rule and whether it may run in place. It also defines Call, the whole
// of what passes between the core and an engine.
package op

import (
	"errors"
	"fmt"
	"unsafe"
)

// The kinds of bad operand. The root package exports them.
var (
	ErrShape = errors.New("bad shape")
	ErrDType = errors.New("bad element type")
	ErrIndex = errors.New("index out of range")
)

// Errorf returns an error of the given kind that explains itself.
func Errorf(kind error, format string, args ...any) error {
	return fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...))
}

// An Array is an operand as a kernel sees it.
type Array struct {
	// Data is the address of the first element. It is nil while a shape rule
	// runs, and may be nil for an empty array. It need not be aligned.
	Data  unsafe.Pointer
	DType DType
	Layout
}

// A Call is one operation on its operands.
//
// An engine may assume that Infer accepted the call, that the outputs are not
// all empty, and that each output is dense, except for Copy, Fill and the updates. An output
// overlaps no input, except that an operation marked InPlace may be given an
// output with exactly the address, strides and element size of one or more of
// its inputs. Outputs hold garbage beforehand. The engine keeps nothing of the
// call once it returns, except through a NativeHost.
type Call struct {
	Op      Code
	In, Out []Array
	Args    Args
	Host    Host
}

// A Host lends an engine what it needs during one call, so that the engine
// allocates nothing itself. Memory is 64-byte aligned, holds garbage, and is
// taken back when the call ends.
type Host interface {
	// Workspace lends memory whose size has a fixed bound per thread, such as
	// packing buffers. No budget is charged. Only the calling goroutine may ask.
	Workspace(bytes int) ([]byte, error)
	// Temp lends memory that grows with the operands, and charges the budget
	// for it. Only the calling goroutine may ask.
	Temp(bytes int) ([]byte, error)
	// Err is not nil once the call is cancelled. Any goroutine may ask. A long
	// kernel polls it every few milliseconds and returns its error.
	Err() error
}

// An Engine runs operations.
type Engine interface {
	Sealed
	Name() string
	Run(c *Call) error
}

// Sealed keeps other modules from implementing an interface, so that it may gain methods.
type Sealed interface{ sealed() }

// Seal makes the type that embeds it Sealed.
type Seal struct{}

func (Seal) sealed() {}
