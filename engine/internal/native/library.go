// Package native is what the engine packages share: finding and loading a library,
// threads to call it from, and running its operations and models on ebb's storage.
package native

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// The kinds of failure to load a library. Package engine exports them.
var (
	ErrNotFound = errors.New("library not found")
	ErrVersion  = errors.New("unsupported library")
	ErrConflict = errors.New("libraries cannot share a process")
)

// Options are the settings that every engine has.
type Options struct {
	Library string // a file, or a folder or environment that holds it
	Threads int    // 0 leaves it to the engine
	// Signature chooses among the functions of a model that has several.
	Signature string
}

// A Library is an engine's shared library, which a process loads at most once and
// never unloads.
type Library struct {
	Name     string   // of the engine, as in --engine
	Variable string   // in the environment
	Files    []string // patterns for the file's name, on any system, the preferred first
	Package  string   // the folder that holds it under Python's site-packages
	Install  string   // a command that installs it
	// Conflicts names the engines, or their files up to the first dot, after which this one crashes.
	Conflicts []string
	// Prepare, if not nil, runs before the file is opened.
	Prepare func(path string, o Options) error
	// Bind looks up the functions, and returns the version.
	Bind func(s *Symbols) (version string, err error)

	path, version string
	err           error // from Bind
}

var (
	loading sync.Mutex
	loaded  []string
)

// A LoadError says why a library did not load. Package engine exports it.
type LoadError struct {
	// Engine, Variable and Install are the Name, Variable and Install of the Library.
	Engine, Variable, Install string
	Cause                     error
}

func (e *LoadError) Error() string { return e.Engine + ": " + e.Cause.Error() }

// Unwrap returns the cause.
func (e *LoadError) Unwrap() error { return e.Cause }

// Load loads the library unless that is done, and says which it is.
func (l *Library) Load(o Options) (path, version string, err error) {
	loading.Lock()
	defer loading.Unlock()
	if l.path == "" {
		err = l.load(o)
	} else if err = l.err; err == nil && o.Library != "" {
		err = l.checkSame(o.Library)
	}
	if err != nil {
		return "", "", &LoadError{l.Name, l.Variable, l.Install, err}
	}
	return l.path, l.version, nil
}

func (l *Library) load(o Options) error {
	for _, other := range l.Conflicts {
		if slices.Contains(loaded, other) {
			return fmt.Errorf("%w: %s is loaded already; open %s first, or give each a process of its own", ErrConflict, other, l.Name)
		}
	}
	path, err := l.find(o.Library)
	if err == nil && l.Prepare != nil {
		err = l.Prepare(path, o)
	}
	if err != nil {
		return err
	}
	symbols, err := Open(path)
	if err != nil && len(loaded) > 0 && strings.Contains(err.Error(), "libstdc++") {
		// A process keeps the first C++ runtime that it loads, and conda's libraries need their own.
		return fmt.Errorf("%w: %s came with an older C++ runtime (%w); open %s first, or give each a process of its own", ErrConflict, loaded[0], err, l.Name)
	}
	if err != nil {
		return fmt.Errorf("%w: %w; to install it: %s", ErrVersion, err, l.Install)
	}
	version, err := l.Bind(symbols)
	if missing := symbols.Err(); missing != nil {
		err = missing
	}
	if err != nil {
		err = fmt.Errorf("%w: %s: %w; to install one that works: %s", ErrVersion, path, err, l.Install)
	}
	// Even a library that is of no use stays in the process, and a second would clash with it.
	file, _, _ := strings.Cut(filepath.Base(path), ".")
	l.path, l.version, l.err, loaded = path, version, err, append(loaded, l.Name, file)
	return err
}

func (l *Library) checkSame(wanted string) error {
	path, err := l.find(wanted)
	if err != nil || path == l.path {
		return err
	}
	a, _ := os.Stat(path)
	if b, _ := os.Stat(l.path); a == nil || b == nil || !os.SameFile(a, b) {
		return fmt.Errorf("%w: %s is loaded already, so %s cannot be", ErrConflict, l.path, path)
	}
	return nil
}

// Apply returns the settings that opts ask for.
func Apply[Option ~func(*Options)](opts []Option) (o Options) {
	for _, apply := range opts {
		if apply != nil {
			apply(&o)
		}
	}
	return o
}
