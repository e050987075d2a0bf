package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testsignal"
)

func newSettings(t *testing.T, epochs int) settings {
	before := ebb.ReadStats()
	t.Cleanup(func() {
		if after := ebb.ReadStats(); after.LiveTensors != before.LiveTensors || after.LiveBytes != before.LiveBytes {
			t.Errorf("leak: the process held %+v, and now %+v", before, after)
		}
	})
	return settings{checkpoint: filepath.Join(t.TempDir(), "digits.safetensors"), epochs: epochs, seed: 1}
}

// An interrupter cancels a run when the progress bar is first drawn after a save.
type interrupter struct {
	checkpoint string
	cancel     func()
}

func (i interrupter) Write(p []byte) (int, error) {
	if _, err := os.Stat(i.checkpoint); err == nil {
		i.cancel()
	}
	return len(p), nil
}

func TestResumingEndsWithTheSameFile(t *testing.T) {
	whole, broken := newSettings(t, 3), newSettings(t, 3)
	whole.mnist = writeFolder(t, smallFiles())
	broken.mnist = whole.mnist
	if _, _, err := run(t.Context(), whole, io.Discard); err != nil {
		t.Fatal(err)
	}

	broken.resume = true
	if _, _, err := run(t.Context(), broken, io.Discard); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("resuming from nothing gave %v", err)
	}
	broken.resume = false
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, _, err := run(ctx, broken, interrupter{broken.checkpoint, cancel}); !errors.Is(err, context.Canceled) {
		t.Fatalf("the interrupted run gave %v", err)
	}
	early, _ := os.ReadFile(broken.checkpoint)
	// With another seed, only the checkpoint can lead to the same file.
	broken.resume, broken.seed = true, 2
	if _, _, err := run(t.Context(), broken, io.Discard); err != nil {
		t.Fatal(err)
	}
	got, _ := os.ReadFile(broken.checkpoint)
	if want, err := os.ReadFile(whole.checkpoint); err != nil || !bytes.Equal(got, want) || bytes.Equal(early, want) {
		t.Errorf("the resumed run ended elsewhere, or was never cut short: %v", err)
	}
}

func TestSIGTERMIsAnInterruption(t *testing.T) {
	testsignal.Terminate(t, main, "epoch", "-mnist", writeFolder(t, smallFiles()), "-epochs", "1000000",
		"-checkpoint", filepath.Join(t.TempDir(), "digits.safetensors"))
}
