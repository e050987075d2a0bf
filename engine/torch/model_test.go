package torch

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/test/enginetest"
	"github.com/ebbml/ebb/internal/test/testkit"
)

func load(s ebb.Scope, path string) (*engine.Model, error) { return Load(s, path) }

func TestModel(t *testing.T) {
	path := exported(t, "model.pt2")
	enginetest.Model(t, enginetest.ModelCase{
		Load: func(s ebb.Scope) (*engine.Model, error) { return Load(s, path) },
		Inputs: []ebb.Port{
			{Name: "features", DType: ebb.Float32, Shape: []int{-1, 4}},
			{Name: "ids", DType: ebb.Int64, Shape: []int{-1}},
		},
		Outputs: []ebb.Port{
			{Name: "scores", DType: ebb.Float32, Shape: []int{-1, 3}},
			{Name: "best", DType: ebb.Int64, Shape: []int{-1}},
			{Name: "columns", DType: ebb.Float32, Shape: []int{4, -1}},
		},
		Reference: exported(t, "model.npz"),
	})
}

func TestModelRefusesWhatItWouldMisread(t *testing.T) {
	enginetest.Check(t)
	s := ebbtest.Scope(t)
	m, err := Load(s, exported(t, "model.pt2"))
	must(t, err)
	run := func(rows, ids int, id float64) error {
		return s.Do(func(s ebb.Scope) error {
			return m.ForwardAll(s, []ebb.Tensor{s.Ones(ebb.Float32, rows, 4), s.Full(ebb.Int64, id, ids)}, nil)[0].Err()
		})
	}
	for _, c := range []struct {
		rows, ids int
		want      string
	}{{5, 3, "axis 0 of ids has size 3"}, {65, 65, "at most 64"}, {0, 0, "at least 1"}} {
		if err := run(c.rows, c.ids, 0); !errors.Is(err, ebb.ErrShape) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%d rows and %d ids gave %v", c.rows, c.ids, err)
		}
	}
	if err := run(2, 2, 10); !errors.Is(err, ebb.ErrIndex) || !strings.Contains(err.Error(), "ids holds 10") {
		t.Errorf("an id past the embedding gave %v", err)
	}

	// Without the kernels' source, it is the compiled code that finds the id.
	m, err = Load(s, edited(t, "kernel.cpp", func([]byte) []byte { return nil }))
	must(t, err)
	if err := run(2, 2, 10); err == nil || !strings.Contains(err.Error(), "the compiled model failed") ||
		!errors.Is(err, ebb.ErrIndex) && !strings.Contains(err.Error(), "standard error") {
		t.Errorf("the model's own error gave %v", err)
	}
	must(t, errors.Join(run(1, 1, 9), run(64, 64, 9)))
}

func TestAModelThatWritesToAnInputGetsACopy(t *testing.T) {
	enginetest.Check(t)
	s := ebbtest.Scope(t)
	m, err := Load(s, exported(t, "trouble.pt2"))
	must(t, err)
	angles := ebb.FromSlice(s, []float32{1, 2}, 2)
	must(t, m.ForwardAll(s, []ebb.Tensor{s.Zeros(ebb.Int64, 2), angles}, nil)[0].Err())
	testkit.WantValues[float32](t, angles, 1, 2)
}

func TestFailuresThatAreTheInputs(t *testing.T) {
	for text, want := range map[string]bool{
		"index out of bounds: 0 <= tmp4 < 10L":                   true,
		"index 12 is out of bounds for dimension 0 with size 10": true,
		"index out of range in self":                             true,
		"kernel, cpp_prefix.h:914, ZeroDivisionError":            true,
		"Expected u0 >= 1 but received 0":                        true,
		"repeats can not be negative":                            true,
		"selected index k out of range":                          true,
		"linalg.cholesky: the input is not positive-definite":    true,
		"\"addmm\" not implemented for 'Bool'":                   false,
		"false INTERNAL ASSERT FAILED at Copy.cpp":               false,
		"DefaultCPUAllocator: can't allocate memory":             false,
		"std::bad_alloc":                                         false,
	} {
		err := explainFailure(text + "\nException raised from kernel")
		if got := errors.Is(err, ebb.ErrIndex) || errors.Is(err, op.ErrInputs); got != want || !strings.HasSuffix(err.Error(), text) ||
			errors.Is(err, ebb.ErrOutOfMemory) != strings.Contains(text, "alloc") {
			t.Errorf("%v: blames the inputs: %v", err, got)
		}
	}
}

func TestAModelThatMayDivideByZeroRunsAlone(t *testing.T) {
	enginetest.Check(t)
	s := ebbtest.Scope(t)
	plain, err := Load(s, exported(t, "model.pt2"))
	must(t, err)
	dividing, err := Load(s, edited(t, "kernel.cpp", func([]byte) []byte { return []byte("inductor_cpu_integer_div_error_flag mod(a, b)") }))
	must(t, err)
	run := func(m *engine.Model) error {
		return m.ForwardAll(s, []ebb.Tensor{s.Ones(ebb.Float32, 2, 4), s.Ones(ebb.Int64, 2)}, nil)[0].Err()
	}
	divisionFlag.RLock() // as another run does
	err = run(plain)
	done := make(chan error, 1)
	go func() { done <- run(dividing) }()
	for len(done) == 0 && divisionFlag.TryRLock() {
		divisionFlag.RUnlock()
		time.Sleep(time.Millisecond)
	}
	if len(done) > 0 {
		t.Error("it ran beside another")
	}
	divisionFlag.RUnlock()
	must(t, errors.Join(err, <-done))
}

func TestModelIsCharged(t *testing.T) {
	enginetest.Check(t)
	path, s := exported(t, "model.pt2"), ebbtest.Scope(t)
	_, err := Load(s, path)
	must(t, err)
	bytes := s.Stats().LiveBytes
	if _, err := Load(s.Child(ebb.WithBudget(bytes-64)), path); bytes < 100_000 || !errors.Is(err, ebb.ErrOutOfMemory) {
		t.Errorf("a model of %d bytes, in a smaller budget, gave %v", bytes, err)
	}
}

// edited returns a copy of the package with a change to the file whose name has a suffix.
func edited(t *testing.T, suffix string, edit func([]byte) []byte) string {
	r, err := zip.OpenReader(exported(t, "model.pt2"))
	must(t, err)
	defer r.Close()
	files := map[string][]byte{}
	for _, f := range r.File {
		contents, err := f.Open()
		must(t, err)
		files[f.Name], err = io.ReadAll(contents)
		if must(t, err); strings.HasSuffix(f.Name, suffix) {
			files[f.Name] = edit(files[f.Name])
		}
	}
	return zipped(t, files)
}

func zipped(t *testing.T, files map[string][]byte) string {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for name, contents := range files {
		f, err := w.CreateHeader(&zip.FileHeader{Name: name})
		must(t, err)
		_, err = f.Write(contents)
		must(t, err)
	}
	must(t, w.Close())
	return saved(t, archive.Bytes())
}

func saved(t *testing.T, contents []byte) string {
	path := filepath.Join(t.TempDir(), "model.pt2")
	must(t, os.WriteFile(path, contents, 0o600))
	return path
}

func replace(old, with string) func([]byte) []byte {
	return func(b []byte) []byte { return bytes.ReplaceAll(b, []byte(old), []byte(with)) }
}

func checkRefused(t *testing.T, path, want string) {
	t.Helper()
	if _, err := Load(ebbtest.Scope(t), path); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestTorchScriptIsRefusedWithTheWayToConvertIt(t *testing.T) {
	script := zipped(t, map[string][]byte{"m/data.pkl": nil, "m/constants.pkl": nil, "m/code/__torch__.py": nil})
	checkRefused(t, script, "is TorchScript")
	checkRefused(t, script, "aoti_compile_and_package")
}

func TestOtherFilesAreRefused(t *testing.T) {
	path := exported(t, "model.pt2")
	enginetest.Corrupt(t, path, load)
	checkRefused(t, exported(t, "uncompiled.pt2"), "torch.export.load")
	checkRefused(t, exported(t, "weights.pt"), "torch.save")
	checkRefused(t, exported(t, "model.npz"), "not a .pt2")
	checkRefused(t, edited(t, "metadata.json", replace(`"cpu"`, `"cuda"`)), `"cuda"`)
	checkRefused(t, edited(t, ".so", replace("ELF", "FLE")), "does not load")
	checkRefused(t, edited(t, "wrapper.cpp", replace("check_input_", "")), "does not describe")

	flipped, err := os.ReadFile(path)
	must(t, err)
	flipped[len(flipped)/2] ^= 1
	checkRefused(t, saved(t, flipped), "checksum")
}

func TestOutputsThatTheSourceHidesAreFoundByARun(t *testing.T) {
	enginetest.Check(t)
	s := ebbtest.Scope(t)
	m, err := Load(s, edited(t, "wrapper.cpp", replace("aoti_torch_empty_strided", "hidden")))
	must(t, err)
	if best := m.Outputs()[1]; best.DType != ebb.Int64 || len(best.Shape) != 1 {
		t.Errorf("it lists %v", best)
	}
	// The shapes are not known beforehand, and a single row's transpose is the input itself.
	features := ebb.FromSlice(s, []float32{1, 2, 3, 4}, 1, 4)
	outputs := m.ForwardAll(s, []ebb.Tensor{features, s.Zeros(ebb.Int64, 1)}, nil)
	s.Fill(features, 0)
	if sum, err := ebb.Item[float32](s.Sum(outputs[2])); sum != 10 || err != nil {
		t.Errorf("the columns add up to %v: %v", sum, err)
	}
}
