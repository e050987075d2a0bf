package main

import (
	"fmt"
	"log"
	"math"
	"slices"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A value is a vector of floats in a register or in memory.
type value = operand.Op

type instruction = func(...operand.Op)

// threeOperands adapts an instruction that has no masked form.
func threeOperands(op func(a, b, c operand.Op)) instruction {
	return func(operands ...operand.Op) { op(operands[0], operands[1], operands[2]) }
}

// A target writes the AVX2 or the AVX-512 form of a kernel. Its methods leave
// their arguments as they were, so kernels read as formulas.
type target struct {
	lanes  int
	labels int
	// AVX-512 has the registers to hold most constants; AVX2 reads them from memory.
	held map[uint64]value
	used []uint64
	// recording, unless nil, takes the instructions of a formula in place of the function.
	recording *[]func()
}

func (t *target) emit(op instruction, operands ...operand.Op) {
	if t.recording == nil {
		op(operands...)
	} else {
		*t.recording = append(*t.recording, func() { op(operands...) })
	}
}

// abreast interleaves the instructions of n runs of one formula. A long formula is one
// dependency chain, and the processor cannot look far enough ahead to overlap it with the next.
func (t *target) abreast(n int, formula func(i int)) {
	runs := make([][]func(), n)
	for i := range runs {
		t.recording = &runs[i]
		formula(i)
	}
	t.recording = nil
	for step := range runs[0] {
		for _, run := range runs {
			run[step]()
		}
	}
}

func (t *target) wide() bool { return t.lanes*size() == 64 }

// kernel writes both forms in one function, whose parameter wide chooses.
func kernel(name, signature string, body func(*target)) {
	function(name, signature)
	wide := build.Load(build.Param("wide"), build.GP8())
	build.TESTB(wide, wide)
	build.JNZ(operand.LabelRef("avx512"))
	body(&target{lanes: 32 / size()})
	leave()

	t := &target{lanes: 64 / size(), labels: 100, held: map[uint64]value{}}
	build.Label("ready")
	body(t)
	leave()
	// The constants are known only once the body is written.
	build.Label("avx512")
	for _, bits := range t.used {
		build.VBROADCASTSD(constantAddress(bits), t.held[bits])
	}
	build.JMP(operand.LabelRef("ready"))
}

// slot returns the address of a parameter or a result. Floats go through it,
// because Load and Store use SSE moves, which are slow amid AVX code.
func slot(c gotypes.Component) operand.Mem {
	basic, err := c.Resolve()
	if err != nil {
		log.Fatal(err)
	}
	return basic.Addr
}

func leave() {
	build.VZEROUPPER()
	build.RET()
}

func (t *target) label(name string) (string, operand.LabelRef) {
	t.labels++
	name = fmt.Sprint(name, t.labels)
	return name, operand.LabelRef(name)
}

var constants []uint64

// constantAddress returns a vector of elements with the given bits.
func constantAddress(bits uint64) operand.Mem { return patternAddress(bits | byType(bits<<32, 0)) }

// patternAddress returns a vector that repeats 8 bytes.
func patternAddress(bits uint64) operand.Mem {
	if !slices.Contains(constants, bits) {
		constants = append(constants, bits)
	}
	return operand.NewDataAddr(operand.NewStaticSymbol("constants"), 64*slices.Index(constants, bits))
}

func declareConstants() {
	build.GLOBL("constants", build.RODATA|build.NOPTR)
	for i, bits := range constants {
		for pair := range 8 {
			build.DATA(64*i+8*pair, operand.U64(bits))
		}
	}
}

func (t *target) bits(bits uint64) value {
	maxHeld := byType(20, 17)
	if !t.wide() || t.held[bits] == nil && len(t.used) == maxHeld {
		return constantAddress(bits)
	}
	if t.held[bits] == nil {
		t.held[bits], t.used = build.ZMM(), append(t.used, bits)
	}
	return t.held[bits]
}

func (t *target) constant(v float64) value { return t.bits(bitsOf(v)) }

func bitsOf(v float64) uint64 {
	return byType(uint64(math.Float32bits(float32(v))), math.Float64bits(v))
}

func (t *target) register() reg.VecVirtual {
	if t.wide() {
		return build.ZMM()
	}
	return build.YMM()
}

func (t *target) copy(a value) reg.VecVirtual {
	r := t.register()
	t.emit(build.VMOVUPS, a, r)
	return r
}

func (t *target) inRegister(a value) value {
	if operand.IsMem(a) {
		return t.copy(a)
	}
	return a
}

func (t *target) scalar(param string) value {
	r := t.register()
	byType(build.VBROADCASTSS, build.VBROADCASTSD)(slot(build.Param(param)), r)
	return r
}

func (t *target) unary(op instruction, a value) value {
	r := t.register()
	t.emit(op, a, r)
	return r
}

func (t *target) binary(op instruction, a, b value) value {
	r := t.register()
	t.emit(op, b, t.inRegister(a), r)
	return r
}

func (t *target) shift(op instruction, a value, by uint8) value {
	return t.binary(op, a, operand.U8(by))
}

func (t *target) add(a, b value) value { return t.binary(byType(build.VADDPS, build.VADDPD), a, b) }
func (t *target) sub(a, b value) value { return t.binary(byType(build.VSUBPS, build.VSUBPD), a, b) }
func (t *target) mul(a, b value) value { return t.binary(byType(build.VMULPS, build.VMULPD), a, b) }
func (t *target) div(a, b value) value { return t.binary(byType(build.VDIVPS, build.VDIVPD), a, b) }
func (t *target) and(a, b value) value { return t.binary(build.VANDPS, a, b) }
func (t *target) or(a, b value) value  { return t.binary(build.VORPS, a, b) }
func (t *target) xor(a, b value) value { return t.binary(build.VXORPS, a, b) }
func (t *target) abs(a value) value    { return t.and(a, t.bits(1<<(8*size()-1)-1)) }

// max and min give b if either is NaN, or if both are zeros.
func (t *target) max(a, b value) value { return t.binary(byType(build.VMAXPS, build.VMAXPD), a, b) }
func (t *target) min(a, b value) value { return t.binary(byType(build.VMINPS, build.VMINPD), a, b) }

// The modes of round, with inexact results not signalled.
const (
	toNearest = operand.U8(8 + iota)
	down
	up
	toZero
)

func (t *target) round(mode operand.U8, a value) value {
	op, r := threeOperands(byType(build.VROUNDPS, build.VROUNDPD)), t.register()
	if t.wide() {
		op = byType(build.VRNDSCALEPS, build.VRNDSCALEPD)
	}
	t.emit(op, mode, a, r)
	return r
}

// fma is a*b + c, rounded once.
func (t *target) fma(a, b, c value) value {
	r := t.copy(c)
	t.emit(byType(build.VFMADD231PS, build.VFMADD231PD), b, t.inRegister(a), r)
	return r
}

// fms is a*b - c, rounded once.
func (t *target) fms(a, b, c value) value {
	r := t.copy(c)
	t.emit(byType(build.VFMSUB231PS, build.VFMSUB231PD), b, t.inRegister(a), r)
	return r
}

// polynomial takes coefficients from the constant term up.
func (t *target) polynomial(x value, coefficients ...float64) value {
	last := len(coefficients) - 1
	r := t.copy(t.constant(coefficients[last]))
	for _, c := range slices.Backward(coefficients[:last]) {
		t.emit(byType(build.VFMADD213PS, build.VFMADD213PD), t.constant(c), x, r)
	}
	return r
}

// The predicates of VCMPPS.
const (
	equal     = operand.U8(0x00)
	less      = operand.U8(0x11)
	lessEqual = operand.U8(0x12)
	notEqual  = operand.U8(0x04)
	unordered = operand.U8(0x03)
)

// compare returns a mask.
func (t *target) compare(a value, predicate operand.U8, b value) value {
	var mask value = build.YMM()
	if t.wide() {
		mask = build.K()
	}
	t.emit(byType(build.VCMPPS, build.VCMPPD), predicate, b, t.inRegister(a), mask)
	return mask
}

func (t *target) blend(mask, yes, no value) value {
	r := t.copy(no)
	if t.wide() {
		byType(build.VMOVUPS, build.VMOVUPD)(yes, mask, r)
	} else {
		t.emit(func(...operand.Op) { byType(build.VBLENDVPS, build.VBLENDVPD)(mask, yes, r, r) })
	}
	return r
}

// maskBits returns a bit for each lane of a mask.
func (t *target) maskBits(mask value) reg.GPVirtual {
	r := build.GP32()
	if t.wide() {
		build.KMOVW(mask, r)
	} else {
		byType(build.VMOVMSKPS, build.VMOVMSKPD)(mask, r)
	}
	return r
}
