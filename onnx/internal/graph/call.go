package graph

import (
	"fmt"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
)

// A Kernel computes the outputs of a node. It must not write to its inputs.
type Kernel func(c *Call)

// A Call is one run of a node. Its scope is a region, so temporaries need no release. An operation
// that fails passes its error on, and setting an output to its result stops the run.
type Call struct {
	ebb.Scope
	// In has nil for an input that is left out.
	In []*Value

	out   []*Value
	slots []int // nil at load, when every output is wanted
	run   *run
}

// Need stops the run with an [ebb.ErrShape] unless the inputs are as they must be.
func (c *Call) Need(ok bool, format string, args ...any) {
	if !ok {
		c.Stop(ebb.ErrShape, format, args...)
	}
}

// Stop ends the run with an error of a kind, such as [ebb.ErrIndex].
func (c *Call) Stop(kind error, format string, args ...any) {
	check(fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...)))
}

// Check stops the run if there is an error.
func (c *Call) Check(err error) { check(err) }

// Has reports whether an input is given.
func (c *Call) Has(i int) bool { return i < len(c.In) && c.In[i] != nil }

// Value returns an input that must be given, and must be of a kind.
func (c *Call) Value(i int, kind Kind) *Value {
	if !c.Has(i) {
		c.Stop(ebb.ErrShape, "its input %d is missing", i)
	} else if c.In[i].Kind != kind {
		c.Stop(ebb.ErrDType, "its input %d is %v, not %v", i, c.In[i].Kind, kind)
	}
	return c.In[i]
}

// Tensor returns an input in the [Carrier] of its type.
func (c *Call) Tensor(i int) ebb.Tensor { return c.TensorOf(c.Value(i, Tensor)) }

// Optional is [Call.Tensor], or the zero Tensor if the input is left out.
func (c *Call) Optional(i int) ebb.Tensor {
	if !c.Has(i) {
		return ebb.Tensor{}
	}
	return c.Tensor(i)
}

// TensorOf is [Call.Tensor] for any value.
func (c *Call) TensorOf(v *Value) ebb.Tensor {
	if v.Kind != Tensor {
		c.Stop(ebb.ErrDType, "it is given %v in place of a tensor", v.Kind)
	}
	return c.checked(v.materialize(c.run.scope))
}

// checked stops the run if t has failed.
func (c *Call) checked(t ebb.Tensor) ebb.Tensor {
	if t.DType() == 0 {
		check(t.Err())
	}
	return t
}

// Type returns that of an input's elements.
func (c *Call) Type(i int) Type { return c.Value(i, Tensor).Type }

// Shape returns that of an input, as a list that the caller may change.
func (c *Call) Shape(i int) []int { return append([]int{}, c.Value(i, Tensor).Shape()...) }

// Rank returns the number of an input's axes.
func (c *Call) Rank(i int) int { return c.Value(i, Tensor).Rank() }

// Axis returns the axis that a number, which may count from the end, stands for among rank axes.
func (c *Call) Axis(axis, rank int) int {
	if axis < -rank || axis >= rank {
		c.Stop(ebb.ErrShape, "there is no axis %d among %d", axis, rank)
	}
	return (axis + rank) % rank
}

// Ints returns the elements of an input, as a list that the caller may change. It runs the operations
// that they wait for, so it is for shapes, axes and the like. It returns nil if the input is left out.
func (c *Call) Ints(i int) []int {
	if !c.Has(i) {
		return nil
	}
	return ToInts(c.Int64sOf(c.Value(i, Tensor)))
}

// Int returns the only element of an input.
func (c *Call) Int(i int) int { return only(c, i, c.Ints(i)) }

// Floats is [Call.Ints] for numbers of any type. The caller must not change the list.
func (c *Call) Floats(i int) []float64 {
	if !c.Has(i) {
		return nil
	}
	if known := c.In[i].floats; known != nil {
		return known
	}
	list, err := read[float64](c.Scope, c.Tensor(i), ebb.Float64)
	check(err)
	return list
}

// Float returns the only element of an input.
func (c *Call) Float(i int) float64 { return only(c, i, c.Floats(i)) }

func only[T any](c *Call, i int, list []T) T {
	if c.Value(i, Tensor); len(list) != 1 {
		c.Stop(ebb.ErrShape, "its input %d has %d elements, not 1", i, len(list))
	}
	return list[0]
}

// Int64sOf returns the elements of any tensor as integers. The caller must not change the list.
func (c *Call) Int64sOf(v *Value) []int64 {
	if v.isHost {
		return v.ints
	}
	list, err := read[int64](c.Scope, c.TensorOf(v), ebb.Int64)
	check(err)
	return list
}

// Read returns the elements of a tensor, which has T's type.
func Read[T ebb.Element](c *Call, t ebb.Tensor) []T {
	if !t.IsDense() {
		t = c.Contiguous(t) // so that the budget refuses a huge broadcast view, before Go's heap takes it
	}
	list, err := ebb.ToSlice[T](t)
	check(err)
	return list
}

// StringsOf returns the elements of a tensor of strings.
func (c *Call) StringsOf(v *Value) []string {
	if v.Type != onnxfile.String {
		c.Stop(ebb.ErrDType, "it is given %v in place of strings", v)
	}
	positions := c.Int64sOf(v)
	texts := make([]string, len(positions))
	for i, at := range positions {
		texts[i] = c.run.strings.at(at)
	}
	return texts
}

// NewStrings returns a tensor of strings.
func (c *Call) NewStrings(texts []string, shape ...int) *Value {
	positions := c.run.strings.tensor(c.Scope, texts, shape)
	c.run.strings.afford(c.Scope)
	return c.NewValue(onnxfile.String, positions)
}

// NewValue returns a value for a tensor that has the carrier of a type. The value must then be given
// to [Call.SetValue], [Call.Run] or [Call.Hold], alone or in a container.
func (c *Call) NewValue(t Type, elements ebb.Tensor) *Value {
	if dt := c.checked(elements).DType(); dt != Carrier(t) {
		c.Stop(ebb.ErrDType, "it gives %v in place of %v", dt, t)
	}
	return &Value{Type: t, tensor: c.checked(c.run.scope.Share(elements))}
}

// Wants reports whether anything uses an output.
func (c *Call) Wants(i int) bool { return i < len(c.out) && (c.slots == nil || c.slots[i] >= 0) }

// Outputs returns the number of the node's outputs, used or not.
func (c *Call) Outputs() int { return len(c.out) }

// Return sets the first output, which has the type of the first input.
func (c *Call) Return(t ebb.Tensor) { c.SetAs(0, c.Type(0), t) }

// Set sets an output whose type is the tensor's own.
func (c *Call) Set(i int, t ebb.Tensor) { c.SetAs(i, TypeOf(t.DType()), t) }

// SetAs sets an output to a tensor that has the carrier of a type.
func (c *Call) SetAs(i int, as Type, t ebb.Tensor) { c.SetValue(i, c.NewValue(as, t)) }

// SetValue sets an output. One that the node does not have is dropped.
func (c *Call) SetValue(i int, v *Value) {
	if c.Hold(v); i < len(c.out) {
		v, c.out[i] = c.out[i], v
	}
	c.Drop(v)
}
