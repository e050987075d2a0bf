// Code generated from rotary.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"
)

//go:embed rotary.spv
var codeRotary string

var moduleRotary = Module{Name: "rotary", Code: codeRotary, Constants: 1, UsesMatrices: false}

// Rotary holds the constants and then the parameters of rotary.comp.
type Rotary struct {
	Threads int

	Src         In
	Cosines     In
	Sines       In
	Dst         Out
	SrcLines    Layout
	CosineLines Layout
	SineLines   Layout
	SrcStep     int
	CosineStep  int
	SineStep    int
	Lines       int
	Width       int
	Pairs       int
	Interleaved bool
}

func (p *Rotary) encode(l *Launch) {
	l.Module = &moduleRotary
	l.constant(uint32(p.Threads))
	l.putOperand(p.Src.span, false)
	l.putOperand(p.Cosines.span, false)
	l.putOperand(p.Sines.span, false)
	l.putOperand(p.Dst.span, true)
	l.putLayout(&p.SrcLines)
	l.putLayout(&p.CosineLines)
	l.putLayout(&p.SineLines)
	l.put32(uint32(p.SrcStep))
	l.put32(uint32(p.CosineStep))
	l.put32(uint32(p.SineStep))
	l.put32(uint32(p.Lines))
	l.put32(uint32(p.Width))
	l.put32(uint32(p.Pairs))
	l.put32(bit(p.Interleaved))
}
