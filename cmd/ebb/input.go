package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/ebbml/ebb/internal/files/records"
)

const (
	// A window ends at either limit. Within it, texts of similar length share a batch.
	windowLines = 512
	windowBytes = 1 << 20
	// keptBytesPerToken bounds what is kept of a text. Tokens average 4 or 5 bytes.
	keptBytesPerToken = 256
)

var errLongRecord = records.ErrTooLong

// A record is one text of the input.
type record struct {
	text    string
	id      json.RawMessage // if one was asked for
	line    int             // where it starts, or 0 if it is a whole file
	clipped bool            // whether the text lost its end
	column  string          // where the text came from, if the input has columns or keys
	err     error           // why the record has no text; the records after it are not affected
}

// A recordReader gives records until [io.EOF]. Any other error ends the input too, and
// comes with only the line.
type recordReader interface{ read() (record, error) }

// clip keeps the whole characters in about limit bytes of the text, and frees the rest
// of the record that it was part of.
func (r *record) clip(limit int) {
	for limit < len(r.text) && !utf8.RuneStart(r.text[limit]) {
		limit++
	}
	r.clipped = r.clipped || limit < len(r.text)
	r.text = strings.Clone(r.text[:min(limit, len(r.text))])
}

// A window is some consecutive records.
type window struct {
	records []record
	bytes   int
	offset  int64 // about how much of the input has been read
	err     error // what follows the records: io.EOF after the last
}

// A textInput is a file or a stream of records.
type textInput struct {
	layout inputLayout
	name   string
	source io.Reader
	size   int64    // of a regular file, or else -1
	given  []string // texts from the command line, in place of a source
}

func (in *textInput) lineError(number int, err error) error {
	return fmt.Errorf("%s: %w", in.where(number), err)
}

func (in *textInput) where(line int) string {
	if line == 0 {
		return quoteUnprintable(in.name)
	}
	return fmt.Sprintf("%s, line %d", quoteUnprintable(in.name), line)
}

// read sends windows until one has an error, or ctx is done.
func (in *textInput) read(ctx context.Context, maxTextBytes int, windows chan<- window) {
	var w window
	var offset int64
	raw := bufio.NewReaderSize(nil, 64<<10)
	send := func() {
		w.offset = offset - int64(raw.Buffered())
		select {
		case windows <- w:
		case <-ctx.Done():
		}
		w = window{}
	}
	raw.Reset(records.ReaderFunc(func(p []byte) (int, error) {
		// The writer of a pipe may be waiting for the answers so far.
		if in.size < 0 && len(w.records) > 0 {
			send()
		}
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		n, err := in.source.Read(p)
		offset += int64(n)
		return n, err
	}))

	var reader recordReader = &givenReader{texts: in.given}
	if in.given == nil {
		reader = in.layout.reader(in.name, records.Decode(raw), maxTextBytes)
	}
	for ctx.Err() == nil {
		r, err := reader.read()
		if err != nil {
			if w.err = err; !errors.Is(err, io.EOF) {
				w.err = in.lineError(r.line, err)
			}
			send()
			return
		}
		r.clip(maxTextBytes)
		w.records, w.bytes = append(w.records, r), w.bytes+len(r.text)+len(r.id)
		if len(w.records) == windowLines || w.bytes >= windowBytes {
			send()
		}
	}
}
