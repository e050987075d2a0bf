//go:build unix

package tokenizer_test

import (
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/tokenizer"
)

// timed has a model of each kind. reference/tokenizer_speed.py has the same, and the same texts.
var timed = []string{
	"sentence-transformers/all-mpnet-base-v2", "FacebookAI/roberta-base", "HuggingFaceTB/SmolLM2-135M-Instruct", "FacebookAI/xlm-roberta-base",
}

// processorSeconds is little changed by other programs, and includes the collector's work.
func processorSeconds() float64 {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

func BenchmarkLoad(b *testing.B) {
	for _, model := range timed {
		b.Run(filepath.Base(model), func(b *testing.B) {
			path := testmodel.File(b, model, "tokenizer.json")
			var before, after runtime.MemStats
			var tok *tokenizer.Tokenizer
			runtime.GC()
			runtime.ReadMemStats(&before)
			start := processorSeconds()
			for b.Loop() {
				tok = must(tokenizer.Load(path))
			}
			b.ReportMetric((processorSeconds()-start)/float64(b.N), "cpu-s/op")
			runtime.GC()
			runtime.ReadMemStats(&after)
			runtime.KeepAlive(tok)
			b.ReportMetric((float64(after.HeapAlloc)-float64(before.HeapAlloc))/1e6, "MB-kept")
		})
	}
}

func BenchmarkEncode(b *testing.B) {
	var prose strings.Builder
	for _, page := range must(filepath.Glob("../docs/*.md")) {
		prose.Write(must(os.ReadFile(page)))
	}
	scripts := strings.Repeat(strings.Join(parse[[]string](must(os.ReadFile("testdata/texts.json")))[8:15], " ")+"\n\n", 300)
	for _, model := range timed {
		plain := must(tokenizer.Load(testmodel.File(b, model, "tokenizer.json")))
		for _, text := range [][2]string{{"prose", prose.String()}, {"scripts", scripts}} {
			for _, what := range []string{"ids", "spans"} {
				b.Run(filepath.Base(model)+"/"+text[0]+"/"+what, func(b *testing.B) {
					tok := plain
					if what == "spans" {
						tok = tok.WithSpans()
					}
					start := processorSeconds()
					for b.Loop() {
						for paragraph := range strings.SplitSeq(text[1], "\n\n") {
							must(tok.EncodeWithin(paragraph, math.MaxInt))
						}
					}
					b.ReportMetric(float64(b.N*len(text[1]))/1e6/(processorSeconds()-start), "MB/cpu-s")
				})
			}
		}
	}
}
