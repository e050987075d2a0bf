// Code generated from encode_blocks.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"
)

//go:embed encode_blocks.spv
var codeEncodeBlocks string

var moduleEncodeBlocks = Module{Name: "encode_blocks", Code: codeEncodeBlocks, Constants: 2, UsesMatrices: false}

// EncodeBlocks holds the constants and then the parameters of encode_blocks.comp.
type EncodeBlocks struct {
	Threads int
	Nibbles bool

	Src    In
	Blocks Out
	Spans  int
}

func (p *EncodeBlocks) encode(l *Launch) {
	l.Module = &moduleEncodeBlocks
	l.constant(uint32(p.Threads))
	l.constant(bit(p.Nibbles))
	l.putOperand(p.Src.span, false)
	l.putOperand(p.Blocks.span, true)
	l.put32(uint32(p.Spans))
}
