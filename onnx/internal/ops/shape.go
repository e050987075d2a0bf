package ops

import (
	"math"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/device"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// These ask for a shape or give the same elements another. The rules that work out the new shape
// serve both the kernels and the shortcuts.
var shapeOps = table{
	"Shape":     viaShortcut(shapeOf),
	"Size":      viaShortcut(sizeOf),
	"Reshape":   reshaping(reshapeRule),
	"Squeeze":   reshaping(squeezeRule),
	"Unsqueeze": reshaping(unsqueezeRule),
	"Flatten":   reshaping(flattenRule),
	"Transpose": buildTranspose,
	"Expand":    plain(expand),
	"Concat":    buildConcat,
	"Slice":     buildSlice,
	"Gather":    buildGather,
}

func viaShortcut(build func(*graph.Node) shortcut) graph.Builder {
	return func(n *graph.Node) graph.Kernel {
		f := build(n)
		n.Shortcut = f
		return func(c *graph.Call) {
			c.Tensor(0)
			c.SetValue(0, f(c.In))
		}
	}
}

func isTensor(in []*graph.Value) bool {
	return len(in) > 0 && in[0] != nil && in[0].Kind == graph.Tensor && !in[0].HasFailed()
}

func shapeOf(n *graph.Node) shortcut {
	start, end := n.Int("start", 0), n.Int("end", graph.MaxHost)
	return func(in []*graph.Value) *graph.Value {
		if !isTensor(in) {
			return nil
		}
		shape := in[0].Shape()
		first, count := sliceRange(len(shape), start, end, 1)
		sizes := make([]int64, count)
		for i := range sizes {
			sizes[i] = int64(shape[first+i])
		}
		return graph.Host(onnxfile.Int64, sizes, count)
	}
}

func sizeOf(*graph.Node) shortcut {
	return func(in []*graph.Value) *graph.Value {
		if !isTensor(in) {
			return nil
		}
		return graph.Host(onnxfile.Int64, []int64{int64(in[0].Len())})
	}
}

// A shapeRule returns the new shape, given the old one and the elements of the second input, or nil if
// that is left out. It may change both. It reports whether they fit together.
type shapeRule func(shape, argument []int) ([]int, bool)

func reshaping(build func(*graph.Node) shapeRule) graph.Builder {
	return func(n *graph.Node) graph.Kernel {
		rule := build(n)
		n.Shortcut = func(in []*graph.Value) *graph.Value {
			if elements, ok := knownAt(in, 0); ok && allKnown(in) {
				if shape, ok := rule(slices.Clone(in[0].Shape()), intsAt(in, 1)); ok {
					return graph.Host(in[0].Type, elements, shape...)
				}
			}
			return nil
		}
		return func(c *graph.Call) {
			shape, ok := rule(c.Shape(0), c.Ints(1))
			if !ok {
				c.Stop(ebb.ErrShape, "it cannot be applied to %v with %v", c.In[0], c.Ints(1))
			}
			c.Return(c.Reshape(c.Tensor(0), shape...))
		}
	}
}

func reshapeRule(n *graph.Node) shapeRule {
	allowZero := n.Flag("allowzero", false)
	return func(old, shape []int) ([]int, bool) {
		// A float64 cannot overflow, and is exact for any size that a tensor can have.
		free, rest := -1, 1.0
		for i, size := range shape {
			switch {
			case size == 0 && !allowZero && i < len(old):
				shape[i] = old[i]
			case size == -1 && free < 0:
				free, shape[i] = i, 1
			case size < 0, size == 0 && !allowZero:
				return nil, false
			}
			rest *= float64(shape[i])
		}
		total := float64(op.Count(old))
		if free >= 0 && rest > 0 {
			shape[free] = int(total / rest)
			rest *= float64(shape[free])
		} else if free >= 0 {
			// An empty tensor, whose other sizes say what the free one is, as in ONNX Runtime.
			shape[free] = nonzeroProduct(old) / max(nonzeroProduct(shape), 1)
		}
		return shape, shape != nil && rest == total
	}
}

func nonzeroProduct(shape []int) int {
	return op.Count(slices.DeleteFunc(slices.Clone(shape), func(size int) bool { return size == 0 }))
}

// axesRule takes the axes from the second input or, in old operator sets, from an attribute.
func axesRule(n *graph.Node, rule shapeRule) shapeRule {
	if !n.Has("axes") {
		return rule
	}
	axes := n.Ints("axes")
	return func(shape, _ []int) ([]int, bool) { return rule(shape, slices.Clone(axes)) }
}

// sortAxes resolves axes that count from the end, and reports whether they all exist.
func sortAxes(axes []int, rank int) bool {
	for i, axis := range axes {
		if axis < -rank || axis >= rank {
			return false
		}
		axes[i] = (axis + rank) % rank
	}
	slices.Sort(axes)
	return true
}

func squeezeRule(n *graph.Node) shapeRule {
	return axesRule(n, func(shape, axes []int) ([]int, bool) {
		if len(axes) == 0 {
			return slices.DeleteFunc(shape, func(size int) bool { return size == 1 }), true
		}
		if !sortAxes(axes, len(shape)) {
			return nil, false
		}
		for _, axis := range slices.Backward(slices.Compact(axes)) {
			if shape[axis] != 1 {
				return nil, false
			}
			shape = slices.Delete(shape, axis, axis+1)
		}
		return shape, true
	})
}

func unsqueezeRule(n *graph.Node) shapeRule {
	return axesRule(n, func(shape, axes []int) ([]int, bool) {
		if axes == nil || len(axes) > graph.MaxHost || !sortAxes(axes, len(shape)+len(axes)) {
			return nil, false
		}
		for i, axis := range axes {
			if axis > len(shape) || i > 0 && axis == axes[i-1] {
				return nil, false
			}
			shape = slices.Insert(shape, axis, 1)
		}
		return shape, true
	})
}

func flattenRule(n *graph.Node) shapeRule {
	axis := n.Int("axis", 1)
	return func(shape, _ []int) ([]int, bool) {
		at := axis
		if at < 0 {
			at += len(shape)
		}
		if at < 0 || at > len(shape) {
			return nil, false
		}
		return []int{op.Count(shape[:at]), op.Count(shape[at:])}, true
	}
}

func buildTranspose(n *graph.Node) graph.Kernel {
	perm := n.Ints("perm")
	return func(c *graph.Call) { c.Return(c.Transpose(c.Tensor(0), perm...)) }
}

// broadcastShape returns the shape that two broadcast to, if they do.
func expand(c *graph.Call) {
	c.Value(1, graph.Tensor)
	shape, err := op.BroadcastShapes(c.Shape(0), c.Ints(1))
	if err != nil {
		c.Stop(ebb.ErrShape, "%v does not broadcast with %v", c.In[0], c.Ints(1))
	}
	c.Return(c.BroadcastTo(c.Tensor(0), shape...))
}

func buildConcat(n *graph.Node) graph.Kernel {
	n.Require("axis")
	axis := n.Int("axis", 0)
	return func(c *graph.Call) {
		for i := range c.In {
			commonType(c, 0, i)
		}
		c.SetAs(0, c.Type(0), join(c, axis, c.In))
	}
}

// join lets an empty tensor have any sizes on the other axes, as runtimes do. Exported caches begin so.
func join(c *graph.Call, axis int, values []*graph.Value) ebb.Tensor {
	var all, parts []ebb.Tensor
	for _, v := range values {
		if all = append(all, c.TensorOf(v)); v.Len() > 0 {
			parts = append(parts, c.TensorOf(v))
		}
	}
	switch len(parts) {
	case 0:
		return c.Concat(axis, all...)
	case 1:
		c.Axis(axis, parts[0].Rank())
		return parts[0]
	}
	return c.Concat(axis, parts...)
}

// sliceRange returns the first index that a slice of an axis takes, and how many it takes.
func sliceRange(size, start, end, step int) (first, count int) {
	if start < 0 {
		start += size
	}
	if end < 0 {
		end += size
	} else if step < 0 && (end == math.MaxInt32 || end == math.MaxInt) {
		end = -1 // ONNX Runtime reads these as "to the end" in either direction
	}
	if step > 0 {
		start, end, step = min(max(start, 0), size), min(max(end, 0), size), min(step, size+1)
		return start, max(end-start+step-1, 0) / step
	}
	start, end, step = min(max(start, 0), size-1), min(max(end, -1), size-1), max(step, -size-1)
	return max(start, 0), max(start-end-step-1, 0) / -step
}

func buildSlice(n *graph.Node) graph.Kernel {
	bounds := func(c *graph.Call) (starts, ends, axes, steps []int) {
		return c.Ints(1), c.Ints(2), c.Ints(3), c.Ints(4)
	}
	if n.Opset < 10 && n.Op == "Slice" {
		starts, ends, axes := n.Ints("starts"), n.Ints("ends"), n.Ints("axes")
		bounds = func(*graph.Call) (_, _, _, _ []int) { return starts, ends, axes, nil }
	}
	return func(c *graph.Call) {
		t := c.Tensor(0)
		starts, ends, axes, steps := bounds(c)
		c.Need(starts != nil && len(ends) == len(starts) && (axes == nil || len(axes) == len(starts)) && (steps == nil || len(steps) == len(starts)),
			"its starts, ends, axes and steps differ in length")
		for i, start := range starts {
			axis, step := i, 1
			if axes != nil {
				axis = axes[i]
			}
			if steps != nil {
				step = steps[i]
			}
			c.Need(step != 0, "a step is 0")
			axis = c.Axis(axis, c.Rank(0))
			switch first, count := sliceRange(t.Dim(axis), start, ends[i], step); {
			case count <= 1:
				t = c.Slice(t, axis, first, first+count)
			case step > 0:
				t = c.SliceStep(t, axis, first, first+(count-1)*step+1, step)
			default:
				t = c.Flip(c.SliceStep(t, axis, first+(count-1)*step, first+1, -step), axis)
			}
		}
		c.Return(t)
	}
}

// fromEnd resolves the indices that count from the end of an axis of a given size. One that is out
// of range stays as it is, so that the error of the operation that takes it shows it.
func fromEnd(c *graph.Call, indices ebb.Tensor, size int) ebb.Tensor {
	if dt := indices.DType(); dt != ebb.Int32 && dt != ebb.Int64 {
		c.Stop(ebb.ErrDType, "its indices are %v", dt)
	}
	// On the CPU, the check of the indices waits for them anyway, and few are negative.
	if indices.Len() == 0 || !device.IsGPU(c.Scope) && graph.Read[int64](c, c.Cast(c.Min(indices), ebb.Int64))[0] >= 0 {
		return indices
	}
	counts := c.Equal(indices, c.Clamp(indices, -float64(max(size, 1)), -1))
	return c.Where(counts, c.AddScalar(indices, float64(size)), indices)
}

func buildGather(n *graph.Node) graph.Kernel {
	given := n.Int("axis", 0)
	return func(c *graph.Call) {
		t := c.Tensor(0)
		axis := c.Axis(given, t.Rank())
		switch known, _ := knownAt(c.In, 1); {
		case len(known) == 1 && c.Rank(1) == 0:
			c.Return(c.Select(t, axis, c.Int(1)))
		case len(known) == 1 && c.Rank(1) == 1:
			c.Return(c.Unsqueeze(c.Select(t, axis, c.Int(1)), axis))
		case len(known) > 0 && slices.Min(known) >= 0:
			c.Return(c.Take(t, axis, c.Tensor(1)))
		default:
			c.Return(c.Take(t, axis, fromEnd(c, c.Tensor(1), t.Dim(axis))))
		}
	}
}
