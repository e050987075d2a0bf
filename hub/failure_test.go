package hub

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/ebbml/ebb/internal/files/modelfile"
)

// on has a hook answer the requests whose method and path hold every one of parts.
func on(h hook, parts ...string) hook {
	return func(w http.ResponseWriter, r *http.Request) bool {
		for _, part := range parts {
			if !strings.Contains(r.Method+" "+r.URL.Path, part) {
				return false
			}
		}
		return h(w, r)
	}
}

func either(a, b hook) hook {
	return func(w http.ResponseWriter, r *http.Request) bool { return a(w, r) || b(w, r) }
}

// wantAbsent checks that a caller would, or would not, use defaults in place of a file.
func wantAbsent(t *testing.T, repo *Repo, name string, want bool) {
	t.Helper()
	_, err := repo.File(t.Context(), name)
	if absent := errors.Is(err, ErrNotFound) && !errors.Is(err, ErrUnreachable); err == nil || absent != want {
		t.Errorf("%s gives %v, and should count as absent: %v", name, err, want)
	}
	if errors.Is(err, fs.ErrNotExist) != want {
		t.Errorf("%s gives %v, and should match fs.ErrNotExist: %v", name, err, want)
	}
}

func TestAFailureNeverMakesAFileAbsent(t *testing.T) {
	for name, fault := range map[string]hook{
		"a bare 404":                 on(answer(404), "/empty"),
		"and no listing":             either(on(answer(404), "/empty"), on(answer(404), "/api/")),
		"and a listing that fails":   either(on(answer(404), "/empty"), on(answer(503), "/api/")),
		"a 404 for another commit":   on(answer(404, "X-Repo-Commit", commit2), "/empty"),
		"a 404 after the redirect":   on(answer(404), "/direct/", "/empty"),
		"a 404 for the download":     on(answer(404, "X-Error-Code", "EntryNotFound"), "GET", "/empty"),
		"a 503, and no listing ever": either(on(answer(503), "/empty"), on(answer(404), "/api/")),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFakeHub(t)
			f.setHook(fault)
			repo := open(t)
			wantFile(t, repo, weights, weightsData)
			wantAbsent(t, repo, "empty", false)
			// Nor does a later run go without it, though it would in a cache that Python filled.
			if _, err := open(t, CacheOnly()).File(t.Context(), "empty"); !modelfile.IsMissing(err) || modelfile.MayBeAbsent(err) || !errors.Is(err, ErrUnreachable) {
				t.Errorf("with no hub it gives %v", err)
			}
			f.setHook(nil)
			wantFile(t, open(t), "empty", nil)
		})
	}
}

func TestAMirrorThatListsOnlyBranches(t *testing.T) {
	f := newFakeHub(t)
	f.mirror = true
	f.setHook(on(answer(404), "/api/", commit1))
	wantAbsent(t, open(t), "absent.json", true)
}

func TestOfflineAFileThatWasNeverAskedFor(t *testing.T) {
	f := newFakeHub(t)
	wantFile(t, open(t), weights, weightsData)
	f.hub.Close()
	wantAbsent(t, open(t), "absent.json", true)
	wantAbsent(t, open(t), "config.json", false)
	// Loaders go without some files that may be absent, but never without a listed one.
	if _, err := open(t).File(t.Context(), "config.json"); !modelfile.IsMissing(err) || modelfile.MayBeAbsent(err) {
		t.Errorf("a listed file gives %v", err)
	}
}

func TestOfflineWithWhatPythonDownloaded(t *testing.T) {
	f := newFakeHub(t)
	f.hub.Close()
	put(t, f.path("refs", "main"), []byte(commit1))
	put(t, f.path("snapshots", commit1, weights), weightsData)
	wantAbsent(t, open(t), "modules.json", false) // the hub is only failing

	t.Setenv("HF_HUB_OFFLINE", "1")
	wantFile(t, open(t), weights, weightsData)
	wantAbsent(t, open(t), "modules.json", true)
	wantAbsent(t, open(t, WithRevision(commit2)), "modules.json", false)
	if os.Symlink("gone", f.path("snapshots", commit1, "pruned.json")) == nil {
		wantAbsent(t, open(t), "pruned.json", false)
	}

	// Current releases of Python also keep the commit's tree.
	put(t, f.path("trees", commit1+".json"), []byte(`{"format_version": 1, "files": {"modules.json": {"size": 349, "blob_id": "952a"}}}`))
	wantAbsent(t, open(t), "modules.json", false)
	t.Setenv("HF_HUB_OFFLINE", "0")
	wantAbsent(t, open(t), "absent.json", true)
}

func TestAnOlderCacheKnowsWhatAMirrorLacked(t *testing.T) {
	f := newFakeHub(t)
	f.hub.Close()
	put(t, f.path("refs", "main"), []byte(commit1))
	put(t, f.path(".not_served", commit1, "modules.json"), nil)
	wantAbsent(t, open(t), "modules.json", true)
}

// moved returns a hub that has moved on from a cached commit, and has changed its weights.
func moved(t *testing.T) *fakeHub {
	f := newFakeHub(t)
	put(t, f.path("refs", "main"), []byte(commit1))
	put(t, f.path("snapshots", commit1, "config.json"), []byte(commit1))
	put(t, f.path("snapshots", commit1, weights), []byte(strings.Repeat("old", 1000)))
	f.head = commit2
	return f
}

// largeFrom sets the size above which files count as weights.
func largeFrom(bytes int64) Option { return func(o *options) { o.patience.largeFile = bytes } }

func wantOffline(t *testing.T, commit string) {
	t.Helper()
	repo := open(t, CacheOnly())
	wantFile(t, repo, "config.json", []byte(commit))
	if _, err := repo.File(t.Context(), weights); err != nil {
		t.Error(err)
	}
}

func TestTheCachedCommitStaysUntilTheNewOneIsWhole(t *testing.T) {
	for _, large := range []int64{1000, 1 << 20} {
		t.Run(fmt.Sprint("weights above ", large), func(t *testing.T) {
			f := moved(t)
			f.setHook(on(answer(500), "/blob"))
			repo := open(t, largeFrom(large))
			wantFile(t, repo, "config.json", []byte(commit2))
			wantOffline(t, commit1)
			wantAbsent(t, repo, weights, false)
			wantOffline(t, commit1)

			f.setHook(nil)
			wantFile(t, repo, weights, weightsData)
			wantOffline(t, commit2)
		})
	}
}

func TestAFileThatOnlyTheNewCommitHas(t *testing.T) {
	f := moved(t)
	repo := open(t)
	wantFile(t, repo, weights, weightsData)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	f.setHook(func(w http.ResponseWriter, r *http.Request) bool {
		wantOffline(t, commit1) // as after a kill
		cancel()
		return hang(w, r)
	})
	if _, err := repo.File(ctx, "empty"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	wantOffline(t, commit1)
	f.setHook(nil)
	wantFile(t, repo, "empty", nil)
	wantOffline(t, commit2)
}

func TestTheNewCommitGetsWhatTheOldOneHad(t *testing.T) {
	f := moved(t)
	put(t, f.path("snapshots", commit1, "deleted since"), nil)
	put(t, f.path(".no_exist", commit1, "empty"), nil)
	wantFile(t, open(t, largeFrom(1000)), weights, weightsData)
	wantOffline(t, commit2)
	wantFile(t, open(t, CacheOnly()), "empty", nil)
}

func TestLargeFilesAreNotDownloadedUnasked(t *testing.T) {
	f := moved(t)
	wantFile(t, open(t, largeFrom(10)), "config.json", []byte(commit2))
	if f.count("store GET") != 0 {
		t.Errorf("requests: %q", f.log)
	}
}
