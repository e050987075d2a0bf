package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/atomicfile"
)

// Save writes tensors of any type and layout to one file, a piece at a time. The
// same tensors always give the same bytes. The file is replaced atomically, so a
// failure or a kill leaves the old one whole. Windows may refuse to replace a file
// while it is mapped.
func Save(path string, tensors map[string]ebb.Tensor) error {
	return SaveWithMetadata(path, tensors, nil)
}

// SaveWithMetadata is [Save], and also stores metadata. If there is any, Python's
// transformers wants it to map "format" to "pt".
func SaveWithMetadata(path string, tensors map[string]ebb.Tensor, metadata map[string]string) error {
	entries, err := layOut(tensors)
	if err != nil {
		return fmt.Errorf("save %s: %w", path, err)
	}
	return write(path, entries, metadata, func(w io.Writer, e Entry) error {
		_, err := tensors[e.Name].WriteTo(w)
		return err
	})
}

// SaveEach is [SaveWithMetadata] for tensors that would not all fit in memory. The entries give
// the Name, DType and Shape of each. It calls compute for one at a time, in a region of s.
func SaveEach(s ebb.Scope, path string, entries []Entry, metadata map[string]string, compute func(s ebb.Scope, name string) ebb.Tensor) error {
	entries, err := arrange(slices.Clone(entries))
	if err != nil {
		return fmt.Errorf("save %s: %w", path, err)
	} else if compute == nil {
		return fmt.Errorf("save %s: the function is nil", path)
	}
	return write(path, entries, metadata, func(w io.Writer, e Entry) error {
		return s.Do(func(s ebb.Scope) error {
			t := compute(s, e.Name)
			if t.Err() == nil && (t.DType() != e.DType || !slices.Equal(t.Shape(), e.Shape)) {
				return fmt.Errorf("%w: it is %v%v, and its entry says %v%v", ebb.ErrShape, t.DType(), t.Shape(), e.DType, e.Shape)
			}
			_, err := t.WriteTo(w)
			return err
		})
	})
}

func write(path string, entries []Entry, metadata map[string]string, writeOne func(io.Writer, Entry) error) error {
	head, err := encodeHeader(entries, metadata)
	if err != nil {
		return fmt.Errorf("save %s: %w", path, err)
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		if _, err := w.Write(head); err != nil {
			return fmt.Errorf("save %s: %w", path, err)
		}
		for _, e := range entries {
			if err := writeOne(w, e); err != nil {
				return fmt.Errorf("save %s: tensor %q: %w", path, e.Name, err)
			}
		}
		return nil
	})
}

func layOut(tensors map[string]ebb.Tensor) ([]Entry, error) {
	entries := make([]Entry, 0, len(tensors))
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		t := tensors[name]
		entries = append(entries, Entry{Name: name, DType: t.DType(), Shape: t.Shape()})
		// Asking last also catches a release by another goroutine meanwhile.
		if err := t.Err(); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name, err)
		}
	}
	return arrange(entries)
}

// arrange completes the entries, and orders them by type and then name, as the reference library does.
func arrange(entries []Entry) ([]Entry, error) {
	seen := map[string]bool{}
	for i := range entries {
		e := &entries[i]
		if e.Name == metadataKey || !utf8.ValidString(e.Name) {
			return nil, fmt.Errorf("a tensor cannot be named %q: a name is valid UTF-8, and not %s", e.Name, metadataKey)
		} else if seen[e.Name] || e.DType == 0 || typeIndex(e.DType) < 0 {
			return nil, fmt.Errorf("tensor %q is listed twice, or has no type", e.Name)
		}
		seen[e.Name], e.Type, e.Shape, e.Bytes = true, storedTypes[typeIndex(e.DType)].name, append([]int{}, e.Shape...), int64(e.DType.Size())
		for _, size := range e.Shape {
			e.Bytes *= int64(size)
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(typeIndex(a.DType), typeIndex(b.DType)), cmp.Compare(a.Name, b.Name))
	})
	return entries, nil
}

// encodeHeader returns all that precedes the data, padded so that it is aligned.
func encodeHeader(entries []Entry, metadata map[string]string) ([]byte, error) {
	var members []string
	for key, value := range metadata {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return nil, fmt.Errorf("the metadata under %q is not valid UTF-8", key)
		}
	}
	if len(metadata) > 0 {
		members = append(members, toJSON(metadataKey)+":"+toJSON(metadata))
	}
	offset := int64(0)
	for _, e := range entries {
		members = append(members, fmt.Sprintf(`%s:{"dtype":%q,"shape":%s,"data_offsets":[%d,%d]}`,
			toJSON(e.Name), e.Type, toJSON(e.Shape), offset, offset+e.Bytes))
		offset += e.Bytes
	}
	text := "{" + strings.Join(members, ",") + "}"
	text += strings.Repeat(" ", -len(text)&7)
	if len(text) > maxHeader {
		return nil, fmt.Errorf("the names and metadata take %d bytes, and the format's limit is %d", len(text), maxHeader)
	}
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...), nil
}

// toJSON leaves <, > and & as they are, which json.Marshal would not.
func toJSON[T string | []int | map[string]string](v T) string {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(v) // none of these types can fail
	return strings.TrimSuffix(buf.String(), "\n")
}
