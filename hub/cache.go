package hub

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ebbml/ebb/internal/files/atomicfile"
	"github.com/gofrs/flock"
)

// cache is one model's part of Hugging Face's cache:
//
//	models--OWNER--NAME/blobs/HASH               a file's contents
//	models--OWNER--NAME/blobs/HASH.incomplete    a download under way
//	models--OWNER--NAME/snapshots/COMMIT/FILE    a relative link to a blob
//	models--OWNER--NAME/refs/REVISION            a commit, with no newline
//	models--OWNER--NAME/.no_exist/COMMIT/FILE    empty: the commit lacks FILE
//	models--OWNER--NAME/trees/COMMIT.json        the commit's files, as Python lists them
//	.locks/models--OWNER--NAME/HASH.lock         held while a blob is written
//
// Python has none of these notes:
//
//	models--OWNER--NAME/.listed/COMMIT           the commit's files, as a listing in JSON
//	models--OWNER--NAME/.partial/COMMIT          empty: the snapshot began with only what ebb needed
//	models--OWNER--NAME/.not_served/COMMIT/FILE  empty: a mirror lacked FILE; only older caches have these
type cache struct {
	dir, locks string
}

func newCache(root, model string) cache {
	folder := "models--" + strings.ReplaceAll(model, "/", "--")
	return cache{dir: filepath.Join(root, folder), locks: filepath.Join(root, ".locks", folder)}
}

func (c cache) blob(name string) string       { return filepath.Join(c.dir, "blobs", name) }
func (c cache) snapshot(commit string) string { return filepath.Join(c.dir, "snapshots", commit) }
func (c cache) ref(revision string) string    { return filepath.Join(c.dir, "refs", revision) }
func (c cache) tree(commit string) string     { return filepath.Join(c.dir, "trees", commit+".json") }
func (c cache) listed(commit string) string   { return filepath.Join(c.dir, ".listed", commit) }
func (c cache) partial(commit string) string  { return filepath.Join(c.dir, ".partial", commit) }

func (c cache) absence(commit, file string) string {
	return filepath.Join(c.dir, ".no_exist", commit, file)
}

func (c cache) gap(commit, file string) string {
	return filepath.Join(c.dir, ".not_served", commit, file)
}

// commit returns the commit that revision last stood for, or "".
func (c cache) commit(revision string) string {
	data, _ := os.ReadFile(c.ref(revision))
	if commit := strings.TrimSpace(string(data)); isCommit(commit) {
		return commit
	}
	return ""
}

// note writes a ref or another record of what the hub said. They only save a question
// to the hub, so a read-only cache does without them.
func (c cache) note(path, text string) {
	if os.MkdirAll(filepath.Dir(path), 0o777) == nil {
		_ = atomicfile.Write(path, func(w io.Writer) error {
			_, err := io.WriteString(w, text)
			return err
		})
	}
}

// lock keeps other goroutines and processes, Python's too, away from a blob.
func (c cache) lock(ctx context.Context, blob string) (*flock.Flock, error) {
	if err := os.MkdirAll(c.locks, 0o777); err != nil {
		return nil, err
	}
	for {
		lock := flock.New(filepath.Join(c.locks, blob+".lock"), flock.SetPermissions(0o666))
		if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
			return nil, fmt.Errorf("lock %s: %w", lock.Path(), err)
		}
		// Some versions of Python's filelock delete the file as they release
		// it, and a lock on a deleted file keeps nobody out.
		if _, err := os.Stat(lock.Path()); !os.IsNotExist(err) && !replaced(lock) {
			return lock, nil
		}
		lock.Close()
	}
}

func replaced(lock *flock.Flock) bool {
	held, heldErr := lock.Stat()
	named, namedErr := os.Stat(lock.Path())
	return heldErr == nil && namedErr == nil && !os.SameFile(held, named)
}

// link makes blob appear at path. Without symbolic links, as on most Windows
// machines, it moves a blob that is new and copies one that others may use.
func link(blob, path string, isNew bool) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	target, err := filepath.Rel(filepath.Dir(path), blob)
	if err != nil {
		return err
	}
	if isFile(path) {
		return nil // a broken link that the new blob has mended
	}
	os.Remove(path) // a broken link to some other blob
	// Windows can make a link that it will not follow, as on a network share.
	if os.Symlink(target, path) == nil && isFile(path) {
		return nil
	}
	if isNew {
		return atomicfile.Rename(blob, path)
	}
	src, err := os.Open(blob)
	if err != nil {
		return err
	}
	defer src.Close()
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := io.Copy(w, src)
		return err
	})
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
