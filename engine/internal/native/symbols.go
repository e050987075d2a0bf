package native

import (
	"fmt"
	"strings"
	"unsafe"
)

// Symbols looks up the functions of an open shared library.
type Symbols struct {
	Path    string
	library uintptr
	missing []string
}

// Optional returns the address of a function, or 0.
func (s *Symbols) Optional(name string) uintptr { return lookUp(s.library, name) }

// Need is Optional for a function whose absence Err reports.
func (s *Symbols) Need(name string) uintptr {
	address := s.Optional(name)
	if address == 0 {
		s.missing = append(s.missing, name)
	}
	return address
}

// Err names the first function that was needed and is missing.
func (s *Symbols) Err() error {
	if len(s.missing) == 0 {
		return nil
	}
	return fmt.Errorf("it has no function %s, so it is too old or another library", s.missing[0])
}

// Pointer turns an address from C into a pointer.
func Pointer(address uintptr) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&address)) }

// GoString copies a C string.
func GoString(address uintptr) string {
	if address == 0 {
		return ""
	}
	start, n := Pointer(address), 0
	for *(*byte)(unsafe.Add(start, n)) != 0 {
		n++
	}
	return strings.Clone(unsafe.String((*byte)(start), n))
}

// CString returns s with a NUL after it, on the Go heap.
func CString(s string) *byte { return &append([]byte(s), 0)[0] }
