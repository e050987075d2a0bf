// Code generated from triangle.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed triangle.spv
var codeTriangle string

var moduleTriangle = Module{Name: "triangle", Code: codeTriangle, Constants: 2, UsesMatrices: false}

// Triangle holds the constants and then the parameters of triangle.comp.
type Triangle struct {
	Threads int
	Type    op.DType

	Src       In
	Dst       Out
	SrcLayout Layout
	Lowest    int
	Highest   int
	Rows      int
	Cols      int
	Count     int
}

func (p *Triangle) encode(l *Launch) {
	l.Module = &moduleTriangle
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Type))
	l.putOperand(p.Src.span, false)
	l.putOperand(p.Dst.span, true)
	l.putLayout(&p.SrcLayout)
	l.put32(uint32(p.Lowest))
	l.put32(uint32(p.Highest))
	l.put32(uint32(p.Rows))
	l.put32(uint32(p.Cols))
	l.put32(uint32(p.Count))
}
