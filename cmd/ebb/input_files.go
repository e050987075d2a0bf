package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// inputHelp ends the help of each subcommand that reads texts.
const inputHelp = `

The file's extension gives its format, or else its first line does. It is UTF-8, or
UTF-16 with a byte-order mark. A bad record does not stop the others, and makes the
exit code 1. A model from the Hugging Face hub is downloaded on first use.`

// textFlagNames are the flags that inputFlags registers.
var textFlagNames = []string{"text", "column", "id", "format", "no-header"}

// inputFlags say where a subcommand's texts come from.
type inputFlags struct {
	inputLayout
	given []string // the values of --text
	paths []string // set by choose; "-" is standard input
}

func (f *inputFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.given, "text", nil, "a `text` to read in place of a file; repeat it for more")
	f.inputLayout.register(cmd)
}

// choose checks the flags and the files, so that a mistake shows before a model is downloaded.
func (f *inputFlags) choose(cmd *cobra.Command, paths []string) error {
	if f.paths = paths; len(paths) == 0 {
		f.paths = []string{"-"}
	}
	switch {
	case f.given != nil && len(paths) > 0:
		return usagef("give either --text or a FILE, and not %.200q as well; a text with spaces needs quotes", paths[0])
	case f.given != nil:
		return refuseFlags(cmd, "describes a file, and does not go with --text", textFlagNames[1:]...)
	}
	if err := f.check(cmd); err != nil {
		return err
	}
	for _, path := range paths {
		switch info, err := os.Stat(path); {
		case path == "-":
		case err != nil && (strings.ContainsAny(path, " \n") || !strings.ContainsAny(path, `./\`)):
			return fmt.Errorf("%.200q: %w; if that is the text itself, put --text before it", path, withoutPath(err))
		case err != nil:
			return fmt.Errorf("%s: %w", quoteUnprintable(path), withoutPath(err))
		case info.IsDir() && len(paths) == 1: // Among several files, it fails only itself.
			return fmt.Errorf("%s is a folder, not a text file", quoteUnprintable(path))
		}
	}
	if !slices.ContainsFunc(f.paths, func(path string) bool { return !isImage(path) }) {
		return fmt.Errorf("%s is an image, and this model reads text", quoteUnprintable(paths[0]))
	}
	return nil
}

// open returns the input for one of the paths, and a function that closes it.
func (f *inputFlags) open(cmd *cobra.Command, path string) (*textInput, func(), error) {
	in := &textInput{layout: f.inputLayout, name: "standard input", source: cmd.InOrStdin(), size: -1}
	release := func() {}
	switch {
	case f.given != nil:
		return &textInput{name: "--text", given: f.given}, release, nil
	case path != "-":
		file, err := openInterruptibly(cmd.Context(), path)
		if err != nil {
			return nil, nil, err
		}
		in.name, in.source, release = path, file, func() { _ = file.Close() }
	}
	if file, ok := in.source.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			in.size = info.Size()
		}
	}
	return in, release, nil
}

// withoutPath leaves the path out of an error, since it may not be fit to print as it is.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// readHead returns the start of a regular file, or nil. Reading a pipe would take its data.
func readHead(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 512)) // the reader of the whole file reports any error
	return head
}
