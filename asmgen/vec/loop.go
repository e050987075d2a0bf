package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// laneMasks holds 8 true lanes and then 8 false ones.
var laneMasks operand.Mem

func declareLaneMasks() {
	laneMasks = build.GLOBL("laneMasks", build.RODATA|build.NOPTR)
	for lane := range 16 {
		build.DATA(4*lane, operand.U32(uint32(int32(lane-8)>>31)))
	}
}

func pointer(param string) reg.Register { return build.Load(build.Param(param), build.GP64()) }

// An elementLoop runs over the number of elements in the parameter n.
type elementLoop struct {
	*target
	index, left reg.Register
}

func (t *target) elementLoop() elementLoop {
	s := elementLoop{t, build.GP64(), build.Load(build.Param("n"), build.GP64())}
	build.XORQ(s.index, s.index)
	return s
}

func (s elementLoop) address(base reg.Register, size, ahead int) operand.Mem {
	return operand.Mem{Base: base, Index: s.index, Scale: uint8(size), Disp: size * ahead}
}

// by repeats body for as long as count elements are left.
func (s elementLoop) by(count int, body func()) {
	top, toTop := s.label("loop")
	end, toEnd := s.label("done")
	build.CMPQ(s.left, operand.U32(count))
	build.JL(toEnd)
	build.Label(top)
	body()
	build.ADDQ(operand.U32(count), s.index)
	build.SUBQ(operand.U32(count), s.left)
	build.CMPQ(s.left, operand.U32(count))
	build.JGE(toTop)
	build.Label(end)
}

// A part is one vector of an elementLoop. The last may have a mask, and then runs the
// same instructions as the others, so it gives the same results.
type part struct {
	elementLoop
	nth  int // among the parts of one iteration of the loop
	mask value
}

// vectors calls body with unroll parts at a time, then one, then a masked one.
func (s elementLoop) vectors(unroll int, body func([]part)) {
	parts := make([]part, unroll)
	for i := range parts {
		parts[i] = part{elementLoop: s, nth: i}
	}
	if unroll > 1 {
		s.by(unroll*s.lanes, func() { body(parts) })
	}
	s.by(s.lanes, func() { body(parts[:1]) })
	end, toEnd := s.label("done")
	build.TESTQ(s.left, s.left)
	build.JZ(toEnd)
	body([]part{{elementLoop: s, mask: s.tailMask()}})
	build.Label(end)
}

func (s elementLoop) tailMask() value {
	r := build.GP64()
	if s.wide() {
		mask := build.K()
		build.XORQ(r, r)
		build.BTSQ(s.left, r)
		build.DECQ(r)
		build.KMOVW(r.As32(), mask)
		return mask
	}
	back := build.GP64()
	build.LEAQ(laneMasks, r)
	build.IMUL3Q(operand.I8(-size()), s.left, back)
	return s.copy(operand.Mem{Base: r, Index: back, Scale: 1, Disp: 32})
}

// load gives zeros in the lanes past the end, which it does not read.
func (p part) load(base reg.Register) value {
	r, from := p.register(), p.address(base, size(), p.nth*p.lanes)
	switch {
	case p.mask == nil:
		build.VMOVUPS(from, r)
	case p.wide():
		byType(build.VMOVUPS_Z, build.VMOVUPD_Z)(from, p.mask, r)
	default:
		byType(build.VMASKMOVPS, build.VMASKMOVPD)(from, p.mask, r)
	}
	return r
}

// padded replaces the lanes past the end.
func (p part) padded(v value, with float64) value {
	if p.mask == nil {
		return v
	}
	return p.blend(p.mask, v, p.constant(with))
}

func (p part) store(base reg.Register, v value) {
	switch to := p.address(base, size(), p.nth*p.lanes); {
	case p.mask == nil:
		build.VMOVUPS(v, to)
	case p.wide():
		byType(build.VMOVUPS, build.VMOVUPD)(v, p.mask, to)
	default:
		byType(build.VMASKMOVPS, build.VMASKMOVPD)(v, p.mask, to)
	}
}
