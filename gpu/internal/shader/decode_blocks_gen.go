// Code generated from decode_blocks.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"
)

//go:embed decode_blocks.spv
var codeDecodeBlocks string

var moduleDecodeBlocks = Module{Name: "decode_blocks", Code: codeDecodeBlocks, Constants: 2, UsesMatrices: false}

// DecodeBlocks holds the constants and then the parameters of decode_blocks.comp.
type DecodeBlocks struct {
	Threads int
	Format  int

	Blocks   In
	Dst      Out
	Rows     Layout
	RowSpans int
	Spans    int
}

func (p *DecodeBlocks) encode(l *Launch) {
	l.Module = &moduleDecodeBlocks
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Format))
	l.putOperand(p.Blocks.span, false)
	l.putOperand(p.Dst.span, true)
	l.putLayout(&p.Rows)
	l.put32(uint32(p.RowSpans))
	l.put32(uint32(p.Spans))
}
