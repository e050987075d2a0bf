package ops

import (
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// These pad or crop axes, or move blocks of pixels to and from the channels.
var padOps = table{
	"Pad":           buildPad,
	"CenterCropPad": buildCenterCropPad,
	"DepthToSpace":  buildDepthToSpace,
	"SpaceToDepth":  buildSpaceToDepth,
}

// distinctAxes resolves a list of the first input's axes. No list means them all.
func distinctAxes(c *graph.Call, given []int) []int {
	if given == nil {
		return []int{0, 1, 2, 3, 4, 5, 6, 7}[:c.Rank(0)]
	}
	var axes []int
	for _, axis := range given {
		axis = c.Axis(axis, c.Rank(0))
		c.Need(!slices.Contains(axes, axis), "it names axis %d twice", axis)
		axes = append(axes, axis)
	}
	return axes
}

// blank returns the scalar that pads the first input by default.
func blank(c *graph.Call) ebb.Tensor {
	if c.Type(0) != onnxfile.String {
		return c.Zeros(c.Tensor(0).DType())
	}
	empty := c.NewStrings([]string{""})
	c.Hold(empty)
	defer c.Drop(empty)
	return c.Share(c.TensorOf(empty))
}

// crop takes what negative padding removes from an axis, and returns the padding that is left.
func crop(c *graph.Call, t ebb.Tensor, axis, before, after int) (_ ebb.Tensor, _, _ int) {
	const limit = 1 << 60
	length := healthy(c, t).Dim(axis)
	if min(before, after) < -limit || max(before, after) > limit || length+before+after < 0 {
		c.Stop(ebb.ErrShape, "it cannot pad an axis of size %d by %d and %d", length, before, after)
	}
	start, end := max(-before, 0), length-max(-after, 0)
	if start > end {
		return c.Slice(t, axis, 0, 0), length + before + after, 0
	}
	return c.Slice(t, axis, start, end), max(before, 0), max(after, 0)
}

// padWith pads an axis with a scalar tensor, which can hold any integer exactly.
func padWith(c *graph.Call, t ebb.Tensor, axis, before, after int, value ebb.Tensor) ebb.Tensor {
	if healthy(c, t); before+after == 0 {
		return t
	}
	margin := func(size int) ebb.Tensor {
		shape := slices.Clone(t.Shape())
		shape[axis] = size
		return c.BroadcastTo(value, shape...)
	}
	return c.Concat(axis, margin(before), t, margin(after))
}

func buildPad(n *graph.Node) graph.Kernel {
	modes := map[string]ebb.PadMode{"reflect": ebb.Reflect, "edge": ebb.Replicate, "wrap": ebb.Circular}
	mode, repeats := modes[n.Choice("mode", "constant", "reflect", "edge", "wrap")]
	arguments := func(c *graph.Call) ([]int, ebb.Tensor) {
		if c.Has(2) && c.In[2].Len() > 0 {
			return c.Ints(1), c.Reshape(c.Tensor(2))
		}
		return c.Ints(1), blank(c)
	}
	if n.Opset < 11 {
		n.Require("pads")
		pads, value := n.Ints("pads"), n.Float("value", 0)
		arguments = func(c *graph.Call) ([]int, ebb.Tensor) { return pads, c.Full(c.Tensor(0).DType(), value) }
	}
	return func(c *graph.Call) {
		t, axes := c.Tensor(0), distinctAxes(c, c.Ints(3))
		pads, value := arguments(c)
		c.Need(len(pads) == 2*len(axes), "it has %d pads for %d axes", len(pads), len(axes))
		// The last axis goes first, since it is the slowest to copy and the tensor is then smallest.
		for i, axis := range slices.Backward(axes) {
			var before, after int
			if t, before, after = crop(c, t, axis, pads[i], pads[len(axes)+i]); repeats && before+after > 0 {
				t = c.PadWith(t, axis, before, after, mode)
			} else {
				t = padWith(c, t, axis, before, after, value)
			}
		}
		c.Return(t)
	}
}

func buildCenterCropPad(n *graph.Node) graph.Kernel {
	given := n.Ints("axes")
	return func(c *graph.Call) {
		t, axes, sizes := c.Tensor(0), distinctAxes(c, given), c.Ints(1)
		c.Need(len(sizes) == len(axes), "it has %d sizes for %d axes", len(sizes), len(axes))
		for i, axis := range axes {
			change := sizes[i] - t.Dim(axis)
			cropped, before, after := crop(c, t, axis, change/2, change-change/2)
			t = padWith(c, cropped, axis, before, after, blank(c))
		}
		c.Return(t)
	}
}

// readBlocks also reports whether a block's pixels are outermost among the channels.
func readBlocks(n *graph.Node) (size int, blocksFirst bool) {
	size = n.Int("blocksize", 0)
	n.Need(size >= 1 && size <= maxWindow, "its blocksize is %d", size)
	return size, n.Choice("mode", "DCR", "CRD") == "DCR"
}

func buildDepthToSpace(n *graph.Node) graph.Kernel {
	b, blocksFirst := readBlocks(n)
	return func(c *graph.Call) {
		x, shape := c.Tensor(0), c.Shape(0)
		c.Need(len(shape) == 4 && shape[1]%(b*b) == 0, "%v does not divide into blocks of %d", c.In[0], b)
		batch, channels, height, width := shape[0], shape[1]/(b*b), shape[2], shape[3]
		if blocksFirst {
			x = c.Transpose(c.Reshape(x, batch, b, b, channels, height, width), 0, 3, 4, 1, 5, 2)
		} else {
			x = c.Transpose(c.Reshape(x, batch, channels, b, b, height, width), 0, 1, 4, 2, 5, 3)
		}
		c.Return(c.Reshape(x, batch, channels, height*b, width*b))
	}
}

func buildSpaceToDepth(n *graph.Node) graph.Kernel {
	b, blocksFirst := readBlocks(n)
	order := []int{0, 1, 3, 5, 2, 4}
	if blocksFirst {
		order = []int{0, 3, 5, 1, 2, 4}
	}
	return func(c *graph.Call) {
		shape := c.Shape(0)
		c.Need(len(shape) == 4 && shape[2]%b == 0 && shape[3]%b == 0, "%v does not divide into blocks of %d", c.In[0], b)
		batch, channels, height, width := shape[0], shape[1], shape[2]/b, shape[3]/b
		x := c.Transpose(c.Reshape(c.Tensor(0), batch, channels, height, b, width, b), order...)
		c.Return(c.Reshape(x, batch, channels*b*b, height, width))
	}
}
