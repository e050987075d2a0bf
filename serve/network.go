package serve

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/files/array"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/onnx"
)

// Tensors serves a network under /v2, with its inputs and outputs in the order that it
// takes and gives them. For an exported model m, that is Tensors(m, m.Inputs(), m.Outputs()).
// Requests run the network concurrently, in evaluation mode.
//
// A model of package onnx that comes with its own ports may also have strings, integers of any width,
// maps, and sequences as outputs. A map is its values, and its keys under the name NAME.keys.
func Tensors(n infer.Network, inputs, outputs []ebb.Port) Model {
	return &network{Network: n, inputs: slices.Clone(inputs), outputs: slices.Clone(outputs)}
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
	inputs, outputs []ebb.Port
	arrays          array.Network
	signature       signature
	needs           estimator
}

func (n *network) open(context.Context, ebb.Scope) (_ backend, err error) {
	if isNil(n.Network) || len(n.outputs) == 0 {
		return nil, errors.New("there is no network, or it has no outputs")
	}
	n.arrays = array.Tensors(n.ForwardAll, n.inputs, n.outputs)
	if m, ok := n.Network.(*onnx.Model); ok && reflect.DeepEqual(n.inputs, m.Inputs()) && reflect.DeepEqual(n.outputs, m.Outputs()) {
		if n.arrays, err = m.Internal(op.Key{}); err != nil {
			return nil, err
		}
	}
	if i := slices.IndexFunc(n.arrays.Inputs, func(p array.Port) bool { return p.Sequence }); i >= 0 {
		return nil, fmt.Errorf("the input %q is a sequence, which the protocol cannot send: %w", n.arrays.Inputs[i].Name, errors.ErrUnsupported)
	}
	spec := func(p array.Port) tensorSpec { return tensorSpec{p.Name, nameOf(p.Type), p.Shape, p.Optional} }
	n.signature = signature{"ebb_tensors", each(n.arrays.Inputs, spec), each(n.arrays.Outputs, spec)}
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
