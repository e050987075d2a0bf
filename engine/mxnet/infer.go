package mxnet

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
)

// describePorts sorts the variables, and finds the types and what is known of the shapes.
func (m *model) describePorts(g *graph) error {
	m.labels = map[string]op.DType{}
	var untyped []string
	isLabel := g.labels()
	for _, name := range m.variables {
		switch _, saved := m.parameters[name]; {
		case saved:
		case !slices.Contains(m.arguments, name):
			return fmt.Errorf("the running statistic %q has no value", name)
		case isLabel[name]:
			m.labels[name] = 0
		default:
			m.Inputs = append(m.Inputs, native.Port{Name: name})
			if !g.declaresType(name) {
				untyped = append(untyped, name)
			}
		}
	}
	err := m.inferTypes(untyped, op.Float32)
	if err != nil && m.inferTypes(untyped, op.Float16) != nil && m.inferTypes(untyped, op.Float64) != nil {
		return err
	}
	arguments, outputs, err := m.inferShapes(nil)
	if err != nil {
		return err
	}
	for i, port := range m.Inputs {
		m.Inputs[i].Shape = arguments[slices.Index(m.arguments, port.Name)]
	}
	for i := range m.Outputs {
		m.Outputs[i].Shape = outputs[i]
	}
	return nil
}

// inferTypes sets the types of the ports and labels, if the untyped inputs can be of the given one.
func (m *model) inferTypes(untyped []string, guess op.DType) (err error) {
	names := slices.Clone(untyped)
	flags := slices.Repeat([]int32{int32(slices.Index(dtypes, guess))}, len(names))
	for name, p := range m.parameters {
		names, flags = append(names, name), append(flags, int32(slices.Index(dtypes, p.DType)))
	}
	var arguments, outputs, statistics list[int32]
	var complete int32
	if err := check(mx.inferTypes.Call(m.symbol, uintptr(len(names)),
		uintptr(unsafe.Pointer(unsafe.SliceData(cStrings(names...)))), uintptr(unsafe.Pointer(unsafe.SliceData(flags))),
		uintptr(unsafe.Pointer(&arguments.count)), uintptr(unsafe.Pointer(&arguments.first)),
		uintptr(unsafe.Pointer(&outputs.count)), uintptr(unsafe.Pointer(&outputs.first)),
		uintptr(unsafe.Pointer(&statistics.count)), uintptr(unsafe.Pointer(&statistics.first)), uintptr(unsafe.Pointer(&complete)))); err != nil {
		return err
	}
	typeOf := func(name string, flag int32) op.DType {
		dtype, lacking := dtypeOf(flag)
		if lacking != nil {
			err = fmt.Errorf("%q: %w", name, lacking)
		}
		return dtype
	}
	for i, port := range m.Inputs {
		m.Inputs[i].DType = typeOf(port.Name, arguments.all()[slices.Index(m.arguments, port.Name)])
	}
	for name := range m.labels {
		m.labels[name] = typeOf(name, arguments.all()[slices.Index(m.arguments, name)])
	}
	for i, port := range m.Outputs {
		m.Outputs[i].DType = typeOf(port.Name, outputs.all()[i])
	}
	return err
}

// A shapeList is an array of shapes that MXNet lends until the thread's next call.
type shapeList struct {
	ranks list[int32]
	dims  **int32
}

// inferShapes returns what follows from the parameters and any inputs, in the form of a Port's Shape.
func (m *model) inferShapes(ins []op.Array) (arguments, outputs [][]int, err error) {
	var names []string
	var dims []int32
	starts := []uint32{0}
	give := func(name string, a op.Array) {
		for _, size := range a.Dims() {
			dims = append(dims, int32(size))
		}
		names, starts = append(names, name), append(starts, uint32(len(dims)))
	}
	for i := range ins {
		give(m.Inputs[i].Name, ins[i])
	}
	for name, p := range m.parameters {
		give(name, p.Array)
	}
	var lists [3]shapeList
	var complete int32
	err = check(mx.inferShapes.Call(m.symbol, uintptr(len(names)), uintptr(unsafe.Pointer(unsafe.SliceData(cStrings(names...)))),
		uintptr(unsafe.Pointer(&starts[0])), uintptr(unsafe.Pointer(unsafe.SliceData(dims))),
		uintptr(unsafe.Pointer(&lists[0].ranks.count)), uintptr(unsafe.Pointer(&lists[0].ranks.first)), uintptr(unsafe.Pointer(&lists[0].dims)),
		uintptr(unsafe.Pointer(&lists[1].ranks.count)), uintptr(unsafe.Pointer(&lists[1].ranks.first)), uintptr(unsafe.Pointer(&lists[1].dims)),
		uintptr(unsafe.Pointer(&lists[2].ranks.count)), uintptr(unsafe.Pointer(&lists[2].ranks.first)), uintptr(unsafe.Pointer(&lists[2].dims)),
		uintptr(unsafe.Pointer(&complete))))
	if err != nil {
		return nil, nil, err
	}
	return lists[0].shapes(m.numPy), lists[1].shapes(m.numPy), nil
}

func (l *shapeList) shapes(numPy bool) [][]int {
	shapes := make([][]int, l.ranks.count)
	for i, rank := range l.ranks.all() {
		if rank < 0 || rank == 0 && !numPy {
			continue
		}
		shapes[i] = widen(unsafe.Slice(unsafe.Slice(l.dims, len(shapes))[i], rank))
		for axis, size := range shapes[i] {
			if size == 0 && !numPy {
				shapes[i][axis] = -1
			}
		}
	}
	return shapes
}

// A plan holds the arrays, with no Data, that follow from the shapes of some inputs.
type plan struct {
	ins    []op.Array
	outs   []op.Array // nil if their shapes depend on values
	labels map[string]op.Array
}

func (m *model) shapes(ins []op.Array) ([]op.Array, error) {
	p, err := m.plan(ins)
	if p == nil {
		return nil, err
	}
	return p.outs, nil
}

// plan returns nil once the model is freed, which the attempt to run it then reports.
func (m *model) plan(ins []op.Array) (*plan, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.symbol == 0 || m.last != nil && slices.EqualFunc(ins, m.last.ins, func(a, b op.Array) bool { return a.SameShape(&b.Layout) }) {
		return m.last, nil
	}
	p := &plan{labels: map[string]op.Array{}}
	var given []string
	for i, in := range ins {
		given = append(given, m.Inputs[i].Name+" "+op.Describe(in.DType, &in.Layout))
		if in.Len() == 0 || !fits(&in) || in.Rank == 0 && !m.numPy {
			return nil, op.Errorf(op.ErrShape, "MXNet takes no input that is empty, a scalar, or of 2³¹ elements, as %s is", given[i])
		}
		p.ins = append(p.ins, op.Array{Layout: in.Layout})
	}
	defer m.enter()()
	arguments, outputs, err := m.inferShapes(ins)
	if err != nil {
		return nil, op.Errorf(op.ErrShape, "the model cannot take %q: %v", given, err)
	}
	for name, dtype := range m.labels {
		label := op.Array{DType: dtype}
		if shape := arguments[slices.Index(m.arguments, name)]; shape == nil || label.SetDense(shape...) != nil || label.Len() == 0 {
			return nil, op.Errorf(op.ErrShape, "the shape of the label %q does not follow from %q", name, given)
		}
		p.labels[name] = label
	}
	for i, shape := range outputs {
		out := op.Array{DType: m.Outputs[i].DType}
		if shape == nil || out.SetDense(shape...) != nil || out.Len() == 0 {
			p.outs = nil
			break
		}
		p.outs = append(p.outs, out)
	}
	m.last = p
	return p, nil
}
