package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 16 << 20

type document struct{ path, text string }

// documents yields each file under a folder, with an error if it is not text that can be read.
// It leaves out hidden files and folders, such as .git.
func documents(folder string) iter.Seq2[*document, error] {
	return func(yield func(*document, error) bool) {
		// With the separator, the walk enters a folder that is a symbolic link.
		root := folder + string(filepath.Separator)
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			doc := &document{path: path}
			if err == nil {
				hidden := path != root && strings.HasPrefix(entry.Name(), ".")
				if hidden && entry.IsDir() {
					return fs.SkipDir
				} else if hidden || entry.IsDir() {
					return nil
				}
				doc.text, err = readText(path)
			}
			if !yield(doc, err) {
				return fs.SkipAll
			}
			return nil
		})
	}
}

// readText reads UTF-8, or UTF-16 with a byte-order mark, and makes every line end in LF.
func readText(path string) (string, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", errors.New("not a regular file")
	case info.Size() > maxFileBytes:
		return "", fmt.Errorf("larger than %d MiB", maxFileBytes>>20)
	}
	data, err := os.ReadFile(path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	switch {
	case err != nil:
		return "", err
	case bytes.IndexByte(data, 0) >= 0:
		return "", errors.New("binary, or UTF-16 with no byte-order mark")
	case !utf8.Valid(data):
		return "", errors.New("binary, or text that needs saving as UTF-8")
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), nil
}
