package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// columnStreams is how many columns meet each number of rows of A at once. Package linalg
// repeats it, and the first constants below.
var columnStreams = map[int][]int{avx2: {1: 6, 6, 4, 3}, avx512: {leastWideRows: 6, 6, 4, 4, 3, 3}}

const (
	leastWideRows = 3
	rowStreams    = 6
	maxRowsByRows = 6
	// gemvAhead is how many bytes ahead each stream prefetches. Asking further
	// ahead is slower than leaving that to the processor.
	gemvAhead = 256
	// With more arithmetic for each byte, there is time to fetch into the level 2 cache.
	wideAhead = 2048
)

// prefetchAlong asks for a later line of a stream.
func (t target) prefetchAlong(stream operand.Mem) {
	pick(t, build.PREFETCHT0, build.PREFETCHT1)(stream.Offset(pick(t, gemvAhead, wideAhead)))
}

// gemvArgs holds the addresses of the fields of linalg's type of that name, in order.
type gemvArgs struct {
	a, b, c                   operand.Mem
	m, length, steps          operand.Mem
	aRow, cRow                operand.Mem
	aStep, bStep, cStep       operand.Mem
	aStream, bStream, cStream operand.Mem
}

func (p *gemvArgs) step() {
	build.ADDQ(fetch(p.aStep), p.a)
	build.ADDQ(fetch(p.bStep), p.b)
	build.ADDQ(fetch(p.cStep), p.c)
}

// gemvKernels writes the kernels for products that wait on memory. Wider vectors speed them up
// only where several rows of A meet narrow weights.
func gemvKernels() {
	t, wide := target{width: avx2, size: 4}, target{width: avx512, size: 4}
	narrow := []weight{float16Weight, bfloat16Weight, int8Weight}
	for _, w := range append(narrow, float32Weight) {
		t.gemvKernel("gemvColumns"+w.name, 1, len(columnStreams[avx2])-1, func(p *gemvArgs, rows int) { t.gemvColumns(p, w, rows) })
	}
	t.gemvKernel("gemvRows", 1, maxRowsByRows, t.gemvRows)
	t.widenInt8()
	for _, w := range narrow {
		t.widenColumns(w)
		wide.gemvKernel("gemvColumns"+w.name, leastWideRows, len(columnStreams[avx512])-1, func(p *gemvArgs, rows int) { wide.gemvColumns(p, w, rows) })
	}
}

func (t target) gemvKernel(name string, minRows, maxRows int, body func(p *gemvArgs, rows int)) {
	function(name+t.isa(), "func(p *[14]uintptr)")
	base := at(param("p"))
	var p gemvArgs
	for i, field := range []*operand.Mem{
		&p.a, &p.b, &p.c, &p.m, &p.length, &p.steps, &p.aRow, &p.cRow,
		&p.aStep, &p.bStep, &p.cStep, &p.aStream, &p.bStream, &p.cStream,
	} {
		*field = build.AllocLocal(8)
		build.MOVQ(fetch(base.Offset(8*i)), *field)
	}
	for rows := maxRows; rows >= minRows; rows-- {
		ifAtLeast(p.m, rows, func() {
			body(&p, rows)
			leave()
		})
	}
	build.RET()
}

// spread returns the addresses of up to 8 evenly spaced places, from few
// registers, and a function that moves them all on.
func spread(start, stride operand.Op, n int) (places []operand.Mem, advance func(bytes int)) {
	bases := []reg.Register{fetch(start)}
	places = rowsAt(bases[0], stride, min(n, 4))
	if n > 4 {
		far := build.GP64()
		build.LEAQ(at(bases[0]).Idx(places[1].Index, 4), far)
		for _, place := range places[:n-4] {
			place.Base = far
			places = append(places, place)
		}
		bases = append(bases, far)
	}
	return places, func(bytes int) {
		for _, base := range bases {
			build.ADDQ(operand.U32(bytes), base)
		}
	}
}

func (t target) gemvColumns(p *gemvArgs, w weight, rows int) {
	streams := columnStreams[t.width][rows]
	repeat(p.steps, func() {
		sums := t.zeros(rows, streams)
		as, advanceA := spread(p.a, p.aRow, rows)
		bs, advanceB := spread(p.b, p.bStream, streams)
		left := fetch(p.length)
		for _, vectors := range []int{cacheLine / w.size / t.lanes(), 1} {
			whileAtLeast(left, vectors*t.lanes(), vectors*t.lanes(), func() {
				for v := range vectors {
					for j := v; j < streams && vectors > 1; j += vectors {
						t.prefetchAlong(bs[j])
					}
					t.addProducts(sums,
						func(i int) reg.VecVirtual { return t.load(as[i].Offset(v*t.width), nil) },
						func(j int) reg.VecVirtual {
							y := t.vector()
							w.load(bs[j].Offset(v*t.lanes()*w.size), y)
							return y
						})
				}
				advanceA(vectors * t.width)
				advanceB(vectors * t.lanes() * w.size)
			})
		}
		row, cStream := fetch(p.c), fetch(p.cStream)
		for _, vs := range sums {
			c := fetch(row)
			for j := 0; j < streams; j += 4 {
				group := vs[j:min(j+4, streams)]
				totals := t.totals(group)
				for lane := range group {
					build.VEXTRACTPS(operand.U8(lane), totals, at(c))
					build.ADDQ(cStream, c)
				}
			}
			build.ADDQ(p.cRow, row)
		}
		p.step()
	})
}

// addProducts adds x(i)·y(j) to each sums[i][j]. It holds the shorter side in registers.
func (t target) addProducts(sums [][]reg.VecVirtual, x, y func(int) reg.VecVirtual) {
	rows, cols := len(sums), len(sums[0])
	sum := func(i, j int) reg.VecVirtual { return sums[i][j] }
	if rows > cols {
		rows, cols, x, y = cols, rows, y, x
		sum = func(i, j int) reg.VecVirtual { return sums[j][i] }
	}
	var held []reg.VecVirtual
	for i := range rows {
		held = append(held, x(i))
	}
	for j := range cols {
		v := y(j)
		for i := range rows {
			t.fma(v, held[i], sum(i, j))
		}
	}
}

func (t target) gemvRows(p *gemvArgs, rows int) {
	// Each step's factors are gathered here, where their addresses take no registers.
	factors := build.AllocLocal(rows * rowStreams * t.size)
	factor := func(i, stream int) operand.Mem { return factors.Offset((i*rowStreams + stream) * t.size) }
	repeat(p.steps, func() {
		row := fetch(p.a)
		for i := range rows {
			a, x := fetch(row), build.GP32()
			for stream := range rowStreams {
				build.MOVL(at(a), x)
				build.MOVL(x, factor(i, stream))
				build.ADDQ(p.aStream, a)
			}
			build.ADDQ(p.aRow, row)
		}
		x := func(i, stream int) reg.VecVirtual { return t.broadcast(factor(i, stream)) }
		if rows == 1 {
			var held []reg.VecVirtual
			for stream := range rowStreams {
				held = append(held, x(0, stream))
			}
			x = func(_, stream int) reg.VecVirtual { return held[stream] }
		}
		bs, advanceB := spread(p.b, p.bStream, rowStreams)
		cs, advanceC := spread(p.c, p.cRow, rows)
		const vectors = cacheLine / avx2
		whileAtLeast(fetch(p.length), vectors*t.lanes(), vectors*t.lanes(), func() {
			sums := make([][]reg.VecVirtual, rows)
			for i, c := range cs {
				for v := range vectors {
					sums[i] = append(sums[i], t.load(c.Offset(v*t.width), nil))
				}
			}
			for stream, b := range bs {
				t.prefetchAlong(b)
				t.addProducts(sums,
					func(i int) reg.VecVirtual { return x(i, stream) },
					func(v int) reg.VecVirtual { return t.load(b.Offset(v*t.width), nil) })
			}
			for i, c := range cs {
				for v, sum := range sums[i] {
					t.store(sum, c.Offset(v*t.width), nil)
				}
			}
			advanceB(cacheLine)
			advanceC(cacheLine)
		})
		p.step()
	})
}
