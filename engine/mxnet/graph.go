package mxnet

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/ebbml/ebb/engine/internal/native"
)

// A graph is what ebb reads of a symbol's JSON.
type graph struct {
	Nodes []node
	Heads []entry
	// Starts has the number of results of all the nodes before each, and of all.
	Starts []int `json:"node_row_ptr"`
	Attrs  struct {
		Version [2]any `json:"mxnet_version"`
		NumPy   [2]any `json:"is_np_shape"`
	}
}

type node struct {
	Op, Name string
	Attrs    map[string]string
	Inputs   []entry
}

// An entry is the index of a node, and that of one of its results.
type entry [2]uint

const variable = "null"

// parseGraph also checks the references between nodes, which MXNet follows on trust.
func parseGraph(text []byte) (*graph, error) {
	g := new(graph)
	if err := json.Unmarshal(text, g); err != nil {
		return nil, fmt.Errorf("it is not a symbol's JSON: %w", err)
	}
	beyond := func(end int) func(entry) bool {
		return func(e entry) bool {
			return e[0] >= uint(end) || len(g.Starts) > len(g.Nodes) && e[1] >= uint(g.Starts[e[0]+1]-g.Starts[e[0]])
		}
	}
	for i, n := range g.Nodes {
		if slices.ContainsFunc(n.Inputs, beyond(i)) {
			return nil, fmt.Errorf("the node %q reads what no earlier node gives", n.Name)
		}
	}
	if len(g.Heads) == 0 || slices.ContainsFunc(g.Heads, beyond(len(g.Nodes))) {
		return nil, errors.New("it has no outputs, or one that no node gives")
	}
	for _, head := range g.Heads {
		// MXNet would point the output's handle at the variable, and not write to its memory.
		if n := g.Nodes[head[0]]; n.Op == variable {
			return nil, fmt.Errorf("the output %q is a variable; pass it through mx.sym.identity", n.Name)
		}
	}
	return g, nil
}

// countInputs refuses a node that lacks an input, on which MXNet would crash.
func (g *graph) countInputs() error {
	// MXNet itself completes the nodes of files from before version 1.
	if version, _ := g.Attrs.Version[1].(float64); version < 10000 {
		return nil
	}
	for _, n := range g.Nodes {
		if want := n.arity(); len(n.Inputs) < want {
			return fmt.Errorf("the node %q has %d inputs, and %s takes %d", n.Name, len(n.Inputs), n.Op, want)
		}
	}
	return nil
}

// arity counts the variables that MXNet makes up for such a node when it is given
// no inputs. It is 0 if MXNet makes no such node.
func (n *node) arity() int {
	if n.Op == variable {
		return 0
	}
	var keys, values []string
	for key, value := range n.Attrs {
		keys, values = append(keys, key), append(values, value)
	}
	var symbol uintptr
	var names list[uintptr]
	creator, err := findOperator(n.Op)
	if err != nil || check(mx.newSymbol.Call(creator, uintptr(len(keys)), uintptr(unsafe.Pointer(unsafe.SliceData(cStrings(keys...)))),
		uintptr(unsafe.Pointer(unsafe.SliceData(cStrings(values...)))), uintptr(unsafe.Pointer(&symbol)))) != nil {
		return 0
	}
	defer mx.freeSymbol.Call(symbol)
	if check(mx.compose.Call(symbol, uintptr(unsafe.Pointer(native.CString(n.Name))), 0, 0, 0)) == nil {
		mx.listInputs.Call(symbol, allInputs, uintptr(unsafe.Pointer(&names.count)), uintptr(unsafe.Pointer(&names.first)))
	}
	return int(names.count)
}

// labels returns the variables that only a loss such as SoftmaxOutput reads, in training.
func (g *graph) labels() map[string]bool {
	labels := map[string]bool{}
	for _, n := range g.Nodes {
		for i, input := range n.Inputs {
			if from := &g.Nodes[input[0]]; from.Op == variable {
				soFar, seen := labels[from.Name]
				labels[from.Name] = (soFar || !seen) && i == 1 && (strings.HasSuffix(n.Op, "Output") || n.Op == "Softmax")
			}
		}
	}
	return labels
}

func (g *graph) declaresType(name string) bool {
	return slices.ContainsFunc(g.Nodes, func(n node) bool { return n.Op == variable && n.Name == name && n.Attrs["__dtype__"] != "" })
}
