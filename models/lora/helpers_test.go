package lora_test

import (
	"archive/zip"
	"encoding/json"
	"flag"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/bert"
	"github.com/ebbml/ebb/models/gpt2"
	"github.com/ebbml/ebb/models/llama"
	"github.com/ebbml/ebb/models/lora"
	"github.com/ebbml/ebb/models/resnet"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/safetensors"
)

var keep = flag.String("keep", "", "an empty folder in which to keep what the tests save, for reference/lora_saved.py")

// These are the keys of the inputs.
const causal, sequence, picture = "CausalLM", "SequenceClassification", "ImageClassification"

var labels = []string{"ebb", "flood", "slack"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A fixture is what reference/lora_cases.py wrote, in the working folder.
type fixture struct {
	*testing.T
	s                ebb.Scope
	inputs, expected map[string]ebb.Tensor
}

func unpack(t *testing.T) fixture {
	archive, dir := must(zip.OpenReader("testdata/cases.zip")), *keep
	defer archive.Close()
	if dir == "" {
		dir = t.TempDir()
	}
	if _, err := os.Stat(filepath.Join(dir, "inputs.safetensors")); err != nil {
		testkit.Must(t, os.CopyFS(dir, archive))
	}
	t.Chdir(dir)
	s := testkit.Scope(t)
	return fixture{t, s, must(safetensors.Read(s, "inputs.safetensors")), must(safetensors.Read(s, "expected.safetensors"))}
}

// each runs a test for each name, in a scope of its own.
func (f fixture) each(names []string, test func(f fixture, name string)) {
	if len(names) == 0 {
		f.Fatal("there are no cases")
	}
	for _, name := range names {
		f.Run(name, func(t *testing.T) { test(fixture{t, testkit.Scope(t), f.inputs, f.expected}, name) })
	}
}

// adapters lists those that have expected logits, or else those that have expected losses.
func (f fixture) adapters(toTrain bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.expected)), func(name string) bool { return strings.HasSuffix(name, "/start") != toTrain })
}

func (f fixture) bases() []string { return must(fs.Glob(os.DirFS("."), "*/base")) }

func (f fixture) open(dir string) *hub.Repo { return must(hub.Open(f.Context(), dir)) }

func headOf(name string) string {
	switch family, _, _ := strings.Cut(name, "/"); family {
	case "llama", "qwen2", "gpt2":
		return causal
	case "vit", "dinov2", "resnet":
		return picture
	}
	if strings.Contains(name, "features") {
		return causal // for its input
	}
	return sequence
}

// tryLoad loads a folder as the case of a name needs. With labels, an encoder gets a new head.
func (f fixture) tryLoad(name, dir string, labels []string, opts ...task.Option) (nn.Block, error) {
	ctx, repo, g := f.Context(), f.open(dir), ebb.NewGenerator(1)
	switch {
	case strings.Contains(name, "features"):
		return bert.LoadEncoder(ctx, f.s, repo, opts...)
	case name == "resnet/classifier":
		return resnet.Load(ctx, f.s, repo, opts...)
	case strings.HasPrefix(name, "gpt2"):
		if o := must(task.Collect(opts...)); o.Weights != nil {
			return gpt2.Load(ctx, f.s, repo, gpt2.WithWeights(o.Weights.(ebb.DType)))
		}
		return gpt2.Load(ctx, f.s, repo)
	case headOf(name) == causal:
		return llama.Load(ctx, f.s, repo, opts...)
	case headOf(name) == picture:
		return models.NewImageClassifier(ctx, f.s, repo, g, labels, opts...)
	}
	return models.NewTextClassifier(ctx, f.s, repo, g, labels, opts...)
}

func (f fixture) load(name, dir string, labels []string, opts ...task.Option) nn.Block {
	f.Helper()
	model, err := f.tryLoad(name, dir, labels, opts...)
	testkit.Must(f.T, err)
	return model
}

func (f fixture) run(name string, model nn.Block) ebb.Tensor {
	return model.Forward(f.s, f.inputs[headOf(name)])
}

func (f fixture) distance(a, b ebb.Tensor) float32 {
	f.Helper()
	off, err := ebb.Item[float32](f.s.Max(f.s.Abs(f.s.Sub(a, b))))
	if err != nil || !slices.Equal(a.Shape(), b.Shape()) {
		f.Fatalf("comparing %v with %v: %v", a.Shape(), b.Shape(), err)
	}
	return off
}

func (f fixture) near(what string, got, want ebb.Tensor) {
	f.Helper()
	if off := f.distance(got, want); !(off < 1e-4) {
		f.Errorf("%s: the values differ by %v", what, off)
	}
}

// disturb stands for training.
func (f fixture) disturb(block any) {
	g := ebb.NewGenerator(2)
	for _, p := range nn.Parameters(block) {
		f.s.Into(p.Tensor, func(s ebb.Scope) ebb.Tensor {
			return s.Add(p.Tensor, s.Normal(g, ebb.Float32, 0, 0.1, p.Tensor.Shape()...))
		})
	}
}

// saved checks that a folder that was saved gives these logits, and leaves them there for Python.
func (f fixture) saved(name, dir string, err error, want ebb.Tensor) {
	f.Helper()
	testkit.Must(f.T, err)
	f.near(dir, f.run(name, f.load(name, dir, nil)), want)
	testkit.Must(f.T, safetensors.Save(path.Join(dir, "ebb.safetensors"), map[string]ebb.Tensor{"logits": want}))
}

func (f fixture) saveBoth(name, dir string, a *lora.Adapter, want ebb.Tensor) {
	f.Helper()
	f.saved(name, dir+"-adapter", a.Save(f.Context(), dir+"-adapter"), want)
	f.saved(name, dir+"-merged", a.SaveMerged(f.Context(), dir+"-merged"), want)
}

// edited returns a copy of an adapter's folder, whose settings have the keys of a JSON object.
func (f fixture) edited(name, keys string) string {
	dir := f.TempDir()
	testkit.Must(f.T, os.CopyFS(dir, os.DirFS(name)))
	file, settings := filepath.Join(dir, "adapter_config.json"), map[string]json.RawMessage{}
	testkit.Must(f.T, json.Unmarshal(must(os.ReadFile(file)), &settings))
	testkit.Must(f.T, json.Unmarshal([]byte(keys), &settings))
	testkit.Must(f.T, os.WriteFile(file, must(json.Marshal(settings)), 0o666))
	return dir
}
