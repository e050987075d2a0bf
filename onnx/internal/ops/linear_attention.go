package ops

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// A linearAttention keeps a matrix for each head of the values, which each token updates and then reads.
type linearAttention struct {
	queryHeads, keyHeads, valueHeads int
	scale                            float64
}

func buildLinearAttention(n *graph.Node) graph.Kernel {
	n.Ignore("chunk_size")
	a := linearAttention{n.Int("q_num_heads", 0), n.Int("kv_num_heads", 0), n.Int("v_num_heads", 0), n.Float("scale", 0)}
	n.Need(a.queryHeads > 0 && a.keyHeads > 0 && a.queryHeads%a.keyHeads == 0 &&
		(a.valueHeads == 0 || a.valueHeads > 0 && a.queryHeads == a.keyHeads && a.valueHeads%a.keyHeads == 0),
		"its numbers of heads, %d, %d and %d, do not fit together", a.queryHeads, a.keyHeads, a.valueHeads)
	a.valueHeads = cmp.Or(a.valueHeads, a.keyHeads)
	rule := n.Choice("update_rule", "gated_delta", "linear", "gated", "delta")
	n.Need(strings.Contains(rule, "gated") == (n.Input(4) != nil) && strings.Contains(rule, "delta") == (n.Input(5) != nil),
		"its inputs decay and beta do not fit the rule %s", rule)
	return a.run
}

func (a linearAttention) run(c *graph.Call) {
	batch, length := c.Tensor(0).Dim(0), c.Tensor(0).Dim(1)
	// Each operand becomes [time, batch, key heads, value heads for each, rows, columns].
	operand := func(i, heads, groups, rows int) ebb.Tensor {
		t := splitHeads(c, inputAs(c, i, onnxfile.Float32), heads)
		c.Need(t.Dim(0) == batch && t.Dim(2) == length, "%v and %v differ in their first two sizes", c.In[0], c.In[i])
		return healthy(c, c.Reshape(c.Transpose(t, 2, 0, 1, 3), length, batch, groups, heads/groups/rows, rows, t.Dim(3)))
	}
	q := operand(0, a.queryHeads, a.keyHeads, a.queryHeads/a.keyHeads)
	k, v := operand(1, a.keyHeads, a.keyHeads, 1), operand(2, a.valueHeads, a.keyHeads, 1)
	keyWidth, valueWidth := k.Dim(-1), v.Dim(-1)
	var decay, beta ebb.Tensor
	if c.Has(4) {
		decay = c.SwapAxes(c.Exp(operand(4, a.valueHeads, a.keyHeads, 1)), -1, -2)
		c.Need(decay.Dim(-2) == 1 || decay.Dim(-2) == keyWidth, "its decay %v does not fit its keys", c.In[4])
	}
	if c.Has(5) {
		if c.Tensor(5).Dim(-1) == 1 {
			beta = operand(5, 1, 1, 1)
		} else {
			beta = operand(5, a.valueHeads, a.keyHeads, 1)
		}
		c.Need(beta.Dim(-1) == 1, "its beta %v does not have one value for each head", c.In[5])
	}
	shape, stateType := []int{batch, a.valueHeads, keyWidth, valueWidth}, c.Type(0)
	first := c.BroadcastTo(c.Zeros(ebb.Float32), shape...)
	if c.Has(3) {
		c.Need(slices.Equal(c.Shape(3), shape), "its state is %v, not %v", c.In[3], shape)
		first, stateType = inputAs(c, 3, onnxfile.Float32), c.Type(3)
	}
	state := held(c, onnxfile.Float32, c.Reshape(first, batch, a.keyHeads, a.valueHeads/a.keyHeads, keyWidth, valueWidth))

	var outputs, states stack
	c.Repeat(func(i int) bool {
		if i == length {
			return false
		}
		s, key, update := c.TensorOf(state), c.Select(k, 0, i), c.Select(v, 0, i)
		if c.Has(4) {
			s = c.Mul(s, c.Select(decay, 0, i))
		}
		if c.Has(5) {
			update = c.Mul(c.Sub(update, c.MatMul(key, s)), c.Select(beta, 0, i))
		}
		s = c.Add(c.Mul(c.SwapAxes(key, -1, -2), update), s)
		c.Drop(state)
		state = held(c, onnxfile.Float32, s)
		if outputs.push(c, held(c, onnxfile.Float32, c.MatMul(c.Select(q, 0, i), s))); c.Wants(2) {
			states.push(c, held(c, onnxfile.Float32, s))
		}
		return true
	})

	// With the time second, and the given sizes after it.
	gathered := func(s stack, sizes ...int) ebb.Tensor {
		if sizes = append([]int{batch, length}, sizes...); s.sofar == nil {
			return c.Zeros(ebb.Float32, sizes...)
		}
		defer c.Drop(s.sofar)
		return c.Reshape(c.SwapAxes(c.TensorOf(s.sofar), 0, 1), sizes...)
	}
	returnAs(c, c.Scale(gathered(outputs, max(a.queryHeads, a.valueHeads)*valueWidth), cmp.Or(a.scale, 1/math.Sqrt(float64(keyWidth)))))
	c.Set(1, c.Cast(c.Reshape(c.TensorOf(state), shape...), graph.Carrier(stateType)))
	if c.Drop(state); c.Wants(2) {
		c.Set(2, c.Cast(gathered(states, shape[1:]...), graph.Carrier(stateType)))
	}
}
