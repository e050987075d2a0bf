// Code generated from matmul_wrapping.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"
)

//go:embed matmul_wrapping.spv
var codeMatmulWrapping string

var moduleMatmulWrapping = Module{Name: "matmul_wrapping", Code: codeMatmulWrapping, Constants: 3, UsesMatrices: false}

// MatmulWrapping holds the constants and then the parameters of matmul_wrapping.comp.
type MatmulWrapping struct {
	Threads int
	Side    int
	Size    int

	A    Side
	B    Side
	Pass Pass
}

func (p *MatmulWrapping) encode(l *Launch) {
	l.Module = &moduleMatmulWrapping
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Side))
	l.constant(uint32(p.Size))
	l.putSide(&p.A)
	l.putSide(&p.B)
	l.putPass(&p.Pass)
}
