package graph

import "slices"

// firstSetting gives the input of an operator from which on no gradient reaches any.
var firstSetting = map[string]int{
	"Shape": 0, "Size": 0, "ConstantOfShape": 0, "Range": 0, "NonMaxSuppression": 0, "NonZero": 0, "ArgMax": 0, "ArgMin": 0,
	"Equal": 0, "Less": 0, "LessOrEqual": 0, "Greater": 0, "GreaterOrEqual": 0,
	"Resize": 1, "Upsample": 1, "Reshape": 1, "Expand": 1, "Slice": 1, "Split": 1, "Tile": 1, "TopK": 1, "Gather": 1,
	"CastLike": 1, "Dropout": 1, "RoiAlign": 1, "MaxRoiPool": 1,
}

// fixSettings makes constants of the initializers that reach the outputs only as settings, such as the
// scales of a Resize. Weight decay would change them.
func (g *Graph) fixSettings() {
	reached := map[*Edge]bool{}
	g.followGradient(reached)
	for n := range g.All() {
		for _, e := range n.In {
			if e != nil && !reached[e] {
				e.isWeight = false
			}
		}
	}
}

func (g *Graph) followGradient(reached map[*Edge]bool) {
	for _, e := range g.Outputs() {
		reached[e] = true
	}
	for _, n := range slices.Backward(g.nodes) {
		if !slices.ContainsFunc(n.Out, func(e *Edge) bool { return e != nil && reached[e] }) {
			continue
		}
		for body := range n.bodies() {
			body.followGradient(reached)
		}
		first, hasSettings := firstSetting[n.Op]
		for i, e := range n.In {
			reached[e] = reached[e] || !hasSettings || i < first
		}
	}
}
