package gguf

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"slices"

	"github.com/ebbml/ebb/internal/files/tensorfile"
)

// A Tensor describes one of a file's tensors.
type Tensor struct {
	Name  string
	Type  Type
	Shape []int // in values and outermost axis first, which is the reverse of the file's order
	Bytes int64 // 0 for an unknown type

	offset uint64
}

// A header is all that comes before the tensors' bytes.
type header struct {
	metadata map[string]any
	tensors  []Tensor // in the order of their offsets, which count from the start of the file
}

func readHeader(r io.ReaderAt, size int64) (header, error) {
	if kind := tensorfile.KindOf(r); kind == "" {
		return header{}, errors.New(`it is not a GGUF file, since it does not start with "GGUF"`)
	} else if kind != tensorfile.GGUF {
		return header{}, fmt.Errorf("it is not a GGUF file: it is %s", kind)
	}
	d := &decoder{r: bufio.NewReaderSize(io.NewSectionReader(r, 4, size-4), 64<<10), at: 4, size: size}
	switch version := d.uint32(); {
	case version != 0 && version&0xffff == 0:
		d.failf("it is big-endian: %w", errors.ErrUnsupported)
	case version != 2 && version != 3:
		d.failf("its version is %d, not 2 or 3: %w", version, errors.ErrUnsupported)
	}
	tensors, keys := d.count("tensors", maxEntries), d.count("keys", maxEntries)
	if d.err != nil {
		return header{}, fmt.Errorf("the GGUF header: %w", d.err)
	}

	h := header{metadata: map[string]any{}}
	for i := range keys {
		key := d.string(maxNameBytes)
		if _, ok := h.metadata[key]; ok {
			d.failf("it comes twice")
		}
		if h.metadata[key] = d.value(); d.err != nil {
			return header{}, fmt.Errorf("key %d of %d, %.80q: %w", i+1, keys, key, d.err)
		}
	}
	for i := range tensors {
		t := d.tensor()
		if d.err != nil {
			return header{}, fmt.Errorf("tensor %d of %d, %.80q: %w", i+1, tensors, t.Name, d.err)
		}
		h.tensors = append(h.tensors, t)
	}
	return h, h.place(uint64(d.at), uint64(size))
}

func (d *decoder) tensor() Tensor {
	t := Tensor{Name: d.string(maxNameBytes)}
	rank := d.uint32()
	if rank > maxRank {
		d.failf("it has %d axes, and the limit is %d", rank, maxRank)
		return t
	}
	t.Shape = make([]int, rank)
	for i := range slices.Backward(t.Shape) {
		t.Shape[i] = int(d.count("values along an axis", math.MaxInt32))
	}
	t.Type, t.offset = typeNumbered(d.uint32()), d.uint64()
	n, err := tensorfile.Len(t.Shape)
	if d.err = cmp.Or(d.err, err); d.err != nil || t.Type.values == 0 {
		return t
	}
	row := int64(1)
	if rank > 0 {
		row = int64(t.Shape[rank-1])
	}
	if row%t.Type.values != 0 {
		d.failf("its rows of %d values do not divide into %s's blocks of %d", row, t.Type.Name, t.Type.values)
	}
	t.Bytes = n / t.Type.values * t.Type.bytes
	return t
}

// place checks that the tensors lie end to end after the header, as llama.cpp requires too. A gap
// would mean that a shape or a type is wrong.
func (h *header) place(headerBytes, size uint64) error {
	alignment := uint32(32)
	if value, ok := h.metadata["general.alignment"]; ok {
		if alignment, _ = value.(uint32); bits.OnesCount32(alignment) != 1 {
			return fmt.Errorf("general.alignment is %s, and must be a power of 2 in a uint32", Describe(value))
		}
	}
	align := func(n uint64) uint64 { return (n + uint64(alignment) - 1) &^ uint64(alignment-1) }
	start := align(headerBytes)
	room, next, exact := size-min(start, size), uint64(0), true
	slices.SortStableFunc(h.tensors, func(a, b Tensor) int {
		return cmp.Or(cmp.Compare(a.offset, b.offset), cmp.Compare(a.Bytes, b.Bytes))
	})
	for i, t := range h.tensors {
		switch {
		case t.offset > room || uint64(t.Bytes) > room-t.offset:
			return fmt.Errorf("tensor %.80q has %d bytes at offset %d, but the data ends at %d; is the file cut short?", t.Name, t.Bytes, t.offset, room)
		case t.offset != align(t.offset):
			return fmt.Errorf("tensor %.80q is at offset %d, which is not aligned to %d bytes", t.Name, t.offset, alignment)
		case t.offset < next:
			return fmt.Errorf("tensor %.80q overlaps %.80q", t.Name, h.tensors[i-1].Name)
		case t.offset > next && exact:
			return fmt.Errorf("there is a gap of %d bytes before tensor %.80q, so a shape, a type or an offset is wrong", t.offset-next, t.Name)
		}
		next, exact = align(t.offset+uint64(t.Bytes)), t.Type.values != 0
		h.tensors[i].offset += start
	}
	return nil
}
