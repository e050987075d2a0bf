// Package picture reads image files as a viewer shows them, and resizes images as
// Pillow does, which is what vision models were trained on.
package picture

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"image"
	"io"
	"strings"

	"github.com/ebbml/ebb/internal/files/jsonfile"
)

// MaxSide is the most pixels along a side of an image.
const MaxSide = 1 << 18

// Limits, above what cameras make.
const (
	maxPixels = 210_000_000
	maxBytes  = 1 << 30
)

// headBytes is enough to tell any format.
const headBytes = 64

var errCutShort = errors.New("cut short")

// Decode reads a JPEG, PNG, WebP, GIF, BMP or TIFF image, and turns it upright as its
// metadata asks. It refuses absurd dimensions before it decodes any pixel.
func Decode(r io.Reader) (image.Image, error) {
	buffered := bufio.NewReader(io.LimitReader(r, maxBytes+1))
	head, err := buffered.Peek(headBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	f, err := formatOf(head)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(buffered)
	if err != nil {
		return nil, err
	}
	if len(data) > maxBytes {
		return nil, fmt.Errorf("the file is larger than the limit of %d bytes", maxBytes)
	}
	img, err := f.decodeSafely(data)
	switch {
	case errors.Is(err, errCutShort) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return nil, fmt.Errorf("the %s file is cut short", strings.ToLower(f.name))
	case err != nil:
		return nil, fmt.Errorf("the %s file cannot be decoded: %w", strings.ToLower(f.name), err)
	case f.metadata != nil:
		return orient(img, f.metadata(data).orientation()), nil
	}
	return img, nil
}

// formatOf returns the format of a file that starts with head, if it can be decoded.
func formatOf(head []byte) (*format, error) {
	for i := range formats {
		switch f := &formats[i]; {
		case !f.matches(head):
		case f.decode == nil:
			return nil, unsupported("a file in the %s format", f.name)
		default:
			return f, nil
		}
	}
	switch {
	case len(head) == 0:
		return nil, errors.New("the file is empty")
	case jsonfile.IsLFSPointer(head):
		return nil, errors.New(`a Git LFS pointer, not the image itself: run "git lfs pull" in its folder`)
	}
	return nil, errors.New("not a JPEG, PNG, WebP, GIF, BMP or TIFF image")
}

// decodeSafely keeps a damaged file that trips a decoder from ending the process.
func (f *format) decodeSafely(data []byte) (img image.Image, err error) {
	defer contain(&err)
	return f.decode(data)
}

func contain(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("it is damaged: %v", cause)
	}
}

func unsupported(format string, args ...any) error {
	return fmt.Errorf("%s: %w; save it as a PNG or an ordinary JPEG", fmt.Sprintf(format, args...), errors.ErrUnsupported)
}

// unsupportedFeature passes on a decoder's own name for what it lacks.
func unsupportedFeature[T ~string](feature T) error {
	return unsupported("it has a feature that the decoder lacks (%s)", string(feature))
}

// A decoder is the pair of functions that every image package has.
type decoder struct {
	config func(io.Reader) (image.Config, error)
	pixels func(io.Reader) (image.Image, error)
}

// decode checks the size in the header before it lets the decoder allocate.
func (d decoder) decode(data []byte) (image.Image, error) {
	config, err := d.config(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if err := checkSize(config); err != nil {
		return nil, err
	}
	return d.pixels(bytes.NewReader(data))
}

func checkSize(config image.Config) error {
	if w, h := config.Width, config.Height; min(w, h) < 1 || max(w, h) > MaxSide || int64(w)*int64(h) > maxPixels {
		return fmt.Errorf("the image claims to be %d by %d, and must have from 1 to %d pixels, with at most %d on a side",
			w, h, maxPixels, MaxSide)
	}
	return nil
}
