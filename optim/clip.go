package optim

import (
	"fmt"
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/device"
)

// ClipNorm scales the gradients down, if need be, so that together their Euclidean
// length is at most limit, and returns the length that they had. If that is not
// finite it leaves them as they are, for [Optimizer.StepIfFinite] to find. With an
// infinite limit it only measures.
func (o *Optimizer) ClipNorm(s ebb.Scope, limit float64) (norm float64, err error) {
	if err = checkLimit(limit); err == nil {
		norm, err = o.norm(s)
	}
	// The 1e-6 is PyTorch's.
	if by := limit / (norm + 1e-6); err == nil && isFinite(norm) && by < 1 {
		err = o.rewrite(s, func(s ebb.Scope, grad ebb.Tensor) ebb.Tensor { return s.Scale(grad, by) })
	}
	if err != nil {
		return 0, fmt.Errorf("optim: ClipNorm: %w", err)
	}
	return norm, nil
}

// ClipValue limits each element of the gradients to [-limit, limit].
func (o *Optimizer) ClipValue(s ebb.Scope, limit float64) error {
	err := checkLimit(limit)
	if err == nil {
		err = o.ready(s)
	}
	if err == nil {
		err = o.rewrite(s, func(s ebb.Scope, grad ebb.Tensor) ebb.Tensor { return s.Clamp(grad, -limit, limit) })
	}
	if err != nil {
		return fmt.Errorf("optim: ClipValue: %w", err)
	}
	return nil
}

func checkLimit(limit float64) error {
	if !(limit > 0) {
		return fmt.Errorf("%w: the limit is %v, and must be positive", ebb.ErrIndex, limit)
	}
	return nil
}

func (o *Optimizer) rewrite(s ebb.Scope, f func(ebb.Scope, ebb.Tensor) ebb.Tensor) error {
	return s.Do(func(s ebb.Scope) error {
		for i := range o.slots {
			if t := o.slots[i].Tensor; t.RequiresGrad() {
				s.Into(t.Grad(), func(s ebb.Scope) ebb.Tensor { return f(s, t.Grad()) })
			}
		}
		return nil
	})
}

func (o *Optimizer) norm(s ebb.Scope) (norm float64, err error) {
	if err := o.ready(s); err != nil {
		return 0, err
	}
	if device.IsGPU(s) {
		// An infinite result may be only an overflow, which the host's sums do not have.
		if norm, err = o.normOnGPU(s); err != nil || !math.IsInf(norm, 0) {
			return norm, err
		}
	}
	return o.normOnHost()
}

// normOnGPU waits for the device once.
func (o *Optimizer) normOnGPU(s ebb.Scope) (norm float64, err error) {
	err = s.Do(func(s ebb.Scope) error {
		var lengths []ebb.Tensor
		for i := range o.slots {
			if t := o.slots[i].Tensor; t.RequiresGrad() {
				lengths = append(lengths, s.Tidy(func(s ebb.Scope) ebb.Tensor {
					return s.Reshape(s.Cast(s.Norm(s.Cast(t.Grad(), o.slots[i].stateType())), ebb.Float32), 1)
				}))
			}
		}
		if lengths == nil {
			return nil
		}
		values, err := ebb.ToSlice[float32](s.Concat(0, lengths...))
		for _, length := range values {
			norm = math.Hypot(norm, float64(length))
		}
		return err
	})
	return norm, err
}

// normOnHost reads the gradients where they lie and sums in float64. Scope.Norm would need
// a temporary as large as each, and could overflow on finite values.
func (o *Optimizer) normOnHost() (norm float64, err error) {
	for i := 0; err == nil && i < len(o.slots) && !math.IsInf(norm, 0); i++ {
		if !o.slots[i].Tensor.RequiresGrad() {
			continue
		}
		switch grad := o.slots[i].Tensor.Grad(); grad.DType() {
		case ebb.Float64:
			err = addLength(&norm, grad, lengthOfDoubles)
		case ebb.Float16:
			err = addLength(&norm, grad, func(g []ebb.F16) float64 { return lengthOfHalves(g, ebb.F16.Float32) })
		case ebb.BFloat16:
			err = addLength(&norm, grad, func(g []ebb.BF16) float64 { return lengthOfHalves(g, ebb.BF16.Float32) })
		default:
			err = addLength(&norm, grad, func(g []float32) float64 { return math.Sqrt(vec.SumSquares(g, 0)) })
		}
	}
	return norm, err
}

func addLength[T ebb.Element](norm *float64, grad ebb.Tensor, length func([]T) float64) error {
	return device.Each(grad, func(g []T) bool {
		*norm = math.Hypot(*norm, length(g))
		return true
	})
}

func lengthOfDoubles(g []float64) float64 {
	length := math.Sqrt(vec.SumSquares(g, 0))
	if math.IsInf(length, 0) {
		// The squares may have overflowed.
		length = 0
		for _, v := range g {
			length = math.Hypot(length, v)
		}
	}
	return length
}

func lengthOfHalves[H ebb.F16 | ebb.BF16](g []H, widen func(H) float32) float64 {
	var sum float64
	for _, h := range g {
		v := float64(widen(h))
		sum += v * v
	}
	return math.Sqrt(sum)
}
