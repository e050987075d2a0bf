package picture

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"iter"
	"slices"
	"sync"

	mixedjpeg "github.com/kovidgoyal/imaging/jpeg"
)

// Markers, from table B.1 of ITU-T T.81.
const (
	markerBaseline    = 0xc0
	markerProgressive = 0xc2
	markerHuffman     = 0xc4
	markerEnd         = 0xd9
	markerScan        = 0xda
	markerRestarts    = 0xdd
	markerApp1        = 0xe1
)

// maxScans bounds the passes over a progressive image, each of which may take few bytes
// and much time. Encoders write about 10.
const maxScans = 500

// jpegSegments yields each marker up to the end of the image, with its contents.
func jpegSegments(data []byte) iter.Seq2[byte, []byte] {
	return func(yield func(byte, []byte) bool) {
		for rest := data; ; {
			if _, rest, _ = bytes.Cut(rest, []byte{0xff}); len(rest) == 0 {
				return
			}
			marker := rest[0]
			switch {
			case marker == markerEnd:
				yield(marker, nil)
				return
			case marker < 0xc0 || marker == 0xff || marker >= 0xd0 && marker < markerEnd:
				continue // Coded data, padding, restarts and the start have no length.
			case len(rest) < 3:
				return
			}
			end := 1 + max(int(binary.BigEndian.Uint16(rest[1:])), 2)
			if end > len(rest) || !yield(marker, rest[3:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}

// standardTables is the segment with the Huffman tables of annex K, which Go's encoder writes.
var standardTables = sync.OnceValue(func() []byte {
	var file bytes.Buffer
	_ = jpeg.Encode(&file, image.NewRGBA(image.Rect(0, 0, 1, 1)), nil) // A buffer takes any write.
	for marker, tables := range jpegSegments(file.Bytes()) {
		if marker == markerHuffman {
			return append(binary.BigEndian.AppendUint16([]byte{0xff, marker}, uint16(2+len(tables))), tables...)
		}
	}
	return nil
})

// A jpegOutline is what a file's segments say of it.
type jpegOutline struct {
	process  byte   // the marker of its frame
	sampling []byte // for each component, the factors across and down in 4 bits each
	scans    int
	// missing counts the coefficients, over all components, whose last bit no scan has.
	missing                       int
	hasTables, hasRestarts, ended bool
}

func outlineOf(data []byte) (o jpegOutline) {
	for marker, body := range jpegSegments(data) {
		switch {
		case marker == markerHuffman:
			o.hasTables = o.hasTables || o.scans == 0
		case marker < 0xd0 && marker&3 != 0 || marker == markerBaseline:
			o.process, o.sampling = marker, nil
			for i := 7; i < len(body); i += 3 {
				o.sampling = append(o.sampling, body[i])
			}
			o.missing = 64 * len(o.sampling)
		case marker == markerScan && len(body) > 3:
			o.scans++
			first, last, lowBit := int(body[len(body)-3]), int(body[len(body)-2]), body[len(body)-1]&0xf
			if o.process != markerProgressive {
				o.missing -= 64 * int(body[0])
			} else if lowBit == 0 {
				o.missing -= (last - first + 1) * int(body[0])
			}
		case marker == markerRestarts:
			o.hasRestarts = true
		case marker == markerEnd:
			o.ended = true
		}
	}
	return o
}

func (o jpegOutline) check(data []byte) error {
	switch {
	case o.process > 0xc8:
		return unsupported("it uses arithmetic coding")
	case o.process > markerProgressive:
		return unsupported("it is lossless or hierarchical")
	case o.scans > maxScans:
		return fmt.Errorf("it has %d scans, and the limit is %d", o.scans, maxScans)
	// A download that stopped may lack whole scans, or end in the zeros that held its place.
	case !o.ended && (o.scans == 0 || o.missing > 0 || bytes.HasSuffix(data, make([]byte, 32))):
		return errCutShort
	}
	return nil
}

// jpegCost is the format's cost.
func jpegCost(data []byte) (image.Config, int64, error) {
	config, _, err := copies(1, jpeg.DecodeConfig, mixedjpeg.DecodeConfig)(data)
	o := outlineOf(data)
	perPixel := int64(len(o.sampling)) // a plane for each component
	if o.process == markerProgressive {
		perPixel *= 5 // and its coefficients, in 32 bits
	}
	if config.ColorModel != color.YCbCrModel && config.ColorModel != color.GrayModel {
		perPixel += 8 // RGB and CMYK are converted, and at worst twice
	}
	return config, perPixel, cmp.Or(err, o.check(data))
}

func decodeJPEG(data []byte) (image.Image, error) {
	o := outlineOf(data)
	if err := o.check(data); err != nil {
		return nil, err
	}
	// Webcams leave out the standard tables, and some programs the last marker.
	if !o.hasTables {
		data = slices.Concat(data[:2], standardTables(), data[2:])
	}
	if !o.ended {
		data = append(data, 0xff, markerEnd)
	}
	img, err := decoder{jpeg.DecodeConfig, jpeg.Decode}.decode(data)
	if errors.Is(err, jpeg.UnsupportedError("luma/chroma subsampling ratio")) {
		return o.decodeMixed(data)
	}
	feature, isFeature := errors.AsType[jpeg.UnsupportedError](err)
	switch isCoding := errors.As(err, new(jpeg.FormatError)); {
	case isFeature:
		return nil, unsupportedFeature(feature)
	case isCoding && !o.ended:
		return nil, errCutShort
	// The decoder miscounts the blocks between restarts in such a file.
	case isCoding && o.scans > 1 && o.hasRestarts && len(o.sampling) > 1 && o.sampling[0] != 0x11:
		return nil, unsupported("it is progressive or has several scans, with both restart markers and subsampled colour")
	}
	return trueColours(img, "jpeg"), err
}

// decodeMixed reads a file whose components are sampled in a way that package jpeg refuses.
// The decoder for those needs the first component to be the finest, and in an RGB file the
// second to be as wide.
func (o jpegOutline) decodeMixed(data []byte) (image.Image, error) {
	var factors []string
	firstIsFinest := true
	for _, both := range o.sampling {
		factors = append(factors, fmt.Sprintf("%dx%d", both>>4, both&0xf))
		firstIsFinest = firstIsFinest && both>>4 <= o.sampling[0]>>4 && both&0xf <= o.sampling[0]&0xf
	}
	refusal := unsupported("its sampling factors are %v", factors)
	if !firstIsFinest {
		return nil, refusal
	}
	img, err := decoder{mixedjpeg.DecodeConfig, mixedjpeg.Decode}.decode(data)
	switch _, isYCbCr := img.(*image.YCbCr); {
	case errors.As(err, new(mixedjpeg.UnsupportedError)):
		return nil, refusal
	case err != nil || isYCbCr:
		return img, err
	case o.sampling[0]>>4 != o.sampling[1]>>4:
		return nil, refusal
	}
	// Its type for RGB lacks the interface that turning needs.
	usual := image.NewRGBA(img.Bounds())
	draw.Draw(usual, usual.Rect, img, image.Point{}, draw.Src)
	return usual, nil
}
