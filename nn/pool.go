package nn

import (
	"fmt"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/resample"
)

// MaxPool is a block that takes the greatest value of each window, over one to three axes.
type MaxPool ebb.PoolNDOptions

// Forward pools [batch, channels, ...].
func (p MaxPool) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return s.MaxPool(x, ebb.PoolNDOptions(p))
}

// AvgPool is a block that takes the mean of each window, over one to three axes.
type AvgPool ebb.PoolNDOptions

// Forward pools [batch, channels, ...].
func (p AvgPool) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return s.AvgPool(x, ebb.PoolNDOptions(p))
}

// AdaptiveAvgPool is a block that averages the last axes down to these sizes.
type AdaptiveAvgPool []int

// Forward calls [resample.AdaptiveAvgPool].
func (p AdaptiveAvgPool) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return resample.AdaptiveAvgPool(s, x, p...)
}

// Upsample is a block that resizes the axes after the channels.
type Upsample resample.Options

// Forward calls [resample.Interpolate].
func (u Upsample) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return resample.Interpolate(s, x, resample.Options(u))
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
