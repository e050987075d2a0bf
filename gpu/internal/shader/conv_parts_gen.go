// Code generated from conv_parts.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed conv_parts.spv
var codeConvParts string

var moduleConvParts = Module{Name: "conv_parts", Code: codeConvParts, Constants: 2, UsesMatrices: false}

// ConvParts holds the constants and then the parameters of conv_parts.comp.
type ConvParts struct {
	Threads int
	Type    op.DType

	Sums   In
	Result Out
	Parts  int
	Count  int
}

func (p *ConvParts) encode(l *Launch) {
	l.Module = &moduleConvParts
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Type))
	l.putOperand(p.Sums.span, false)
	l.putOperand(p.Result.span, true)
	l.put32(uint32(p.Parts))
	l.put32(uint32(p.Count))
}
