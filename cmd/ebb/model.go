package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/models/task"
)

// modelFlag registers --model.
func modelFlag(cmd *cobra.Command, name *string, fallback string) {
	cmd.Flags().StringVar(name, "model", fallback, "a model's `name` on the Hugging Face hub, or its folder or GGUF file")
}

// openModel finds what a --model flag names: a folder, a GGUF file, or a model on the hub.
// Its downloads show their progress on stderr, so fetch one file at a time.
func openModel(ctx context.Context, model string, stderr io.Writer) (*hub.Repo, error) {
	// The hub would be asked for it, and blamed. A file named just gpt2 may be a coincidence.
	if info, err := os.Stat(model); err == nil && info.Mode().IsRegular() && filepath.Ext(model) != "" && !isGGUF(model) {
		if strings.EqualFold(filepath.Ext(model), ".onnx") {
			return nil, usagef("%s is a file: give the model's folder, which holds its config.json, and name the export with --onnx-file", model)
		}
		return nil, usagef("%s is a file: give the model's folder, which holds its config.json, or a GGUF file", model)
	}
	meter, ok := stderr.(*downloadMeter)
	if !ok {
		meter = &downloadMeter{out: stderr}
	}
	return hub.Open(ctx, model, hub.WithProgress(meter.show))
}

// blameFlags explains the failure of one input that is known to be good.
func blameFlags(err error) error {
	if partial, ok := errors.AsType[*infer.BatchError](err); ok {
		err = partial.Errors[0]
	}
	if errors.Is(err, task.ErrInvalid) {
		return usageError{err}
	}
	return err
}

func onTerminal(stream any) bool {
	if meter, ok := stream.(*downloadMeter); ok {
		stream = meter.out
	}
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// A downloadMeter draws a bar for each file on a terminal, and writes a line for
// each anywhere else. It stands in for standard error, so that a message takes the
// place of an unfinished bar.
type downloadMeter struct {
	mu   sync.Mutex
	out  io.Writer
	file string
	bar  *progressbar.ProgressBar
}

func (m *downloadMeter) Write(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bar != nil && !m.bar.IsFinished() {
		_ = m.bar.Clear()
	}
	return m.out.Write(p)
}

func (m *downloadMeter) show(p hub.Progress) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p.File != m.file {
		m.start(p)
	}
	if m.bar != nil {
		_ = m.bar.Set64(p.Done) // a bar that cannot be drawn should not stop the download
	}
	if p.Done == p.Total {
		m.file = "" // the next model may have a file of the same name
	}
}

func (m *downloadMeter) start(p hub.Progress) {
	m.file, m.bar = p.File, nil
	if p.Total < 0 {
		fmt.Fprintf(m.out, "downloading %s\n", p.File)
		return
	}
	if !onTerminal(m.out) || p.Total == 0 {
		fmt.Fprintf(m.out, "downloading %s (%s)\n", p.File, humanize.Bytes(uint64(p.Total)))
		return
	}
	m.bar = progressbar.NewOptions64(p.Total,
		progressbar.OptionSetWriter(m.out),
		progressbar.OptionSetDescription(p.File),
		progressbar.OptionShowBytes(true),
		progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(20),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
	)
}
