package main

import (
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func reductions() {
	kernel("sum", "(x *float32, n int, wide bool) float64", func(t *target) {
		t.foldInFloat64(build.VADDPD, 0, t.adder())
	})
	kernel("sumSquares", "(x *float32, n int, mean float64, wide bool) float64", func(t *target) {
		mean := t.register()
		build.VBROADCASTSD(slot(build.Param("mean")), mean)
		t.foldInFloat64(build.VADDPD, 0, func(term, sum value) {
			if operand.IsXMM(term) {
				build.VSUBSD(mean.AsX(), term, term)
				build.VFMADD231SD(term, term, sum)
			} else {
				build.VSUBPD(mean, term, term)
				build.VFMADD231PD(term, term, sum)
			}
		})
	})
	kernel("sumExp", "(x *float32, n int, shift float32, wide bool) float64", func(t *target) { t.sumExp(nil) })
	kernel("expSum", "(dst, x *float32, n int, shift float32, wide bool) float64", func(t *target) { t.sumExp(pointer("dst")) })
	kernel("max", "(x *float32, n int, wide bool) float32", func(t *target) { t.extreme(byType(build.VMAXPS, build.VMAXPD), math.Inf(-1)) })
	kernel("min", "(x *float32, n int, wide bool) float32", func(t *target) { t.extreme(byType(build.VMINPS, build.VMINPD), math.Inf(1)) })
	kernel("index", "(x *float32, n int, v float32, wide bool) int", (*target).index)
}

// adder returns a step that adds float64 lanes by multiplying with 1. That leaves the processor's
// adders to the conversions, which AMD's also run there.
func (t *target) adder() func(term, sum value) {
	ones := t.copy(patternAddress(math.Float64bits(1)))
	return func(term, sum value) {
		if operand.IsXMM(term) {
			build.VADDPD(term, sum, sum)
		} else {
			build.VFMADD231PD(ones, term, sum)
		}
	}
}

func addSquare(term, sum value) { build.VFMADD231PD(term, term, sum) }

func multiply(term, product value) { build.VMULPD(term, product, product) }

// wideSums writes the kernels, which NEON lacks, that reduce float32 in float64.
func wideSums() {
	kernel("squares", "(x *float32, n int, wide bool) float64", func(t *target) { t.foldInFloat64(build.VADDPD, 0, addSquare) })
	joinRows("addRows", (*target).adder)
	joinRows("addSquaredRows", func(*target) func(_, _ value) { return addSquare })
	joinRows("multiplyRows", func(*target) func(_, _ value) { return multiply })

	// This takes a multiple of 8 elements.
	kernel("gaps", "(x *float32, n int, from float64, wide bool) (sum, squares float64)", func(t *target) {
		x, s, from, add, lanes := pointer("x"), t.elementLoop(), t.register(), t.adder(), t.lanes/2
		build.VBROADCASTSD(slot(build.Param("from")), from)
		sums, squares := t.accumulators(4, 0), t.accumulators(4, 0)
		for _, vectors := range []int{4, 1} {
			s.by(vectors*lanes, func() {
				for i := range vectors {
					gap := t.binary(build.VSUBPD, t.unary(build.VCVTPS2PD, s.address(x, 4, i*lanes)), from)
					add(gap, sums[i])
					addSquare(gap, squares[i])
				}
			})
		}
		build.VMOVSD(across(build.VADDPD, 8, sums), slot(build.ReturnIndex(0)))
		build.VMOVSD(across(build.VADDPD, 8, squares), slot(build.ReturnIndex(1)))
	})
}

// joinRows writes a kernel that joins rows of n elements, a multiple of 8, to dst. The rows are stride
// bytes apart, and there is at least one.
func joinRows(name string, stepFor func(*target) func(term, total value)) {
	kernel(name, "(dst *float64, x *float32, n, stride, rows int, wide bool)", func(t *target) {
		dst, x, stride, s, step, lanes := pointer("dst"), pointer("x"), pointer("stride"), t.elementLoop(), stepFor(t), t.lanes/2
		for _, vectors := range []int{8, 1} {
			s.by(vectors*lanes, func() {
				totals, row, left := make([]value, vectors), build.GP64(), pointer("rows")
				for i := range totals {
					totals[i] = t.copy(s.address(dst, 8, i*lanes))
				}
				build.LEAQ(s.address(x, 4, 0), row)
				top, toTop := t.label("row")
				build.Label(top)
				for i, total := range totals {
					step(t.unary(build.VCVTPS2PD, operand.Mem{Base: row, Disp: 4 * i * lanes}), total)
				}
				build.ADDQ(stride, row)
				build.DECQ(left)
				build.JNZ(toTop)
				for i, total := range totals {
					build.VMOVUPS(total, s.address(dst, 8, i*lanes))
				}
			})
		}
	})
}

func (t *target) accumulators(n int, start float64) []reg.VecVirtual {
	sums := make([]reg.VecVirtual, n)
	for i := range sums {
		sums[i] = t.copy(t.constant(start))
	}
	return sums
}

// halves returns the two halves of a vector.
func halves(v reg.VecVirtual) (low, high value) {
	if v.Size() == 64 {
		high = build.YMM()
		build.VEXTRACTF64X4(operand.U8(1), v, high)
		return v.AsY(), high
	}
	high = build.XMM()
	build.VEXTRACTF128(operand.U8(1), v, high)
	return v.AsX(), high
}

// across joins all the lanes of the vectors, whose elements have the given
// size, in the first lane of the result.
func across(op instruction, size int, vectors []reg.VecVirtual) reg.VecVirtual {
	for n := len(vectors) / 2; n > 0; n /= 2 {
		for i := range n {
			op(vectors[n+i], vectors[i], vectors[i])
		}
	}
	v := vectors[0]
	for v.Size() > 16 {
		low, high := halves(v)
		op(low, high, high)
		v = high.(reg.VecVirtual)
	}
	for bytes := 8; bytes >= size; bytes /= 2 {
		upper := build.XMM()
		build.VPSRLDQ(operand.U8(bytes), v, upper)
		op(upper, v, v)
	}
	return v
}

func product() {
	kernel("product", "(x *float32, n int, wide bool) float64", func(t *target) {
		t.foldInFloat64(build.VMULPD, 1, multiply)
	})
}

// foldInFloat64 widens each element of x before step adds it to a sum, which
// costs little and leaves no rounding error that a float32 could show.
func (t *target) foldInFloat64(join instruction, identity float64, step func(term, sum value)) {
	x, s, sums, lanes := pointer("x"), t.elementLoop(), make([]reg.VecVirtual, byType(4, 8)), t.lanes*size()/8
	for i := range sums {
		sums[i] = t.copy(patternAddress(math.Float64bits(identity)))
	}
	for _, sums := range [][]reg.VecVirtual{sums, sums[:1]} {
		s.by(len(sums)*lanes, func() {
			for i, sum := range sums {
				step(t.unary(byType(build.VCVTPS2PD, build.VMOVUPD), s.address(x, size(), i*lanes)), sum)
			}
		})
	}
	total := across(join, 8, sums)
	s.by(1, func() {
		term := build.XMM()
		byType(build.VMOVSS, build.VMOVSD)(s.address(x, size(), 0), term)
		if !double {
			build.VCVTPS2PD(term, term)
		}
		step(term, total)
	})
	build.VMOVSD(total, slot(build.ReturnIndex(0)))
}

// sumExp also stores the terms, unless dst is nil.
func (t *target) sumExp(dst reg.Register) {
	x, shift, sums := pointer("x"), t.scalar("shift"), t.accumulators(2, 0)
	t.elementLoop().vectors(4, func(parts []part) {
		var total value
		for _, p := range parts {
			e := p.padded(t.machine().ExpBelow(t.sub(p.load(x), shift)), 0)
			if dst != nil {
				p.store(dst, e)
			}
			if total != nil {
				e = t.add(total, e)
			}
			total = e
		}
		if double {
			build.VADDPD(total, sums[0], sums[0])
			return
		}
		low, high := halves(total.(reg.VecVirtual))
		build.VADDPD(t.unary(build.VCVTPS2PD, low), sums[0], sums[0])
		build.VADDPD(t.unary(build.VCVTPS2PD, high), sums[1], sums[1])
	})
	build.VMOVSD(across(build.VADDPD, 8, sums), slot(build.ReturnIndex(0)))
}

// extreme notes NaN apart, because op drops it.
func (t *target) extreme(op instruction, identity float64) {
	x, best := pointer("x"), t.accumulators(4, identity)
	sawNaN := t.compare(best[0], unordered, best[0])
	t.elementLoop().vectors(len(best), func(parts []part) {
		var previous value
		for i, p := range parts {
			v := p.padded(p.load(x), identity)
			op(v, best[i], best[i])
			if i%2 == 0 {
				previous = v
			}
			if i%2 == 1 || i == len(parts)-1 {
				t.include(sawNaN, t.compare(previous, unordered, v))
			}
		}
	})
	lanes, result := t.maskBits(sawNaN), across(op, size(), best)
	end, toEnd := t.label("done")
	build.TESTL(lanes, lanes)
	build.JZ(toEnd)
	move := byType(build.VMOVSS, build.VMOVSD)
	move(constantAddress(bitsOf(math.NaN())), result)
	build.Label(end)
	move(result, slot(build.ReturnIndex(0)))
}

func (t *target) include(mask, more value) {
	if t.wide() {
		build.KORW(more, mask, mask)
	} else {
		build.VORPS(more, mask, mask)
	}
}

// index returns n or more if nothing matches.
func (t *target) index() {
	x, wanted, s := pointer("x"), t.scalar("v"), t.elementLoop()
	found, toFound := t.label("found")
	lanes := build.GP64()
	s.vectors(1, func(parts []part) {
		v := parts[0].load(x)
		matches := t.compare(v, equal, wanted)
		t.include(matches, t.compare(v, unordered, v))
		build.MOVQ(t.maskBits(matches).As64(), lanes)
		build.TESTQ(lanes, lanes)
		build.JNZ(toFound)
	})
	build.MOVQ(operand.U32(1<<t.lanes), lanes)
	build.Label(found)
	build.BSFQ(lanes, lanes)
	build.ADDQ(s.index, lanes)
	build.Store(lanes, build.ReturnIndex(0))
}
