// Package npy reads and writes NumPy's .npy files, and its .npz archives of them.
//
// Arrays of either byte order, in C or Fortran order, load as dense tensors. int16
// and uint16 load as Int32, and uint32 and uint64 as Int64, the last only if every
// value fits. Pickled, structured, string, complex and date arrays give
// [ebb.ErrDType].
package npy

import (
	"fmt"
	"io"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/array"
	"github.com/ebbml/ebb/internal/files/atomicfile"
	"github.com/ebbml/ebb/internal/files/tensorfile"
	"github.com/ebbml/ebb/internal/op"
)

// Load reads an .npy file into a new tensor that s owns. If it fails, it leaves
// nothing in s and records no error there. An array in Fortran order takes twice
// its size while it loads. A file that is written meanwhile is an error.
func Load(s ebb.Scope, path string) (ebb.Tensor, error) {
	f, err := tensorfile.Watch(path)
	if err != nil {
		return ebb.Tensor{}, err
	}
	defer f.Close()
	var t ebb.Tensor
	e, err := readHeader(f, f.Size)
	if err == nil {
		t, err = readData(s, f, e)
	}
	if err := f.Check(); err != nil {
		t.Release()
		return ebb.Tensor{}, err
	}
	if err != nil {
		return ebb.Tensor{}, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

func readData(s ebb.Scope, r io.Reader, e Entry) (t ebb.Tensor, err error) {
	element, err := elementOf(e.Type)
	if err != nil {
		return t, err
	}
	return readElements(s, r, e, element)
}

func readElements(s ebb.Scope, r io.Reader, e Entry, element tensorfile.Element) (t ebb.Tensor, err error) {
	if len(e.Shape) > op.MaxRank {
		return t, fmt.Errorf("%w: the array has %d axes, and the limit is %d", ebb.ErrShape, len(e.Shape), op.MaxRank)
	}
	if !e.FortranOrder {
		return element.Read(s, r, e.Shape)
	}
	reversed := slices.Clone(e.Shape)
	slices.Reverse(reversed)
	err = s.Do(func(s ebb.Scope) error {
		stored, err := element.Read(s, r, reversed)
		if err == nil {
			t = s.Keep(s.Contiguous(s.Transpose(stored)))
		}
		return err
	})
	if err != nil {
		t.Release()
	}
	return t, err
}

// Save writes a tensor of any layout to an .npy file, a piece at a time, with the
// bytes that numpy.save gives it in C order. The file is replaced atomically. NumPy
// has no BFloat16, so that gives [ebb.ErrDType].
func Save(path string, t ebb.Tensor) error {
	if _, err := encodeHeader(t); err != nil {
		return fmt.Errorf("save %s: %w", path, err)
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		if err := writeArray(w, array.Of("", t)); err != nil {
			return fmt.Errorf("save %s: %w", path, err)
		}
		return nil
	})
}
