package testmodel

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"testing"
)

// Folders is a file that reference/folder_cases.py wrote: folders as Python's libraries
// save them, each with what Python gives for the same inputs.
type Folders[In, Want any] struct {
	Inputs In
	Bases  map[string]struct {
		// Source has the weights, and the Shared files. It is a folder of this repository
		// or, if Real, a model on the hub.
		Source  string
		Real    bool
		Shared  []string
		Changes Changes
	}
	Cases []Case[Want]
}

// A Case is one of the bases with some changes.
type Case[Want any] struct {
	Name, Base string
	Changes    Changes
	Want       Want
}

// Changes says what happens to each of some JSON files.
type Changes map[string]struct {
	Remove bool
	Whole  json.RawMessage
	Set    map[string]json.RawMessage
	Drop   []string
}

// ReadFolders reads a file of folders.
func ReadFolders[In, Want any](t testing.TB, path string) (f Folders[In, Want]) {
	t.Helper()
	file, err := os.Open(path)
	check(t, err)
	defer file.Close()
	decoder := json.NewDecoder(file)
	check(t, decoder.Decode(&f))
	for decoder.More() {
		var c Case[Want]
		check(t, decoder.Decode(&c))
		f.Cases = append(f.Cases, c)
	}
	if len(f.Cases) == 0 {
		t.Fatalf("%s has no cases", path)
	}
	return f
}

// Write makes a temporary folder of a base, with changes.
func (f Folders[In, Want]) Write(t testing.TB, baseName string, changes Changes) string {
	t.Helper()
	dir, base := t.TempDir(), f.Bases[baseName]
	for _, name := range append([]string{"model.safetensors"}, base.Shared...) {
		var path string
		if base.Real {
			path = File(t, base.Source, name)
		} else {
			path = filepath.Join(moduleRoot(t), base.Source, name)
		}
		check(t, os.Symlink(path, filepath.Join(dir, name)))
	}
	base.Changes.apply(t, dir)
	changes.apply(t, dir)
	return dir
}

// Set returns the change that gives a file the keys of a JSON object.
func Set(t testing.TB, file, object string) (c Changes) {
	t.Helper()
	check(t, json.Unmarshal([]byte(`{"`+file+`": {"set": `+object+`}}`), &c))
	return c
}

func (c Changes) apply(t testing.TB, dir string) {
	t.Helper()
	for name, change := range c {
		path, keys := filepath.Join(dir, name), map[string]json.RawMessage{}
		data, err := os.ReadFile(path)
		if err == nil {
			// The file may be a link to one that must not change.
			check(t, os.Remove(path))
		}
		switch {
		case change.Remove:
			continue
		case change.Whole != nil:
			data = change.Whole
		default:
			if err == nil {
				check(t, json.Unmarshal(data, &keys))
			}
			maps.Copy(keys, change.Set)
			for _, key := range change.Drop {
				delete(keys, key)
			}
			data, err = json.Marshal(keys)
			check(t, err)
		}
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(t, os.WriteFile(path, data, 0o600))
	}
}

func moduleRoot(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	check(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}
