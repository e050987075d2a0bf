// Code generated from matmul.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed matmul.spv
var codeMatmul string

var moduleMatmul = Module{Name: "matmul", Code: codeMatmul, Constants: 7, UsesMatrices: false}

// Matmul holds the constants and then the parameters of matmul.comp.
type Matmul struct {
	Threads int
	Side    int
	Quads   int
	AType   op.DType
	BType   op.DType
	AAlong  bool
	BAlong  bool

	A    Side
	B    Side
	Pass Pass
}

func (p *Matmul) encode(l *Launch) {
	l.Module = &moduleMatmul
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Side))
	l.constant(uint32(p.Quads))
	l.constant(uint32(p.AType))
	l.constant(uint32(p.BType))
	l.constant(bit(p.AAlong))
	l.constant(bit(p.BAlong))
	l.putSide(&p.A)
	l.putSide(&p.B)
	l.putPass(&p.Pass)
}
