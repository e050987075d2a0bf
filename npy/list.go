package npy

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/tensorfile"
)

// An Entry describes an array in a file.
type Entry struct {
	Name         string    // "" in an .npy file
	Type         string    // NumPy's code for the stored type, such as "<f4", or "structured"
	DType        ebb.DType // what loading gives, or 0 if it refuses the type
	Shape        []int
	FortranOrder bool
	Bytes        int64 // as stored, before any compression
}

// List describes the array in an .npy file, or those in an .npz file, sorted by
// name. It checks the headers as loading does, and reads no data.
func List(path string) ([]Entry, error) {
	f, size, err := tensorfile.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	entries := make([]Entry, 0, 1)
	if tensorfile.KindOf(f) == tensorfile.Zip {
		err = walkArchive(f, size, func(_ io.Reader, e Entry) error {
			entries = append(entries, e)
			return nil
		})
	} else {
		entries = entries[:1]
		entries[0], err = readHeader(f, size)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, nil
}
