package gguf

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"reflect"
	"strings"
	"testing/fstest"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ebbml/ebb/internal/files/jsonfile"
)

// A Folder is the small files of the Hugging Face model that a GGUF file stands for. What cannot
// be translated is an error only for the file that would hold it.
type Folder struct {
	files  fstest.MapFS
	errors map[string]error
}

// Open opens one of the files.
func (f *Folder) Open(name string) (fs.File, error) {
	if err := f.errors[name]; err != nil {
		return nil, err
	}
	return f.files.Open(name)
}

type object = map[string]any

var translations = map[string]func(*metadata) object{
	"config.json":            (*metadata).config,
	"generation_config.json": (*metadata).generationConfig,
	"tokenizer.json":         (*metadata).tokenizer,
	"tokenizer_config.json":  (*metadata).tokenizerConfig,
}

// InFolder reports whether every Folder has a file.
func InFolder(name string) bool { return translations[name] != nil }

// Folder translates the file's metadata.
func (f *File) Folder() *Folder {
	folder, values := &Folder{fstest.MapFS{}, map[string]error{}}, f.asJSON()
	for name, translate := range translations {
		m := &metadata{jsonfile.NewSettings(f.Name(), values), f}
		contents := translate(m)
		var text bytes.Buffer
		if m.Err() == nil {
			encoder := json.NewEncoder(&text)
			encoder.SetEscapeHTML(false)
			if err := encoder.Encode(contents); err != nil {
				m.Failf("%w", err)
			}
		}
		folder.files[name], folder.errors[name] = &fstest.MapFile{Data: text.Bytes(), Mode: 0o444}, m.Err()
	}
	if folder.errors["config.json"] == nil {
		folder.errors["config.json"] = f.checkTypes()
	}
	return folder
}

// metadata accounts for a file's keys as Settings does for those of a JSON file.
type metadata struct {
	*jsonfile.Settings
	file *File
}

func (f *File) asJSON() map[string]json.RawMessage {
	values := map[string]json.RawMessage{}
	for key, value := range f.Metadata {
		if text, ok := value.(string); ok {
			values[key], _ = jsontext.AppendQuote(nil, text) // which replaces what is not UTF-8
		} else if reflect.TypeOf(value).Kind() == reflect.Slice {
			values[key] = json.RawMessage(`["…"]`) // arrays are long, so list reads them in place
		} else if values[key], _ = json.Marshal(value); values[key] == nil {
			values[key] = fmt.Appendf(nil, `"%v"`, value) // NaN or an infinity, which no number can take
		}
	}
	return values
}

// list returns the array under a key, or nil if there is none.
func list[T any](m *metadata, key string) []T {
	m.Ignore(key)
	values, ok := m.file.Metadata[key].([]T)
	if !ok && m.Has(key) {
		m.Failf("%s is %s, want an array of %T", key, Describe(m.file.Metadata[key]), *new(T))
	}
	return values
}

// need takes a key that has no default.
func need[T any](m *metadata, key string) (value T) {
	if !m.Take(key, &value) {
		m.Failf("the key %s is missing", key)
	}
	return value
}

// carry copies a key into a file under another name, if it is set.
func carry[T any](m *metadata, key string, to object, name string) (value T) {
	if m.Take(key, &value) {
		to[name] = value
	}
	return value
}

// refuseUnread refuses the keys with a prefix that nothing has accounted for.
func (m *metadata) refuseUnread(prefix string) {
	for _, key := range m.Keys() {
		if strings.HasPrefix(key, prefix) {
			m.RefuseUnread(key)
		}
	}
}
