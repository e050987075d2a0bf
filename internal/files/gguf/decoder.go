package gguf

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"unicode/utf8"
)

// Limits on a header. The largest in use have 16 MB, 500,000 merges and 2,000 tensors.
const (
	maxHeaderBytes = 64 << 20
	maxArrayLen    = 1 << 21
	maxEntries     = 1 << 16 // of metadata, and of tensors
	maxNameBytes   = 1<<16 - 1
	maxRank        = 4
)

// A decoder reads the numbers and strings of a header. After its first error it gives zeros.
type decoder struct {
	r        *bufio.Reader
	at, size int64
	text     int // the bytes that its strings would take in JSON
	err      error
}

func (d *decoder) failf(format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf(format, args...)
	}
}

// has reports whether the header has room for n more bytes. It is asked before any are allocated.
func (d *decoder) has(n uint64) bool {
	switch {
	case n > uint64(d.size-d.at):
		d.failf("it needs %d bytes at offset %d, but the file ends at %d; is the file cut short?", n, d.at, d.size)
	case n > uint64(maxHeaderBytes-d.at):
		d.failf("it takes the header past the limit of %d MiB", maxHeaderBytes>>20)
	}
	return d.err == nil
}

// bytes returns n bytes, which last until the next read, or nil.
func (d *decoder) bytes(n uint64) (b []byte) {
	if !d.has(n) {
		return nil
	}
	if d.at += int64(n); n > uint64(d.r.Size()) {
		b = make([]byte, n)
		_, d.err = io.ReadFull(d.r, b)
	} else if b, d.err = d.r.Peek(int(n)); d.err == nil {
		_, d.err = d.r.Discard(len(b))
	}
	if d.err != nil {
		return nil
	}
	return b
}

func (d *decoder) uint32() uint32 {
	if b := d.bytes(4); b != nil {
		return binary.LittleEndian.Uint32(b)
	}
	return 0
}

func (d *decoder) uint64() uint64 {
	if b := d.bytes(8); b != nil {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

// count reads how many there are of something.
func (d *decoder) count(what string, limit uint64) uint64 {
	n := d.uint64()
	if n > limit {
		d.failf("it claims %d %s, and the limit is %d", n, what, limit)
		return 0
	}
	return n
}

func (d *decoder) string(limit uint64) string {
	s := string(d.bytes(d.count("bytes of text", limit)))
	// Strings are translated to JSON, where an escape has six bytes.
	d.text += len(s)
	for _, c := range s {
		if c < ' ' || c == utf8.RuneError {
			d.text += 5
		}
	}
	if d.text > maxHeaderBytes {
		d.failf("with escapes for its unprintable bytes, it takes the header past the limit of %d MiB", maxHeaderBytes>>20)
	}
	return s
}

// The types of metadata that are not numbers.
const (
	stringValue = 8
	arrayValue  = 9
)

// numbers reads each of the other types, as one value or as an array.
var numbers = map[uint32]func(d *decoder, n uint64, array bool) any{
	0: read[uint8], 1: read[int8], 2: read[uint16], 3: read[int16], 4: read[uint32], 5: read[int32],
	6: read[float32], 7: read[bool], 10: read[uint64], 11: read[int64], 12: read[float64],
}

func read[T any](d *decoder, n uint64, array bool) any {
	data := d.bytes(n * uint64(binary.Size(new(T))))
	if d.err != nil {
		return nil
	}
	values := make([]T, n)
	if _, d.err = binary.Decode(data, binary.LittleEndian, values); array {
		return values
	}
	return values[0]
}

// value returns a number, a bool or a string, or a slice of one of those.
func (d *decoder) value() any {
	kind, n := d.uint32(), uint64(1)
	array := kind == arrayValue
	if array {
		kind, n = d.uint32(), d.count("elements", maxArrayLen)
	}
	switch {
	case numbers[kind] != nil:
		return numbers[kind](d, n, array)
	case kind == arrayValue:
		d.failf("it is an array of arrays, which llama.cpp does not read either")
	case kind != stringValue:
		d.failf("its value has the unknown type %d", kind)
	case !array:
		return d.string(maxHeaderBytes)
	case d.has(8 * n):
		texts := make([]string, n)
		for i := 0; i < len(texts) && d.err == nil; i++ {
			texts[i] = d.string(maxHeaderBytes)
		}
		return texts
	}
	return nil
}
