//go:build unix

package bert_test

import (
	"embed"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/bert"
)

//go:embed testdata/embedder
var embedded embed.FS

// The test runs itself again in an empty folder, as a process that may not write to any file.
func TestAnEmbeddedModelNeedsNoDisk(t *testing.T) {
	const wantVariable = "EBB_TEST_VECTOR"
	vector := func(repo *hub.Repo) []float32 {
		embedder := must(bert.LoadEmbedder(t.Context(), ebbtest.Scope(t), repo))
		return must(embedder.Predict(t.Context(), "The tide goes out.")).Vector
	}
	if text := os.Getenv(wantVariable); text != "" {
		check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{}))
		var want []float32
		check(t, json.Unmarshal([]byte(text), &want))
		near(t, "the embedded model", vector(hub.FromFS(embedded)), want)
		return
	}
	if testing.CoverMode() != "" {
		t.Skip("a process that measures coverage writes files")
	}
	dir := t.TempDir()
	child := exec.CommandContext(t.Context(), must(os.Executable()), "-test.v", "-test.run=^"+t.Name()+"$")
	child.Dir = dir
	child.Env = []string{"HOME=" + dir, "TMPDIR=" + dir, wantVariable + "=" + string(must(json.Marshal(vector(open(t, tinyEmbedder)))))}
	if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Errorf("%v: %s", err, out)
	}
	if left := must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("the load made %v", left)
	}
}
