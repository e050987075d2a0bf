// Code generated from chain.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed chain.spv
var codeChain string

var moduleChain = Module{Name: "chain", Code: codeChain, Constants: 4, UsesMatrices: false}

// Chain holds the constants and then the parameters of chain.comp.
type Chain struct {
	Threads  int
	Type     op.DType
	Families int
	Slots    int

	Dst       Out
	Count     int
	LinkCount int
	Links     []ChainLink
}

func (p *Chain) encode(l *Launch) {
	l.Module = &moduleChain
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Type))
	l.constant(uint32(p.Families))
	l.constant(uint32(p.Slots))
	l.putOperand(p.Dst.span, true)
	l.put32(uint32(p.Count))
	l.put32(uint32(p.LinkCount))
	for i := range p.Links {
		p.Links[i].put(l)
	}
}

// ChainLink is the shader's Link.
type ChainLink struct {
	A           In
	B           In
	ALayout     Layout
	BLayout     Layout
	Scalar      uint64
	High        uint64
	Instruction int
	AFrom       int
	BFrom       int
	Slot        int
}

func (p *ChainLink) put(l *Launch) {
	l.align(8)
	l.putOperand(p.A.span, false)
	l.putOperand(p.B.span, false)
	l.putLayout(&p.ALayout)
	l.putLayout(&p.BLayout)
	l.put64(p.Scalar)
	l.put64(p.High)
	l.put32(uint32(p.Instruction))
	l.put32(uint32(p.AFrom))
	l.put32(uint32(p.BFrom))
	l.put32(uint32(p.Slot))
	l.align(8)
}
