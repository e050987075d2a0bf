package picture

import (
	"context"
	"image"
	"image/draw"
	"math"

	xdraw "golang.org/x/image/draw"
)

// fractionBits is the precision of Pillow's weights. With it, and with rounding to
// 8 bits after each axis, results are Pillow's to the last bit.
const (
	fractionBits = 22
	half         = 1 << (fractionBits - 1)
)

// A blend makes one pixel from a run of the source's, along one axis.
type blend struct {
	first   int
	weights []int32
}

func (b blend) end() int { return b.first + len(b.weights) }

// blends returns those for pixels [from, to) of an axis that is resized from length
// to resized. When it shrinks, the filter widens, so nothing aliases.
func blends(filter *xdraw.Kernel, length, resized, from, to int) []blend {
	scale := float64(length) / float64(resized)
	width := max(scale, 1)
	list := make([]blend, 0, to-from)
	for i := from; i < to; i++ {
		centre := (float64(i) + 0.5) * scale
		first := max(int(centre-filter.Support*width+0.5), 0)
		exact := make([]float64, min(int(centre+filter.Support*width+0.5), length)-first)
		total := 0.0
		for j := range exact {
			if distance := math.Abs(float64(first+j)+0.5-centre) / width; distance < filter.Support {
				exact[j] = filter.At(distance)
			}
			total += exact[j]
		}
		weights := make([]int32, len(exact))
		for j, w := range exact {
			weights[j] = int32(math.Round(w / total * (1 << fractionBits)))
		}
		list = append(list, blend{first, weights})
	}
	return list
}

func round(sum int32) uint8 { return clamp(int((sum + half) >> fractionBits)) }

// Resize scales img, which is not empty, to size, and returns the red, green and
// blue of each pixel of crop, which lies within that. What is transparent shows white.
//
// It computes the crop alone, from one row of img at a time, so a thin image costs
// no more than a square one.
func Resize(ctx context.Context, img image.Image, size image.Point, crop image.Rectangle, filter *xdraw.Kernel) ([]uint8, error) {
	bounds := img.Bounds()
	across := blends(filter, bounds.Dx(), size.X, crop.Min.X, crop.Max.X)
	down := blends(filter, bounds.Dy(), size.Y, crop.Min.Y, crop.Max.Y)
	source := image.NewRGBA(image.Rect(across[0].first, 0, across[len(across)-1].end(), 1))
	stride := 3 * crop.Dx()
	pixels, line := make([]uint8, stride*crop.Dy()), make([]uint8, stride)

	// Pillow 13 resizes the height first if that loses over twice as many pixels as the width does.
	// The order changes how pixels are rounded.
	lost := bounds.Size().Sub(size)
	heightFirst := lost.Y > max(0, 2*lost.X)
	if heightFirst {
		line = source.Pix
	}
	// The rows that are being summed take turns in a ring.
	ring := mostAtOnce(down)
	sums := make([]int32, ring*len(line))
	sumsOf := func(i int) []int32 { return sums[i%ring*len(line):][:len(line)] }

	for y, next := down[0].first, 0; next < len(down); y++ {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if readRow(source, img, bounds.Min.Add(image.Pt(source.Rect.Min.X, y))); !heightFirst {
			resizeRow(line, source, across)
		}
		for i := next; i < len(down) && down[i].first <= y; i++ {
			row, weight := sumsOf(i), down[i].weights[y-down[i].first]
			for j, v := range line {
				row[j] += int32(v) * weight
			}
		}
		for ; next < len(down) && down[next].end() == y+1; next++ {
			for j, sum := range sumsOf(next) {
				line[j] = round(sum)
			}
			if clear(sumsOf(next)); heightFirst {
				resizeRow(pixels[next*stride:], source, across)
			} else {
				copy(pixels[next*stride:], line)
			}
		}
	}
	return pixels, nil
}

// mostAtOnce returns the greatest number of blends that share a pixel of the source.
func mostAtOnce(list []blend) (most int) {
	oldest := 0
	for i, b := range list {
		for list[oldest].end() <= b.first {
			oldest++
		}
		most = max(most, i+1-oldest)
	}
	return most
}

// readRow fills row with the pixels of img from a point on, laid over white.
func readRow(row *image.RGBA, img image.Image, from image.Point) {
	// A camera's photograph takes longer than the model if it is read a pixel at a time.
	stored, at, next := img, from, from.Add(image.Pt(1, 0))
	if t, ok := img.(*turned); ok {
		stored, at, next = t.RGBA64Image, image.Pt(t.stored(at.X, at.Y)), image.Pt(t.stored(next.X, next.Y))
	}
	if l, ok := stored.(*lossy); ok && l.alpha == nil {
		l.line(row.Pix, at, next.Sub(at))
		return
	}
	draw.Draw(row, row.Rect, img, from, draw.Src)
	for p := row.Pix; len(p) >= 4; p = p[4:] {
		// Colours are premultiplied, so adding what alpha lacks lays them over white.
		if white := 0xff - int(p[3]); white != 0 {
			p[0], p[1], p[2] = clamp(int(p[0])+white), clamp(int(p[1])+white), clamp(int(p[2])+white)
		}
	}
}

func resizeRow(line []uint8, source *image.RGBA, across []blend) {
	for i, b := range across {
		var red, green, blue int32
		pixels := source.Pix[source.PixOffset(b.first, 0):]
		for j, weight := range b.weights {
			p := pixels[4*j : 4*j+3 : 4*j+3]
			red += int32(p[0]) * weight
			green += int32(p[1]) * weight
			blue += int32(p[2]) * weight
		}
		line[3*i], line[3*i+1], line[3*i+2] = round(red), round(green), round(blue)
	}
}
