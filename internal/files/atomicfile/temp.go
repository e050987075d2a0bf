package atomicfile

import (
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

// A temporary file is locked while it is in use, so one that can be locked was left by a
// process that died. Locks may not reach other machines, so its name says where it was made.

const (
	// With no lock to go by, a file is litter once it has not been written for staleTime.
	staleTime = 10 * time.Minute
	// A folder with more than manyFiles is searched only once in staleTime, so that
	// filling one does not take quadratic time.
	manyFiles = 1000
)

var (
	tempName   = regexp.MustCompile(`^\.ebb-[0-9a-f]{8}-[A-Z2-7]{26,}\.tmp$`)
	hostPrefix = sync.OnceValue(func() string {
		host, _ := os.Hostname()
		return fmt.Sprintf(".ebb-%08x-", crc32.ChecksumIEEE([]byte(host)))
	})
	largeFolders sync.Map // of paths to the time of their last search
)

// createTemp makes a temporary file in dir. The function that it returns removes the file,
// unless that has been renamed.
func createTemp(dir string) (f *os.File, remove func(), err error) {
	_, remove, err = makeTemp(dir, func(path string) (err error) {
		f.Close() // of an earlier try, or nil
		// os.CreateTemp would ignore the umask and make the file private.
		f, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		return err
	})
	return f, remove, err
}

// MkdirTemp makes a private folder in dir, and returns it with a function that removes it.
// If the process is killed first, a later call does.
func MkdirTemp(dir string) (path string, remove func(), err error) {
	return makeTemp(dir+string(filepath.Separator), func(path string) error { return os.Mkdir(path, 0o700) })
}

// makeTemp takes a dir that is empty or ends with a separator.
func makeTemp(dir string, create func(path string) error) (string, func(), error) {
	removeLitter(dir)
	for {
		path := dir + hostPrefix() + rand.Text() + ".tmp"
		if err := create(path); err != nil {
			return "", nil, err
		}
		lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
		if runtime.GOOS != "windows" { // where a lock would stop the writes
			_ = lock.RLock() // with no locks on this file system, nobody else gets one either
		}
		// Another process may have taken it for litter before it was locked.
		if _, err := os.Lstat(path); !os.IsNotExist(err) {
			return path, func() { _, _ = os.RemoveAll(path), lock.Close() }, nil
		}
		lock.Close()
	}
}

// removeLitter does what it can, since litter is no reason for a save to fail.
func removeLitter(dir string) {
	if last, ok := largeFolders.Load(dir); ok && time.Since(last.(time.Time)) < staleTime {
		return
	}
	folder, err := os.Open(dir + ".")
	if err != nil {
		return
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(-1)
	if len(names) > manyFiles {
		largeFolders.Store(dir, time.Now())
	}
	for _, name := range names {
		if tempName.MatchString(name) {
			removeIfAbandoned(dir+name, strings.HasPrefix(name, hostPrefix()))
		}
	}
}

func removeIfAbandoned(path string, madeHere bool) {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() && !info.IsDir() {
		return
	}
	age := time.Since(info.ModTime())
	abandoned := age > staleTime
	if runtime.GOOS == "windows" {
		// Windows cannot remove an open file, and a closed one is soon renamed.
		abandoned = age > 5*renamePatience
	} else {
		lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
		defer lock.Close()
		if free, err := lock.TryLock(); err == nil {
			abandoned = free && (madeHere || abandoned)
		}
	}
	if abandoned {
		_ = os.RemoveAll(path)
	}
}
