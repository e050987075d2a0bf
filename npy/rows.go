package npy

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/atomicfile"
)

// SaveRows writes a Float32 matrix that need not fit in memory, and whose height need
// not be known. It calls produce, which passes each row of width values to add. The
// file is replaced atomically, and not at all if produce or an add fails. Until then
// the rows wait in a temporary file beside it, so the disk needs twice their size.
func SaveRows(path string, width int, produce func(add func(row []float32) error) error) error {
	if width < 0 {
		return fmt.Errorf("save %s: %w: the width is %d", path, ebb.ErrShape, width)
	}
	if produce == nil {
		return fmt.Errorf("save %s: %w: the function is nil", path, os.ErrInvalid)
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		f, err := os.CreateTemp(filepath.Dir(path), ".*.tmp")
		if err != nil {
			return fmt.Errorf("save %s: %w", path, err)
		}
		defer os.Remove(f.Name())
		defer f.Close()

		rows := spool{path: path, width: width, file: f, buffer: bufio.NewWriter(f)}
		if err := produce(rows.add); err != nil {
			return err
		}
		if rows.err == nil {
			rows.fail(rows.copyTo(w))
		}
		return rows.err
	})
}

// A spool holds rows until their number, which the header needs, is known.
type spool struct {
	path          string
	height, width int
	file          *os.File
	buffer        *bufio.Writer
	err           error // the first
}

func (s *spool) fail(err error) {
	if err != nil && s.err == nil {
		s.err = fmt.Errorf("save %s: %w", s.path, err)
	}
}

func (s *spool) add(row []float32) error {
	if len(row) != s.width {
		s.fail(fmt.Errorf("%w: row %d has %d values, not %d", ebb.ErrShape, s.height, len(row), s.width))
	}
	if s.err == nil {
		s.fail(binary.Write(s.buffer, binary.LittleEndian, row))
		s.height++
	}
	return s.err
}

func (s *spool) copyTo(w io.Writer) error {
	scope := ebb.NewScope()
	defer scope.Close()
	head, err := encodeHeader(scope.BroadcastTo(scope.Zeros(ebb.Float32), s.height, s.width))
	if err == nil {
		_, err = w.Write(head)
	}
	if err == nil {
		err = s.buffer.Flush()
	}
	if err == nil {
		_, err = s.file.Seek(0, io.SeekStart)
	}
	if err == nil {
		_, err = io.Copy(w, s.file)
	}
	return err
}
