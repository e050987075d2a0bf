package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models"
)

var tiny = config{embedder: "../../models/bert/testdata/embedder", reranker: "../../models/bert/testdata/reranker", candidates: 30, top: 3}

// searchFiles runs the program in a new folder of files.
func searchFiles(t *testing.T, c config, files map[string]string, queries string) (stdout, stderr string, err error) {
	t.Helper()
	c.folder = t.TempDir()
	for name, contents := range files {
		path := filepath.Join(c.folder, name)
		testkit.Must(t, os.MkdirAll(filepath.Dir(path), 0o750))
		testkit.Must(t, os.WriteFile(path, []byte(contents), 0o600))
	}
	var out, errs strings.Builder
	ebbtest.NoLeaks(t, func() { err = run(t.Context(), c, strings.NewReader(queries), &out, &errs) })
	return strings.ReplaceAll(out.String(), c.folder+string(filepath.Separator), ""), errs.String(), err
}

func TestFilesAreReadAsPeopleSaveThem(t *testing.T) {
	const clean = "\nThe tide\ngoes out.\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for _, contents := range []string{clean, windows, "\ufeff" + windows, utf16, strings.ReplaceAll(clean, "\n", "\r")} {
		stdout, stderr, err := searchFiles(t, tiny, map[string]string{
			"notes/tide.txt": contents, "empty.txt": "", "photo.png": "\x89PNG\x00", "latin.txt": "caf\xe9", ".git/HEAD": "main",
		}, "What causes the tides?\n\n")
		// The score is that of sentence-transformers, in the models' expected.json.
		if want := filepath.FromSlash("notes/tide.txt") + ":2-3 (score 0.77)\n    The tide goes out.\n\n"; err != nil || stdout != want {
			t.Errorf("%q gives %q and %v, want %q", contents, stdout, err, want)
		}
		if !strings.Contains(stderr, `photo.png": binary`) || !strings.Contains(stderr, "saving as UTF-8") || !strings.Contains(stderr, "indexed 1 passages") {
			t.Errorf("the notes are %q", stderr)
		}
	}
	if _, _, err := searchFiles(t, tiny, map[string]string{"blank.txt": " \n"}, "tide"); err == nil || !strings.Contains(err.Error(), "no text") {
		t.Errorf("a folder with no text gives %v", err)
	}
}

func TestABadQueryOrAHugeWordSpoilsNoOtherSearch(t *testing.T) {
	stdout, stderr, err := searchFiles(t, tiny, map[string]string{"blob.txt": strings.Repeat("QUJD", 10_000)}, "caf\xe9\ntide\n")
	if err != nil || !strings.Contains(stderr, "UTF-8") || !strings.HasPrefix(stdout, "blob.txt:1-1") || len(stdout) > 2100 {
		t.Errorf("got %d bytes, from %.80q, with %q and %v", len(stdout), stdout, stderr, err)
	}
}

func TestPassagesOverlapAndCoverTheDocument(t *testing.T) {
	repo, err := hub.Open(t.Context(), tiny.embedder)
	testkit.Must(t, err)
	embedder, err := models.LoadEmbedder(t.Context(), ebbtest.Scope(t), repo)
	testkit.Must(t, err)
	defer embedder.Close()
	doc := &document{text: strings.Repeat("The boats lie down on the sand, one after another.\n", 40) + "End"}
	x := index{embedder: embedder}
	testkit.Must(t, x.add(t.Context(), doc))
	if n := len(x.passages); n < 3 || x.passages[0].start != 0 || x.passages[n-1].end != len(doc.text) {
		t.Fatalf("the %d passages do not reach both ends", n)
	}
	for i, p := range x.passages[1:] {
		if before := x.passages[i]; p.start <= before.start || p.start >= before.end || !strings.ContainsAny(doc.text[p.start-1:p.start], " \n") {
			t.Errorf("%q follows %q", p.text(), before.text())
		}
		if nearest := x.nearest(p.vector, 2); len(nearest) != 2 || cosine(nearest[0].vector, p.vector) < 0.99999 {
			t.Errorf("passage %d is not the nearest to itself", i+1)
		}
	}
}

func TestRealModelsFindAnAnswerInOtherWords(t *testing.T) {
	c := config{embedder: "sentence-transformers/all-MiniLM-L6-v2", reranker: "cross-encoder/ms-marco-MiniLM-L6-v2", candidates: 3, top: 1}
	testmodel.Dir(t, c.embedder)
	testmodel.Dir(t, c.reranker)
	filler := strings.Repeat("The committee met again and approved the minutes of its last meeting.\n", 20)
	stdout, _, err := searchFiles(t, c, map[string]string{
		"bread.txt":   "Knead the dough, let it rise, and bake it for forty minutes.",
		"minutes.txt": filler + "The Moon's gravity pulls on the oceans, which rise and fall twice a day.\n" + filler,
	}, "What causes tides?\nHow long does a loaf stay in the oven?\n")
	testkit.Must(t, err)
	tides, loaf, _ := strings.Cut(stdout, "\n\n")
	var first, last int
	_, err = fmt.Sscanf(tides, "minutes.txt:%d-%d", &first, &last)
	if err != nil || first > 21 || last < 21 || last-first > 12 || !strings.Contains(tides, "Moon") || !strings.HasPrefix(loaf, "bread.txt:1-1") {
		t.Errorf("got %s", stdout)
	}
}
