package generate

import (
	"fmt"

	"github.com/ebbml/ebb"
)

// Attention describes the causal self-attention of one layer, for [Input.Attend].
type Attention struct {
	Layer int
	// Scale multiplies the scores. 0 means 1 / sqrt(width).
	Scale float64
	// Window, unless it is 0, is how many of the latest positions a token sees, its own included.
	Window int
}

// Attend returns the attention of the new tokens over themselves and the earlier ones, and
// remembers their keys and values. It takes q [batch, time, heads, width], and k and v [batch,
// time, groups, width], where the heads of a group share keys and values. The result has the shape of q.
func (in Input) Attend(s ebb.Scope, a Attention, q, k, v ebb.Tensor) ebb.Tensor {
	batch, time, heads, groups := q.Dim(0), q.Dim(1), q.Dim(2), k.Dim(2)
	if q.Rank() != 4 || k.Rank() != 4 || groups == 0 || heads%groups != 0 {
		return s.Fail("Attend", fmt.Errorf("%w: the inputs must be [batch, time, heads, width], with the heads in equal groups", ebb.ErrShape), q, k, v)
	}
	if a.Layer < 0 || a.Window < 0 {
		return s.Fail("Attend", fmt.Errorf("%w: the layer is %d and the window %d, and neither can be negative", ebb.ErrIndex, a.Layer, a.Window))
	}
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		if in.pass != nil {
			return in.pass.attend(s, a, q, k, v)
		}
		k, v := s.SwapAxes(k, 0, 1), s.SwapAxes(v, 0, 1)
		if in.Past != nil {
			k, v = in.Past(s, a.Layer, k, v)
		}
		keys, mask := k.Dim(0), in.Mask
		if a.Window > 0 && keys > a.Window {
			mask = in.within(s, a.Window, time, keys)
		}
		if mask.Rank() == 3 {
			mask = s.Unsqueeze(s.Unsqueeze(mask, 1), 1)
		}
		shared := func(t ebb.Tensor) ebb.Tensor { return s.Unsqueeze(s.Transpose(t, 1, 2, 0, 3), 2) }
		grouped := s.Transpose(s.Reshape(q, batch, time, groups, heads/groups, q.Dim(3)), 0, 2, 3, 1, 4)
		y := s.Attention(grouped, shared(k), shared(v), ebb.AttentionOptions{Causal: true, Mask: mask, Scale: a.Scale})
		return s.Reshape(s.Transpose(y, 0, 3, 1, 2, 4), batch, time, heads, v.Dim(3))
	})
}

// within returns the mask narrowed to the last window keys that each query sees. It counts
// keys, not slots, since the mask may hide padding between them.
func (in Input) within(s ebb.Scope, window, time, keys int) ebb.Tensor {
	all := s.Ones(ebb.Bool, time, keys)
	if in.Mask == (ebb.Tensor{}) {
		return s.Triu(all, keys-time-window+1)
	}
	seen := s.And(s.Tril(all, keys-time), in.Mask)
	counts := s.Cast(seen, ebb.Int32)
	later := s.Sub(s.Unsqueeze(s.Sum(counts, -1), -1), s.CumSum(counts, -1))
	return s.And(seen, s.Less(later, s.Full(later.DType(), float64(window))))
}
