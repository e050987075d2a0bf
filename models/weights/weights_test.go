package weights_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/tensorfile"
	"github.com/ebbml/ebb/models/weights"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/safetensors"
)

const count, length = 20, 1000

// folder returns a model whose weights are named by their numbers.
func folder(t *testing.T, dt ebb.DType) *hub.Repo {
	dir, tensors := t.TempDir(), map[string]ebb.Tensor{}
	for i := range count {
		tensors[fmt.Sprint(i)] = ebbtest.Scope(t).Ones(dt, length)
	}
	repo, err := hub.Open(t.Context(), dir)
	if err := errors.Join(err, safetensors.Save(filepath.Join(dir, "model.safetensors"), tensors),
		os.WriteFile(filepath.Join(dir, "config.json"), []byte("{}"), 0o600)); err != nil {
		t.Fatal(err)
	}
	return repo
}

func TestAFolderThatIsWrittenDuringALoad(t *testing.T) {
	for _, name := range []string{"model.safetensors", "config.json"} {
		s, repo := ebbtest.Scope(t), folder(t, ebb.Float32)
		_, err := weights.Load(t.Context(), s, repo, weights.Options{}, func(f weights.Source) {
			f.Tensor("0", length)
			path := filepath.Join(repo.Dir(), name)
			if data, err := os.ReadFile(path); err != nil || os.WriteFile(path, data, 0o600) != nil {
				t.Fatal("cannot write", path)
			}
			f.Tensor("1", length)
		})
		if !errors.Is(err, tensorfile.ErrChanged) || s.Stats().LiveTensors != 0 {
			t.Errorf("%s: got %v, with %+v", name, err, s.Stats())
		}
	}
}

func TestConvertingHoldsOneStoredWeightAtATime(t *testing.T) {
	s := ebbtest.Scope(t)
	_, err := weights.Load(t.Context(), s, folder(t, ebb.Float16), weights.Options{}, func(f weights.Source) {
		for i := range count {
			if f.Tensor(fmt.Sprint(i), length); s.Stats().MappedBytes > 2*length {
				t.Fatalf("after weight %d: %+v", i, s.Stats())
			}
		}
	})
	if stats := s.Stats(); err != nil || stats.MappedBytes != 0 || stats.LiveTensors != count {
		t.Errorf("got %v, with %+v", err, stats)
	}
}

func TestPrefixesAndRenaming(t *testing.T) {
	s, dir := ebbtest.Scope(t), t.TempDir()
	if err := safetensors.Save(filepath.Join(dir, "model.safetensors"), map[string]ebb.Tensor{
		"body.layers.3.up.kernel": s.Full(ebb.BFloat16, 2, 4, 3), "layers.3.up.weight": s.Zeros(ebb.Float32, 4, 3),
		"body.layers.3.up.bias": s.Ones(ebb.Float64, 4),
	}); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		held nn.Precision
		bias bool
		want string
	}{{nil, true, "[7 7 7 7]"}, {ebb.Float16, true, "[7 7 7 7]"}, {ebb.Int8, true, "[7 7 7 7]"}, {nil, false, `"layers.3.up.bias"`}} {
		var up *nn.Linear
		var taken weights.Named
		owner, err := weights.Load(t.Context(), s, hub.FromFS(os.DirFS(dir)), weights.Options{Type: c.held}, func(w weights.Source) {
			w.TrimPrefix("body.")
			w.Rename(strings.NewReplacer(".kernel", ".weight").Replace)
			up, taken = w.In("layers.%d", 3).WithBias(c.bias).Linear("up", 3, 4), w.Taken()
			w.RefuseUnused("layers.")
		})
		got := fmt.Sprint(err)
		if err == nil {
			y, _ := ebb.ToSlice[float32](s.Round(up.Forward(s, s.Ones(ebb.Float32, 1, 3))))
			got = fmt.Sprint(y)
			if taken["layers.3.up"] != up || (up.Quantized != nil) != (c.held != nil) || owner.Close() != nil {
				t.Errorf("%v: took %v", c.held, taken)
			}
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%v: got %s, want %s", c.held, got, c.want)
		}
	}
}
