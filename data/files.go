package data

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"iter"
	"os"
	"strings"
	"sync"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/records"
)

// CSV returns the rows of tables, one file after another. Each starts with a header, and its
// separator may be a comma, a semicolon, a tab or a bar. T is [Record], or a struct as for [Record.Decode].
func CSV[T any](paths ...string) Dataset[T] { return files[T]("csv", paths) }

// JSONLines is [CSV] for files that have a JSON object on each line, or one array of objects.
func JSONLines[T any](paths ...string) Dataset[T] { return files[T]("jsonl", paths) }

// Files is [CSV] or [JSONLines], by each file's extension: .csv, .tsv or .tab, or .jsonl, .ndjson or .json.
func Files[T any](paths ...string) Dataset[T] { return files[T]("", paths) }

func files[T any](format string, paths []string) Dataset[T] {
	if len(paths) == 0 {
		return invalid[T]("no file is named")
	}
	decode, err := decoderFor[T]()
	if err != nil {
		return invalid[T]("%w", err)
	}
	sources := make([]*source, len(paths))
	for i, path := range paths {
		if sources[i] = (&source{path: path, format: cmp.Or(format, records.FormatOf(path))}); sources[i].format == "" {
			return invalid[T]("%s: the extension does not tell the format; name the file .csv, .tsv or .jsonl", path)
		}
	}
	d := Dataset[T]{}
	d.describe = func() (_ string, err error) {
		each := make([]string, len(sources))
		for i, f := range sources {
			if each[i], err = f.describe(); err != nil {
				return "", err
			}
		}
		return strings.Join(each, " and "), nil
	}
	d.elements = func(p pass) iter.Seq2[element[T], error] {
		return func(yield func(element[T], error) bool) {
			for _, f := range sources {
				stopped := false
				err := f.read(p.ctx, func(at place, r Record, bad error) bool {
					stopped = !yield(element[T]{at, func(ebb.Scope) (value T, err error) {
						if err = bad; err == nil {
							value, err = decode(r)
						}
						return value, at.blame(err)
					}}, nil)
					return !stopped
				})
				if err != nil {
					yield(element[T]{}, err)
				}
				if stopped || err != nil {
					return
				}
			}
		}
	}
	return d
}

// A source is one file of a dataset.
type source struct {
	path, format string

	mu          sync.Mutex
	described   os.FileInfo
	description string
}

func (f *source) open() (*os.File, os.FileInfo, error) {
	// Opening a named pipe would wait for a writer, so look first.
	if info, err := os.Stat(f.path); err == nil && !info.Mode().IsRegular() {
		return nil, nil, fmt.Errorf("%s is a folder, a pipe or a device, and a dataset needs a file that it can read again", f.path)
	}
	file, err := os.Open(f.path)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

func unchanged(a, b os.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// sampled is how much a checksum covers at each end of a file, so that a large one need not be read twice.
const sampled = 16 << 20

// describe leaves out the path, so that a run can be resumed after its files have moved.
func (f *source) describe() (string, error) {
	file, info, err := f.open()
	if err != nil {
		return "", err
	}
	defer file.Close()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.described == nil || !unchanged(f.described, info) {
		sum := crc32.NewIEEE()
		ends := io.MultiReader(io.NewSectionReader(file, 0, sampled), io.NewSectionReader(file, max(info.Size()-sampled, sampled), sampled))
		if _, err := io.Copy(sum, ends); err != nil {
			return "", err
		}
		f.described, f.description = info, fmt.Sprintf("a file of %d bytes with checksum %08x", info.Size(), sum.Sum32())
	}
	return f.description, nil
}

// read hands over each record, with its error if it is bad, until take returns false.
func (f *source) read(ctx context.Context, take func(place, Record, error) bool) error {
	file, before, err := f.open()
	if err != nil {
		return err
	}
	defer file.Close()
	// Records from two versions of a file would be a mixture that no run could repeat.
	text := records.Decode(bufio.NewReaderSize(records.ReaderFunc(func(p []byte) (int, error) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		n, err := file.Read(p)
		if now, statErr := file.Stat(); statErr != nil || !unchanged(before, now) {
			return 0, cmp.Or(statErr, errors.New("the file was changed while it was being read"))
		}
		return n, err
	}), 64<<10))
	readAll := f.readTable
	if f.format == "jsonl" {
		readAll = f.readJSON
	}
	line, err := readAll(text, take)
	if errors.Is(err, io.EOF) {
		return nil
	} else if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return place{f.path, line}.blame(err)
}

func (f *source) readTable(text io.Reader, take func(place, Record, error) bool) (line int, err error) {
	table := records.NewTable(text, records.FormatOf(f.path) == "tsv", false)
	names, line, err := table.Header()
	if err != nil {
		return line, err
	}
	h := &header{names: names, line: line}
	for first := true; ; first = false {
		row, err := table.Next()
		if err != nil {
			return row.Line, err
		}
		if first && row.Err != nil && row.Fields == nil {
			row.Err = h.doubt(row.Err)
		}
		if !take(place{f.path, row.Line}, Record{header: h, fields: row.Fields}, row.Err) {
			return 0, nil
		}
	}
}

func (f *source) readJSON(text io.Reader, take func(place, Record, error) bool) (line int, err error) {
	values := records.NewJSON(text)
	for {
		value, err := values.Next()
		if err != nil {
			return value.Line, err
		}
		if values.Started = true; value.Err == nil && value.Raw[0] != '{' {
			value.Err = fmt.Errorf("a record must be a JSON object, and this is %.60q", value.Raw)
		}
		if !take(place{f.path, value.Line}, Record{object: value.Raw}, value.Err) {
			return 0, nil
		}
	}
}
