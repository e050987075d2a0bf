package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ebbml/ebb/internal/files/jsonfile"
)

// maxRecordBytes bounds a record of a table or of JSON, which is held whole.
const maxRecordBytes = 64 << 20

var (
	errLongRecord = fmt.Errorf("a line or record is longer than the limit of %d MiB", maxRecordBytes>>20)
	errZeroByte   = errors.New("a zero byte is not text: this is binary data, or UTF-16 with no byte-order mark; save it as UTF-8")
	errLFSPointer = errors.New(`a Git LFS pointer, not the text itself: run "git lfs pull" in its folder`)
)

// checkUTF8 names the first byte that is not part of a character.
func checkUTF8(text string) error {
	for at, c := range text {
		if c == utf8.RuneError && !strings.HasPrefix(text[at:], string(utf8.RuneError)) {
			return fmt.Errorf("byte %d, %#02x, is not UTF-8 text; if the file has another encoding, save it as UTF-8", at+1, text[at])
		}
	}
	return nil
}

// checkLines is checkUTF8 for lines, of which it is given the first one's number. With an
// error it returns the number of the bad line.
func checkLines(text string, first int) (number int, err error) {
	number = first
	for line := range strings.Lines(text) {
		if err := checkUTF8(line); err != nil {
			return number, err
		}
		number++
	}
	return first, nil
}

// A lineReader keeps about limit bytes of each line.
type lineReader struct {
	text   *bufio.Reader
	limit  int
	number int
	kept   []byte
	ended  bool // a terminal would wait again after its end of file
}

func (r *lineReader) next() (line string, clipped bool, err error) {
	if r.ended {
		return "", false, io.EOF
	}
	r.number++
	r.kept = r.kept[:0]
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var piece []byte
		piece, err = r.text.ReadSlice('\n')
		// The extra bytes finish a character at the limit.
		r.kept = append(r.kept, piece[:min(len(piece), r.limit+utf8.UTFMax-len(r.kept))]...)
		// Binary data may have no line end to wait for.
		if bytes.IndexByte(piece, 0) >= 0 {
			return "", false, errZeroByte
		}
	}
	if r.ended = errors.Is(err, io.EOF); err != nil && (!r.ended || len(r.kept) == 0) {
		return "", false, err
	}

	text := bytes.TrimRight(r.kept, "\r\n")
	if r.ended && r.number == 1 && bytes.IndexByte(text, '\r') >= 0 {
		return "", false, errors.New("the lines end in CR alone; save them with LF or CRLF")
	}
	if r.number == 1 && jsonfile.IsLFSPointer(text) {
		return "", false, errLFSPointer
	}
	return string(text), len(r.kept) == r.limit+utf8.UTFMax, nil
}

// read gives each line as a text.
func (r *lineReader) read() (record, error) {
	line, clipped, err := r.next()
	text := record{text: line, clipped: clipped, line: r.number}
	text.clip(r.limit) // which drops any half of a character at the end
	text.err = checkUTF8(text.text)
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
	text, err := io.ReadAll(io.LimitReader(w.text, maxRecordBytes+1))
	switch {
	case err != nil:
	case bytes.IndexByte(text, 0) >= 0:
		err = errZeroByte
	case len(text) > maxRecordBytes:
		err = fmt.Errorf("the text is longer than the limit of %d MiB; split it, or give --format lines", maxRecordBytes>>20)
	case jsonfile.IsLFSPointer(text):
		err = errLFSPointer
	}
	if err != nil {
		return record{}, err
	}
	r := record{text: string(text)}
	if line, err := checkLines(r.text, 1); err != nil {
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
	return record{text: text, line: g.number, err: checkUTF8(text)}, nil
}

// A lineFeed hands a parser lines, one at a time. So the parser never waits on
// a pipe for more than its record, and the number of the current line is known.
type lineFeed struct {
	lines  lineReader
	number int             // of the last line taken
	taken  strings.Builder // the lines since begin, with their ends
	rest   string          // what the parser has yet to read of those
	again  []string        // lines that were given back, with the next one last
	err    error           // what follows the lines
}

func newLineFeed(text io.Reader) *lineFeed {
	return &lineFeed{lines: lineReader{text: bufio.NewReader(withLineFeeds(text)), limit: maxRecordBytes}}
}

// begin starts a record.
func (f *lineFeed) begin() { f.taken.Reset() }

// take returns the next line, with its end.
func (f *lineFeed) take() (line string, err error) {
	switch last := len(f.again) - 1; {
	case f.taken.Len() > maxRecordBytes:
		return "", errLongRecord
	case last >= 0:
		line, f.again = f.again[last], f.again[:last]
	case f.err != nil:
		return "", f.err
	default:
		var clipped bool
		if line, clipped, f.err = f.lines.next(); clipped {
			f.err = errLongRecord
		}
		if line += "\n"; f.err != nil {
			return "", f.err
		}
	}
	f.number++
	f.taken.WriteString(line)
	return line, nil
}

// rewindTo gives back the record's lines that follow the one of this number, to be taken again.
func (f *lineFeed) rewindTo(number int) {
	lines := slices.Collect(strings.Lines(f.taken.String()))
	kept := len(lines) - (f.number - number)
	f.taken.Reset()
	f.taken.WriteString(strings.Join(lines[:kept], ""))
	slices.Reverse(lines[kept:])
	f.again, f.number, f.rest = append(f.again, lines[kept:]...), number, ""
}

// blame returns the line that err is about: the one that could not be read, or else start.
func (f *lineFeed) blame(err error, start int) int {
	if f.err != nil && errors.Is(err, f.err) {
		return f.lines.number
	}
	return start
}

func (f *lineFeed) Read(p []byte) (n int, err error) {
	if f.rest == "" {
		f.rest, err = f.take()
	}
	n = copy(p, f.rest)
	f.rest = f.rest[n:]
	return n, err
}

// withLineFeeds turns each CR and CRLF into LF, without waiting for what follows a CR.
func withLineFeeds(text io.Reader) io.Reader {
	afterCR := false
	return readerFunc(func(p []byte) (kept int, err error) {
		n, err := text.Read(p)
		for _, b := range p[:n] {
			skip := afterCR && b == '\n'
			if afterCR = b == '\r'; afterCR {
				b = '\n'
			}
			if !skip {
				p[kept] = b
				kept++
			}
		}
		return kept, err
	})
}
