package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A target is an instruction set. Package quant repeats the lanes.
type target struct {
	name  string
	width int // of a vector, in bytes
}

var (
	avx2 = target{"AVX2", 32}
	vnni = target{"VNNI", 64}
)

func (t target) wide() bool { return t.width == 64 }
func (t target) lanes() int { return t.width / 4 }

// A vector has a lane for each row of a panel.
type vector = reg.VecVirtual

type instruction = func(...operand.Op)

func (t target) vector() vector {
	if t.wide() {
		return build.ZMM()
	}
	return build.YMM()
}

// do applies an instruction, with a new vector as its destination.
func (t target) do(apply instruction, sources ...operand.Op) vector {
	to := t.vector()
	apply(append(sources, to)...)
	return to
}

func (t target) load(from operand.Op) vector       { return t.do(build.VMOVUPS, from) }
func (t target) broadcast(from operand.Mem) vector { return t.do(build.VBROADCASTSS, from) }

var tables = map[string]operand.Mem{}

// table returns the address of 32 bytes that repeat the words.
func table(words ...uint32) operand.Mem {
	key := fmt.Sprint(words)
	if _, ok := tables[key]; !ok {
		tables[key] = build.GLOBL(fmt.Sprint("constant", len(tables)), build.RODATA|build.NOPTR)
		for i, word := range slices.Repeat(words, 8/len(words)) {
			build.DATA(4*i, operand.U32(word))
		}
	}
	return tables[key]
}

// A machine is the state of a kernel that multiplies, and implements blocks.Machine.
type machine struct {
	target
	bits             int            // in a level
	quarters         []reg.Register // the current block of every fourth row
	stride, stride3  reg.Register
	scratch, x, rows reg.Register
	// sum is nil unless the kernel is for one row of activations, whose sums it then holds.
	sum vector
	// between runs before each span is multiplied.
	between func()
	// block is the offset of the current block from quarters.
	block int
	// paired says that Scale converts the scales of two blocks at once, and holds the second in nextScale.
	paired    bool
	nextScale vector
	// Loads limit AVX-512, so it holds its constants and the first few slots in registers.
	constants []constant
	slots     [8]vector
}

type constant struct {
	from operand.Mem
	to   vector
}

// constant returns a vector that repeats the words.
func (m *machine) constant(words ...uint32) operand.Op {
	from := table(words...)
	if !m.wide() {
		return from
	}
	i := slices.IndexFunc(m.constants, func(c constant) bool { return c.from == from })
	if i < 0 {
		i, m.constants = len(m.constants), append(m.constants, constant{from, m.vector()})
	}
	return m.constants[i].to
}

// withConstants writes body, which runs after the constants that it turns out to need are loaded.
func (m *machine) withConstants(body func()) {
	load, start, done := newLabel("constants"), newLabel("start"), newLabel("done")
	build.JMP(load)
	build.Label(string(start))
	body()
	build.JMP(done)
	build.Label(string(load))
	for _, c := range m.constants {
		build.VBROADCASTI32X4(c.from, c.to)
	}
	build.JMP(start)
	build.Label(string(done))
}

// in returns the address of an offset in the current block of a row.
func (m *machine) in(row, offset int) operand.Mem {
	first := at(m.quarters[row/4]).Offset(m.block + offset)
	return [4]operand.Mem{first, first.Idx(m.stride, 1), first.Idx(m.stride, 2), first.Idx(m.stride3, 1)}[row%4]
}

// loadLow loads the low part of v. avo must be told that this writes the whole of v.
func loadLow(v vector, low reg.Register, from operand.Op) {
	build.Instruction(&ir.Instruction{Opcode: "VMOVUPS", Operands: []operand.Op{from, low}, Inputs: []operand.Op{from}, Outputs: []operand.Op{v}})
}

// insert sets the first or second 128-bit lane of v, and clears the lanes above it.
func (m *machine) insert(v vector, lane int, from operand.Op) {
	switch {
	case lane == 0:
		loadLow(v, v.AsX(), from)
	case m.wide():
		build.VINSERTI32X4(operand.U8(1), from, v.AsY(), v.AsY())
	default:
		build.VINSERTI128(operand.U8(1), from, v, v)
	}
}

// Words loads 16 bytes of each row into a 128-bit lane, and transposes four such vectors.
func (m *machine) Words(offset, n int) []vector {
	v := [4]vector{m.vector(), m.vector(), m.vector(), m.vector()}
	for i, low := range v {
		m.insert(low, 0, m.in(i, offset))
		m.insert(low, 1, m.in(4+i, offset))
		if m.wide() { // inserting from memory into a wide vector costs as much as a wide load
			high := m.vector()
			m.insert(high, 0, m.in(8+i, offset))
			m.insert(high, 1, m.in(12+i, offset))
			build.VINSERTI64X4(operand.U8(1), high.AsY(), low, low)
		}
	}
	return m.transpose(v, n)
}

// Run takes half as many loads as Words does, for AVX-512.
func (m *machine) Run(offset int) func(half int) []vector {
	if !m.wide() {
		return func(half int) []vector { return m.Words(offset+16*half, 4) }
	}
	var halves [2][4]vector
	for i := range 4 {
		var pairs [2]vector
		for j := range pairs {
			pairs[j] = m.vector()
			loadLow(pairs[j], pairs[j].AsY(), m.in(8*j+i, offset))
			build.VINSERTI64X4(operand.U8(1), m.in(8*j+4+i, offset), pairs[j], pairs[j])
		}
		for half, lanes := range []uint8{0x88, 0xdd} {
			halves[half][i] = m.do(build.VSHUFI32X4, operand.U8(lanes), pairs[1], pairs[0])
		}
	}
	return func(half int) []vector { return m.transpose(halves[half], 4) }
}

// transpose returns the first n words of each 128-bit lane of four vectors.
func (m *machine) transpose(v [4]vector, n int) (words []vector) {
	for i := 0; i < n; i += 2 {
		pairs := []instruction{build.VPUNPCKLDQ, build.VPUNPCKHDQ}[i/2]
		a, b := m.do(pairs, v[1], v[0]), m.do(pairs, v[3], v[2])
		for _, quads := range []instruction{build.VPUNPCKLQDQ, build.VPUNPCKHQDQ}[:min(2, n-i)] {
			words = append(words, m.do(quads, b, a))
		}
	}
	return words
}

// Scale interleaves the rows in 128-bit vectors, which load faster than wide ones.
func (m *machine) Scale() vector {
	if m.paired {
		return m.pairedScale()
	}
	var weave func(first, n int) operand.Op
	weave = func(first, n int) operand.Op {
		v := build.XMM()
		if n == 2 {
			build.VMOVUPS(m.in(first, 0), v)
			build.VPUNPCKLWD(m.in(first+1, 0), v, v)
		} else {
			low := weave(first, n/2)
			map[int]instruction{4: build.VPUNPCKLDQ, 8: build.VPUNPCKLQDQ}[n](weave(first+n/2, n/2), low, v)
		}
		return v
	}
	if !m.wide() {
		return m.do(build.VCVTPH2PS, weave(0, 8))
	}
	halves := m.vector()
	m.insert(halves, 0, weave(0, 8))
	m.insert(halves, 1, weave(8, 8))
	return m.do(build.VCVTPH2PS, halves.AsY())
}

// pairedSize is the size of the blocks whose scales pair up: the second is then in the second
// 16 bits of the second 128-bit lane.
const pairedSize = 18

func (m *machine) pairedScale() vector {
	if m.block > 0 {
		return m.nextScale
	}
	two := func(row int) vector { return avx2.do(build.VPUNPCKLWD, m.in(row+1, 0), avx2.load(m.in(row, 0))) }
	var fours [4]vector
	for i := range fours {
		low := two(4 * i)
		fours[i] = avx2.do(build.VPUNPCKLDQ, two(4*i+2), low)
	}
	var scales [2]vector
	for lane, join := range []instruction{build.VPUNPCKLQDQ, build.VPUNPCKHQDQ} {
		low, high := avx2.do(join, fours[1], fours[0]), avx2.do(join, fours[3], fours[2])
		scales[lane] = m.do(build.VCVTPH2PS, avx2.do(build.VSHUFI32X4, operand.U8(3*lane), high, low))
	}
	m.nextScale = scales[1]
	return scales[0]
}

func (m *machine) slot(i int) operand.Mem { return at(m.scratch).Offset(i * m.width) }

func (m *machine) Keep(slot int, v vector) {
	if m.wide() && slot < len(m.slots) {
		m.slots[slot] = v
	} else {
		build.VMOVUPS(v, m.slot(slot))
	}
}

func (m *machine) Kept(slot int) vector {
	if m.wide() && slot < len(m.slots) {
		return m.slots[slot]
	}
	return m.load(m.slot(slot))
}

func (m *machine) And(v vector, mask uint32) vector { return m.do(build.VANDPS, m.constant(mask), v) }

func (m *machine) Merge(base, from vector, mask uint32) vector {
	if !m.wide() {
		return m.do(build.VORPS, base, m.And(from, mask))
	}
	to := m.load(base)
	build.VPTERNLOGD(operand.U8(0xf0|0xcc&0xaa), m.constant(mask), from, to)
	return to
}

func (m *machine) Shift(v vector, by int) vector {
	switch {
	case by > 0:
		return m.do(build.VPSLLD, operand.U8(by), v)
	case by < 0:
		return m.do(build.VPSRLD, operand.U8(-by), v)
	}
	return v
}

func (m *machine) TakesBytes() bool { return m.wide() }

func (m *machine) TakesHighNibbles() bool { return m.sum != nil }

func (m *machine) Byte(v vector, index int) vector {
	// Only the kernel for one row has registers to spare for the shuffles' constants.
	switch from := 0x80808000 + uint32(index); {
	case index == 3:
		return m.Shift(v, -24)
	case index > 0 && m.sum != nil:
		return m.do(build.VPSHUFB, m.constant(from, from+4, from+8, from+12), v)
	}
	return m.And(m.Shift(v, -8*index), 0xff)
}

func (m *machine) SignedByte(v vector, index int) vector {
	return m.do(build.VPSRAD, operand.U8(24), m.Shift(v, 24-8*index))
}

func (m *machine) AddFifths(levels []vector, bits vector, index int) (sums []vector) {
	const eachByte = 0x01010101
	first := uint32(index) * eachByte
	spread := m.do(build.VPSHUFB, m.constant(first, first+4*eachByte, first+8*eachByte, first+12*eachByte), bits)
	for j, low := range levels {
		var sum vector
		if ownBits := m.constant(0x08040201 << (4 * j)); m.wide() {
			set := build.K()
			build.VPTESTMB(ownBits, spread, set)
			sum = m.load(low)
			build.VPADDB(m.constant(16*eachByte), sum, set, sum)
		} else {
			// The last of the 8 bits makes its byte negative.
			sum = m.load(table([]uint32{0x10101010, 0xf0101010}[j]))
			build.VPSIGNB(m.do(build.VANDPS, ownBits, spread), sum, sum)
			build.VPOR(low, sum, sum)
		}
		sums = append(sums, sum)
	}
	return sums
}

func (m *machine) Float(v vector) vector { return m.do(build.VCVTDQ2PS, v) }

func (m *machine) Half(v vector) vector {
	to := m.vector()
	if m.wide() {
		build.VPMOVDW(v, to.AsY())
		build.VCVTPH2PS(to.AsY(), to)
	} else {
		build.VPSHUFB(table(0x05040100, 0x0d0c0908), v, to)
		build.VPERMQ(operand.U8(2<<2), to, to)
		build.VCVTPH2PS(to.AsX(), to)
	}
	return to
}

func (m *machine) Times(v vector, factor float32) vector {
	return m.do(build.VMULPS, m.constant(math.Float32bits(factor)), v)
}

func (m *machine) Mul(a, b vector) vector { return m.do(build.VMULPS, a, b) }
