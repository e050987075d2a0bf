package npy

import (
	"archive/zip"
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/array"
	"github.com/ebbml/ebb/internal/files/atomicfile"
	"github.com/ebbml/ebb/internal/files/tensorfile"
	"github.com/ebbml/ebb/internal/op"
)

// Internal is for the ebb command, which also exchanges strings and the integers that ebb lacks.
// Other modules cannot name its argument, so they cannot call it.
func Internal(op.Key) internals { return internals{} }

type internals struct{}

// ownCodes is codes for the types that tensors hold in a wider one.
var ownCodes = map[array.Type]string{array.Int16: "i2", array.Uint16: "u2", array.Uint32: "u4", array.Uint64: "u8"}

// maxTextBytes limits an array of strings, which lies on the Go heap, where no budget counts it.
const maxTextBytes = 1 << 30

// Load reads the array of an .npy file, whose name is "", or the named array of an .npz file.
func (internals) Load(s ebb.Scope, path, name string) (a array.Array, err error) {
	f, err := tensorfile.Watch(path)
	if err != nil {
		return a, err
	}
	defer f.Close()
	visit := func(r io.Reader, e Entry) (err error) {
		if a, err = readArray(s, r, e); err == nil {
			_, err = io.Copy(io.Discard, r) // for the checksum
		}
		return err
	}
	if tensorfile.KindOf(f) == tensorfile.Zip {
		var members []*zip.File
		if members, err = listMembers(f, f.Size); err == nil {
			members, err = membersNamed(members, []string{name})
		}
		err = cmp.Or(err, visitMembers(members, visit))
	} else {
		var e Entry
		if e, err = readHeader(f, f.Size); err == nil {
			err = visit(f, e)
		}
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	if err = cmp.Or(f.Check(), err); err != nil {
		a.Tensor.Release()
	}
	return a, err
}

func readArray(s ebb.Scope, r io.Reader, e Entry) (a array.Array, err error) {
	a = array.Array{Name: e.Name, Type: array.TypeOf(e.DType), Shape: e.Shape}
	code := codeOf(e.Type)
	if strings.HasPrefix(code, "U") || strings.HasPrefix(code, "S") {
		a.Type = array.String
		a.Strings, err = readStrings(r, e, code)
		return a, err
	}
	element, err := elementOf(e.Type)
	if err != nil {
		if code == "O" {
			err = fmt.Errorf("%w; if they are strings, save them with astype(str)", err)
		}
		return a, err
	}
	for t, own := range ownCodes {
		if own == code {
			bigEndian := element.BigEndian
			a.Type, element = t, t.Element()
			element.BigEndian = bigEndian
		}
	}
	a.Tensor, err = readElements(s, r, e, element)
	return a, err
}

// readStrings reads bytes or UTF-32, which NumPy pads to one width with zeros.
func readStrings(r io.Reader, e Entry, code string) ([]string, error) {
	n, _ := tensorfile.Len(e.Shape) // the header has been checked
	width, err := strconv.ParseUint(code[1:], 10, 28)
	if code[0] == 'U' {
		width *= 4
	}
	const headerBytes = 16 // of a Go string
	if err != nil || n > maxTextBytes/int64(width+headerBytes) {
		return nil, fmt.Errorf("%.40q %v is more than the limit of 1 GiB of strings", e.Type, e.Shape)
	} else if need := n * int64(width); need != e.Bytes {
		return nil, fmt.Errorf("the file is damaged or cut short: %s %v takes %d bytes, and %d follow the header", e.Type, e.Shape, need, e.Bytes)
	}
	var order binary.ByteOrder = binary.LittleEndian
	if e.Type[0] == '>' {
		order = binary.BigEndian
	}
	r = bufio.NewReader(r)
	texts, stored := make([]string, n), make([]byte, min(int64(width), e.Bytes))
	var decoded []byte
	for i := range texts {
		if _, err := io.ReadFull(r, stored); err != nil {
			return nil, err
		}
		text := stored
		if code[0] == 'U' {
			for decoded = decoded[:0]; len(text) > 0; text = text[4:] {
				decoded = utf8.AppendRune(decoded, rune(order.Uint32(text)))
			}
			text = decoded
		}
		texts[place(e, i)] = strings.Clone(strings.TrimRight(string(text), "\x00"))
	}
	return texts, nil
}

// place returns the row-major position of the element that is stored at i.
func place(e Entry, i int) (at int) {
	if !e.FortranOrder {
		return i
	}
	for _, size := range e.Shape {
		at, i = at*size+i%size, i/size
	}
	return at
}

// Save writes an .npz file or, unless archive is set, the .npy file of the only array. The file is
// replaced atomically, and not at all if ctx ends first.
func (internals) Save(ctx context.Context, path string, archive bool, arrays []array.Array) error {
	if archive {
		return saveArrays(ctx, path, arrays, zip.Store)
	}
	return atomicfile.Write(path, func(w io.Writer) error { return writeArray(cancellable{ctx, w}, arrays[0]) })
}

type cancellable struct {
	ctx context.Context
	w   io.Writer
}

func (c cancellable) Write(p []byte) (n int, err error) {
	for chunk := range slices.Chunk(p, 4<<20) {
		if err := c.ctx.Err(); err != nil {
			return n, err
		}
		written, err := c.w.Write(chunk)
		if n += written; err != nil {
			return n, err
		}
	}
	return n, nil
}

func writeArray(w io.Writer, a array.Array) error {
	if a.Type == array.String {
		return writeStrings(w, a)
	}
	head, err := encodeHeader(a.Tensor)
	if code, own := ownCodes[a.Type]; own {
		head = spellHeader("<"+code, a.Shape)
	}
	if err == nil {
		_, err = w.Write(head)
	}
	if err == nil {
		err = a.WriteNumbers(w)
	}
	return err
}

func writeStrings(w io.Writer, a array.Array) error {
	width := 1
	for _, text := range a.Strings {
		width = max(width, utf8.RuneCountInString(text))
	}
	_, err := w.Write(spellHeader("<U"+strconv.Itoa(width), a.Shape))
	stored := make([]byte, 4*width)
	for i := 0; err == nil && i < len(a.Strings); i++ {
		clear(stored)
		for j, r := range []rune(a.Strings[i]) {
			binary.LittleEndian.PutUint32(stored[4*j:], uint32(r))
		}
		_, err = w.Write(stored)
	}
	return err
}
