package linalg

import (
	"encoding/json"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/ebbml/ebb/internal/op"
)

// plainAttention follows the definition, one query at a time.
func plainAttention(c *op.Call) []float64 {
	q, k, v := values[float64](&c.In[0]), values[float64](&c.In[1]), values[float64](&c.In[2])
	last := c.In[0].Rank - 1
	tq, d, tk, dv := c.In[0].Shape[last-1], c.In[0].Shape[last], c.In[2].Shape[last-1], c.In[2].Shape[last]
	var mask []float64
	if len(c.In) > 3 {
		mask = values[float64](&c.In[3])
	}
	want := make([]float64, c.Out[0].Len())
	for i := range len(want) / dv {
		var keys []int
		var scores []float64
		for j := range tk {
			key, score := i/tq*tk+j, 0.0
			for p := range d {
				score += c.Args.Attention().Scale * q[i*d+p] * k[key*d+p]
			}
			if c.Args.Attention().Causal && j > i%tq+tk-tq || mask != nil && c.In[3].DType == op.Bool && mask[i*tk+j] == 0 {
				continue
			}
			if mask != nil && c.In[3].DType != op.Bool {
				score += mask[i*tk+j]
			}
			keys, scores = append(keys, key), append(scores, score)
		}
		if len(keys) == 0 || math.IsInf(slices.Max(scores), -1) {
			continue
		}
		peak, sum := slices.Max(scores), 0.0
		for _, score := range scores {
			sum += math.Exp(score - peak)
		}
		for j, key := range keys {
			weight := math.Exp(scores[j]-peak) / sum
			for p := range dv {
				want[i*dv+p] += weight * v[key*dv+p]
			}
		}
	}
	return want
}

func (f *fixture) checkAttention(scale float64, causal bool, in ...op.Array) {
	f.tb.Helper()
	defer f.free()
	c := f.call(op.Attention, op.Pack(op.AttentionArgs{Scale: scale, Causal: causal}), in...)
	f.run(c)
	f.expect(c, plainAttention(c), 32*max(1, scale))
}

func TestAttentionAgreesWithPyTorch(t *testing.T) {
	text, err := os.ReadFile("testdata/attention.json") // from reference/linalg_attention.py
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct {
		Scale  float64
		Causal bool
		In     []struct {
			Shape  []int
			Bool   bool
			Values []float64
		}
		Want []float64
	}
	if err := json.Unmarshal(text, &cases); err != nil || len(cases) == 0 {
		t.Fatalf("%d cases, error %v", len(cases), err)
	}
	eachLevel(t, func(t *testing.T) {
		f := newFixture(t)
		for _, dtype := range floatTypes {
			for _, given := range cases {
				var in []op.Array
				for _, operand := range given.In {
					own := dtype
					if operand.Bool {
						own = op.Bool
					}
					a := f.array(own, layoutOf(rowMajor, operand.Shape...))
					for i, p := range addresses(&a) {
						setFloat(own, p, operand.Values[i])
					}
					in = append(in, a)
				}
				c := f.call(op.Attention, op.Pack(op.AttentionArgs{Scale: given.Scale, Causal: given.Causal}), in...)
				f.run(c)
				f.expect(c, given.Want, 32)
				f.expect(c, plainAttention(c), 32)
			}
		}
	})
}

// timeMajor lays out [batch, heads, steps, width] as a key-value cache does.
func timeMajor(batch, heads, steps, width int) op.Layout {
	return op.Layout{
		Rank:    4,
		Shape:   [op.MaxRank]int{batch, heads, steps, width},
		Strides: [op.MaxRank]int{heads * width, width, batch * heads * width, 1},
	}
}

func TestAttentionOnRandomOperands(t *testing.T) {
	useThreads(t, 3)
	eachLevel(t, func(t *testing.T) {
		f := newFixture(t)
		pick := func(from ...int) int { return from[f.random.IntN(len(from))] }
		for range 400 / stride() {
			f.atStart, f.skew = pick(0, 0, 1) == 1, pick(0, 0, 1, 4)
			dtype := floatTypes[pick(0, 0, 0, 1, 2, 3)]
			batch, heads := pick(1, 2), pick(1, 2, 3)
			tq, tk := pick(1, 2, 4, 7, 13, 24, 25, 49, 64, 70), pick(0, 1, 3, 16, 33, 97, 270)
			d, dv := pick(0, 1, 7, 16, 40, 64), pick(1, 9, 24, 64, 67)
			if tq <= fewQueries && tk < 50 {
				heads = pick(1, 12, 19)
			}
			operand := func(dtype op.DType, heads, rows, cols int) op.Array {
				if pick(0, 1) == 0 {
					return f.array(dtype, timeMajor(batch, heads, rows, cols))
				}
				return f.array(dtype, layoutOf(order(f.random.IntN(int(orders))), batch, heads, rows, cols))
			}
			in := []op.Array{
				operand(dtype, heads, tq, d), operand(dtype, pick(1, heads, heads), tk, d), operand(dtype, heads, tk, dv),
			}
			if maskType := pick(0, 0, int(op.Bool), int(dtype)); maskType != 0 {
				in = append(in, operand(op.DType(maskType), pick(1, heads), pick(1, tq), pick(1, tk, tk, tk)))
			}
			f.checkAttention(float64(pick(1, 4, 160))/8, pick(0, 1) == 1, in...)
		}
	})
}

func TestAttentionWithMoreTasksThanChunks(t *testing.T) {
	f := newFixture(t)
	operand := func() op.Array { return f.array(op.Float32, layoutOf(rowMajor, maxChunks/2+3, 2*maxGroupHeads, 2, 1)) }
	f.checkAttention(1, true, operand(), operand(), operand())
}

func TestAttentionWithNaNAndInf(t *testing.T) {
	const tk, d = 300, 20
	eachLevel(t, func(t *testing.T) {
		f := newFixture(t)
		for _, dtype := range floatTypes {
			for _, tq := range []int{4, 29} {
				operands := func(maskType op.DType) []op.Array {
					return []op.Array{
						f.array(dtype, layoutOf(rowMajor, 2, tq, d)), f.array(dtype, layoutOf(rowMajor, tk, d)),
						f.array(dtype, layoutOf(rowMajor, tk, d)), f.array(maskType, layoutOf(rowMajor, tq, tk)),
					}
				}
				// A bad key or value reaches only the queries that see it.
				for _, bad := range []float64{math.NaN(), math.Inf(1)} {
					for which := 1; which <= 2; which++ {
						in := operands(op.Bool)
						setFloat(dtype, addresses(&in[which])[(tk-2)*d+3], bad)
						f.checkAttention(0.5, true, in[:3]...)
						in = operands(op.Bool)
						setFloat(dtype, addresses(&in[which])[100*d+3], bad)
						f.checkAttention(0.5, false, in...)
					}
				}
				// Query 0 sees no key, query 1 only the last, and query 2 has a NaN score.
				in := operands(dtype)
				mask := addresses(&in[3])
				for _, p := range mask[:2*tk-1] {
					setFloat(dtype, p, math.Inf(-1))
				}
				setFloat(dtype, mask[2*tk+7], math.NaN())
				f.checkAttention(0.5, false, in...)
			}
		}
	})
}

func TestAttentionWithWideHeadsChargesItsScratch(t *testing.T) {
	f := newFixture(t)
	operand := func(rows int) op.Array { return f.array(op.Float32, layoutOf(rowMajor, rows, 9000)) }
	f.checkAttention(0.01, true, operand(25), operand(26), operand(26))
	if f.workspace != 0 || f.temp == 0 {
		t.Errorf("borrowed %d bytes free of charge and %d charged", f.workspace, f.temp)
	}
}
