package bert

import (
	"cmp"
	"fmt"
	"math/bits"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/internal/modelconfig"
	"github.com/ebbml/ebb/models/weights"
)

// mpNet is RoBERTa with no token types, and with a learned bias on attention for each distance.
type mpNet struct{ roBERTa }

// Distances fall in this many buckets, half for each direction. Those from farthest on share the last.
const buckets, farthest = 32, 128

func (mpNet) read(c *config, s *jsonfile.Settings) {
	c.Vocabulary, c.firstPosition = 30527, 2 // whatever pad_token_id says
	c.biased = true
	s.Decode(c)
	s.Take("hidden_act", &c.activation)
	s.Take("layer_norm_eps", &c.epsilon)
	s.Only("relative_attention_num_buckets", fmt.Sprint(buckets))
	s.Only("is_causal", "false")
}

func (mpNet) check(c *config) error {
	return cmp.Or(modelconfig.CheckActivation("hidden_act", c.activation), modelconfig.CheckFraction("layer_norm_eps", c.epsilon))
}

func (mpNet) prefix() string { return "mpnet." }

func (mpNet) build(e *Encoder, c *config, w weights.Source) {
	layerNames{
		"encoder.layer", "attention.attn.q", "attention.attn.k", "attention.attn.v", "attention.attn.o",
		"attention.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm",
	}.build(e, c, w)
	table := w.Tensor("encoder.relative_attention_bias.weight", buckets, c.Heads)
	e.layers.Bias = func(s ebb.Scope, length int) ebb.Tensor {
		return s.Tidy(func(s ebb.Scope) ebb.Tensor {
			positions := s.Arange(ebb.Int32, 0, float64(length), 1)
			offsets := s.Clamp(s.AddScalar(s.Sub(positions, s.Unsqueeze(positions, 1)), farthest), 0, 2*farthest)
			return s.Take(s.Transpose(s.Take(table, 0, ebb.FromSlice(s, bucketOfOffset[:], -1))), 1, offsets)
		})
	}
}

// bucketOfOffset is by a key's position less the query's, from -farthest. A distance under 8 has a
// bucket of its own, and each doubling after that has two.
var bucketOfOffset = func() (table [2*farthest + 1]int32) {
	for distance := range farthest + 1 {
		bucket := distance
		if distance >= 8 {
			bucket = min(bits.Len(uint(distance*distance))+1, buckets/2-1)
		}
		table[farthest+distance] = int32(bucket + buckets/2)
		table[farthest-distance] = int32(bucket)
	}
	return table
}()
