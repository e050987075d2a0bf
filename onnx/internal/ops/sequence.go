package ops

import (
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// These make and take apart sequences and optionals.
var sequenceOps = table{
	"SequenceEmpty":      buildSequenceEmpty,
	"SequenceConstruct":  plain(constructSequence),
	"SequenceLength":     plain(sequenceLength),
	"SequenceAt":         plain(sequenceAt),
	"SequenceInsert":     plain(insertInSequence),
	"SequenceErase":      plain(eraseFromSequence),
	"SplitToSequence":    buildSplitToSequence,
	"ConcatFromSequence": buildConcatFromSequence,

	"Optional":           buildOptional,
	"OptionalHasElement": plain(hasElement),
	"OptionalGetElement": plain(getElement),
}

// maxSequence bounds the items of a sequence, since no budget is charged for their handles.
const maxSequence = 1 << 20

func buildSequenceEmpty(n *graph.Node) graph.Kernel {
	as := n.Type("dtype", onnxfile.Float32)
	return func(c *graph.Call) { c.SetValue(0, graph.Container(graph.Sequence, as)) }
}

func constructSequence(c *graph.Call) {
	for i := range c.In {
		commonType(c, 0, i)
	}
	c.SetValue(0, graph.Container(graph.Sequence, c.Type(0), slices.Clone(c.In)...))
}

func sequenceLength(c *graph.Call) {
	c.SetValue(0, graph.Host(onnxfile.Int64, []int64{int64(len(c.Value(0, graph.Sequence).Items))}))
}

// positionInSequence reads an input that may count from the end. If it is left out, it is last.
func positionInSequence(c *graph.Call, i, length, last int) int {
	at := last
	if c.Has(i) {
		at = c.Int(i)
	}
	if at < -length || at > last {
		c.Stop(ebb.ErrIndex, "there is no position %d in a sequence of %d", at, length)
	} else if at < 0 {
		at += length
	}
	return at
}

func sequenceAt(c *graph.Call) {
	items := c.Value(0, graph.Sequence).Items
	c.Value(1, graph.Tensor)
	c.SetValue(0, items[positionInSequence(c, 1, len(items), len(items)-1)])
}

func insertInSequence(c *graph.Call) {
	items, item := c.Value(0, graph.Sequence).Items, c.Value(1, graph.Tensor)
	// Exporters leave an empty sequence with the default type, whatever they then put in it.
	if len(items) > 0 && items[0].Type != item.Type {
		c.Stop(ebb.ErrDType, "it puts %v in a sequence of %v", item.Type, items[0].Type)
	}
	c.Need(len(items) < maxSequence, "it would make over %d items", maxSequence)
	if at := positionInSequence(c, 2, len(items), len(items)); at == len(items) {
		c.SetValue(0, c.In[0].Append(item))
	} else {
		c.SetValue(0, graph.Container(graph.Sequence, item.Type, slices.Concat(items[:at], []*graph.Value{item}, items[at:])...))
	}
}

func eraseFromSequence(c *graph.Call) {
	items := c.Value(0, graph.Sequence).Items
	at := positionInSequence(c, 1, len(items), len(items)-1)
	c.SetValue(0, graph.Container(graph.Sequence, c.In[0].Type, slices.Concat(items[:at], items[at+1:])...))
}

func buildSplitToSequence(n *graph.Node) graph.Kernel {
	given, keeps := n.Int("axis", 0), n.Flag("keepdims", true)
	return func(c *graph.Call) {
		t := c.Tensor(0)
		axis := c.Axis(given, t.Rank())
		var sizes []int
		if c.Has(1) && c.Rank(1) > 0 {
			c.Need(c.In[1].Len() <= maxSequence, "it would make over %d items", maxSequence)
			sizes = c.Ints(1)
		} else {
			each := 1
			if c.Has(1) {
				each = c.Int(1)
			}
			c.Need(each > 0 && t.Dim(axis)/each <= maxSequence, "parts of %d are empty, or number over %d", each, maxSequence)
			for left := t.Dim(axis); left > 0; left -= each {
				sizes = append(sizes, min(each, left))
			}
		}
		sequence, left := graph.Container(graph.Sequence, c.Type(0)), t.Dim(axis)
		// Releasing a view searches the later ones for those made from it, so each part is finished before the next.
		for _, size := range sizes {
			c.Need(size >= 0 && size <= left, "its sizes do not add up to %d", t.Dim(axis))
			start := t.Dim(axis) - left
			part := c.Slice(t, axis, start, start+size)
			left -= size
			// ONNX ignores keepdims if sizes are given. PyTorch's unbind gives a scalar, and relies on it.
			if !keeps && (!c.Has(1) || c.Rank(1) == 0 && part.Dim(axis) == 1) {
				part = c.Squeeze(part, axis)
			}
			sequence.Items = append(sequence.Items, c.NewValue(sequence.Type, part))
		}
		c.Need(left == 0, "its sizes do not add up to %d", t.Dim(axis))
		c.SetValue(0, sequence)
	}
}

func buildConcatFromSequence(n *graph.Node) graph.Kernel {
	n.Require("axis")
	axis, stacks := n.Int("axis", 0), n.Flag("new_axis", false)
	return func(c *graph.Call) {
		items := c.Value(0, graph.Sequence).Items
		c.Need(len(items) > 0, "its sequence is empty")
		if !stacks {
			c.SetAs(0, items[0].Type, join(c, axis, items))
			return
		}
		parts := make([]ebb.Tensor, len(items))
		for i, item := range items {
			parts[i] = c.TensorOf(item)
		}
		c.SetAs(0, items[0].Type, c.Stack(axis, parts...))
	}
}

func buildOptional(n *graph.Node) graph.Kernel {
	n.Ignore("type")
	return func(c *graph.Call) {
		if c.Has(0) {
			c.SetValue(0, c.In[0])
		} else {
			c.SetValue(0, graph.Container(graph.None, 0))
		}
	}
}

func holdsSomething(c *graph.Call) bool { return c.Has(0) && c.In[0].Kind != graph.None }

func hasElement(c *graph.Call) {
	c.SetValue(0, graph.Host(onnxfile.Bool, []int64{oneIf(holdsSomething(c))}))
}

func getElement(c *graph.Call) {
	c.Need(holdsSomething(c), "its optional is empty")
	c.SetValue(0, c.In[0])
}
