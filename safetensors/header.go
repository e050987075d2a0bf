package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/tensorfile"
)

const (
	prefixSize  = 8           // the little-endian size of the header
	maxHeader   = 100_000_000 // the reference library's limit
	metadataKey = "__metadata__"
)

// A header describes one file, and has been checked against its size.
type header struct {
	entries  []Entry // in the order of their data
	metadata map[string]string
}

func readHeader(r io.ReaderAt, fileSize int64) (header, error) {
	size, err := headerSize(r, fileSize)
	if err != nil {
		return header{}, err
	}
	text := make([]byte, size)
	if _, err := r.ReadAt(text, prefixSize); err != nil {
		return header{}, err
	}
	h, err := parseHeader(text)
	if err != nil {
		return header{}, err
	}
	return h, h.place(prefixSize+size, fileSize)
}

func headerSize(r io.ReaderAt, fileSize int64) (int64, error) {
	head := make([]byte, min(fileSize, tensorfile.HeadSize))
	if n, err := r.ReadAt(head, 0); n < len(head) {
		return 0, err
	}
	var size uint64
	if len(head) >= prefixSize {
		size = binary.LittleEndian.Uint64(head)
	}
	// The size of a real header can look like another format's mark, so only a
	// file that cannot be right is taken for something else.
	opensObject := len(head) > prefixSize && bytes.ContainsAny(head[prefixSize:][:1], "{ \t\r\n")
	kind := tensorfile.Recognize(head)
	switch {
	case opensObject && size <= uint64(min(maxHeader, fileSize-prefixSize)):
		return int64(size), nil
	case kind != "" && kind != tensorfile.Safetensors:
		return 0, fmt.Errorf("not a safetensors file: it is %s", kind)
	case len(head) <= prefixSize:
		return 0, fmt.Errorf("the file is cut short: its %d bytes cannot hold a header", fileSize)
	case !opensObject:
		return 0, errors.New("not a safetensors file: it does not open with a size and a JSON object")
	case size > maxHeader:
		return 0, fmt.Errorf("the header claims %d bytes, and the limit is %d", size, maxHeader)
	}
	return 0, fmt.Errorf("the file is cut short: its header claims %d bytes, and %d follow", size, fileSize-prefixSize)
}

func parseHeader(text []byte) (header, error) {
	var h header
	if !utf8.Valid(text) {
		return h, errors.New("the header is not valid UTF-8")
	}
	if err := json.Unmarshal(text, new(anyJSON)); err != nil {
		return h, fmt.Errorf("the header is not valid JSON: %w", err)
	}
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.UseNumber()
	err := eachMember(dec, func(name string) error {
		if name == metadataKey {
			if err := dec.Decode(&h.metadata); err != nil {
				return fmt.Errorf("%s must map strings to strings: %w", metadataKey, err)
			}
			return nil
		}
		e, err := parseEntry(dec)
		if err != nil {
			return fmt.Errorf("tensor %.200q: %w", name, err)
		}
		e.Name = name
		h.entries = append(h.entries, e)
		return nil
	})
	return h, err
}

// anyJSON accepts a value without building it.
type anyJSON struct{}

func (*anyJSON) UnmarshalJSON([]byte) error { return nil }

// eachMember has member decode each value of an object. Decoding into a map or a
// struct would let a repeated name silently replace the first.
func eachMember(dec *json.Decoder, member func(name string) error) error {
	if open, err := dec.Token(); err != nil || open != json.Delim('{') {
		return errors.New("a JSON object is missing from the header")
	}
	seen := map[string]bool{}
	for dec.More() {
		token, err := dec.Token()
		if err != nil {
			return err
		}
		name, _ := token.(string)
		if seen[name] {
			return fmt.Errorf("the header names %.200q twice", name)
		}
		seen[name] = true
		if err := member(name); err != nil {
			return err
		}
	}
	_, err := dec.Token()
	return err
}

func parseEntry(dec *json.Decoder) (Entry, error) {
	var e Entry
	var offsets []int
	err := eachMember(dec, func(field string) (err error) {
		switch field {
		case "dtype":
			err = dec.Decode(&e.Type)
		case "shape":
			e.Shape, err = parseCounts(dec, tensorfile.MaxRank)
		case "data_offsets":
			offsets, err = parseCounts(dec, 2)
		default:
			err = dec.Decode(new(anyJSON))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", field, err)
		}
		return nil
	})
	if err != nil {
		return e, err
	}
	if e.Type == "" || e.Shape == nil || len(offsets) != 2 {
		return e, errors.New("it needs a dtype, a shape and two data_offsets")
	}
	stored, ok := typeNamed(e.Type)
	if !ok {
		return e, fmt.Errorf("%w: %.40q is unknown", ebb.ErrDType, e.Type)
	}
	n, err := tensorfile.Len(e.Shape)
	if err != nil {
		return e, err
	}
	e.DType, e.offset, e.Bytes = stored.element.DType, int64(offsets[0]), int64(offsets[1]-offsets[0])
	if bits := n * stored.bits; bits%8 != 0 || bits/8 != e.Bytes {
		return e, fmt.Errorf("%s %v takes %d bytes, but its data_offsets %v span %d", e.Type, e.Shape, (bits+7)/8, offsets, e.Bytes)
	}
	return e, nil
}

func parseCounts(dec *json.Decoder, limit int) ([]int, error) {
	if open, err := dec.Token(); err != nil || open != json.Delim('[') {
		return nil, errors.New("not a list")
	}
	counts := []int{}
	for dec.More() {
		token, err := dec.Token()
		if err != nil {
			return nil, err
		}
		number, ok := token.(json.Number)
		if !ok {
			return nil, errors.New("not a list of numbers")
		}
		n, err := strconv.Atoi(string(number))
		if err != nil || n < 0 {
			return nil, fmt.Errorf("%.40s is negative, fractional or overflows", number)
		}
		if counts = append(counts, n); len(counts) > limit {
			return nil, fmt.Errorf("more than %d numbers", limit)
		}
	}
	_, err := dec.Token()
	return counts, err
}

// place checks that the entries exactly cover the data, as the format demands,
// and makes their offsets count from the start of the file.
func (h header) place(dataStart, fileSize int64) error {
	slices.SortStableFunc(h.entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.offset, b.offset), cmp.Compare(a.Bytes, b.Bytes))
	})
	end, dataSize := int64(0), fileSize-dataStart
	for i := range h.entries {
		e := &h.entries[i]
		switch {
		case e.offset < end:
			return fmt.Errorf("tensors %.200q and %.200q overlap", h.entries[i-1].Name, e.Name)
		case e.offset > end:
			return fmt.Errorf("a hole of %d bytes, which no tensor covers, lies before tensor %.200q", e.offset-end, e.Name)
		case e.Bytes > dataSize-end:
			last := h.entries[len(h.entries)-1]
			return fmt.Errorf("the file is cut short in tensor %.200q: it has %d bytes of data, and its header needs %d",
				e.Name, dataSize, last.offset+last.Bytes)
		}
		end += e.Bytes
		e.offset += dataStart
	}
	if end < dataSize {
		return fmt.Errorf("%d bytes that no tensor covers lie at the end of the file", dataSize-end)
	}
	return nil
}
