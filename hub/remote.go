package hub

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
)

// remote is one commit of a model on the hub, seen through the cache.
type remote struct {
	client   *client
	cache    cache
	revision string
	commit   string
	progress func(Progress)

	// unconfirmed means that the commit did not come from the hub just now.
	unconfirmed bool
	ref         refKeeper

	firstRef, listOnce sync.Once
}

func openRemote(ctx context.Context, model string, o options) (*remote, error) {
	if !isRelativePath(o.revision) {
		return nil, fmt.Errorf("revision %q is not the name of a branch, tag or commit", o.revision)
	}
	s, err := readSettings()
	if err != nil {
		return nil, err
	}
	r := &remote{
		client:   newClient(s, model, o.patience),
		cache:    newCache(s.cacheDir, model),
		revision: o.revision,
		progress: o.progress,
	}
	r.client.cacheOnly = o.cacheOnly
	if r.progress == nil {
		r.progress = func(Progress) {}
	}
	if isCommit(o.revision) {
		r.commit, r.unconfirmed = o.revision, true
		return r, nil
	}

	cached := r.cache.commit(o.revision)
	if cached == "" {
		r.commit, err = retry(ctx, o.patience, func() (string, error) { return r.client.commit(ctx, o.revision) })
		if errors.Is(err, ErrUnreachable) {
			err = fmt.Errorf("it is not in the cache, and %w", err)
		}
		return r, err
	}
	brief, cancel := context.WithTimeout(ctx, o.patience.cached)
	defer cancel()
	if r.commit, err = r.client.commit(brief, o.revision); errors.Is(err, errNoRevision) {
		return nil, err // the branch or tag was deleted
	} else if err != nil {
		r.commit, r.unconfirmed = cached, true
	} else if r.commit != cached && isDir(r.cache.snapshot(cached)) {
		r.ref.previous, r.ref.missing = cached, map[string]bool{}
	}
	return r, ctx.Err()
}

// A request is for the file called name to be at path, in the snapshot.
type request struct {
	name, path string
	progress   func(Progress)
	mostBytes  int64 // if not 0, nobody has asked for the file, and a larger one is not downloaded
}

func (r *remote) fetch(ctx context.Context, name, path string) (err error) {
	if !isFile(path) {
		err = r.fetchMissing(ctx, request{name: name, path: path, progress: r.progress})
	}
	r.settle(ctx, name, err)
	return err
}

func (r *remote) fetchMissing(ctx context.Context, q request) error {
	// What the hub itself has said of a commit holds for ever. A mirror may only have had a
	// gap, so it is asked again if it answered just now.
	if isFile(r.cache.absence(r.commit, q.name)) || r.unconfirmed && r.cache.listing(r.commit).lacks(q.name) {
		return ErrNotFound
	}
	if q.mostBytes == 0 {
		r.expect(q.name)
	}
	meta, err := retry(ctx, r.client.patience, func() (metadata, error) { return r.client.describe(ctx, r.commit, q.name) })
	switch {
	case errors.Is(err, ErrNotFound):
		r.cache.note(r.cache.absence(r.commit, q.name), "")
		return err
	case errors.Is(err, errBare404):
		return r.judge404(ctx, q.name, err)
	case errors.Is(err, ErrUnreachable):
		return r.judgeWithoutHub(q, err)
	case err != nil:
		return err
	}
	r.keepListing(ctx)
	if l := r.cache.listing(r.commit); l.lacks(q.name) { // the mirror has filled a gap
		l[q.name] = ""
		r.cache.saveListing(r.commit, l)
	}
	return r.place(ctx, q, meta)
}

// judgeWithoutHub decides what it means that a file is not in the cache. Callers put defaults
// in place of a file that a model lacks, so ErrNotFound comes alone only with a reason to trust it.
func (r *remote) judgeWithoutHub(q request, cause error) error {
	l := r.cache.listing(r.commit)
	_, linkErr := os.Lstat(q.path)
	exists, partial := l.has(q.name) || linkErr == nil, isFile(r.cache.partial(r.commit))
	switch {
	case l.lacks(q.name), !exists && isFile(r.cache.gap(r.commit, q.name)):
		return ErrNotFound
	case !r.unconfirmed:
		return cause
	case !exists && (r.client.offline || r.client.cacheOnly) && isDir(r.cache.snapshot(r.commit)) && !partial:
		// Python often leaves no record of what a model lacks, and offline it takes a snapshot as it is.
		return fmt.Errorf("%w in the cache (%s)", ErrNotFound, cause.Error())
	}
	// In a snapshot that this package began, a load that ended well has left a record of each absence.
	return &uncachedError{cause: cause, detail: " in the cache, and ", expected: exists || partial}
}

// place links a file's blob into the snapshot, and downloads that first if need be.
func (r *remote) place(ctx context.Context, q request, meta metadata) error {
	lock, err := r.cache.lock(ctx, meta.blob)
	if err != nil {
		return err
	}
	defer lock.Close()
	if isFile(q.path) {
		return nil // whoever held the lock fetched it
	}
	blob := r.cache.blob(meta.blob)
	info, err := os.Stat(blob)
	isNew := err != nil || meta.size != unknownSize && info.Size() != meta.size
	if isNew && q.mostBytes > 0 && r.mayExceed(q, meta) {
		return nil
	}
	if isNew {
		if blob, err = r.download(ctx, q, meta); err != nil {
			return err
		}
	}
	if !isDir(r.cache.snapshot(r.commit)) {
		r.cache.note(r.cache.partial(r.commit), "")
	}
	return link(blob, q.path, isNew)
}

// mayExceed goes by the previous commit's file if the hub gives no size.
func (r *remote) mayExceed(q request, meta metadata) bool {
	if meta.size != unknownSize {
		return meta.size > q.mostBytes
	}
	info, err := os.Stat(filepath.Join(r.cache.snapshot(r.ref.previous), q.name))
	return err == nil && info.Size() > q.mostBytes
}
