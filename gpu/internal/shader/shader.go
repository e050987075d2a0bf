// Package shader holds the compute shaders. Each NAME.comp is compiled to NAME.spv, and described by a
// struct in NAME_gen.go that has a field for each of its constants and parameters.
//
// A shader reaches memory only through parameters of the types In and Out, and can write only through
// an Out. Go makes those from arrays, so the driver knows all that a dispatch may touch.
package shader

//go:generate go run ./gen

import (
	"encoding/binary"
	"math"

	"github.com/ebbml/ebb/internal/op"
)

// A Module is a compiled shader.
type Module struct {
	Name, Code   string
	Constants    int
	UsesMatrices bool
}

// MaxConstants is the most specialisation constants that a shader may have.
const MaxConstants = 32

// A Variant is a shader with values for its constants. The driver compiles each one that is used.
type Variant struct {
	Module    *Module
	Constants [MaxConstants]uint32
}

// A Program is a pointer to one of the generated structs.
type Program interface{ encode(l *Launch) }

// A Range is some addresses in a device's space.
type Range struct{ From, To uintptr }

// An Operand is memory that a command uses.
type Operand struct {
	Range
	Writes bool
}

// In is memory that a shader reads. The zero In is none.
type In struct{ span Range }

// Out is memory that a shader writes, and may read. The zero Out is none.
type Out struct{ span Range }

// Read returns an array from its first element to its last.
func Read(a *op.Array) In { return In{spanOf(a)} }

// Write is Read for an output.
func Write(a *op.Array) Out { return Out{spanOf(a)} }

func spanOf(a *op.Array) Range {
	return Range{uintptr(a.Data), uintptr(a.Data) + uintptr(a.Span()*a.DType.Size())}
}

// A Layout lets a shader find the offset of the element at a row-major position, with offsetOf.
type Layout struct {
	// The axes are the innermost first, and as few as give the same offsets.
	rank int
	axes [op.MaxRank]struct{ size, stride uint32 }
}

// LayoutOf returns the layout of an array.
func LayoutOf(a *op.Array) Layout { return Axes(a, 0, a.Rank) }

// Axes returns the layout of some neighbouring axes of an array, from one up to another.
func Axes(a *op.Array, from, to int) Layout { return Among(a, op.AxisSet(1<<to-1<<from)) }

// Among returns the layout of any of an array's axes.
func Among(a *op.Array, axes op.AxisSet) (l Layout) {
	for i := a.Rank - 1; i >= 0; i-- {
		size, stride := uint32(a.Shape[i]), uint32(a.Strides[i])
		switch last := &l.axes[max(l.rank-1, 0)]; {
		case !axes.Has(i) || size <= 1:
		case l.rank > 0 && stride == last.size*last.stride:
			last.size *= size
		default:
			l.axes[l.rank].size, l.axes[l.rank].stride = size, stride
			l.rank++
		}
	}
	return l
}

// Step returns the distance between all neighbouring elements, if they are evenly spaced.
func (l *Layout) Step() (step int, even bool) { return int(l.axes[0].stride), l.rank <= 1 }

// A Launch is a program in the form that the driver needs.
type Launch struct {
	Variant
	// Params are in GLSL's scalar layout, and their length is a multiple of 16.
	Params []byte
	// The address of each operand belongs in Params, at the offset that is its slot.
	Operands []Operand
	Slots    []int

	constants int
	tail      []byte // the axes of the layouts, which follow the parameters
	links     []int  // the offsets in Params of the references to those
	tailAt    int
}

// Encode replaces the contents of l.
func (l *Launch) Encode(p Program) {
	*l = Launch{Params: l.Params[:0], Operands: l.Operands[:0], Slots: l.Slots[:0], tail: l.tail[:0], links: l.links[:0]}
	p.encode(l)
	l.align(8)
	l.tailAt, l.Params = len(l.Params), append(l.Params, l.tail...)
	l.align(16)
}

// Relocate completes Params for the address that a shader will find them at.
func (l *Launch) Relocate(address uint64) {
	for _, at := range l.links {
		binary.LittleEndian.PutUint64(l.Params[at:], binary.LittleEndian.Uint64(l.Params[at:])+address+uint64(l.tailAt))
	}
}

func (l *Launch) align(to int) { l.Params = append(l.Params, make([]byte, -len(l.Params)&(to-1))...) }

func (l *Launch) constant(value uint32) {
	l.Constants[l.constants] = value
	l.constants++
}

func bit(b bool) uint32 {
	if b {
		return 1
	}
	return 0
}

func (l *Launch) put32(v uint32) { l.Params = binary.LittleEndian.AppendUint32(l.Params, v) }

func (l *Launch) put64(v uint64) {
	l.align(8)
	l.Params = binary.LittleEndian.AppendUint64(l.Params, v)
}

func (l *Launch) putFloat(v float32) { l.put32(math.Float32bits(v)) }

func (l *Launch) putOperand(r Range, writes bool) {
	if l.put64(0); r.From < r.To {
		l.Operands, l.Slots = append(l.Operands, Operand{r, writes}), append(l.Slots, len(l.Params)-8)
	}
}

// putLayout writes the Layout of memory.glsl.
func (l *Launch) putLayout(v *Layout) {
	l.put64(uint64(len(l.tail)))
	l.links = append(l.links, len(l.Params)-8)
	inner := max(v.rank-1, 0)
	l.put32(uint32(inner))
	l.put32(v.axes[inner].stride)
	for _, axis := range v.axes[:inner] {
		l.tail = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(l.tail, axis.size), axis.stride)
	}
}
