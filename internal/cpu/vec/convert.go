package vec

import (
	"math"
	"slices"
	"unsafe"

	"github.com/ebbml/ebb/internal/half"
)

// FromFloat16 widens float16 bits.
func FromFloat16(dst []float32, x []uint16) {
	x = x[:len(dst)]
	done := eights(len(dst))
	if done > 0 {
		fromFloat16Asm(&dst[0], &x[0], done)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = half.FromFloat16(x[i])
	}
}

// ToFloat16 rounds to the nearest float16, ties to even.
func ToFloat16(dst []uint16, x []float32) {
	x = x[:len(dst)]
	done := eights(len(dst))
	if done > 0 {
		toFloat16Asm(&dst[0], &x[0], done)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = half.ToFloat16(x[i])
	}
}

// FromBFloat16 widens bfloat16 bits.
func FromBFloat16(dst []float32, x []uint16) {
	x = x[:len(dst)]
	done := eights(len(dst))
	if done > 0 {
		fromBFloat16Asm(&dst[0], &x[0], done)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = half.FromBFloat16(x[i])
	}
}

// ToBFloat16 rounds to the nearest bfloat16, ties to even.
func ToBFloat16(dst []uint16, x []float32) {
	x = x[:len(dst)]
	done := eights(len(dst))
	if done > 0 {
		toBFloat16Asm(&dst[0], &x[0], done)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = half.ToBFloat16(x[i])
	}
}

// ToFloat64 widens x.
func ToFloat64(dst []float64, x []float32) {
	x = x[:len(dst)]
	done := eights(len(dst))
	if done > 0 {
		toFloat64Asm(&dst[0], &x[0], done)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = float64(x[i])
	}
}

// FromFloat64 rounds to the nearest float32, ties to even.
func FromFloat64(dst []float32, x []float64) {
	x = x[:len(dst)]
	done := eights(len(dst))
	if done > 0 {
		fromFloat64Asm(&dst[0], &x[0], done)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = float32(x[i])
	}
}

// FitInt32 reports whether Truncate can take x. It may say no if x holds -2³¹.
func FitInt32(x []float32) bool {
	done := len(x) &^ 31 * bit(onAMD64())
	if done > 0 {
		// Magnitudes sort as their bits do, and NaN comes last.
		var folded [2]uint64
		maxMagnitudeAsm(&folded, first[uint32](x), done)
		if slices.Max(unsafe.Slice(first[uint32](folded[:]), 4)) >= math.Float32bits(1<<31) {
			return false
		}
	}
	return done == len(x) || Min(x[done:]) >= -1<<31 && Max(x[done:]) < 1<<31
}

// Truncate rounds x toward 0. The results must fit.
func Truncate(dst []int32, x []float32) {
	x = x[:len(dst)]
	done := eights(len(dst))
	if done > 0 {
		truncateAsm(&dst[0], &x[0], done)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = int32(x[i])
	}
}

// FromBytes converts signed or unsigned bytes.
func FromBytes[T int8 | uint8](dst []float32, x []T) {
	x = x[:len(dst)]
	done := eights(len(dst))
	if signed := ^T(0) < 0; done > 0 && signed {
		fromInt8Asm(&dst[0], (*int8)(unsafe.Pointer(&x[0])), done)
	} else if done > 0 {
		fromUint8Asm(&dst[0], (*uint8)(unsafe.Pointer(&x[0])), done)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = float32(x[i])
	}
}

// TruncateToBytes keeps the low byte of what Truncate gives.
func TruncateToBytes(dst []uint8, x []float32) {
	x = x[:len(dst)]
	done := eights(len(dst))
	if done > 0 {
		truncateToBytesAsm(&dst[0], &x[0], done)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = uint8(int32(x[i]))
	}
}

// TryTruncateToBytes is TruncateToBytes where FitInt32 holds, which it reports. It may write to dst even if not.
func TryTruncateToBytes(dst []uint8, x []float32) bool {
	done := len(dst) &^ 15 * bit(wide())
	if x = x[:len(dst)]; done > 0 && checkedBytesAVX512Asm(&dst[0], &x[0], done) != 0 || !FitInt32(x[done:]) {
		return false
	}
	TruncateToBytes(dst[done:], x[done:])
	return true
}

// Accumulate adds x to dst.
func Accumulate(dst []float64, x []float32) {
	x = x[:len(dst)]
	done := eights(len(dst))
	if done > 0 {
		accumulateAsm(&dst[0], &x[0], done)
	}
	for i := done; i < len(dst); i++ {
		dst[i] += float64(x[i])
	}
}

// AccumulateSquares adds the squares of x, which are exact, to dst.
func AccumulateSquares(dst []float64, x []float32) {
	x = x[:len(dst)]
	done := eights(len(dst))
	if done > 0 {
		accumulateSquaresAsm(&dst[0], &x[0], done)
	}
	for i := done; i < len(dst); i++ {
		dst[i] += float64(x[i]) * float64(x[i])
	}
}

// MultiplyBy multiplies dst by x.
func MultiplyBy(dst []float64, x []float32) {
	x = x[:len(dst)]
	done := eightsOnAMD64(len(dst))
	if done > 0 {
		multiplyByAsm(&dst[0], &x[0], done)
	}
	for i := done; i < len(dst); i++ {
		dst[i] *= float64(x[i])
	}
}

// FromInt32 rounds to the nearest float32.
func FromInt32(dst []float32, x []int32) {
	x = x[:len(dst)]
	done := eightsOnAMD64(len(dst))
	if done > 0 {
		fromInt32Asm(&dst[0], &x[0], done)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = float32(x[i])
	}
}

// FromInt64 rounds to the nearest float32.
func FromInt64(dst []float32, x []int64) {
	x = x[:len(dst)]
	done := eights(len(dst)) * bit(wide())
	if done > 0 {
		fromInt64Asm(&dst[0], &x[0], done)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = float32(x[i])
	}
}

// WidenInt32 converts x.
func WidenInt32(dst []int64, x []int32) {
	x = x[:len(dst)]
	done := eightsOnAMD64(len(dst))
	if done > 0 {
		widenInt32Asm(&dst[0], &x[0], done)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = int64(x[i])
	}
}

// WidenUint8 converts x.
func WidenUint8(dst []int64, x []uint8) {
	x = x[:len(dst)]
	done := eightsOnAMD64(len(dst))
	if done > 0 {
		widenUint8Asm(&dst[0], &x[0], done)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = int64(x[i])
	}
}

// NarrowInt64 keeps the low 32 bits.
func NarrowInt64(dst []int32, x []int64) {
	x = x[:len(dst)]
	done := eightsOnAMD64(len(dst))
	if done > 0 {
		narrowInt64Asm(&dst[0], &x[0], done)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = int32(x[i])
	}
}

// Int64ToFloat64 rounds to the nearest float64.
func Int64ToFloat64(dst []float64, x []int64) {
	x = x[:len(dst)]
	done := eights(len(dst)) * bit(wide())
	if done > 0 {
		int64ToFloat64Asm(&dst[0], &x[0], done)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = float64(x[i])
	}
}
