package ops

import (
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/recurrent"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// ONNX orders an LSTM's gates as input, output, forget and candidate, and a GRU's as update, reset
// and candidate.
var recurrentOps = table{
	"RNN":  recurrentBuilder(op.RecurrentArgs{Cell: op.TanhCell}, "tanh"),
	"GRU":  recurrentBuilder(op.RecurrentArgs{Cell: op.GRUCell, Blocks: [4]uint8{1, 0, 2}}, "sigmoid", "tanh"),
	"LSTM": recurrentBuilder(op.RecurrentArgs{Cell: op.LSTMCell, Blocks: [4]uint8{0, 2, 3, 1}}, "sigmoid", "tanh", "tanh"),
}

// recurrentBuilder takes the names of the cell's usual activations.
func recurrentBuilder(args op.RecurrentArgs, usual ...string) graph.Builder {
	return func(n *graph.Node) graph.Kernel {
		n.Ignore("output_sequence")
		layer := recurrent.Layer{Name: n.Op, RecurrentArgs: args, Clip: n.Float("clip", 0)}
		n.Need(layer.Clip > 0 || !n.Has("clip"), "its clip is not positive")
		layer.Coupled = args.Cell == op.LSTMCell && n.Flag("input_forget", false)
		layer.ResetFirst = args.Cell == op.GRUCell && !n.Flag("linear_before_reset", false)
		direction := n.Choice("direction", "forward", "reverse", "bidirectional")
		layers := []recurrent.Layer{layer}
		if direction == "bidirectional" {
			layers = append(layers, layer)
		}
		layers[len(layers)-1].Reverse = direction != "forward"
		readActivations(n, layers, usual)
		r := recurrentNode{layers, n.Int("hidden_size", 0), n.Flag("layout", false)}
		return r.run
	}
}

func readActivations(n *graph.Node, layers []recurrent.Layer, usual []string) {
	names, parameters := n.Strings("activations"), [2][]float32{n.Floats("activation_alpha"), n.Floats("activation_beta")}
	if len(usual) == 1 && len(names) == 2 {
		names = names[:len(layers)] // an RNN's default names both directions
	}
	n.Need(len(names) == 0 || len(names) == len(layers)*len(usual), "it names %d activations, not %d", len(names), len(layers)*len(usual))
	// Each function takes the next alpha or beta only if it has one.
	next := func(which int, otherwise float32) float64 {
		if len(parameters[which]) > 0 {
			otherwise, parameters[which] = parameters[which][0], parameters[which][1:]
		}
		return float64(otherwise)
	}
	for i, name := range names {
		layer, which := &layers[i/len(usual)], i%len(usual)
		f := gateActivation(strings.ToLower(name), next)
		switch {
		case f == nil:
			n.Refuse("with the activation %.100q", name)
		case strings.EqualFold(name, usual[which]):
		case len(usual) > 1:
			layer.Activations[which] = f
		case strings.EqualFold(name, "relu"):
			layer.Cell = op.ReluCell
		default:
			layer.Activations[1] = f
		}
	}
}

// gateActivation returns nil for a name that ONNX does not have.
func gateActivation(name string, next func(which int, otherwise float32) float64) recurrent.Activation {
	affine := func(alpha, beta float64) recurrent.Activation {
		return func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.AddScalar(s.Scale(x, alpha), beta) }
	}
	switch name {
	case "relu":
		return ebb.Scope.Relu
	case "tanh":
		return ebb.Scope.Tanh
	case "sigmoid":
		return ebb.Scope.Sigmoid
	case "softplus":
		return ebb.Scope.Softplus
	case "softsign":
		return func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Div(x, s.AddScalar(s.Abs(x), 1)) }
	case "affine":
		return affine(next(0, 1), next(1, 0))
	case "hardsigmoid":
		line := affine(next(0, 0.2), next(1, 0.5))
		return func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Clamp(line(s, x), 0, 1) }
	case "scaledtanh":
		alpha, beta := next(0, 1), next(1, 1)
		return func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Scale(s.Tanh(s.Scale(x, beta)), alpha) }
	case "leakyrelu":
		alpha := next(0, 0.01)
		return func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.LeakyRelu(x, alpha) }
	case "elu":
		alpha := next(0, 1)
		return func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Elu(x, alpha) }
	case "thresholdedrelu":
		alpha := next(0, 1)
		return func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.MaskedFill(x, s.LessEqualScalar(x, alpha), 0) }
	}
	return nil
}

// A recurrentNode has a layer with no weights for each direction.
type recurrentNode struct {
	layers     []recurrent.Layer
	hidden     int // or 0 if the node does not say
	batchFirst bool
}

// The inputs of the three operators. Only LSTM has the last two.
const (
	rnnX = iota
	rnnW
	rnnR
	rnnBias
	rnnLengths
	rnnH
	rnnC
	rnnPeepholes
)

func (r recurrentNode) run(c *graph.Call) {
	isLSTM := r.layers[0].Cell == op.LSTMCell
	c.Need(isLSTM || len(c.In) <= rnnC, "it has %d inputs", len(c.In))
	c.Need(c.Rank(rnnX) == 3 && c.Rank(rnnW) == 3 && c.Rank(rnnR) == 3, "its input and its two weights need 3 axes each")
	c.Need(r.hidden == 0 || r.hidden == c.Shape(rnnR)[2], "its hidden_size is %d, and its weight is %v", r.hidden, c.In[rnnR])
	x, lengths, directionAxis := c.Tensor(rnnX), c.Ints(rnnLengths), 0
	if r.batchFirst {
		x, directionAxis = c.SwapAxes(x, 0, 1), 1
	}
	c.Need(!c.Has(rnnLengths) || len(lengths) == x.Dim(1), "it has %d lengths for %d sequences", len(lengths), x.Dim(1))
	var results [3][]ebb.Tensor
	for direction, layer := range r.layers {
		part := func(input, axis int) (t ebb.Tensor) {
			if c.Has(input) {
				c.Need(c.Tensor(input).Dim(axis) == len(r.layers), "its input %d, %v, does not have %d directions", input, c.In[input], len(r.layers))
				t = c.Select(c.Tensor(input), axis, direction)
			}
			return t
		}
		layer.InputWeight, layer.HiddenWeight, layer.Peepholes = part(rnnW, 0), part(rnnR, 0), part(rnnPeepholes, 0)
		if c.Has(rnnBias) {
			biases := c.Chunk(part(rnnBias, 0), 0, 2)
			layer.InputBias, layer.HiddenBias = biases[0], biases[1]
		}
		y, h, cell := layer.Run(c.Scope, x, part(rnnH, directionAxis), part(rnnC, directionAxis), lengths)
		for i, t := range [...]ebb.Tensor{y, h, cell} {
			results[i] = append(results[i], t)
		}
	}
	for i, parts := range results {
		if c.Wants(i) && (i < 2 || isLSTM) {
			c.SetAs(i, c.Type(rnnX), r.output(c, i, parts, lengths))
		}
	}
}

// output joins the directions of the outputs, which come first, or of a last state.
func (r recurrentNode) output(c *graph.Call, i int, parts []ebb.Tensor, lengths []int) ebb.Tensor {
	for d, t := range parts {
		if i == 0 && r.batchFirst {
			parts[d] = c.SwapAxes(t, 0, 1)
		} else if i > 0 && slices.Contains(lengths, 0) {
			// As in ONNX Runtime, an empty sequence ends in zeros, and not in its first state.
			parts[d] = c.MaskedFill(t, c.EqualScalar(ebb.FromSlice(c.Scope, lengths, len(lengths), 1), 0), 0)
		}
	}
	axis := -3
	if r.batchFirst {
		axis = -2
	}
	if len(parts) == 1 {
		return c.Unsqueeze(parts[0], axis)
	}
	return c.Stack(axis, parts...)
}
