package atomicfile

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestRenameWaitsForAFileInUseOnWindows(t *testing.T) {
	const accessDenied, sharingViolation, diskFull = 5, 32, 112
	for _, c := range []struct {
		system         string
		errno          syscall.Errno
		failures, want int // tries; 0 for as many as patience allows
		message        string
	}{
		{"windows", sharingViolation, 3, 4, ""},
		{"windows", accessDenied, 1000, 0, "write new: Windows cannot replace a file that is"},
		{"windows", diskFull, 3, 1, "write new: "},
		{"linux", accessDenied, 3, 1, "write new: "},
	} {
		tries := 0
		err := renameWhenFree("new", 20*time.Millisecond, c.system, func() error {
			if tries++; tries > c.failures {
				return nil
			}
			return &os.LinkError{Op: "rename", Old: "old", New: "new", Err: c.errno}
		})
		if c.want != 0 && tries != c.want || (err == nil) != (c.message == "") ||
			err != nil && (!errors.Is(err, c.errno) || !strings.HasPrefix(err.Error(), c.message)) {
			t.Errorf("%+v gave %v after %d tries", c, err, tries)
		}
	}
}
