// Package vec holds the kernels that work on dense vectors. Float32 runs in assembly
// on amd64 and arm64, and float64 and integers on amd64. The Go twins serve everything else.
//
// Inputs must be at least as long as dst, and may be exactly dst but must not
// otherwise overlap it. Nothing needs to be aligned, and no result depends on
// an address. Arguments escape only from comparisons and integer kernels.
// An elementwise result depends on the value alone, not on its position.
package vec

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/isa"
)

// Float is the types that the kernels compute in.
type Float interface{ float32 | float64 }

// hasAssembly reports whether the processor can run the kernels that exist for both AVX2
// and NEON.
func hasAssembly() bool { return isa.Current()&(isa.AVX2|isa.NEON) != 0 }

// inAsm reports whether T is float32, and its kernels run in assembly.
func inAsm[T Float]() bool { return unsafe.Sizeof(T(0)) == 4 && hasAssembly() }

// onAMD64 reports whether the processor can run the kernels that NEON lacks.
func onAMD64() bool { return isa.Current().Has(isa.AVX2) }

// inDoubleAsm is inAsm for float64.
func inDoubleAsm[T Float]() bool { return unsafe.Sizeof(T(0)) == 8 && onAMD64() }

// wide tells an assembly kernel to use its AVX-512 form.
func wide() bool { return isa.Current().Has(isa.AVX512) }

func ptr[T Float](x []T) *float32 { return (*float32)(unsafe.Pointer(unsafe.SliceData(x))) }

func ptr64[T Float](x []T) *float64 { return (*float64)(unsafe.Pointer(unsafe.SliceData(x))) }

// first returns the address of x as that of another type.
func first[To, From any](x []From) *To { return (*To)(unsafe.Pointer(unsafe.SliceData(x))) }

// eights returns how many of n elements go to an assembly kernel that has no tail.
func eights(n int) int {
	if !hasAssembly() {
		return 0
	}
	return n &^ 7
}

// eightsOnAMD64 is eights for a kernel that NEON lacks.
func eightsOnAMD64(n int) int {
	if !onAMD64() {
		return 0
	}
	return n &^ 7
}
