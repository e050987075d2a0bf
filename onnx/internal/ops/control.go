package ops

import (
	"math"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

var controlOps = table{
	"Identity":    plain(func(c *graph.Call) { c.SetValue(0, c.In[0]) }),
	"If":          buildIf,
	"Loop":        buildLoop,
	"Scan":        buildScan,
	"SequenceMap": buildSequenceMap,
}

func truth(c *graph.Call, v *graph.Value) bool {
	c.Need(v != nil && v.Type == onnxfile.Bool && v.Len() == 1, "its condition is %v, not one bool", v)
	return c.Int64sOf(v)[0] != 0
}

func setAll(c *graph.Call, values []*graph.Value) {
	for i, v := range values {
		c.SetValue(i, v)
	}
	c.Drop(values...)
}

func buildIf(n *graph.Node) graph.Kernel {
	then, otherwise := n.Graph("then_branch"), n.Graph("else_branch")
	for _, body := range []*graph.Graph{then, otherwise} {
		n.Need(len(body.Inputs) == 0 && len(body.Outputs()) == len(n.Out), "a branch has inputs, or does not have %d outputs", len(n.Out))
	}
	return func(c *graph.Call) {
		if truth(c, c.Value(0, graph.Tensor)) {
			setAll(c, c.Run(then))
		} else {
			setAll(c, c.Run(otherwise))
		}
	}
}

// A stack gathers one output of a body from every iteration, along a new first axis.
type stack struct{ sofar *graph.Value }

// push takes over the reference to v.
func (s *stack) push(c *graph.Call, v *graph.Value) {
	t := c.Unsqueeze(c.TensorOf(v), 0)
	if s.sofar != nil {
		t = c.Concat(0, c.TensorOf(s.sofar), t) // in place, as nothing else has seen it
	}
	longer := held(c, v.Type, t)
	c.Drop(s.sofar, v)
	s.sofar = longer
}

// result hands over its reference. With no iterations, only the declared type can give the shape.
func (s *stack) result(c *graph.Call, declared *onnxfile.ValueType) *graph.Value {
	if s.sofar != nil {
		return s.sofar
	}
	c.Need(declared != nil && declared.Element != 0, "it made no iteration, and its body does not declare the type of an output")
	shape := []int{0}
	for _, size := range declared.Shape {
		shape = append(shape, max(size, 0))
	}
	return held(c, declared.Element, c.Zeros(graph.Carrier(declared.Element), shape...))
}

// iterate runs a body once, replaces the carried values with its next results after the skipped
// ones, and stacks the rest. It returns the skipped ones.
func iterate(c *graph.Call, body *graph.Graph, inputs, carried []*graph.Value, stacks []stack, skip int) []*graph.Value {
	results := c.Run(body, inputs...)
	c.Drop(carried...)
	copy(carried, results[skip:])
	for i := range stacks {
		stacks[i].push(c, results[skip+len(carried)+i])
	}
	return results[:skip]
}

func buildLoop(n *graph.Node) graph.Kernel {
	body, count := n.Graph("body"), max(len(n.In)-2, 0)
	n.Need(len(body.Inputs) == 2+count && len(body.Outputs()) > count && !slices.Contains(n.In[min(2, len(n.In)):], nil),
		"its body does not take and give its %d carried values", count)
	scanned := body.OutputPorts[1+count:]
	return func(c *graph.Call) {
		limit, more := math.MaxInt, !c.Has(1) || truth(c, c.In[1])
		if c.Has(0) {
			limit = c.Int(0)
		}
		carried, stacks := slices.Clone(c.In[len(c.In)-count:]), make([]stack, len(scanned))
		c.Hold(carried...)
		c.Repeat(func(i int) bool {
			if i >= limit || !more {
				return false
			}
			inputs := append([]*graph.Value{graph.Host(onnxfile.Int64, []int64{int64(i)}), graph.Host(onnxfile.Bool, []int64{1})}, carried...)
			condition := iterate(c, body, inputs, carried, stacks, 1)[0]
			// The specification ignores this if the node has no condition, but runtimes do not.
			more = truth(c, condition)
			c.Drop(condition)
			return true
		})
		for i := range stacks {
			carried = append(carried, stacks[i].result(c, scanned[i].Type))
		}
		setAll(c, carried)
	}
}

// A scan is a Scan node. Its lists have an entry for each input or output that is scanned.
type scan struct {
	body                              *graph.Graph
	states                            int
	inputAxes, outputAxes             []int
	inputDirections, outputDirections []int
}

func buildScan(n *graph.Node) graph.Kernel {
	given, directions := n.In, "scan_input_directions"
	if n.Opset < 9 {
		given, directions = n.In[min(1, len(n.In)):], "directions"
	}
	body, inputs := n.Graph("body"), n.Int("num_scan_inputs", 0)
	sc := scan{body: body, states: len(given) - inputs}
	n.Need(inputs > 0 && sc.states >= 0 && len(body.Inputs) == len(given) && len(body.Outputs()) >= sc.states && !slices.Contains(given, nil),
		"its body does not fit its inputs")
	list := func(name string, length int) []int {
		if !n.Has(name) {
			return make([]int, length)
		}
		n.Need(len(n.Ints(name)) == length, "its attribute %s does not have %d values", name, length)
		return n.Ints(name)
	}
	outputs := len(body.Outputs()) - sc.states
	sc.inputAxes, sc.inputDirections = list("scan_input_axes", inputs), list(directions, inputs)
	sc.outputAxes, sc.outputDirections = list("scan_output_axes", outputs), list("scan_output_directions", outputs)
	if n.Opset < 9 {
		return sc.runBatch
	}
	return func(c *graph.Call) { setAll(c, sc.run(c, c.In)) }
}

// run returns values with a reference each.
func (sc scan) run(c *graph.Call, in []*graph.Value) []*graph.Value {
	scanned, length := in[sc.states:], 0
	for j, axis := range sc.inputAxes {
		t := c.TensorOf(scanned[j])
		size := t.Dim(c.Axis(axis, t.Rank()))
		c.Need(j == 0 || size == length, "its scanned inputs have the lengths %d and %d", length, size)
		length = size
	}
	carried, stacks := slices.Clone(in[:sc.states]), make([]stack, len(sc.outputAxes))
	c.Hold(carried...)
	c.Repeat(func(i int) bool {
		if i == length {
			return false
		}
		inputs := slices.Clone(carried)
		for j, axis := range sc.inputAxes {
			at := i
			if sc.inputDirections[j] != 0 {
				at = length - 1 - i
			}
			inputs = append(inputs, c.NewValue(scanned[j].Type, c.Select(c.TensorOf(scanned[j]), axis, at)))
		}
		iterate(c, sc.body, inputs, carried, stacks, 0)
		return true
	})
	for j := range stacks {
		v := stacks[j].result(c, sc.body.OutputPorts[sc.states+j].Type)
		t := c.TensorOf(v)
		if sc.outputDirections[j] != 0 {
			t = c.Flip(t, 0)
		}
		for axis := range c.Axis(sc.outputAxes[j], t.Rank()) {
			t = c.SwapAxes(t, axis, axis+1)
		}
		carried = append(carried, held(c, v.Type, t))
		c.Drop(v)
	}
	return carried
}

// runBatch is the Scan of opset 8, whose first input is a length for each sample, and whose others have a batch axis.
func (sc scan) runBatch(c *graph.Call) {
	lengths, first := c.Ints(0), c.Tensor(1+sc.states)
	batch, longest := first.Dim(0), first.Dim(1)
	c.Need(batch > 0 && (lengths == nil || len(lengths) == batch), "its batch is empty, or does not have a length for each sample")
	stacks := make([]stack, len(sc.body.OutputPorts))
	c.Repeat(func(i int) bool {
		if i == batch {
			return false
		}
		var in []*graph.Value
		for j, v := range c.In[1:] {
			c.Need(c.TensorOf(v).Dim(0) == batch, "its inputs have batches of different sizes")
			t := c.Select(c.TensorOf(v), 0, i)
			if j >= sc.states && lengths != nil {
				t = c.Slice(t, 0, 0, max(lengths[i], 0))
			}
			in = append(in, held(c, v.Type, t))
		}
		for j, v := range sc.run(c, in) {
			if j >= sc.states {
				short := v
				v = held(c, v.Type, c.Pad(c.TensorOf(v), 0, 0, longest-v.Shape()[0], 0))
				c.Drop(short)
			}
			stacks[j].push(c, v)
		}
		c.Drop(in...)
		return true
	})
	for j := range stacks {
		c.SetValue(j, stacks[j].sofar)
		c.Drop(stacks[j].sofar)
	}
}

// held returns a new value with a reference, which outlasts an iteration.
func held(c *graph.Call, as graph.Type, t ebb.Tensor) *graph.Value {
	v := c.NewValue(as, t)
	c.Hold(v)
	return v
}

func buildSequenceMap(n *graph.Node) graph.Kernel {
	body := n.Graph("body")
	n.Need(!slices.Contains(n.In, nil), "an input is missing")
	return func(c *graph.Call) {
		length := len(c.Value(0, graph.Sequence).Items)
		lists := make([][]*graph.Value, len(body.OutputPorts))
		c.Repeat(func(i int) bool {
			if i == length {
				return false
			}
			inputs := slices.Clone(c.In)
			for j, v := range inputs {
				if v.Kind == graph.Sequence {
					c.Need(len(v.Items) == length, "its sequences have the lengths %d and %d", length, len(v.Items))
					inputs[j] = v.Items[i]
				}
			}
			for j, v := range c.Run(body, inputs...) {
				c.Need(v.Kind == graph.Tensor, "its body gives %v, not a tensor", v)
				lists[j] = append(lists[j], v)
			}
			return true
		})
		for j, items := range lists {
			sequence := graph.Container(graph.Sequence, 0, items...)
			if len(items) > 0 {
				sequence.Type = items[0].Type
			}
			c.SetValue(j, sequence)
			c.Drop(items...)
		}
	}
}
