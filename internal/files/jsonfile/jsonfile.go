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
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ebbml/ebb/internal/files/modelfile"
)

// Read decodes a file into v. It refuses a file of more than limit
// bytes, and honours a UTF-8 or UTF-16 byte-order mark.
func Read(file modelfile.File, limit int64, v any) error {
	data, err := ReadText(file, limit)
	if err != nil {
		return err
	}
	return decode(file, data, v)
}

// ReadKnown is [Read], but if v has no field for some key, it fills the rest of v and
// returns an error that names the key and matches [errors.ErrUnsupported].
func ReadKnown(file modelfile.File, limit int64, v any) error {
	data, err := ReadText(file, limit)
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
	if err := decode(file, data, v); err != nil {
		return err
	}
	return fmt.Errorf("%s: %.100s: %w", file, strings.TrimPrefix(fmt.Sprint(unknown), "json: "), errors.ErrUnsupported)
}

// ReadText returns the text of a file as UTF-8, within the same limits as [Read].
func ReadText(file modelfile.File, limit int64) ([]byte, error) {
	data, err := readAtMost(file, limit)
	if err != nil {
		return nil, err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", file, err)
	case IsLFSPointer(data):
		return nil, fmt.Errorf("%s is a Git LFS pointer, not the file itself: run \"git lfs pull\" in its folder", file)
	case len(bytes.TrimSpace(data)) == 0:
		return nil, fmt.Errorf("%s is empty", file)
	}
	return data, nil
}

func decode(file modelfile.File, data []byte, v any) error {
	err := json.Unmarshal(data, v)
	if err == nil {
		return nil
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("%s:%d: not valid JSON: %w", file, lineAt(data, syntax.Offset), err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := "the top level"
		if mismatch.Field != "" {
			field = fmt.Sprintf("%q", mismatch.Field)
		}
		return fmt.Errorf("%s:%d: %s holds a JSON %s, want %s",
			file, lineAt(data, mismatch.Offset), field, mismatch.Value, mismatch.Type.Kind())
	}
	return fmt.Errorf("%s: %w", file, err)
}

// IsLFSPointer reports whether head, the first 64 bytes of a file or more,
// opens the stub that Git leaves in place of a large file when LFS is absent.
func IsLFSPointer(head []byte) bool {
	return bytes.HasPrefix(head, []byte("version https://git-lfs.github.com/spec/"))
}

func readAtMost(file modelfile.File, limit int64) ([]byte, error) {
	f, err := file.Open()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	tooLarge := fmt.Errorf("%s is larger than the limit of %d bytes", file, limit)
	if info.Mode().IsRegular() && info.Size() > limit {
		return nil, tooLarge
	}
	// A pipe reports no size, and an archive may misreport it, so the read has a limit of its own.
	buf := bytes.NewBuffer(make([]byte, 0, min(max(info.Size(), 0), limit)+bytes.MinRead))
	if _, err := buf.ReadFrom(io.LimitReader(f, limit+1)); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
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
