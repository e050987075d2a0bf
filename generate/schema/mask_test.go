package schema_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/ebbml/ebb/generate/schema"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/tokenizer"
)

// spell returns the tiny tokenizer's token for each byte.
var spell = sync.OnceValue(func() (ids [256]int) {
	for id := range 256 {
		ids[tiny().Bytes(id)[0]] = id
	}
	return ids
})

// Whole tokens take short cuts that single bytes have no use for.
func TestATokenIsAllowedIfItsBytesAre(t *testing.T) {
	w := newWriter(must(tokenizer.Load(testmodel.File(t, "openai-community/gpt2", "tokenizer.json"))))
	for _, c := range [][2]string{
		{`{"items": {"type": "string"}}`, `["é`},
		{`{"items": {"minLength": 5, "maxLength": 6}}`, `["ab`},
		{`{"maxLength": 65}`, `"`},
		{`{"maxLength": 2}`, `"ab`},
		{`{"anyOf": [{"maxLength": 2}, {"maxLength": 4}]}`, `"`},
		{`{"anyOf": [{"maxLength": 2}, {"const": "through"}]}`, `"`},
		{`{"pattern": "^(?s).{0,2}rough$"}`, `"`},
		{`{"pattern": "x", "maxLength": 3}`, `"`},
	} {
		s, logits, small := must(schema.Parse([]byte(c[0]))), make([]float32, w.end+1), make([]float32, tiny().end+1)
		testkit.Must(t, s.Hook(w.vocabulary)(must(w.Encode(c[1])), logits))
		for id := 0; id < w.VocabSize()-1; id += 3 {
			var ids []int
			for _, by := range append([]byte(c[1]), w.Bytes(id)...) {
				ids = append(ids, spell()[by])
			}
			if want := s.Hook(tiny().vocabulary)(ids, small) == nil; want != (logits[id] == 0) {
				t.Fatalf("%s: after %s, allowing %q should be %v", c[0], c[1], w.Bytes(id), want)
			}
		}
	}
}

func TestANumberIsAcceptedIfItIsWithinItsBounds(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	number := func(places int) float64 {
		return math.Round(rng.NormFloat64()*math.Pow10(rng.IntN(4)+places)) / math.Pow10(places)
	}
	for i := range 200 {
		kind, places := []string{"integer", "number"}[i%2], 2*(i%2)
		a, b := number(places), number(places)
		low, high := min(a, b), max(a, b)
		s, step := must(schema.Parse(fmt.Appendf(nil, `{"type": %q, "minimum": %v, "maximum": %v}`, kind, low, high))), math.Pow10(-places)
		for _, v := range []float64{low, high, low - step, high + step, low + step, low * 10, high / 10, number(places), number(places), number(places)} {
			text := strconv.FormatFloat(v, 'f', rng.IntN(places+1), 64)
			v = must(strconv.ParseFloat(text, 64))
			if want := low <= v && v <= high && (v != 0 || text[0] != '-'); tiny().accepts(t, s, text) != want {
				t.Errorf("%s: accepting %s should be %v", s.JSON(), text, want)
			}
		}
	}
}

func TestManyHooksShareALimitOnMemory(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	w := newWriter(tiny().Tokenizer)
	ids, before := must(w.Encode(`"`+strings.Repeat("a", 100))), heap()
	var hooks []func([]int, []float32) error
	var all sync.WaitGroup
	for range 20 {
		s := must(schema.Parse([]byte(`{"maxLength": 100}`)))
		for range 2 {
			hook, logits := s.Hook(w.vocabulary), make([]float32, w.end+1)
			hooks = append(hooks, hook)
			all.Go(func() {
				for i := range ids {
					clear(logits)
					if err := hook(ids[:i+1], logits); err != nil || i > 0 && (logits[ids[i]] == 0) != (i < 100) {
						t.Errorf("after %d letters, another has the logit %v, and the error is %v", i, logits[ids[i]], err)
					}
				}
			})
		}
	}
	all.Wait()
	if grown := heap() - before; grown > 16<<20 {
		t.Errorf("%d hooks hold %d MiB", len(hooks), grown>>20)
	}
	runtime.KeepAlive(hooks)
}
