package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/hub"
	_ "github.com/ebbml/ebb/internal/test/testkit" // turns collection off
	"github.com/ebbml/ebb/internal/test/testsignal"
	"github.com/ebbml/ebb/models/gpt2"
)

const tiny = "../../models/gpt2/testdata/tiny"

var verse = strings.Repeat("The tide goes out,\nand the café opens.\n", 30)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeText(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "my text.txt")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// An interrupter collects standard error, and cancels when a line has some text.
type interrupter struct {
	bytes.Buffer
	at     string
	cancel func()
}

func (w *interrupter) Write(line []byte) (int, error) {
	if w.at != "" && bytes.Contains(line, []byte(w.at)) {
		w.cancel()
	}
	return w.Buffer.Write(line)
}

type outcome struct {
	code           int
	stdout, stderr string
}

// runTiny trains the tiny model, and presses Ctrl-C at a line of progress unless that is "".
func runTiny(t *testing.T, text, out, interruptAt string, flags ...string) (o outcome) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var stdout bytes.Buffer
	stderr := &interrupter{at: interruptAt, cancel: cancel}
	args := []string{writeText(t, text), "--model", tiny, "--out", out, "--steps", "8", "--length", "16", "--lr", "0.03"}
	ebbtest.NoLeaks(t, func() { o.code = run(ctx, append(args, flags...), &stdout, stderr) })
	o.stdout, o.stderr = strings.ReplaceAll(stdout.String(), fmt.Sprintf("%q", out), "OUT"), stderr.String()
	return o
}

func weightsIn(t *testing.T, dir string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, "model.safetensors"))
	must(t, err)
	return data
}

func heldOutLoss(t *testing.T, o outcome, when string) (loss float64) {
	t.Helper()
	_, rest, _ := strings.Cut(o.stdout, "held-out loss "+when+":")
	if _, err := fmt.Sscan(rest, &loss); err != nil {
		t.Fatalf("no loss %s in %+v", when, o)
	}
	return loss
}

func TestTheSavedModelHasLearnedTheText(t *testing.T) {
	out := filepath.Join(t.TempDir(), "new folder")
	o := runTiny(t, strings.Repeat("abcd", 200), out, "", "--steps", "100")
	if o.code != 0 || heldOutLoss(t, o, "after") > heldOutLoss(t, o, "before")/10 {
		t.Fatalf("%+v", o)
	}
	s := ebbtest.Scope(t)
	repo, err := hub.Open(t.Context(), out)
	must(t, err)
	model, err := gpt2.Load(t.Context(), s, repo)
	must(t, err)
	ids, err := tokenize(t.Context(), repo, "abcdabcd")
	must(t, err)
	results, err := generate.Run(t.Context(), s, model, [][]int{ids[:2]}, generate.Options{MaxTokens: 6})
	must(t, err)
	if got, want := fmt.Sprint(results[0].Tokens), fmt.Sprint(ids[2:]); got != want {
		t.Errorf("the model goes on with %s, want %s", got, want)
	}
}

func TestResumingEqualsNeverStopping(t *testing.T) {
	whole, parts := t.TempDir(), t.TempDir()
	want := runTiny(t, verse, whole, "")
	var steps string
	for _, at := range []string{"step 1/", "step 5/"} {
		o := runTiny(t, verse, parts, at)
		progress, _, interrupted := strings.Cut(o.stderr, "finetune: interrupted")
		if steps += progress; o.code != 130 || !interrupted || strings.Contains(o.stdout, "loss after") {
			t.Fatalf("%+v", o)
		}
	}
	got := runTiny(t, verse, parts, "", "--low-memory")
	if got.code != 0 || steps+got.stderr != want.stderr || strings.Replace(got.stdout, "resuming after step 5 of 8\n", "", 1) != want.stdout {
		t.Errorf("got %q and %+v, want %+v", steps, got, want)
	}
	// A finished run has no step left to take.
	if again := runTiny(t, verse, parts, ""); again.code != 0 || again.stderr != "" || !bytes.Equal(weightsIn(t, parts), weightsIn(t, whole)) {
		t.Errorf("the weights differ, after %+v", again)
	}
}

func TestSIGTERMSavesAndStops(t *testing.T) {
	out := t.TempDir()
	testsignal.Terminate(t, main, "step 1/", writeText(t, verse), "--model", tiny, "--out", out, "--steps", "1000000", "--length", "16")
	if len(weightsIn(t, out)) == 0 {
		t.Error("the saved model is empty")
	}
}

func TestOtherFormsOfTheSameText(t *testing.T) {
	utf16 := func(order unicode.Endianness, text string) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		must(t, err)
		return encoded
	}
	crlf := strings.ReplaceAll(verse, "\n", "\r\n")
	want := runTiny(t, verse, t.TempDir(), "", "--steps", "2")
	for name, text := range map[string]string{
		"byte-order mark": "\ufeff" + verse,
		"CRLF":            crlf,
		"CR":              strings.ReplaceAll(verse, "\n", "\r"),
		"UTF-16LE":        utf16(unicode.LittleEndian, crlf),
		"UTF-16BE":        utf16(unicode.BigEndian, verse),
	} {
		if got := runTiny(t, text, t.TempDir(), "", "--steps", "2"); got != want || got.code != 0 {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	used, otherModel := t.TempDir(), t.TempDir()
	runTiny(t, verse, used, "")
	trained := weightsIn(t, used)
	must(t, os.CopyFS(otherModel, os.DirFS(tiny)))
	for _, c := range []struct {
		text  string
		flags []string
		code  int
		want  string
	}{
		{"", nil, 1, "too short: it has 0 tokens, and needs 34"},
		{strings.Repeat("a", 33), nil, 1, "too short: it has 33 tokens"},
		{"\x89PNG\r\n\x1a\n\x00\x00", nil, 1, "is not text"},
		{"T\x00h\x00e\x00", nil, 1, "UTF-16 with no byte-order mark"},
		{"\xff\xfeT\x00h\x00e", nil, 1, "damaged UTF-16"},
		{"\xfe\xff\x00T\xd8\x3d\x00e", nil, 1, "damaged UTF-16"},
		{"\xff\xfeT\x00\xfd\xff", nil, 1, "too short"}, // U+FFFD itself is no damage
		{verse + "caf\xe9", nil, 1, "save it as plain text in UTF-8"},
		{"\ufeff" + verse + "caf\xe9", nil, 1, "save it as plain text in UTF-8"},
		{"version https://git-lfs.github.com/spec/v1\n", nil, 1, "Git LFS pointer"},
		{verse + verse, []string{"--length", "1025"}, 1, "the model's context is 1024"},
		{verse, []string{"--out", used, "--lr", "0.01"}, 1, `--lr was "0.03", not "0.01"`},
		{verse + "!", []string{"--out", used}, 1, "the text's SHA-256 was"},
		{verse, []string{"--out", otherModel}, 1, "would be overwritten"},
		{verse, []string{"--batch", "0"}, 2, "at least 1"},
		{verse, []string{"--length", "9223372036854775807"}, 2, "at most 1048576"},
		{verse, []string{"--lr", "NaN"}, 2, "--lr is NaN"},
		{verse, []string{"another.txt"}, 2, "one text file"},
	} {
		if o := runTiny(t, c.text, t.TempDir(), "", c.flags...); o.code != c.code || !strings.Contains(o.stderr, c.want) {
			t.Errorf("%.20q %q: got %+v, want %d and %q", c.text, c.flags, o, c.code, c.want)
		}
	}
	if !bytes.Equal(weightsIn(t, used), trained) || !bytes.Equal(weightsIn(t, otherModel), weightsIn(t, tiny)) {
		t.Error("a refused run changed a model")
	}
}

func TestTheShortestTextTrains(t *testing.T) {
	if o := runTiny(t, verse[:34], t.TempDir(), "", "--steps", "1"); o.code != 0 || !strings.HasPrefix(o.stdout, "17 tokens to train on, and 17 held out") {
		t.Errorf("%+v", o)
	}
}
