package ops

import (
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// maxWindow is the limit that ebb's operations set on a window's size, stride, padding and dilation.
const maxWindow = 1<<16 - 1

// A window holds the attributes that convolutions and poolings share. A list that is left out is nil.
type window struct {
	size, stride, dilation []int
	before, after          []int // the padding
	autoPad                string
}

func readWindow(n *graph.Node) window {
	list := func(name string, least int) []int {
		values := n.Ints(name)
		if len(values) == 0 {
			return nil
		}
		if n.Need(slices.Min(values) >= least, "its %s are %v", name, values); slices.Max(values) > maxWindow {
			n.Refuse("with %s above %d", name, maxWindow)
		}
		return values
	}
	w := window{size: list("kernel_shape", 1), stride: list("strides", 1), dilation: list("dilations", 1)}
	w.autoPad = n.Choice("auto_pad", "NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER")
	if pads := list("pads", 0); pads != nil {
		n.Need(len(pads)%2 == 0, "it has %d pads", len(pads))
		n.Need(w.autoPad == "NOTSET" || w.autoPad == "" || slices.Max(pads) == 0, "it has both pads and auto_pad")
		w.before, w.after = pads[:len(pads)/2], pads[len(pads)/2:]
	}
	return w
}

// readSlidingWindow is readWindow for the operators that ebb runs over at most three axes.
func readSlidingWindow(n *graph.Node) window {
	w := readWindow(n)
	if len(w.size) > 3 {
		n.Refuse("over %d axes", len(w.size))
	}
	return w
}

var ones, zeros = slices.Repeat([]int{1}, 8), make([]int, 8)

// complete returns w for a window of the given size, with a value for each axis in each list.
func (w window) complete(c *graph.Call, size []int) window {
	n := len(size)
	if n == 0 || n > len(ones) || slices.Min(size) < 1 || w.size != nil && !slices.Equal(w.size, size) {
		c.Stop(ebb.ErrShape, "its window is %v, and its kernel_shape %v", size, w.size)
	}
	fill := func(list, otherwise []int) []int {
		if list == nil {
			return otherwise[:n:n]
		} else if len(list) != n {
			c.Stop(ebb.ErrShape, "an attribute has values for %d axes, and the window has %d", len(list), n)
		}
		return list
	}
	return window{size, fill(w.stride, ones), fill(w.dilation, ones), fill(w.before, zeros), fill(w.after, zeros), w.autoPad}
}

// over is complete, with the padding worked out for an input whose sliding axes have these lengths.
func (w window) over(c *graph.Call, size, lengths []int) window {
	if w = w.complete(c, size); len(lengths) != len(size) {
		c.Stop(ebb.ErrShape, "its window has %d axes, and its input %d after the channels", len(size), len(lengths))
	}
	if w.isSame() {
		w.splitPadding(func(i int) int { return (lengths[i]-1)/w.stride[i]*w.stride[i] + w.span(i) - lengths[i] })
	}
	return w
}

func (w *window) isSame() bool { return w.autoPad == "SAME_UPPER" || w.autoPad == "SAME_LOWER" }

// splitPadding shares each axis's total between its ends.
func (w *window) splitPadding(total func(axis int) int) {
	w.before, w.after = make([]int, len(w.size)), make([]int, len(w.size))
	for i := range w.size {
		sum := max(total(i), 0)
		if w.before[i], w.after[i] = sum-sum/2, sum/2; w.autoPad == "SAME_UPPER" {
			w.before[i], w.after[i] = w.after[i], w.before[i]
		}
	}
}

func (w *window) span(axis int) int { return (w.size[axis]-1)*w.dilation[axis] + 1 }

// count returns how many whole windows fit along an axis of the given length.
func (w *window) count(axis, length int) int {
	return max(length+w.before[axis]+w.after[axis]-w.span(axis)+w.stride[axis], 0) / w.stride[axis]
}

// starts returns the position, in the padded axis, of each tap of each window: [taps, windows].
func (w *window) starts(c *graph.Call, axis, count int) ebb.Tensor {
	steps := func(n, step int) ebb.Tensor { return c.Scale(c.Arange(ebb.Int64, 0, float64(n), 1), float64(step)) }
	return c.Add(c.Unsqueeze(steps(w.size[axis], w.dilation[axis]), 1), steps(count, w.stride[axis]))
}

// spatial returns the sizes of an input's axes after the first two.
func spatial(c *graph.Call, input int) []int {
	if c.Rank(input) < 3 {
		c.Stop(ebb.ErrShape, "its input %d is %v, and needs at least 3 axes", input, c.In[input])
	}
	return c.Shape(input)[2:]
}

// inFloats calls f on t as Float32, or as it is if that is Float64, and converts the result back.
func inFloats(c *graph.Call, t ebb.Tensor, f func(ebb.Tensor) ebb.Tensor) ebb.Tensor {
	if dt := t.DType(); dt != ebb.Float32 && dt != ebb.Float64 {
		return c.Cast(f(c.Cast(t, ebb.Float32)), dt)
	}
	return f(t)
}

// healthy stops the run if t has failed, so that its shape can be trusted. It runs nothing.
func healthy(c *graph.Call, t ebb.Tensor) ebb.Tensor {
	if t.DType() == 0 {
		c.Check(t.Err())
	}
	return t
}
