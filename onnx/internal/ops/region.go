package ops

import (
	"cmp"
	"math"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// These work on the boxes that a detector proposes.
var regionOps = table{
	"RoiAlign":          buildRoiAlign,
	"MaxRoiPool":        buildMaxRoiPool,
	"NonMaxSuppression": buildNonMaxSuppression,
}

// maxRegionTerms bounds the pixels that are listed for one region.
const maxRegionTerms = 1 << 24

// A term is an element of an axis, with its weight in a bin.
type term struct {
	at     int
	weight float64
}

// A regionPooling pools each region of a batch of images into a grid of bins.
type regionPooling struct {
	bins [2]int
	// count says how many terms each bin of a region has along an axis, and terms appends those of one bin.
	count func(start, end float64, axis, length int) float64
	terms func(list []term, start, end float64, axis, length, bin, count int) []term
	// isMax takes the greatest of the weighted terms in place of their sum.
	isMax bool
}

// run pools the boxes, which are x, y, x, y, of the images at the given positions in the batch.
func (p *regionPooling) run(c *graph.Call, boxes [][]float64, images []int) {
	shape := c.Shape(0)
	c.Need(len(shape) == 4 && shape[2]*shape[3] > 0, "its input is %v, and needs 4 axes", c.In[0])
	channels, bins := shape[1], p.bins[0]*p.bins[1]
	c.Return(inFloats(c, c.Tensor(0), func(x ebb.Tensor) ebb.Tensor {
		// With the channels last, each term is a contiguous row.
		pixels := c.Contiguous(c.SwapAxes(c.Reshape(x, shape[0], channels, shape[2]*shape[3]), 1, 2))
		parts := []ebb.Tensor{c.Zeros(x.DType(), 0, channels, bins)}
		for i, box := range boxes {
			if healthy(c, parts[i]); images[i] < 0 || images[i] >= shape[0] {
				c.Stop(ebb.ErrIndex, "region %d is of image %d, and the batch has %d", i, images[i], shape[0])
			}
			indices, weights := p.list(c, box, shape[2:])
			parts = append(parts, c.Tidy(func(s ebb.Scope) ebb.Tensor {
				image, at := s.Select(pixels, 0, images[i]), ebb.FromSlice(s, indices, bins, -1)
				shares := s.Cast(ebb.FromSlice(s, weights, bins, -1), x.DType())
				if p.isMax {
					return s.Unsqueeze(s.Transpose(s.Max(s.Mul(s.Take(image, 0, at), s.Unsqueeze(shares, 2)), 1)), 0)
				}
				return s.Unsqueeze(s.Transpose(s.TakeWeighted(image, 0, at, shares)), 0)
			}))
		}
		return c.Reshape(c.Concat(0, parts...), len(boxes), channels, p.bins[0], p.bins[1])
	}))
}

// list returns the pixels in each bin of a box, and their weights.
func (p *regionPooling) list(c *graph.Call, box []float64, lengths []int) (indices []int64, weights []float64) {
	rows, cols := p.count(box[1], box[3], 0, lengths[0]), p.count(box[0], box[2], 1, lengths[1])
	if sum := box[0] + box[1] + box[2] + box[3]; math.IsNaN(sum) || math.IsInf(sum, 0) || !(rows*cols*float64(p.bins[0]*p.bins[1]) <= maxRegionTerms) {
		c.Stop(ebb.ErrShape, "the region %v is too large", box)
	}
	var down, across []term
	for i := range p.bins[0] {
		down = p.terms(down[:0], box[1], box[3], 0, lengths[0], i, int(rows))
		for j := range p.bins[1] {
			across = p.terms(across[:0], box[0], box[2], 1, lengths[1], j, int(cols))
			for _, y := range down {
				for _, x := range across {
					indices, weights = append(indices, int64(y.at*lengths[1]+x.at)), append(weights, y.weight*x.weight)
				}
			}
		}
	}
	return indices, weights
}

func readBins(n *graph.Node, sizes ...int) [2]int {
	n.Need(len(sizes) == 2 && slices.Min(sizes) >= 1 && slices.Max(sizes) <= maxWindow, "its result would be %v", sizes)
	return [2]int(sizes)
}

// readBoxes returns the rows of the second input.
func readBoxes(c *graph.Call, width int) [][]float64 {
	c.Need(c.Rank(1) == 2 && c.Shape(1)[1] == width, "its regions are %v, and need %d columns", c.In[1], width)
	return slices.Collect(slices.Chunk(c.Floats(1), width))
}

func buildRoiAlign(n *graph.Node) graph.Kernel {
	p := regionPooling{bins: readBins(n, n.Int("output_height", 1), n.Int("output_width", 1)), isMax: n.Choice("mode", "avg", "max") == "max"}
	ratio, scale, coordinates := n.Int("sampling_ratio", 0), n.Float("spatial_scale", 1), "half_pixel"
	if n.Opset < 16 {
		coordinates = "output_half_pixel"
	}
	centred := n.Choice("coordinate_transformation_mode", coordinates, "half_pixel", "output_half_pixel") == "half_pixel"
	// binsOf works in float32, as the runtimes do, since rounding decides the number of samples.
	binsOf := func(start, end float64, axis int) (first, width float64) {
		from, to := float32(start*scale), float32(end*scale)
		if centred {
			return float64(from - 0.5), float64(((to - 0.5) - (from - 0.5)) / float32(p.bins[axis]))
		}
		return float64(from), float64(max(to-from, 1) / float32(p.bins[axis]))
	}
	p.count = func(start, end float64, axis, _ int) float64 {
		if _, width := binsOf(start, end, axis); ratio <= 0 {
			return 2 * max(math.Ceil(width), 1)
		}
		return 2 * float64(ratio)
	}
	p.terms = func(list []term, start, end float64, axis, length, bin, count int) []term {
		first, width := binsOf(start, end, axis)
		for sample := range count / 2 {
			at, share := first+width*(float64(bin)+float64(2*sample+1)/float64(count)), 2/float64(count)
			if !(at >= -1 && at <= float64(length)) || ratio <= 0 && width <= 0 {
				at, share = 0, 0
			} else if p.isMax {
				share = 1
			}
			low, part := math.Modf(min(max(at, 0), float64(length-1)))
			list = append(list, term{int(low), share * (1 - part)}, term{min(int(low)+1, length-1), share * part})
		}
		return list
	}
	return func(c *graph.Call) {
		boxes, images := readBoxes(c, 4), c.Ints(2)
		c.Need(len(images) == len(boxes), "it has %d regions and %d batch indices", len(boxes), len(images))
		p.run(c, boxes, images)
	}
}

func buildMaxRoiPool(n *graph.Node) graph.Kernel {
	p, scale := regionPooling{bins: readBins(n, n.Ints("pooled_shape")...), isMax: true}, n.Float("spatial_scale", 1)
	binsOf := func(start, end float64, axis int) (first float64, width float32) {
		first = math.Round(float64(float32(start * scale)))
		return first, float32(max(math.Round(float64(float32(end*scale)))-first+1, 1)) / float32(p.bins[axis])
	}
	p.count = func(start, end float64, axis, length int) float64 {
		_, width := binsOf(start, end, axis)
		return min(math.Ceil(float64(width))+2, float64(length))
	}
	// A bin repeats its last element to fill the list, and an empty one gives 0.
	p.terms = func(list []term, start, end float64, axis, length, bin, count int) []term {
		first, width := binsOf(start, end, axis)
		from := max(first+math.Floor(float64(float32(bin)*width)), 0)
		to := min(first+math.Ceil(float64(float32(bin+1)*width)), float64(length))
		for i := range count {
			if from < to {
				list = append(list, term{int(min(from+float64(i), to-1)), 1})
			} else {
				list = append(list, term{})
			}
		}
		return list
	}
	return func(c *graph.Call) {
		boxes := readBoxes(c, 5)
		images := make([]int, len(boxes))
		for i, row := range boxes {
			images[i], boxes[i] = int(min(max(row[0], -1), math.MaxInt32)), row[1:]
		}
		p.run(c, boxes, images)
	}
}

// A box has its least corner first.
type box struct{ y0, x0, y1, x1 float32 }

func (b box) area() float32 { return float32((b.y1 - b.y0) * (b.x1 - b.x0)) }

// overlaps reports whether the intersection of two boxes, over their union, is above a limit.
func (b box) overlaps(other box, limit float32) bool {
	if other.y0 >= b.y1 || b.y0 >= other.y1 || other.x0 >= b.x1 || b.x0 >= other.x1 {
		return false
	}
	shared := box{max(b.y0, other.y0), max(b.x0, other.x0), min(b.y1, other.y1), min(b.x1, other.x1)}.area()
	return shared > 0 && shared/(b.area()+other.area()-shared) > limit
}

func buildNonMaxSuppression(n *graph.Node) graph.Kernel {
	centred := n.Flag("center_point_box", false)
	boxOf := func(v []float32) box {
		if centred {
			return box{v[1] - v[3]/2, v[0] - v[2]/2, v[1] + v[3]/2, v[0] + v[2]/2}
		}
		return box{min(v[0], v[2]), min(v[1], v[3]), max(v[0], v[2]), max(v[1], v[3])}
	}
	return func(c *graph.Call) {
		shape, most, limit, least := c.Shape(1), 0, float32(0), float32(math.Inf(-1))
		c.Need(len(shape) == 3 && slices.Equal(c.Shape(0), []int{shape[0], shape[2], 4}), "its boxes are %v, and its scores %v", c.In[0], c.In[1])
		if c.Has(2) {
			most = c.Int(2)
		}
		if c.Has(3) {
			limit = float32(c.Float(3))
		}
		if c.Has(4) {
			least = float32(c.Float(4))
		}
		corners, scores := graph.Read[float32](c, c.Cast(c.Tensor(0), ebb.Float32)), graph.Read[float32](c, c.Cast(c.Tensor(1), ebb.Float32))
		var selected []int64
		var order []int
		var kept []box
		for line, count := 0, shape[2]; line*count < len(scores); line++ {
			image, own := line/shape[1], scores[line*count:][:count]
			order, kept = order[:0], kept[:0]
			for i, score := range own {
				if score > least || !c.Has(4) {
					order = append(order, i)
				}
			}
			slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(own[b], own[a]), a-b) })
			for tried := 0; tried < len(order) && len(kept) < most; tried++ {
				if tried%256 == 0 {
					c.Check(c.Err())
				}
				b := boxOf(corners[4*(image*count+order[tried]):])
				if !slices.ContainsFunc(kept, func(other box) bool { return b.overlaps(other, limit) }) {
					kept, selected = append(kept, b), append(selected, int64(image), int64(line%shape[1]), int64(order[tried]))
				}
			}
		}
		c.Set(0, ebb.FromSlice(c.Scope, selected, len(selected)/3, 3))
	}
}
