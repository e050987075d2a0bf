package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// pass writes one pass of Stockham's algorithm. The last pass has a loop of its own, which scales
// where the others multiply by twiddle factors.
func (t *target) pass(radix int) {
	t.function(fmt.Sprint("pass", radix), "dst, src, twiddles, roots *byte, count, stride int")
	dst, src, twiddles, roots := parameter("dst"), parameter("src"), parameter("twiddles"), parameter("roots")
	count, stride := parameter("count"), parameter("stride")
	step := copyOf(stride)
	build.IMULQ(count, step)
	stride3, step3 := triple(stride), triple(step)

	block := func(label string, finish func(k int, v value) value) {
		repeat(label, copyOf(stride), vectorBytes, func() {
			var out []operand.Mem
			t.butterfly(spaced(src, step, step3, radix), roots, func(k int, v value) {
				if out == nil { // only now, when the inputs' addresses have left their registers
					out = spaced(dst, stride, stride3, radix)
				}
				build.VMOVUPS(finish(k, v), out[k])
			})
			advance(vectorBytes, src, dst)
		})
	}
	build.CMPQ(count, operand.U8(1))
	build.JEQ(operand.LabelRef("last"))
	repeat("butterfly", count, 1, func() {
		block("twiddled", func(k int, v value) value {
			if k == 0 {
				return v
			}
			return t.times(v, compute(t.broadcast, at(twiddles, (2*k-2)*t.size)), compute(t.broadcast, at(twiddles, (2*k-1)*t.size)))
		})
		advance(2*(radix-1)*t.size, twiddles)
		for range radix - 1 {
			build.ADDQ(stride, dst)
		}
	})
	leave()

	build.Label("last")
	scale := t.pair(at(twiddles, 0))
	block("scaled", func(_ int, v value) value { return compute(t.mul, scale, v) })
	leave()
}

func triple(r reg.Register) reg.Register {
	three := build.GP64()
	build.LEAQ(operand.Mem{Base: r, Index: r, Scale: 2}, three)
	return three
}

func spilled(v value) value {
	slot := build.AllocLocal(vectorBytes)
	build.VMOVUPS(v, slot)
	return slot
}

// spaced returns n addresses that are step apart.
func spaced(base, step, step3 reg.Register, n int) (places []operand.Mem) {
	for len(places) < n {
		if len(places) > 0 {
			next := build.GP64()
			build.LEAQ(operand.Mem{Base: base, Index: step, Scale: 4}, next)
			base = next
		}
		places = append(places, at(base, 0), operand.Mem{Base: base, Index: step, Scale: 1},
			operand.Mem{Base: base, Index: step, Scale: 2}, operand.Mem{Base: base, Index: step3, Scale: 1})
	}
	return places[:n]
}

// butterfly passes each element of the transform of its inputs to store.
func (t *target) butterfly(in []operand.Mem, roots reg.Register, store func(k int, v value)) {
	radix := len(in)
	cos := func(k int) value { return t.pair(at(roots, k%radix*4*t.size)) }
	sin := func(k int) value { return t.pair(at(roots, (k%radix*4+2)*t.size)) }
	fold := func(i, j int) (sum, difference value) {
		a, b := load(in[i]), load(in[j])
		return t.plus(a, b), t.minus(a, b)
	}
	switch radix {
	case 2:
		sum, difference := fold(0, 1)
		store(0, sum)
		store(1, difference)
	case 4:
		a, c := fold(0, 2)
		b, d := fold(1, 3)
		store(0, t.plus(a, b))
		turn, other := sin(1), compute(build.VMOVUPS, c)
		d = t.swapped(d)
		t.fmadd(turn, d, c)
		t.fnmadd(turn, d, other)
		store(1, c)
		store(2, t.minus(a, b))
		store(3, other)
	default:
		first, half := load(in[0]), radix/2
		total, sums, differences := first, make([]value, half+1), make([]value, half+1)
		for j := 1; j <= half; j++ {
			sums[j], differences[j] = fold(j, radix-j)
			total, differences[j] = t.plus(total, sums[j]), t.swapped(differences[j])
			if j > 3 { // there are too few registers
				sums[j], differences[j] = spilled(sums[j]), spilled(differences[j])
			}
		}
		store(0, total)
		for k := 1; k <= half; k++ {
			even, odd := compute(build.VMOVUPS, first), compute(t.mul, sin(k), differences[1])
			for j := 1; j <= half; j++ {
				if t.fmadd(sums[j], cos(j*k), even); j > 1 {
					t.fmadd(differences[j], sin(j*k), odd)
				}
			}
			store(k, t.plus(even, odd))
			store(radix-k, t.minus(even, odd))
		}
	}
}
