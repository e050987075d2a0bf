package records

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

// MaxBytes bounds a record of a table or of JSON, which is held whole.
const MaxBytes = 64 << 20

// The errors that end a text.
var (
	ErrTooLong    = fmt.Errorf("a line or record is longer than the limit of %d MiB", MaxBytes>>20)
	ErrZeroByte   = errors.New("a zero byte is not text: this is binary data, or UTF-16 with no byte-order mark; save it as UTF-8")
	ErrLFSPointer = errors.New(`a Git LFS pointer, not the text itself: run "git lfs pull" in its folder`)
)

// CheckUTF8 names the first byte that is not part of a character.
func CheckUTF8(text string) error {
	for at, c := range text {
		if c == utf8.RuneError && !strings.HasPrefix(text[at:], string(utf8.RuneError)) {
			return fmt.Errorf("byte %d, %#02x, is not UTF-8 text; if the file has another encoding, save it as UTF-8", at+1, text[at])
		}
	}
	return nil
}

// CheckLines is CheckUTF8 for lines, of which it is given the first one's number. With an
// error it returns the number of the bad line.
func CheckLines(text string, first int) (number int, err error) {
	number = first
	for line := range strings.Lines(text) {
		if err := CheckUTF8(line); err != nil {
			return number, err
		}
		number++
	}
	return first, nil
}

// Lines reads a text by lines.
type Lines struct {
	text   *bufio.Reader
	limit  int
	number int
	kept   []byte
	ended  bool // a terminal would wait again after its end of file
}

// NewLines returns a reader that keeps about limit bytes of each line.
func NewLines(text io.Reader, limit int) *Lines {
	return &Lines{text: bufio.NewReader(text), limit: limit}
}

// Number returns that of the line that Next last read, or failed to.
func (r *Lines) Number() int { return r.number }

// Next returns a line without its end, and reports whether it was too long to keep whole.
func (r *Lines) Next() (line string, clipped bool, err error) {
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
			return "", false, ErrZeroByte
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
		return "", false, ErrLFSPointer
	}
	return string(text), len(r.kept) == r.limit+utf8.UTFMax, nil
}

// A Feed hands a parser lines, one at a time. So the parser never waits on
// a pipe for more than its record, and the number of the current line is known.
type Feed struct {
	lines  *Lines
	number int             // of the last line taken
	taken  strings.Builder // the lines since begin, with their ends
	rest   string          // what the parser has yet to read of those
	again  []string        // lines that were given back, with the next one last
	err    error           // what follows the lines
}

// NewFeed takes a text whose lines may end in LF, CRLF or CR.
func NewFeed(text io.Reader) *Feed {
	return &Feed{lines: NewLines(WithLineFeeds(text), MaxBytes)}
}

// Line returns the next line, with its end, as a record by itself.
func (f *Feed) Line() (string, error) {
	f.begin()
	return f.take()
}

// begin starts a record.
func (f *Feed) begin() { f.taken.Reset() }

// take returns the next line, with its end.
func (f *Feed) take() (line string, err error) {
	switch last := len(f.again) - 1; {
	case f.taken.Len() > MaxBytes:
		return "", ErrTooLong
	case last >= 0:
		line, f.again = f.again[last], f.again[:last]
	case f.err != nil:
		return "", f.err
	default:
		var clipped bool
		if line, clipped, f.err = f.lines.Next(); clipped {
			f.err = ErrTooLong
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
func (f *Feed) rewindTo(number int) {
	lines := slices.Collect(strings.Lines(f.taken.String()))
	kept := len(lines) - (f.number - number)
	f.taken.Reset()
	f.taken.WriteString(strings.Join(lines[:kept], ""))
	slices.Reverse(lines[kept:])
	f.again, f.number, f.rest = append(f.again, lines[kept:]...), number, ""
}

// blame returns the line that err is about: the one that could not be read, or else start.
func (f *Feed) blame(err error, start int) int {
	if f.err != nil && errors.Is(err, f.err) {
		return f.lines.number
	}
	return start
}

func (f *Feed) Read(p []byte) (n int, err error) {
	if f.rest == "" {
		f.rest, err = f.take()
	}
	n = copy(p, f.rest)
	f.rest = f.rest[n:]
	return n, err
}

// WithLineFeeds turns each CR and CRLF into LF, without waiting for what follows a CR.
func WithLineFeeds(text io.Reader) io.Reader {
	afterCR := false
	return ReaderFunc(func(p []byte) (kept int, err error) {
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
