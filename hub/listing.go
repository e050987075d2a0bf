package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
)

// A listing has every file of a commit, by name, with the hash that the hub gives it or "".
// It tells a file that the model lacks from one that a mirror fails to serve, or that is only
// not in the cache. A nil listing is unknown.
type listing map[string]string

func (l listing) has(name string) bool {
	_, ok := l[name]
	return ok
}

func (l listing) lacks(name string) bool { return l != nil && !l.has(name) }

// listing returns what the cache knows of a commit's files, from this package or from Python.
func (c cache) listing(commit string) listing {
	var l listing
	if data, err := os.ReadFile(c.listed(commit)); err == nil && json.Unmarshal(data, &l) == nil && len(l) > 0 {
		return l
	}
	var tree struct {
		Version int `json:"format_version"`
		Files   map[string]struct {
			Git    string `json:"blob_id"`
			SHA256 string `json:"lfs_sha256"`
		}
	}
	if data, err := os.ReadFile(c.tree(commit)); err != nil || json.Unmarshal(data, &tree) != nil || tree.Version != 1 || len(tree.Files) == 0 {
		return nil
	}
	l = listing{}
	for name, file := range tree.Files {
		l[name] = cmp.Or(file.SHA256, file.Git)
	}
	return l
}

func (c cache) saveListing(commit string, l listing) {
	data, _ := json.Marshal(l) // strings cannot fail
	c.note(c.listed(commit), string(data))
}

// listing returns the commit's files, from the cache or else from the hub.
func (r *remote) listing(ctx context.Context) (listing, error) {
	if l := r.cache.listing(r.commit); l != nil {
		return l, nil
	}
	info, err := r.client.modelInfo(ctx, r.commit, "?blobs=true")
	if _, passing := errors.AsType[*transientError](err); err != nil && !passing && r.revision != r.commit {
		info, err = r.client.modelInfo(ctx, r.revision, "?blobs=true") // some mirrors know only branches
	}
	if err != nil {
		return nil, err
	}
	if info.SHA != r.commit || len(info.Siblings) == 0 {
		return nil, errors.New("its description of the commit lists no files")
	}
	l := listing{}
	for _, file := range info.Siblings {
		l[file.Name] = cmp.Or(file.LFS.SHA256, file.Git)
	}
	r.cache.saveListing(r.commit, l)
	return l, nil
}

// awaitListing is listing, with as many tries as a download has.
func (r *remote) awaitListing(ctx context.Context) (listing, error) {
	return retry(ctx, r.client.patience, func() (listing, error) { return r.listing(ctx) })
}

// lateListing waits for a listing that the cache lacks, and reports whether it has it now.
func (r *remote) lateListing(ctx context.Context) bool {
	if r.unconfirmed || r.cache.listing(r.commit) != nil {
		return false
	}
	_, _ = r.awaitListing(ctx)
	return r.cache.listing(r.commit) != nil
}

// keepListing tries once, and briefly, to have the listing in the cache for when the hub is away.
func (r *remote) keepListing(ctx context.Context) {
	r.listOnce.Do(func() {
		brief, cancel := context.WithTimeout(ctx, r.client.patience.cached)
		defer cancel()
		_, _ = r.listing(brief)
	})
}

// judge404 decides what a 404 that does not come from the hub itself means for a file.
func (r *remote) judge404(ctx context.Context, name string, answer error) error {
	l, err := r.awaitListing(ctx)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return &uncachedError{cause: fmt.Errorf("%w, and does not list the model's files", answer), detail: ", unless a mirror has left it out: "}
	case l.has(name):
		return fmt.Errorf("%w, though it lists the file", answer)
	}
	return ErrNotFound
}
