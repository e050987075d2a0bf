package picture

import (
	"archive/zip"
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"image"
	"image/color"
	"image/gif"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// A savedCase is a file from reference/picture_cases.py, with the colours that Pillow
// shows or what its refusal must name.
type savedCase struct {
	File, Refusal string
	Centres       [][][3]int
	data          []byte
}

func savedCases(t testing.TB) (cases []savedCase) {
	t.Helper()
	archive, err := zip.OpenReader("testdata/saved.zip")
	must(t, err)
	defer archive.Close()
	list, err := fs.ReadFile(archive, "cases.json")
	must(t, errors.Join(err, json.Unmarshal(list, &cases)))
	for i := range cases {
		cases[i].data, err = fs.ReadFile(archive, cases[i].File)
		must(t, err)
	}
	return cases
}

func savedFile(t *testing.T, name string) []byte {
	t.Helper()
	cases := savedCases(t)
	return cases[slices.IndexFunc(cases, func(c savedCase) bool { return c.File == name })].data
}

func TestSavedFilesLookAsInPillowOrAreRefusedByName(t *testing.T) {
	for _, c := range savedCases(t) {
		t.Run(c.File, func(t *testing.T) {
			if c.Refusal == "" {
				checkPatches(t, c.data, c.Centres)
			} else if _, err := Decode(bytes.NewReader(c.data)); !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), c.Refusal) {
				t.Errorf("got %v, want a mention of %q", err, c.Refusal)
			}
		})
	}
}

// A file that was cut may lose its metadata, but never passes with some of its pixels.
func TestNoCutFileGivesAnotherPicture(t *testing.T) {
	stored := func(data []byte) (image.Image, error) {
		f, err := formatOf(data[:min(len(data), headBytes)])
		if err != nil {
			return nil, err
		}
		return f.decodeSafely(slices.Clone(data))
	}
	for _, c := range savedCases(t) {
		whole, err := stored(c.data)
		if err != nil {
			continue
		}
		for n := len(c.data) - 1; n > 0; n -= 1 + len(c.data)/1000 {
			if cut, err := stored(c.data[:n]); err == nil && !sameImage(cut, whole) {
				t.Errorf("%s gives another picture when cut from %d to %d bytes", c.File, len(c.data), n)
				break
			}
		}
	}
	jpeg := savedFile(t, "no-end.jpg")
	if _, err := stored(append(jpeg[:len(jpeg)-40], make([]byte, 4000)...)); !errors.Is(err, errCutShort) {
		t.Errorf("an unfinished download gives %v", err)
	}
}

func sameImage(a, b image.Image) bool {
	size := b.Bounds().Size()
	for i := range size.X * size.Y {
		if x, y := i%size.X, i/size.X; color.RGBAModel.Convert(a.At(x, y)) != color.RGBAModel.Convert(b.At(x, y)) {
			return false
		}
	}
	return a.Bounds() == b.Bounds()
}

func TestAGIFsFirstFrameKeepsItsPlace(t *testing.T) {
	palette := color.Palette{color.Black, color.White}
	var file bytes.Buffer
	must(t, gif.EncodeAll(&file, &gif.GIF{
		Image: []*image.Paletted{image.NewPaletted(image.Rect(1, 0, 2, 1), palette)}, Delay: []int{0},
		Config: image.Config{ColorModel: palette, Width: 3, Height: 1},
	}))
	if _, got := shown(t, file.Bytes()); !slices.Equal(got, []uint8{255, 255, 255, 0, 0, 0, 255, 255, 255}) {
		t.Errorf("got %v", got)
	}
}

func TestSmallFilesCannotClaimMuch(t *testing.T) {
	patched := func(name, old, replacement string) []byte {
		data := savedFile(t, name)
		if !bytes.Contains(data, []byte(old)) {
			t.Fatalf("%s lacks %q", name, old)
		}
		return bytes.Replace(data, []byte(old), []byte(replacement), 1)
	}
	progressive := savedFile(t, "progressive-no-end.jpg")
	lastScan := progressive[bytes.LastIndex(progressive, []byte{0xff, markerScan}):]
	const size, vast = "\x30\x00\x00\x00\x20\x00\x00\x00", "\x00\x50\x00\x00\x00\x50\x00\x00"
	for _, c := range []struct {
		mention string
		file    []byte
	}{
		{"claims to be 65535 by 65535", patched("plain.gif", "\x30\x00\x20\x00", "\xff\xff\xff\xff")},
		{"claims to be 20480 by 20480", patched("RGB.bmp", size, vast)},
		{"claims to be 20480 by 20480", patched("565.bmp", size, vast)},
		{"claims to be 65535 by 65535", patched("mixed.jpg", "\x08\x00\x20\x00\x30", "\x08\xff\xff\xff\xff")},
		{"claims to be 16777264 by 32", patched("clear.tif", "\x01\x00\x00\x00\x30\x00\x00\x00", "\x01\x00\x00\x00\x30\x00\x00\x01")},
		{"cut short", patched("clear.tif", "II*\x00\x08\x00\x00\x00", "II*\x00\x08\x00\x00\x7f")},
		{"the limit is 500", slices.Concat(progressive, bytes.Repeat(lastScan, maxScans))},
	} {
		var err error
		if used := allocated(func() { _, err = Decode(bytes.NewReader(c.file)) }); used > 1<<20 || err == nil || !strings.Contains(err.Error(), c.mention) {
			t.Errorf("got %v after %d bytes, want a mention of %q", err, used, c.mention)
		}
	}
}

func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestMetadataInflatesOnlySoFar(t *testing.T) {
	chunk := bytes.NewBufferString("zTXtRaw profile type exif\x00\x00")
	w := zlib.NewWriter(chunk)
	_, err := w.Write(make([]byte, maxMetadataBytes/4))
	must(t, errors.Join(err, w.Close()))
	bomb := slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(chunk.Len()-4)), chunk.Bytes(),
		binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(chunk.Bytes())))
	png := read(t, "turned.png")
	const header = 33
	file := slices.Concat(png[:header], bytes.Repeat(bomb, 100), png[header:])
	var size image.Point
	if used := allocated(func() { size, _ = shown(t, file) }); used > 10*maxMetadataBytes || size != image.Pt(32, 48) {
		t.Errorf("the size is %v, after %d bytes", size, used)
	}
}
