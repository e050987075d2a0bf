// Package array describes values as NumPy's files and the Open Inference Protocol hold them: named
// arrays whose elements may be strings, or integers of a width that ebb lacks. The command and the
// server use it between those formats and a model.
package array

import (
	"io"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/tensorfile"
)

// A Type is that of an array's elements. It is named as an [ebb.DType] is, or is one of the constants.
type Type string

// The types that ebb lacks.
const (
	String Type = "string"
	Int16  Type = "int16"
	Uint16 Type = "uint16"
	Uint32 Type = "uint32"
	Uint64 Type = "uint64" // held as the Int64 with the same bits
)

var elements = func() map[Type]tensorfile.Element {
	m := map[Type]tensorfile.Element{Int16: tensorfile.Int16, Uint16: tensorfile.Uint16, Uint32: tensorfile.Uint32, Uint64: tensorfile.Native(ebb.Int64)}
	for _, dt := range []ebb.DType{ebb.Float16, ebb.BFloat16, ebb.Float32, ebb.Float64, ebb.Int8, ebb.Uint8, ebb.Int32, ebb.Int64, ebb.Bool} {
		m[TypeOf(dt)] = tensorfile.Native(dt)
	}
	return m
}()

// TypeOf returns the name of one of ebb's types, or "" for the zero DType.
func TypeOf(dt ebb.DType) Type {
	if dt == 0 {
		return ""
	}
	return Type(dt.String())
}

// Element says how the type is stored, and which tensors hold it. It is zero for strings.
func (t Type) Element() tensorfile.Element { return elements[t] }

// IsUnsigned reports whether the type has no negative values.
func (t Type) IsUnsigned() bool { return strings.HasPrefix(string(t), "uint") || t == TypeOf(ebb.Bool) }

// An Array has Strings if that is its type, and otherwise a Tensor.
type Array struct {
	Name    string
	Type    Type
	Shape   []int
	Tensor  ebb.Tensor
	Strings []string // in row-major order
}

// Of returns the array of a tensor, in the tensor's own type.
func Of(name string, t ebb.Tensor) Array {
	return Array{Name: name, Type: TypeOf(t.DType()), Shape: t.Shape(), Tensor: t}
}

// WriteNumbers writes the elements in little-endian order, each in the width of the array's type.
func (a Array) WriteNumbers(w io.Writer) error {
	if e := a.Type.Element(); e.Size < e.DType.Size() {
		w = &narrower{w: w, from: e.DType.Size(), to: e.Size}
	}
	_, err := a.Tensor.WriteTo(w)
	return err
}

// A narrower passes on the low bytes of each element.
type narrower struct {
	w            io.Writer
	from, to, at int
	kept         []byte
}

func (n *narrower) Write(p []byte) (int, error) {
	const chunk = 32 << 10
	for i, b := range p {
		if n.at < n.to {
			n.kept = append(n.kept, b)
		}
		if n.at = (n.at + 1) % n.from; len(n.kept) == chunk || i == len(p)-1 {
			if _, err := n.w.Write(n.kept); err != nil {
				return 0, err
			}
			n.kept = n.kept[:0]
		}
	}
	return len(p), nil
}
