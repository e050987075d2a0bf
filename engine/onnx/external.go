package onnx

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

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

// externalFiles returns the sorted locations of a model's external data. A file that is malformed
// has none: it is in the runtime's own format, or the runtime says what is wrong with it.
func externalFiles(path string) ([]string, error) {
	model, err := onnxfile.Read(path)
	if errors.Is(err, onnxfile.ErrMalformed) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return model.External, nil
}
