package llama_test

import (
	"archive/zip"
	"bytes"
	"embed"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/models/llama"
	"github.com/ebbml/ebb/models/task"
)

const (
	ggufs = "testdata/gguf/"
	// blocks has a matrix in each block format, and a tokenizer. The split files are its parts.
	blocks = "blocks.gguf"
	// minimums has its matrices in Q4_1 and Q5_1.
	minimums = "minimums.gguf"
	// nearly allows for activations of 8 bits. The largest logit of blocks is about 5.
	nearly = 0.15
)

//go:embed testdata/gguf/split-*
var embedded embed.FS

func blocksCase() modelCase {
	all := cases()
	return all[slices.IndexFunc(all, func(c modelCase) bool { return c.File == blocks })]
}

func writeFile(t *testing.T, path string, data []byte) string {
	testkit.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	testkit.Must(t, os.WriteFile(path, data, 0o600))
	return path
}

func TestEveryWayToAGGUFFile(t *testing.T) {
	data, c := must(os.ReadFile(ggufs+blocks)), blocksCase()
	open := func(name string) *hub.Repo { return must(hub.Open(t.Context(), name)) }
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	testkit.Must(t, w.AddFS(embedded))
	testkit.Must(t, w.Close())
	for name, repo := range map[string]*hub.Repo{
		"a path":       open(ggufs + blocks),
		"no extension": open(writeFile(t, filepath.Join(t.TempDir(), "sha256-0a1b"), data)),
		"a folder":     open(filepath.Dir(writeFile(t, filepath.Join(t.TempDir(), "modèle 1.GGUF"), data))),
		"a tag":        open("testdata/gguf:blocks"),
		"a first part": open(ggufs + "split-00001-of-00003.gguf"),
		"a later part": open(ggufs + "split-00003-of-00003.gguf"),
		"go:embed":     hub.FromFS(embedded),
		"a zip":        hub.FromFS(must(zip.NewReader(bytes.NewReader(archive.Bytes()), int64(archive.Len())))),
		"bytes":        hub.FromBytes(map[string][]byte{"model.gguf": data}),
	} {
		t.Run(name, func(t *testing.T) {
			s := ebbtest.Scope(t)
			m := must(llama.Load(t.Context(), s, repo))
			defer m.Close()
			if stats := s.Stats(); stats.LiveBytes+stats.MappedBytes+stats.BorrowedBytes > int64(len(data)) {
				t.Errorf("a file of %d bytes became %+v", len(data), stats)
			}
			c.checkLogits(t, s, m, nearly)
		})
	}
}

func TestBlocksCanBeHeldInAnotherType(t *testing.T) {
	s, c := ebbtest.Scope(t), blocksCase()
	for within, opts := range map[float64]task.Options{0.02: {Weights: ebb.Float16}, nearly: {Weights: ebb.Q8_0}} {
		m := must(llama.Load(t.Context(), s, c.open(t), opts))
		c.checkLogits(t, s, m, within)
		testkit.Must(t, m.Close())
	}
}

func TestBlocksWithAMinimumBecomeFloat16(t *testing.T) {
	s, all := ebbtest.Scope(t), cases()
	c := all[slices.IndexFunc(all, func(c modelCase) bool { return c.File == minimums })]
	held := func(within float64, opts ...task.Option) int64 {
		m := must(llama.Load(t.Context(), s, c.open(t), opts...))
		defer m.Close()
		bytes := s.Stats().LiveBytes
		c.checkLogits(t, s, m, within)
		return bytes
	}
	if half, whole := held(0.01), held(1e-3, task.WithWeights(ebb.Float32)); 3*half > 2*whole {
		t.Errorf("the weights take %d bytes, and %d as Float32", half, whole)
	}
}

func TestAGGUFFileMayChangeAfterALoad(t *testing.T) {
	s, c, data := ebbtest.Scope(t), blocksCase(), must(os.ReadFile(ggufs+blocks))
	path := writeFile(t, filepath.Join(t.TempDir(), "model.gguf"), data)
	repo := must(hub.Open(t.Context(), path))
	m := must(llama.Load(t.Context(), s, repo))
	defer m.Close()
	for _, contents := range [][]byte{make([]byte, len(data)), nil, must(os.ReadFile(ggufs + "llama.gguf"))} {
		writeFile(t, path, contents)
		c.checkLogits(t, s, m, nearly)
	}
	// The next load must not join the old settings to the new weights.
	next := must(llama.Load(t.Context(), s, repo))
	defer next.Close()
	if got := next.Spec().Vocabulary; got != 24 {
		t.Errorf("the new model has %d tokens", got)
	}
}

func TestOnlyTheHubsGGUFFilesAreMapped(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it reads /proc")
	}
	data, model := must(os.ReadFile(ggufs+blocks)), filepath.Join(t.TempDir(), "models--tide--tiny")
	own, blob := writeFile(t, model+"/own.gguf", data), writeFile(t, model+"/blobs/"+strings.Repeat("b", 64), data)
	link := model + "/snapshots/" + strings.Repeat("1", 40) + "/model.gguf"
	testkit.Must(t, os.MkdirAll(filepath.Dir(link), 0o700))
	testkit.Must(t, os.Symlink(blob, link))
	for path, file := range map[string]string{own: own, link: blob} {
		m := must(llama.Load(t.Context(), ebbtest.Scope(t), must(hub.Open(t.Context(), path))))
		if mapped := bytes.Contains(must(os.ReadFile("/proc/self/maps")), []byte(file)); mapped != (file == blob) {
			t.Errorf("%s: mapped is %v", path, mapped)
		}
		testkit.Must(t, m.Close())
	}
}

func TestAMissingPartIsNamed(t *testing.T) {
	dir := t.TempDir()
	testkit.Must(t, os.CopyFS(dir, must(fs.Sub(embedded, "testdata/gguf"))))
	testkit.Must(t, os.Remove(filepath.Join(dir, "split-00002-of-00003.gguf")))
	_, err := llama.Load(t.Context(), ebbtest.Scope(t), must(hub.Open(t.Context(), dir)))
	testkit.WantError(t, err, nil, "split-00002-of-00003.gguf", "no such file")
}

func TestMetadataThatDisagreesWithTheTensors(t *testing.T) {
	for key, c := range map[string]struct {
		value byte
		want  string
	}{
		"llama.block_count":             {200, "layers.2.self_attn.q_proj.weight is missing"},
		"llama.feed_forward_length":     {13, "is [12 16], but the file's metadata makes it [13 16]"},
		"llama.attention.head_count_kv": {0, "num_key_value_heads"},
	} {
		data := must(os.ReadFile(ggufs + "llama.gguf"))
		data[bytes.Index(data, []byte(key))+len(key)+4] = c.value
		_, err := llama.Load(t.Context(), ebbtest.Scope(t), hub.FromBytes(map[string][]byte{"lying.gguf": data}))
		testkit.WantError(t, err, nil, c.want)
	}
}

func TestADamagedHeaderFailsCleanlyOrRuns(t *testing.T) {
	random, whole := rand.New(rand.NewPCG(1, 2)), must(os.ReadFile(ggufs+"yarn-in-full.gguf"))
	ran := 0
	for range 1000 {
		data := slices.Clone(whole)
		data[random.IntN(bytes.LastIndex(data, []byte(".weight"))+40)] ^= 1 << random.IntN(8)
		s := testkit.Scope(t, ebb.WithBudget(1<<20))
		if m, err := llama.Load(t.Context(), s, hub.FromBytes(map[string][]byte{"model.gguf": data})); err == nil {
			testkit.Must(t, m.Forward(s, s.Zeros(ebb.Int64, 1, 1)).Err())
			ran++
		} else if stats := s.Stats(); stats.LiveTensors != 0 {
			t.Fatalf("%v, with %+v", err, stats)
		}
		testkit.Must(t, s.Close())
	}
	if ran == 0 || ran > 300 {
		t.Errorf("%d of the files ran", ran)
	}
}
