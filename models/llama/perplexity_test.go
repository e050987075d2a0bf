package llama_test

import (
	"flag"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models/llama"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/tokenizer"
)

// opticks returns the start of a book that comes with Go.
func opticks(t testing.TB) []byte {
	root := strings.TrimSpace(string(must(exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output())))
	return must(os.ReadFile(filepath.Join(root, "src/testdata/Isaac.Newton-Opticks.txt")))[:100_000]
}

// perplexity scores the second half of each chunk, as llama-perplexity does.
func perplexity(s ebb.Scope, m *llama.Model, ids []int, context, chunks int) float64 {
	loss := 0.0
	for chunk := range slices.Chunk(ids[:chunks*context], context) {
		loss += float64(must(ebb.Item[float32](s.Tidy(func(s ebb.Scope) ebb.Tensor {
			logits := s.Squeeze(m.Forward(s, ebb.FromSlice(s, chunk, 1, -1)), 0)
			return nn.CrossEntropy(s, s.Slice(logits, 0, context/2, context-1), ebb.FromSlice(s, chunk[context/2+1:], -1))
		}))))
	}
	return math.Exp(loss / float64(chunks))
}

// This gives the figures in docs/quantization.md. It also scores any files that are named after -args.
func BenchmarkWeightTypes(b *testing.B) {
	repo := testmodel.Large(b, "HuggingFaceTB/SmolLM2-360M-Instruct")
	ids := must(must(tokenizer.LoadPretrained(repo.FS(b.Context()))).Encode(string(opticks(b))))
	score := func(name string, repo *hub.Repo, opts ...task.Option) {
		b.Run(name, func(b *testing.B) {
			s := ebbtest.Scope(b)
			m := must(llama.Load(b.Context(), s, repo, opts...))
			loaded, result := s.Stats(), 0.0
			for b.Loop() {
				result = perplexity(s, m, ids, 256, 12)
			}
			b.ReportMetric(float64(loaded.LiveBytes+loaded.MappedBytes)/1e6, "MB")
			b.ReportMetric(result, "perplexity")
			testkit.Must(b, m.Close())
		})
	}
	score("stored", repo)
	for _, weights := range []nn.Precision{ebb.Float32, ebb.Float16, ebb.Int8, ebb.Q8_0, ebb.Q4_0} {
		score(weights.String(), repo, task.WithWeights(weights))
	}
	for _, file := range flag.Args() {
		score(filepath.Base(file), must(hub.Open(b.Context(), file)))
	}
}
