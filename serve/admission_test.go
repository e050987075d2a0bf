package serve_test

import (
	"context"
	"encoding/binary"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/gpt2"
	"github.com/ebbml/ebb/serve"
)

var one = inputs(input("x", "FP32", []int{1}, []int{1}))

// hog takes all of a budget of up to 1 MiB, until release is called.
func (f *fixture) hog() (release func() reply) {
	gate := make(chan struct{})
	f.load("hog", unary(func(_ ebb.Scope, x ebb.Tensor) ebb.Tensor {
		<-gate
		return x
	}))
	return f.holdUntil(gate, inferPath("hog"), one)
}

// hogWith is hog for a larger budget.
func (f *fixture) hogWith(budget int) (release func() reply) {
	gate, text := make(chan struct{}), strings.Repeat("a", 1000)
	model := &toy{claims: int64(budget), see: func(_ context.Context, batch []string) {
		if batch[0] == text {
			<-gate
		}
	}}
	f.load("hog", model.load)
	return f.holdUntil(gate, "/models/hog/embed", object{"inputs": text})
}

func (f *fixture) holdUntil(gate chan struct{}, path string, body object) (release func() reply) {
	done := f.later(context.Background(), path, body)
	release = sync.OnceValue(func() reply {
		close(gate)
		return <-done
	})
	f.t.Cleanup(func() { release() })
	f.await(1, "ebb_running_requests{", `"hog"`)
	return release
}

// kinds has a small request for each kind of model.
var kinds = map[string]object{
	"/v1/completions": {"model": "gpt", "prompt": "Hi", "stream": true, "temperature": 0},
	"/v1/embeddings":  {"model": "embed", "input": "tide"},
	inferPath("FP32"): one,
}

func TestRequestsWaitAndAFullQueueRefuses(t *testing.T) {
	f := start(t, serve.Config{Budget: 1 << 20, Queue: 3})
	release := f.hog()
	waitAll := func(ctx context.Context) (replies []<-chan reply) {
		for path, body := range kinds {
			replies = append(replies, f.later(ctx, path, body))
		}
		f.await(3, "ebb_queued_requests{")
		return replies
	}
	ctx, disconnect := context.WithCancel(t.Context())
	waitAll(ctx)
	disconnect()
	f.await(3, "ebb_requests_total{", `"499"`)
	equal(t, "the queue after its clients left", f.own("ebb_queued_requests{"), 0)

	replies := waitAll(t.Context())
	for path, body := range kinds {
		wantError(t, path, f.send(path, body), 429, "queue is full")
	}
	equal(t, "tensors of requests that wait", f.own("ebb_budget_peak_bytes"), 64)
	equal(t, "readiness under overload", f.send("/v2/health/ready", nil).status, 200)
	release()
	for _, r := range replies {
		equal(t, "the status after waiting", (<-r).status, 200)
	}
}

func TestWhatCanNeverFitIsRefusedAtOnce(t *testing.T) {
	f := start(t, serve.Config{Budget: 32 << 10})
	release := f.hog()
	for path, body := range map[string]object{
		"/v1/completions": {"model": "gpt", "max_tokens": 1000},
		"/v1/embeddings":  {"model": "embed", "input": []string{"tide", strings.Repeat("tide ", 200)}},
		inferPath("FP32"): inputs(input("x", "FP32", []int{9000}, make([]int, 9000))),
	} {
		wantError(t, path, f.send(path, body), 413, "whole budget is 32 KiB")
	}
	release()
	// These fit only in parts.
	equal(t, "vectors", len(decode[embeddingList[[]float32]](t, f.send("/v1/embeddings", object{"model": "embed", "input": slices.Repeat([]string{"the tide"}, 100)})).Data), 100)
	equal(t, "choices", len(f.complete(object{"n": 9, "max_tokens": 4, "seed": 1}).Choices), 9)
}

func TestConcurrentEmbeddingsShareBatches(t *testing.T) {
	f, want := start(t, serve.Config{Budget: 1 << 20}), embeddings().Embedders[0].Values[0]
	request := object{"model": "embed", "input": embeddings().Texts[0]}
	decode[object](t, f.send("/v1/embeddings", request))
	alone, release := f.own("ebb_peak_bytes{", `"embed"`, `"requests"`), f.hog()
	var replies []<-chan reply
	for range 12 {
		replies = append(replies, f.later(t.Context(), "/v1/embeddings", request))
	}
	f.await(12, "ebb_queued_requests{")
	release()
	for _, r := range replies {
		equal(t, "the vector", near(decode[embeddingList[[]float32]](t, <-r).Data[0].Embedding, want), true)
	}
	// The first to run takes the others along.
	if together := f.own("ebb_peak_bytes{", `"embed"`, `"requests"`); together < 3*alone {
		t.Errorf("one text took %d bytes, and the largest batch %d", alone, together)
	}
}

// An endless model never ends its text, and calls step for each token.
type endless struct {
	generate.Model
	step func()
}

func (e endless) Spec() generate.Spec {
	spec := e.Model.Spec()
	spec.EndTokens = nil
	return spec
}

func (e endless) Head(s ebb.Scope, hidden ebb.Tensor) ebb.Tensor {
	e.step()
	return e.Model.Head(s, hidden)
}

func (f *fixture) loadEndless(step func()) {
	f.load("endless", func(ctx context.Context, s ebb.Scope) (serve.Model, error) {
		m, err := gpt2.Load(ctx, s, must(hub.Open(ctx, tinyGPT2)))
		return serve.Completions(endless{m, step}, tinyTokenizer()), err
	})
}

func TestGenerationsOfEverySizeReachTheirLimit(t *testing.T) {
	f := start(t, serve.Config{})
	f.loadEndless(func() {})
	sizes := [][3]int{{1, 1, 1}, {2, 40, 11}, {130, 130, 3}, {1, 1023, 1}, {1000, 24, 1}} // prompt, new tokens, choices
	if testing.Short() {
		sizes = sizes[:2]
	}
	for _, size := range sizes {
		for _, sampling := range [][2]float64{{0, 1}, {1, 1}, {1, 0.5}} {
			got := decode[completion](t, f.send("/v1/completions", object{
				"model": "endless", "prompt": strings.Repeat("a", size[0]), "max_tokens": size[1], "n": size[2], "temperature": sampling[0], "top_p": sampling[1],
			}))
			equal(t, "tokens", got.Usage.Completion, size[1]*size[2])
		}
	}
}

func TestADisconnectionStopsItsGeneration(t *testing.T) {
	for _, stream := range []bool{false, true} {
		var steps atomic.Int64
		ctx, disconnect := context.WithCancel(t.Context())
		gone := make(chan struct{})
		f := start(t, serve.Config{})
		f.loadEndless(func() {
			if steps.Add(1) == 10 {
				disconnect()
				<-gone
			}
		})
		// A second front lets the test know when the server has noticed.
		front := f.through(func(r *http.Request) { context.AfterFunc(r.Context(), func() { close(gone) }) })
		front.sendContext(ctx, "/v1/completions", object{"model": "endless", "prompt": "Hi", "max_tokens": 1000, "stream": stream})
		f.await(1, "ebb_requests_total{", `"499"`)
		equal(t, "steps", steps.Load(), 10)
		f.await(0, "ebb_live_bytes{", `use="requests"`)
	}
}

func TestANetworksNeedsAreLearned(t *testing.T) {
	const budget = 16 << 20
	var runs atomic.Int64
	f := start(t, serve.Config{Budget: budget})
	// The model takes as many bytes as its first value says, and gives its input back.
	spread := unary(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
		runs.Add(1)
		return s.Mul(x, s.Max(s.Ones(ebb.Float32, int(must(ebb.Item[float32](s.Select(x, 0, 0))))/4)))
	})
	send := func(bytes float32) (reply, string) {
		data := string(must(binary.Append(nil, binary.LittleEndian, bytes))) + strings.Repeat("tide", 50_000)
		return f.sendBinary("spread", binaryHead("x", "FP32", len(data), len(data)/4), data), data
	}
	succeed := func(bytes float32) {
		if r, data := send(bytes); r.status != 200 || !strings.HasSuffix(string(r.body), data) {
			t.Errorf("the reply is %v", r)
		}
	}
	f.load("spread", spread)
	succeed(5 << 20)
	equal(t, "runs past the first guess", runs.Swap(0), 2)
	succeed(5 << 20)
	equal(t, "runs of the same again", runs.Swap(0), 1)
	r, _ := send(17 << 20)
	wantError(t, "/v2", r, 413, "whole budget")

	f.load("spread", spread) // which knows nothing again
	var all sync.WaitGroup
	for i := range 40 {
		all.Go(func() { succeed(float32(1+i%15) * (1 << 20)) })
	}
	all.Wait()
	if peak := f.own("ebb_budget_peak_bytes"); peak > budget {
		t.Errorf("the peak is %d", peak)
	}
}

// HTTP/2 ends a body whose deadline passes, even while nothing reads it.
func TestWaitingInTheQueueIsNotSendingSlowly(t *testing.T) {
	const patience = time.Second
	f := start(t, serve.Config{Budget: 1 << 20}, func(s *serve.Server) { s.SetPatience(patience) })
	release := f.hog()
	front := httptest.NewUnstartedServer(f.Server)
	front.EnableHTTP2 = true
	front.Config.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}
	front.StartTLS()
	defer front.Close()
	client := *f
	client.url, client.client = front.URL, front.Client()

	data, replies := strings.Repeat("tide", 64<<10), make(chan reply, 1)
	go func() { replies <- client.sendBinary("FP32", binaryHead("x", "FP32", len(data), len(data)/4), data) }()
	f.await(1, "ebb_queued_requests{")
	time.Sleep(patience + patience/4)
	release()
	if r := <-replies; r.status != 200 || !strings.HasSuffix(string(r.body), data) {
		t.Errorf("the reply is %v", r)
	}
}
