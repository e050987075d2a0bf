package onnxfile

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// A Type is that of a tensor's elements, numbered as in TensorProto.DataType.
type Type int32

// The element types.
const (
	Float32 Type = iota + 1
	Uint8
	Int8
	Uint16
	Int16
	Int32
	Int64
	String
	Bool
	Float16
	Float64
	Uint32
	Uint64
	Complex64
	Complex128
	BFloat16
	Float8E4M3FN
	Float8E4M3FNUZ
	Float8E5M2
	Float8E5M2FNUZ
	Uint4
	Int4
	Float4E2M1
	Float8E8M0
	Uint2
	Int2
	Float6E2M3
	Float6E3M2
)

var types = [...]struct {
	name string
	bits int
}{
	Float32: {"float32", 32}, Float64: {"float64", 64}, Float16: {"float16", 16}, BFloat16: {"bfloat16", 16},
	Int2: {"int2", 2}, Int4: {"int4", 4}, Int8: {"int8", 8}, Int16: {"int16", 16}, Int32: {"int32", 32}, Int64: {"int64", 64},
	Uint2: {"uint2", 2}, Uint4: {"uint4", 4}, Uint8: {"uint8", 8}, Uint16: {"uint16", 16}, Uint32: {"uint32", 32}, Uint64: {"uint64", 64},
	Bool: {"bool", 8}, String: {"string", 0}, Complex64: {"complex64", 64}, Complex128: {"complex128", 128},
	Float8E4M3FN: {"float8e4m3fn", 8}, Float8E4M3FNUZ: {"float8e4m3fnuz", 8}, Float8E5M2: {"float8e5m2", 8}, Float8E5M2FNUZ: {"float8e5m2fnuz", 8},
	Float8E8M0: {"float8e8m0", 8}, Float6E2M3: {"float6e2m3", 6}, Float6E3M2: {"float6e3m2", 6}, Float4E2M1: {"float4e2m1", 4},
}

func (t Type) known() bool { return t > 0 && int(t) < len(types) }

// Bits returns the width of an element in a file, or 0 for strings and unknown types.
func (t Type) Bits() int {
	if !t.known() {
		return 0
	}
	return types[t].bits
}

func (t Type) String() string {
	if !t.known() {
		return "type " + strconv.Itoa(int(t))
	}
	return types[t].name
}

// A Kind is what sort of thing a value is.
type Kind uint8

// The kinds. OtherKind stands for sparse tensors and opaque values.
const (
	OtherKind Kind = iota
	TensorKind
	SequenceKind
	MapKind
	OptionalKind
)

// A ValueType is a TypeProto.
type ValueType struct {
	Kind    Kind
	Element Type // of a tensor, or of a map's keys
	// Shape has -1 where a size varies, and is nil if the number of axes does.
	Shape []int
	Item  *ValueType // what a sequence, a map or an optional holds
}

func (t *ValueType) String() string {
	switch {
	case t == nil:
		return "any value"
	case t.Kind == SequenceKind:
		return fmt.Sprintf("sequence of %v", t.Item)
	case t.Kind == MapKind:
		return fmt.Sprintf("map from %v to %v", t.Element, t.Item)
	case t.Kind == OptionalKind:
		return fmt.Sprintf("optional %v", t.Item)
	case t.Kind == OtherKind:
		return "a sparse or opaque value"
	case t.Shape == nil:
		return t.Element.String()
	}
	return t.Element.String() + strings.ReplaceAll(fmt.Sprint(t.Shape), "-1", "?")
}

func (d *decoder) valueType(message field) (t *ValueType) {
	kinds := [...]Kind{1: TensorKind, 4: SequenceKind, 5: MapKind, 9: OptionalKind}
	const denotation = 6
	for outer := range d.fields(message) {
		if outer.number == denotation || int(outer.number) >= len(kinds) {
			continue
		}
		t = &ValueType{Kind: kinds[outer.number]}
		hasElement := t.Kind == TensorKind || t.Kind == MapKind
		for f := range d.fields(outer) {
			switch {
			case t.Kind == OtherKind:
			case f.number == 1 && hasElement:
				t.Element = Type(d.integer(f))
			case f.number == 2 && t.Kind == TensorKind:
				t.Shape = d.shape(f)
			case f.number == 1, f.number == 2 && t.Kind == MapKind:
				t.Item = d.valueType(f)
			}
		}
	}
	return t
}

func (d *decoder) shape(message field) []int {
	shape := []int{}
	for dim := range d.fields(message) {
		size := int64(-1)
		for f := range d.fields(dim) {
			if f.number == 1 {
				size = min(max(d.integer(f), -1), math.MaxInt)
			}
		}
		shape = append(shape, int(size))
	}
	return shape
}
