package linalg

import (
	"bytes"
	"errors"
	"testing"

	"github.com/ebbml/ebb/internal/cpu/isa"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/test/testalloc"
)

var weightTypes = []op.DType{op.Float16, op.BFloat16, op.Int8}

func (f *fixture) checkMixed(weights op.DType, a, b op.Layout) {
	f.tb.Helper()
	defer f.free()
	f.atStart, f.skew = f.random.IntN(4) == 0, f.random.IntN(2)*f.random.IntN(64)
	c := f.call(op.MixedMatMul, op.Args{}, f.array(op.Float32, a), f.array(weights, b))
	f.run(c)
	noise := 4 * float64(b.Shape[0])
	if weights == op.Int8 {
		noise *= 128
	}
	f.expect(c, tripleLoop[float64](c), noise)
}

func TestMixedMatMulAtEveryEdge(t *testing.T) {
	eachLevel(t, func(t *testing.T) {
		f := newFixture(t)
		for _, weights := range weightTypes {
			for m := 1; m <= len(wideStreams); m++ {
				for k := m % stride(); k <= 140; k += stride() {
					f.checkMixed(weights, layoutOf(rowMajor, m, k), layoutOf(columnMajor, k, 1+k%29))
				}
			}
			for o := range orders * orders {
				f.checkMixed(weights, layoutOf(o/orders, 2, 3, 21), layoutOf(o%orders, 21, 19))
			}
			for _, s := range [][3]int{{2, 300, 700}, {8, 304, 700}, {21, 528, 401}, {9, 530, 400}, {unpackedRows + 1, 270, 290}, {panelRows + 9, 9, 20}} {
				f.checkMixed(weights, layoutOf(paddedRows, s[0], s[1]), layoutOf(paddedColumns, s[1], s[2]))
			}
		}
	})
}

func TestGEMVAtEveryEdge(t *testing.T) {
	f := newFixture(t)
	useThreads(t, 5)
	f.checkSizes(op.Float32, 4*maxRowsByRows-1, 131, 1031, rowMajor, rowMajor)
	for m := 1; m <= maxRowsByRows+1; m += min(stride(), 3) {
		k, n := 360+m, 365+3*m
		f.checkSizes(op.Float32, m, k, n, order(m%2)*paddedRows, order(m/2%2)*paddedRows)
		f.checkSizes(op.Float32, m, k, n, rowMajor, columnMajor+order(m%2)*paddedRows)
	}
}

// Products choose other kernels where these twins would run, so no other test has them.
func TestGEMVTwinsTakeFloat32(t *testing.T) {
	defer isa.Use(isa.None)()
	f := newFixture(t)
	for _, o := range []order{rowMajor, columnMajor} {
		c := f.call(op.MatMul, op.Args{}, f.array(op.Float32, layoutOf(rowMajor, 3, 131)), f.array(op.Float32, layoutOf(o, 131, 53)))
		f.place(c)
		var a, b stack
		a.set(&c.In[0])
		b.set(&c.In[1])
		if err := runGEMV(f, epilogueRunner{}, dense(c.Out[0].Data, 3, 53, 4), &a, b.matrix, op.Float32); err != nil {
			t.Fatal(err)
		}
		f.expect(c, tripleLoop[float64](c), 4*131)
	}
}

func TestGEMVIgnoresThreadsAllocatesNothingAndStops(t *testing.T) {
	f := newFixture(t)
	for _, c := range []struct {
		code    op.Code
		weights op.DType
		rows    int
		order   order
	}{
		{op.MatMul, op.Float32, 4, rowMajor},
		{op.MatMul, op.Float32, 9, rowMajor},
		{op.MatMul, op.Float32, 4, columnMajor},
		{op.MixedMatMul, op.Int8, 1, columnMajor},
		{op.MixedMatMul, op.Float16, 7, columnMajor},
		{op.MixedMatMul, op.Int8, 7, rowMajor},
	} {
		call := f.call(c.code, op.Args{}, f.bulk(op.Float32, layoutOf(rowMajor, c.rows, 403)), f.bulk(c.weights, layoutOf(c.order, 403, 401)))
		useThreads(t, 1)
		want := f.run(call)
		useThreads(t, 3)
		if !bytes.Equal(f.run(call), want) {
			t.Errorf("%s: differs with 3 threads", describe(call))
		}
		f.failAt.Store(f.polls.Load() + 2)
		if err := runCall(call); !errors.Is(err, errCancelled) {
			t.Errorf("%s: got %v when cancelled", describe(call), err)
		}
		f.failAt.Store(0)
		call.Host = f.steadyHost(3)
		if n := testalloc.PerRun(16, func() { _ = runCall(call) }); n != 0 {
			t.Errorf("%s: %v allocations", describe(call), n)
		}
	}
}
