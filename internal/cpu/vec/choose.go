package vec

import (
	"math"
	"unsafe"
)

// Number is the types that can be compared.
type Number interface{ Float | Integer }

// A comparison holds a kernel for each type.
type comparison struct {
	onNEON  bool // whether NEON has the first
	float32 func(dst *bool, a, b *float32, n int)
	float64 func(dst *bool, a, b *float64, n int)
	int32   func(dst *bool, a, b *int32, n int)
	int64   func(dst *bool, a, b *int64, n int)
}

// compare returns how many elements it did in assembly.
func compare[T Number](dst []bool, a, b []T, kernels *comparison) int {
	size, isFloat, n := unsafe.Sizeof(T(0)), T(1)/2 != 0, eightsOnAMD64(len(dst))
	if isFloat && size == 4 && kernels.onNEON {
		n = eights(len(dst))
	}
	switch to := unsafe.SliceData(dst); {
	case n == 0 || size == 1:
		return 0
	case isFloat && size == 4:
		kernels.float32(to, first[float32](a), first[float32](b), n)
	case isFloat:
		kernels.float64(to, first[float64](a), first[float64](b), n)
	case size == 4:
		kernels.int32(to, first[int32](a), first[int32](b), n)
	default:
		kernels.int64(to, first[int64](a), first[int64](b), n)
	}
	return n
}

// Less sets dst to a < b.
func Less[T Number](dst []bool, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	i := compare(dst, a, b, &comparison{true, lessAsm, lessDoubleAsm, lessInt32Asm, lessInt64Asm})
	for ; i < len(dst); i++ {
		dst[i] = a[i] < b[i]
	}
}

// LessEqual sets dst to a <= b.
func LessEqual[T Number](dst []bool, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	i := compare(dst, a, b, &comparison{true, lessEqualAsm, lessEqualDoubleAsm, lessEqualInt32Asm, lessEqualInt64Asm})
	for ; i < len(dst); i++ {
		dst[i] = a[i] <= b[i]
	}
}

// Equal sets dst to a == b.
func Equal[T Number](dst []bool, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	i := compare(dst, a, b, &comparison{false, equalAsm, equalDoubleAsm, equalInt32Asm, equalInt64Asm})
	for ; i < len(dst); i++ {
		dst[i] = a[i] == b[i]
	}
}

// NotEqual sets dst to a != b.
func NotEqual[T Number](dst []bool, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	i := compare(dst, a, b, &comparison{false, notEqualAsm, notEqualDoubleAsm, notEqualInt32Asm, notEqualInt64Asm})
	for ; i < len(dst); i++ {
		dst[i] = a[i] != b[i]
	}
}

// IsInf sets dst to whether x is infinite.
func IsInf[T Float](dst []bool, x []T) {
	x = x[:len(dst)]
	for i := compare(dst, x, x, &comparison{float32: isInfAsm, float64: isInfDoubleAsm}); i < len(dst); i++ {
		dst[i] = math.Abs(float64(x[i])) > math.MaxFloat64
	}
}

// IsFinite sets dst to whether x is neither infinite nor NaN.
func IsFinite[T Float](dst []bool, x []T) {
	x = x[:len(dst)]
	for i := compare(dst, x, x, &comparison{float32: isFiniteAsm, float64: isFiniteDoubleAsm}); i < len(dst); i++ {
		dst[i] = math.Abs(float64(x[i])) <= math.MaxFloat64
	}
}

// Where sets dst to yes where condition is not 0, and to no elsewhere.
func Where[W uint8 | uint16 | uint32 | uint64](dst []W, condition []uint8, yes, no []W) {
	condition, yes, no = condition[:len(dst)], yes[:len(dst)], no[:len(dst)]
	i := 0
	switch size := unsafe.Sizeof(W(0)); {
	case size == 4 && eights(len(dst)) > 0:
		i = eights(len(dst))
		whereAsm(first[uint32](dst), &condition[0], first[uint32](yes), first[uint32](no), i)
	case size == 8 && eightsOnAMD64(len(dst)) > 0:
		i = eights(len(dst))
		whereDoubleAsm(first[uint64](dst), &condition[0], first[uint64](yes), first[uint64](no), i)
	}
	// This picks with a mask, because a branch on random conditions is slow.
	for ; i < len(dst); i++ {
		dst[i] = no[i] ^ (no[i]^yes[i])&W(-int64(condition[i])>>63)
	}
}
