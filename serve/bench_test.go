package serve_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models/bert"
	"github.com/ebbml/ebb/serve"
)

// BenchmarkEmbeddings embeds the same texts through the server and with one call of the
// library's PredictBatch, alternately. of-library is the median ratio of their throughputs.
// The clients are in this process, and so take some of the server's processors.
func BenchmarkEmbeddings(b *testing.B) {
	const miniLM, clients = "sentence-transformers/all-MiniLM-L6-v2", 64
	testmodel.Dir(b, miniLM)
	f, s := start(b, serve.Config{}), ebb.NewScope()
	defer s.Close()
	library := must(bert.LoadEmbedder(b.Context(), s, must(hub.Open(b.Context(), miniLM))))
	f.load("mini", embedder(miniLM))

	rng, words := rand.New(rand.NewPCG(1, 2)), strings.Fields("the tide goes out and leaves grey seaweed along an empty shoreline")
	texts := make([]string, 256)
	for i := range texts {
		for range 5 + rng.IntN(56) {
			texts[i] += words[rng.IntN(len(words))] + " "
		}
	}
	for _, c := range []struct {
		name string
		each int
	}{{"1 text a request", 1}, {"32 texts a request", 32}} {
		b.Run(c.name, func(b *testing.B) {
			var ratios []float64
			var served time.Duration
			for b.Loop() {
				direct := timeOf(func() { must(library.PredictBatch(b.Context(), texts)) })
				through := timeOf(func() { f.embedAll(texts, c.each, clients) })
				ratios, served = append(ratios, direct.Seconds()/through.Seconds()), served+through
			}
			slices.Sort(ratios)
			b.ReportMetric(ratios[len(ratios)/2], "of-library")
			b.ReportMetric(float64(len(texts)*len(ratios))/served.Seconds(), "texts/s")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func timeOf(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

func (f *fixture) embedAll(texts []string, each, clients int) {
	requests := make(chan []string)
	var all sync.WaitGroup
	for range clients {
		all.Go(func() {
			for input := range requests {
				if r := f.send("/v1/embeddings", object{"model": "mini", "input": input, "encoding_format": "base64"}); r.status != 200 {
					f.t.Error(r)
				}
			}
		})
	}
	for input := range slices.Chunk(texts, each) {
		requests <- input
	}
	close(requests)
	all.Wait()
}
