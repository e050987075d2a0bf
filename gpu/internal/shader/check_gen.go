// Code generated from check.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed check.spv
var codeCheck string

var moduleCheck = Module{Name: "check", Code: codeCheck, Constants: 2, UsesMatrices: false}

// Check holds the constants and then the parameters of check.comp.
type Check struct {
	Threads int
	Type    op.DType

	Values      In
	Findings    Out
	ValueLayout Layout
	Limit       int64
	Count       int
}

func (p *Check) encode(l *Launch) {
	l.Module = &moduleCheck
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Type))
	l.putOperand(p.Values.span, false)
	l.putOperand(p.Findings.span, true)
	l.putLayout(&p.ValueLayout)
	l.put64(uint64(p.Limit))
	l.put32(uint32(p.Count))
}
