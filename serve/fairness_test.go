package serve_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/gpt2"
	"github.com/ebbml/ebb/serve"
)

// answersEachKind fails if a small request for any kind of model has to wait for a minute.
func (f *fixture) answersEachKind() {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Minute)
	defer cancel()
	for path, body := range kinds {
		if r := f.sendContext(ctx, path, body); r.status != 200 || r.err != nil {
			f.t.Errorf("%s gave %v", path, r)
		}
	}
}

func loadTinyGPT2(t *testing.T) generate.Model {
	m := must(gpt2.Load(t.Context(), ebbtest.Scope(t), must(hub.Open(t.Context(), tinyGPT2))))
	t.Cleanup(func() { check(t, m.Close()) })
	return endless{m, func() {}}
}

func TestShortRequestsPassLongCompletionsThatFillTheBudget(t *testing.T) {
	model := loadTinyGPT2(t)
	f := start(t, serve.Config{Budget: must(generate.Memory(model, [][]int{{1}}, generate.Options{MaxTokens: 1000}))})
	f.send(inferPath("FP32"), one) // so that its needs are known
	f.loadEndless(func() { time.Sleep(20 * time.Millisecond) })
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for range 24 {
		f.later(ctx, "/v1/completions", object{"model": "endless", "prompt": []int{1}, "max_tokens": 1000, "temperature": 0})
	}
	left := func() int {
		return f.own("ebb_queued_requests{", "endless") + f.own("ebb_running_requests{", "endless")
	}
	eventually(t, "some have started, and memory holds the rest up", func() bool { return left() == 24 && f.own("ebb_budget_peak_bytes") > f.own("ebb_budget_bytes")/2 })
	f.answersEachKind()
	decode[object](t, f.send("/v1/completions", object{"model": "endless", "prompt": "Hi", "max_tokens": 2}))
	equal(t, "long completions that are left", left() >= 24, true)
	cancel()
	f.await(24, "ebb_requests_total{", `"499"`)
}

func TestRunningWorkIsBounded(t *testing.T) {
	f, gate, slots := start(t, serve.Config{}), make(chan struct{}), runtime.GOMAXPROCS(0)
	var running atomic.Int64
	f.load("slow", unary(func(_ ebb.Scope, x ebb.Tensor) ebb.Tensor {
		if values := must(ebb.ToSlice[float32](x)); values[0] == 1 {
			running.Add(1)
			<-gate
		}
		return x
	}))
	large := make([]int, 100)
	f.send(inferPath("slow"), inputs(input("x", "FP32", []int{100}, large)))
	large[0] = 1
	var replies []<-chan reply
	for range slots + 10 {
		replies = append(replies, f.later(t.Context(), inferPath("slow"), inputs(input("x", "FP32", []int{100}, large))))
	}
	f.await(10, "ebb_queued_requests{")
	eventually(t, "every slot runs", func() bool { return running.Load() == int64(slots) })
	f.answersEachKind()
	equal(t, "a smaller request for the same model", f.send(inferPath("slow"), inputs(input("x", "FP32", []int{1}, []int{0}))).status, 200)
	equal(t, "runs", running.Load(), int64(slots))
	close(gate)
	for _, r := range replies {
		equal(t, "the status", (<-r).status, 200)
	}
}

func TestAShortEmbeddingPassesLongOnes(t *testing.T) {
	f := start(t, serve.Config{Budget: 1 << 20})
	release := f.hog()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	const long = 12
	for range long {
		f.later(ctx, "/v1/embeddings", object{"model": "embed", "input": slices.Repeat([]string{strings.Repeat("tide ", 100)}, 500)})
	}
	f.await(long, "ebb_queued_requests{")
	short := f.later(ctx, "/v1/embeddings", kinds["/v1/embeddings"])
	f.await(long+1, "ebb_queued_requests{")
	release()
	equal(t, "the status", (<-short).status, 200)
	if left := f.own("ebb_queued_requests{") + f.own("ebb_running_requests{"); left < long/2 {
		t.Errorf("only %d long requests were left", left)
	}
}

func TestOneModelCannotFillTheQueueForTheOthers(t *testing.T) {
	f := start(t, serve.Config{Budget: 1 << 20, Queue: 4})
	release := f.hog()
	var flood []<-chan reply
	for i := range 4 {
		flood = append(flood, f.later(t.Context(), inferPath("FP32"), one))
		f.await(i+1, "ebb_queued_requests{")
	}
	other := f.later(t.Context(), "/v1/embeddings", kinds["/v1/embeddings"])
	wantError(t, "/v2", <-flood[3], 429, "queue is full")
	release()
	for _, r := range append(flood[:3], other) {
		equal(t, "the status", (<-r).status, 200)
	}
}

func TestALongPromptIsReadInChunks(t *testing.T) {
	model, prompt := loadTinyGPT2(t), make([]int, 900)
	for i := range prompt {
		prompt[i] = i * i % 251
	}
	for _, n := range []int{1, 3} {
		opts := generate.Options{MaxTokens: 12}
		want := must(tinyTokenizer().Decode(must(generate.Run(t.Context(), ebbtest.Scope(t), model, [][]int{prompt}, opts))[0].Tokens))
		f := start(t, serve.Config{Budget: must(generate.Memory(model, slices.Repeat([][]int{prompt}, n), opts))})
		var longest atomic.Int64
		f.load("gpt", func(context.Context, ebb.Scope) (serve.Model, error) {
			return serve.Completions(watched{model, func(in generate.Input) { longest.Store(max(longest.Load(), int64(in.IDs.Len()))) }}, tinyTokenizer()), nil
		})
		got := f.complete(object{"prompt": prompt, "max_tokens": 12, "temperature": 0, "n": n})
		equal(t, fmt.Sprint("the last of ", n, " choices"), got.Choices[n-1].Text, want)
		equal(t, "the most tokens at once", longest.Load(), int64(256))
	}
}

type watched struct {
	generate.Model
	see func(generate.Input)
}

func (w watched) Hidden(s ebb.Scope, in generate.Input) ebb.Tensor {
	w.see(in)
	return w.Model.Hidden(s, in)
}
