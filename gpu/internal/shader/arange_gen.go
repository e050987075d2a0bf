// Code generated from arange.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed arange.spv
var codeArange string

var moduleArange = Module{Name: "arange", Code: codeArange, Constants: 3, UsesMatrices: false}

// Arange holds the constants and then the parameters of arange.comp.
type Arange struct {
	Threads int
	Type    op.DType
	Whole   bool

	Dst       Out
	Start     uint64
	Increment uint64
	Count     int
}

func (p *Arange) encode(l *Launch) {
	l.Module = &moduleArange
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Type))
	l.constant(bit(p.Whole))
	l.putOperand(p.Dst.span, true)
	l.put64(p.Start)
	l.put64(p.Increment)
	l.put32(uint32(p.Count))
}
