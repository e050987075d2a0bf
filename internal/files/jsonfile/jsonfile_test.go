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

type config struct {
	A string `json:"a"`
}

func read(t *testing.T, text string) (c config, err error) {
	path := filepath.Join(t.TempDir(), "config.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	err = jsonfile.Read(modelfile.OnDisk(path), 100, &c)
	return c, err
}

func TestEncodings(t *testing.T) {
	for _, text := range []string{
		`{"a":"é"}`,
		`{"a":"é"}` + strings.Repeat(" ", 90), // exactly the limit
		"\ufeff{\r\n\"a\":\"é\"}\r\n",
		"\xff\xfe{\x00\"\x00a\x00\"\x00:\x00\"\x00\xe9\x00\"\x00}\x00",
		"\xfe\xff\x00{\x00\"\x00a\x00\"\x00:\x00\"\x00\xe9\x00\"\x00}",
	} {
		if c, err := read(t, text); err != nil || c.A != "é" {
			t.Errorf("%q gives %q, %v", text, c.A, err)
		}
	}
}

func TestErrors(t *testing.T) {
	for text, want := range map[string]string{
		"":                       "config.json is empty",
		"{\n\"a\": \"b\",\n}":    "config.json:3: not valid JSON",
		"{\n\"a\": \"b":          "config.json:2: not valid JSON",
		"{}\n{}":                 "config.json:2: not valid JSON",
		"{\n\"a\": 1\n}":         `config.json:2: "a" holds a JSON number, want string`,
		strings.Repeat(" ", 101): "config.json is larger than the limit of 100 bytes",
		"version https://git-lfs.github.com/spec/v1\r\noid sha256:00\r\nsize 1\r\n": "config.json is a Git LFS pointer",
	} {
		if _, err := read(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
	if err := jsonfile.Read(modelfile.OnDisk(filepath.Join(t.TempDir(), "absent")), 100, new(config)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gives %v", err)
	}
}
