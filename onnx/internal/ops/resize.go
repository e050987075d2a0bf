package ops

import (
	"math"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/onnx/internal/graph"
	"github.com/ebbml/ebb/resample"
)

var resizeOps = table{
	"Resize":     buildResize,
	"Upsample":   buildResize,
	"GridSample": buildGridSample,
	"AffineGrid": buildAffineGrid,
}

// readSampling returns the mode attribute, which older operator sets spell for two axes.
func readSampling(n *graph.Node, otherwise string) resample.Mode {
	return map[string]resample.Mode{
		"nearest": resample.Nearest, "linear": resample.Linear, "bilinear": resample.Linear, "cubic": resample.Cubic, "bicubic": resample.Cubic,
	}[n.Choice("mode", otherwise, "nearest", "linear", "bilinear", "cubic", "bicubic")]
}

// A resizing holds the attributes of Resize.
type resizing struct {
	filter                        resample.Filter
	coordinates, rounding, aspect string
	axes                          []int
	antialias                     bool
	outside                       float64
}

// A resizedAxis is an axis with its old and new size, and the part of it that is kept when cropping.
type resizedAxis struct {
	axis, length, size int
	scale, start, end  float64
}

func buildResize(n *graph.Node) graph.Kernel {
	r := resizing{filter: resample.Filter{Mode: readSampling(n, "nearest")}, coordinates: "asymmetric", aspect: "stretch"}
	if n.Op == "Upsample" || n.Opset < 11 {
		var fixed []float64
		for _, scale := range n.Floats("scales") {
			fixed = append(fixed, float64(scale))
		}
		r.filter.CubicA = -0.75
		return func(c *graph.Call) {
			scales := fixed
			if scales == nil {
				scales = c.Floats(1)
			}
			r.run(c, r.plan(c, nil, scales, nil))
		}
	}
	r.coordinates = n.Choice("coordinate_transformation_mode",
		"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize")
	r.rounding = n.Choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
	r.aspect = n.Choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
	r.filter.CubicA, r.filter.ExcludeOutside = n.Float("cubic_coeff_a", -0.75), n.Flag("exclude_outside", false)
	r.axes, r.antialias, r.outside = n.Ints("axes"), n.Flag("antialias", false), n.Float("extrapolation_value", 0)
	return func(c *graph.Call) {
		var region []float64
		if r.crops() {
			region = c.Floats(1)
		}
		r.run(c, r.plan(c, region, c.Floats(2), c.Ints(3)))
	}
}

func (r *resizing) crops() bool { return r.coordinates == "tf_crop_and_resize" }

// plan returns the axes that change.
func (r *resizing) plan(c *graph.Call, region, scales []float64, sizes []int) []resizedAxis {
	shape, given := c.Shape(0), distinctAxes(c, r.axes)
	c.Need(len(scales)*len(sizes) == 0 && len(scales)+len(sizes) == len(given), "it needs either a scale or a size for each of %d axes", len(given))
	c.Need(!r.crops() || len(region) == 2*len(given), "its roi needs %d values", 2*len(given))
	axes := make([]resizedAxis, len(given))
	least, most := math.Inf(1), 0.0
	for i, axis := range given {
		a := resizedAxis{axis: axis, length: shape[axis], scale: 1, end: 1}
		if r.crops() {
			a.start, a.end = region[i], region[len(given)+i]
		}
		if len(scales) > 0 {
			c.Need(scales[i] > 0, "a scale is %v", scales[i])
			// The product is rounded to float32, as in ONNX's shape inference, unless that loses whole elements.
			size := scales[i] * float64(a.length)
			if size < 1<<24 {
				size = float64(float32(size))
			}
			a.scale, a.size = scales[i], int(min(size, 1<<62))
		} else if a.size = sizes[i]; a.length > 0 {
			a.scale = float64(a.size) / float64(a.length)
		}
		axes[i], least, most = a, min(least, a.scale), max(most, a.scale)
	}
	for i := 0; i < len(sizes) && r.aspect != "stretch"; i++ {
		if axes[i].scale = most; r.aspect == "not_larger" {
			axes[i].scale = least
		}
		axes[i].size = int(min(math.Round(axes[i].scale*float64(axes[i].length)), 1<<62))
	}
	return slices.DeleteFunc(axes, func(a resizedAxis) bool { return a.size == a.length && a.scale == 1 && a.start == 0 && a.end == 1 })
}

// sourceOf returns the position in the input of result i.
func sourceOf[T float32 | float64](coordinates string, a *resizedAxis, i int) float64 {
	x, scale, length, size := T(i), T(a.scale), T(a.length), T(a.size)
	var at T
	switch {
	case coordinates == "asymmetric":
		at = x / scale
	case coordinates == "tf_half_pixel_for_nn":
		at = (x + 0.5) / scale
	case coordinates == "half_pixel_symmetric":
		at = T(length/2*(1-size/(scale*length))) + (x+0.5)/scale - 0.5 //nolint:unconvert // It forbids a fused multiply-add.
	case coordinates == "half_pixel", coordinates == "pytorch_half_pixel" && size > 1:
		at = (x+0.5)/scale - 0.5
	case size > 1:
		at = T(T(a.start)*(length-1)) + x*T(a.end-a.start)*(length-1)/(size-1) //nolint:unconvert // It forbids a fused multiply-add.
	case coordinates == "tf_crop_and_resize":
		at = T(a.start+a.end) / 2 * (length - 1)
	}
	return float64(at)
}

// nearest picks an element. The oldest operator sets name no rounding, and go by the scale.
func (r *resizing) nearest(at, scale float64) float64 {
	const slack = 1e-6 // for a half that division has missed
	switch {
	case r.rounding == "round_prefer_floor":
		return math.Ceil(at - 0.5 - slack)
	case r.rounding == "round_prefer_ceil":
		return math.Floor(at + 0.5 + slack)
	case r.rounding == "ceil", r.rounding == "" && scale < 1:
		return math.Ceil(at)
	}
	return math.Floor(at)
}

func (r *resizing) run(c *graph.Call, axes []resizedAxis) {
	x, picks := c.Tensor(0), r.filter.Mode == resample.Nearest
	if len(axes) == 0 {
		c.Return(x)
		return
	}
	sampled, beyond := make([]resample.Axis, len(axes)), c.Zeros(ebb.Bool)
	room := resample.MaxSize
	for i := range axes {
		a := &axes[i]
		c.Need(a.size >= 0 && a.size <= room, "axis %d would have size %d, and all together are at most %d", a.axis, a.size, resample.MaxSize)
		room -= a.size
		// ONNX Runtime works in float32, which decides the element that a borderline position picks.
		source := sourceOf[float64]
		if (picks || r.crops()) && max(a.length, a.size) < 1<<22 {
			source = sourceOf[float32]
		}
		positions, outside := make([]float64, a.size), make([]bool, a.size)
		for j := range positions {
			at := source(r.coordinates, a, j)
			if positions[j], outside[j] = at, at < 0 || at > float64(a.length-1); picks {
				positions[j] = r.nearest(at, a.scale)
			}
		}
		if sampled[i] = (resample.Axis{Axis: a.axis, Positions: positions}); r.antialias && a.size > 0 {
			sampled[i].Stretch = 1 / a.scale
		}
		if r.crops() {
			beyond = c.Or(beyond, ebb.FromSlice(c.Scope, outside, append([]int{a.size}, ones[:x.Rank()-1-a.axis]...)...))
		}
	}
	whole := graph.IsInteger(c.Type(0)) && !picks
	if whole {
		x = c.Cast(x, ebb.Float64)
	}
	y := resample.At(c.Scope, x, r.filter, sampled...)
	if r.crops() {
		y = c.MaskedFill(y, beyond, r.outside)
	}
	if whole {
		low, high := graph.Range(c.Type(0))
		y = c.Cast(c.Clamp(c.Round(y), low, high), c.Tensor(0).DType())
	}
	c.Return(y)
}

func buildGridSample(n *graph.Node) graph.Kernel {
	paddings := map[string]resample.Padding{"zeros": resample.Zeros, "border": resample.Border, "reflection": resample.Reflection}
	opts := resample.GridOptions{
		Mode: readSampling(n, "linear"), AlignCorners: n.Flag("align_corners", false),
		Padding: paddings[n.Choice("padding_mode", "zeros", "border", "reflection")],
	}
	return func(c *graph.Call) {
		x, grid := c.Tensor(0), c.Tensor(1)
		if x.DType() == grid.DType() {
			c.Return(resample.GridSample(c.Scope, x, grid, opts))
			return
		}
		y := resample.GridSample(c.Scope, c.Cast(x, ebb.Float64), c.Cast(grid, ebb.Float64), opts)
		if graph.IsInteger(c.Type(0)) {
			low, high := graph.Range(c.Type(0))
			y = c.Clamp(y, low, high)
		}
		c.Return(c.Cast(y, x.DType()))
	}
}

func buildAffineGrid(n *graph.Node) graph.Kernel {
	alignCorners := n.Flag("align_corners", false)
	return func(c *graph.Call) {
		size := c.Ints(1)
		c.Need(len(size) > 2 && size[0] == c.Tensor(0).Dim(0), "its size is %v, for %v", size, c.In[0])
		c.Return(resample.AffineGrid(c.Scope, c.Tensor(0), size[2:], alignCorners))
	}
}
