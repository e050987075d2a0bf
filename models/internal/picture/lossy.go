package picture

import (
	"image"
	"image/color"
)

// A lossy image gives the planes of a JPEG or lossy WebP file the colours that libjpeg
// and libwebp do. Package image does not: it repeats colour samples where they
// interpolate, which is enough to reorder a model's classes, and it reads WebP's
// samples in JPEG's wider range, which washes them out.
type lossy struct {
	planes *image.YCbCr
	alpha  *image.NYCbCrA // or nil
	halved image.Point    // 1 for each axis on which colour has half the samples
	webp   bool
}

var halvings = map[image.YCbCrSubsampleRatio]image.Point{
	image.YCbCrSubsampleRatio444: {0, 0},
	image.YCbCrSubsampleRatio420: {1, 1},
	image.YCbCrSubsampleRatio422: {1, 0},
	image.YCbCrSubsampleRatio440: {0, 1},
}

// trueColours wraps what a decoder returned, if it needs that.
func trueColours(img image.Image, format string) image.Image {
	l := lossy{webp: format == "webp"}
	switch img := img.(type) {
	case *image.YCbCr:
		l.planes = img
	case *image.NYCbCrA:
		l.planes, l.alpha = &img.YCbCr, img
	default:
		return img
	}
	var interpolated bool
	if l.halved, interpolated = halvings[l.planes.SubsampleRatio]; !interpolated {
		return img
	}
	return &l
}

func (l *lossy) ColorModel() color.Model { return color.RGBA64Model }
func (l *lossy) Bounds() image.Rectangle { return l.planes.Rect }
func (l *lossy) At(x, y int) color.Color { return l.RGBA64At(x, y) }

func (l *lossy) RGBA64At(x, y int) color.RGBA64 {
	p := l.planes
	if !image.Pt(x, y).In(p.Rect) {
		return color.RGBA64{}
	}
	nearX, farX := neighbours(x, p.Rect.Max.X, l.halved.X)
	nearY, farY := neighbours(y, p.Rect.Max.Y, l.halved.Y)
	near, far, half := nearY*p.CStride, farY*p.CStride, 8
	if !l.webp {
		half -= x & 1 // libjpeg rounds halves up and down in turn
	}
	blend := func(c []uint8) int {
		return (9*int(c[near+nearX]) + 3*int(c[near+farX]) + 3*int(c[far+nearX]) + int(c[far+farX]) + half) >> 4
	}
	luma, cb, cr := int(p.Y[y*p.YStride+x]), blend(p.Cb), blend(p.Cr)

	var r, g, b int
	if l.webp {
		r, g, b = fromVideoRange(luma, cb, cr)
	} else {
		r, g, b = fromFullRange(luma, cb-128, cr-128)
	}
	alpha := 0xff
	if l.alpha != nil {
		alpha = int(l.alpha.A[y*l.alpha.AStride+x])
	}
	premultiply := func(v int) uint16 { return uint16(min(max(v, 0), 0xff) * 0x101 * alpha / 0xff) }
	return color.RGBA64{premultiply(r), premultiply(g), premultiply(b), uint16(alpha * 0x101)}
}

// line is RGBA64At for an image with no alpha, along a row or a column. It fills dst with 8-bit
// pixels from at on, each a step from the last.
func (l *lossy) line(dst []uint8, at, step image.Point) {
	p := l.planes
	// i moves along the line, and the two rows or columns of colour beside it stay the same.
	i, length, halved, stride := at.X, p.Rect.Max.X, l.halved.X, 1
	near, far := neighbours(at.Y, p.Rect.Max.Y, l.halved.Y)
	if near, far = near*p.CStride, far*p.CStride; step.X == 0 {
		i, length, halved, stride = at.Y, p.Rect.Max.Y, l.halved.Y, p.CStride
		near, far = neighbours(at.X, p.Rect.Max.X, l.halved.X)
	}
	lumas, blues, reds, webp := p.Y, p.Cb, p.Cr, l.webp
	offset, lumaStep := at.Y*p.YStride+at.X, step.Y*p.YStride+step.X
	for x := at.X; len(dst) >= 4; dst, i, x, offset = dst[4:], i+step.X+step.Y, x+step.X, offset+lumaStep {
		a, b := neighbours(i, length, halved&1)
		a, b = a*stride, b*stride
		cb := 9*int(blues[near+a]) + 3*(int(blues[near+b])+int(blues[far+a])) + int(blues[far+b]) + 8
		cr := 9*int(reds[near+a]) + 3*(int(reds[near+b])+int(reds[far+a])) + int(reds[far+b]) + 8
		var red, green, blue int
		if webp {
			red, green, blue = fromVideoRange(int(lumas[offset]), cb>>4, cr>>4)
		} else {
			red, green, blue = fromFullRange(int(lumas[offset]), (cb-x&1)>>4-128, (cr-x&1)>>4-128)
		}
		dst[0], dst[1], dst[2], dst[3] = clamp(red), clamp(green), clamp(blue), 0xff
	}
}

func clamp(v int) uint8 { return uint8(min(max(v, 0), 0xff)) }

// neighbours returns the two colour samples that are closest to pixel i of length.
func neighbours(i, length, halved int) (near, far int) {
	near = i >> halved
	return near, min(max(near+(i&1*2-1)*halved, 0), (length-1)>>halved)
}

// These two are the BT.601 matrix, in the fixed point of libjpeg and of libwebp.

func fromFullRange(y, cb, cr int) (r, g, b int) {
	y = y<<16 + 1<<15
	return (y + 91881*cr) >> 16, (y - 22554*cb - 46802*cr) >> 16, (y + 116130*cb) >> 16
}

func fromVideoRange(y, cb, cr int) (r, g, b int) {
	y = 19077 * y >> 8
	return (y + 26149*cr>>8 - 14234) >> 6, (y - 6419*cb>>8 - 13320*cr>>8 + 8708) >> 6, (y + 33050*cb>>8 - 17685) >> 6
}
