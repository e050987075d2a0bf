// Package tensorfile holds what the readers of tensor files share: opening
// a file, naming one that is something else, checking a declared shape, and
// turning stored elements into ebb's types.
package tensorfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/jsonfile"
)

// Stat is os.Stat, but names a broken symbolic link, which a copy of a folder in the
// hub's cache is full of. "No such file" would deny what the folder's listing shows.
func Stat(path string) (os.FileInfo, error) {
	info, err := os.Stat(path)
	if errors.Is(err, os.ErrNotExist) {
		if target, err := os.Readlink(path); err == nil {
			return nil, fmt.Errorf("%s is a broken symbolic link to %q", path, target)
		}
	}
	return info, err
}

// Open opens a regular file and returns its size.
func Open(path string) (*os.File, int64, error) {
	// Opening a named pipe would wait for a writer, so look first.
	if info, err := Stat(path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, 0, err
	} else if err == nil && info.IsDir() {
		return nil, 0, fmt.Errorf("%s is a folder, not a file", path)
	} else if err == nil && !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%s is not a regular file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err != nil {
		f.Close()
		return nil, 0, err
	}
	return f, info.Size(), nil
}

// HeadSize is how much of a file [Recognize] needs.
const HeadSize = 64

// A Kind of file is named as it reads after "it is".
type Kind string

// The kinds that ebb reads.
const (
	Safetensors Kind = "a safetensors file"
	NPY         Kind = "a NumPy .npy file"
	GGUF        Kind = "a GGUF file"
	Zip         Kind = "a zip archive, such as an .npz file or a pickled PyTorch checkpoint"
)

// LFSPointer is what a clone without Git LFS has in place of a large file.
const LFSPointer Kind = `a Git LFS pointer in place of the data: run "git lfs pull" in its folder`

// Recognize guesses from its first bytes what a file is, or returns "".
func Recognize(head []byte) Kind {
	has := func(prefix string) bool { return bytes.HasPrefix(head, []byte(prefix)) }
	text := bytes.TrimLeft(head, "\ufeff \t\r\n")
	switch {
	case len(head) == 0:
		return "empty"
	case has("\x93NUMPY"):
		return NPY
	case len(head) > 8 && string(head[4:9]) == "\x00\x00\x00\x00{":
		return Safetensors
	case has("PK\x03\x04"), has("PK\x05\x06"):
		return Zip
	case jsonfile.IsLFSPointer(text):
		return LFSPointer
	case has("\x80\x02"), has("\x80\x03"), has("\x80\x04"), has("\x80\x05"):
		return "a Python pickle, which can run code and so is never loaded"
	case has("GGUF"):
		return GGUF
	case has("\x89HDF"):
		return "an HDF5 file"
	case has("\x1f\x8b\x08"):
		return "compressed with gzip"
	case bytes.ContainsRune(head, 0):
		return ""
	case bytes.HasPrefix(text, []byte("<")):
		return "an HTML or XML page, probably from a download that failed"
	case bytes.HasPrefix(text, []byte("{")):
		return "JSON text"
	}
	return ""
}

// KindOf is [Recognize] for an open file.
func KindOf(f io.ReaderAt) Kind {
	head := make([]byte, HeadSize)
	n, err := f.ReadAt(head, 0)
	if err != nil && err != io.EOF {
		return ""
	}
	return Recognize(head[:n])
}

// Len returns the number of elements in a shape whose sizes are not negative. It
// fails if their bytes could not be counted, even where a 0 cancels them.
func Len(shape []int) (int64, error) {
	const limit = math.MaxInt64 / 64
	n := int64(1)
	for _, size := range shape {
		if int64(size) > limit/n {
			return 0, fmt.Errorf("%w: the size of %v overflows", ebb.ErrShape, shape)
		}
		n *= int64(max(size, 1))
	}
	if slices.Contains(shape, 0) {
		return 0, nil
	}
	return n, nil
}

// MaxRank is the most axes that a header may declare, which is NumPy's limit.
const MaxRank = 64
