package op

import (
	"fmt"
	"reflect"
	"unsafe"
)

// Args holds the arguments of an operation that are not tensors. They are one value of
// a type that the operation chooses, such as ConvArgs. Pack stores the value, and the
// method named after its type reads it: c.Args.Conv().Stride. A method panics if the
// value has another type. The zero Args holds nothing.
//
// The value lies in Args itself, so a call allocates nothing, and == compares its bits.
// Its type must therefore hold no pointer, slice or string, and fit in maxArgsBytes.
// Declare the type and its method beside the operation's shape rule.
type Args struct {
	kind  any // a nil pointer to the type of the value
	words [maxArgsBytes / 8]uint64
}

const maxArgsBytes = 96

// Pack returns the Args that hold a value.
func Pack[T any](value T) (a Args) {
	if unsafe.Sizeof(value) > maxArgsBytes {
		panic("op: the arguments are too large")
	}
	a.kind = (*T)(nil)
	*(*T)(unsafe.Pointer(&a.words)) = value
	return a
}

// unpack returns the value in a, which a shape rule may change.
func unpack[T any](a *Args) *T {
	_ = a.kind.(*T)
	return (*T)(unsafe.Pointer(&a.words))
}

// IsEmpty reports whether a holds nothing.
func (a *Args) IsEmpty() bool { return a.kind == nil }

// Hash returns the same number for equal Args.
func (a *Args) Hash() (hash uint64) {
	for _, word := range a.words[:4] {
		hash = hash*31 + word ^ word>>32
	}
	return hash
}

func (a Args) String() string {
	if a.IsEmpty() {
		return "{}"
	}
	return fmt.Sprintf("%+v", reflect.NewAt(reflect.TypeOf(a.kind).Elem(), unsafe.Pointer(&a.words)).Elem())
}

// Many operations take one number or one axis, and nothing else.
type (
	scalarArg float64
	axisArg   int
)

// Scalar returns the arguments of an operation that takes one number.
func Scalar(v float64) Args { return Pack(scalarArg(v)) }

// Scalar returns the number of an operation that takes one.
func (a *Args) Scalar() float64 { return float64(*unpack[scalarArg](a)) }

// SetScalar is a faster *a = Scalar(v), for Args that have held nothing else.
func (a *Args) SetScalar(v float64) {
	a.kind = (*scalarArg)(nil)
	*unpack[scalarArg](a) = scalarArg(v)
}

// Along returns the arguments of an operation that takes one axis.
func Along(axis int) Args { return Pack(axisArg(axis)) }

// Axis returns the axis of an operation that takes one. It is not negative once the
// shape rule has run.
func (a *Args) Axis() int { return int(*unpack[axisArg](a)) }

// resolveAxis makes the axis count from the start of so many, and returns it.
func (a *Args) resolveAxis(rank int) (int, error) {
	axis, err := ResolveAxis(a.Axis(), rank)
	*unpack[axisArg](a) = axisArg(axis)
	return axis, err
}
