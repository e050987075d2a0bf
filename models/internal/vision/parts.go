package vision

import (
	"fmt"
	"image"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/device"
)

// CheckPixels refuses a model's input unless it has the axes of a batch of images.
func CheckPixels(pixels ebb.Tensor) error {
	if pixels.DType() != 0 && pixels.Rank() != 4 {
		return fmt.Errorf("%w: the pixels need 4 axes: batch, channels, height and width", ebb.ErrShape)
	}
	return nil
}

// gpuImages is enough to keep a GPU busy.
const gpuImages = 64

// PartSize returns how many images of a size to compute at once. A GPU takes more than the CPU
// does, as far as half of the room that s has allows.
func PartSize(s ebb.Scope, model Description, size image.Point, onCPU int) int {
	if !device.IsGPU(s) || size.X*size.Y == 0 {
		return onCPU
	}
	each := max(model.Activations(1, size), 1) * int64(ebb.Float32.Size())
	return max(onCPU, int(min(s.Room()/2/each, gpuImages)))
}

// InParts applies f to at most size images of x at a time, or one, and joins the results.
func InParts(s ebb.Scope, x ebb.Tensor, size int, f func(ebb.Scope, ebb.Tensor) ebb.Tensor) ebb.Tensor {
	size = max(size, 1)
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		batch := x.Dim(0)
		if batch <= size {
			return f(s, x)
		}
		// Halving needs no list of the parts, which would be an allocation.
		middle := (batch + size) / (2 * size) * size
		return s.Concat(0, InParts(s, s.Slice(x, 0, 0, middle), size, f), InParts(s, s.Slice(x, 0, middle, batch), size, f))
	})
}
