package jsonfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Settings is a JSON object whose every key must be accounted for. A loader honours
// keys with Take or Decode, refuses those that it cannot follow with Only or Refuse,
// and lists those that change no result in Ignore. Finish then refuses any other.
//
// A null counts as a key that is left out. The first error is kept for Err and Finish,
// so the calls in between need no checks.
type Settings struct {
	file   *settingsFile
	prefix string // the keys that lead to this object, such as "size."
	values map[string]json.RawMessage
	seen   map[string]bool
}

// A settingsFile is what the objects of one file share.
type settingsFile struct {
	path    string
	objects []*Settings
	err     error
}

func (f *settingsFile) object(prefix string) *Settings {
	s := &Settings{file: f, prefix: prefix, seen: map[string]bool{}}
	f.objects = append(f.objects, s)
	return s
}

// NewSettings wraps an object that was read from the file at path.
func NewSettings(path string, values map[string]json.RawMessage) *Settings {
	s := (&settingsFile{path: path}).object("")
	s.values = values
	return s
}

// Exists reports whether the object was there, even if it is empty.
func (s *Settings) Exists() bool { return s.values != nil }

// Keys returns all the keys, sorted.
func (s *Settings) Keys() []string { return slices.Sorted(maps.Keys(s.values)) }

// Raw returns a copy of the whole object.
func (s *Settings) Raw() map[string]json.RawMessage { return maps.Clone(s.values) }

// Has reports whether key is set.
func (s *Settings) Has(key string) bool { return s.values[key] != nil && !s.IsNull(key) }

// IsNull reports whether key holds null, for the few keys where that differs from
// leaving them out.
func (s *Settings) IsNull(key string) bool { return string(s.values[key]) == "null" }

// IsObject reports whether key holds an object.
func (s *Settings) IsObject(key string) bool { return bytes.HasPrefix(s.values[key], []byte("{")) }

// Take decodes the value of key into v, and reports whether it did.
func (s *Settings) Take(key string, v any) bool {
	if s.seen[key] = true; !s.Has(key) {
		return false
	}
	err := json.Unmarshal(s.values[key], v)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		s.Failf("%.80q holds a JSON %s, want %s", s.prefix+key, mismatch.Value, mismatch.Type.Kind())
	} else if err != nil {
		s.Failf("%.80q: %w", s.prefix+key, err)
	}
	return err == nil
}

// Decode calls Take for each field with a json tag in the struct that v points to.
func (s *Settings) Decode(v any) {
	for field, value := range reflect.ValueOf(v).Elem().Fields() {
		if key := field.Tag.Get("json"); key != "" {
			s.Take(key, value.Addr().Interface())
		}
	}
}

// Object returns the object under key, which is empty if key is not set. Finish on
// any object of a file checks them all.
func (s *Settings) Object(key string) *Settings {
	inner := s.file.object(s.prefix + key + ".")
	s.Take(key, &inner.values)
	return inner
}

// Only refuses key unless it is left out or equals one of allowed, each written in JSON.
func (s *Settings) Only(key string, allowed ...string) {
	var got any
	if !s.Take(key, &got) || slices.ContainsFunc(allowed, func(text string) bool {
		var want any
		return json.Unmarshal([]byte(text), &want) == nil && reflect.DeepEqual(got, want)
	}) {
		return
	}
	if len(allowed) == 0 {
		s.Unsupportedf("%s", s.describe(key))
	} else {
		s.Unsupportedf("%s, not %s", s.describe(key), strings.Join(allowed, " or "))
	}
}

// Refuse refuses any of the keys, which are separated by white space, that is set.
func (s *Settings) Refuse(keys string) {
	for key := range strings.FieldsSeq(keys) {
		s.Only(key)
	}
}

// RefuseUnread is [Settings.Refuse] for those of the keys that nothing has accounted for yet.
func (s *Settings) RefuseUnread(keys string) {
	for key := range strings.FieldsSeq(keys) {
		if !s.seen[key] {
			s.Only(key)
		}
	}
}

// Ignore accepts the keys, which are separated by white space, as changing no result.
func (s *Settings) Ignore(keys string) {
	for key := range strings.FieldsSeq(keys) {
		s.seen[key] = true
	}
}

// Failf records an error about the file, unless it has one already.
func (s *Settings) Failf(format string, args ...any) {
	if s.file.err == nil {
		s.file.err = fmt.Errorf("%s: %w", s.file.path, fmt.Errorf(format, args...))
	}
}

// Unsupportedf is Failf for an error that matches [errors.ErrUnsupported].
func (s *Settings) Unsupportedf(format string, args ...any) {
	s.Failf("%s: %w", fmt.Sprintf(format, args...), errors.ErrUnsupported)
}

// Err returns the file's first error.
func (s *Settings) Err() error { return s.file.err }

// Finish is Err, after refusing any key of the file that nothing has accounted for.
func (s *Settings) Finish() error {
	for _, object := range s.file.objects {
		for _, key := range object.Keys() {
			if !object.seen[key] && object.Has(key) {
				s.Unsupportedf("%s, and that key is unknown; remove it if it changes no result", object.describe(key))
				return s.Err()
			}
		}
	}
	return s.Err()
}

func (s *Settings) describe(key string) string {
	var value bytes.Buffer
	_ = json.Compact(&value, s.values[key]) // it was parsed when the file was read
	return fmt.Sprintf("%.80q is %.80s", s.prefix+key, value.String())
}
