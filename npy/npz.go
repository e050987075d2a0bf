package npy

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/array"
	"github.com/ebbml/ebb/internal/files/atomicfile"
	"github.com/ebbml/ebb/internal/files/tensorfile"
)

// LoadNPZ is [Load] for every array of an .npz file, compressed or not. It returns
// them by name, and checks their checksums.
func LoadNPZ(s ebb.Scope, path string) (map[string]ebb.Tensor, error) {
	tensors, err := loadArchive(s, path, func(all []*zip.File) ([]*zip.File, error) { return all, nil })
	if errors.Is(err, ebb.ErrDType) {
		err = fmt.Errorf("%w; npy.LoadArrays loads the other arrays by name", err)
	}
	return tensors, err
}

// LoadArrays is [LoadNPZ] for the named arrays alone. It does not read the others, so they
// may be of any type, such as the strings that label the rows of a matrix.
func LoadArrays(s ebb.Scope, path string, names ...string) (map[string]ebb.Tensor, error) {
	return loadArchive(s, path, func(all []*zip.File) ([]*zip.File, error) { return membersNamed(all, names) })
}

func loadArchive(s ebb.Scope, path string, choose func([]*zip.File) ([]*zip.File, error)) (map[string]ebb.Tensor, error) {
	f, err := tensorfile.Watch(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	tensors := map[string]ebb.Tensor{}
	members, err := listMembers(f, f.Size)
	if err == nil {
		members, err = choose(members)
	}
	if err == nil {
		err = visitMembers(members, func(r io.Reader, e Entry) error {
			t, err := readData(s, r, e)
			if err == nil {
				tensors[e.Name] = t
				// Package zip compares the checksum once it meets the end.
				_, err = io.Copy(io.Discard, r)
			}
			return err
		})
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	if err := cmp.Or(f.Check(), err); err != nil {
		for _, t := range tensors {
			t.Release()
		}
		return nil, err
	}
	return tensors, nil
}

// SaveNPZ is [Save] for several tensors, which go into an .npz file as
// numpy.savez writes one. The same tensors always give the same bytes.
func SaveNPZ(path string, tensors map[string]ebb.Tensor) error {
	return saveArchive(path, tensors, zip.Store)
}

// SaveCompressedNPZ is [SaveNPZ], but compresses as numpy.savez_compressed does.
func SaveCompressedNPZ(path string, tensors map[string]ebb.Tensor) error {
	return saveArchive(path, tensors, zip.Deflate)
}

func saveArchive(path string, tensors map[string]ebb.Tensor, method uint16) error {
	var arrays []array.Array
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		if _, err := encodeHeader(tensors[name]); err != nil {
			return fmt.Errorf("save %s: array %q: %w", path, name, err)
		}
		arrays = append(arrays, array.Of(name, tensors[name]))
	}
	return saveArrays(context.Background(), path, arrays, method)
}

func saveArrays(ctx context.Context, path string, arrays []array.Array, method uint16) error {
	seen := map[string]bool{}
	for _, a := range arrays {
		if !utf8.ValidString(a.Name) || strings.ContainsRune(a.Name, 0) {
			return fmt.Errorf("save %s: an array cannot be named %q: a name is valid UTF-8 with no NUL", path, a.Name)
		} else if seen[a.Name] {
			return fmt.Errorf("save %s: two arrays are named %.200q", path, a.Name)
		}
		seen[a.Name] = true
	}
	zipEpoch := time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)
	return atomicfile.Write(path, func(w io.Writer) error {
		archive := zip.NewWriter(w)
		for _, a := range arrays {
			member, err := archive.CreateHeader(&zip.FileHeader{Name: a.Name + ".npy", Method: method, Modified: zipEpoch})
			if err == nil {
				err = writeArray(cancellable{ctx, member}, a)
			}
			if err != nil {
				return fmt.Errorf("save %s: array %.200q: %w", path, a.Name, err)
			}
		}
		return archive.Close()
	})
}
