package optimize

import (
	"cmp"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

type packer struct {
	products map[*graph.Edge]int    // counts those by each edge
	panels   map[packed]*graph.Edge // since several nodes may multiply by one matrix
}

func newPacker() packer { return packer{map[*graph.Edge]int{}, map[packed]*graph.Edge{}} }

// packAll takes the largest matrices first. Each is held twice for a moment, and that then happens
// before the others have been read.
func (p packer) packAll(g *graph.Graph) {
	var nodes []*graph.Node
	sizes := map[*graph.Node]int{}
	for n := range g.All() {
		if n.Op == "MatMul" || n.Op == "Gemm" {
			p.products[n.Input(1)]++
			if shape, ok := floatConstant(n.Input(1)); ok && len(shape) == 2 {
				nodes, sizes[n] = append(nodes, n), shape[0]*shape[1]
			}
		}
	}
	slices.SortStableFunc(nodes, func(a, b *graph.Node) int { return cmp.Compare(sizes[b], sizes[a]) })
	for _, n := range nodes {
		p.pack(n)
	}
}

type packed struct {
	matrix     *graph.Edge
	transposed bool
}

// pack lays a constant matrix out, once, in the order in which products read it.
func (p packer) pack(n *graph.Node) {
	if n.Input(0) == nil || !isPlainProduct(n) {
		return
	}
	key := packed{n.Input(1), n.Flag("transB", false)}
	_, shape, _ := key.matrix.Describe()
	rows, cols := shape[0], shape[1]
	if key.transposed {
		rows, cols = cols, rows
	}
	// A narrow matrix would be padded to a panel, and one that is also a table of embeddings would be held twice.
	if cols < op.PanelCols || rows == 0 || p.products[key.matrix] < key.matrix.Uses() || key.matrix.SharesMemory() {
		return
	}
	isGemm := n.Op == "Gemm"
	n.Become("ebb.PackedMatMul", func(c *graph.Call) {
		c.Need(!isGemm || c.Rank(0) == 2, "its first input is not a matrix")
		y := c.PackedMatMul(c.Tensor(0), ebb.PackedMatrix{Panels: c.Tensor(1), Rows: rows, Cols: cols}, ebb.Tensor{})
		if c.Has(2) {
			y = c.Add(y, c.BroadcastTo(c.Tensor(2), c.Tensor(0).Dim(0), cols))
		}
		c.Return(y)
	}, n.In[0], p.panelsOf(n, key), n.Input(2))
}

func (p packer) panelsOf(n *graph.Node, key packed) *graph.Edge {
	if p.panels[key] == nil {
		p.panels[key] = n.Compute(func(c *graph.Call) {
			w := c.Tensor(0)
			if key.transposed {
				w = c.Transpose(w)
			}
			c.Return(c.PackMatrix(w).Panels)
		}, key.matrix)
	}
	return p.panels[key]
}
