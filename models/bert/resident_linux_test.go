package bert_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/resident"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/models/bert"
)

// inOwnProcess runs the calling test in a new process, so that the kernel's figures
// describe it alone. It returns the model in that process, and nil in this.
func inOwnProcess(t *testing.T) *hub.Repo {
	t.Helper()
	repo := openReal(t, miniLM)
	if testkit.IsAlone() {
		return repo
	}
	testkit.RunAlone(t)
	return nil
}

// settled reads resident size twice, because a sync.Pool outlives one collection.
func settled() int64 { return min(must(resident.Bytes()), must(resident.Bytes())) }

func checkLevel(t *testing.T, early, late int64) {
	t.Helper()
	if t.Logf("resident size went from %d to %d", early, late); late > early+early/20 {
		t.Error("that is more than 5%")
	}
}

func TestLoadPredictAndCloseKeepResidentSize(t *testing.T) {
	repo := inOwnProcess(t)
	if repo == nil {
		return
	}
	s := untracked(t)
	var loaded, closed []int64
	for range 200 {
		e := must(bert.LoadEmbedder(t.Context(), s, repo))
		near(t, "the vector", must(e.Predict(t.Context(), expected().Texts[0])).Vector, miniLMValues()[0])
		loaded = append(loaded, must(resident.Bytes()))
		check(t, e.Close())
		closed = append(closed, settled())
	}
	// A leak would raise every late reading.
	checkLevel(t, loaded[9], slices.Min(loaded[190:]))
	// With no model, the process is so small that Go's own bookkeeping drifts by 5% of it.
	const drift = 1 << 20
	checkLevel(t, closed[9]+drift, slices.Min(closed[190:]))
	if stats := ebb.ReadStats(); stats.LiveBytes != 0 || stats.MappedBytes != 0 {
		t.Errorf("closing left %+v", stats)
	}
}

func miniLMValues() [][]float32 {
	cases := expected().Embedders
	return cases[len(cases)-1].Values
}

func TestInputsOfManyLengthsKeepResidentSize(t *testing.T) {
	repo := inOwnProcess(t)
	if repo == nil {
		return
	}
	e, rng := must(bert.LoadEmbedder(t.Context(), untracked(t), repo)), rand.New(rand.NewPCG(1, 2))
	var early int64
	for i := 1; i <= 2000; i++ {
		// Most texts are short, and some are over the limit.
		words := rng.IntN(20)
		if i%40 == 0 {
			words = rng.IntN(300)
		}
		must(e.Predict(t.Context(), strings.Repeat("tide ", words)))
		if i == 500 {
			early = settled()
		}
	}
	checkLevel(t, early, settled())
}
