package tensorfile

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

func statusOf(f *os.File) status {
	var stat unix.Stat_t
	_ = unix.Fstat(int(f.Fd()), &stat) // the caller's own Stat reports a failure
	return status{stat.Ctim.Nano(), int64(stat.Nlink)}
}

// writersOf asks for a read lease, which Linux refuses while the file is open for writing.
// Only the file's owner and root may ask.
func writersOf(f *os.File) writers {
	const zfsMagic = 0x2fc12fc1
	var fs unix.Statfs_t
	if unix.Fstatfs(int(f.Fd()), &fs) != nil {
		return maybe
	}
	switch uint32(fs.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfsMagic:
	default:
		return maybe // a network file system refuses leases for other reasons too
	}
	_, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	switch {
	case err == nil:
		_, _ = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // closing the file would end it too
		return nobody
	case errors.Is(err, unix.EAGAIN) && !writtenHere(f):
		return another
	}
	return maybe
}

// writtenHere reports whether this process has the file open for writing.
func writtenHere(f *os.File) bool {
	var want, stat unix.Stat_t
	open, err := os.ReadDir("/proc/self/fd")
	if err != nil || unix.Fstat(int(f.Fd()), &want) != nil {
		return true
	}
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		if unix.Fstat(fd, &stat) == nil && stat.Dev == want.Dev && stat.Ino == want.Ino {
			if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err == nil && flags&unix.O_ACCMODE != unix.O_RDONLY {
				return true
			}
		}
	}
	return false
}
