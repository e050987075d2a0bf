// Package imagefile reads image files for the models that classify and embed images.
package imagefile

import (
	"image"
	"io"

	"github.com/ebbml/ebb/models/internal/picture"
)

// Decode reads a JPEG, PNG, WebP, GIF, BMP or TIFF image as a viewer shows it.
// Unlike [image.Decode], it follows the orientation in the metadata, gives lossy WebP
// its true colours, and refuses more than 210 million pixels before it decodes any.
func Decode(r io.Reader) (image.Image, error) { return picture.Decode(r) }

// Memory returns how many bytes of Go's heap to set aside for decoding a file and resizing it for
// a model. It decodes no pixel. A small file can hold a huge image, so ask before you decode one
// that a stranger sent.
func Memory(data []byte) (int64, error) { return picture.Memory(data) }
