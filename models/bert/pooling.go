package bert

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/internal/encoder"
	"github.com/ebbml/ebb/models/internal/modelconfig"
)

// A poolingMode turns hidden states [batch, time, width] into [batch, width]. keep
// is [batch, time, 1], with 1 at a token and 0 at padding.
type poolingMode struct {
	name, key string // as pooling_mode gives it, and as a key of its own
	pool      func(s ebb.Scope, hidden, keep ebb.Tensor) ebb.Tensor
}

// poolingModes is in the order in which the results of several are joined.
var poolingModes = []poolingMode{
	{"cls", "pooling_mode_cls_token", func(s ebb.Scope, hidden, keep ebb.Tensor) ebb.Tensor {
		return heaviest(s, hidden, s.Div(keep, positions(s, keep)))
	}},
	{"max", "pooling_mode_max_tokens", func(s ebb.Scope, hidden, keep ebb.Tensor) ebb.Tensor {
		return s.Max(s.Where(s.Cast(keep, ebb.Bool), hidden, s.Full(ebb.Float32, -1e9)), 1)
	}},
	{"mean", "pooling_mode_mean_tokens", weightedMean},
	{"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", func(s ebb.Scope, hidden, keep ebb.Tensor) ebb.Tensor {
		return s.Div(s.Sum(s.Mul(hidden, keep), 1), s.Sqrt(total(s, keep)))
	}},
	{"weightedmean", "pooling_mode_weightedmean_tokens", func(s ebb.Scope, hidden, keep ebb.Tensor) ebb.Tensor {
		return weightedMean(s, hidden, s.Mul(keep, positions(s, keep)))
	}},
	{"lasttoken", "pooling_mode_lasttoken", func(s ebb.Scope, hidden, keep ebb.Tensor) ebb.Tensor {
		return heaviest(s, hidden, s.Mul(keep, positions(s, keep)))
	}},
}

// heaviest returns the state of the token that has the greatest weight.
func heaviest(s ebb.Scope, hidden, weights ebb.Tensor) ebb.Tensor {
	return s.Squeeze(s.Gather(hidden, 1, s.Unsqueeze(s.ArgMax(weights, 1), 1)), 1)
}

func weightedMean(s ebb.Scope, hidden, weights ebb.Tensor) ebb.Tensor {
	return s.Div(s.Sum(s.Mul(hidden, weights), 1), total(s, weights))
}

// total is never 0, even for a row that is all padding.
func total(s ebb.Scope, weights ebb.Tensor) ebb.Tensor {
	return s.Clamp(s.Sum(weights, 1), 1e-9, math.Inf(1))
}

// positions counts from 1, as [time, 1].
func positions(s ebb.Scope, keep ebb.Tensor) ebb.Tensor {
	return s.Unsqueeze(s.Arange(ebb.Float32, 1, float64(keep.Dim(1)+1), 1), 1)
}

// readPooling returns the modes that a Pooling module's config.json asks for, in order.
func readPooling(s *jsonfile.Settings) (modes []poolingMode) {
	// Older releases have a key for each mode, and mean is for when none is set.
	for _, mode := range poolingModes {
		var on bool
		if s.Take(mode.key, &on); on {
			modes = append(modes, mode)
		}
	}
	names := modelconfig.List[string]{"mean"}
	if !s.Take("pooling_mode", &names) && modes != nil {
		return modes
	}
	if len(names) == 0 || len(names) > len(poolingModes) {
		s.Unsupportedf("pooling_mode lists %d modes, not 1 to %d", len(names), len(poolingModes))
		return nil
	}
	modes = nil
	for _, name := range names {
		i := slices.IndexFunc(poolingModes, func(m poolingMode) bool { return strings.EqualFold(m.name, name) })
		if i < 0 {
			s.Unsupportedf("pooling_mode is %.80q", name)
			return nil
		}
		modes = append(modes, poolingModes[i])
	}
	return modes
}

// An embeddingNetwork gives a vector for each text. A fourth input, with the shape of the others,
// is a mask of the tokens that it pools.
type embeddingNetwork struct {
	states
	*pipeline
	pooledWidth, width int // after pooling, and after truncate_dim
}

func (n *embeddingNetwork) ForwardAll(s ebb.Scope, inputs, outputs []ebb.Tensor) []ebb.Tensor {
	return append(outputs, s.Tidy(func(s ebb.Scope) ebb.Tensor {
		vectors := summarize(s, n.states, inputs, n.pooledWidth, n.pool)
		for _, d := range n.dense {
			vectors = d.forward(s, vectors)
		}
		kept := vectors
		if n.width < vectors.Dim(1) {
			kept = s.Slice(vectors, 1, 0, n.width)
		}
		if !n.normalize {
			return kept
		}
		// As in Python, it is the whole vector that has length 1, not the part that is kept.
		return s.Div(kept, lengths(s, vectors))
	}))
}

// lengths returns what normalises the last axis of x.
func lengths(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return s.Unsqueeze(s.Clamp(s.Norm(x, -1), 1e-12, math.Inf(1)), -1)
}

func (n *embeddingNetwork) pool(s ebb.Scope, in tokens, b *encoder.Batch) ebb.Tensor {
	firsts := len(n.modes) == 1 && n.modes[0].name == "cls" && in.pooled == none
	hidden := n.hidden(s, in, b, firsts)
	if n.normalizeTokens {
		hidden = s.Div(hidden, lengths(s, hidden))
	}
	if firsts {
		return hidden
	}
	return pool(s, hidden, cmp.Or(b.Pack(s, in.pooled), b.Mask), b, n.modes)
}

// pool turns states [tokens, width] into a row for each text, with the results of the modes side by
// side. mask is [tokens], or the zero Tensor to pool them all.
func pool(s ebb.Scope, hidden, mask ebb.Tensor, b *encoder.Batch, modes []poolingMode) ebb.Tensor {
	return b.Map(s, func(s ebb.Scope, g encoder.Group) ebb.Tensor {
		var keep ebb.Tensor
		if mask == none {
			keep = s.Ones(ebb.Float32, g.Count, g.Length, 1)
		} else {
			keep = s.Cast(g.Of(s, mask), ebb.Float32)
		}
		vectors := modes[0].pool(s, g.Of(s, hidden), keep)
		for _, mode := range modes[1:] {
			vectors = s.Concat(1, vectors, mode.pool(s, g.Of(s, hidden), keep))
		}
		return vectors
	})
}
