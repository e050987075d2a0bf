package picture

import (
	"bytes"
	"image"
	"image/color/palette"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"runtime"
	"testing"

	"github.com/hhrutter/tiff"
	"golang.org/x/image/bmp"
	"golang.org/x/image/draw"
)

func TestMemoryBoundsWhatIsAllocated(t *testing.T) {
	files := map[string][]byte{}
	for _, c := range savedCases(t) {
		if c.Refusal == "" {
			files[c.File] = c.data
		}
	}
	// These are large enough for the pixels to outweigh the rest, and most compress to almost nothing.
	large := image.Rect(0, 0, 1500, 1500)
	for name, encode := range map[string]func(io.Writer) error{
		"JPEG":       func(w io.Writer) error { return jpeg.Encode(w, image.NewRGBA(large), nil) },
		"16-bit PNG": func(w io.Writer) error { return png.Encode(w, image.NewNRGBA64(large)) },
		"thin PNG":   func(w io.Writer) error { return png.Encode(w, image.NewGray(image.Rect(0, 0, MaxSide, 1))) },
		"GIF":        func(w io.Writer) error { return gif.Encode(w, image.NewPaletted(large, palette.Plan9), nil) },
		"BMP":        func(w io.Writer) error { return bmp.Encode(w, image.NewRGBA(large)) },
		"TIFF": func(w io.Writer) error {
			return tiff.Encode(w, image.NewRGBA64(large), &tiff.Options{Compression: tiff.Deflate})
		},
	} {
		var file bytes.Buffer
		must(t, encode(&file))
		files[name] = file.Bytes()
	}
	for name, data := range files {
		bound, err := Memory(data)
		must(t, err)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		img, err := Decode(bytes.NewReader(data))
		must(t, err)
		_, err = Resize(t.Context(), img, image.Pt(224, 224), image.Rect(0, 0, 224, 224), draw.CatmullRom)
		must(t, err)
		runtime.ReadMemStats(&after)
		if used := int64(after.TotalAlloc - before.TotalAlloc); used > bound || bound > 8*used+8<<20 {
			t.Errorf("%s took %d bytes, and the bound is %d", name, used, bound)
		}
	}
	for _, data := range [][]byte{nil, []byte("text"), files["JPEG"][:30], files["GIF"][:8]} {
		if bound, err := Memory(data); err == nil {
			t.Errorf("%q gives %d", data, bound)
		}
	}
}
