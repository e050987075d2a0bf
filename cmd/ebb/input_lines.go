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

var errLongRecord = fmt.Errorf("a line or record is longer than the limit of %d MiB", maxRecordBytes>>20)

// A lineReader keeps at most limit bytes of each line, and checks that those are text.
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
			return "", false, errors.New("a zero byte is not text: this is binary data, or UTF-16 with no byte-order mark; save it as UTF-8")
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
		return "", false, errors.New(`a Git LFS pointer, not the text itself: run "git lfs pull" in its folder`)
	}
	end := 0
	for end < min(len(text), r.limit) {
		c, size := utf8.DecodeRune(text[end:])
		if c == utf8.RuneError && size == 1 {
			return "", false, fmt.Errorf("byte %d, %#02x, is not UTF-8 text; if the file has another encoding, save it as UTF-8", end+1, text[end])
		}
		end += size
	}
	return string(text[:end]), end < len(text) || len(r.kept) == r.limit+utf8.UTFMax, nil
}

// read gives each line as a text.
func (r *lineReader) read() (record, error) {
	line, clipped, err := r.next()
	return record{text: line, clipped: clipped, line: r.number}, err
}

// A lineFeed hands a parser checked lines, one at a time. So the parser never waits on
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

// keepFirst gives back all but the first line of the record, to be taken again.
func (f *lineFeed) keepFirst() {
	later := slices.Collect(strings.Lines(f.taken.String()))[1:]
	slices.Reverse(later)
	f.again, f.number, f.rest = append(f.again, later...), f.number-len(later), ""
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
