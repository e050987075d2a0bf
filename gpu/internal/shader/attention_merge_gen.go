// Code generated from attention_merge.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed attention_merge.spv
var codeAttentionMerge string

var moduleAttentionMerge = Module{Name: "attention_merge", Code: codeAttentionMerge, Constants: 2, UsesMatrices: false}

// AttentionMerge holds the constants and then the parameters of attention_merge.comp.
type AttentionMerge struct {
	Threads int
	Type    op.DType

	States In
	Sums   In
	Result Out
	Rows   int
	Parts  int
	Width  int
	Pitch  int
}

func (p *AttentionMerge) encode(l *Launch) {
	l.Module = &moduleAttentionMerge
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Type))
	l.putOperand(p.States.span, false)
	l.putOperand(p.Sums.span, false)
	l.putOperand(p.Result.span, true)
	l.put32(uint32(p.Rows))
	l.put32(uint32(p.Parts))
	l.put32(uint32(p.Width))
	l.put32(uint32(p.Pitch))
}
