package tensorfile

import (
	"errors"
	"fmt"
	"os"
	"time"
)

// ErrChanged means that a file was being written while it was loaded, so that what was read
// may be a mixture of two versions.
var ErrChanged = errors.New("load it again once it is complete")

const (
	// clockTick is the longest that Linux gives two writes the same time.
	clockTick = 10 * time.Millisecond
	// A file that may have a writer is trusted once it has been left alone for quietTime.
	quietTime = 100 * time.Millisecond
	// A program that has not written for idleTime has only forgotten to close the file.
	idleTime = time.Minute
)

// writers says who has a file open for writing.
type writers int

const (
	nobody writers = iota
	maybe          // the system cannot tell, or it is this process, which knows what it does
	another
)

// A Watched file is open, and can tell whether it has changed since.
type Watched struct {
	*os.File
	Size int64

	opened os.FileInfo
	status status
}

// A status has the time when anything about a file last changed, and its number of names.
type status struct{ changed, links int64 }

// Watch opens a regular file. If that has only just been written, it waits until another
// write would have another time.
func Watch(path string) (*Watched, error) {
	f, _, err := Open(path)
	if err != nil {
		return nil, err
	}
	w := &Watched{File: f, status: statusOf(f)}
	if w.opened, err = f.Stat(); err != nil {
		f.Close()
		return nil, err
	}
	w.Size = w.opened.Size()
	time.Sleep(clockTick - w.age())
	return w, nil
}

// age returns how long ago the file was written. A file server's clock may be a little ahead.
func (w *Watched) age() time.Duration { return time.Since(w.opened.ModTime()).Abs() }

// WatchWeights is [Watch], and also looks for a writer that has paused. Weights that are being
// written in place have a valid header and the right size.
func WatchWeights(path string) (*Watched, error) {
	w, err := Watch(path)
	if err != nil || w.age() >= idleTime {
		return w, err
	}
	for start := time.Now(); ; time.Sleep(clockTick) {
		// Waiting also lets a process that has just forked close the file that it inherited.
		switch who, waited := writersOf(w.File), time.Since(start) >= quietTime; {
		case who == nobody, who == maybe && (waited || w.age() >= quietTime):
			return w, nil
		case waited:
			w.Close()
			return nil, fmt.Errorf("%s is still open for writing in another program: %w", path, ErrChanged)
		}
	}
}

// Check fails if the file has been written since it was opened. Removing it, or renaming
// another over it, does not change what is open.
func (w *Watched) Check() error {
	// A writer can put the old time of modification back, as cp -p may, but not that of the
	// last change. That moves with the file's names too, so it counts only while they stay.
	status := statusOf(w.File)
	touched := status.changed != w.status.changed && status.links == w.status.links && w.hasItsName()
	now, err := w.Stat()
	if err != nil {
		return err
	}
	if now.Size() != w.Size || !now.ModTime().Equal(w.opened.ModTime()) || touched {
		return fmt.Errorf("%s changed while it was read: %w", w.Name(), ErrChanged)
	}
	return nil
}

// CheckName is Check, and also fails if the file's name has gone to another. It is for a
// file that belongs with others, or that a library opens by name.
func (w *Watched) CheckName() error {
	if !w.hasItsName() {
		return fmt.Errorf("%s was replaced or removed while it was read: %w", w.Name(), ErrChanged)
	}
	return w.Check()
}

func (w *Watched) hasItsName() bool {
	named, err := os.Stat(w.Name())
	return err == nil && os.SameFile(named, w.opened)
}

// A Group is files that are read as one model, perhaps by a library that opens them itself.
type Group struct{ files []*Watched }

// Add watches more files. It skips those that are missing, which their reader reports best.
func (g *Group) Add(paths ...string) error {
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			continue
		}
		w, err := WatchWeights(path)
		if err != nil {
			return err
		}
		g.files = append(g.files, w)
	}
	return nil
}

// Check fails if any of the files has changed or been replaced since it was added.
func (g *Group) Check() error {
	for _, w := range g.files {
		if err := w.CheckName(); err != nil {
			return err
		}
	}
	return nil
}

// Close ends the watch.
func (g *Group) Close() {
	for _, w := range g.files {
		w.Close()
	}
}
