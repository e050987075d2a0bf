package safetensors_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/safetensors"
)

func TestFetch(t *testing.T) {
	whole := tempFile(t, "")
	if got, err := safetensors.Fetch(t.Context(), must(hub.Open(t.Context(), filepath.Dir(whole))).File); got != whole || err != nil {
		t.Errorf("got %q, %v, want %q", got, err, whole)
	}

	dir, index := shardedCopy(t)
	repo := must(hub.Open(t.Context(), dir))
	var asked []string
	file := func(ctx context.Context, name string) (string, error) {
		asked = append(asked, name)
		return repo.File(ctx, name)
	}
	want := []string{
		"model.safetensors", "model.safetensors.index.json",
		"model-00001-of-00003.safetensors", "model-00002-of-00003.safetensors", "model-00003-of-00003.safetensors",
	}
	if got, err := safetensors.Fetch(t.Context(), file); got != index || err != nil || !slices.Equal(asked, want) {
		t.Errorf("got %q, %v after asking for %q", got, err, asked)
	}
	check(os.Remove(filepath.Join(dir, want[3])))
	if _, err := safetensors.Fetch(t.Context(), file); !errors.Is(err, hub.ErrNotFound) {
		t.Errorf("with a shard missing: got %v", err)
	}
}

func TestFetchKeepsTheCause(t *testing.T) {
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	offline := must(hub.Open(t.Context(), "a/b", hub.CacheOnly(), hub.WithRevision(strings.Repeat("0", 40))))
	_, notCached := offline.File(t.Context(), "file")
	for _, c := range []struct{ weights, index, want error }{
		{hub.ErrNotFound, hub.ErrNotFound, hub.ErrNotFound},
		{hub.ErrUnreachable, hub.ErrNotFound, hub.ErrUnreachable},
		{hub.ErrNotFound, hub.ErrUnreachable, hub.ErrUnreachable},
		{notCached, hub.ErrNotFound, hub.ErrUnreachable},
		{hub.ErrNotFound, notCached, hub.ErrUnreachable},
		{notCached, context.Canceled, context.Canceled},
	} {
		_, err := safetensors.Fetch(t.Context(), func(_ context.Context, name string) (string, error) {
			if name == "model.safetensors" {
				return "", c.weights
			}
			return "", c.index
		})
		if !errors.Is(err, c.want) {
			t.Errorf("after %q and %q: got %v, want %v", c.weights, c.index, err, c.want)
		}
	}
}

// FuzzIndex checks that no index makes Fetch ask for a file outside the model.
func FuzzIndex(f *testing.F) {
	f.Add(string(must(os.ReadFile("testdata/sharded/model.safetensors.index.json"))))
	f.Add(`{"weight_map":{"a":"b/../../c"}}`)
	f.Fuzz(func(t *testing.T, contents string) {
		index := tempFile(t, contents)
		_, _ = safetensors.Fetch(t.Context(), func(_ context.Context, name string) (string, error) {
			if !filepath.IsLocal(name) {
				t.Errorf("it asked for %q", name)
			}
			if name == "model.safetensors" {
				return "", hub.ErrNotFound
			}
			return index, nil
		})
	})
}
