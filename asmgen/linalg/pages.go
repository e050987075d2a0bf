package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// pageArgs holds the addresses of the fields of linalg's type of that name, in order.
type pageArgs struct {
	a, b, c               operand.Mem
	m, width, keys, heads operand.Mem
	aRow, bRow, cRow      operand.Mem
	aHead, bHead, cHead   operand.Mem
	scoreStep, ahead      operand.Mem
}

func (t target) pageKernels() {
	t.pageKernel("pageKeys", pick(t, 3, 6), t.pageKeys)
	t.pageKernel("pageValues", pick(t, 3, 6), t.pageValues)
}

// pageKernel writes a function that runs body for each head.
func (t target) pageKernel(name string, maxRows int, body func(p *pageArgs, rows int)) {
	function(name+t.isa(), "func(p *[15]uintptr)")
	base := at(param("p"))
	var p pageArgs
	for i, field := range []*operand.Mem{
		&p.a, &p.b, &p.c, &p.m, &p.width, &p.keys, &p.heads, &p.aRow, &p.bRow, &p.cRow,
		&p.aHead, &p.bHead, &p.cHead, &p.scoreStep, &p.ahead,
	} {
		*field = build.AllocLocal(8)
		build.MOVQ(fetch(base.Offset(8*i)), *field)
	}
	for rows := maxRows; rows > 0; rows-- {
		ifAtLeast(p.m, rows, func() {
			repeat(p.heads, func() {
				body(&p, rows)
				for _, move := range [][2]operand.Mem{{p.aHead, p.a}, {p.bHead, p.b}, {p.cHead, p.c}, {p.bHead, p.ahead}} {
					build.ADDQ(fetch(move[0]), move[1])
				}
			})
			leave()
		})
	}
	build.RET()
}

// local returns a place on the stack that holds from.
func local(from operand.Op) operand.Mem {
	place := build.AllocLocal(8)
	build.MOVQ(fetch(from), place)
	return place
}

// prefetchInPage asks again for lines after one that is being read. On Zen 4, asking for them
// once, a page earlier, leaves the kernels waiting.
func prefetchInPage(line operand.Mem) {
	build.PREFETCHT0(line.Offset(gemvAhead))
	build.PREFETCHT1(line.Offset(4 * gemvAhead))
}

func (t target) pageKeys(p *pageArgs, rows int) {
	key, score, upcoming, keys := local(p.b), local(p.c), local(p.ahead), local(p.keys)
	for _, cols := range []int{dotColumns, 1} {
		whileAtLeast(keys, cols, cols, func() {
			sums := t.zeros(rows, cols)
			a, b, ahead := fetch(p.a), fetch(key), fetch(upcoming)
			as, bs := rowsAt(a, p.aRow, rows), rowsAt(b, p.bRow, cols)
			whileAtLeast(fetch(p.width), cacheLine/t.size, cacheLine/t.size, func() {
				for _, line := range bs {
					prefetchInPage(line)
					line.Base = ahead
					build.PREFETCHT1(line)
				}
				for offset := 0; offset < cacheLine; offset += t.width {
					t.addProducts(sums,
						func(i int) reg.VecVirtual { return t.load(as[i].Offset(offset), nil) },
						func(j int) reg.VecVirtual { return t.load(bs[j].Offset(offset), nil) })
				}
				for _, pointer := range []reg.Register{a, b, ahead} {
					build.ADDQ(operand.U8(cacheLine), pointer)
				}
			})
			c := fetch(score)
			scores := rowsAt(c, p.scoreStep, cols)
			for _, row := range sums {
				totals := t.totals(row)
				for lane, to := range scores {
					build.VEXTRACTPS(operand.U8(lane), totals, to)
				}
				build.ADDQ(p.cRow, c)
			}
			for _, move := range [][2]operand.Mem{{p.scoreStep, score}, {p.bRow, key}, {p.bRow, upcoming}} {
				step := build.GP64()
				build.IMUL3Q(operand.U8(cols), move[0], step)
				build.ADDQ(step, move[1])
			}
		})
	}
}

// pageValues holds some columns of the results in registers while it goes through the keys.
func (t target) pageValues(p *pageArgs, rows int) {
	value, result, upcoming, width := local(p.b), local(p.c), local(p.ahead), local(p.width)
	widths := []int{4, cacheLine / t.width}
	if rows*widths[0] > pick(t, 8, 24) {
		widths = widths[1:]
	}
	for _, vectors := range widths {
		whileAtLeast(width, vectors*t.lanes(), vectors*t.lanes(), func() {
			sums, c := make([][]reg.VecVirtual, rows), fetch(result)
			for i := range sums {
				for v := range vectors {
					sums[i] = append(sums[i], t.load(at(c).Offset(v*t.width), nil))
				}
				build.ADDQ(p.cRow, c)
			}
			a, b, ahead := fetch(p.a), fetch(value), fetch(upcoming)
			as := rowsAt(a, p.aRow, rows)
			repeat(fetch(p.keys), func() {
				for offset := 0; offset < vectors*t.width; offset += cacheLine {
					prefetchInPage(at(b).Offset(offset))
					build.PREFETCHT1(at(ahead).Offset(offset))
				}
				t.addProducts(sums,
					func(i int) reg.VecVirtual { return t.broadcast(as[i]) },
					func(v int) reg.VecVirtual { return t.load(at(b).Offset(v*t.width), nil) })
				build.ADDQ(p.scoreStep, a)
				build.ADDQ(p.bRow, b)
				build.ADDQ(p.bRow, ahead)
			})
			c = fetch(result)
			for _, row := range sums {
				for v, sum := range row {
					t.store(sum, at(c).Offset(v*t.width), nil)
				}
				build.ADDQ(p.cRow, c)
			}
			for _, pointer := range []operand.Mem{value, result, upcoming} {
				build.ADDQ(operand.U32(vectors*t.width), pointer)
			}
		})
	}
}
