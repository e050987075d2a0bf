package enginetest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/internal/files/tensorfile"
	"github.com/ebbml/ebb/npy"
)

// Changes tests that a model outlives its files, and does not load while one is being written.
// The files are named within a folder, and load is given the first. The reference is as in
// a [ModelCase].
func Changes(t *testing.T, load func(ebb.Scope, string) (*engine.Model, error), reference, folder string, files ...string) {
	Check(t)
	r, dir, temp := &trial{s: newScope(t)}, t.TempDir(), t.TempDir()
	t.Setenv("TMPDIR", temp)
	var copies []string
	for _, name := range files {
		data, err := os.ReadFile(filepath.Join(folder, name))
		path := filepath.Join(dir, name)
		must(t, errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)))
		copies = append(copies, path)
	}
	for _, path := range copies {
		refusedWhileWritten(t, path, func(s ebb.Scope) error {
			_, err := load(s, copies[0])
			return err
		})
	}

	arrays, err := npy.LoadNPZ(r.s, reference)
	must(t, err)
	r.model, err = load(r.s, copies[0])
	must(t, err)
	r.Outputs = r.model.Outputs()
	for i := range r.model.Inputs() {
		r.inputs = append(r.inputs, arrays[fmt.Sprint("in", i)])
	}
	for i := range r.Outputs {
		r.want = append(r.want, arrays[fmt.Sprint("out", i)])
	}
	for _, size := range []int{1 << 20, 0} {
		for _, path := range copies {
			must(t, os.WriteFile(path, make([]byte, size), 0o600))
		}
		must(t, r.run(r.s, r.model, r.inputs))
	}
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("loading left %v", left)
	}
}

// refusedWhileWritten keeps writing a file's first byte over itself, so that only the watch
// on it can fail the load.
func refusedWhileWritten(t *testing.T, path string, load func(ebb.Scope) error) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	must(t, err)
	defer f.Close()
	first := make([]byte, 1)
	_, err = f.Read(first)
	must(t, err)
	var writer sync.WaitGroup
	var stop atomic.Bool
	defer writer.Wait()
	defer stop.Store(true)
	writer.Go(func() {
		for ; !stop.Load(); time.Sleep(time.Millisecond) {
			_, _ = f.WriteAt(first, 0) // if this fails, so does the test
		}
	})
	// On a busy machine a load may fall between two writes.
	for range 20 {
		if err = newScope(t).Do(load); errors.Is(err, tensorfile.ErrChanged) {
			return
		}
	}
	t.Errorf("while %s is written, loading gives %v", filepath.Base(path), err)
}
