package jsonfile_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/internal/files/modelfile"
)

func write(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "config.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// A failingFS gives one error for every file.
type failingFS struct{ err error }

func (f failingFS) Open(string) (fs.File, error) { return nil, f.err }

// An uncachedError is as the hub gives it, for a file that may be absent or is expected.
type uncachedError bool

func (uncachedError) Error() string       { return "not in the cache" }
func (e uncachedError) MayBeAbsent() bool { return bool(e) }

func TestEveryKeyIsAccountedFor(t *testing.T) {
	for _, c := range []struct {
		text, want  string
		unsupported bool
	}{
		{`{"a": "x", "fixed": 1.0, "never": null, "idle": [1], "inner": {"idle": 2}, "novel": null}`, "", false},
		{`{"novel": false}`, `"novel" is false, and that key is unknown`, true},
		{`{"A": "x"}`, `"A" is "x"`, true},
		{`{"inner": {"novel": [1, 2]}}`, `"inner.novel" is [1,2]`, true},
		{`{"fixed": 2}`, `"fixed" is 2, not 1 or "one"`, true},
		{`{"never": {}}`, `"never" is {}`, true},
		{`{"a": 1, "novel": 1}`, `"a" holds a JSON number, want string`, false},
		{`{"inner": 1}`, `"inner" holds a JSON number`, false},
		{`[]`, `the top level`, false},
	} {
		path := write(t, c.text)
		s := jsonfile.Folder{FS: os.DirFS(filepath.Dir(path))}.Required("config.json")
		var got config
		s.Decode(&got)
		s.Only("fixed", "1", `"one"`)
		s.Refuse("never")
		s.Ignore("idle")
		s.Object("inner").Ignore("idle")
		switch err := s.Finish(); {
		case c.want == "" && err == nil && got.A == "x":
		case c.want == "" || err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), path),
			errors.Is(err, errors.ErrUnsupported) != c.unsupported:
			t.Errorf("%s gives %+v and %v, want %s", c.text, got, err, c.want)
		}
	}
}

func TestWhenAMissingFileIsAnError(t *testing.T) {
	for _, c := range []struct {
		err                error
		optional, ifCached bool // whether each fails
	}{
		{fs.ErrNotExist, false, false},
		{uncachedError(true), true, false},
		{uncachedError(false), true, true},
		{errors.New("cannot reach the hub"), true, true},
	} {
		f := jsonfile.Folder{FS: failingFS{c.err}}
		optional, ifCached, refuse := f.Optional("a").Finish(), f.IfCached("a").Finish(), f.Refuse("a", "b")
		if (optional != nil) != c.optional || (ifCached != nil) != c.ifCached || (refuse != nil) != c.ifCached || f.Required("a").Err() == nil {
			t.Errorf("%q gives %v, %v and %v", c.err, optional, ifCached, refuse)
		}
	}
}

func TestReadKnown(t *testing.T) {
	var c config
	err := jsonfile.ReadKnown(modelfile.OnDisk(write(t, `{"b": 1, "a": "x"}`)), 100, &c)
	if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), `"b"`) || c.A != "x" {
		t.Errorf("an unknown key gives %+v and %v", c, err)
	}
	if err := jsonfile.ReadKnown(modelfile.OnDisk(write(t, "{}\n{}")), 100, &c); err == nil || !strings.Contains(err.Error(), ":2: not valid JSON") {
		t.Errorf("two objects give %v", err)
	}
}
