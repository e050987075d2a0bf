package native

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
)

// String prints a port as in input_ids int64[batch 128].
func (p Port) String() string {
	if p.Shape == nil {
		return fmt.Sprintf("%s %v[...]", p.Name, p.DType)
	}
	sizes := make([]string, len(p.Shape))
	for axis, size := range p.Shape {
		if sizes[axis] = p.symbol(axis); sizes[axis] == "" {
			sizes[axis] = fmt.Sprint(size)
		}
	}
	return fmt.Sprintf("%s %v[%s]", p.Name, p.DType, strings.Join(sizes, " "))
}

func (p Port) symbol(axis int) string {
	if axis < len(p.Symbols) && p.Shape[axis] < 0 {
		return p.Symbols[axis]
	}
	return ""
}

// Names lists the ports' names for a message.
func Names(ports []Port) string {
	names := make([]string, len(ports))
	for i, p := range ports {
		names[i] = p.Name
	}
	return fmt.Sprintf("%q", names)
}

func (p Port) check(a *op.Array) error {
	kind, fits := op.ErrShape, p.Shape == nil || len(p.Shape) == a.Rank
	for axis, size := range p.Shape {
		fits = fits && (size < 0 || size == a.Shape[axis])
	}
	if a.DType != p.DType {
		kind, fits = op.ErrDType, false
	}
	if fits {
		return nil
	}
	return op.Errorf(kind, "the model takes %v, not %s", p, op.Describe(a.DType, &a.Layout))
}

// resolve checks the inputs, and appends the outputs up to the first whose shape
// does not follow from theirs.
func (p *Program) resolve(inputs []ebb.Tensor, outs []op.Array) ([]op.Array, error) {
	if len(inputs) != len(p.Inputs) {
		return nil, op.Errorf(op.ErrShape, "the model takes the inputs %s, and was given %d", Names(p.Inputs), len(inputs))
	}
	var buf [4]op.Array
	ins := buf[:0]
	for i, t := range inputs {
		a, err := Core.Describe(t)
		if err == nil {
			err = p.Inputs[i].check(&a)
		}
		if err != nil {
			return nil, err
		}
		ins = append(ins, a)
	}
	if p.Shapes != nil {
		found, err := p.Shapes(slices.Clone(ins))
		return append(outs, found...), err
	}
	for _, port := range p.Outputs {
		var buf [op.MaxRank]int
		shape := append(buf[:0], port.Shape...)
		for axis := range shape {
			if shape[axis] < 0 {
				shape[axis] = p.sizeOf(port.symbol(axis), ins)
			}
			if shape[axis] < 0 {
				return outs, nil
			}
		}
		if port.Shape == nil {
			return outs, nil
		}
		out := op.Array{DType: port.DType}
		if err := out.SetDense(shape...); err != nil {
			return nil, err
		}
		outs = append(outs, out)
	}
	return outs, nil
}

// sizeOf returns the size that the inputs agree to give a symbol, or -1. Exporters
// reuse names for sizes that may differ, so to disagree is no error.
func (p *Program) sizeOf(symbol string, ins []op.Array) int {
	size := -1
	for i, port := range p.Inputs {
		for axis := range port.Shape {
			if symbol == "" || port.symbol(axis) != symbol {
				continue
			}
			if size >= 0 && size != ins[i].Shape[axis] {
				return -1
			}
			size = ins[i].Shape[axis]
		}
	}
	return size
}
