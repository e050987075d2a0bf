package ops

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// maxGrams bounds the width of TfIdfVectorizer's result, for which it makes a table of weights at load.
const maxGrams = 1 << 26

// A gramTrie holds n-grams. Its root is node 0.
type gramTrie struct {
	next    map[[2]int64]int64 // by node and token
	columns []int              // of the n-gram that ends at each node, or -1
}

// readGrams keeps the n-grams whose lengths the node asks for.
func readGrams(n *graph.Node, pool []int64, columns []int) *gramTrie {
	shortest, longest, starts := n.Int("min_gram_length", 0), n.Int("max_gram_length", 0), append(n.Ints("ngram_counts"), len(pool))
	n.Need(shortest > 0 && longest >= shortest, "its n-grams have from %d to %d items", shortest, longest)
	n.Need(starts[0] >= 0 && slices.IsSorted(starts), "its ngram_counts do not lie in order within its pool")
	t := &gramTrie{next: make(map[[2]int64]int64, len(columns)), columns: []int{-1}}
	for length := 1; length < len(starts); length++ {
		items := pool[starts[length-1]:starts[length]]
		n.Need(len(items)%length == 0 && len(items)/length <= len(columns), "its pool does not hold whole %d-grams with an index for each", length)
		for gram := range slices.Chunk(items, length) {
			if length >= shortest && length <= longest {
				t.add(gram, columns[0])
			}
			columns = columns[1:]
		}
	}
	return t
}

func (t *gramTrie) add(gram []int64, column int) {
	var at int64
	for _, token := range gram {
		edge := [2]int64{at, token}
		if at = t.next[edge]; at == 0 {
			at, t.columns = int64(len(t.columns)), append(t.columns, -1)
			t.next[edge] = at
		}
	}
	t.columns[at] = column
}

// count adds the n-grams that begin with the first token, and skip up to skips tokens between items.
func (t *gramTrie) count(counts []float32, tokens []int64, skips int) {
	first := t.next[[2]int64{0, tokens[0]}]
	if t.columns[first] >= 0 {
		counts[t.columns[first]]++
	}
	for step := 1; first != 0 && step-1 <= skips && step < len(tokens); step++ {
		for at, i := first, step; at != 0 && i < len(tokens); i += step {
			if at = t.next[[2]int64{at, tokens[i]}]; t.columns[at] >= 0 {
				counts[t.columns[at]]++
			}
		}
	}
}

func buildTfIdf(n *graph.Node) graph.Kernel {
	n.Require("mode")
	mode, skips, columns, weights := n.Choice("mode", "TF", "IDF", "TFIDF"), n.Int("max_skip_count", 0), n.Ints("ngram_indexes"), n.Floats("weights")
	n.Need(skips >= 0 && len(columns) > 0 && slices.Min(columns) >= 0 && slices.Max(columns) < maxGrams,
		"its max_skip_count is negative, or its ngram_indexes are not all from 0 to %d", maxGrams-1)
	pool, width := constantList(n, "pool_strings", "pool_int64s", ""), slices.Max(columns)+1
	var tokens []int64
	n.Prepare(func(c *graph.Call) { tokens = c.Int64sOf(pool) })
	trie := readGrams(n, tokens, columns)
	var scale *graph.Value
	if mode != "TF" && len(weights) > 0 {
		n.Need(len(weights) == len(columns), "it has %d weights for %d n-grams", len(weights), len(columns))
		scale = n.Prepare(func(c *graph.Call) {
			places := ebb.FromSlice(c.Scope, n.Int64s("ngram_indexes"), len(columns))
			c.Set(0, c.Scatter(c.Zeros(ebb.Float32, width), 0, places, ebb.FromSlice(c.Scope, weights, len(weights))))
		})
	}
	count := func(k *op.Call) error {
		x, out := graph.Elements[int64](&k.In[0]), graph.Elements[float32](&k.Out[0])
		length := k.In[0].Shape[k.In[0].Rank-1]
		clear(out)
		return everyRow(k, len(x), 1+min(skips, length), func(i int) {
			row := i / length
			trie.count(out[row*width:][:width], x[i:(row+1)*length], skips)
		})
	}
	return func(c *graph.Call) {
		x := c.Tensor(0)
		if (c.Type(0) == onnxfile.String) != (pool.Type == onnxfile.String) || x.DType().IsFloat() {
			c.Stop(ebb.ErrDType, "its pool holds %v, and its input is %v", pool.Type, c.In[0])
		} else if x.Rank() == 0 {
			x = c.Unsqueeze(x, 0)
		}
		y := c.Loop(count, ebb.Float32, append(x.Shape()[:x.Rank()-1], width), inType(c, x, ebb.Int64))
		if mode == "IDF" {
			y = c.Sign(y)
		}
		if scale != nil {
			y = c.Mul(y, c.TensorOf(scale))
		}
		c.Set(0, y)
	}
}

func buildMurmurHash(n *graph.Node) graph.Kernel {
	seed, isUnsigned := uint32(int64Attribute(n, "seed", 0)), n.Flag("positive", true)
	return func(c *graph.Call) {
		var hashes ebb.Tensor
		if t := c.Type(0); t == onnxfile.String {
			texts := stringInput(c, 0)
			list := make([]int64, len(texts))
			eachString(c, texts, func(i int, text string) { list[i] = murmur3([]byte(text), seed) })
			hashes = ebb.FromSlice(c.Scope, list, c.Shape(0)...)
		} else if size := t.Bits() / 8; size == 4 || size == 8 {
			hashes = c.Loop(func(k *op.Call) error {
				data, out := k.In[0].Bytes(), graph.Elements[int64](&k.Out[0])
				stride := len(data) / len(out) // which is wider than a uint32
				return everyRow(k, len(out), 1, func(i int) { out[i] = murmur3(data[i*stride:][:size], seed) })
			}, ebb.Int64, c.Shape(0), c.Tensor(0))
		} else {
			c.Stop(ebb.ErrDType, "it cannot hash %v", t)
		}
		if isUnsigned {
			c.SetAs(0, onnxfile.Uint32, hashes)
		} else {
			c.Set(0, c.Cast(c.AddScalar(c.Mod(c.AddScalar(hashes, 1<<31), c.Full(ebb.Int64, 1<<32)), -(1<<31)), ebb.Int32))
		}
	}
}

// murmur3 is Austin Appleby's MurmurHash3_x86_32.
func murmur3(data []byte, seed uint32) int64 {
	scramble := func(word []byte) uint32 {
		return bits.RotateLeft32(binary.LittleEndian.Uint32(word)*0xcc9e2d51, 15) * 0x1b873593
	}
	h, length := seed, uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		h = bits.RotateLeft32(h^scramble(data), 13)*5 + 0xe6546b64
	}
	var tail [4]byte
	copy(tail[:], data)
	h ^= scramble(tail[:]) ^ length
	h = (h ^ h>>16) * 0x85ebca6b
	h = (h ^ h>>13) * 0xc2b2ae35
	return int64(h ^ h>>16)
}
