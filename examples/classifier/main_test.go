package main

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models"
)

const tiny = "../../models/bert/testdata/embedder"

// A watcher keeps what a run prints, and cancels the run when that holds a text.
type watcher struct {
	bytes.Buffer
	stopAt string
	cancel func()
}

func (w *watcher) Write(p []byte) (int, error) {
	if w.stopAt != "" && strings.Contains(string(p), w.stopAt) {
		w.cancel()
	}
	return w.Buffer.Write(p)
}

func runUntil(t *testing.T, stopAt string, args ...string) (code int, said string) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	w := &watcher{stopAt: stopAt, cancel: cancel}
	code = command().Run(ctx, args, w, w)
	return code, w.String()
}

func TestAnInterruptedRunEndsWithTheSameModel(t *testing.T) {
	testkit.CheckHoldings(t)
	whole, parts := t.TempDir(), t.TempDir()
	args := func(out string) []string {
		return []string{"--model", tiny, "--epochs", "2", "--batch", "32", "--out", out}
	}
	if code, said := runUntil(t, "", args(whole)...); code != 0 || !strings.Contains(said, "100 rows, with 4 labels: account, billing, delivery, returns") {
		t.Fatalf("exit %d with %s", code, said)
	}
	if code, said := runUntil(t, "step 4 of", args(parts)...); code != 130 {
		t.Fatalf("exit %d with %s", code, said)
	}
	if code, said := runUntil(t, "", append(args(parts), "--lr", "0.1")...); code != 1 || !strings.Contains(said, `a run with --lr "0.0001"`) {
		t.Fatalf("exit %d with %s", code, said)
	}
	if code, said := runUntil(t, "", args(parts)...); code != 0 || !strings.Contains(said, "resuming after step 4 of 6") {
		t.Fatalf("exit %d with %s", code, said)
	}
	want, err := os.ReadFile(filepath.Join(whole, "model.safetensors"))
	if got, _ := os.ReadFile(filepath.Join(parts, "model.safetensors")); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the models differ; %v", err)
	}
}

func TestTheUsersFile(t *testing.T) {
	testkit.CheckHoldings(t)
	for contents, want := range map[string]string{
		"\ufeffID;Review;Stars\r\n1;good;5\r\n\r\n2;bad;1\r\n3;fine;5\r\n": "3 rows, with 2 labels: 1, 5",
		"review,stars\ngood,yes\nbad,\n":                                   "a.csv, line 3: the text or the label is empty",
		"review,stars\ngood,yes\nbad,Yes\n":                                `a.csv, line 3: the label "Yes" is spelled "yes"`,
		"review,stars\ngood,s\u00ed\nbad,si\u0301\n":                       `is spelled "s\u00ed"`,
		"text,label\ngood,yes\n":                                           `no column is named "review"; there are "text", "label"`,
		"review,stars\ngood,yes\nfine,yes\n":                               "at least 2 labels",
		"review,stars\n":                                                   "has 0 records",
	} {
		path := filepath.Join(t.TempDir(), "a.csv")
		testkit.Must(t, os.WriteFile(path, []byte(contents), 0o666))
		code, said := runUntil(t, "", path, "--model", tiny, "--epochs", "1", "--text-column", "review", "--label-column", "stars", "--out", t.TempDir())
		if !strings.Contains(said, want) || (code == 0) != strings.Contains(want, "3 rows") {
			t.Errorf("%q gives exit %d with %s", contents, code, said)
		}
	}
	if code, said := runUntil(t, "", "--out", tiny); code != 1 || !strings.Contains(said, "holds a model") {
		t.Errorf("exit %d with %s", code, said)
	}
}

func TestTheDefaultRunLearnsItsLabels(t *testing.T) {
	testmodel.Large(t, command().Defaults.Model)
	s, out := testkit.Scope(t), t.TempDir()
	if code, said := runUntil(t, "", "--out", out); code != 0 {
		t.Fatalf("exit %d with %s", code, said)
	}
	repo, err := hub.Open(t.Context(), out)
	testkit.Must(t, err)
	model, err := models.LoadClassifier(t.Context(), s, repo)
	testkit.Must(t, err)
	results, err := model.Classify(t.Context(), []string{"Where is my parcel?", "I cannot log in.", "You overcharged my card.", "These boots do not fit."})
	testkit.Must(t, err)
	for i, want := range []string{"delivery", "account", "billing", "returns"} {
		if got := results[i].Scores[0].Label; got != want {
			t.Errorf("text %d is labelled %s, not %s", i, got, want)
		}
	}
}
