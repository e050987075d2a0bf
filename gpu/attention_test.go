package gpu_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
)

// groupedAttention takes q [batch, queries, groups, heads, width], keys and values [batch, keys, groups,
// 1, width], and perhaps a mask. That is how a decoder holds them.
func groupedAttention(causal bool) program {
	return func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
		opts := ebb.AttentionOptions{Causal: causal}
		if len(in) > 3 {
			opts.Mask = in[3]
		}
		byHead := func(x ebb.Tensor) ebb.Tensor { return s.Transpose(x, 0, 2, 3, 1, 4) }
		return s.Attention(byHead(in[0]), byHead(in[1]), byHead(in[2]), opts)
	}
}

type attentionCase struct {
	name                                            string
	dt                                              ebb.DType
	groups, heads, queries, keys, width, valueWidth int
}

func (c attentionCase) operands(w *comparison) []ebb.Tensor {
	return []ebb.Tensor{
		w.normal(c.dt, 2, c.queries, c.groups, c.heads, c.width),
		w.normal(c.dt, 2, c.keys, c.groups, 1, c.width),
		w.normal(c.dt, 2, c.keys, c.groups, 1, c.valueWidth),
	}
}

func TestAttentionAgreesWithTheCPU(t *testing.T) {
	for _, c := range []attentionCase{
		{"one row", ebb.Float32, 2, 1, 1, 65, 64, 64},
		{"a group's heads, with keys in parts", ebb.Float32, 2, 3, 1, 700, 72, 40},
		{"two tiles of few rows", ebb.BFloat16, 1, 3, 5, 300, 256, 128},
		{"few rows of odd widths", ebb.Float32, 1, 2, 4, 131, 5, 7},
		{"few rows of wide values", ebb.Float32, 1, 1, 1, 140, 8, 300},
		{"few rows of wide keys", ebb.Float32, 1, 1, 2, 70, 260, 4},
		{"tiles", ebb.Float32, 2, 3, 45, 130, 36, 64},
		{"tiles with keys in parts", ebb.Float16, 1, 1, 70, 600, 16, 100},
		{"tiles of odd widths", ebb.Float32, 1, 1, 65, 64, 17, 3},
		{"tiles of wide values", ebb.Float32, 1, 1, 20, 300, 4, 260},
		{"more queries than keys", ebb.Float32, 1, 1, 140, 9, 8, 8},
		{"no keys", ebb.Float32, 1, 1, 20, 0, 8, 8},
	} {
		withComparison(t, c.name, func(w *comparison) {
			in := c.operands(w)
			w.compare("the result", withinRoundings, groupedAttention(false), in...)
			w.compare("the result", withinRoundings, groupedAttention(true), in...)
			w.compare("the result", withinRoundings, groupedAttention(true), append(in, w.cpu.Bernoulli(w.g, 0.6, 2, 1, 1, 1, c.keys))...)
			w.compare("the result", withinRoundings, groupedAttention(false), append(in, w.normal(c.dt, c.groups, c.heads, c.queries, c.keys))...)
		})
	}
}

func TestAttentionReadsColumnsAndUnalignedRows(t *testing.T) {
	for _, queries := range []int{8, 30} {
		withComparison(t, fmt.Sprint(queries), func(w *comparison) {
			in := []ebb.Tensor{w.normal(ebb.Float32, 2, 12, queries), w.normal(ebb.Float32, 12, 70), w.normal(ebb.Float32, 2, 70, 12)}
			w.compare("the result", withinRoundings, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
				return s.Attention(s.SwapAxes(in[0], 1, 2), s.Transpose(in[1]), in[2], ebb.AttentionOptions{})
			}, in...)
			w.compare("the result", withinRoundings, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
				x := s.Slice(in[0], 2, 1, 9)
				return s.Attention(s.Slice(x, 1, 0, queries), x, x, ebb.AttentionOptions{Scale: 2})
			}, in[2])
		})
	}
}

func TestBadKeysAndValuesReachOnlyTheQueriesThatSeeThem(t *testing.T) {
	for _, queries := range []int{4, 29} {
		const keys = 300
		c := attentionCase{"", ebb.Float32, 1, 1, queries, keys, 20, 20}
		withComparison(t, fmt.Sprint(queries), func(w *comparison) {
			for _, bad := range []float64{math.NaN(), math.Inf(1)} {
				for operand := 1; operand <= 2; operand++ {
					in := c.operands(w)
					w.set(in[operand], bad, 1, keys-2, 0, 0, 3)
					w.compare("the result", withinRoundings, groupedAttention(true), in...)
					w.compare("the result", withinRoundings, groupedAttention(false), append(in, w.cpu.Bernoulli(w.g, 0.5, queries, keys))...)
				}
			}
			// Query 0 sees no key, query 1 only the last, query 2 has a NaN score, and query 3 only the lowest.
			mask := w.normal(ebb.Float32, queries, keys)
			w.cpu.Fill(w.cpu.Slice(mask, 0, 0, 2), math.Inf(-1))
			w.set(mask, 0, 1, keys-1)
			w.set(mask, math.NaN(), 2, 7)
			w.set(mask, -math.MaxFloat32, 3)
			w.compare("the result", withinRoundings, groupedAttention(false), append(c.operands(w), mask)...)
		})
	}
}

// With a software driver, only the length of a thread's loops cuts the keys into parts.
func TestAttentionToManyKeys(t *testing.T) {
	for _, c := range []attentionCase{
		{"few rows", ebb.Float32, 1, 1, 1, 100_000, 5, 5},
		{"tiles", ebb.Float32, 1, 1, 17, 40_000, 5, 5},
		{"wide tiles", ebb.Float32, 1, 1, 17, 700, 9001, 5},
	} {
		withComparison(t, c.name, func(w *comparison) {
			w.features.IsSoftware = true
			w.compare("the result", withinRoundings, groupedAttention(true), c.operands(w)...)
		})
	}
}

func TestPagedAttentionAgreesWithTheCPU(t *testing.T) {
	const slots, groups = 48, 2
	for _, c := range []struct {
		name         string
		dt           ebb.DType
		heads, width int
		opts         ebb.PagedAttentionOptions
	}{
		{"decoding", ebb.Float32, 3, 16, ebb.PagedAttentionOptions{Queries: []int{1, 1, 1, 1}, Keys: []int{1, 48, 49, 700}}},
		{"decoding in a window", ebb.Float32, 1, 16, ebb.PagedAttentionOptions{Queries: []int{1, 1}, Keys: []int{400, 30}, Window: 200}},
		{"many heads", ebb.Float32, 19, 6, ebb.PagedAttentionOptions{Queries: []int{1, 2, 1}, Keys: []int{90, 7, 300}}},
		{"prompts among others", ebb.BFloat16, 3, 128, ebb.PagedAttentionOptions{Queries: []int{1, 43, 5, 6, 22}, Keys: []int{99, 43, 5, 330, 97}}},
		{"tiles take turns with the scratch", ebb.Float32, 1, 256, ebb.PagedAttentionOptions{
			Queries: slices.Concat([]int{17}, slices.Repeat([]int{1}, 68), []int{17}), Keys: slices.Concat([]int{260}, slices.Repeat([]int{1}, 68), []int{270}),
		}},
		{"rivals", ebb.Float32, 2, 16, ebb.PagedAttentionOptions{Queries: []int{70, 4, 9}, Keys: []int{300, 66, 9}, Rivals: []int{0, 1, 2}}},
		{"rivals and a window", ebb.Float32, 2, 16, ebb.PagedAttentionOptions{Queries: []int{70, 4, 90, 3}, Keys: []int{400, 330, 380, 20}, Rivals: []int{0, 1}, Window: 250}},
	} {
		withComparison(t, c.name, func(w *comparison) {
			in, tokens := make([]ebb.Tensor, 1), 0
			for i, keys := range c.opts.Keys {
				tokens += c.opts.Queries[i]
				for ; keys > 0; keys -= slots {
					for range 2 {
						page := w.normal(c.dt, slots, groups, c.width)
						w.cpu.Fill(w.cpu.Slice(page, 0, min(keys, slots), slots), math.NaN())
						in = append(in, page)
					}
				}
			}
			in[0] = w.normal(c.dt, tokens, groups*c.heads, c.width)
			w.compare("the result", withinRoundings, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.PagedAttention(in[0], c.opts, in[1:]...) }, in...)
		})
	}
}
