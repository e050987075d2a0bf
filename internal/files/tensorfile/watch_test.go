package tensorfile

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, path, text string) string {
	t.Helper()
	must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o600)))
	return path
}

func TestChangesAreNoticed(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("other systems hide some of these changes, or refuse them")
	}
	for name, c := range map[string]struct {
		change         func(path string)
		written, named bool
	}{
		"nothing":     {func(string) {}, false, true},
		"overwritten": {func(path string) { put(t, path, "new") }, true, true},
		"truncated":   {func(path string) { must(t, os.Truncate(path, 1)) }, true, true},
		"overwritten, with the old time": {func(path string) {
			info, err := os.Stat(path)
			must(t, err)
			must(t, os.Chtimes(put(t, path, "new"), time.Time{}, info.ModTime()))
		}, true, true},
		"linked":       {func(path string) { must(t, os.Link(path, path+".link")) }, false, true},
		"renamed over": {func(path string) { must(t, os.Rename(put(t, path+".new", "new"), path)) }, false, false},
		"renamed":      {func(path string) { must(t, os.Rename(path, path+".old")) }, false, false},
		"removed":      {func(path string) { must(t, os.Remove(path)) }, false, false},
	} {
		path := put(t, filepath.Join(t.TempDir(), "file"), "old")
		w, err := Watch(path)
		must(t, err)
		c.change(path)
		if errors.Is(w.Check(), ErrChanged) != c.written || errors.Is(w.CheckName(), ErrChanged) != (c.written || !c.named) {
			t.Errorf("%s: Check gives %v, and CheckName %v", name, w.Check(), w.CheckName())
		}
		w.Close()
	}
}

func TestAWriterThatHasPaused(t *testing.T) {
	path := put(t, filepath.Join(t.TempDir(), "file"), "half")
	watch := func() error {
		var g Group
		defer g.Close()
		return g.Add(path)
	}
	f, err := os.Open(path)
	must(t, err)
	defer f.Close()
	if writersOf(f) != nobody {
		t.Skip("this system does not tell who writes a file")
	}
	writer, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	if err := watch(); err != nil {
		t.Errorf("a file that this process has open gives %v", err)
	}

	other := exec.CommandContext(t.Context(), "sleep", "60")
	other.Stdout = writer
	must(t, errors.Join(other.Start(), writer.Close(), os.Chtimes(path, time.Time{}, time.Now())))
	if err := watch(); !errors.Is(err, ErrChanged) || !strings.Contains(err.Error(), "open for writing") {
		t.Errorf("a file that another has open gives %v", err)
	}
	must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
	if err := watch(); err != nil {
		t.Errorf("a file that it has long left alone gives %v", err)
	}
	_, _ = other.Process.Kill(), other.Wait()
	must(t, os.Chtimes(path, time.Time{}, time.Now()))
	if err := watch(); err != nil {
		t.Errorf("a file that it has closed gives %v", err)
	}
}

func TestIsHubBlob(t *testing.T) {
	root, hash := t.TempDir(), strings.Repeat("ab", 32)
	model := filepath.Join(root, "hub", "models--tide--tiny")
	snapshot := filepath.Join(model, "snapshots", strings.Repeat("1", 40))
	link := func(target, path string) string {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.Symlink(target, path)); err != nil {
			t.Skip(err)
		}
		return path
	}
	blob := put(t, filepath.Join(model, "blobs", hash), "")
	shared := link(put(t, filepath.Join(root, "hub", "blobs", "ab", hash), ""), filepath.Join(model, "blobs", hash[:40]))
	for path, want := range map[string]bool{
		link(blob, snapshot+"/a"):                        true,
		link(blob, snapshot+"/onnx/a"):                   true,
		link(shared, snapshot+"/shared"):                 true,
		link(snapshot, root+"/alias") + "/a":             true,
		put(t, snapshot+"/saved here", ""):               false,
		link(put(t, root+"/mine", ""), snapshot+"/mine"): false,
		link(blob, root+"/my model/a"):                   false,
		snapshot + "/absent":                             false,
	} {
		if IsHubBlob(path) != want {
			t.Errorf("%s: want %v", path, want)
		}
	}
}
