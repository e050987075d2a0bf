package ops

import (
	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/linalg"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

var algebraOps = table{
	"Einsum": buildEinsum,
	"Det":    plain(func(c *graph.Call) { returnAs(c, linalg.Det(c.Scope, floatInput(c, 0))) }),
}

func buildEinsum(n *graph.Node) graph.Kernel {
	n.Require("equation")
	equation := n.Text("equation", "")
	return func(c *graph.Call) {
		operands := make([]ebb.Tensor, len(c.In))
		for i := range operands {
			numericType(c, 0, i)
			operands[i] = c.Tensor(i)
		}
		returnWrapped(c, healthy(c, c.Einsum(equation, operands...)))
	}
}
