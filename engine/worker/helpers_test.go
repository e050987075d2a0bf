//go:build linux

package worker

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine/torch"
	"github.com/ebbml/ebb/internal/test/enginetest"
	"github.com/ebbml/ebb/internal/test/testkit"
)

func TestMain(m *testing.M) {
	Main()
	os.Exit(m.Run())
}

const (
	engines = "../" // whose fixtures come from reference/
	onnx    = engines + "onnx/testdata/"
	mib     = 1 << 20
)

var must = testkit.Must

// A fixture is a model in a worker. It is the handler of the supervisor's log.
type fixture struct {
	slog.Handler
	t     *testing.T
	s     ebb.Scope
	model *Model

	mu     sync.Mutex
	pids   []int
	causes []string
}

func (*fixture) Enabled(context.Context, slog.Level) bool { return true }

func (f *fixture) Handle(_ context.Context, r slog.Record) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	r.Attrs(func(a slog.Attr) bool {
		if r.Message == "worker started" && a.Key == "pid" {
			f.pids = append(f.pids, int(a.Value.Int64()))
		} else if a.Key == "error" {
			f.causes = append(f.causes, a.Value.String())
		}
		return true
	})
	return nil
}

// launch checks at the test's end that no process, descriptor or temporary file is left.
func launch(t *testing.T, spec Spec) *fixture {
	t.Helper()
	enginetest.Check(t)
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	f := &fixture{Handler: slog.DiscardHandler, t: t, s: ebb.NewScope()}
	_ = descriptors(t) // which starts the poller, with descriptors of its own
	before := descriptors(t)
	t.Cleanup(func() {
		_ = f.s.Close()
		for _, pid := range f.pids {
			if syscall.Kill(pid, 0) == nil {
				t.Errorf("worker %d is still there", pid)
			}
		}
		if left, _ := os.ReadDir(temporary); len(left) > 0 || descriptors(t) > before {
			t.Errorf("it left the files %v, and %d descriptors", left, descriptors(t)-before)
		}
	})
	var err error
	f.model, err = Load(t.Context(), f.s, spec, slog.New(f))
	enginetest.Need(t, err)
	return f
}

func descriptors(t *testing.T) int {
	open, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	return len(open)
}

// startTrouble starts a model that takes any memory or time, and cannot be interrupted.
func startTrouble(t *testing.T) (f *fixture, reference string) {
	t.Helper()
	path := enginetest.TorchFile(t, torch.Find, "trouble.pt2")
	return launch(t, Spec{Path: path, Threads: 1}), strings.TrimSuffix(path, "pt2") + "npz"
}

// trouble takes 4 × ids² bytes, and time for angles² sines.
func (f *fixture) trouble(ids, angles int, opts ...ebb.Option) (peak int64, err error) {
	s := f.s.Child(opts...)
	defer s.Close()
	err = f.model.ForwardAll(s, []ebb.Tensor{s.Zeros(ebb.Int64, ids), s.Ones(ebb.Float32, angles)}, nil)[0].Err()
	return s.Stats().PeakBytes, err
}

// ints runs a model on int64 inputs, and returns its first output as text.
func (f *fixture) ints(inputs [][]int64, opts ...ebb.Option) (string, error) {
	s := f.s.Child(opts...)
	defer s.Close()
	var tensors []ebb.Tensor
	for i, values := range inputs {
		tensors = append(tensors, ebb.FromSlice(s, values, []int{len(values)}[:len(f.model.Inputs()[i].Shape)]...))
	}
	values, err := ebb.ToSlice[float64](s.Cast(f.model.ForwardAll(s, tensors, nil)[0], ebb.Float64))
	return fmt.Sprint(values), err
}

func (f *fixture) starts() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.pids)
}

func (f *fixture) pid() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.pids[len(f.pids)-1]
}

func (f *fixture) kill() { must(f.t, syscall.Kill(f.pid(), syscall.SIGKILL)) }

// status reads a number that the kernel keeps for the worker, or 0 once that has gone.
func (f *fixture) status(field string) (value int64) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", f.pid()))
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	_, _ = fmt.Sscan(rest, &value)
	return value
}

// awaitBusy returns once the worker has computed for a further tenth of a second.
func (f *fixture) awaitBusy() {
	ticks := func() (n int) {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", f.pid()))
		if fields := strings.Fields(string(text)); len(fields) > 13 {
			_, _ = fmt.Sscan(fields[13], &n)
		}
		return n
	}
	from := ticks()
	await(f.t, "the worker to compute", func() bool { return ticks() >= from+10 })
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for limit := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("it waited in vain for %s", what)
		}
	}
}

// copyOf copies the files and folders that match a pattern, and returns their new folder.
func copyOf(t *testing.T, pattern string) string {
	folder := t.TempDir()
	names, err := filepath.Glob(pattern)
	must(t, err)
	for _, name := range names {
		to := filepath.Join(folder, filepath.Base(name))
		if data, err := os.ReadFile(name); err == nil {
			must(t, os.WriteFile(to, data, 0o600))
		} else {
			must(t, os.CopyFS(to, os.DirFS(name)))
		}
	}
	return folder
}
