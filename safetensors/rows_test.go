package safetensors_test

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/safetensors"
)

func TestReadRows(t *testing.T) {
	s, path := ebbtest.Scope(t), filepath.Join(t.TempDir(), "model.safetensors")
	testkit.Must(t, safetensors.Save(path, map[string]ebb.Tensor{"a": s.Ones(ebb.Float32), "b": s.Reshape(s.Arange(ebb.Float32, 0, 8, 1), 4, 2)}))
	f, err := safetensors.Open(path)
	testkit.Must(t, err)
	defer f.Close()
	rows := f.ReadRows(s, "b", 1, 3)
	if got, err := ebb.ToSlice[float32](rows); err != nil || !slices.Equal(got, []float32{2, 3, 4, 5}) || rows.Dim(0) != 2 {
		t.Errorf("got %v (%v)", rows, err)
	}
	for _, bad := range []struct {
		name       string
		start, end int
	}{{"a", 0, 0}, {"b", -1, 1}, {"b", 2, 1}, {"b", 0, 5}} {
		child := s.Child()
		if err := f.ReadRows(child, bad.name, bad.start, bad.end).Err(); !errors.Is(err, ebb.ErrIndex) {
			t.Errorf("%+v: got %v", bad, err)
		}
		_ = child.Close()
	}
}
