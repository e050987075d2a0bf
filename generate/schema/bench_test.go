package schema_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ebbml/ebb/generate/schema"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/tokenizer"
)

// enlarged returns GPT-2's tokenizer with so many tokens. Each further one joins two of its own.
func enlarged(b *testing.B, size int) *tokenizer.Tokenizer {
	path := testmodel.File(b, "openai-community/gpt2", "tokenizer.json")
	var file map[string]any
	testkit.Must(b, json.Unmarshal(must(os.ReadFile(path)), &file))
	own, vocabulary := must(tokenizer.Load(path)), file["model"].(map[string]any)["vocab"].(map[string]any)
	for i := 0; len(vocabulary) < size; i++ {
		first, _ := own.Token(i % 50_000)
		if second, _ := own.Token(i * 7 % 1009); vocabulary[first+second] == nil {
			vocabulary[first+second] = len(vocabulary)
		}
	}
	path = filepath.Join(b.TempDir(), "tokenizer.json")
	testkit.Must(b, os.WriteFile(path, must(json.Marshal(file)), 0o600))
	return must(tokenizer.Load(path))
}

// BenchmarkHook gives each text a new schema, as a server does, so no mask is known beforehand.
func BenchmarkHook(b *testing.B) {
	const item = `{"name": "The tide goes out twice a day at this port", "height": 6.25}`
	for _, size := range []int{50_257, 150_000} {
		w := newWriter(enlarged(b, size))
		ids, logits := must(w.Encode("["+item+strings.Repeat(", "+item, 2)+"]")), make([]float32, w.end+1)
		for _, c := range [][2]string{
			{"free", ``}, {"counted", `, "maxLength": 50`}, {"pattern", `, "pattern": "^[A-Za-z ]+$"`},
			{"counted pattern", `, "pattern": "^[A-Za-z ]{1,200}$"`}, {"pattern and count", `, "pattern": "^[A-Za-z ]+$", "maxLength": 200`},
		} {
			source := `{"maxItems": 9, "items": {"properties": {"name": {"type": "string"` + c[1] + `}, "height": {"minimum": 0}}}}`
			b.Run(fmt.Sprint(size, "/", c[0]), func(b *testing.B) {
				// The least time for each token leaves out what else the machine did.
				least := slices.Repeat([]time.Duration{time.Hour}, len(ids))
				for b.Loop() {
					hook := must(schema.Parse([]byte(source))).Hook(w.vocabulary)
					for i := range ids {
						start := time.Now()
						testkit.Must(b, hook(ids[:i], logits))
						least[i] = min(least[i], time.Since(start))
					}
				}
				var sum time.Duration
				for _, each := range least {
					sum += each
				}
				b.ReportMetric(float64(sum.Microseconds())/float64(len(ids)), "µs/token")
			})
		}
	}
}
