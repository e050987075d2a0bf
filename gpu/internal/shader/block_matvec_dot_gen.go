// Code generated from block_matvec_dot.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"
)

//go:embed block_matvec_dot.spv
var codeBlockMatvecDot string

var moduleBlockMatvecDot = Module{Name: "block_matvec_dot", Code: codeBlockMatvecDot, Constants: 4, UsesMatrices: false}

// BlockMatvecDot holds the constants and then the parameters of block_matvec_dot.comp.
type BlockMatvecDot struct {
	Threads int
	Rows    int
	Lanes   int
	Format  int

	Levels   In
	Terms    In
	Blocks   In
	Pass     Pass
	RowSpans int
	RowBytes int
}

func (p *BlockMatvecDot) encode(l *Launch) {
	l.Module = &moduleBlockMatvecDot
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Rows))
	l.constant(uint32(p.Lanes))
	l.constant(uint32(p.Format))
	l.putOperand(p.Levels.span, false)
	l.putOperand(p.Terms.span, false)
	l.putOperand(p.Blocks.span, false)
	l.putPass(&p.Pass)
	l.put32(uint32(p.RowSpans))
	l.put32(uint32(p.RowBytes))
}
