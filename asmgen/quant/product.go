package main

import (
	"math"
	"slices"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/ebbml/ebb/asmgen/internal/blocks"
)

const (
	cacheLine = 64
	// Each line is prefetched again, this far behind. Zen 4 then reads a tenth faster, as it would if
	// it dropped some prefetches while memory is busy.
	retryBytes = 4 << 10
)

func (t target) newMachine(f blocks.Format[vector]) *machine {
	m := &machine{target: t, bits: f.Bits, stride: param("stride"), stride3: build.GP64(), scratch: param("scratch")}
	build.LEAQ(at(m.stride).Idx(m.stride, 2), m.stride3)
	return m
}

// multiply writes a format's kernel for any number of rows of activations.
func (t target) multiply(f blocks.Format[vector]) {
	function("multiply"+f.Name+t.name, "func(scratch, weights, x *byte, blocks, rows, stride int, ahead uintptr)", func() {
		m := t.newMachine(f)
		m.rows = param("rows")
		m.withConstants(func() { m.panel(f, param("weights"), param("ahead")) })
	})
}

// multiplyRow writes a format's kernel for one row of activations and several panels.
func (t target) multiplyRow(f blocks.Format[vector]) {
	function("multiplyRow"+f.Name+t.name, "func(out, scratch, weights, x *byte, blocks, panels, stride int, ahead uintptr)", func() {
		m := t.newMachine(f)
		out, weights, ahead, left := param("out"), param("weights"), param("ahead"), build.AllocLocal(8)
		build.MOVQ(param("panels"), left)
		m.withConstants(func() {
			by(left, 1, func() {
				m.sum = t.vector()
				build.VXORPS(m.sum, m.sum, m.sum)
				m.panel(f, fetch(weights), fetch(ahead))
				build.VMOVUPS(m.sum, at(out))
				advance(out, t.width)
				for range t.lanes() / 8 {
					build.LEAQ(at(weights).Idx(m.stride, 8), weights)
					build.LEAQ(at(ahead).Idx(m.stride, 8), ahead)
				}
			})
		})
	})
}

// panel multiplies by the blocks of one panel, and prefetches another. It changes both registers.
func (m *machine) panel(f blocks.Format[vector], weights, ahead reg.Register) {
	m.x, m.quarters = param("x"), []reg.Register{weights}
	for i := range m.lanes()/4 - 1 {
		m.quarters = append(m.quarters, build.GP64())
		build.LEAQ(at(m.quarters[i]).Idx(m.stride, 4), m.quarters[i+1])
	}
	// Each span of a block takes its share of the lines, so that they are asked for at an even rate.
	step, spans, together := m.lanes()*f.Size, 1, []int{1}
	if f.Size > 64 {
		spans = 8
	} else if m.sum != nil && f.Size == pairedSize {
		together = []int{2, 1}
	}
	left := build.AllocLocal(8)
	build.MOVQ(param("blocks"), left)
	for _, n := range together {
		by(left, n, func() {
			span, offset := 0, 0
			m.between = func() {
				for span++; offset < span*step/spans; offset += cacheLine {
					build.PREFETCHT1(at(ahead).Offset(offset))
					build.PREFETCHT1(at(ahead).Offset(offset - retryBytes))
				}
			}
			for m.block, m.paired = 0, n == 2; m.block < n*f.Size; m.block += f.Size {
				f.Unpack(m)
			}
			advance(ahead, n*step)
			for _, block := range m.quarters {
				advance(block, n*f.Size)
			}
		})
	}
}

// Multiply holds the span in registers, and runs through the rows. Their sums stay in memory.
func (m *machine) Multiply(s blocks.Span[vector]) {
	m.between()
	var offsets []vector
	for _, scale := range s.Scales {
		offsets = append(offsets, m.Times(scale, -blocks.DotBias))
	}
	dots, together := m.narrowDots, []int{2, 1}
	if m.wide() {
		dots, together = m.wideDots, []int{4, 1}
	}
	if m.sum != nil && len(s.Scales) == 1 {
		dots = func(_, _ int, _ []vector) []vector { return []vector{m.loneDot(s)} }
	}
	if m.bits == 8 {
		for i, signed := range s.Levels {
			if m.wide() {
				s.Levels[i] = m.do(build.VXORPS, m.constant(0x80808080), signed)
			} else {
				m.Keep(i, signed)
				s.Levels[i] = m.do(build.VPABSB, signed)
			}
		}
	}
	// next returns the new sums of some rows.
	next := func(rows int, sum func(row int) operand.Op) []vector {
		totals := make([]vector, rows)
		for part, scale := range s.Scales {
			words := len(s.Levels) / len(s.Scales)
			for row, dot := range dots(rows, part, s.Levels[part*words:][:words]) {
				build.VFMADD213PS(offsets[part], scale, dot)
				if part > 0 {
					build.VADDPS(totals[row], dot, dot)
				}
				totals[row] = dot
			}
		}
		for row, total := range totals {
			build.VFMADD213PS(sum(row), m.broadcast(m.field(row, blocks.SpanScale)), total)
			for _, minimum := range s.Minimums {
				build.VFMADD231PS(minimum, m.broadcast(m.field(row, blocks.SpanTerms+4)), total)
			}
		}
		advance(m.x, rows*blocks.SpanSize)
		return totals
	}
	if m.sum != nil {
		build.VMOVAPS(next(1, func(int) operand.Op { return m.sum })[0], m.sum)
		return
	}
	sums, left := build.GP64(), fetch(m.rows)
	sum := func(row int) operand.Op { return at(sums).Offset(row * m.width) }
	build.LEAQ(m.slot(blocks.KeptSlots), sums)
	for _, rows := range together {
		by(left, rows, func() {
			for row, total := range next(rows, sum) {
				build.VMOVUPS(total, sum(row))
			}
			advance(sums, rows*m.width)
		})
	}
}

// field returns an address in the span of one of the next rows.
func (m *machine) field(row, offset int) operand.Mem {
	return at(m.x).Offset(row*blocks.SpanSize + offset)
}

// wideDots returns the biased dot products of a part of the span with each row.
func (m *machine) wideDots(rows, part int, levels []vector) (dots []vector) {
	for row := range rows {
		dots = append(dots, m.broadcast(m.field(row, blocks.SpanTerms+4*part)))
	}
	for j, word := range levels {
		for row, dot := range dots {
			build.VPDPBUSD_BCST(m.field(row, 16*part+4*j), word, dot)
		}
	}
	return dots
}

// loneDot is wideDots for one row and a whole span. With no other row to fill the waits, each half
// has a chain of its own.
func (m *machine) loneDot(s blocks.Span[vector]) vector {
	low, high := m.broadcast(m.field(0, blocks.SpanTerms)), m.vector()
	build.VXORPS(high, high, high)
	for j := range 4 {
		build.VPDPBUSD_BCST(m.field(0, 4*j), s.Levels[j], low)
		build.VPDPBUSD_BCST(m.field(0, 16+4*j), s.Levels[4+j], high)
	}
	if s.HighNibbles {
		build.VPSRAD(operand.U8(4), high, high)
	}
	return m.do(build.VPADDD, high, low)
}

// narrowDots is wideDots for AVX2, which adds products in 16 bits for as long as they fit.
// Levels of 8 bits are magnitudes, whose signs move to the activations.
func (m *machine) narrowDots(rows, part int, levels []vector) (dots []vector) {
	fit := math.MaxInt16 / (2 * math.MaxInt8 * min(1<<m.bits-1, 128))
	for row := range rows {
		dot, j := m.broadcast(m.field(row, blocks.SpanTerms+4*part)), 0
		for run := range slices.Chunk(levels, fit) {
			var sum vector
			for _, word := range run {
				x := m.broadcast(m.field(row, 16*part+4*j))
				if m.bits == 8 {
					build.VPSIGNB(m.slot(j), x, x)
				}
				build.VPMADDUBSW(x, word, x)
				if sum != nil {
					build.VPADDW(sum, x, x)
				}
				sum, j = x, j+1
			}
			build.VPMADDWD(table(0x00010001), sum, sum)
			build.VPADDD(sum, dot, dot)
		}
		dots = append(dots, dot)
	}
	return dots
}

func (t target) flush() {
	function("flush"+t.name, "func(out, scratch *byte, rows, stride int)", func() {
		out, sums, stride, zero := param("out"), param("scratch"), param("stride"), t.vector()
		advance(sums, blocks.KeptSlots*t.width)
		build.VXORPS(zero, zero, zero)
		by(param("rows"), 1, func() {
			build.VMOVUPS(t.load(at(sums)), at(out))
			build.VMOVUPS(zero, at(sums))
			advance(sums, t.width)
			build.ADDQ(stride, out)
		})
	})
}

// round compares magnitudes as integers, which puts NaN above all.
func round() {
	function("roundAVX2", "func(dst, src *byte, spans, dstStride int)", func() {
		t, dst, src, stride := avx2, param("dst"), param("src"), param("dstStride")
		most, order := t.broadcast(table(math.Float32bits(math.MaxInt8))), t.load(table(0, 4, 1, 5, 2, 6, 3, 7))
		by(param("spans"), 1, func() {
			peak, other := t.broadcast(table(math.Float32bits(blocks.LeastPeak))), t.vector()
			var v [4]vector
			for i := range v {
				v[i] = t.load(at(src).Offset(i * t.width))
				build.VPAND(table(math.MaxInt32), v[i], other)
				build.VPMAXUD(other, peak, peak)
			}
			build.VPERM2I128(operand.U8(1), peak, peak, other)
			build.VPMAXUD(other, peak, peak)
			for _, swap := range []uint8{0x4e, 0xb1} {
				build.VPSHUFD(operand.U8(swap), peak, other)
				build.VPMAXUD(other, peak, peak)
			}
			build.VDIVSS(most.AsX(), peak.AsX(), other.AsX())
			build.VMOVSS(other.AsX(), at(dst).Offset(blocks.SpanScale))
			build.VDIVPS(peak, most, other)
			for _, x := range v {
				build.VMULPS(other, x, x)
				build.VCVTPS2DQ(x, x)
			}
			sums := t.vector()
			build.VPADDD(v[0], v[1], sums)
			build.VPADDD(v[2], v[3], other)
			build.VPHADDD(other, sums, sums)
			build.VEXTRACTI128(operand.U8(1), sums, other.AsX())
			build.VPADDD(other.AsX(), sums.AsX(), sums.AsX())
			build.VPHADDD(sums.AsX(), sums.AsX(), sums.AsX())
			build.VMOVQ(sums.AsX(), at(dst).Offset(blocks.SpanTerms))

			build.VPACKSSDW(v[1], v[0], v[0])
			build.VPACKSSDW(v[3], v[2], v[2])
			build.VPACKSSWB(v[2], v[0], v[0])
			build.VPERMD(v[0], order, v[0])
			build.VMOVDQU(v[0], at(dst))
			advance(src, len(v)*t.width)
			build.ADDQ(stride, dst)
		})
	})
}
