package vit

import (
	"image"
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/device"
)

// positionsFor returns the position embeddings of an image of some size, [tokens, width].
func (m *Model) positionsFor(s ebb.Scope, size image.Point) ebb.Tensor {
	c := m.config
	from, to := c.grid(c.image), c.grid(size)
	if from == to {
		return s.Reshape(m.positions, -1, c.Width)
	}
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		all := s.Reshape(m.positions, -1, c.Width)
		rows := s.MatMul(bicubic(s, from.Y, to.Y), s.Reshape(s.Slice(all, 0, 1, all.Dim(0)), from.Y, -1))
		patches := s.MatMul(bicubic(s, from.X, to.X), s.Reshape(rows, to.Y, from.X, c.Width))
		return s.Concat(0, s.Slice(all, 0, 0, 1), s.Reshape(patches, -1, c.Width))
	})
}

// bicubic returns the matrix, [to, from], that resizes one axis as PyTorch's interpolate does: from
// the four nearest samples, with the edges repeated and no antialiasing.
func bicubic(s ebb.Scope, from, to int) ebb.Tensor {
	matrix, err := device.Make(s, ebb.Float32, []int{to, from}, func(weights []float32) {
		for i := range to {
			centre := (float64(i)+0.5)*float64(from)/float64(to) - 0.5
			for j, last := int(math.Floor(centre))-1, int(math.Floor(centre))+2; j <= last; j++ {
				weights[i*from+min(max(j, 0), from-1)] += float32(cubic(math.Abs(float64(j) - centre)))
			}
		}
	})
	if err != nil {
		return s.Fail("ViT", err)
	}
	return matrix
}

// cubic is Keys's kernel at a distance of at most 2, with the constant that PyTorch gives it.
func cubic(x float64) float64 {
	const a = -0.75
	if x <= 1 {
		return ((a+2)*x-(a+3))*x*x + 1
	}
	return a * (((x-5)*x+8)*x - 4)
}
