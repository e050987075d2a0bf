package hub

import (
	"crypto/sha1"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

var adapterOfModel = fmt.Sprintf(`{"base_model_name_or_path": %q, "revision": %q}`, model, commit2)

// wantBase checks that an adapter has the settings of its base model's commit, and not its weights.
func wantBase(t *testing.T, repo *Repo) {
	t.Helper()
	if got, err := fs.ReadFile(repo.FS(t.Context()), "config.json"); err != nil || string(got) != commit2 {
		t.Errorf("config.json is %q, %v", got, err)
	}
	if _, err := fs.Stat(repo.FS(t.Context()), weights); !errors.Is(err, ErrNotFound) {
		t.Errorf("the weights give %v", err)
	}
	base, err := repo.Base(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if name, commit, err := base.Source(t.Context()); name != model || commit != commit2 || err != nil {
		t.Errorf("the base is %s at %s, %v", name, commit, err)
	}
}

func TestAnAdapterOnTheHubHasItsBaseModelsFiles(t *testing.T) {
	const adapter = "tide/adapter"
	newFakeHub(t).setHook(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.Contains(r.URL.Path, adapter) {
			return false
		}
		switch w.Header().Set("X-Repo-Commit", commit1); {
		case strings.HasPrefix(r.URL.Path, "/api/"):
			fmt.Fprintf(w, `{"sha": %q, "siblings": [{"rfilename": %q}]}`, commit1, adapterConfig)
		case path.Base(r.URL.Path) == adapterConfig:
			w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(adapterOfModel), adapterOfModel))))
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(adapterOfModel))
		default:
			w.Header().Set("X-Error-Code", "EntryNotFound")
			w.WriteHeader(http.StatusNotFound)
		}
		return true
	})
	for _, opt := range []Option{WithRevision(commit1), nil, CacheOnly()} {
		repo, err := Open(t.Context(), adapter, hurry(0), opt)
		if err != nil {
			t.Fatal(err)
		}
		wantBase(t, repo)
	}
}

func TestAnAdapterInAFolder(t *testing.T) {
	f, dir := newFakeHub(t), t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, adapterConfig), []byte(adapterOfModel), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := fs.Stat(FromFS(os.DirFS(dir)).FS(t.Context()), "config.json")
	wantError(t, err, "call lora.Load")

	// A base that cannot be had says nothing of which files the model has.
	repo, _ := Open(t.Context(), dir, CacheOnly())
	if _, err = fs.Stat(repo.FS(t.Context()), "modules.json"); errors.Is(err, fs.ErrNotExist) || !errors.Is(err, ErrUnreachable) || f.count() > 0 {
		t.Errorf("after %d requests, got %v", f.count(), err)
	}
	repo, _ = Open(t.Context(), dir, hurry(0))
	wantBase(t, repo)
	if base, err := open(t).Base(t.Context()); base != nil || err != nil {
		t.Errorf("a whole model has the base %v, %v", base, err)
	}
}
