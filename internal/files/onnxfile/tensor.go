package onnxfile

import (
	"encoding/binary"
	"math"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
)

// A Tensor is a TensorProto, or a SparseTensorProto. Its elements are packed as in raw_data,
// in Data unless that is nil, and otherwise in a range of a file.
type Tensor struct {
	Name  string
	Type  Type
	Shape []int

	Data         []byte
	File         string // of external data, or "" for the model's own
	Offset, Size int64  // Size is -1 if external data does not give it
	Strings      []string

	// A sparse tensor has these, and no elements of its own.
	Values, Indices *Tensor
}

// maxInline is the size up to which elements are copied while they are in the window.
const maxInline = 512

func (d *decoder) tensor(message field) *Tensor {
	t := new(Tensor)
	var integers []field // how to store them depends on the type, which may come later
	external, isExternal := map[string]string{}, false
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			t.Shape = d.sizes(t.Shape, f)
		case 2:
			t.Type = Type(d.integer(f))
		case 3:
			d.fail("a tensor is split into segments, which ebb does not read")
		case 4, 9, 10:
			d.elements(t, f)
		case 5, 7, 11:
			integers = append(integers, f)
		case 6:
			t.Strings = append(t.Strings, d.word(f))
		case 8:
			t.Name = d.word(f)
		case 13:
			key, value := d.entry(f)
			external[key] = value
		case 14:
			isExternal = d.integer(f) == 1
		}
	}
	if integers != nil {
		t.Data = d.pack(integers, t.Type.Bits())
	}
	if isExternal {
		d.locate(t, external)
	}
	return t
}

func (d *decoder) sizes(shape []int, f field) []int {
	for size := range d.integers(f) {
		if size < 0 || size > math.MaxInt {
			d.fail("%w: a tensor has an axis of size %d", ErrMalformed, size)
		}
		shape = append(shape, int(size))
	}
	return shape
}

// elements adds raw_data, float_data or double_data, which are all little-endian.
func (d *decoder) elements(t *Tensor, f field) {
	switch {
	case f.wire == protowire.VarintType:
		d.expect(f, protowire.BytesType)
	case t.Data == nil && t.Size == 0 && f.size > maxInline:
		t.Offset, t.Size = f.offset, f.size
	default:
		if t.Data == nil && t.Size > 0 {
			t.Data = append(t.Data, d.peek(span{t.Offset, t.Size})...)
		}
		t.Data = append(t.Data, d.peek(f.span)...)
	}
}

// pack lays integers out as raw_data. Those of 2 and 4 bits already come as whole bytes.
func (d *decoder) pack(lists []field, bits int) []byte {
	data, count := []byte{}, 0
	for _, list := range lists {
		for v := range d.integers(list) {
			if bits != 6 {
				data = binary.LittleEndian.AppendUint64(data, uint64(v))[:len(data)+min(max(bits/8, 1), 8)]
				continue
			}
			used := count * bits % 8
			if count++; used == 0 {
				data = append(data, 0)
			}
			data[len(data)-1] |= byte(v&63) << used
			if used+bits > 8 {
				data = append(data, byte(v&63)>>(8-used))
			}
		}
	}
	return data
}

func (d *decoder) locate(t *Tensor, entries map[string]string) {
	number := func(key string, otherwise int64) int64 {
		text, given := entries[key]
		if !given {
			return otherwise
		}
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || n < 0 {
			d.fail("%w: the %s of the tensor %.100q is %.30q", ErrMalformed, key, t.Name, text)
		}
		return n
	}
	t.Data, t.File, t.Offset, t.Size = nil, entries["location"], number("offset", 0), number("length", -1)
	if d.external[t.File] = true; t.File == "" {
		d.fail("%w: the tensor %.100q has external data with no location", ErrMalformed, t.Name)
	}
}

func (d *decoder) sparse(message field) *Tensor {
	t := new(Tensor)
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			t.Values = d.tensor(f)
			t.Name, t.Type = t.Values.Name, t.Values.Type
		case 2:
			t.Indices = d.tensor(f)
		case 3:
			t.Shape = d.sizes(t.Shape, f)
		}
	}
	if t.Values == nil || t.Indices == nil {
		d.fail("%w: a sparse tensor lacks its values or its indices", ErrMalformed)
	}
	return t
}
