// Package optimize rewrites a graph at load, so that it gives the same results with less work.
package optimize

import (
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// A rule looks at a node and at those that give its inputs, and rewrites it if they match a pattern.
// It must hold for inputs of any shape and type, since those are known only in a run.
type rule func(n *graph.Node)

// passes lists the rules. Those of one pass are tried on each node, in order, before the next pass begins.
func passes(m *graph.Model, matrices packer) [][]rule {
	return [][]rule{
		{fuseSoftmax}, // before folding, which would round differently
		{foldConstants},
		{foldConstants, typesOf(m.Graph).dropCast, dropNeutral}, // folding again, in the branches that were inlined
		{fuseDynamicProduct, fuseStaticProduct, fuseProductBias, fuseStaticConv, gatherBeforeDequantizing},
		{fuseRoundTrip, matrices.packIntegers, packNBits},
		{foldIntoConv, fuseAttention, fuseNorm, fuseNormWeights, fuseActivation},
		{foldPad},
		{keepChannelsLast},
	}
}

// Model applies every rule.
func Model(m *graph.Model) error {
	return m.Rewrite(func() {
		matrices := newPacker()
		for _, pass := range passes(m, matrices) {
			for n := range m.Graph.All() {
				for _, apply := range pass {
					if n.IsAlive() {
						apply(n)
					}
				}
			}
		}
		if !m.IsOnGPU() { // whose products read plain matrices best
			matrices.packAll(m.Graph)
		}
	})
}
