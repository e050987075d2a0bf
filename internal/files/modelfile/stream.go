package modelfile

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
)

// A Reader reads any part of a file, and is safe for concurrent use.
type Reader interface {
	io.ReaderAt
	io.Closer
}

// OpenAt opens the file for reading in any order, even if it cannot seek, and returns its size.
func (f File) OpenAt() (Reader, int64, error) {
	opened, err := f.Open()
	if err != nil {
		return nil, 0, err
	}
	info, err := opened.Stat()
	if err != nil {
		opened.Close()
		return nil, 0, err
	}
	if r, ok := opened.(Reader); ok {
		return r, info.Size(), nil
	}
	defer opened.Close()
	// An archive compares a file with its checksum only at the end, which a load may never reach.
	size, err := io.Copy(io.Discard, opened)
	if err != nil {
		return nil, 0, fmt.Errorf("%s: %w", f, err)
	}
	return &stream{file: f}, size, nil
}

// maxCursors is well above what real models need. Each costs some 50 KiB in a zip archive.
const maxCursors = 64

// A stream gives random access to a file that can only be read from its start, as in a zip archive.
//
// It keeps the file open at several places, and serves each read from the nearest one before it. A
// model takes its layers in nearly the order that they are stored in, so the number of passes over
// the file depends on the order within a layer, and hardly on how many layers there are.
type stream struct {
	file File

	mu      sync.Mutex
	cursors []*cursor // by falling offset
	closed  bool
}

type cursor struct {
	fs.File
	offset int64
}

func (s *stream) ReadAt(p []byte, offset int64) (n int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return 0, fs.ErrClosed
	}
	i := slices.IndexFunc(s.cursors, func(c *cursor) bool { return c.offset <= offset })
	if i < 0 {
		f, err := s.file.Open()
		if err != nil {
			return 0, err
		}
		if len(s.cursors) == maxCursors {
			s.drop(0)
		}
		i, s.cursors = len(s.cursors), append(s.cursors, &cursor{File: f})
	}
	c := s.cursors[i]
	if _, err = io.CopyN(io.Discard, c, offset-c.offset); err == nil {
		n, err = io.ReadFull(c, p)
	}
	if err != nil {
		s.drop(i)
		return n, err
	}
	c.offset = offset + int64(n)
	slices.SortFunc(s.cursors, func(a, b *cursor) int { return cmp.Compare(b.offset, a.offset) })
	return n, nil
}

func (s *stream) drop(i int) {
	s.cursors[i].Close()
	s.cursors = slices.Delete(s.cursors, i, i+1)
}

func (s *stream) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.closed = true; len(s.cursors) > 0; {
		s.drop(0)
	}
	return nil
}
