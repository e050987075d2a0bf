package shader

import "github.com/ebbml/ebb/internal/op"

// A Side is an operand of a product, seen as lines that run along the inner axis: the rows of the left
// operand, or the columns of the right one. Steps count elements.
type Side struct {
	Data  In
	Batch Layout
	// Lines come in panels of op.PanelCols, whose first lines are PanelStep apart.
	LineStep, PanelStep, DepthStep int
	// IsAligned says that four elements can be loaded at once, in the direction that the shader reads.
	IsAligned bool
}

// A Pass is the part of a product that one dispatch computes.
type Pass struct {
	// Dst has a matrix for each item of the batch, and all of those for each part.
	Dst                 Out
	Type                op.DType
	Batches, Rows, Cols int
	Down, Across        int // the strides of a matrix in Dst
	// The pass covers the inner axis from From up to To, and each of its parts covers PartDepth of that.
	From, To, PartDepth int
	FirstGroup          int
	// Adds says to add to what Dst holds, and IsAligned that four columns can be stored at once.
	Adds, IsAligned bool
}

// putSide writes the Side of product.glsl.
func (l *Launch) putSide(s *Side) {
	l.putOperand(s.Data.span, false)
	l.putLayout(&s.Batch)
	for _, v := range [...]int{s.LineStep, s.PanelStep, s.DepthStep} {
		l.put32(uint32(v))
	}
	l.put32(bit(s.IsAligned))
}

// putPass writes the Pass of product.glsl.
func (l *Launch) putPass(p *Pass) {
	l.putOperand(p.Dst.span, true)
	for _, v := range [...]int{int(p.Type), p.Batches, p.Rows, p.Cols, p.Down, p.Across, p.From, p.To, p.PartDepth, p.FirstGroup} {
		l.put32(uint32(v))
	}
	l.put32(bit(p.Adds))
	l.put32(bit(p.IsAligned))
}
