package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"syscall"
	"time"
)

const renamePatience = 2 * time.Second

// Rename is [os.Rename] for a file that was just written. Windows refuses while either
// file is open, and virus scanners and indexers briefly open every new one, so there
// it waits up to two seconds.
func Rename(from, to string) error {
	return renameWhenFree(to, renamePatience, runtime.GOOS, func() error { return os.Rename(from, to) })
}

func renameWhenFree(to string, patience time.Duration, system string, rename func() error) error {
	const accessDenied, sharingViolation, userMappedFile = 5, 32, 1224
	for waited, pause := time.Duration(0), time.Millisecond; ; waited, pause = waited+pause, min(2*pause, patience/10) {
		err := rename()
		errno, ok := errors.AsType[syscall.Errno](err)
		switch {
		case !ok:
			return err
		case system != "windows" || errno != accessDenied && errno != sharingViolation && errno != userMappedFile:
			return &fs.PathError{Op: "write", Path: to, Err: errno}
		case waited >= patience:
			return fmt.Errorf("write %s: Windows cannot replace a file that is read-only, open in a program, or mapped by tensors that are still alive: %w", to, errno)
		}
		time.Sleep(pause)
	}
}
