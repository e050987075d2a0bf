// Package atomicfile replaces a file so that readers see the old contents or
// the new, and never a part of either.
package atomicfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Write calls write with a buffered temporary file beside path, syncs the file
// and renames it to path. If anything fails or panics, path is unchanged and
// the temporary file is gone. If the process is killed, the next Write in that
// folder removes it.
//
// A new file gets the permissions of [os.Create], and an existing one keeps its
// own. A symbolic link at path is replaced rather than followed, because in a
// model cache its target is shared.
func Write(path string, write func(io.Writer) error) error {
	old, err := os.Stat(path)
	if err == nil && !old.Mode().IsRegular() {
		return fmt.Errorf("write %s: it exists and is not a regular file", path)
	}

	dir, _ := filepath.Split(path)
	f, remove, err := createTemp(dir)
	if err != nil {
		return failed(path, err)
	}
	defer remove()
	defer f.Close()
	if old != nil {
		// Some file systems have no permissions to set.
		_ = f.Chmod(old.Mode().Perm())
	}

	w := bufio.NewWriter(f)
	if err := write(w); err != nil {
		return err
	}
	// Windows cannot rename an open file, so it is closed first.
	for _, step := range []func() error{w.Flush, f.Sync, f.Close} {
		if err := step(); err != nil {
			return failed(path, err)
		}
	}
	return Rename(f.Name(), path)
}

// failed names the caller's path in place of the temporary one.
func failed(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return &fs.PathError{Op: "write", Path: path, Err: err}
}
