package nn

import (
	"fmt"

	"github.com/ebbml/ebb"
)

// A Conv2D convolves images [batch, channels, height, width].
type Conv2D struct {
	Weight  ebb.Tensor // [out, in/groups, height, width]
	Bias    ebb.Tensor // [out], or the zero Tensor for none
	Options ebb.ConvOptions
	// Quantized, unless it is nil, takes the place of Weight. Each call expands it to Float32.
	Quantized *Quantized `nn:"weight"`
}

// NewConv2D returns a layer with a square kernel and a bias.
func NewConv2D(s ebb.Scope, g *ebb.Generator, in, out, kernel int, opts ebb.ConvOptions) *Conv2D {
	groups := max(opts.Groups, 1)
	if in%groups != 0 || out%groups != 0 {
		return &Conv2D{Weight: s.Fail("NewConv2D", fmt.Errorf("%w: %d groups do not divide %d and %d channels", ebb.ErrShape, groups, in, out))}
	}
	weight, bias := weightAndBias(s, g, out, in/groups, kernel, kernel)
	return &Conv2D{Weight: weight, Bias: bias, Options: opts}
}

// Forward convolves x.
func (c *Conv2D) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	if c == nil {
		return s.Fail("Conv2D", errNilBlock, x)
	}
	if c.Quantized != nil {
		return s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Conv2D(x, c.Quantized.Dense(s), c.Bias, c.Options) })
	}
	return s.Conv2D(x, c.Weight, c.Bias, c.Options)
}

// A Conv1D convolves sequences [batch, channels, length]. Zero options mean what
// they do in [ebb.ConvOptions].
type Conv1D struct {
	Weight                            ebb.Tensor // [out, in/groups, length]
	Bias                              ebb.Tensor // [out], or the zero Tensor for none
	Stride, Padding, Dilation, Groups int
}

// NewConv1D returns a layer with a bias and one group.
func NewConv1D(s ebb.Scope, g *ebb.Generator, in, out, kernel int) *Conv1D {
	weight, bias := weightAndBias(s, g, out, in, kernel)
	return &Conv1D{Weight: weight, Bias: bias}
}

// Forward convolves x.
func (c *Conv1D) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	if c == nil {
		return s.Fail("Conv1D", errNilBlock, x)
	}
	opts := ebb.ConvOptions{Stride: [2]int{1, c.Stride}, Padding: [2]int{0, c.Padding}, Dilation: [2]int{1, c.Dilation}, Groups: c.Groups}
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		return s.Squeeze(s.Conv2D(s.Unsqueeze(x, -2), s.Unsqueeze(c.Weight, -2), c.Bias, opts), -2)
	})
}

// MaxPool2D is a block that takes the greatest value of each window.
type MaxPool2D ebb.PoolOptions

// Forward pools [batch, channels, height, width].
func (p MaxPool2D) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return s.MaxPool2D(x, ebb.PoolOptions(p))
}

// AvgPool2D is a block that takes the mean of each window.
type AvgPool2D ebb.PoolOptions

// Forward pools [batch, channels, height, width].
func (p AvgPool2D) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return s.AvgPool2D(x, ebb.PoolOptions(p))
}

// GlobalAvgPool2D is a block that takes the mean of each whole channel.
type GlobalAvgPool2D struct{}

// Forward turns [batch, channels, height, width] into [batch, channels].
func (GlobalAvgPool2D) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	if x.Rank() != 4 {
		return s.Fail("GlobalAvgPool2D", fmt.Errorf("%w: the input must be [batch, channels, height, width]", ebb.ErrShape), x)
	}
	return s.Mean(x, 2, 3)
}
