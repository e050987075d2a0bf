// Code generated from block_matmul.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"
)

//go:embed block_matmul.spv
var codeBlockMatmul string

var moduleBlockMatmul = Module{Name: "block_matmul", Code: codeBlockMatmul, Constants: 3, UsesMatrices: false}

// BlockMatmul holds the constants and then the parameters of block_matmul.comp.
type BlockMatmul struct {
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

func (p *BlockMatmul) encode(l *Launch) {
	l.Module = &moduleBlockMatmul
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
