package hub

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func filesNamed(names string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for name := range strings.FieldsSeq(names) {
		fsys[name] = &fstest.MapFile{Data: []byte(name)}
	}
	return fsys
}

func TestFromFSFindsTheModel(t *testing.T) {
	for names, want := range map[string]string{
		"config.json 1_Pooling/config.json":                "config.json",
		"m/config.json m/1_Pooling/config.json":            "m/config.json",
		"README assets/m/config.json assets/web/page.html": "assets/m/config.json",
		"m/config.json __MACOSX/m/._config.json":           "m/config.json",
		"a/config.json b/config.json":                      `choose one with fs.Sub(fsys, "a")`,
		"modules.json 0_Transformer/config.json":           "config.json: no such file",
		"":                                                 "config.json: no such file",
	} {
		data, err := fs.ReadFile(FromFS(filesNamed(names)).FS(t.Context()), "config.json")
		if string(data) != want && (err == nil || !strings.HasSuffix(err.Error(), want)) {
			t.Errorf("%s gives %q and %v, want %s", names, data, err, want)
		}
	}
}

func TestFromBytesTakesNamesAsPeopleSpellThem(t *testing.T) {
	fsys := FromBytes(map[string][]byte{"./config.json": {1}, `1_Pooling\config.json`: {2}}).FS(t.Context())
	if err := fstest.TestFS(fsys, "config.json", "1_Pooling/config.json"); err != nil {
		t.Error(err)
	}
}

func TestABadArgumentIsNotAnAbsentFile(t *testing.T) {
	for want, repo := range map[string]*Repo{
		"is nil":       FromFS(nil),
		"not a path":   FromBytes(map[string][]byte{"/config.json": nil}),
		"given twice":  FromBytes(map[string][]byte{"config.json": nil, "./config.json": nil}),
		"never opened": nil,
	} {
		_, openErr := repo.FS(t.Context()).Open("config.json")
		_, fileErr := repo.File(t.Context(), "config.json")
		for _, err := range []error{openErr, fileErr} {
			if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	}
}

func TestAFileSystemHasNoPaths(t *testing.T) {
	repo := FromFS(filesNamed("config.json"))
	if _, err := repo.File(t.Context(), "config.json"); !errors.Is(err, errors.ErrUnsupported) || repo.Dir() != "" {
		t.Errorf("got %v in %q", err, repo.Dir())
	}
	wantAbsent(t, repo, "absent.json", true)
}

func TestTheViewOfAFolder(t *testing.T) {
	dir := t.TempDir()
	put(t, filepath.Join(dir, "sub", "file"), []byte("text"))
	opened, err := Open(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	if err := fstest.TestFS(opened.FS(t.Context()), "sub/file"); err != nil {
		t.Error(err)
	}
	if os.Symlink("gone", filepath.Join(dir, "modules.json")) != nil {
		return
	}
	for _, repo := range []*Repo{opened, FromFS(os.DirFS(dir))} {
		if _, err := repo.FS(t.Context()).Open("modules.json"); errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "broken") {
			t.Errorf("a broken link gives %v", err)
		}
	}
}

func TestTheViewDownloadsWhatIsOpened(t *testing.T) {
	f := newFakeHub(t)
	fsys := open(t).FS(t.Context())
	if f.count(weights) != 0 {
		t.Error("the weights came before they were opened")
	}
	if got, err := fs.ReadFile(fsys, weights); err != nil || !bytes.Equal(got, weightsData) {
		t.Errorf("got %d bytes and %v", len(got), err)
	}
	if _, err := fsys.Open("absent.json"); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "absent.json") {
		t.Errorf("an absent file gives %v", err)
	}
	f.hub.Close()
	if _, err := open(t).FS(t.Context()).Open("config.json"); errors.Is(err, fs.ErrNotExist) || !errors.Is(err, ErrUnreachable) {
		t.Errorf("a file that was never fetched gives %v", err)
	}
}

func TestACacheThatCannotBeWrittenMakesNoFileAbsent(t *testing.T) {
	f := newFakeHub(t)
	wantFile(t, open(t), weights, weightsData)
	// The system answers "no such file" for a download that is a link into a folder that is gone.
	repo := open(t)
	meta, err := repo.remote.client.describe(t.Context(), commit1, "config.json")
	if err != nil {
		t.Fatal(err)
	}
	if os.Symlink("gone/gone", f.path("blobs", meta.blob+".incomplete")) != nil {
		t.Skip("this system has no symbolic links")
	}
	wantAbsent(t, repo, "config.json", false)
}
