// Package records reads lines, tables and JSON records from text files as people save them. It
// holds one record at a time, and knows the line where each starts.
package records

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	errHalfCharacter = errors.New("the UTF-16 text ends within a character: the file is cut short, or text in another encoding was added to it")
	errLoneSurrogate = errors.New("the UTF-16 text is damaged: it has half of a surrogate pair")
)

// Decode follows a byte-order mark, and passes other bytes on as they are. Damaged
// UTF-16 gives an error, after the text before the damage.
func Decode(raw *bufio.Reader) io.Reader {
	switch first, err := raw.Peek(1); {
	case err != nil:
		return FailWith(err)
	case first[0] < 0xef:
		// No mark starts so. BOMOverride waits for three bytes, which a first line
		// typed into a pipe may not have.
		return raw
	}
	mark, err := raw.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return FailWith(err)
	}
	var text io.Reader = raw
	switch string(mark) {
	case "\xff\xfe":
		text = transform.NewReader(raw, utf16Checker{order: binary.LittleEndian})
	case "\xfe\xff":
		text = transform.NewReader(raw, utf16Checker{order: binary.BigEndian})
	}
	return transform.NewReader(text, unicode.BOMOverride(transform.Nop))
}

// ReaderFunc makes a reader of a function.
type ReaderFunc func([]byte) (int, error)

func (f ReaderFunc) Read(p []byte) (int, error) { return f(p) }

// FailWith returns a reader of an error that was already taken, since a terminal gives its end only once.
func FailWith(err error) io.Reader {
	return ReaderFunc(func([]byte) (int, error) { return 0, err })
}

// A utf16Checker copies whole characters. The decoder after it would silently turn
// anything else into U+FFFD, which sound text can hold too.
type utf16Checker struct {
	transform.NopResetter
	order binary.ByteOrder
}

func (c utf16Checker) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	unit := func(at int) rune { return rune(c.order.Uint16(src[at:])) }
	for n, size := 0, 0; ; n += size {
		left := len(src) - n
		if size = 2; left >= 2 && utf16.IsSurrogate(unit(n)) {
			size = 4
		}
		switch {
		case left == 0:
			return n, n, nil
		case left < size && atEOF:
			return n, n, errHalfCharacter
		case left < size:
			return n, n, transform.ErrShortSrc
		case size == 4 && utf16.DecodeRune(unit(n), unit(n+2)) == utf8.RuneError:
			return n, n, errLoneSurrogate
		case len(dst)-n < size:
			return n, n, transform.ErrShortDst
		}
		copy(dst[n:], src[n:n+size])
	}
}
