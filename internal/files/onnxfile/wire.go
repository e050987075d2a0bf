package onnxfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Limits that are far above those of real models, and bound the stack and the Go heap.
const (
	maxDepth    = 200 // of messages; each subgraph takes three levels
	maxMessages = 1 << 22
	windowSize  = 16 << 10
)

// ErrMalformed means that a file does not follow onnx.proto.
var ErrMalformed = errors.New("it is damaged, cut short or not an ONNX model")

// A span is a range of the file.
type span struct{ offset, size int64 }

// A field is one entry of a message. Its span is its contents.
type field struct {
	span
	number protowire.Number
	wire   protowire.Type
	value  uint64 // unless it is delimited
}

// A decoder reads protocol buffers through a small window, and so skips the weights. After an
// error, its methods give zeros and its loops end.
type decoder struct {
	r      io.ReaderAt
	size   int64
	window []byte
	start  int64 // of the window

	// taken counts the bytes after the current field that [appendRun] has read.
	taken int64

	depth, messages int
	words           map[string]string
	external        map[string]bool
	err             error
}

func (d *decoder) fail(format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf(format, args...)
	}
}

// peek returns bytes that stay valid until the next call.
func (d *decoder) peek(s span) []byte {
	if s.offset < d.start || s.offset+s.size > d.start+int64(len(d.window)) {
		n := min(max(s.size, windowSize), d.size-s.offset)
		if n > math.MaxInt32 {
			d.fail("%w: a field has %d bytes", ErrMalformed, n)
			return nil
		}
		if int64(cap(d.window)) < n {
			d.window = make([]byte, n)
		}
		d.window, d.start = d.window[:n], s.offset
		if got, err := d.r.ReadAt(d.window, s.offset); int64(got) < n {
			d.window = nil
			d.fail("reading at byte %d: %w", s.offset, err)
			return nil
		}
	}
	return d.window[s.offset-d.start:][:s.size]
}

// fields yields those of the message in a field.
func (d *decoder) fields(message field) iter.Seq[field] {
	return func(yield func(field) bool) {
		d.depth++
		defer func() { d.depth-- }()
		if d.messages++; d.messages > maxMessages {
			d.fail("it has more than %d parts, which is the limit", maxMessages)
		} else if d.depth > maxDepth {
			d.fail("its parts are nested more than %d deep, which is the limit", maxDepth)
		}
		d.expect(message, protowire.BytesType)
		for at, end := message.offset, message.offset+message.size; at < end; {
			f := d.next(span{at, end - at})
			if d.err != nil || !yield(f) {
				return
			}
			at, d.taken = f.offset+f.size+d.taken, 0
		}
	}
}

// next reads the first field of what is left of a message.
func (d *decoder) next(rest span) (f field) {
	head := d.peek(span{rest.offset, min(rest.size, 2*binary.MaxVarintLen64)})
	var tag int
	n := -1
	if f.number, f.wire, tag = protowire.ConsumeTag(head); tag > 0 {
		switch head = head[tag:]; f.wire {
		case protowire.VarintType, protowire.BytesType:
			f.value, n = protowire.ConsumeVarint(head)
		case protowire.Fixed32Type, protowire.Fixed64Type:
			n = protowire.ConsumeFieldValue(f.number, f.wire, head)
		}
	}
	if f.span = (span{rest.offset + int64(tag), int64(n)}); n < 0 {
		d.fail("%w: byte %d starts no field", ErrMalformed, rest.offset)
	} else if f.wire == protowire.BytesType {
		f.span = span{f.offset + int64(n), int64(f.value)}
		if left := rest.size - int64(tag+n); f.value > uint64(left) {
			d.fail("%w: the field at byte %d needs %d bytes, and %d are left", ErrMalformed, rest.offset, f.value, left)
		}
	}
	return f
}

func (d *decoder) expect(f field, wire protowire.Type) bool {
	if f.wire != wire {
		d.fail("%w: field %d, at byte %d, has the wrong type", ErrMalformed, f.number, f.offset)
	}
	return d.err == nil
}

func (d *decoder) integer(f field) int64 {
	d.expect(f, protowire.VarintType)
	return int64(f.value)
}

func (d *decoder) text(f field) string {
	if !d.expect(f, protowire.BytesType) {
		return ""
	}
	return string(d.peek(f.span))
}

// word is text that is likely to repeat, as names and the modes of a tree's nodes do.
func (d *decoder) word(f field) string {
	if !d.expect(f, protowire.BytesType) {
		return ""
	}
	return d.intern(d.peek(f.span))
}

func (d *decoder) intern(b []byte) string {
	w, known := d.words[string(b)]
	if !known {
		w = string(b)
		d.words[w] = w
	}
	return w
}

// appendRun appends the values of the fields that follow f with the same tag, as far as the window holds
// them, and makes [decoder.fields] skip those. An attribute's lists are not packed, and those of
// a forest have millions of entries. It leaves a damaged field for fields to report.
func appendRun[T any](d *decoder, list []T, f, message field, wire protowire.Type, consume func([]byte) (T, int)) []T {
	at, end, tag := f.offset+f.size, message.offset+message.size, protowire.EncodeTag(f.number, wire)
	if d.err != nil {
		return list
	}
	run, before := d.peek(span{at, min(end-at, max(d.start+int64(len(d.window))-at, 0))}), len(list)
	for rest := run; len(rest) > 0 && uint64(rest[0]) == tag; d.taken = int64(len(run) - len(rest)) {
		v, n := consume(rest[1:])
		if n < 0 {
			break
		}
		list, rest = append(list, v), rest[1+n:]
	}
	if count := int64(len(list) - before); count > 256 && cap(list)-len(list) < int(count) {
		// The rest of the message is likely to be more of the same.
		list = slices.Grow(list, int(min((end-at-d.taken)*count/d.taken*9/8, 16*int64(len(list))+1<<20)))
	}
	return list
}

func consumeInteger(b []byte) (int64, int) {
	v, n := protowire.ConsumeVarint(b)
	return int64(v), n
}

func consumeFloat(b []byte) (float32, int) {
	v, n := protowire.ConsumeFixed32(b)
	return math.Float32frombits(v), n
}

func (d *decoder) consumeWord(b []byte) (string, int) {
	text, n := protowire.ConsumeBytes(b)
	return d.intern(text), n
}

// integers yields those of a repeated field, packed or not.
func (d *decoder) integers(f field) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		if f.wire != protowire.BytesType {
			yield(d.integer(f))
			return
		}
		for at, end := f.offset, f.offset+f.size; at < end && d.err == nil; {
			v, n := protowire.ConsumeVarint(d.peek(span{at, min(end-at, binary.MaxVarintLen64)}))
			if at += int64(n); n < 0 {
				d.fail("%w: the list at byte %d is not of integers", ErrMalformed, f.offset)
			} else if !yield(int64(v)) {
				return
			}
		}
	}
}

// floats appends those of a repeated field, packed or not.
func (d *decoder) floats(list []float32, f field) []float32 {
	if f.wire == protowire.VarintType || f.wire == protowire.Fixed64Type || f.size%4 != 0 {
		d.fail("%w: the list at byte %d is not of floats", ErrMalformed, f.offset)
		return list
	}
	for b := d.peek(f.span); len(b) > 0; b = b[4:] {
		list = append(list, math.Float32frombits(binary.LittleEndian.Uint32(b)))
	}
	return list
}
