package worker

import (
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/ebbml/ebb/engine/exported"
	"github.com/ebbml/ebb/internal/files/atomicfile"
	"github.com/ebbml/ebb/internal/mem"
)

// heldFiles lets every worker load the model that the first did. The files stay open, so
// they outlast being removed or renamed over, and their hashes show any other change.
type heldFiles struct {
	path  string
	seed  maphash.Seed
	files []heldFile
}

type heldFile struct {
	*os.File
	hash uint64
}

func holdFiles(path string) (*heldFiles, error) {
	names, err := exported.Files(path)
	if err != nil {
		return nil, err
	}
	h := &heldFiles{path: path, seed: maphash.MakeSeed()}
	for _, name := range names {
		f, err := os.Open(name)
		if err == nil {
			h.files = append(h.files, heldFile{File: f})
			h.files[len(h.files)-1].hash, err = h.hash(f)
		}
		if err != nil {
			h.close()
			return nil, err
		}
	}
	return h, nil
}

func (h *heldFiles) close() {
	for _, f := range h.files {
		_ = f.Close()
	}
}

func contents(f *os.File) io.Reader { return io.NewSectionReader(f, 0, math.MaxInt64) }

func (h *heldFiles) hash(f *os.File) (uint64, error) {
	var sum maphash.Hash
	sum.SetSeed(h.seed)
	_, err := io.Copy(&sum, contents(f))
	return sum.Sum64(), err
}

func (h *heldFiles) matches(f *os.File, held heldFile) bool {
	hash, err := h.hash(f)
	return err == nil && hash == held.hash
}

// areAt reports whether loading a path would read the model as it first was.
func (h *heldFiles) areAt(path string) bool {
	names, err := exported.Files(path)
	return err == nil && slices.EqualFunc(names, h.files, func(name string, held heldFile) bool {
		f, err := os.Open(name)
		if err != nil {
			return false
		}
		defer f.Close()
		return h.matches(f, held)
	})
}

// overwritten returns the place of a file that no longer holds what it did, or -1.
func (h *heldFiles) overwritten() int {
	return slices.IndexFunc(h.files, func(f heldFile) bool { return !h.matches(f.File, f) })
}

// intact reports whether the model can still be had.
func (h *heldFiles) intact() bool { return h.areAt(h.path) || h.overwritten() < 0 }

// restore copies the files as they first were, and returns the path of the model among the copies.
func (h *heldFiles) restore() (path string, remove func(), err error) {
	const advice = "or reload the models with SIGHUP"
	if i := h.overwritten(); i >= 0 {
		return "", nil, fmt.Errorf("%s was overwritten after it was loaded; put it back, %s", filepath.Base(h.files[i].Name()), advice)
	}
	folder, remove, err := atomicfile.MkdirTemp(mem.TempDir())
	from, _ := filepath.Abs(filepath.Dir(h.files[0].Name()))
	within := func(name string) string {
		name, _ = filepath.Abs(name) // if these fail, so does the check of the copy
		relative, _ := filepath.Rel(from, name)
		return filepath.Join(folder, relative)
	}
	for i := 0; i < len(h.files) && err == nil; i++ {
		if err = copyTo(within(h.files[i].Name()), h.files[i].File); err != nil {
			remove()
		}
	}
	if err != nil {
		return "", nil, fmt.Errorf("its files were replaced, so make room in TMPDIR for a copy of the old ones, %s: %w", advice, err)
	}
	return within(h.path), remove, nil
}

func copyTo(name string, from *os.File) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	to, err := os.Create(name)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, contents(from))
	return errors.Join(err, to.Close())
}
