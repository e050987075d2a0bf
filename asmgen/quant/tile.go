package main

import (
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// Package quant repeats these.
const (
	tileRows    = 6
	rowTermSize = 12
)

// A tile holds the addresses of the fields of quant.Tile, in order.
type tile struct {
	a, b, c, rows, panels, steps, aRow, bPanel, cRow, ahead, aheadStep, aheadPanel, add operand.Mem
	terms, zeros, scales, biases                                                        operand.Mem
}

// A tileKernel is the state of the code for one size of tile.
type tileKernel struct {
	target
	tile
	integers bool
	sums     [][]vector    // for each row
	columns  []operand.Mem // the current step of each vector of B
}

func (t target) tiles(name string, integers bool) {
	function(name, "func(p *[17]uintptr)", func() {
		k, base := tileKernel{target: t, integers: integers}, at(param("p"))
		for i, field := range []*operand.Mem{
			&k.a, &k.b, &k.c, &k.rows, &k.panels, &k.steps, &k.aRow, &k.bPanel, &k.cRow, &k.ahead, &k.aheadStep, &k.aheadPanel, &k.add,
			&k.terms, &k.zeros, &k.scales, &k.biases,
		} {
			*field = base.Offset(8 * i)
		}
		sizes := []int{1}
		if t.wide() {
			sizes = []int{4, 3, 2, 1}
		}
		for _, panels := range sizes {
			ifAtLeast(k.panels, panels, func() {
				for rows := tileRows; rows > 0; rows-- {
					ifAtLeast(k.rows, rows, func() {
						k.multiply(rows, panels)
						k.finish()
						build.VZEROUPPER()
						build.RET()
					})
				}
			})
		}
	})
}

// strided returns a function that gives up to 6 addresses, stride apart, which move with a base.
func strided(stride operand.Mem, n int) func(base reg.Register, i int) operand.Mem {
	one, odd := fetch(stride), map[int]reg.Register{}
	for i := 3; i < n; i += 2 {
		odd[i] = build.GP64()
		build.LEAQ(at(one).Idx(one, uint8(i-1)), odd[i])
	}
	return func(base reg.Register, i int) operand.Mem {
		switch {
		case i == 0:
			return at(base)
		case odd[i] != nil:
			return at(base).Idx(odd[i], 1)
		}
		return at(base).Idx(one, uint8(i))
	}
}

func (k *tileKernel) multiply(rows, panels int) {
	a, b, ahead := fetch(k.a), fetch(k.b), fetch(k.ahead)
	row, panel, panelAhead := strided(k.aRow, rows), strided(k.bPanel, panels), strided(k.aheadPanel, panels)
	k.sums, k.columns = make([][]vector, rows), nil
	for offset := 0; offset < panels*cacheLine; offset += k.width {
		k.columns = append(k.columns, panel(b, offset/cacheLine).Offset(offset%cacheLine))
		for i := range rows {
			sum := k.vector()
			build.VXORPS(sum, sum, sum)
			k.sums[i] = append(k.sums[i], sum)
		}
	}
	k.eachRowOfC(func(_ int, c operand.Mem) {
		for line := range panels {
			build.PREFETCHT0(c.Offset(line * cacheLine))
		}
	})
	// Without VNNI, a step is two words of A: its even bytes and then its odd ones, in 16 bits.
	words := 1
	if k.integers && !k.wide() {
		words = 2
	}
	left, aheadStep, bulk := fetch(k.steps), fetch(k.aheadStep), 2
	if len(k.columns)*words <= 2 {
		bulk = 4
	}
	for _, unroll := range []int{bulk, 1} {
		by(left, unroll, func() {
			for word := range unroll * words {
				var bs []vector
				for _, column := range k.columns {
					v := k.load(column.Offset(word / words * cacheLine))
					if words == 2 {
						if word%2 == 0 {
							build.VPSLLW(operand.U8(8), v, v)
						}
						build.VPSRAW(operand.U8(8), v, v)
					}
					bs = append(bs, v)
				}
				for i, sums := range k.sums {
					x := k.broadcast(row(a, i).Offset(4 * word))
					for j, sum := range sums {
						k.accumulate(bs[j], x, sum)
					}
				}
			}
			for range unroll / 2 {
				for i := range panels {
					build.PREFETCHT1(panelAhead(ahead, i))
				}
				build.ADDQ(aheadStep, ahead)
			}
			advance(a, 4*unroll*words)
			advance(b, unroll*cacheLine)
		})
	}
}

func (k *tileKernel) accumulate(b, x, sum vector) {
	switch {
	case !k.integers:
		build.VFMADD231PS(b, x, sum)
	case k.wide():
		build.VPDPBUSD(b, x, sum)
	default:
		build.VPADDD(k.do(build.VPMADDWD, b, x), sum, sum)
	}
}

func (k *tileKernel) eachRowOfC(body func(i int, c operand.Mem)) {
	c := fetch(k.c)
	for i := range k.sums {
		body(i, at(c))
		build.ADDQ(k.cRow, c)
	}
}

func (k *tileKernel) finish() {
	if k.integers {
		k.correct()
	} else {
		ifAtLeast(k.add, 1, func() {
			k.eachRowOfC(func(i int, c operand.Mem) {
				for j, sum := range k.sums[i] {
					build.VADDPS(c.Offset(j*k.width), sum, sum)
				}
			})
		})
		ifAtLeast(k.biases, 1, func() {
			biases := at(fetch(k.biases))
			for j := range k.columns {
				bias := k.load(biases.Offset(j * k.width))
				for _, sums := range k.sums {
					build.VADDPS(bias, sums[j], sums[j])
				}
			}
		})
	}
	k.eachRowOfC(func(i int, c operand.Mem) {
		for j, sum := range k.sums[i] {
			build.VMOVUPS(sum, c.Offset(j*k.width))
		}
	})
}

// correct takes the zero points out of the sums, and scales them. The sums of B's columns follow its last step.
func (k *tileKernel) correct() {
	terms := fetch(k.terms)
	each := func(field int, body func(j int, term, sum vector)) {
		for i, sums := range k.sums {
			term := k.broadcast(at(terms).Offset(i*rowTermSize + 4*field))
			for j, sum := range sums {
				body(j, term, sum)
			}
		}
	}
	each(0, func(j int, zero, sum vector) { build.VPSUBD(k.do(build.VPMULLD, k.columns[j], zero), sum, sum) })
	ifAtLeast(k.zeros, 1, func() {
		zeros := at(fetch(k.zeros))
		each(1, func(j int, total, sum vector) {
			build.VPSUBD(k.do(build.VPMULLD, zeros.Offset(j*k.width), total), sum, sum)
		})
	})
	ifAtLeast(k.scales, 1, func() {
		scales, biases := at(fetch(k.scales)), at(fetch(k.biases))
		each(2, func(j int, scale, sum vector) {
			build.VCVTDQ2PS(sum, sum)
			build.VMULPS(k.do(build.VMULPS, scales.Offset(j*k.width), scale), sum, sum)
			build.VADDPS(biases.Offset(j*k.width), sum, sum)
		})
	})
}

// spreadWord returns a vector that repeats a 64-bit parameter.
func spreadWord(name string) vector {
	word := build.XMM()
	build.VMOVQ(param(name), word)
	return avx2.do(build.VPBROADCASTQ, word)
}

// levelKernels writes the kernels that turn floats into the rows of an integer tile, 32 values at a time.
func levelKernels() {
	t := avx2
	// The greatest signed word is the greatest float, and the greatest unsigned one the least. NaN beats both.
	function("boundsAVX2", "func(x *float32, runs int) (least, most float32)", func() {
		x := param("x")
		var bounds [2][2]vector
		for i := range 2 {
			bounds[0][i], bounds[1][i] = t.load(table(1<<31)), t.load(table(0))
		}
		greater := [2]instruction{build.VPMAXUD, build.VPMAXSD}
		by(param("runs"), 1, func() {
			for i := range 4 {
				v := t.load(at(x).Offset(i * t.width))
				for side, bound := range bounds {
					greater[side](v, bound[i%2], bound[i%2])
				}
			}
			advance(x, 4*t.width)
		})
		for side, bound := range bounds {
			v := t.do(greater[side], bound[0], bound[1])
			greater[side](t.do(build.VPERMQ, operand.U8(0x4e), v), v, v)
			for _, swap := range []uint8{0x4e, 0xb1} {
				greater[side](t.do(build.VPSHUFD, operand.U8(swap), v), v, v)
			}
			build.Store(v.AsX(), build.ReturnIndex(side))
		}
	})
	function("levelsAVX2", "func(dst *byte, x *float32, runs int, scale, zero float32)", func() {
		dst, x := param("dst"), param("x")
		scale := t.do(build.VBROADCASTSS, build.Load(build.Param("scale"), build.XMM()))
		zero := t.do(build.VCVTPS2DQ, t.do(build.VBROADCASTSS, build.Load(build.Param("zero"), build.XMM())))
		build.VPACKSSDW(zero, zero, zero)
		// Converting a float that is too large gives the least integer.
		limit, order := t.load(table(math.Float32bits(512))), t.load(table(0, 4, 1, 5, 2, 6, 3, 7))
		by(param("runs"), 1, func() {
			var v [4]vector
			for i := range v {
				v[i] = t.do(build.VCVTPS2DQ, t.do(build.VMINPS, t.do(build.VDIVPS, scale, t.load(at(x).Offset(i*t.width))), limit))
			}
			low := t.do(build.VPADDSW, zero, t.do(build.VPACKSSDW, v[1], v[0]))
			high := t.do(build.VPADDSW, zero, t.do(build.VPACKSSDW, v[3], v[2]))
			build.VMOVDQU(t.do(build.VPERMD, t.do(build.VPACKUSWB, high, low), order), at(dst))
			advance(x, len(v)*t.width)
			advance(dst, t.width)
		})
	})
	function("flipAVX2", "func(dst, src *byte, runs int, bits uint64) (sum uint32)", func() {
		dst, src, bits := param("dst"), param("src"), spreadWord("bits")
		zero, sums := t.load(table(0)), t.load(table(0))
		by(param("runs"), 1, func() {
			v := t.do(build.VXORPS, at(src), bits)
			build.VMOVDQU(v, at(dst))
			build.VPSADBW(zero, v, v)
			build.VPADDD(v, sums, sums)
			advance(src, t.width)
			advance(dst, t.width)
		})
		for _, swap := range []uint8{0x4e, 0xb1} {
			build.VPADDD(t.do(build.VPERMQ, operand.U8(swap), sums), sums, sums)
		}
		sum := build.GP32()
		build.VMOVD(sums.AsX(), sum)
		build.Store(sum, build.ReturnIndex(0))
	})
	function("interleaveAVX2", "func(dst, src *byte, sums *[16]int32, steps, down int, bits uint64)", func() {
		dst, src, sums, down, bits := param("dst"), param("src"), at(param("sums")), param("down"), spreadWord("bits")
		totals := [2]vector{t.load(sums), t.load(sums.Offset(t.width))}
		ones, shortOnes, order := t.load(table(0x01010101)), t.load(table(0x00010001)), t.load(table(0, 2, 0, 0, 1, 3, 0, 0))
		by(param("steps"), 1, func() {
			// Each half of a vector gets the four columns that it will give to each result.
			var rows [4]vector
			for i := range rows {
				rows[i] = t.vector()
				build.VBROADCASTI128(at(src), rows[i])
				build.VPERMD(rows[i], order, rows[i])
				build.ADDQ(down, src)
			}
			upper, lower := t.do(build.VPUNPCKLBW, rows[1], rows[0]), t.do(build.VPUNPCKLBW, rows[3], rows[2])
			for i, join := range []instruction{build.VPUNPCKLWD, build.VPUNPCKHWD} {
				words := t.do(build.VXORPS, bits, t.do(join, lower, upper))
				build.VMOVDQU(words, at(dst).Offset(i*t.width))
				build.VPADDD(t.do(build.VPMADDWD, shortOnes, t.do(build.VPMADDUBSW, words, ones)), totals[i], totals[i])
			}
			advance(dst, cacheLine)
		})
		for i, total := range totals {
			build.VMOVDQU(total, sums.Offset(i*t.width))
		}
	})
	// It goes backwards, so that it can work in place.
	function("spreadAVX2", "func(row *byte, bytes int)", func() {
		row, left, order := param("row"), param("bytes"), t.load(table(0x05040100, 0x07060302, 0x0d0c0908, 0x0f0e0b0a))
		by(left, 16, func() {
			wide := t.do(build.VPMOVZXBW, at(row).Idx(left, 1).Offset(-16))
			build.VMOVDQU(t.do(build.VPSHUFB, order, wide), at(row).Idx(left, 2).Offset(-32))
		})
	})
}
