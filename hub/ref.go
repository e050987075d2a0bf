package hub

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// A revision's ref names the commit that is used when the hub is away. So when the revision
// has moved, the ref stays on the previous commit until the new one can stand in for it: that
// has what the previous one had, and nothing that has been asked of it is missing.
type refKeeper struct {
	previous string // "" if the ref needs no care

	carrying sync.Mutex
	mu       sync.Mutex
	carried  bool
	missing  map[string]bool // files that are on their way, or have failed to arrive
}

// expect is called before the hub is asked for a file, since the process may be killed meanwhile.
func (r *remote) expect(name string) {
	k := &r.ref
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.previous == "" {
		return
	}
	k.missing[name] = true
	// Once another process has moved the ref on, or the snapshot has been deleted, leave it.
	if _, err := os.Stat(r.cache.snapshot(k.previous)); err == nil && k.carried && r.cache.commit(r.revision) == r.commit {
		r.cache.note(r.cache.ref(r.revision), k.previous)
	}
}

// settle is called with the outcome of each request for a file, and moves the ref if it can.
func (r *remote) settle(ctx context.Context, name string, err error) {
	k := &r.ref
	if r.unconfirmed || err != nil && !isAbsent(err) {
		return
	}
	if k.previous == "" {
		if err == nil { // the ref never names a commit with no files
			r.firstRef.Do(r.moveRef)
		}
		return
	}
	k.mu.Lock()
	wasMissing := k.missing[name]
	delete(k.missing, name)
	k.mu.Unlock()
	justCarried := err == nil && r.carryOver(ctx)

	k.mu.Lock()
	defer k.mu.Unlock()
	if k.carried && len(k.missing) == 0 && (wasMissing || justCarried) {
		r.moveRef()
	}
}

func (r *remote) moveRef() {
	if r.cache.commit(r.revision) != r.commit {
		r.cache.note(r.cache.ref(r.revision), r.commit)
	}
}

// carryOver gives the new snapshot the files of the previous one, except large ones that have
// changed, which may be of a format that nobody wants any more. It waits until the new snapshot
// has weights of its own, runs only once, and reports whether this was the time.
func (r *remote) carryOver(ctx context.Context) bool {
	k, large := &r.ref, r.client.patience.largeFile
	k.carrying.Lock()
	defer k.carrying.Unlock()
	k.mu.Lock()
	done := k.carried
	k.mu.Unlock()
	if done {
		return false
	}
	names, hadLarge := filesIn(r.cache.snapshot(k.previous), large)
	if _, hasLarge := filesIn(r.cache.snapshot(r.commit), large); hadLarge && !hasLarge {
		return false
	}
	// What the previous commit was known to lack has to be known of the new one too.
	lacked, _ := filesIn(r.cache.absence(k.previous, ""), large)
	var err error
	for _, name := range append(names, lacked...) {
		path := filepath.Join(r.cache.snapshot(r.commit), name)
		if isFile(path) {
			continue
		}
		// After one failure the rest are not worth a wait, and the next run tries again.
		if err == nil || isAbsent(err) {
			err = r.fetchMissing(ctx, request{name: name, path: path, progress: func(Progress) {}, mostBytes: large})
		}
		if err != nil && !isAbsent(err) {
			k.mu.Lock()
			k.missing[name] = true
			k.mu.Unlock()
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.carried = true
	return true
}

// filesIn lists a folder, and reports whether any of its files has more than large bytes.
func filesIn(dir string, large int64) (names []string, anyLarge bool) {
	folder := os.DirFS(dir)
	_ = fs.WalkDir(folder, ".", func(name string, _ fs.DirEntry, _ error) error {
		if info, err := fs.Stat(folder, name); err == nil && info.Mode().IsRegular() && isRelativePath(name) {
			names, anyLarge = append(names, name), anyLarge || info.Size() > large
		}
		return nil
	})
	return names, anyLarge
}
