// Code generated from round_spans.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"
)

//go:embed round_spans.spv
var codeRoundSpans string

var moduleRoundSpans = Module{Name: "round_spans", Code: codeRoundSpans, Constants: 1, UsesMatrices: false}

// RoundSpans holds the constants and then the parameters of round_spans.comp.
type RoundSpans struct {
	Threads int

	Src    In
	Levels Out
	Terms  Out
	Spans  int
}

func (p *RoundSpans) encode(l *Launch) {
	l.Module = &moduleRoundSpans
	l.constant(uint32(p.Threads))
	l.putOperand(p.Src.span, false)
	l.putOperand(p.Levels.span, true)
	l.putOperand(p.Terms.span, true)
	l.put32(uint32(p.Spans))
}
