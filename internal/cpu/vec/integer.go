package vec

import (
	"encoding/binary"
	"unsafe"
)

// Integer is the integer types that the kernels compute in.
type Integer interface{ int8 | uint8 | int32 | int64 }

// An IntegerOp is an elementwise operation on integers. It wraps around.
type IntegerOp int

// The operations. Negate and Magnitude ignore their second operand. Both, Either and Differ are
// And, Or and Xor for bytes that are true unless they are 0, and give 0 or 1.
const (
	Plus IntegerOp = iota
	Minus
	Times
	Least
	Greatest
	Negate
	Magnitude
	And
	Or
	Xor
	Both
	Either
	Differ
)

// An integerKernel works on n words of 4 bytes. If b is nil, the bytes of s repeat in its place.
type integerKernel func(dst, a, b *uint32, n int, s uint64, wide bool)

// integerKernels is by operation, and then for int8, uint8, int32 and int64.
var integerKernels = [...][4]integerKernel{
	Plus:      {addUint8Asm, addUint8Asm, addInt32Asm, addInt64Asm},
	Minus:     {subUint8Asm, subUint8Asm, subInt32Asm, subInt64Asm},
	Times:     {nil, nil, mulInt32Asm, nil},
	Least:     {minimumInt8Asm, minimumUint8Asm, minimumInt32Asm, minimumInt64Asm},
	Greatest:  {maximumInt8Asm, maximumUint8Asm, maximumInt32Asm, maximumInt64Asm},
	Negate:    {nil, nil, negInt32Asm, negInt64Asm},
	Magnitude: {nil, nil, absInt32Asm, absInt64Asm},
	And:       {andAsm, andAsm, andAsm, andAsm},
	Or:        {orAsm, orAsm, orAsm, orAsm},
	Xor:       {xorAsm, xorAsm, xorAsm, xorAsm},
	Both:      {bothAsm, bothAsm},
	Either:    {eitherAsm, eitherAsm},
	Differ:    {differAsm, differAsm},
}

// integersAsm returns how many elements it did.
func integersAsm[T Integer](op IntegerOp, dst, a, b []T, s T) int {
	size, kind, spread := int(unsafe.Sizeof(s)), bit(^T(0) > 0), uint64(uint8(s))*0x0101010101010101
	switch size {
	case 4:
		kind, spread = 2, uint64(uint32(s))*(1<<32+1)
	case 8:
		kind, spread = 3, uint64(s)
	}
	kernel, words := integerKernels[op][kind], len(dst)*size/4
	if kernel == nil || words == 0 || !onAMD64() {
		return 0
	}
	kernel(first[uint32](dst), first[uint32](a), first[uint32](b), words, spread, wide())
	return words * 4 / size
}

// Integers sets dst to an operation on a and b.
func Integers[T Integer](op IntegerOp, dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	if done := integersAsm(op, dst, a, b, 0); done < len(dst) {
		integersTwin(op, dst[done:], a[done:], b[done:], -1)
	}
}

// IntegersScalar sets dst to an operation on x and s.
func IntegersScalar[T Integer](op IntegerOp, dst, x []T, s T) {
	x = x[:len(dst)]
	if done := integersAsm(op, dst, x, nil, s); done < len(dst) {
		integersTwin(op, dst[done:], x[done:], []T{s}, 0)
	}
}

// ClampIntegers sets dst to x, raised to low and then lowered to high.
func ClampIntegers[T Integer](dst, x []T, low, high T) {
	if x = x[:len(dst)]; unsafe.Sizeof(low) == 4 && onAMD64() {
		clampInt32Asm(first[int32](dst), first[int32](x), len(dst), int32(low), int32(high), wide())
		return
	}
	IntegersScalar(Greatest, dst, x, low)
	IntegersScalar(Least, dst, dst, high)
}

// integersTwin masks the positions in b, so that one element can stand for all.
func integersTwin[T Integer](op IntegerOp, dst, a, b []T, mask int) {
	switch op {
	case Plus:
		each(dst, a, b, mask, func(x, y T) T { return x + y })
	case Minus:
		each(dst, a, b, mask, func(x, y T) T { return x - y })
	case Times:
		each(dst, a, b, mask, func(x, y T) T { return x * y })
	case Least:
		each(dst, a, b, mask, func(x, y T) T { return T(min(int64(x), int64(y))) })
	case Greatest:
		each(dst, a, b, mask, func(x, y T) T { return T(max(int64(x), int64(y))) })
	case Negate:
		each(dst, a, b, mask, func(x, _ T) T { return -x })
	case Magnitude:
		each(dst, a, b, mask, func(x, _ T) T { return T(max(int64(x), -int64(x))) })
	case And:
		each(dst, a, b, mask, func(x, y T) T { return x & y })
	case Or:
		each(dst, a, b, mask, func(x, y T) T { return x | y })
	case Xor:
		each(dst, a, b, mask, func(x, y T) T { return x ^ y })
	default:
		logicTwin(op, unsafe.Slice(first[byte](dst), len(dst)), unsafe.Slice(first[byte](a), len(a)), unsafe.Slice(first[byte](b), len(b)), mask)
	}
}

// The compiler inlines each, and then the function literal that it is given.
func each[T any](dst, a, b []T, mask int, f func(x, y T) T) {
	dst = dst[:len(a)]
	for i, x := range a {
		dst[i] = f(x, b[i&mask])
	}
}

// logicTwin works on 8 bytes at a time.
func logicTwin(op IntegerOp, dst, a, b []byte, mask int) {
	const low7, ones = 0x7f7f7f7f7f7f7f7f, 0x0101010101010101
	apply := func(x, y uint64) uint64 {
		x, y = ((x&low7+low7)|x)>>7&ones, ((y&low7+low7)|y)>>7&ones
		switch op {
		case Both:
			return x & y
		case Either:
			return x | y
		}
		return x ^ y
	}
	i, y := 0, uint64(b[0])*ones
	for ; i+8 <= len(dst); i += 8 {
		if mask != 0 {
			y = binary.NativeEndian.Uint64(b[i:])
		}
		binary.NativeEndian.PutUint64(dst[i:], apply(binary.NativeEndian.Uint64(a[i:]), y))
	}
	for ; i < len(dst); i++ {
		dst[i] = byte(apply(uint64(a[i]), uint64(b[i&mask])))
	}
}

// FoldIntegers joins the elements of x, of which there is at least one, by Plus, Least or Greatest.
func FoldIntegers[T Integer](op IntegerOp, x []T) T {
	size := int(unsafe.Sizeof(T(0)))
	words := len(x) * size / 4 &^ 31
	if words == 0 || size == 1 || size == 4 && op == Plus || !onAMD64() {
		return foldTwin(op, x[0], x[1:])
	}
	var folded [2]uint64
	switch from := first[uint32](x); {
	case op == Plus:
		sumInt64Asm(&folded, from, words)
	case op == Least && size == 4:
		minInt32Asm(&folded, from, words)
	case op == Least:
		minInt64Asm(&folded, from, words)
	case size == 4:
		maxInt32Asm(&folded, from, words)
	default:
		maxInt64Asm(&folded, from, words)
	}
	lanes := unsafe.Slice(first[T](folded[:]), 16/size)
	return foldTwin(op, foldTwin(op, lanes[0], lanes[1:]), x[words*4/size:])
}

func foldTwin[T Integer](op IntegerOp, result T, x []T) T {
	switch op {
	case Least:
		for _, v := range x {
			result = min(result, v)
		}
	case Greatest:
		for _, v := range x {
			result = max(result, v)
		}
	default:
		for _, v := range x {
			result += v
		}
	}
	return result
}
