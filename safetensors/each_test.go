package safetensors_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/safetensors"
)

func TestSaveEachWritesWhatSaveDoesAndHoldsOneTensor(t *testing.T) {
	const length = 1000
	s, whole, each := testkit.Scope(t), filepath.Join(t.TempDir(), "a"), filepath.Join(t.TempDir(), "b")
	compute := func(s ebb.Scope, name string) ebb.Tensor { return s.Full(ebb.Float32, float64(name[0]), length) }
	var entries []safetensors.Entry
	tensors := map[string]ebb.Tensor{}
	for _, name := range []string{"c", "a", "b"} {
		entries, tensors[name] = append(entries, safetensors.Entry{Name: name, DType: ebb.Float32, Shape: []int{length}}), compute(s, name)
	}
	testkit.Must(t, safetensors.Save(whole, tensors))
	testkit.Must(t, safetensors.SaveEach(s.Child(ebb.WithBudget(6*length)), each, entries, nil, compute))

	testkit.WantError(t, safetensors.SaveEach(s, each, append(entries, entries[0]), nil, compute), nil, "listed twice")
	entries[0].Shape = []int{2}
	testkit.WantError(t, safetensors.SaveEach(s, each, entries, nil, compute), ebb.ErrShape, `"c"`)
	want, err := os.ReadFile(whole)
	if got, _ := os.ReadFile(each); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the files differ; %v", err)
	}
}
