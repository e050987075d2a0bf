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
	head, err := encodeHeader(entries, metadata)
	if err != nil {
		return fmt.Errorf("save %s: %w", path, err)
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		if _, err := w.Write(head); err != nil {
			return fmt.Errorf("save %s: %w", path, err)
		}
		for _, e := range entries {
			if _, err := tensors[e.Name].WriteTo(w); err != nil {
				return fmt.Errorf("save %s: tensor %q: %w", path, e.Name, err)
			}
		}
		return nil
	})
}

// layOut orders the tensors by type and then name, as the reference library does.
func layOut(tensors map[string]ebb.Tensor) ([]Entry, error) {
	entries := make([]Entry, 0, len(tensors))
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		if name == metadataKey || !utf8.ValidString(name) {
			return nil, fmt.Errorf("a tensor cannot be named %q: a name is valid UTF-8, and not %s", name, metadataKey)
		}
		t := tensors[name]
		e := Entry{Name: name, DType: t.DType(), Shape: append([]int{}, t.Shape()...)}
		e.Bytes = int64(t.Len()) * int64(e.DType.Size())
		// Asking last also catches a release by another goroutine meanwhile.
		if err := t.Err(); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name, err)
		}
		e.Type = storedTypes[typeIndex(e.DType)].name
		entries = append(entries, e)
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(typeIndex(a.DType), typeIndex(b.DType)) })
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
