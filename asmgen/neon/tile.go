package main

import "math"

// Package quant repeats these.
const (
	tileVectors = cacheLine / vectorBytes
	rowTermSize = 12
)

func tiles(f *file) {
	f.kernel("floatTileNEON", "p *Tile", "", func(k *kernel) { multiplyTile(k, 6, fmlaByFirst) })
	f.kernel("integerTileSDOT", "p *Tile", "", func(k *kernel) { multiplyTile(k, 6, sdotByFirst) })
	f.kernel("integerTileNEON", "p *Tile", "", func(k *kernel) { multiplyTile(k, 3, accumulateShortPairs) })
	f.kernel("levelsNEON", "dst *byte, x *float32, runs int, scale, zero float32", "", func(k *kernel) {
		dst, x, scale := k.param("dst"), k.param("x"), k.scalar("scale")
		zero := k.add(k.scalar("zero"), k.constant(math.MinInt8))
		k.by(k.param("runs"), 1, func() {
			v := k.add(k.do(frintn, k.div(k.take(x, 8*vectorBytes), scale)), zero)
			v = k.do(fcvtns, k.max(k.min(v, k.constant(math.MaxInt8)), k.constant(math.MinInt8)))
			k.put(dst, 2*vectorBytes, k.join(evenBytes, k.join(lowHalves, v)))
		})
	})
}

// multiplyTile writes a kernel whose sums grow by the given instruction.
func multiplyTile(k *kernel, most int, accumulate opcode) {
	field := k.fields("Tile")
	b, c, cRow := field("B"), field("C"), field("CRow")
	k.forRows(field("Rows"), most, func(rows int) {
		// Without SDOT, each column has two sums until the end.
		sums, paired := make([]value, rows), accumulate == accumulateShortPairs
		for i := range sums {
			if sums[i] = k.zeros(tileVectors); paired {
				sums[i] = append(sums[i], k.zeros(tileVectors)...)
			}
		}
		k.scope(func() {
			as := k.spaced(field("A"), field("ARow"), rows)
			k.repeat(field("Steps"), func() {
				bs := k.take(b, cacheLine)
				for i, sum := range sums {
					x := k.take(as[i], 4)
					if !paired {
						k.into(sum, accumulate, bs, x)
						continue
					}
					x = k.do(spread, x)
					for j := range sum {
						k.into(sum[j:j+1], accumulate, k.do(mulBytes[j%2], bs[j/2:j/2+1], x))
					}
				}
			})
		})
		for i := 0; paired && i < rows; i++ {
			sums[i] = k.join(addWordPairs, sums[i])
		}
		if accumulate == fmlaByFirst {
			k.ifAtLeast(field("Add"), 1, func() {
				from := k.fetch(c)
				for _, sum := range sums {
					k.into(sum, fadd, sum, k.load(from, cacheLine))
					k.step(from, cRow)
				}
			})
			biases := field("Biases")
			k.ifAtLeast(biases, 1, func() {
				bias := k.load(biases, cacheLine)
				for _, sum := range sums {
					k.into(sum, fadd, sum, bias)
				}
			})
		} else {
			correctTile(k, field, b, sums)
		}
		for _, sum := range sums {
			k.store(c, cacheLine, sum)
			k.step(c, cRow)
		}
	})
}

// correctTile takes the zero points out of the sums, and scales them.
func correctTile(k *kernel, field func(string) gpr, columnSums gpr, sums []value) {
	terms := field("Terms")
	each := func(term int, columns gpr, product opcode, body func(sum, product value)) {
		factors := k.load(columns, cacheLine)
		for i, sum := range sums {
			x := k.fresh(1)
			k.emit("FMOVS %d(%s), F%d", i*rowTermSize+4*term, terms, x[0])
			x = k.do(spread, x)
			for j := range sum {
				body(sum[j:j+1], k.do(product, factors[j:j+1], x))
			}
		}
	}
	subtract := func(sum, product value) { k.into(sum, subWords, sum, product) }
	each(0, columnSums, mulWords, subtract)
	zeros, scales := field("Zeros"), field("Scales")
	k.ifAtLeast(zeros, 1, func() { each(1, zeros, mulWords, subtract) })
	k.ifAtLeast(scales, 1, func() {
		each(2, scales, fmul, func(sum, product value) { k.into(sum, fmul, k.into(sum, scvtf, sum), product) })
		biases := k.load(field("Biases"), cacheLine)
		for _, sum := range sums {
			k.into(sum, fadd, sum, biases)
		}
	})
}
