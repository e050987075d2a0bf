package enginetest

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gofrs/flock"

	"github.com/ebbml/ebb/engine"
)

// A Finder is torch.Find, whose own tests import this package.
type Finder = func(...engine.Option) (engine.Info, error)

// TorchPython returns an interpreter that has torch: that of the library's own
// environment, or else the one on the path.
func TorchPython(t testing.TB, find Finder) string {
	t.Helper()
	info, err := find()
	Need(t, err)
	if root, _, found := strings.Cut(info.Path, "/lib/python3"); found {
		return filepath.Join(root, "bin", "python3")
	}
	if exec.CommandContext(t.Context(), "python3", "-c", "import torch").Run() != nil {
		Need(t, fmt.Errorf("%w: no Python has torch", engine.ErrNotFound))
	}
	return "python3"
}

// TorchFile returns a file that reference/torch_model.py writes. The files are kept for
// as long as the script and the library's version stay the same.
func TorchFile(t testing.TB, find Finder, name string) string {
	t.Helper()
	info, err := find()
	Need(t, err)
	script := filepath.Join("reference", "torch_model.py")
	source, err := os.ReadFile(script)
	for range 8 { // a test runs in its package's folder
		if err != nil {
			script = filepath.Join("..", script)
			source, err = os.ReadFile(script)
		}
	}
	must(t, err)
	cache, err := os.UserCacheDir()
	must(t, err)
	folder := filepath.Join(cache, "ebb", fmt.Sprintf("torch-%s-%.8x", info.Version, sha256.Sum256(source)))
	if _, err := os.Stat(folder); err != nil {
		if testing.Short() {
			t.Skip("-short: compiles a model")
		}
		compileOnce(t, TorchPython(t, find), script, folder)
	}
	return filepath.Join(folder, name)
}

// compileOnce takes a lock, since several packages' tests run at once.
func compileOnce(t testing.TB, python, script, folder string) {
	must(t, os.MkdirAll(filepath.Dir(folder), 0o750))
	lock := flock.New(folder + ".lock")
	must(t, lock.Lock())
	defer lock.Close()
	if _, err := os.Stat(folder); err == nil {
		return
	}
	partial := folder + ".partial"
	must(t, os.MkdirAll(partial, 0o750))
	defer os.RemoveAll(partial)
	if out, err := exec.CommandContext(t.Context(), python, script, partial).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	must(t, os.Rename(partial, folder))
}
