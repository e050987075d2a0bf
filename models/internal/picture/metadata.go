package picture

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"encoding/hex"
	"encoding/xml"
	"io"
	"strconv"
	"strings"

	"github.com/bep/imagemeta"
)

const (
	exifPrefix    = "Exif\x00\x00"
	xmpPrefix     = "http://ns.adobe.com/xap/1.0/\x00"
	tiffNamespace = "http://ns.adobe.com/tiff/1.0/"
	// maxMetadataBytes bounds what the text chunks of one PNG file may inflate to.
	maxMetadataBytes = 16 << 20
)

// metadata holds the two blocks of a file that may give its orientation. Viewers show an
// image whose metadata is damaged as it is stored, so nothing here fails.
type metadata struct{ exif, xmp []byte }

// keepFirst fills a block, unless the file had one already.
func keepFirst(block *[]byte, data []byte) {
	if len(*block) == 0 {
		*block = data
	}
}

// orientation returns the value of that tag, or 0 if there is none. EXIF's comes before
// XMP's, as in Pillow.
func (m metadata) orientation() int {
	// Only JPEG needs the prefix, but programs copy it into other formats.
	for bytes.HasPrefix(m.exif, []byte(exifPrefix)) {
		m.exif = m.exif[len(exifPrefix):]
	}
	tags, xmp := readTIFFTags(m.exif)
	if value, ok := tags["Orientation"]; ok {
		return value
	}
	keepFirst(&m.xmp, xmp)
	return xmpOrientation(m.xmp)
}

// readTIFFTags returns the whole numbers in the first directory of a TIFF file or an
// EXIF block, and any XMP there.
func readTIFFTags(data []byte) (tags map[string]int, xmp []byte) {
	tags = map[string]int{}
	_, _ = imagemeta.Decode(imagemeta.Options{
		R: bytes.NewReader(data), ImageFormat: imagemeta.TIFF, Sources: imagemeta.EXIF | imagemeta.XMP,
		ShouldHandleTag: func(tag imagemeta.TagInfo) bool { return tag.Namespace == "IFD0" },
		HandleTag: func(tag imagemeta.TagInfo) error {
			switch value := tag.Value.(type) {
			case uint16:
				tags[tag.Tag] = int(value)
			case uint32:
				tags[tag.Tag] = int(value)
			}
			return nil
		},
		HandleXMP: func(r io.Reader) (err error) {
			xmp, err = io.ReadAll(r)
			return err
		},
	})
	return tags, xmp
}

// xmpOrientation finds the property, which is an attribute or an element.
func xmpOrientation(packet []byte) int {
	name, inside := xml.Name{Space: tiffNamespace, Local: "Orientation"}, false
	number := func(text string) int {
		value, _ := strconv.Atoi(strings.TrimSpace(text))
		return value
	}
	for d := xml.NewDecoder(bytes.NewReader(packet[:min(len(packet), maxMetadataBytes)])); ; {
		token, err := d.Token()
		if err != nil {
			return 0
		}
		switch token := token.(type) {
		case xml.StartElement:
			inside = token.Name == name
			for _, attribute := range token.Attr {
				if attribute.Name == name {
					return number(attribute.Value)
				}
			}
		case xml.CharData:
			if inside {
				return number(string(token))
			}
		}
	}
}

func jpegMetadata(data []byte) (m metadata) {
	for marker, body := range jpegSegments(data) {
		if marker == markerScan {
			break
		}
		if exif, ok := bytes.CutPrefix(body, []byte(exifPrefix)); ok && marker == markerApp1 {
			keepFirst(&m.exif, exif)
		} else if xmp, ok := bytes.CutPrefix(body, []byte(xmpPrefix)); ok && marker == markerApp1 {
			keepFirst(&m.xmp, xmp)
		}
	}
	return m
}

func webpMetadata(data []byte) (m metadata) {
	// A chunk has a name, a length and contents of an even size.
	for rest := data[12:]; len(rest) >= 8; {
		size := int(min(binary.LittleEndian.Uint32(rest[4:]), uint32(len(rest)-8)))
		switch body := rest[8:][:size]; string(rest[:4]) {
		case "EXIF":
			keepFirst(&m.exif, body)
		case "XMP ":
			keepFirst(&m.xmp, body)
		}
		rest = rest[min(8+size+size&1, len(rest)):]
	}
	return m
}

func pngMetadata(data []byte) (m metadata) {
	var profile []byte
	room := maxMetadataBytes
	// A chunk has a length, a name, contents and a checksum.
	for rest := data[8:]; len(rest) >= 12; {
		size := int(min(binary.BigEndian.Uint32(rest), uint32(len(rest)-12)))
		kind, body := string(rest[4:8]), rest[8:][:size]
		rest = rest[12+size:]
		switch kind {
		case "eXIf":
			keepFirst(&m.exif, body)
		case "tEXt", "zTXt", "iTXt":
			switch keyword, text, _ := bytes.Cut(body, []byte{0}); string(keyword) {
			case "XML:com.adobe.xmp":
				keepFirst(&m.xmp, pngText(kind, text, &room))
			case "Raw profile type xmp":
				keepFirst(&m.xmp, rawProfile(pngText(kind, text, &room)))
			case "Raw profile type exif", "Raw profile type APP1":
				keepFirst(&profile, rawProfile(pngText(kind, text, &room)))
			}
		}
	}
	keepFirst(&m.exif, profile)
	return m
}

// pngText returns the text of a chunk, given what follows its keyword. What it inflates
// comes out of room.
func pngText(kind string, body []byte, room *int) []byte {
	switch {
	case kind == "tEXt" || len(body) < 2:
		return body
	case kind == "zTXt":
		body = body[1:]
	default:
		// After two bytes on compression come the language, a translated keyword and the text.
		compressed, fields := body[0] != 0, bytes.SplitN(body[2:], []byte{0}, 3)
		if body = fields[len(fields)-1]; !compressed {
			return body
		}
	}
	r, err := zlib.NewReader(bytes.NewReader(body))
	if err != nil {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(r, int64(*room)))
	*room -= len(text)
	return text
}

// rawProfile decodes ImageMagick's form of a block: an empty line, a name, a length, and
// then lines of hexadecimal digits.
func rawProfile(text []byte) []byte {
	lines := bytes.SplitN(text, []byte("\n"), 4)
	block, _ := hex.AppendDecode(nil, bytes.ReplaceAll(lines[len(lines)-1], []byte("\n"), nil))
	return block
}
