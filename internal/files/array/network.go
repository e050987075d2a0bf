package array

import (
	"fmt"
	"slices"

	"github.com/ebbml/ebb"
)

// A Port describes an array that a network takes or gives.
type Port struct {
	Name  string
	Type  Type  // "" if it is not declared
	Shape []int // as in [ebb.Port]
	// Optional says that there may be no array, and Sequence that there may be any number, which
	// [Port.Item] names.
	Optional, Sequence bool
}

// Item returns the name of an array in a sequence.
func (p Port) Item(i int) string { return fmt.Sprintf("%s.%d", p.Name, i) }

// A Network is a model that takes and gives arrays.
type Network struct {
	Inputs, Outputs []Port
	// Run takes the arrays of each input, and returns those of each output, which s owns. It may
	// release the inputs, and need not have run its operations.
	Run func(s ebb.Scope, inputs [][]Array) ([][]Array, error)
}

// Tensors returns the Network for a ForwardAll method.
func Tensors(forward func(s ebb.Scope, inputs, outputs []ebb.Tensor) []ebb.Tensor, inputs, outputs []ebb.Port) Network {
	ports := func(given []ebb.Port) (list []Port) {
		for _, p := range given {
			list = append(list, Port{Name: p.Name, Type: TypeOf(p.DType), Shape: slices.Clone(p.Shape)})
		}
		return list
	}
	n := Network{Inputs: ports(inputs), Outputs: ports(outputs)}
	n.Run = func(s ebb.Scope, inputs [][]Array) (results [][]Array, err error) {
		tensors := make([]ebb.Tensor, len(inputs))
		for i, arrays := range inputs {
			tensors[i] = arrays[0].Tensor
		}
		all := forward(s, tensors, nil)
		if i := slices.IndexFunc(all, func(t ebb.Tensor) bool { return t.DType() == 0 }); i >= 0 {
			return nil, all[i].Err()
		}
		if len(all) != len(n.Outputs) {
			return nil, fmt.Errorf("the network gave %d outputs, and is said to have %d", len(all), len(n.Outputs))
		}
		for i, t := range all {
			results = append(results, []Array{Of(n.Outputs[i].Name, t)})
		}
		return results, nil
	}
	return n
}
