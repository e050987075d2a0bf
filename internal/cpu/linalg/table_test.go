package linalg

import (
	"reflect"
	"testing"

	"github.com/ebbml/ebb/internal/cpu/isa"
	"github.com/ebbml/ebb/internal/op"
)

func TestEachInstructionSetGetsItsOwnTable(t *testing.T) {
	for _, set := range isa.Available() {
		restore := isa.Use(set)
		if got := newKernelSet(op.Float32).table.needs; got.String() != set.String() {
			t.Errorf("%v gets the table for %v", set, got)
		}
		restore()
	}
}

// This reads the tables without running them, so it covers other processors too.
func TestAWiderTableKeepsEveryKernelAndAlgorithm(t *testing.T) {
	for _, wide := range tables {
		for _, narrow := range append([]*kernelTable{&goTable}, tables...) {
			if !wide.needs.Has(narrow.needs) {
				continue
			}
			kept := offered(wide)
			for name, n := range offered(narrow) {
				if kept[name] < n {
					t.Errorf("%v lacks some of the %s of %v", wide.needs, name, narrow.needs)
				}
			}
		}
	}
}

// offered counts the kernels in each field of a table, and its optional algorithms.
func offered(table *kernelTable) map[string]int {
	counts := map[string]int{}
	var visit func(name string, v reflect.Value)
	visit = func(name string, v reflect.Value) {
		if v.Kind() == reflect.Array {
			for i := range v.Len() {
				visit(name, v.Index(i))
			}
		} else if !v.IsZero() {
			counts[name]++
		}
	}
	for field, v := range reflect.ValueOf(table.assembly).Fields() {
		visit(field.Name, v)
	}
	for name, setting := range map[string]any{
		"narrow blocks": table.narrowInner, "prefetching": table.blockPrefetch, "paired rows": table.pairedRows,
		"GEMV": table.gemvMaxRows, "Winograd's method": table.winogradLimit, "staging": table.staging,
	} {
		visit(name, reflect.ValueOf(setting))
	}
	return counts
}

// algorithms says what the assembly kernels did during a call.
type algorithms struct{ winograd, slabs, staged, prefetched bool }

// watch runs c with a table whose kernels record how they are used. It needs a single thread.
func (f *fixture) watch(c *op.Call) (used algorithms) {
	table := currentTable()
	original := *table
	defer func() { *table = original }()
	table.winograd = func(which transform, count int, bias *[laneCount]float32, dst, src *grid) bool {
		used.winograd = true
		return original.winograd(which, count, bias, dst, src)
	}
	watchTiles := func(table *kernelTable) {
		run := table.products[op.Float32][tile]
		table.products[op.Float32][tile] = func(s *strip) {
			before := s.prefetcher.at
			run(s)
			used.prefetched = used.prefetched || s.prefetcher.at != before
		}
	}
	if watchTiles(table); table.thin != nil { // which multiplies for Winograd's method
		thin := *table.thin
		table.thin = &thin
		watchTiles(&thin)
	}
	table.sumTaps = func(s *tapSum) {
		used.slabs = true
		original.sumTaps(s)
	}
	table.copyBox[0] = func(dst, src *byte, planes, rows, cols, dstPlane, dstRow, srcPlane, srcRow int) {
		// Only the copy from the stage takes planes that are a panel wide and side by side.
		used.staged = used.staged || 4*cols == table.panelBytes && srcPlane == table.panelBytes
		original.copyBox[0](dst, src, planes, rows, cols, dstPlane, dstRow, srcPlane, srcRow)
	}
	f.run(c)
	return used
}

func TestAVX512TakesTheAlgorithmsThatAVX2Does(t *testing.T) {
	if !isa.Current().Has(isa.AVX2) {
		t.Skip("needs AVX2")
	}
	useThreads(t, 1)
	f := newFixture(t)
	conv := func(s convShape) *op.Call { return f.windowCalls(op.Float32, s)[0] }
	product := func(batch, m, k, n int) *op.Call {
		return f.call(op.MatMul, op.Args{}, f.bulk(op.Float32, layoutOf(rowMajor, batch, m, k)), f.bulk(op.Float32, layoutOf(rowMajor, batch, k, n)))
	}
	for _, c := range []struct {
		call *op.Call
		want algorithms
	}{
		{conv(convShape{1, 64, 28, 28, 64, 3, 1}), algorithms{winograd: true, prefetched: true}},
		{conv(convShape{1, 128, 14, 14, 128, 3, 1}), algorithms{winograd: true, prefetched: true}},
		{conv(convShape{1, 32, 56, 56, 32, 3, 2}), algorithms{slabs: true}},
		{conv(convShape{1, 288, 28, 28, 32, 3, 2}), algorithms{staged: true, prefetched: true}},
		{conv(convShape{1, 64, 56, 56, 64, 1, 1}), algorithms{prefetched: true}},
		{product(1, 64, 768, 768), algorithms{prefetched: true}},
		{product(24, 64, 80, 80), algorithms{prefetched: true}},
	} {
		for _, set := range isa.Available()[1:] {
			restore := isa.Use(set)
			if got := f.watch(c.call); got != c.want {
				t.Errorf("%v, %s: got %+v, want %+v", set, describe(c.call), got, c.want)
			}
			restore()
		}
	}
}
