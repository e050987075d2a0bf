package weights_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/models/weights"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/safetensors"
)

// layerFolder returns a model of one layer, and that layer.
func layerFolder(t *testing.T, rows, columns int) (*hub.Repo, *nn.Linear) {
	s, g, dir := ebbtest.Scope(t), ebb.NewGenerator(1), t.TempDir()
	l := &nn.Linear{Weight: s.Normal(g, ebb.Float32, 0, 1, rows, columns), Bias: s.Normal(g, ebb.Float32, 0, 1, rows)}
	repo, err := hub.Open(t.Context(), dir)
	testkit.Must(t, errors.Join(err, os.WriteFile(filepath.Join(dir, "config.json"), []byte("{}"), 0o600),
		safetensors.Save(filepath.Join(dir, "model.safetensors"), map[string]ebb.Tensor{"l.weight": l.Weight, "l.bias": l.Bias})))
	return repo, l
}

func sameValues(t *testing.T, got, want ebb.Tensor) bool {
	t.Helper()
	a, errA := ebb.ToSlice[float32](got)
	b, errB := ebb.ToSlice[float32](want)
	testkit.Must(t, errors.Join(errA, errB))
	return slices.Equal(got.Shape(), want.Shape()) && slices.Equal(a, b)
}

func TestRoundingInPartsGivesTheSameAsWhole(t *testing.T) {
	const rows = 9001
	for _, columns := range []int{96, 100} {
		repo, stored := layerFolder(t, rows, columns)
		for _, opts := range []weights.Options{{Type: ebb.Float16}, {Type: ebb.Int8}, {Type: ebb.Int8, Packed: true}, {Type: ebb.Q8_0}, {Type: ebb.Q4_0}} {
			s := ebbtest.Scope(t)
			var l *nn.Linear
			var e *nn.Embedding
			owner, err := weights.Load(t.Context(), s, repo, opts, func(w weights.Source) {
				l, e = w.Linear("l", columns, rows), w.Embedding("l", rows, columns)
			})
			testkit.Must(t, err)
			if stats := owner.Stats(); stats.PeakBytes-stats.LiveBytes > int64(2*rows*columns) {
				t.Errorf("%+v: it held over half of the floats at once: %+v", opts, stats)
			}
			if !sameValues(t, l.Quantized.Dense(s), nn.Quantize(s, stored.Weight, opts.Type).Dense(s)) {
				t.Errorf("%+v, %d columns: the layer differs", opts, columns)
			}
			if !sameValues(t, e.Quantized.Dense(s), nn.QuantizeTable(s, stored.Weight, opts.Type).Dense(s)) {
				t.Errorf("%+v, %d columns: the table differs", opts, columns)
			}
			testkit.Must(t, owner.Close())
		}
	}
}

func TestFrozenLayersArePackedInPlace(t *testing.T) {
	const columns = 100
	for _, c := range []struct {
		rows   int
		opts   weights.Options
		packed bool
	}{
		{8000, weights.Options{Packed: true, Frozen: true}, true},
		{8001, weights.Options{Packed: true, Frozen: true}, false},
		{32, weights.Options{Packed: true}, false},
		{32, weights.Options{Frozen: true}, false},
	} {
		s := ebbtest.Scope(t)
		repo, stored := layerFolder(t, c.rows, columns)
		var l *nn.Linear
		var again ebb.Tensor
		owner, err := weights.Load(t.Context(), s, repo, c.opts, func(w weights.Source) {
			again, l = w.Tensor("l.weight", c.rows, columns), w.WithBias(false).Linear("l", columns, c.rows)
		})
		testkit.Must(t, err)
		if stats := owner.Stats(); (l.Quantized != nil) != c.packed || stats.LiveBytes != 0 || stats.PeakBytes > 256<<10 {
			t.Errorf("%+v: got %+v, with %+v", c, l, stats)
		}
		identity := s.Triu(s.Tril(s.Ones(ebb.Float32, columns, columns), 0), 0)
		if !sameValues(t, l.Forward(s, identity), s.Transpose(stored.Weight)) || !sameValues(t, again, stored.Weight) {
			t.Errorf("%+v: the weight has changed", c)
		}
		testkit.Must(t, owner.Close())
	}
}
