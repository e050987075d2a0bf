package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxEventBytes = 1 << 20
	// maxMicros is thirty years, and maxTraceBytes a pebibyte.
	maxMicros     = 1e15
	maxTraceBytes = 1 << 50
)

var (
	errForeignTrace = errors.New("not a timeline from --trace or ebbdebug.StartTimeline")
	errCutTrace     = errors.New("the trace is cut short: its program was killed, is still running or never stopped the timeline")
	errLongEvent    = errors.New("it is longer than 1 MiB")
)

// A traceEvent has the parts of Chrome's trace format that ebbdebug writes.
type traceEvent struct {
	Phase   string  `json:"ph"`
	Name    string  `json:"name"`
	ID      string  `json:"id"`
	Process int     `json:"pid"`
	Micros  float64 `json:"ts"`
	Args    struct {
		Version   int    `json:"ebb_timeline"`
		Untracked int64  `json:"untracked_bytes"`
		Device    string `json:"name"`
		Merged    int64  `json:"merged"`
		Bytes     int64  `json:"bytes"`
		Tensor    string `json:"tensor"`
		Line      string `json:"line"`
	} `json:"args"`
}

// An eventLimit keeps a decoder from buffering a whole file that is one value.
type eventLimit struct {
	io.Reader
	left int
}

func (l *eventLimit) Read(p []byte) (int, error) {
	if l.left <= 0 {
		return 0, errLongEvent
	}
	n, err := l.Reader.Read(p[:min(len(p), l.left)])
	l.left -= n
	return n, err
}

// readTimeline reads a trace in one pass, in memory that grows only with the number
// of storages that are live at once.
func readTimeline(ctx context.Context, r io.Reader) (timelines, error) {
	limit := &eventLimit{transform.NewReader(r, unicode.BOMOverride(encoding.Nop.NewDecoder())), maxEventBytes}
	dec := json.NewDecoder(limit)
	t, err := readTraceHeader(dec)
	if err != nil {
		return nil, err
	}
	for n := 2; dec.More(); n++ {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		limit.left = maxEventBytes
		var e traceEvent
		if err = dec.Decode(&e); err == nil {
			err = t.add(&e)
		}
		if isCut(err) {
			return nil, errCutTrace
		} else if err != nil {
			return nil, fmt.Errorf("event %d is damaged: %w", n, err)
		}
	}
	if _, err := dec.Token(); isCut(err) {
		return nil, errCutTrace
	} else if err != nil {
		return nil, fmt.Errorf("the end of the trace is damaged: %w", err)
	}
	if _, err := dec.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("something follows the end of the trace")
	}
	return t, nil
}

func isCut(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

func readTraceHeader(dec *json.Decoder) (timelines, error) {
	switch token, err := dec.Token(); {
	case errors.Is(err, io.EOF):
		return nil, errors.New("the file is empty")
	case errors.As(err, new(*fs.PathError)):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errForeignTrace, err)
	case token != json.Delim('['):
		return nil, fmt.Errorf("%w: it is not a JSON array", errForeignTrace)
	}
	var first traceEvent
	switch err := dec.Decode(&first); {
	case isCut(err):
		return nil, errCutTrace
	case err != nil || first.Args.Version == 0:
		return nil, fmt.Errorf("%w: it does not start with ebb's header", errForeignTrace)
	case first.Args.Version != 1:
		return nil, fmt.Errorf("the timeline has version %d, and this ebb reads version 1", first.Args.Version)
	}
	return timelines{newTimeline(first.Args.Untracked)}, nil
}
