// Code generated from sort.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"
)

//go:embed sort.spv
var codeSort string

var moduleSort = Module{Name: "sort", Code: codeSort, Constants: 3, UsesMatrices: false}

// Sort holds the constants and then the parameters of sort.comp.
type Sort struct {
	Threads int
	Wide    bool
	Merges  bool

	Src         In
	Entries     In
	Sorted      Out
	Values      Out
	Positions   Out
	Starts      Layout
	DstStarts   Layout
	SrcType     int
	SrcStep     int
	DstStep     int
	Lines       int
	Count       int
	SortedCount int
	Width       int
	Kept        int
	Limit       int
	Descending  bool
}

func (p *Sort) encode(l *Launch) {
	l.Module = &moduleSort
	l.constant(uint32(p.Threads))
	l.constant(bit(p.Wide))
	l.constant(bit(p.Merges))
	l.putOperand(p.Src.span, false)
	l.putOperand(p.Entries.span, false)
	l.putOperand(p.Sorted.span, true)
	l.putOperand(p.Values.span, true)
	l.putOperand(p.Positions.span, true)
	l.putLayout(&p.Starts)
	l.putLayout(&p.DstStarts)
	l.put32(uint32(p.SrcType))
	l.put32(uint32(p.SrcStep))
	l.put32(uint32(p.DstStep))
	l.put32(uint32(p.Lines))
	l.put32(uint32(p.Count))
	l.put32(uint32(p.SortedCount))
	l.put32(uint32(p.Width))
	l.put32(uint32(p.Kept))
	l.put32(uint32(p.Limit))
	l.put32(bit(p.Descending))
}
