package ops

import (
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// These cut, repeat, reverse or blank parts of a tensor.
var rearrangeOps = table{
	"Split":           buildSplit,
	"Tile":            plain(runTile),
	"Trilu":           buildTrilu,
	"ReverseSequence": buildReverseSequence,
}

func buildSplit(n *graph.Node) graph.Kernel {
	given, fixed, count := n.Int("axis", 0), n.Ints("split"), len(n.Out)
	n.Need(count > 0 && n.Int("num_outputs", count) == count, "its num_outputs is not the number of its outputs")
	mayDiffer := n.Opset >= 18
	return func(c *graph.Call) {
		t, sizes := c.Tensor(0), fixed
		axis := c.Axis(given, t.Rank())
		if c.Has(1) {
			sizes = c.Ints(1)
		}
		if size := t.Dim(axis); len(sizes) == 0 {
			c.Need(mayDiffer || size%count == 0, "%d does not divide into %d equal parts", size, count)
			each := (size + count - 1) / count
			sizes = make([]int, count)
			for i := range sizes {
				sizes[i] = min(each, max(size-i*each, 0))
			}
		}
		c.Need(len(sizes) == count, "it has %d sizes for %d outputs", len(sizes), count)
		for i, part := range c.Split(t, axis, sizes...) {
			c.SetAs(i, c.Type(0), part)
		}
	}
}

func runTile(c *graph.Call) {
	t, repeats, shape := c.Tensor(0), c.Ints(1), c.Shape(0)
	c.Need(len(repeats) == len(shape) && !slices.ContainsFunc(repeats, func(n int) bool { return n < 0 }),
		"%v cannot be repeated %v times", c.In[0], repeats)
	// An axis of size 1 repeats as a view.
	for axis, n := range slices.Backward(repeats) {
		if shape[axis] != 1 && n != 1 {
			t = c.Tile(t, axis, n)
		}
		shape[axis] *= n
	}
	c.Return(c.BroadcastTo(t, shape...))
}

func buildTrilu(n *graph.Node) graph.Kernel {
	isUpper := n.Flag("upper", true)
	return func(c *graph.Call) {
		t, k := c.Tensor(0), 0
		if c.Has(1) {
			k = min(max(c.Int(1), -t.Dim(-2)), t.Dim(-1))
		}
		if isUpper {
			c.Return(c.Triu(t, k))
		} else {
			c.Return(c.Tril(t, k))
		}
	}
}

func buildReverseSequence(n *graph.Node) graph.Kernel {
	batchAxis, timeAxis := n.Int("batch_axis", 1), n.Int("time_axis", 0)
	n.Need(min(batchAxis, timeAxis) == 0 && max(batchAxis, timeAxis) == 1, "its batch_axis and time_axis are not 0 and 1")
	return func(c *graph.Call) {
		t, lengths := c.Tensor(0), c.Cast(c.Tensor(1), ebb.Int64)
		c.Need(t.Rank() >= 2 && lengths.Rank() == 1 && lengths.Len() == t.Dim(batchAxis), "%v are not the lengths of %v", c.In[1], c.In[0])
		needWithin(c, "length", lengths, 0, t.Dim(timeAxis))
		times, lengths := c.Unsqueeze(countTo(c, t.Dim(timeAxis)), batchAxis), c.Unsqueeze(lengths, timeAxis)
		from := c.Where(c.Less(times, lengths), c.Sub(c.AddScalar(lengths, -1), times), times)
		for range t.Rank() - 2 {
			from = c.Unsqueeze(from, -1)
		}
		c.Return(c.Gather(t, timeAxis, from))
	}
}
