// Code generated from scan.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"
)

//go:embed scan.spv
var codeScan string

var moduleScan = Module{Name: "scan", Code: codeScan, Constants: 2, UsesMatrices: false}

// Scan holds the constants and then the parameters of scan.comp.
type Scan struct {
	Threads int
	Floats  bool

	Src        In
	Carries    In
	Dst        Out
	Starts     Layout
	DstStarts  Layout
	Tiling     [6]int
	SrcType    int
	DstType    int
	SrcStep    int
	DstStep    int
	OnlyTotals bool
}

func (p *Scan) encode(l *Launch) {
	l.Module = &moduleScan
	l.constant(uint32(p.Threads))
	l.constant(bit(p.Floats))
	l.putOperand(p.Src.span, false)
	l.putOperand(p.Carries.span, false)
	l.putOperand(p.Dst.span, true)
	l.putLayout(&p.Starts)
	l.putLayout(&p.DstStarts)
	for i := range p.Tiling {
		l.put32(uint32(p.Tiling[i]))
	}
	l.put32(uint32(p.SrcType))
	l.put32(uint32(p.DstType))
	l.put32(uint32(p.SrcStep))
	l.put32(uint32(p.DstStep))
	l.put32(bit(p.OnlyTotals))
}
