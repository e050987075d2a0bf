package linalg

import (
	"math"
	"testing"
	"unsafe"

	"github.com/ebbml/ebb/internal/op"
)

func (f *fixture) cacheOperands(batch, heads, queries, keys int) []op.Array {
	return []op.Array{
		f.array(op.Float32, timeMajor(batch, heads, queries, 32)),
		f.array(op.Float32, timeMajor(batch, heads, keys, 32)),
		f.array(op.Float32, timeMajor(batch, heads, keys, 16)),
		f.array(op.Bool, timeMajor(batch, 1, queries, keys)),
	}
}

func TestAttentionOnACache(t *testing.T) {
	useThreads(t, 3)
	f := newFixture(t)
	for i, keys := range []int{1, 2, 5, 6, 13, 23, 24, 25, 47, 255, 257, 770, 2100} {
		for _, queries := range []int{1, 2, 3, 4, 7, fewQueries} {
			if keys*queries > 4000 {
				continue
			}
			f.atStart = i%2 == 0
			batch, heads := []int{1, 2, 4}[(i+queries)%3], 2
			if keys < 50 && batch == 1 {
				heads = maxGroupHeads + 3
			}
			f.checkAttention(0.5, queries%2 == 1, f.cacheOperands(batch, heads, queries, keys)[:3+i%2]...)
		}
	}
}

func TestHiddenPartsOfACacheLeaveNoTrace(t *testing.T) {
	const queries, keys = 3, 40
	f := newFixture(t)
	for _, bad := range []float64{math.NaN(), math.Inf(1)} {
		for which := 1; which <= 2; which++ {
			// Query 0 sees no key, query 1 none in the first part, and query 2 all.
			in := f.cacheOperands(1, 2, queries, keys)
			for i, p := range addresses(&in[3]) {
				*(*bool)(p) = i >= keys+30
			}
			setFloat(op.Float32, addresses(&in[which])[100], bad)
			f.checkAttention(0.5, false, in...)
		}
	}
}

func TestOneTokenAttendsToPagesAsToAWholeCache(t *testing.T) {
	useThreads(t, 3)
	eachLevel(t, func(t *testing.T) {
		const groups, slots = 2, 48
		f := newFixture(t)
		for i, keys := range []int{1, 5, 47, 48, 49, 96, 97, 255, 260, 770, 2300, 2301, 2302} {
			// A window makes the keys start within a page.
			shared, count, width, window := 1+i%7, ceilDiv(keys, slots), []int{32, 80, 64}[i%3], i%2*(keys-keys/10)
			q, table := f.array(op.Float32, layoutOf(rowMajor, 1, groups*shared, width)), f.array(op.Int32, layoutOf(rowMajor, 1, op.PagedColumns))
			*(*[op.PagedColumns]int32)(table.Data) = [op.PagedColumns]int32{1, int32(keys)}
			paged, whole := []op.Array{q, table}, []op.Array{q}
			whole[0].Layout = layoutOf(rowMajor, 1, groups, shared, width)
			for range 2 {
				cache := f.array(op.Float32, timeMajor(1, groups, count*slots, width))
				cache.Shape[2] = keys
				whole = append(whole, cache)
			}
			for page := range 2 * count {
				data := unsafe.Add(whole[1+page%2].Data, page/2*slots*groups*width*4)
				paged = append(paged, op.Array{Data: data, DType: op.Float32, Layout: layoutOf(rowMajor, slots, groups, width)})
			}
			for j := 1; j <= 2 && window > 0; j++ {
				whole[j].Data, whole[j].Shape[2] = unsafe.Add(whole[j].Data, (keys-window)*groups*width*4), window
			}
			c, plain := f.call(op.PagedAttention, op.Pack(op.PagedArgs{Scale: 0.5, Window: window}), paged...), f.call(op.Attention, op.Pack(op.AttentionArgs{Scale: 0.5}), whole...)
			f.run(c)
			f.expect(c, plainAttention(plain), 32)
		}
	})
}
