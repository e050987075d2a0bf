package picture

import (
	"image"
	"image/color"
)

// A turn leads from a point of the upright image to the stored one: first swap its
// coordinates, and then count either from the far side.
type turn struct{ swap, flipX, flipY bool }

var turns = map[int]turn{
	2: {flipX: true},
	3: {flipX: true, flipY: true},
	4: {flipY: true},
	5: {swap: true},
	6: {swap: true, flipY: true},
	7: {swap: true, flipX: true, flipY: true},
	8: {swap: true, flipX: true},
}

// A turned image shows another upright, without a copy.
type turned struct {
	image.RGBA64Image
	turn
	size image.Point // as stored, from the origin
}

func orient(img image.Image, orientation int) image.Image {
	t, needed := turns[orientation]
	// Every decoder's images have the faster interface.
	if stored, ok := img.(image.RGBA64Image); ok && needed {
		return &turned{stored, t, img.Bounds().Size()}
	}
	return img
}

func (t *turned) Bounds() image.Rectangle {
	if t.swap {
		return image.Rect(0, 0, t.size.Y, t.size.X)
	}
	return image.Rectangle{Max: t.size}
}

func (t *turned) stored(x, y int) (int, int) {
	if t.swap {
		x, y = y, x
	}
	if t.flipX {
		x = t.size.X - 1 - x
	}
	if t.flipY {
		y = t.size.Y - 1 - y
	}
	return x, y
}

func (t *turned) At(x, y int) color.Color        { return t.RGBA64Image.At(t.stored(x, y)) }
func (t *turned) RGBA64At(x, y int) color.RGBA64 { return t.RGBA64Image.RGBA64At(t.stored(x, y)) }
