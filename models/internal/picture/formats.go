package picture

import (
	"bytes"
	"errors"
	"image"
	"image/color"
	"image/draw"
	"image/gif"
	"image/png"
	"io"
	"slices"

	"github.com/jsummers/gobmp"
	"golang.org/x/image/bmp"
	"golang.org/x/image/webp"
)

// A format is a kind of image file. One with no decode is only named when it is refused.
type format struct {
	name     string
	starts   []string // how its files begin, where ? is any byte
	decode   func(data []byte) (image.Image, error)
	metadata func(data []byte) metadata
	cost     cost
}

var formats = []format{
	{"JPEG", []string{"\xff\xd8"}, decodeJPEG, jpegMetadata, jpegCost},
	{"PNG", []string{"\x89PNG\r\n\x1a\n"}, decoder{png.DecodeConfig, png.Decode}.decode, pngMetadata, copies(2, png.DecodeConfig)},
	{"WebP", []string{"RIFF????WEBP"}, decodeWebP, webpMetadata, copies(3, webp.DecodeConfig)},
	{"GIF", []string{"GIF8?a"}, decodeGIF, nil, copies(2, gif.DecodeConfig)},
	{"BMP", []string{"BM?????????????\x00\x00\x00"}, decodeBMP, nil, copies(1, bmp.DecodeConfig, gobmp.DecodeConfig)},
	{"TIFF", []string{"II*\x00", "MM\x00*"}, decodeTIFF, func(data []byte) metadata { return metadata{exif: data} }, tiffCost},

	{name: "AVIF", starts: []string{"????ftypavi"}},
	{name: "HEIC", starts: []string{"????ftyphe", "????ftypmif1", "????ftypmsf1"}},
	{name: "JPEG XL", starts: []string{"\xff\x0a", "????JXL "}},
	{name: "JPEG 2000", starts: []string{"\xff\x4f\xff\x51", "????jP  "}},
	{name: "BigTIFF", starts: []string{"II+\x00", "MM\x00+"}},
	{name: "Photoshop", starts: []string{"8BPS"}},
	{name: "PDF", starts: []string{"%PDF-"}},
}

func (f *format) matches(head []byte) bool {
	return slices.ContainsFunc(f.starts, func(start string) bool {
		return len(head) >= len(start) &&
			slices.EqualFunc([]byte(start), head[:len(start)], func(want, got byte) bool { return want == '?' || want == got })
	})
}

func decodeWebP(data []byte) (image.Image, error) {
	// This is a flag of the extended header, which is always the first chunk.
	if len(data) > 20 && string(data[12:16]) == "VP8X" && data[20]&2 != 0 {
		return nil, unsupported("it is animated")
	}
	img, err := decoder{webp.DecodeConfig, webp.Decode}.decode(data)
	return trueColours(img, "webp"), err
}

// decodeGIF returns the first frame, which may cover only part of the image.
func decodeGIF(data []byte) (image.Image, error) {
	frame, err := decoder{gif.DecodeConfig, gif.Decode}.decode(data)
	if err != nil {
		return nil, err
	}
	config, err := gif.DecodeConfig(bytes.NewReader(data))
	whole := image.Rect(0, 0, config.Width, config.Height)
	if err != nil || frame.Bounds() == whole {
		return frame, err
	}
	canvas := image.NewRGBA(whole)
	draw.Draw(canvas, frame.Bounds(), frame, frame.Bounds().Min, draw.Src)
	return canvas, nil
}

func decodeBMP(data []byte) (image.Image, error) {
	img, err := decoder{bmp.DecodeConfig, bmp.Decode}.decode(data)
	if errors.Is(err, bmp.ErrUnsupported) {
		// This one adds run-length coding, 16-bit colour, colour masks and OS/2's headers.
		img, err = decoder{gobmp.DecodeConfig, decodeWholeBMP}.decode(data)
	}
	if feature, ok := errors.AsType[gobmp.UnsupportedError](err); ok {
		return nil, unsupportedFeature(feature)
	}
	switch img := img.(type) {
	case *image.Paletted:
		// Reading an index beyond the palette would panic. Viewers show it as black.
		img.Palette = append(img.Palette, slices.Repeat([]color.Color{color.Black}, max(256-len(img.Palette), 0))...)
	case *image.NRGBA:
		ignoreUnusedAlpha(img.Pix)
	}
	return img, err
}

// decodeWholeBMP keeps the decoder from taking the end of a cut file for that of its runs.
func decodeWholeBMP(r io.Reader) (image.Image, error) {
	return gobmp.Decode(io.MultiReader(r, cutShort{}))
}

type cutShort struct{}

func (cutShort) Read([]byte) (int, error) { return 0, errCutShort }

// ignoreUnusedAlpha makes an image opaque if every pixel's fourth byte is 0, which is how
// many programs pad a BMP.
func ignoreUnusedAlpha(pixels []uint8) {
	for i := 3; i < len(pixels); i += 4 {
		if pixels[i] != 0 {
			return
		}
	}
	for i := 3; i < len(pixels); i += 4 {
		pixels[i] = 0xff
	}
}
