// Code generated from block_matvec.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"
)

//go:embed block_matvec.spv
var codeBlockMatvec string

var moduleBlockMatvec = Module{Name: "block_matvec", Code: codeBlockMatvec, Constants: 4, UsesMatrices: false}

// BlockMatvec holds the constants and then the parameters of block_matvec.comp.
type BlockMatvec struct {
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

func (p *BlockMatvec) encode(l *Launch) {
	l.Module = &moduleBlockMatvec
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
