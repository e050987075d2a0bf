package atomicfile_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebbml/ebb/internal/files/atomicfile"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	err := atomicfile.Write(path, func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func wantOnly(t *testing.T, path, text string) {
	t.Helper()
	data, _ := os.ReadFile(path)
	if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) != 1 || string(data) != text {
		t.Errorf("the file holds %.20q, want %q, in a folder of %v", data, text, entries)
	}
}

func TestOldContentsSurviveFailure(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	write(t, path, "old")
	failure := errors.New("failure")
	err := atomicfile.Write(path, func(w io.Writer) error {
		_, err := w.Write(make([]byte, 1<<16))
		return errors.Join(err, failure)
	})
	if !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
	wantOnly(t, path, "old")

	func() {
		defer func() { _ = recover() }()
		t.Error(atomicfile.Write(path, func(io.Writer) error { panic(failure) }))
	}()
	wantOnly(t, path, "old")

	write(t, path, "new")
	wantOnly(t, path, "new")
}

func TestPermissions(t *testing.T) {
	mode := func(path string) fs.FileMode {
		info, err := os.Stat(path)
		if err != nil {
			t.Fatal(err)
		}
		return info.Mode()
	}
	t.Chdir(t.TempDir())
	if err := errors.Join(os.WriteFile("plain", nil, 0o666), os.WriteFile("private", nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]fs.FileMode{"new": mode("plain"), "private": mode("private")} {
		if write(t, path, "text"); mode(path) != want {
			t.Errorf("%s has mode %v, want %v", path, mode(path), want)
		}
	}
}

func TestErrorsNameThePath(t *testing.T) {
	dir := t.TempDir()
	for _, path := range []string{dir, filepath.Join(dir, "absent", "file")} {
		if err := atomicfile.Write(path, nil); err == nil || !strings.Contains(err.Error(), path+":") {
			t.Errorf("writing %s gives %v", path, err)
		}
	}
}
