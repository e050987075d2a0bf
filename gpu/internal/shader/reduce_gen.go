// Code generated from reduce.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed reduce.spv
var codeReduce string

var moduleReduce = Module{Name: "reduce", Code: codeReduce, Constants: 4, UsesMatrices: false}

// Reduce holds the constants and then the parameters of reduce.comp.
type Reduce struct {
	Threads int
	Kind    int
	Type    op.DType
	Vector  bool

	Src           In
	Dst           Out
	Starts        Layout
	Along         Layout
	DstStarts     Layout
	Tiling        [6]int
	SrcType       int
	DstType       int
	Divisor       float32
	TakesRoot     bool
	WantsLeast    bool
	WantsPosition bool
}

func (p *Reduce) encode(l *Launch) {
	l.Module = &moduleReduce
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Kind))
	l.constant(uint32(p.Type))
	l.constant(bit(p.Vector))
	l.putOperand(p.Src.span, false)
	l.putOperand(p.Dst.span, true)
	l.putLayout(&p.Starts)
	l.putLayout(&p.Along)
	l.putLayout(&p.DstStarts)
	for i := range p.Tiling {
		l.put32(uint32(p.Tiling[i]))
	}
	l.put32(uint32(p.SrcType))
	l.put32(uint32(p.DstType))
	l.putFloat(p.Divisor)
	l.put32(bit(p.TakesRoot))
	l.put32(bit(p.WantsLeast))
	l.put32(bit(p.WantsPosition))
}
