package main

import (
	"bytes"
	"fmt"
	"io"

	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/internal/files/records"
)

// A lineReader gives each line as a text, of which it keeps about limit bytes.
type lineReader struct {
	lines *records.Lines
	limit int
}

func (r *lineReader) read() (record, error) {
	line, clipped, err := r.lines.Next()
	text := record{text: line, clipped: clipped, line: r.lines.Number()}
	text.clip(r.limit) // which drops any half of a character at the end
	text.err = records.CheckUTF8(text.text)
	return text, err
}

// A wholeReader gives all of its input as one text.
type wholeReader struct {
	text  io.Reader
	ended bool
}

func (w *wholeReader) read() (record, error) {
	if w.ended {
		return record{}, io.EOF
	}
	w.ended = true
	text, err := io.ReadAll(io.LimitReader(w.text, records.MaxBytes+1))
	switch {
	case err != nil:
	case bytes.IndexByte(text, 0) >= 0:
		err = records.ErrZeroByte
	case len(text) > records.MaxBytes:
		err = fmt.Errorf("the text is longer than the limit of %d MiB; split it, or give --format lines", records.MaxBytes>>20)
	case jsonfile.IsLFSPointer(text):
		err = records.ErrLFSPointer
	}
	if err != nil {
		return record{}, err
	}
	r := record{text: string(text)}
	if line, err := records.CheckLines(r.text, 1); err != nil {
		return record{line: line, err: err}, nil
	}
	return r, nil
}

// A givenReader gives the texts of the command line, numbered as lines are.
type givenReader struct {
	texts  []string
	number int
}

func (g *givenReader) read() (record, error) {
	if g.number == len(g.texts) {
		return record{}, io.EOF
	}
	text := g.texts[g.number]
	g.number++
	return record{text: text, line: g.number, err: records.CheckUTF8(text)}, nil
}
