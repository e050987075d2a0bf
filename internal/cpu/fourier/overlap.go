package fourier

import (
	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/cpu/work"
	"github.com/ebbml/ebb/internal/op"
)

// OverlapAdd adds frames [signals..., count, size], which start Hop apart, into [signals..., length].
// Each frame is contiguous, and ends within the length.
type OverlapAdd struct{ Hop int }

// Run adds up each signal.
func (o OverlapAdd) Run(c *op.Call) error {
	if c.In[0].DType == op.Float32 {
		return overlapAdd[float32](c, o.Hop)
	}
	return overlapAdd[float64](c, o.Hop)
}

func overlapAdd[T float](c *op.Call, hop int) error {
	frames, dst := work.Elements[T](&c.In[0]), work.Elements[T](&c.Out[0])
	if clear(dst); frames == nil {
		return nil
	}
	starts := c.In[0].Layout
	starts.Rank--
	count, size, length := starts.Shape[starts.Rank-1], starts.Shape[starts.Rank], c.Out[0].Shape[c.Out[0].Rank-1]
	return work.Each(c.Host, 1, starts.Len(), float64(size), func(_, frame int) error {
		sum := dst[frame/count*length+frame%count*hop:][:size]
		vec.Add(sum, sum, frames[starts.Offset(frame):][:size])
		return nil
	})
}
