// Code generated from pool.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed pool.spv
var codePool string

var modulePool = Module{Name: "pool", Code: codePool, Constants: 4, UsesMatrices: false}

// Pool holds the constants and then the parameters of pool.comp.
type Pool struct {
	Threads  int
	Type     op.DType
	Maximum  bool
	Gradient bool

	Source        In
	Winners       In
	Result        Out
	Planes        Layout
	SourceStrides [2]int
	SourceExtents [2]int
	ResultExtents [2]int
	Sizes         [2]int
	Strides       [2]int
	Paddings      [2]int
	Dilations     [2]int
	First         int
	End           int
	Lanes         int
	Taps          float32
	FindsWinners  bool
}

func (p *Pool) encode(l *Launch) {
	l.Module = &modulePool
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Type))
	l.constant(bit(p.Maximum))
	l.constant(bit(p.Gradient))
	l.putOperand(p.Source.span, false)
	l.putOperand(p.Winners.span, false)
	l.putOperand(p.Result.span, true)
	l.putLayout(&p.Planes)
	for i := range p.SourceStrides {
		l.put32(uint32(p.SourceStrides[i]))
	}
	for i := range p.SourceExtents {
		l.put32(uint32(p.SourceExtents[i]))
	}
	for i := range p.ResultExtents {
		l.put32(uint32(p.ResultExtents[i]))
	}
	for i := range p.Sizes {
		l.put32(uint32(p.Sizes[i]))
	}
	for i := range p.Strides {
		l.put32(uint32(p.Strides[i]))
	}
	for i := range p.Paddings {
		l.put32(uint32(p.Paddings[i]))
	}
	for i := range p.Dilations {
		l.put32(uint32(p.Dilations[i]))
	}
	l.put32(uint32(p.First))
	l.put32(uint32(p.End))
	l.put32(uint32(p.Lanes))
	l.putFloat(p.Taps)
	l.put32(bit(p.FindsWinners))
}
