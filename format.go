package ebb

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/queue"
)

// A tensor of more than printAll elements shows printEdge at each end of an axis.
const (
	printAll  = 1000
	printEdge = 3
)

// String returns the type, shape and elements, with the middle of a large tensor
// left out. It runs the operations that t waits for.
func (t Tensor) String() string { return t.text("") }

// Format prints as [Tensor.String] does, but applies a numeric verb such as %.2f
// to each element.
func (t Tensor) Format(f fmt.State, verb rune) {
	format := ""
	if verb != 'v' && verb != 's' {
		format = fmt.FormatString(f, verb)
	}
	_, _ = f.Write([]byte(t.text(format)))
}

func (t Tensor) text(format string) string {
	h, err := t.holdFor(false) // printing passes no value on
	p := printer{Array: h.Array, format: format}
	if err == nil {
		err = h.use(queue.Read, func(bytes []byte) {
			if p.memory = bytes; p.Len() > 0 {
				p.walk(0, 0, p.measure, func(string) {})
				p.walk(0, 0, p.write, func(s string) { p.out.WriteString(s) })
			}
		})
	}
	if err != nil {
		return "<" + err.Error() + ">"
	}
	head := op.Describe(p.DType, &p.Layout)
	switch {
	case p.Len() == 0:
		return head + " []"
	case p.Rank < 2:
		return head + " " + p.out.String()
	}
	return head + "\n" + p.out.String()
}

type printer struct {
	op.Array
	memory []byte
	format string
	width  int
	out    strings.Builder
}

func (p *printer) measure(offset int) {
	if p.Rank > 1 {
		p.width = max(p.width, len(p.element(offset)))
	}
}

func (p *printer) write(offset int) { fmt.Fprintf(&p.out, "%*s", p.width, p.element(offset)) }

// walk visits the elements that are shown, and the punctuation between them.
func (p *printer) walk(axis, offset int, element func(int), punctuation func(string)) {
	if axis == p.Rank {
		element(offset)
		return
	}
	gap := " "
	if inner := p.Rank - axis - 1; inner > 0 {
		gap = strings.Repeat("\n", min(inner, 2)) + strings.Repeat(" ", axis+1)
	}
	edge := printEdge
	if p.Rank-axis > 3 {
		edge = 1 // or the output would grow sixfold with each axis
	}
	punctuation("[")
	for i, size := 0, p.Shape[axis]; i < size; i++ {
		if i > 0 {
			punctuation(gap)
		}
		if i == edge && size > 2*edge && p.Len() > printAll {
			punctuation("..." + gap)
			i = size - edge
		}
		p.walk(axis+1, offset+i*p.Strides[axis], element, punctuation)
	}
	punctuation("]")
}

func (p *printer) element(offset int) string {
	bytes := p.memory[offset*p.DType.Size():]
	var value any
	switch p.DType {
	case op.Float32:
		value = first[float32](bytes)
	case op.Float64:
		value = first[float64](bytes)
	case op.Float16:
		value = first[F16](bytes).Float32()
	case op.BFloat16:
		value = first[BF16](bytes).Float32()
	case op.Int8:
		value = first[int8](bytes)
	case op.Uint8:
		value = bytes[0]
	case op.Int32:
		value = first[int32](bytes)
	case op.Int64:
		value = first[int64](bytes)
	default:
		return strconv.FormatBool(bytes[0] != 0)
	}
	if p.format != "" {
		return fmt.Sprintf(p.format, value)
	}
	if op.Floats.Has(p.DType) {
		return fmt.Sprintf("%.6g", value)
	}
	return fmt.Sprint(value)
}

func first[T Element](bytes []byte) T {
	var value [1]T
	copy(asBytes(value[:]), bytes)
	return value[0]
}
