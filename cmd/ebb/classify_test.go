package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebbml/ebb/ebbtest"
)

const (
	resnetData = "../../models/resnet/testdata/"
	goodPhoto  = resnetData + "photos/camera.png"
)

// runClassify runs "ebb classify" on the tiny model, unless args name another.
func runClassify(t *testing.T, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	ebbtest.NoLeaks(t, func() {
		code = run(t.Context(), append([]string{"classify", "--model", resnetData + "tiny"}, args...), &out, &errs)
	})
	return code, out.String(), errs.String()
}

func TestClassifyPrintsTheTopClasses(t *testing.T) {
	// transformers' answer is in tiny.json.
	want := goodPhoto + "\n  25.53%  crab\n  18.21%  reef\n"
	if code, stdout, stderr := runClassify(t, "--top", "2", goodPhoto); code != 0 || stdout != want || stderr != "" {
		t.Errorf("exit %d with %q and %q, want %q", code, stdout, stderr, want)
	}
	if _, stdout, _ := runClassify(t, "--top", "1000", goodPhoto); strings.Count(stdout, "%") != 7 {
		t.Errorf("got %q, want all 7 classes", stdout)
	}
}

func TestClassifyGoesOnPastBadImages(t *testing.T) {
	dir := t.TempDir()
	text := filepath.Join(dir, "notes.jpg")
	if err := os.WriteFile(text, []byte("not pixels"), 0o600); err != nil {
		t.Fatal(err)
	}
	paths := []string{text, "missing\x1b[2J.png", dir, goodPhoto}
	code, stdout, stderr := runClassify(t, paths...)
	if code != 1 || !strings.HasPrefix(stdout, goodPhoto+"\n") || strings.Contains(stderr, "\x1b") {
		t.Errorf("exit %d with %q and %q", code, stdout, stderr)
	}
	for _, mention := range []string{"notes.jpg: not a JPEG", `"missing\x1b[2J.png": `, dir + ": ", "3 of 4 images"} {
		if !strings.Contains(stderr, mention) {
			t.Errorf("%q does not mention %q", stderr, mention)
		}
	}

	code, stdout, _ = runClassify(t, append(paths, "--json")...)
	lines := strings.Split(strings.TrimSpace(stdout), "\n")
	if code != 1 || len(lines) != len(paths) {
		t.Fatalf("exit %d with %q", code, stdout)
	}
	for i, line := range lines {
		var got classifyReport
		good := paths[i] == goodPhoto
		if err := json.Unmarshal([]byte(line), &got); err != nil || got.Image != paths[i] || (len(got.Scores) == 5) != good || (got.Error == "") != good {
			t.Errorf("line %d is %s; error: %v", i, line, err)
		}
	}
}

func TestClassifyRefusals(t *testing.T) {
	for _, c := range []struct {
		args    []string
		code    int
		mention string
	}{
		{nil, 2, "at least one IMAGE"},
		{[]string{"--top", "0", goodPhoto}, 2, "--top is 0"},
		{[]string{"--model", tinyGPT2, goodPhoto}, 1, "use models.LoadGenerator or ebb generate"},
		{[]string{"--budget", "64KiB", goodPhoto}, 1, "out of memory"},
	} {
		if code, stdout, stderr := runClassify(t, c.args...); code != c.code || stdout != "" || !strings.Contains(stderr, c.mention) {
			t.Errorf("%q: exit %d with %q and %q", c.args, code, stdout, stderr)
		}
	}
}
