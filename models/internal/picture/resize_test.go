package picture

import (
	"image"
	"image/draw"
	"math/rand/v2"
	"slices"
	"testing"

	xdraw "golang.org/x/image/draw"
)

// photo returns random planes, as a decoder of JPEG would wrap them.
func photo(width, height int, ratio image.YCbCrSubsampleRatio, format string) image.Image {
	planes, random := image.NewYCbCr(image.Rect(0, 0, width, height), ratio), rand.NewChaCha8([32]byte{})
	for _, plane := range [][]uint8{planes.Y, planes.Cb, planes.Cr} {
		_, _ = random.Read(plane)
	}
	return trueColours(planes, format)
}

func TestResizingReadsThePixelsThatAtGives(t *testing.T) {
	for ratio := range halvings {
		for orientation := 1; orientation <= 8; orientation++ {
			for _, format := range []string{"jpeg", "webp"} {
				img := orient(photo(23, 18, ratio, format), orientation)
				plain := image.NewRGBA(img.Bounds())
				draw.Draw(plain, plain.Rect, img, image.Point{}, draw.Src)
				for _, crop := range []image.Rectangle{plain.Rect, image.Rect(5, 4, 12, 13)} {
					got, err := Resize(t.Context(), img, plain.Rect.Size(), crop, xdraw.BiLinear)
					must(t, err)
					want, err := Resize(t.Context(), plain, plain.Rect.Size(), crop, xdraw.BiLinear)
					if must(t, err); !slices.Equal(got, want) {
						t.Errorf("%s at %v, in orientation %d, differs within %v", format, ratio, orientation, crop)
					}
				}
			}
		}
	}
}

func BenchmarkResizeAPhoto(b *testing.B) {
	for name, orientation := range map[string]int{"landscape": 1, "portrait": 6} {
		img := orient(photo(4000, 3000, image.YCbCrSubsampleRatio420, "jpeg"), orientation)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, err := Resize(b.Context(), img, image.Pt(224, 224), image.Rect(0, 0, 224, 224), xdraw.BiLinear)
				must(b, err)
			}
		})
	}
}
