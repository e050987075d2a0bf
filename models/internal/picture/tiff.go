package picture

import (
	"errors"
	"image"
	"image/jpeg"

	"github.com/hhrutter/tiff"
)

// Values of PhotometricInterpretation.
const (
	tiffBlackIsZero = 1
	tiffRGB         = 2
	tiffCMYK        = 5
	tiffYCbCr       = 6
)

// tiffChannels holds the most samples of a pixel that the decoder reads, where that is not 1.
var tiffChannels = map[int]int{tiffRGB: 4, tiffCMYK: 4, tiffYCbCr: 3}

// tiffCost is the format's cost. The decoder holds a strip or tile, which may be larger than the
// image, in a buffer that grows.
func tiffCost(data []byte) (image.Config, int64, error) {
	config, perPixel, err := copies(6, tiff.DecodeConfig)(data)
	const largestOverhang = 1024 // the decoder refuses larger tiles on a small image
	tags, _ := readTIFFTags(data)
	config.Width = max(config.Width, min(tags["TileWidth"], largestOverhang))
	config.Height = max(config.Height, min(tags["TileLength"], largestOverhang))
	return config, perPixel, err
}

// decodeTIFF returns the first page. The decoder ignores some tags that change the
// picture, so each of those is honoured or refused here.
func decodeTIFF(data []byte) (image.Image, error) {
	tags, _ := readTIFFTags(data)
	colours, samples := tags["PhotometricInterpretation"], tags["SamplesPerPixel"]
	isFax := tags["Compression"] >= 2 && tags["Compression"] <= 4
	switch {
	case tags["PlanarConfiguration"] == 2 && samples > 1:
		return nil, unsupported("its colours lie in separate planes")
	case tags["FillOrder"] == 2 && !isFax:
		return nil, unsupported("its bits are in reverse order")
	case colours <= tiffYCbCr && samples > max(tiffChannels[colours], 1):
		return nil, unsupported("it has extra channels beside its colours, %d in all", samples)
	}
	img, err := decoder{tiff.DecodeConfig, tiff.Decode}.decode(data)
	if feature, ok := errors.AsType[tiff.UnsupportedError](err); ok {
		return nil, unsupportedFeature(feature)
	} else if feature, ok := errors.AsType[jpeg.UnsupportedError](err); ok {
		return nil, unsupportedFeature(feature)
	}
	// An extra sample of the kind 0 is not transparency.
	extra, hasExtra := tags["ExtraSamples"]
	padded := hasExtra && extra == 0
	switch img := img.(type) {
	case *image.Gray:
		// The decoder shows a fax's runs of 0 as white, whatever the file says.
		for i := 0; isFax && colours == tiffBlackIsZero && i < len(img.Pix); i++ {
			img.Pix[i] = ^img.Pix[i]
		}
	case *image.RGBA:
		for i := 3; padded && i < len(img.Pix); i += 4 {
			img.Pix[i] = 0xff
		}
	case *image.RGBA64:
		for i := 6; padded && i < len(img.Pix); i += 8 {
			img.Pix[i], img.Pix[i+1] = 0xff, 0xff
		}
	}
	return img, err
}
