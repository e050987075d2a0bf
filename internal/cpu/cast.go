package cpu

import (
	"math"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/op"
)

// The compute types.
type (
	float   = vec.Float
	integer = vec.Integer
	number  = vec.Number
)

type cast func(dst, src unsafe.Pointer, n int)

// casts converts blocks from a compute type to a compute type or Bool.
var casts = [op.NumDTypes][op.NumDTypes]cast{
	op.Float32: castsFrom[float32](),
	op.Float64: castsFrom[float64](),
	op.Int8:    castsFrom[int8](),
	op.Uint8:   castsFrom[uint8](),
	op.Int32:   castsFrom[int32](),
	op.Int64:   castsFrom[int64](),
}

func castsFrom[T number]() [op.NumDTypes]cast {
	return [op.NumDTypes]cast{
		op.Float32: castBlock[float32, T],
		op.Float64: castBlock[float64, T],
		op.Int8:    castBlock[int8, T],
		op.Uint8:   castBlock[uint8, T],
		op.Int32:   castBlock[int32, T],
		op.Int64:   castBlock[int64, T],
		op.Bool:    castToBool[T],
	}
}

func isFloat[T number]() bool { return T(1)/2 != 0 }

func isUnsigned[T number]() bool {
	var zero T
	return zero-1 > 0
}

func castBlock[To, From number](dst, src unsafe.Pointer, n int) {
	to, from := slice[To](dst, n), slice[From](src, n)
	switch {
	case isFloat[From]() == isFloat[To]() && unsafe.Sizeof(From(0)) == unsafe.Sizeof(To(0)):
		copy(to, slice[To](src, n))
	case isFloat[From]() && unsafe.Sizeof(From(0)) == 4 && unsafe.Sizeof(To(0)) == 1 && vec.TryTruncateToBytes(slice[uint8](dst, n), slice[float32](src, n)):
	case isFloat[From]() && !isFloat[To]() && unsafe.Sizeof(From(0)) == 4 && unsafe.Sizeof(To(0)) > 1 && vec.FitInt32(slice[float32](src, n)):
		if unsafe.Sizeof(To(0)) == 4 {
			vec.Truncate(slice[int32](dst, n), slice[float32](src, n))
			return
		}
		var narrow [256]int32
		for at := 0; at < n; at += len(narrow) {
			part := narrow[:min(len(narrow), n-at)]
			vec.Truncate(part, slice[float32](src, n)[at:])
			vec.WidenInt32(slice[int64](dst, n)[at:at+len(part)], part)
		}
	case isFloat[From]() && !isFloat[To]():
		for i, v := range from {
			to[i] = To(saturate(float64(v)))
		}
	case isFloat[From]() && unsafe.Sizeof(To(0)) > unsafe.Sizeof(From(0)):
		vec.ToFloat64(slice[float64](dst, n), slice[float32](src, n))
	case isFloat[From]() && unsafe.Sizeof(To(0)) < unsafe.Sizeof(From(0)):
		vec.FromFloat64(slice[float32](dst, n), slice[float64](src, n))
	case isFloat[To]() && unsafe.Sizeof(To(0)) == 4 && unsafe.Sizeof(From(0)) == 1:
		if !isUnsigned[From]() {
			vec.FromBytes(slice[float32](dst, n), slice[int8](src, n))
		} else {
			vec.FromBytes(slice[float32](dst, n), slice[uint8](src, n))
		}
	case isFloat[To]() && unsafe.Sizeof(To(0)) == 4 && unsafe.Sizeof(From(0)) == 4:
		vec.FromInt32(slice[float32](dst, n), slice[int32](src, n))
	case isFloat[To]() && unsafe.Sizeof(To(0)) == 4:
		vec.FromInt64(slice[float32](dst, n), slice[int64](src, n))
	case !isFloat[To]() && unsafe.Sizeof(To(0)) == 8 && unsafe.Sizeof(From(0)) == 4:
		vec.WidenInt32(slice[int64](dst, n), slice[int32](src, n))
	case !isFloat[To]() && unsafe.Sizeof(To(0)) == 8 && isUnsigned[From]():
		vec.WidenUint8(slice[int64](dst, n), slice[uint8](src, n))
	case unsafe.Sizeof(From(0)) == 8 && unsafe.Sizeof(To(0)) == 8:
		vec.Int64ToFloat64(slice[float64](dst, n), slice[int64](src, n))
	case unsafe.Sizeof(From(0)) == 8 && unsafe.Sizeof(To(0)) == 4:
		vec.NarrowInt64(slice[int32](dst, n), slice[int64](src, n))
	default:
		for i, v := range from {
			to[i] = To(v)
		}
	}
}

// zeros is a block of any type.
var zeros [blockLen]uint64

func castToBool[T number](dst, src unsafe.Pointer, n int) {
	vec.NotEqual(slice[bool](dst, n), slice[T](src, n), slice[T](unsafe.Pointer(&zeros), blockLen))
}

// saturate truncates v to the nearest int64, and NaN to 0. Go leaves both to
// the processor.
func saturate(v float64) int64 {
	switch {
	case v > -1<<63 && v < 1<<63:
		return int64(v)
	case v > 0:
		return math.MaxInt64
	case v < 0:
		return math.MinInt64
	}
	return 0
}
