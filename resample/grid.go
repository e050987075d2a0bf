package resample

import (
	"cmp"
	"math"
	"slices"

	"github.com/ebbml/ebb"
)

// A Padding says what [GridSample] finds outside its input.
type Padding int

// The paddings.
const (
	Zeros      Padding = iota
	Border             // the nearest element
	Reflection         // the input, mirrored at -1 and 1
)

// GridOptions adjusts [GridSample].
type GridOptions struct {
	Mode    Mode
	Padding Padding
	// AlignCorners puts -1 and 1 at the centres of the first and last elements, rather than
	// at their outer edges.
	AlignCorners bool
	// Pixels puts element i at coordinate i, as an optical flow needs, and not between -1 and 1.
	Pixels bool
}

// GridSample samples x [batch, channels, ...], which has one to three more axes, at the points
// in grid [batch, ..., coordinates]. A point lists its coordinates from the last axis of x
// backwards, as (x, y) for an image, and each runs from -1 to 1. The result is [batch,
// channels, ...], with the middle axes of grid. Both x and grid get gradients.
func GridSample(s ebb.Scope, x, grid ebb.Tensor, opts GridOptions) ebb.Tensor {
	const name = "resample.GridSample"
	axes, batch := x.Rank()-2, x.Dim(0)
	opts.Mode = cmp.Or(opts.Mode, Linear)
	switch {
	case grid.Err() != nil:
		return s.Fail(name, grid.Err(), x, grid)
	case !x.DType().IsFloat() || grid.DType() != x.DType():
		return fail(s, name, ebb.ErrDType, x, "the input holds %v and the grid %v, and they need one float type", x.DType(), grid.DType())
	case axes < 1 || axes > 3 || slices.Contains(x.Shape()[2:], 0):
		return fail(s, name, ebb.ErrShape, x, "the input needs axes for the batch and the channels, and one to three more that are not empty")
	case grid.Rank() < 2 || grid.Dim(0) != batch || grid.Dim(-1) != axes:
		return fail(s, name, ebb.ErrShape, x, "the grid is %v, and must be [%d, ..., %d]", grid.Shape(), batch, axes)
	case opts.Mode < Nearest || opts.Mode > Cubic || opts.Padding < Zeros || opts.Padding > Reflection:
		return fail(s, name, ebb.ErrIndex, x, "there is no Mode %d or no Padding %d", opts.Mode, opts.Padding)
	}
	return s.Formula(name, func(s ebb.Scope) ebb.Tensor {
		channels, points, elements := x.Dim(1), grid.Len()/axes, 1
		// The points are the last axis, so that each step works on long rows.
		coordinates := s.Contiguous(s.Transpose(s.Reshape(widen(s, grid), points, axes)))
		// The terms of a point are every combination of its terms along each axis.
		indexType := ebb.Int32
		if x.Len() == 0 || x.Len()/channels > math.MaxInt32/2 {
			indexType = ebb.Int64
		}
		indices := s.Reshape(s.Repeat(s.Arange(indexType, 0, float64(batch), 1), 0, points/max(batch, 1)), 1, points)
		weights := s.Ones(coordinates.DType(), 1, points)
		for axis := range axes {
			length := x.Dim(2 + axis)
			at, share := opts.terms(s, s.Slice(coordinates, 0, axes-1-axis, axes-axis), float64(length), indexType)
			terms := weights.Dim(0) * share.Dim(0)
			indices = s.Reshape(s.Add(s.Unsqueeze(s.Scale(indices, float64(length)), 1), at), terms, points)
			weights = s.Reshape(s.Mul(s.Unsqueeze(weights, 1), share), terms, points)
			elements *= length
		}
		// With the channels last, each term is a contiguous row.
		rows := s.Reshape(s.SwapAxes(s.Reshape(widen(s, x), batch, channels, elements), 1, 2), batch*elements, channels)
		y := s.Reshape(s.TakeWeighted(rows, 0, s.Transpose(indices), s.Transpose(weights)), batch, points/max(batch, 1), channels)
		shape := slices.Concat([]int{batch, channels}, grid.Shape()[1:grid.Rank()-1])
		return s.Cast(s.Reshape(s.Contiguous(s.SwapAxes(y, 1, 2)), shape...), x.DType())
	})
}

// terms returns the indices and weights, [terms, points], for coordinates [1, points] along one axis.
func (o *GridOptions) terms(s ebb.Scope, coordinates ebb.Tensor, length float64, indexType ebb.DType) (indices, weights ebb.Tensor) {
	dt, last, extent := coordinates.DType(), length-1, length
	if o.AlignCorners {
		extent = last
	}
	var at ebb.Tensor
	position := coordinates
	if !o.Pixels {
		// The steps are PyTorch's, so that ties round as they do there.
		position = s.AddScalar(s.Scale(s.AddScalar(coordinates, 1), extent/2), (last-extent)/2)
	}
	if o.Mode != Cubic {
		position = o.fold(s, position, last, extent)
	}
	switch o.Mode {
	case Linear:
		at = s.Floor(position)
		part := s.Sub(position, at)
		at, weights = s.Add(at, s.Unsqueeze(s.Arange(dt, 0, 2, 1), 1)), s.Concat(0, s.AddScalar(s.Neg(part), 1), part)
	case Cubic:
		at = s.Floor(position)
		part := s.Sub(position, at)
		// Each row of the weights is a cubic in part.
		weights = s.Zeros(dt)
		const a = -0.75
		for _, c := range [][]float64{{a, a + 2, -a - 2, -a}, {-2 * a, -a - 3, 2*a + 3, a}, {a, 0, -a, 0}, {0, 1, 0, 0}} {
			weights = s.Add(s.Mul(weights, part), s.Cast(ebb.FromSlice(s, c, 4, 1), dt))
		}
		at = s.Round(o.fold(s, s.Add(at, s.Unsqueeze(s.Arange(dt, -1, 3, 1), 1)), last, extent))
	default:
		at, weights = s.Round(position), s.OnesLike(position)
	}
	inside := s.Clamp(at, 0, last)
	return s.Clamp(s.Cast(inside, indexType), 0, last), s.MaskedFill(weights, s.NotEqual(at, inside), 0)
}

// fold moves positions into the input, as the padding says.
func (o *GridOptions) fold(s ebb.Scope, position ebb.Tensor, last, extent float64) ebb.Tensor {
	if o.Padding == Zeros {
		return position
	}
	if start := (last - extent) / 2; o.Padding == Reflection && extent > 0 {
		phase := s.Mod(s.AddScalar(position, extent-start), s.Full(position.DType(), 2*extent))
		position = s.AddScalar(s.Abs(s.AddScalar(phase, -extent)), start)
	}
	return s.Clamp(position, 0, last)
}

// AffineGrid returns the grid with which [GridSample] applies affine maps. For a result of a
// size with n axes, theta is [batch, n, n+1], and the grid is [batch, size..., n]. The size
// has no batch and no channels, unlike PyTorch's.
func AffineGrid(s ebb.Scope, theta ebb.Tensor, size []int, alignCorners bool) ebb.Tensor {
	const name = "resample.AffineGrid"
	n := len(size)
	switch {
	case !theta.DType().IsFloat():
		return fail(s, name, ebb.ErrDType, theta, "got %v, need floats", theta.DType())
	case n < 1 || n > 3 || slices.Min(size) < 1:
		return fail(s, name, ebb.ErrShape, theta, "the size is %v, and needs one to three positive values", size)
	case theta.Rank() != 3 || theta.Dim(1) != n || theta.Dim(2) != n+1:
		return fail(s, name, ebb.ErrShape, theta, "for a size of %v, theta must be [batch, %d, %d]", size, n, n+1)
	}
	return s.Formula(name, func(s ebb.Scope) ebb.Tensor {
		maps, ones := widen(s, theta), []int{1, 1, 1}
		column := func(j int) ebb.Tensor {
			return s.Reshape(s.Select(maps, 2, j), slices.Concat([]int{theta.Dim(0)}, ones[:n], []int{n})...)
		}
		grid := column(n)
		for axis, count := range size {
			end := 1 - 1/float64(count)
			if alignCorners && count > 1 {
				end = 1
			}
			steps := s.Reshape(s.Linspace(maps.DType(), -end, end, count), append([]int{count}, ones[:n-axis]...)...)
			grid = s.Add(grid, s.Mul(steps, column(n-1-axis)))
		}
		return s.Cast(grid, theta.DType())
	})
}
