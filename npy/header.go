package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/tensorfile"
)

const (
	magic     = "\x93NUMPY"
	maxHeader = 1 << 20 // NumPy's own limit is 10,000
)

// readHeader reads up to the data of an array whose file has size bytes. It checks
// that size against the shape, unless the type is one that ebb refuses.
func readHeader(r io.Reader, size int64) (Entry, error) {
	next := func(n int64) ([]byte, error) {
		if n > size {
			return nil, errors.New("the file is cut short in its header")
		}
		size -= n
		b := make([]byte, n)
		_, err := io.ReadFull(r, b)
		return b, err
	}
	head, err := next(min(size, int64(len(magic))))
	if err != nil {
		return Entry{}, err
	}
	if len(head) == 0 || !strings.HasPrefix(magic, string(head)) {
		rest, _ := next(min(size, tensorfile.HeadSize))
		return Entry{}, notNPY(append(head, rest...))
	}

	version, err := next(2)
	if err != nil {
		return Entry{}, err
	}
	if version[0] < 1 || version[0] > 3 || version[1] != 0 {
		return Entry{}, fmt.Errorf("the format's version is %d.%d, and ebb reads 1.0, 2.0 and 3.0", version[0], version[1])
	}
	// The header's length takes 2 bytes in version 1, and 4 since.
	field, err := next(2 * int64(min(version[0], 2)))
	if err != nil {
		return Entry{}, err
	}
	length := binary.LittleEndian.Uint32(append(field, 0, 0))
	if length > maxHeader {
		return Entry{}, fmt.Errorf("the header claims %d bytes, and the limit is %d", length, maxHeader)
	}
	text, err := next(int64(length))
	if err != nil {
		return Entry{}, err
	}
	e, err := parseDictionary(string(text))
	if err != nil {
		return Entry{}, err
	}
	e.Bytes = size
	return e, e.checkSize()
}

func notNPY(head []byte) error {
	switch kind := tensorfile.Recognize(head); kind {
	case "":
		return fmt.Errorf("not an .npy file: it does not open with %q", magic)
	case tensorfile.Zip:
		return fmt.Errorf("not an .npy file: it is %s; LoadNPZ reads .npz files", kind)
	default:
		return fmt.Errorf("not an .npy file: it is %s", kind)
	}
}

// checkSize also sets the entry's DType.
func (e *Entry) checkSize() error {
	n, err := tensorfile.Len(e.Shape)
	element, refused := elementOf(e.Type)
	if err != nil || refused != nil {
		return err
	}
	e.DType = element.DType
	switch need := n * int64(element.Size); {
	case need > e.Bytes:
		return fmt.Errorf("the file is cut short: %s %v takes %d bytes, and %d follow the header", e.Type, e.Shape, need, e.Bytes)
	case need < e.Bytes:
		return fmt.Errorf("%d bytes follow the data of %s %v: the file is damaged, or holds several arrays one after another",
			e.Bytes-need, e.Type, e.Shape)
	}
	return nil
}

// encodeHeader returns all that precedes the data of t, spelled as NumPy spells it.
func encodeHeader(t ebb.Tensor) ([]byte, error) {
	dt, shape := t.DType(), t.Shape()
	// Asking last also catches a release by another goroutine meanwhile.
	if err := t.Err(); err != nil {
		return nil, err
	}
	descr, err := descrOf(dt)
	if err != nil {
		return nil, err
	}
	return spellHeader(descr, shape), nil
}

func spellHeader(descr string, shape []int) []byte {
	var sizes []string
	for _, size := range shape {
		sizes = append(sizes, strconv.Itoa(size))
	}
	tuple := strings.Join(sizes, ", ")
	if len(sizes) == 1 {
		tuple += ","
	}
	text := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", descr, tuple)
	if len(sizes) > 0 {
		// Room for tools that append to the first axis and rewrite its size in place.
		const growthDigits = 21
		text += strings.Repeat(" ", growthDigits-len(sizes[0]))
	}
	const prefix, align = magic + "\x01\x00", 64
	text += strings.Repeat(" ", align-(len(prefix)+2+len(text)+1)%align) + "\n"
	return append(binary.LittleEndian.AppendUint16([]byte(prefix), uint16(len(text))), text...)
}
