// Code generated from matvec.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed matvec.spv
var codeMatvec string

var moduleMatvec = Module{Name: "matvec", Code: codeMatvec, Constants: 6, UsesMatrices: false}

// Matvec holds the constants and then the parameters of matvec.comp.
type Matvec struct {
	Threads int
	Rows    int
	Lanes   int
	AType   op.DType
	BType   op.DType
	BAlong  bool

	A    Side
	B    Side
	Pass Pass
}

func (p *Matvec) encode(l *Launch) {
	l.Module = &moduleMatvec
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Rows))
	l.constant(uint32(p.Lanes))
	l.constant(uint32(p.AType))
	l.constant(uint32(p.BType))
	l.constant(bit(p.BAlong))
	l.putSide(&p.A)
	l.putSide(&p.B)
	l.putPass(&p.Pass)
}
