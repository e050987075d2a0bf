package serve

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/nn"
)

// Tensors serves a network under /v2, with its inputs and outputs in the order that it
// takes and gives them. For an exported model m, that is Tensors(m, m.Inputs(), m.Outputs()).
// Requests run the network concurrently, in evaluation mode.
func Tensors(n infer.Network, inputs, outputs []ebb.Port) Model {
	specs := func(ports []ebb.Port) (specs []tensorSpec) {
		for _, p := range ports {
			specs = append(specs, tensorSpec{p.Name, nameOf(p.DType), slices.Clone(p.Shape)})
		}
		return specs
	}
	return &network{Network: n, signature: signature{"ebb_tensors", specs(inputs), specs(outputs)}}
}

// An elastic network would lose much by being stopped for memory, as one in a worker process
// does. So it keeps within its reservation by itself, and asks for more as it runs.
type elastic interface {
	// Within returns the network for one call that has room bytes. Widen tries to raise
	// that to the given bytes, and returns what the call then has.
	Within(room int64, widen func(bytes int64) int64) infer.Network
}

type network struct {
	infer.Network
	signature signature
	needs     estimator
}

func (n *network) open(context.Context, ebb.Scope) (backend, error) {
	if isNil(n.Network) || len(n.signature.outputs) == 0 {
		return nil, errors.New("there is no network, or it has no outputs")
	}
	for _, specs := range [][]tensorSpec{n.signature.inputs, n.signature.outputs} {
		for i, spec := range specs {
			if spec.datatype == "" || placeOf(specs, spec.name) != i {
				return nil, fmt.Errorf("the input or output %q needs an element type, and a name of its own", spec.name)
			}
		}
	}
	nn.Eval(n.Network)
	return n, nil
}

func (n *network) describe() signature { return n.signature }

func (*network) purpose(name string) string { return "tensors, at /v2/models/" + name + "/infer" }

func (n *network) healthy() bool { return infer.Healthy(n.Network) }

func (*network) close() {}
