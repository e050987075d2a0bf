// Code generated from matmul_cooperative.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"
)

//go:embed matmul_cooperative.spv
var codeMatmulCooperative string

var moduleMatmulCooperative = Module{Name: "matmul_cooperative", Code: codeMatmulCooperative, Constants: 9, UsesMatrices: true}

// MatmulCooperative holds the constants and then the parameters of matmul_cooperative.comp.
type MatmulCooperative struct {
	Threads   int
	Subgroups int
	M         int
	N         int
	K         int
	Down      int
	Across    int
	AAlong    bool
	BAlong    bool

	A    Side
	B    Side
	Pass Pass
}

func (p *MatmulCooperative) encode(l *Launch) {
	l.Module = &moduleMatmulCooperative
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Subgroups))
	l.constant(uint32(p.M))
	l.constant(uint32(p.N))
	l.constant(uint32(p.K))
	l.constant(uint32(p.Down))
	l.constant(uint32(p.Across))
	l.constant(bit(p.AAlong))
	l.constant(bit(p.BAlong))
	l.putSide(&p.A)
	l.putSide(&p.B)
	l.putPass(&p.Pass)
}
