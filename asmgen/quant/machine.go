package main

import (
	"fmt"
	"slices"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A target is an instruction set. Package quant repeats the lanes.
type target struct {
	name    string
	width   int // of a vector, in bytes
	abreast int // vectors in a value
}

var (
	avx2 = target{"AVX2", 32, 1}
	vnni = target{"VNNI", 64, 1}
)

func (t target) wide() bool { return t.width == 64 }
func (t target) bytes() int { return t.width * t.abreast }
func (t target) lanes() int { return t.bytes() / 4 }

func (t target) vector() reg.VecVirtual {
	if t.wide() {
		return build.ZMM()
	}
	return build.YMM()
}

// A value has a lane for each row of a panel.
type value []reg.VecVirtual

// each returns a new value, whose vector i is set by write.
func (t target) each(write func(i int, to reg.VecVirtual)) value {
	v := make(value, t.abreast)
	for i := range v {
		v[i] = t.vector()
		write(i, v[i])
	}
	return v
}

func (t target) load(from operand.Mem) value {
	return t.each(func(i int, to reg.VecVirtual) { build.VMOVUPS(from.Offset(i*t.width), to) })
}

func (t target) store(v value, to operand.Mem) {
	for i, vector := range v {
		build.VMOVUPS(vector, to.Offset(i*t.width))
	}
}

func (t target) broadcast(from operand.Mem) reg.VecVirtual {
	v := t.vector()
	build.VBROADCASTSS(from, v)
	return v
}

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

type instruction = func(...operand.Op)

// withConstant applies an instruction of AVX2, or its form in AVX-512 that broadcasts a word.
func (t target) withConstant(narrow, wide instruction, v value, word uint32) value {
	apply := narrow
	if t.wide() {
		apply = wide
	}
	return t.each(func(i int, to reg.VecVirtual) { apply(table(word), v[i], to) })
}

func vpand(o ...operand.Op) { build.VPAND(o[0], o[1], o[2]) }

// A machine is the state of a kernel that multiplies, and implements blocks.Machine.
type machine struct {
	target
	bits                   int // in a level
	block, stride, stride3 reg.Register
	scratch, x, rows       reg.Register
	// between runs before each span is multiplied.
	between func()
}

// Words loads 16 bytes of each row into a 128-bit lane, and transposes four such vectors.
func (m *machine) Words(offset, n int) []value {
	words, base := make([]value, n), fetch(m.block)
	for range m.abreast {
		var v [4]reg.VecVirtual
		for lane := range m.width / 16 {
			row := at(base).Offset(offset)
			for i, from := range []operand.Mem{row, row.Idx(m.stride, 1), row.Idx(m.stride, 2), row.Idx(m.stride3, 1)} {
				switch {
				case lane == 0:
					v[i] = m.vector()
					if m.wide() {
						build.VBROADCASTI32X4(from, v[i])
					} else {
						build.VBROADCASTI128(from, v[i])
					}
				case m.wide():
					build.VINSERTI32X4(operand.U8(lane), from, v[i], v[i])
				default:
					build.VINSERTI128(operand.U8(lane), from, v[i], v[i])
				}
			}
			build.LEAQ(at(base).Idx(m.stride, 4), base)
		}
		weave := func(apply instruction, a, b reg.VecVirtual) reg.VecVirtual {
			to := m.vector()
			apply(b, a, to)
			return to
		}
		for i := 0; i < n; i += 2 {
			pairs := []instruction{build.VPUNPCKLDQ, build.VPUNPCKHDQ}[i/2]
			a, b := weave(pairs, v[0], v[1]), weave(pairs, v[2], v[3])
			for j, quads := range []instruction{build.VPUNPCKLQDQ, build.VPUNPCKHQDQ}[:min(2, n-i)] {
				words[i+j] = append(words[i+j], weave(quads, a, b))
			}
		}
	}
	return words
}

func (m *machine) slot(i int) operand.Mem { return at(m.scratch).Offset(i * m.bytes()) }
func (m *machine) Keep(slot int, v value) { m.store(v, m.slot(slot)) }
func (m *machine) Kept(slot int) value    { return m.load(m.slot(slot)) }

func (m *machine) And(v value, mask uint32) value {
	return m.withConstant(vpand, build.VPANDD_BCST, v, mask)
}

func (m *machine) Merge(base, from value, mask uint32) value {
	return m.each(func(i int, to reg.VecVirtual) {
		if m.wide() {
			build.VPBROADCASTD(table(mask), to)
			build.VPTERNLOGD(operand.U8(0xf0&0xaa|0xcc), from[i], base[i], to)
		} else {
			build.VPAND(table(mask), from[i], to)
			build.VPOR(base[i], to, to)
		}
	})
}

func (m *machine) Shift(v value, by int) value {
	switch {
	case by > 0:
		return m.each(func(i int, to reg.VecVirtual) { build.VPSLLD(operand.U8(by), v[i], to) })
	case by < 0:
		return m.each(func(i int, to reg.VecVirtual) { build.VPSRLD(operand.U8(-by), v[i], to) })
	}
	return v
}

func (m *machine) SignedByte(v value, index int) value {
	v = m.Shift(v, 24-8*index)
	return m.each(func(i int, to reg.VecVirtual) { build.VPSRAD(operand.U8(24), v[i], to) })
}

func (m *machine) AddFifths(levels []value, bits value, index int) (sums []value) {
	const eachByte = 0x01010101
	first := uint32(index) * eachByte
	order := table(first, first+4*eachByte, first+8*eachByte, first+12*eachByte)
	spread := m.each(func(i int, to reg.VecVirtual) {
		if m.wide() {
			build.VBROADCASTI32X4(order, to)
			build.VPSHUFB(to, bits[i], to)
		} else {
			build.VPSHUFB(order, bits[i], to)
		}
	})
	for j, low := range levels {
		ownBits := table(0x08040201 << (4 * j))
		sums = append(sums, m.each(func(i int, to reg.VecVirtual) {
			if m.wide() {
				set := build.K()
				build.VPTESTMB(m.broadcast(ownBits), spread[i], set)
				build.VMOVAPS(low[i], to)
				build.VPADDB(m.broadcast(table(16*eachByte)), to, set, to)
				return
			}
			// The last of the 8 bits makes its byte negative.
			build.VMOVDQU(table([]uint32{0x10101010, 0xf0101010}[j]), to)
			own := m.vector()
			build.VPAND(ownBits, spread[i], own)
			build.VPSIGNB(own, to, to)
			build.VPOR(low[i], to, to)
		}))
	}
	return sums
}

func (m *machine) Float(v value) value {
	return m.each(func(i int, to reg.VecVirtual) { build.VCVTDQ2PS(v[i], to) })
}

func (m *machine) Half(v value) value {
	return m.each(func(i int, to reg.VecVirtual) {
		if m.wide() {
			build.VPMOVDW(v[i], to.AsY())
			build.VCVTPH2PS(to.AsY(), to)
		} else {
			build.VPSHUFB(table(0x05040100, 0x0d0c0908), v[i], to)
			build.VPERMQ(operand.U8(2<<2), to, to)
			build.VCVTPH2PS(to.AsX(), to)
		}
	})
}

func (m *machine) Mul(a, b value) value {
	return m.each(func(i int, to reg.VecVirtual) { build.VMULPS(a[i], b[i], to) })
}
