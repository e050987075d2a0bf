package nn

import (
	"fmt"

	"github.com/ebbml/ebb"
)

// A LayerNorm normalises the last axis. Weight and Bias may be the zero Tensor.
type LayerNorm struct {
	Weight, Bias ebb.Tensor // [width]
	Epsilon      float64
}

// NewLayerNorm returns a layer with an Epsilon of 1e-5.
func NewLayerNorm(s ebb.Scope, width int) *LayerNorm {
	return &LayerNorm{s.Ones(ebb.Float32, width).RequireGrad(), s.Zeros(ebb.Float32, width).RequireGrad(), 1e-5}
}

// Forward normalises [..., width].
func (n *LayerNorm) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	if n == nil {
		return s.Fail("LayerNorm", errNilBlock, x)
	}
	return s.LayerNorm(x, n.Weight, n.Bias, n.Epsilon)
}

// An RMSNorm divides the last axis by the root of its mean square. Weight may be the zero Tensor.
type RMSNorm struct {
	Weight  ebb.Tensor // [width]
	Epsilon float64
}

// NewRMSNorm returns a layer with an Epsilon of 1e-6.
func NewRMSNorm(s ebb.Scope, width int) *RMSNorm {
	return &RMSNorm{s.Ones(ebb.Float32, width).RequireGrad(), 1e-6}
}

// Forward normalises [..., width].
func (n *RMSNorm) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	if n == nil {
		return s.Fail("RMSNorm", errNilBlock, x)
	}
	return s.RMSNorm(x, n.Weight, n.Epsilon)
}

// A GroupNorm normalises groups of the channels of each sample. Weight and Bias may be the zero Tensor.
type GroupNorm struct {
	Weight, Bias ebb.Tensor // [channels]
	Groups       int
	Epsilon      float64
}

// NewGroupNorm returns a layer with an Epsilon of 1e-5.
func NewGroupNorm(s ebb.Scope, groups, channels int) *GroupNorm {
	if groups < 1 || channels%groups != 0 {
		return &GroupNorm{Weight: s.Fail("NewGroupNorm", fmt.Errorf("%w: %d groups do not divide %d channels", ebb.ErrShape, groups, channels))}
	}
	affine := NewLayerNorm(s, channels)
	return &GroupNorm{affine.Weight, affine.Bias, groups, affine.Epsilon}
}

// Forward normalises [batch, channels, ...].
func (n *GroupNorm) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	if n == nil {
		return s.Fail("GroupNorm", errNilBlock, x)
	}
	return s.GroupNorm(x, n.Groups, n.Weight, n.Bias, n.Epsilon)
}

// An InstanceNorm normalises each channel of each sample. It keeps no running statistics.
type InstanceNorm struct {
	Weight, Bias ebb.Tensor // [channels], or the zero Tensor for none
	Epsilon      float64
}

// NewInstanceNorm returns a layer with an Epsilon of 1e-5. It has a weight and a bias only if
// it is affine, which PyTorch's is not by default.
func NewInstanceNorm(s ebb.Scope, channels int, affine bool) *InstanceNorm {
	if !affine {
		return &InstanceNorm{Epsilon: 1e-5}
	}
	return (*InstanceNorm)(NewLayerNorm(s, channels))
}

// Forward normalises [batch, channels, ...].
func (n *InstanceNorm) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	if n == nil {
		return s.Fail("InstanceNorm", errNilBlock, x)
	}
	return s.InstanceNorm(x, n.Weight, n.Bias, n.Epsilon)
}

// A BatchNorm normalises each channel of [batch, channels, ...]. In training it uses
// the batch's statistics and updates the running ones, which evaluation uses.
type BatchNorm struct {
	Mode
	Weight, Bias      ebb.Tensor // [channels]
	RunningMean       ebb.Tensor `nn:",buffer"`
	RunningVar        ebb.Tensor `nn:",buffer"`
	NumBatchesTracked ebb.Tensor `nn:",buffer"` // an Int64 scalar
	// Momentum is the share of each batch in the running statistics.
	Epsilon, Momentum float64
}

// NewBatchNorm returns a layer with an Epsilon of 1e-5 and a Momentum of 0.1.
func NewBatchNorm(s ebb.Scope, channels int) *BatchNorm {
	return &BatchNorm{
		Weight:            s.Ones(ebb.Float32, channels).RequireGrad(),
		Bias:              s.Zeros(ebb.Float32, channels).RequireGrad(),
		RunningMean:       s.Zeros(ebb.Float32, channels),
		RunningVar:        s.Ones(ebb.Float32, channels),
		NumBatchesTracked: s.Zeros(ebb.Int64),
		Epsilon:           1e-5,
		Momentum:          0.1,
	}
}

// Forward normalises [batch, channels, ...].
func (n *BatchNorm) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	if n == nil {
		return s.Fail("BatchNorm", errNilBlock, x)
	}
	channels := n.Weight.Len()
	if x.Rank() < 2 || x.Dim(1) != channels || channels == 0 {
		return s.Fail("BatchNorm", fmt.Errorf("%w: the input must be [batch, %d, ...]", ebb.ErrShape, channels), x, n.Weight)
	}
	if x.DType() != n.Weight.DType() {
		return s.Fail("BatchNorm", fmt.Errorf("%w: the input must hold %v, as the weight does", ebb.ErrDType, n.Weight.DType()), x, n.Weight)
	}
	count := float64(x.Len() / channels)
	if n.Training() && count < 2 {
		return s.Fail("BatchNorm", fmt.Errorf("%w: training needs more than one value in each channel; to predict, call nn.Eval first", ebb.ErrShape), x)
	}
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		perChannel := func(t ebb.Tensor) ebb.Tensor { return s.Reshape(t, []int{channels, 1, 1, 1, 1, 1, 1}[:x.Rank()-1]...) }
		others := []int{0, 2, 3, 4, 5, 6, 7}[:x.Rank()-1]
		mean, variance := n.RunningMean, n.RunningVar
		if n.Training() {
			mean = s.Mean(x, others...)
		}
		centred := s.Sub(x, perChannel(mean))
		if n.Training() {
			variance = s.Mean(s.Square(centred), others...)
			n.track(s, s.StopGradient(mean), s.Scale(s.StopGradient(variance), count/(count-1)))
		}
		scale := s.Mul(n.Weight, s.Rsqrt(s.AddScalar(variance, n.Epsilon)))
		return s.Add(s.Mul(centred, perChannel(scale)), perChannel(n.Bias))
	})
}

func (n *BatchNorm) track(s ebb.Scope, mean, variance ebb.Tensor) {
	blend := func(running, batch ebb.Tensor) {
		s.Assign(running, s.Add(s.Scale(running, 1-n.Momentum), s.Scale(batch, n.Momentum)))
	}
	blend(n.RunningMean, mean)
	blend(n.RunningVar, variance)
	if n.NumBatchesTracked != none {
		s.Assign(n.NumBatchesTracked, s.AddScalar(n.NumBatchesTracked, 1))
	}
}
