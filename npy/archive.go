package npy

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/ebbml/ebb/internal/files/tensorfile"
)

// maxDeflateRatio is the most that deflate can shrink anything.
const maxDeflateRatio = 1032

// walkArchive gives visit each array's header, and a reader at its data.
func walkArchive(f io.ReaderAt, size int64, visit func(io.Reader, Entry) error) error {
	members, err := listMembers(f, size)
	if err != nil {
		return err
	}
	return visitMembers(members, visit)
}

func visitMembers(members []*zip.File, visit func(io.Reader, Entry) error) error {
	for _, m := range members {
		if err := visitMember(m, visit); err != nil {
			return fmt.Errorf("array %.200q: %w", arrayName(m), err)
		}
	}
	return nil
}

func membersNamed(all []*zip.File, names []string) (chosen []*zip.File, err error) {
	byName := map[string]*zip.File{}
	for _, m := range all {
		byName[arrayName(m)] = m
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if byName[name] == nil {
			const shown = 20
			have := slices.Sorted(maps.Keys(byName))
			return nil, fmt.Errorf("there is no array %.200q among its %d, which include %.200q", name, len(have), have[:min(len(have), shown)])
		}
		chosen = append(chosen, byName[name])
	}
	return chosen, nil
}

func arrayName(m *zip.File) string { return strings.TrimSuffix(m.Name, ".npy") }

func visitMember(m *zip.File, visit func(io.Reader, Entry) error) error {
	r, err := m.Open()
	if err != nil {
		return err
	}
	defer r.Close()
	e, err := readHeader(r, int64(m.UncompressedSize64))
	if err != nil {
		return err
	}
	e.Name = arrayName(m)
	return visit(r, e)
}

// listMembers returns the members that should hold arrays, once it knows that
// the file is large enough to hold what they claim.
func listMembers(f io.ReaderAt, size int64) ([]*zip.File, error) {
	archive, err := zip.NewReader(f, size)
	// Names are only keys here, so none is insecure.
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, notNPZ(tensorfile.KindOf(f), err)
	}
	var members []*zip.File
	seen, room := map[string]bool{}, uint64(size)
	for _, m := range archive.File {
		name, ratio := arrayName(m), uint64(1)
		if m.Method == zip.Deflate {
			ratio = maxDeflateRatio
		}
		const encrypted = 1
		switch {
		case strings.HasSuffix(m.Name, "/") || strings.HasPrefix(m.Name, "__MACOSX/"):
			continue // what zipping a folder adds
		case path.Base(m.Name) == "data.pkl":
			return nil, errors.New("not an .npz file: it is a pickled PyTorch checkpoint, which can run code and so is never loaded")
		case seen[name]:
			return nil, fmt.Errorf("the archive names the array %.200q twice", name)
		case m.Flags&encrypted != 0:
			return nil, fmt.Errorf("array %.200q is encrypted", name)
		case m.Method != zip.Store && m.Method != zip.Deflate:
			return nil, fmt.Errorf("array %.200q is compressed by zip method %d, and ebb reads only stored and deflated ones", name, m.Method)
		case m.CompressedSize64 > room || m.UncompressedSize64 > ratio*m.CompressedSize64:
			return nil, fmt.Errorf("array %.200q claims %d bytes, which the archive is too small to hold", name, m.UncompressedSize64)
		}
		seen[name] = true
		room -= m.CompressedSize64
		members = append(members, m)
	}
	return members, nil
}

func notNPZ(kind tensorfile.Kind, cause error) error {
	switch kind {
	case tensorfile.Zip:
		return fmt.Errorf("the archive is cut short or damaged: %w", cause)
	case tensorfile.NPY:
		return fmt.Errorf("not an .npz file: it is %s, which Load reads", kind)
	case "":
		return fmt.Errorf("not an .npz file: %w", cause)
	}
	return fmt.Errorf("not an .npz file: it is %s", kind)
}
