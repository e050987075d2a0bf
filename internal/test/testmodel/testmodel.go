// Package testmodel gives tests the files of real models.
//
// A test that asks for one is skipped under -short, and also when the hub
// cannot be reached, unless EBB_REQUIRE_MODELS is set.
package testmodel

import (
	"errors"
	"io/fs"
	"os"
	"testing"

	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testalloc"
)

// File returns the path of one file of model, and downloads it if need be.
func File(t testing.TB, model, name string) string {
	t.Helper()
	path, err := open(t, model).File(t.Context(), name)
	check(t, err)
	return path
}

// Dir returns a folder that holds model's config.json and model.safetensors,
// and its tokenizer.json if it has one.
func Dir(t testing.TB, model string) string {
	t.Helper()
	repo := open(t, model)
	for _, name := range []string{"config.json", "model.safetensors"} {
		_, err := repo.File(t.Context(), name)
		check(t, err)
	}
	_, err := repo.File(t.Context(), "tokenizer.json")
	if errors.Is(err, hub.ErrUnreachable) || !errors.Is(err, hub.ErrNotFound) {
		check(t, err)
	}
	return repo.Dir()
}

// Large opens a model that is too large for everyone who runs the tests to download. It skips
// the test unless EBB_REQUIRE_MODELS is set, as it is in CI, and under the race detector.
func Large(t testing.TB, model string) *hub.Repo {
	t.Helper()
	if os.Getenv("EBB_REQUIRE_MODELS") == "" {
		t.Skipf("needs the large model %s (set EBB_REQUIRE_MODELS to download it)", model)
	}
	if testalloc.UnderRace() {
		t.Skipf("%s is too slow under the race detector", model)
	}
	return open(t, model)
}

// FS returns the files of a model, which are downloaded as they are opened.
func FS(t testing.TB, model string) fs.FS {
	t.Helper()
	File(t, model, "config.json") // to skip the test if the hub is away
	return open(t, model).FS(t.Context())
}

func open(t testing.TB, model string) *hub.Repo {
	t.Helper()
	if testing.Short() {
		t.Skipf("-short: needs the model %s", model)
	}
	repo, err := hub.Open(t.Context(), model)
	check(t, err)
	return repo
}

func check(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, hub.ErrUnreachable) && os.Getenv("EBB_REQUIRE_MODELS") == "" {
		t.Skipf("%v (set EBB_REQUIRE_MODELS to fail instead)", err)
	}
	if err != nil {
		t.Fatal(err)
	}
}
