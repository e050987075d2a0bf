// Code generated from block_matmul_dot.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"
)

//go:embed block_matmul_dot.spv
var codeBlockMatmulDot string

var moduleBlockMatmulDot = Module{Name: "block_matmul_dot", Code: codeBlockMatmulDot, Constants: 3, UsesMatrices: false}

// BlockMatmulDot holds the constants and then the parameters of block_matmul_dot.comp.
type BlockMatmulDot struct {
	Threads int
	Rows    int
	Format  int

	Levels   In
	Terms    In
	Blocks   In
	Pass     Pass
	RowSpans int
	RowBytes int
}

func (p *BlockMatmulDot) encode(l *Launch) {
	l.Module = &moduleBlockMatmulDot
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Rows))
	l.constant(uint32(p.Format))
	l.putOperand(p.Levels.span, false)
	l.putOperand(p.Terms.span, false)
	l.putOperand(p.Blocks.span, false)
	l.putPass(&p.Pass)
	l.put32(uint32(p.RowSpans))
	l.put32(uint32(p.RowBytes))
}
