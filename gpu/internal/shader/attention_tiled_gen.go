// Code generated from attention_tiled.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed attention_tiled.spv
var codeAttentionTiled string

var moduleAttentionTiled = Module{Name: "attention_tiled", Code: codeAttentionTiled, Constants: 5, UsesMatrices: false}

// AttentionTiled holds the constants and then the parameters of attention_tiled.comp.
type AttentionTiled struct {
	Threads int
	Type    op.DType
	Vectors bool
	Rows    int
	Columns int

	Q             In
	Mask          In
	Table         In
	Result        Out
	States        Out
	Sums          Out
	QItems        Layout
	KItems        Layout
	VItems        Layout
	MaskItems     Layout
	ResultItems   Layout
	QHeads        Layout
	MaskHeads     Layout
	ResultHeads   Layout
	QStrides      [2]int
	KStrides      [2]int
	VStrides      [2]int
	MaskStrides   [2]int
	ResultStride  int
	Heads         int
	Queries       int
	Keys          int
	Width         int
	ValueWidth    int
	Tiles         int
	FirstTile     int
	Slices        int
	Parts         int
	PartKeys      int
	Scale         float32
	Causal        bool
	MaskIsBool    bool
	Sequences     int
	FewestQueries int
	MostQueries   int
	SequenceTiles int
	Window        int
	Slots         int
	Pages         []In
}

func (p *AttentionTiled) encode(l *Launch) {
	l.Module = &moduleAttentionTiled
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Type))
	l.constant(bit(p.Vectors))
	l.constant(uint32(p.Rows))
	l.constant(uint32(p.Columns))
	l.putOperand(p.Q.span, false)
	l.putOperand(p.Mask.span, false)
	l.putOperand(p.Table.span, false)
	l.putOperand(p.Result.span, true)
	l.putOperand(p.States.span, true)
	l.putOperand(p.Sums.span, true)
	l.putLayout(&p.QItems)
	l.putLayout(&p.KItems)
	l.putLayout(&p.VItems)
	l.putLayout(&p.MaskItems)
	l.putLayout(&p.ResultItems)
	l.putLayout(&p.QHeads)
	l.putLayout(&p.MaskHeads)
	l.putLayout(&p.ResultHeads)
	for i := range p.QStrides {
		l.put32(uint32(p.QStrides[i]))
	}
	for i := range p.KStrides {
		l.put32(uint32(p.KStrides[i]))
	}
	for i := range p.VStrides {
		l.put32(uint32(p.VStrides[i]))
	}
	for i := range p.MaskStrides {
		l.put32(uint32(p.MaskStrides[i]))
	}
	l.put32(uint32(p.ResultStride))
	l.put32(uint32(p.Heads))
	l.put32(uint32(p.Queries))
	l.put32(uint32(p.Keys))
	l.put32(uint32(p.Width))
	l.put32(uint32(p.ValueWidth))
	l.put32(uint32(p.Tiles))
	l.put32(uint32(p.FirstTile))
	l.put32(uint32(p.Slices))
	l.put32(uint32(p.Parts))
	l.put32(uint32(p.PartKeys))
	l.putFloat(p.Scale)
	l.put32(bit(p.Causal))
	l.put32(bit(p.MaskIsBool))
	l.put32(uint32(p.Sequences))
	l.put32(uint32(p.FewestQueries))
	l.put32(uint32(p.MostQueries))
	l.put32(uint32(p.SequenceTiles))
	l.put32(uint32(p.Window))
	l.put32(uint32(p.Slots))
	for i := range p.Pages {
		l.putOperand(p.Pages[i].span, false)
	}
}
