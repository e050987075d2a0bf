// Package modelfile finds a model's files in an [fs.FS]. It tells which of them are on disk,
// where they can be mapped and watched, and whether one that cannot be had is really absent.
package modelfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// A File is on disk, or else only in an [fs.FS].
type File struct {
	Path string // empty unless the file is on disk

	fsys fs.FS
	name string
}

// OnDisk returns the file at path.
func OnDisk(path string) File { return File{Path: path} }

// Find returns a regular file of fsys. A hub.Repo's file system downloads it first.
func Find(fsys fs.FS, name string) (File, error) {
	if fsys == nil {
		return File{}, errors.New("the file system is nil; pass one such as repo.FS(ctx)")
	}
	// Opening a named pipe would wait for a writer, so look first.
	info, err := fs.Stat(fsys, name)
	if errors.Is(err, fs.ErrNotExist) {
		if target, err := fs.ReadLink(fsys, name); err == nil {
			return File{}, fmt.Errorf("%s is a broken symbolic link to %q", name, target)
		}
	}
	switch {
	case err != nil:
		return File{}, err
	case info.IsDir():
		return File{}, fmt.Errorf("%s is a folder, not a file", name)
	case !info.Mode().IsRegular():
		return File{}, fmt.Errorf("%s is not a regular file", name)
	}
	f, err := fsys.Open(name)
	if err != nil {
		return File{}, err
	}
	defer f.Close()
	if f, ok := f.(*os.File); ok {
		if _, err := os.Stat(f.Name()); err == nil {
			return OnDisk(f.Name()), nil
		}
	}
	return File{fsys: fsys, name: name}, nil
}

// Open opens the file for reading.
func (f File) Open() (fs.File, error) {
	if f.fsys != nil {
		return f.fsys.Open(f.name)
	}
	return os.Open(f.Path)
}

// String names the file in messages.
func (f File) String() string { return cmp.Or(f.Path, f.name) }

// IsAbsent reports whether err says for certain that a model lacks a file.
func IsAbsent(err error) bool { return errors.Is(err, fs.ErrNotExist) }

// An uncached error is package hub's, for a file that is not in the cache while the hub cannot be
// asked. Matching it by its method keeps an HTTP client out of programs that only read files.
type uncached interface {
	error
	MayBeAbsent() bool
}

// IsMissing reports whether a file is absent, or is not in the cache while the hub is away. Either
// way, another form of the same thing is worth a try.
func IsMissing(err error) bool {
	_, ok := errors.AsType[uncached](err)
	return ok || IsAbsent(err)
}

// MayBeAbsent is [IsMissing], unless there is reason to think that the model has the file: the cache
// lists it, or ebb began the download and would have noted its absence.
func MayBeAbsent(err error) bool {
	e, ok := errors.AsType[uncached](err)
	return ok && e.MayBeAbsent() || IsAbsent(err)
}
