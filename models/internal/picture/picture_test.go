package picture

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"image"
	"image/color"
	"image/png"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/image/draw"
)

// reference/resnet_cases.py writes the fixtures.

func read(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	must(t, err)
	return data
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shown returns the size of a file's image, and its pixels.
func shown(t *testing.T, file []byte) (image.Point, []uint8) {
	t.Helper()
	img, err := Decode(bytes.NewReader(file))
	must(t, err)
	size := img.Bounds().Size()
	pixels, err := Resize(t.Context(), img, size, img.Bounds(), draw.CatmullRom)
	must(t, err)
	return size, pixels
}

func TestFormatsLookAsInPillow(t *testing.T) {
	var cases []struct {
		File    string
		Centres [][][3]int // of patches of 16 by 16
	}
	must(t, json.Unmarshal(read(t, "formats.json"), &cases))
	for _, c := range cases {
		t.Run(c.File, func(t *testing.T) { checkPatches(t, read(t, c.File), c.Centres) })
	}
}

func checkPatches(t *testing.T, file []byte, centres [][][3]int) {
	t.Helper()
	size, pixels := shown(t, file)
	if want := image.Pt(len(centres[0]), len(centres)).Mul(16); size != want {
		t.Fatalf("the size is %v, want %v", size, want)
	}
	for y, row := range centres {
		for x, want := range row {
			got := pixels[3*((16*y+8)*size.X+16*x+8):][:3]
			for i := range want {
				if d := int(got[i]) - want[i]; max(d, -d) > 3 {
					t.Errorf("patch %d of row %d is %v, want %v", x, y, got, want)
				}
			}
		}
	}
}

func TestDeepColourIsScaledAndLaidOverWhite(t *testing.T) {
	img := image.NewNRGBA64(image.Rect(0, 0, 2, 1))
	img.SetNRGBA64(0, 0, color.NRGBA64{0x1234, 0x8080, 0xffff, 0xffff})
	img.SetNRGBA64(1, 0, color.NRGBA64{A: 0x4040})
	var file bytes.Buffer
	must(t, png.Encode(&file, img))
	if _, got := shown(t, file.Bytes()); !slices.Equal(got, []uint8{0x12, 0x80, 0xff, 0xbf, 0xbf, 0xbf}) {
		t.Errorf("got %x", got)
	}
}

// noise repeats the script's formula, away from the origin.
func noise(width, height int) image.Image {
	img := image.NewRGBA(image.Rect(0, 0, width, height).Add(image.Pt(-5, 9)))
	for i := range uint32(3 * width * height) {
		img.Pix[i/3*4+i%3], img.Pix[i/3*4+3] = uint8(i*i*2654435761>>24), 255
	}
	return img
}

func TestResizeEqualsPillows(t *testing.T) {
	var cases []struct {
		Source, Size [2]int
		Crop         [4]int
		Filter       string
		Checksum     uint32
	}
	must(t, json.Unmarshal(read(t, "resizes.json"), &cases))
	filters := map[string]*draw.Kernel{"BILINEAR": draw.BiLinear, "BICUBIC": draw.CatmullRom}
	for _, c := range cases {
		crop := image.Rect(c.Crop[0], c.Crop[1], c.Crop[2], c.Crop[3])
		pixels, err := Resize(t.Context(), noise(c.Source[0], c.Source[1]), image.Pt(c.Size[0], c.Size[1]), crop, filters[c.Filter])
		if err != nil || crc32.ChecksumIEEE(pixels) != c.Checksum {
			t.Errorf("%+v differs; error: %v", c, err)
		}
	}
}

func TestResizeStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Resize(ctx, noise(9, 9), image.Pt(4, 4), image.Rect(0, 0, 4, 4), draw.BiLinear); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// claiming returns a PNG file whose header gives another size.
func claiming(t *testing.T, width, height uint32) []byte {
	file := read(t, "clear.png")
	binary.BigEndian.PutUint32(file[16:], width)
	binary.BigEndian.PutUint32(file[20:], height)
	binary.BigEndian.PutUint32(file[29:], crc32.ChecksumIEEE(file[12:29]))
	return file
}

func TestBadFilesAreRefusedCheaply(t *testing.T) {
	jpeg := read(t, "grey.jpg")
	vast := bytes.Replace(jpeg, []byte{8, 0, 32, 0, 48}, []byte{8, 255, 255, 255, 255}, 1)
	for mention, file := range map[string][]byte{
		"empty":                        nil,
		"not a JPEG, PNG, WebP":        []byte("<!DOCTYPE html><title>404</title>"),
		"Git LFS":                      []byte("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"),
		"jpeg file is cut short":       jpeg[:100],
		"file is cut short":            jpeg[:len(jpeg)-4],
		"png file cannot be decoded":   claiming(t, 48, 33),
		"animated":                     read(t, "animated.webp"),
		"claims to be 20000 by 20000":  claiming(t, 20000, 20000),
		"claims to be 1 by 1000000":    claiming(t, 1, 1000000),
		"claims to be 65535 by 65535,": vast,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Decode(bytes.NewReader(file))
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %v, want a mention of %q", err, mention)
		}
		if used := after.TotalAlloc - before.TotalAlloc; used > 1<<20 {
			t.Errorf("%s: allocated %d bytes", mention, used)
		}
	}
}

func TestAFailedReadIsReported(t *testing.T) {
	failure := errors.New("the disk failed")
	for _, good := range []int{0, 50} {
		r := io.MultiReader(bytes.NewReader(read(t, "clear.png")[:good]), iotest.ErrReader(failure))
		if _, err := Decode(r); !errors.Is(err, failure) {
			t.Errorf("after %d bytes, got %v", good, err)
		}
	}
}

func TestDamagedMetadataLeavesTheImageAsStored(t *testing.T) {
	file := bytes.Replace(read(t, "turned6.jpg"), []byte("MM\x00*\x00\x00\x00\x08"), []byte("MM\x00*\xff\xff\xff\x08"), 1)
	if size, _ := shown(t, file); size != image.Pt(48, 32) {
		t.Errorf("the size is %v", size)
	}
}

func FuzzDecode(f *testing.F) {
	for _, name := range []string{"turned6.jpg", "cmyk.jpg", "turned.png", "turned.webp", "clear-lossy.webp", "clear-lossless.webp"} {
		f.Add(read(f, name))
	}
	for _, c := range savedCases(f) {
		f.Add(c.data)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if config, _, err := image.DecodeConfig(bytes.NewReader(file)); err == nil && config.Width*config.Height > 1<<16 {
			t.Skip("too slow")
		}
		if img, err := Decode(bytes.NewReader(file)); err == nil {
			pixels, err := Resize(t.Context(), img, image.Pt(5, 5), image.Rect(0, 0, 5, 5), draw.CatmullRom)
			if err != nil || len(pixels) != 75 {
				t.Errorf("got %d samples and %v", len(pixels), err)
			}
		}
	})
}
