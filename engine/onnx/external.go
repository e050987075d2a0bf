package onnx

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ebbml/ebb/internal/files/atomicfile"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/internal/files/tensorfile"
	"github.com/ebbml/ebb/internal/mem"
)

// The runtime maps external data, and has no setting against that. So unless the files are blobs
// of the hub's cache, it is given copies, whose names are removed once it has loaded them.

// isolate returns a path at which the runtime can load a model for good, and a function to
// call when it has. It adds the model's external data to the watched files.
func isolate(path string, watched *tensorfile.Group) (private string, done func(), err error) {
	names, err := externalFiles(path)
	if err != nil {
		return "", nil, err
	}
	folder, inPlace := filepath.Dir(path), true
	for _, name := range names {
		// The runtime has this rule too, but would see only the copy.
		file, err := onnxfile.Locate(path, name)
		if err != nil {
			return "", nil, err
		}
		if err := watched.Add(file); err != nil {
			return "", nil, err
		}
		inPlace = inPlace && tensorfile.IsHubBlob(file) && onnxfile.LiesBeside(file, path)
	}
	if inPlace {
		return path, func() {}, nil
	}
	temp, remove, err := atomicfile.MkdirTemp(mem.TempDir())
	if err != nil {
		return "", nil, cannotCopy(err)
	}
	for _, name := range append(names, filepath.Base(path)) {
		if err := copyFile(filepath.Join(temp, name), filepath.Join(folder, name)); err != nil {
			remove()
			return "", nil, err
		}
	}
	return filepath.Join(temp, filepath.Base(path)), remove, nil
}

// Files lists the files that [Load] reads: the model's file, and then those of its external weights.
// It loads no library, and does not check that they all exist.
func Files(path string) ([]string, error) {
	names, err := externalFiles(path)
	files := []string{path}
	for _, name := range names {
		if filepath.IsLocal(name) { // loading refuses the others
			files = append(files, filepath.Join(filepath.Dir(path), name))
		}
	}
	return files, err
}

func copyFile(to, from string) error {
	src, _, err := tensorfile.Open(from)
	if err != nil {
		return err
	}
	defer src.Close()
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return cannotCopy(err)
	}
	dst, err := os.Create(to)
	if err != nil {
		return cannotCopy(err)
	}
	_, err = io.Copy(dst, src)
	if err := errors.Join(err, dst.Close()); err != nil {
		return cannotCopy(err)
	}
	return nil
}

func cannotCopy(err error) error {
	return fmt.Errorf("its external data needs a temporary copy, so set TMPDIR to a folder with room for it: %w", err)
}

// A message is one of the types in onnx.proto that can lead to a tensor.
type message int

const (
	modelProto message = iota + 1
	functionProto
	graphProto
	nodeProto
	attributeProto
	sparseTensorProto
	tensorProto
	externalEntry
)

// fields gives the types of the fields that lead to external data, by their numbers.
var fields = map[message]map[protowire.Number]message{
	modelProto:        {7: graphProto, 25: functionProto},
	functionProto:     {7: nodeProto, 11: attributeProto},
	graphProto:        {1: nodeProto, 5: tensorProto, 15: sparseTensorProto},
	nodeProto:         {5: attributeProto},
	attributeProto:    {5: tensorProto, 6: graphProto, 10: tensorProto, 11: graphProto, 22: sparseTensorProto, 23: sparseTensorProto},
	sparseTensorProto: {1: tensorProto, 2: tensorProto},
	tensorProto:       {13: externalEntry},
}

const (
	maxNesting = 100 // as in the runtime's protobuf library
	maxEntry   = 1 << 16
)

var errNotProtobuf = errors.New("it is not a protocol buffer")

// externalFiles returns the sorted locations of a model's external data. A file that does not
// parse has none: it is in the runtime's own format, or the runtime says what is wrong with it.
func externalFiles(path string) ([]string, error) {
	f, size, err := tensorfile.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	s := scanner{file: f, r: bufio.NewReader(f), found: map[string]bool{}}
	if err := s.scan(modelProto, size, 0); errors.Is(err, errNotProtobuf) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(s.found)), nil
}

// A scanner walks a model's file, and seeks past the weights in it, which may be gigabytes.
type scanner struct {
	file  *os.File
	r     *bufio.Reader
	at    int64
	found map[string]bool
}

// scan reads the fields of a message up to an offset.
func (s *scanner) scan(kind message, end int64, depth int) error {
	if depth > maxNesting {
		return errNotProtobuf
	}
	const entryKey, entryValue = 1, 2
	var entry [entryValue + 1]string
	for s.at < end {
		number, size, delimited := s.field()
		switch inner := fields[kind][number]; {
		case number < 1 || size < 0 || size > end-s.at:
			return errNotProtobuf
		case delimited && inner != 0:
			if err := s.scan(inner, s.at+size, depth+1); err != nil {
				return err
			}
		case delimited && kind == externalEntry && number <= entryValue && size <= maxEntry:
			text := make([]byte, size)
			if _, err := io.ReadFull(s.r, text); err != nil {
				return err
			}
			entry[number], s.at = string(text), s.at+size
		default:
			if err := s.skip(size); err != nil {
				return err
			}
		}
	}
	if entry[entryKey] == "location" {
		s.found[entry[entryValue]] = true
	}
	return nil
}

// field reads up to a field's contents, and returns their size, which is negative if it fails.
func (s *scanner) field() (number protowire.Number, size int64, delimited bool) {
	head, _ := s.r.Peek(2 * binary.MaxVarintLen64) // fewer at the end of the file
	number, kind, tag := protowire.ConsumeTag(head)
	if tag < 0 {
		return 0, -1, false
	}
	if delimited = kind == protowire.BytesType; delimited {
		length, n := protowire.ConsumeVarint(head[tag:])
		if n < 0 {
			return 0, -1, false
		}
		size, tag = int64(length), tag+n
	} else {
		size = int64(protowire.ConsumeFieldValue(number, kind, head[tag:]))
	}
	_ = s.skip(int64(tag)) // they are in the buffer
	return number, size, delimited
}

func (s *scanner) skip(size int64) (err error) {
	if s.at += size; size <= int64(s.r.Buffered()) {
		_, err = s.r.Discard(int(size))
		return err
	}
	_, err = s.file.Seek(s.at, io.SeekStart)
	s.r.Reset(s.file)
	return err
}
