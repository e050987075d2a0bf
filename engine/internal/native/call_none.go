//go:build noengines

package native

// Importing purego makes a program need the C library. Without it no library opens, so there
// is never a function to call.

// Call panics.
func (Function) Call(...uintptr) uintptr { panic(errSystem) }

// Register panics.
func (Function) Register(any) { panic(errSystem) }
