package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/npy"
)

const tinyBERT = "../../models/bert/testdata/embedder"

// embedStream runs "ebb embed" on the tiny model, with the given standard streams.
func embedStream(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) (stderr string, err error) {
	var errs bytes.Buffer
	cmd := embedCommand()
	cmd.SilenceUsage, cmd.SilenceErrors = true, true
	cmd.SetArgs(append([]string{"--model", tinyBERT}, args...))
	cmd.SetIn(stdin)
	cmd.SetOut(stdout)
	cmd.SetErr(&errs)
	err = cmd.ExecuteContext(ctx)
	return errs.String(), err
}

// embedFile runs the whole command on a file with the given contents.
func embedFile(t *testing.T, contents string, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "lines.txt")
	if err := os.WriteFile(path, []byte(contents), 0o600); err != nil {
		t.Fatal(err)
	}
	var out, errs bytes.Buffer
	ebbtest.NoLeaks(t, func() {
		code = run(t.Context(), append([]string{"embed", "--model", tinyBERT, path}, args...), &out, &errs)
	})
	return code, out.String(), errs.String()
}

// embedCases returns lines, of which the second is empty and the fourth over the
// limit, and their vectors from reference/bert_cases.py.
func embedCases(t *testing.T) (lines []string, vectors [][]float32) {
	t.Helper()
	var cases struct {
		Texts     []string
		Embedders []struct{ Values [][]float32 }
	}
	data, err := os.ReadFile(tinyBERT + "/../expected.json")
	if err := errors.Join(err, json.Unmarshal(data, &cases)); err != nil {
		t.Fatal(err)
	}
	for _, text := range cases.Texts {
		lines = append(lines, strings.TrimRight(text, "\r\n"))
	}
	return lines, cases.Embedders[0].Values
}

func nearVectors(got, want []float32) bool {
	return slices.EqualFunc(got, want, func(a, b float32) bool { return math.Abs(float64(a-b)) <= 1e-4 })
}

func wantVectors(t *testing.T, stdout string, want [][]float32) {
	t.Helper()
	lines := slices.Collect(strings.Lines(stdout))
	if len(lines) != len(want) {
		t.Fatalf("got %d lines, want %d", len(lines), len(want))
	}
	for i, line := range lines {
		var got []float32
		if err := json.Unmarshal([]byte(line), &got); err != nil || !nearVectors(got, want[i]) {
			t.Fatalf("line %d is %s, want %v (%v)", i+1, line, want[i], err)
		}
	}
}

func TestEmbedReadsFilesAsUsersSaveThem(t *testing.T) {
	lines, vectors := embedCases(t)
	clean := strings.Join(lines, "\n") + "\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(windows)
		return text
	}
	for name, contents := range map[string]string{
		"clean": clean, "no last newline": strings.TrimSuffix(clean, "\n"), "CRLF": windows, "BOM": "\ufeff" + windows,
		"UTF-16LE": utf16(unicode.LittleEndian), "UTF-16BE": utf16(unicode.BigEndian),
		"a stray CR":  strings.Replace(clean, "tide goes", "tide\rgoes", 1),
		"a huge line": strings.Replace(clean, lines[3], lines[3]+strings.Repeat("潮", 1<<15), 1),
	} {
		t.Run(name, func(t *testing.T) {
			code, stdout, stderr := embedFile(t, contents)
			if code != 0 || strings.Count(stderr, "truncated") != 2 || !strings.Contains(stderr, "line 4 was truncated: the model reads 128") {
				t.Errorf("exit %d with %q", code, stderr)
			}
			wantVectors(t, stdout, vectors)

			var piped strings.Builder
			if _, err := embedStream(t.Context(), iotest.OneByteReader(strings.NewReader(contents)), &piped); err != nil {
				t.Fatal(err)
			}
			wantVectors(t, piped.String(), vectors)
		})
	}
	for _, empty := range []string{"", "\ufeff"} {
		if code, stdout, stderr := embedFile(t, empty); code != 0 || stdout+stderr != "" {
			t.Errorf("%q: exit %d with %q and %q", empty, code, stdout, stderr)
		}
	}
}

func TestEmbedKeepsOrderAcrossWindows(t *testing.T) {
	lines, vectors := embedCases(t)
	const times = windowLines/7 + 2
	contents, path := strings.Repeat(strings.Join(lines, "\n")+"\n", times), filepath.Join(t.TempDir(), "out.npy")
	code, stdout, stderr := embedFile(t, contents, "--output", path)
	if summary := fmt.Sprintf("%d of %d texts were truncated", 2*times, 7*times); code != 0 || stdout != "" ||
		!strings.Contains(stderr, summary) || strings.Count(stderr, "was truncated") != textsNamed {
		t.Errorf("exit %d with %q and %q", code, stdout, stderr)
	}
	matrix, err := npy.Load(ebbtest.Scope(t), path)
	got, _ := ebb.ToSlice[float32](matrix)
	if err != nil || matrix.Dim(0) != 7*times || !nearVectors(got, slices.Repeat(slices.Concat(vectors...), times)) {
		t.Errorf("the matrix %v is wrong, or %v", matrix.Shape(), err)
	}
}

func TestEmbedNamesTheLineThatIsNotText(t *testing.T) {
	lines, vectors := embedCases(t)
	for bad, want := range map[string]string{"caf\xe9\n": "line 2: byte 4, 0xe9", "a\x00b\x00\n": "line 2: a zero byte", "\xe6\xbd": "line 2: byte 1"} {
		code, stdout, stderr := embedFile(t, lines[0]+"\n"+bad)
		if code != exitFailure || !strings.Contains(stderr, "lines.txt, "+want) {
			t.Errorf("%q: exit %d with %q", bad, code, stderr)
		}
		if strings.Contains(bad, "\x00") {
			wantVectors(t, stdout, vectors[:1])
		} else {
			wantVectors(t, stdout, [][]float32{vectors[0], nil})
		}
	}
	dir := t.TempDir()
	code, _, stderr := embedFile(t, "one\rtwo\r", "-o", filepath.Join(dir, "out.npy"))
	if left, _ := os.ReadDir(dir); code != exitFailure || !strings.Contains(stderr, "CR alone") || len(left) > 0 {
		t.Errorf("exit %d with %q, and %v is left", code, stderr, left)
	}
}

func TestEmbedRefusesAnLFSPointer(t *testing.T) {
	code, stdout, stderr := embedFile(t, "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n")
	if code != exitFailure || stdout != "" || !strings.Contains(stderr, "git lfs pull") {
		t.Errorf("exit %d with %q and %q", code, stdout, stderr)
	}
}

func TestEmbedNamesTheLineOfDamagedUTF16(t *testing.T) {
	// More than a buffer's worth, with pairs across every boundary and a U+FFFD that is no damage.
	sound := "tide\n\ufffd" + strings.Repeat("🌊🌊a", 3000) + "\n"
	_, want, _ := embedFile(t, sound)
	for _, c := range []struct {
		order      unicode.Endianness
		tail, want string
	}{
		{unicode.LittleEndian, "a", "ends within a character"},
		{unicode.LittleEndian, "a\x00\x3c\xd8", "ends within a character"},
		{unicode.LittleEndian, "\x3c\xd8\n\x00", "is damaged"},
		{unicode.BigEndian, "\xdf\x0a\xdf\x0a\x00\n", "is damaged"},
	} {
		text, _ := unicode.UTF16(c.order, unicode.UseBOM).NewEncoder().String(sound)
		code, stdout, stderr := embedFile(t, text+c.tail)
		if code != exitFailure || !strings.Contains(stderr, "line 3: the UTF-16 text "+c.want) {
			t.Errorf("%q: exit %d with %q", c.tail, code, stderr)
		}
		if stdout != want || strings.Count(stdout, "\n") != 2 {
			t.Errorf("%q: the lines before give %q, want %q", c.tail, stdout, want)
		}
	}
}

func TestEmbedMistakes(t *testing.T) {
	for _, c := range []struct {
		code int
		want string
		args []string
	}{
		{exitUsage, "must end in .npy", []string{"--output", "vectors.json"}},
		{exitUsage, "at most one FILE", []string{"another.txt"}},
		{exitFailure, "use models.LoadGenerator or ebb generate", []string{"--model", tinyGPT2}},
		{exitFailure, "line 1: ", []string{"--budget", "100B"}},
		{exitFailure, "out.npy", []string{"--output", filepath.Join(t.TempDir(), "absent", "out.npy")}},
	} {
		if code, stdout, stderr := embedFile(t, "tide\n", c.args...); code != c.code || stdout != "" || !strings.Contains(stderr, c.want) {
			t.Errorf("%q: exit %d with %q and %q", c.args, code, stdout, stderr)
		}
	}
	if _, err := embedStream(t.Context(), nil, io.Discard, t.TempDir()); err == nil || !strings.Contains(err.Error(), "is a folder") {
		t.Errorf("a folder gives %v", err)
	}
}

func TestEmbedAnswersAPipeLineByLineUntilInterrupted(t *testing.T) {
	ebbtest.Check(t)
	lines, vectors := embedCases(t)
	ctx, interrupt := context.WithTimeout(t.Context(), time.Minute)
	defer interrupt()
	questions, reader, done := embedOnPipes(ctx)
	for _, i := range []int{1, 0, 2} { // the empty line is shorter than a byte-order mark
		fmt.Fprintln(questions, lines[i])
		answer, _ := reader.ReadString('\n')
		wantVectors(t, answer, vectors[i:i+1])
	}
	interrupt()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestEmbedDoesNotHoldAHugeLine(t *testing.T) {
	lines, vectors := embedCases(t)
	stdin := strings.NewReader(lines[3] + strings.Repeat("tide ", 20<<20) + "\n" + lines[0])
	var stdout strings.Builder
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := embedStream(t.Context(), stdin, &stdout)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; err != nil || used > 16<<20 {
		t.Errorf("%d bytes were allocated, with error %v", used, err)
	}
	wantVectors(t, stdout.String(), [][]float32{vectors[3], vectors[0]})
}

func TestEmbedProgressIsAnOccasionalLine(t *testing.T) {
	var out strings.Builder
	p := progress{out: &out, verb: "embedded"}
	p.start(200)
	p.count("line 1", false)
	p.due = time.Now()
	p.show(50)
	p.show(60)
	if want := "ebb: embedded up to line 1 (25%)\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

// embedOnPipes starts embedStream, and returns its input, its output and its result.
func embedOnPipes(ctx context.Context) (*io.PipeWriter, *bufio.Reader, <-chan error) {
	stdin, questions := io.Pipe()
	answers, stdout := io.Pipe()
	done := make(chan error)
	go func() {
		_, err := embedStream(ctx, stdin, stdout)
		_, _ = stdout.Close(), stdin.Close()
		done <- err
	}()
	return questions, bufio.NewReader(answers), done
}
