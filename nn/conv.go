package nn

import (
	"fmt"
	"math"
	"slices"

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
	if err := checkGroups(groups, in, out); err != nil {
		return &Conv2D{Weight: s.Fail("NewConv2D", err)}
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

// A Conv convolves [batch, channels, ...] over as many axes as its weight has after the first two.
// Unlike [Conv1D] and [Conv2D], it can pad unevenly.
type Conv struct {
	Weight  ebb.Tensor // [out, in/groups, ...]
	Bias    ebb.Tensor // [out], or the zero Tensor for none
	Options ebb.ConvNDOptions
}

// NewConv returns a layer with a bias, whose kernel has the given size along one to three axes.
func NewConv(s ebb.Scope, g *ebb.Generator, in, out int, kernel []int, opts ebb.ConvNDOptions) *Conv {
	groups := max(opts.Groups, 1)
	if err := checkGroups(groups, in, out); err != nil {
		return &Conv{Weight: s.Fail("NewConv", err)}
	}
	weight, bias := weightAndBias(s, g, slices.Concat([]int{out, in / groups}, kernel)...)
	return &Conv{Weight: weight, Bias: bias, Options: opts}
}

// NewConv3D is [NewConv] with a cubic kernel.
func NewConv3D(s ebb.Scope, g *ebb.Generator, in, out, kernel int, opts ebb.ConvNDOptions) *Conv {
	return NewConv(s, g, in, out, []int{kernel, kernel, kernel}, opts)
}

// Forward convolves x.
func (c *Conv) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	if c == nil {
		return s.Fail("Conv", errNilBlock, x)
	}
	return s.Conv(x, c.Weight, c.Bias, c.Options)
}

// A ConvTranspose is a transposed convolution of [batch, channels, ...].
type ConvTranspose struct {
	Weight  ebb.Tensor // [in, out/groups, ...]
	Bias    ebb.Tensor // [out], or the zero Tensor for none
	Options ebb.ConvTransposeOptions
}

// NewConvTranspose returns a layer with a bias, whose kernel has the given size along one to three axes.
func NewConvTranspose(s ebb.Scope, g *ebb.Generator, in, out int, kernel []int, opts ebb.ConvTransposeOptions) *ConvTranspose {
	groups := max(opts.Groups, 1)
	if err := checkGroups(groups, in, out); err != nil {
		return &ConvTranspose{Weight: s.Fail("NewConvTranspose", err)}
	}
	shape := slices.Concat([]int{in, out / groups}, kernel)
	fan, _ := fans(shape) // PyTorch takes it from the second axis here too
	bound := 1 / math.Sqrt(fan)
	return &ConvTranspose{symmetric(s, g, bound, shape...).RequireGrad(), symmetric(s, g, bound, out).RequireGrad(), opts}
}

// NewConvTranspose1D is [NewConvTranspose] for sequences.
func NewConvTranspose1D(s ebb.Scope, g *ebb.Generator, in, out, kernel int, opts ebb.ConvTransposeOptions) *ConvTranspose {
	return NewConvTranspose(s, g, in, out, []int{kernel}, opts)
}

// NewConvTranspose2D is [NewConvTranspose] with a square kernel.
func NewConvTranspose2D(s ebb.Scope, g *ebb.Generator, in, out, kernel int, opts ebb.ConvTransposeOptions) *ConvTranspose {
	return NewConvTranspose(s, g, in, out, []int{kernel, kernel}, opts)
}

// NewConvTranspose3D is [NewConvTranspose] with a cubic kernel.
func NewConvTranspose3D(s ebb.Scope, g *ebb.Generator, in, out, kernel int, opts ebb.ConvTransposeOptions) *ConvTranspose {
	return NewConvTranspose(s, g, in, out, []int{kernel, kernel, kernel}, opts)
}

// Forward convolves x.
func (c *ConvTranspose) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	if c == nil {
		return s.Fail("ConvTranspose", errNilBlock, x)
	}
	return s.ConvTranspose(x, c.Weight, c.Bias, c.Options)
}

func checkGroups(groups, in, out int) error {
	if in%groups != 0 || out%groups != 0 {
		return fmt.Errorf("%w: %d groups do not divide %d and %d channels", ebb.ErrShape, groups, in, out)
	}
	return nil
}
