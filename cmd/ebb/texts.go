package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/files/records"
	"github.com/ebbml/ebb/models/task"
)

// A place says which text of the input a result is for.
type place struct {
	File string          `json:"file,omitempty"`
	Line int             `json:"line,omitempty"`
	ID   json.RawMessage `json:"id,omitempty"`
}

// An outcome is what became of a text. It has either a result or an error.
type outcome[R any] struct {
	place
	text      string
	result    R
	truncated bool
	err       error
}

// print writes a line of JSON: report, or else the text's place and its error.
func (o outcome[R]) print(out io.Writer, report any) error {
	if o.err != nil {
		report = struct {
			place
			Error string `json:"error"`
		}{o.place, o.err.Error()}
	}
	return printJSON(out, report)
}

func printJSON(out io.Writer, report any) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(report)
}

// A textJob runs a model over all the texts of a subcommand, a window at a time.
type textJob[R any] struct {
	input *inputFlags
	model any
	verb  string // for progress, such as "embedded"
	// predict returns a result for each text, in order.
	predict func(ctx context.Context, texts []string) ([]R, error)
	// usage is nil for a task that reads texts of any length.
	usage func(R) task.Usage
	// write is called for each text, in order.
	write func(out io.Writer, o outcome[R]) error
	// silent says that write prints nothing. strict says that a bad text ends the job.
	silent, strict bool
	// skipsBlank says that a blank line or field is no text, as it is no passage.
	skipsBlank bool

	out       *bufio.Writer
	progress  progress
	keptBytes int    // of each text
	mayClip   bool   // whether the model would not have read what follows those
	column    string // the last one that was announced
}

// errBadInputs ends a job that gave results for all but some of its inputs.
var errBadInputs = errors.New("failed")

// An inputError ends one input, and leaves the others to be read.
type inputError struct{ error }

func (e inputError) Unwrap() error { return e.error }

func (j *textJob[R]) run(cmd *cobra.Command) error {
	j.out = bufio.NewWriter(cmd.OutOrStdout())
	// A bar would tangle with what is printed on the same screen.
	j.progress = progress{out: cmd.ErrOrStderr(), verb: j.verb, quiet: !j.silent && onTerminal(cmd.OutOrStdout())}
	defer j.progress.finish()
	j.keptBytes = records.MaxBytes
	if limited, ok := j.model.(task.Limited); ok && j.usage != nil {
		j.progress.maxTokens = limited.TokenLimit()
		// For a model that keeps the end of a text, the start would be the wrong part.
		if t, ok := j.model.(task.Tokenized); ok && !t.Tokenizer().Settings().TruncatesLeft {
			j.keptBytes, j.mayClip = keptBytesPerToken*limited.TokenLimit(), true
		}
	}
	unread := 0
	for _, path := range j.input.paths {
		err := j.runInput(cmd, path)
		if errors.As(err, new(inputError)) && len(j.input.paths) > 1 && cmd.Context().Err() == nil {
			unread++
			j.progress.say("%v", err)
		} else if err != nil {
			return err
		}
	}
	switch p := j.progress; {
	case unread > 0:
		return fmt.Errorf("%d of %d files %w", unread, len(j.input.paths), errBadInputs)
	case p.failed > 0:
		return fmt.Errorf("%d of %d texts %w", p.failed, p.texts, errBadInputs)
	}
	return nil
}

// runInput flushes its results after each window, since the writer of a pipe may wait for them.
func (j *textJob[R]) runInput(cmd *cobra.Command, path string) error {
	in, release, err := j.input.open(cmd, path)
	if err != nil {
		return inputError{err}
	}
	defer release()
	if onTerminal(in.source) {
		j.progress.quiet = true
		j.progress.say("type the text; Ctrl-D ends it, or Ctrl-Z on Windows")
	}
	j.progress.start(in.size)
	if path == "-" {
		path = ""
	}

	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	// Reading has a goroutine so that Ctrl-C ends a wait for input.
	windows := make(chan window)
	go in.read(ctx, j.keptBytes, windows)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case w := <-windows:
			switch err := cmp.Or(j.runWindow(ctx, in, path, w.records), j.out.Flush()); {
			case err != nil:
				return err
			case errors.Is(w.err, io.EOF):
				return nil
			case w.err != nil:
				return inputError{w.err}
			}
			j.progress.show(w.offset)
		}
	}
}

func (j *textJob[R]) runWindow(ctx context.Context, in *textInput, path string, records []record) (err error) {
	if j.skipsBlank && in.given == nil {
		records = slices.DeleteFunc(records, func(r record) bool { return r.line > 0 && r.err == nil && strings.TrimSpace(r.text) == "" })
	}
	var texts []string
	for i := range records {
		r := &records[i]
		if r.column != "" && !strings.EqualFold(r.column, j.column) && in.layout.column == "" {
			j.column = r.column
			j.progress.say("reading %q of each record; --column chooses another", r.column)
		}
		if r.clipped && !j.mayClip {
			r.err = errLongRecord
		}
		if r.err == nil {
			texts = append(texts, r.text)
		}
	}
	var results []R
	failures := make([]error, len(texts))
	if len(texts) > 0 {
		results, err = j.predict(ctx, texts)
	}
	switch partial, ok := errors.AsType[*infer.BatchError](err); {
	case ctx.Err() != nil:
		return ctx.Err()
	case ok:
		failures = partial.Errors
	case errors.Is(err, task.ErrInvalid): // No text is to blame, so a flag or the query is.
		return usageError{err}
	case err != nil:
		return in.lineError(records[0].line, err)
	}
	for _, r := range records {
		o := outcome[R]{place: place{path, r.line, r.id}, text: r.text, err: r.err}
		if r.err == nil {
			o.result, o.err, results, failures = results[0], failures[0], results[1:], failures[1:]
		}
		switch {
		case o.err == nil:
			o.truncated = r.clipped || j.usage != nil && j.usage(o.result).Truncated
			j.progress.count(in.where(r.line), o.truncated)
		// A budget that is too small would fail one text after another.
		case j.strict || errors.Is(o.err, ebb.ErrOutOfMemory):
			return in.lineError(r.line, o.err)
		default:
			j.progress.fail(in.lineError(r.line, o.err))
		}
		if err := j.write(j.out, o); err != nil {
			return fmt.Errorf("writing the result for %s: %w", in.where(r.line), err)
		}
	}
	return nil
}
