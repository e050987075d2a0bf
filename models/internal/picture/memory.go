package picture

import (
	"bytes"
	"cmp"
	"image"
	"image/color"
	"io"
)

// Memory returns a bound on what Decode allocates for a file, and Resize for the image at the sizes
// that published models take.
func Memory(data []byte) (int64, error) {
	f, err := formatOf(data[:min(len(data), headBytes)])
	if err != nil {
		return 0, err
	}
	config, perPixel, err := f.costSafely(data)
	if err != nil {
		// Decoding stops at the same header, and knows more of the reasons.
		_, cause := Decode(bytes.NewReader(data))
		return 0, cmp.Or(cause, err)
	}
	const (
		block    = 32      // JPEG and WebP round each side up
		fixed    = 6 << 20 // the decoders' tables, and a result of 518 by 518
		perSide  = 64      // the weights of resizing, and rows of the image
		fileCopy = 4       // reading grows a buffer, and a JPEG that needs mending is copied
	)
	width, height := int64(config.Width+block), int64(config.Height+block)
	return width*height*perPixel + (width+height)*perSide + fileCopy*int64(len(data)) + fixed, nil
}

// A cost returns a file's header, and the most bytes that decoding takes for each pixel.
type cost func(data []byte) (config image.Config, perPixel int64, err error)

func (f *format) costSafely(data []byte) (config image.Config, perPixel int64, err error) {
	defer contain(&err)
	if config, perPixel, err = f.cost(data); err == nil {
		err = checkSize(config)
	}
	return config, perPixel, err
}

// copies is the cost of a decoder that holds up to n times the pixels of its result. It uses the
// first of the functions that can read the header.
func copies(n int64, readers ...func(io.Reader) (image.Config, error)) cost {
	return func(data []byte) (config image.Config, _ int64, err error) {
		for _, read := range readers {
			if config, err = read(bytes.NewReader(data)); err == nil {
				break
			}
		}
		switch config.ColorModel {
		case color.RGBA64Model, color.NRGBA64Model, color.Gray16Model: // grey with a transparent value becomes colour
			return config, 8 * n, err
		}
		return config, 4 * n, err
	}
}
