// Package jsonfile reads the JSON files that come with a model, such as
// config.json, with errors that say where a file went wrong. [Settings] and
// [ReadKnown] also see to it that no key of such a file goes unnoticed.
package jsonfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read decodes the file at path into v. It refuses a file of more than limit
// bytes, and honours a UTF-8 or UTF-16 byte-order mark.
func Read(path string, limit int64, v any) error {
	data, err := readText(path, limit)
	if err != nil {
		return err
	}
	return decode(path, data, v)
}

// ReadKnown is [Read], but if v has no field for some key, it fills the rest of v and
// returns an error that names the key and matches [errors.ErrUnsupported].
func ReadKnown(path string, limit int64, v any) error {
	data, err := readText(path, limit)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	unknown := decoder.Decode(v)
	if unknown == nil && len(bytes.TrimSpace(data[decoder.InputOffset():])) == 0 {
		return nil
	}
	// Any other fault comes first, and Unmarshal describes it better.
	if err := decode(path, data, v); err != nil {
		return err
	}
	return fmt.Errorf("%s: %.100s: %w", path, strings.TrimPrefix(fmt.Sprint(unknown), "json: "), errors.ErrUnsupported)
}

func readText(path string, limit int64) ([]byte, error) {
	data, err := readAtMost(path, limit)
	if err != nil {
		return nil, err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, err)
	case IsLFSPointer(data):
		return nil, fmt.Errorf("%s is a Git LFS pointer, not the file itself: run \"git lfs pull\" in its folder", path)
	case len(bytes.TrimSpace(data)) == 0:
		return nil, fmt.Errorf("%s is empty", path)
	}
	return data, nil
}

func decode(path string, data []byte, v any) error {
	err := json.Unmarshal(data, v)
	if err == nil {
		return nil
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("%s:%d: not valid JSON: %w", path, lineAt(data, syntax.Offset), err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := "the top level"
		if mismatch.Field != "" {
			field = fmt.Sprintf("%q", mismatch.Field)
		}
		return fmt.Errorf("%s:%d: %s holds a JSON %s, want %s",
			path, lineAt(data, mismatch.Offset), field, mismatch.Value, mismatch.Type.Kind())
	}
	return fmt.Errorf("%s: %w", path, err)
}

// IsLFSPointer reports whether head, the first 64 bytes of a file or more,
// opens the stub that Git leaves in place of a large file when LFS is absent.
func IsLFSPointer(head []byte) bool {
	return bytes.HasPrefix(head, []byte("version https://git-lfs.github.com/spec/"))
}

func readAtMost(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	tooLarge := fmt.Errorf("%s is larger than the limit of %d bytes", path, limit)
	if info.Mode().IsRegular() && info.Size() > limit {
		return nil, tooLarge
	}
	// A pipe reports no size, so the read has a limit of its own.
	buf := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	if _, err := buf.ReadFrom(io.LimitReader(f, limit+1)); err != nil {
		return nil, err
	}
	if int64(buf.Len()) > limit {
		return nil, tooLarge
	}
	return buf.Bytes(), nil
}

// lineAt returns the line of the byte before offset, the last that the decoder read.
func lineAt(data []byte, offset int64) int {
	end := min(max(offset-1, 0), int64(len(data)))
	return 1 + bytes.Count(data[:end], []byte{'\n'})
}
