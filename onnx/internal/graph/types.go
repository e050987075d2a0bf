package graph

import (
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/internal/op"
)

// A Type is one of ONNX's element types.
type Type = onnxfile.Type

// A type that ebb lacks is held in a wider one, its carrier, with the same values. There are two
// exceptions. A uint64 is held as the int64 with the same bits, and a string as its position in
// the run's table, where equal strings have equal positions.
var carriers = [...]ebb.DType{
	onnxfile.Float32: ebb.Float32, onnxfile.Float64: ebb.Float64, onnxfile.Float16: ebb.Float16, onnxfile.BFloat16: ebb.BFloat16,
	onnxfile.Int2: ebb.Int8, onnxfile.Int4: ebb.Int8, onnxfile.Int8: ebb.Int8,
	onnxfile.Uint2: ebb.Uint8, onnxfile.Uint4: ebb.Uint8, onnxfile.Uint8: ebb.Uint8,
	onnxfile.Int16: ebb.Int32, onnxfile.Uint16: ebb.Int32, onnxfile.Int32: ebb.Int32,
	onnxfile.Uint32: ebb.Int64, onnxfile.Uint64: ebb.Int64, onnxfile.Int64: ebb.Int64,
	onnxfile.Bool: ebb.Bool, onnxfile.String: ebb.Int64,
	onnxfile.Float8E4M3FN: ebb.Float32, onnxfile.Float8E4M3FNUZ: ebb.Float32, onnxfile.Float8E5M2: ebb.Float32,
	onnxfile.Float8E5M2FNUZ: ebb.Float32, onnxfile.Float8E8M0: ebb.Float32,
	onnxfile.Float6E2M3: ebb.Float32, onnxfile.Float6E3M2: ebb.Float32, onnxfile.Float4E2M1: ebb.Float32,
}

var natives = [op.NumDTypes]Type{
	ebb.Float32: onnxfile.Float32, ebb.Float64: onnxfile.Float64, ebb.Float16: onnxfile.Float16, ebb.BFloat16: onnxfile.BFloat16,
	ebb.Int8: onnxfile.Int8, ebb.Uint8: onnxfile.Uint8, ebb.Int32: onnxfile.Int32, ebb.Int64: onnxfile.Int64, ebb.Bool: onnxfile.Bool,
}

// Carrier returns the type of the tensors that hold t, or 0 if ebb cannot hold it.
func Carrier(t Type) ebb.DType {
	if uint64(t) >= uint64(len(carriers)) {
		return 0
	}
	return carriers[t]
}

// TypeOf returns ONNX's name for one of ebb's types.
func TypeOf(dt ebb.DType) Type { return natives[dt] }

// IsSigned reports whether t is a signed integer type.
func IsSigned(t Type) bool {
	return t == onnxfile.Int2 || t == onnxfile.Int4 || t == onnxfile.Int8 || t == onnxfile.Int16 || t == onnxfile.Int32 || t == onnxfile.Int64
}

// IsInteger reports whether t is an integer type of any width.
func IsInteger(t Type) bool {
	return Carrier(t) != 0 && !Carrier(t).IsFloat() && t != onnxfile.Bool && t != onnxfile.String
}

// Range returns the least and the greatest value of an integer type.
func Range(t Type) (low, high float64) {
	if IsSigned(t) {
		return -math.Ldexp(1, t.Bits()-1), math.Ldexp(1, t.Bits()-1) - 1
	}
	return 0, math.Ldexp(1, t.Bits()) - 1
}

var minifloats = map[Type]struct{ mantissa, bias int }{
	onnxfile.Float8E4M3FN: {3, 7}, onnxfile.Float8E4M3FNUZ: {3, 8}, onnxfile.Float8E5M2: {2, 15}, onnxfile.Float8E5M2FNUZ: {2, 16},
	onnxfile.Float8E8M0: {0, 127}, onnxfile.Float6E2M3: {3, 1}, onnxfile.Float6E3M2: {2, 3}, onnxfile.Float4E2M1: {1, 1},
}

// IsMinifloat reports whether t is a float of 8 bits or fewer.
func IsMinifloat(t Type) bool { _, is := minifloats[t]; return is }

// Minifloat returns the value that a code of such a type stands for.
func Minifloat(t Type, code uint8) float32 {
	format, signBit := minifloats[t], uint8(1)<<(t.Bits()-1)
	magnitude := code &^ signBit
	exponent, fraction := int(magnitude>>format.mantissa), float64(magnitude&(1<<format.mantissa-1))
	var v float64
	switch {
	case t == onnxfile.Float8E8M0 && code < 255:
		return float32(math.Ldexp(1, int(code)-format.bias))
	case t == onnxfile.Float8E8M0, t == onnxfile.Float8E4M3FN && magnitude == 127, t == onnxfile.Float8E5M2 && magnitude > 124,
		(t == onnxfile.Float8E4M3FNUZ || t == onnxfile.Float8E5M2FNUZ) && code == signBit:
		v = math.NaN()
	case t == onnxfile.Float8E5M2 && magnitude == 124:
		v = math.Inf(1)
	case exponent == 0:
		v = math.Ldexp(fraction, 1-format.bias-format.mantissa)
	default:
		v = math.Ldexp(fraction+float64(int(1)<<format.mantissa), exponent-format.bias-format.mantissa)
	}
	if code&signBit != 0 {
		v = -v
	}
	return float32(v)
}
