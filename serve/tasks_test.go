package serve_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/serve"
)

// An embedFunc is a model with no tensors.
type embedFunc struct {
	embed  func(texts []string) ([]task.Embedding, error)
	closed *atomic.Int64
}

func (e embedFunc) Embed(_ context.Context, texts []string, _ task.EmbedOptions) ([]task.Embedding, error) {
	return e.embed(texts)
}

func (e embedFunc) Close() error {
	if e.closed != nil {
		e.closed.Add(1)
	}
	return nil
}

func (e embedFunc) load(context.Context, ebb.Scope) (serve.Model, error) { return serve.Tasks(e), nil }

func lengthVectors(texts []string) (results []task.Embedding, _ error) {
	for _, text := range texts {
		results = append(results, lengthVector(0, float32(len(text))))
	}
	return results, nil
}

func (f *fixture) wantBody(path string, body any, want string) {
	f.t.Helper()
	if r := f.send(path, body); r.status != 200 || !strings.Contains(string(r.body), want) {
		f.t.Errorf("%s: got %v, want %s", path, r, want)
	}
}

func TestAModelWithOnlyEmbedAndClose(t *testing.T) {
	f, closed := start(t, serve.Config{}), new(atomic.Int64)
	own := embedFunc{lengthVectors, closed}
	f.load("own", own.load)
	f.wantBody("/v1/embeddings", object{"model": "own", "input": []string{"a", "abc"}}, `"index":1,"embedding":[3,4]`)
	f.wantBody("/models/own/embed", object{"inputs": "abc"}, `[[0.6,0.8]]`)
	f.wantBody("/models/own", object{"inputs": "abc", "normalize": false}, `[[3,4]]`)
	f.wantBody(inferPath("own"), inputs(input("text", "BYTES", []int{1}, []string{"abc"})), `"shape":[1,2],"data":[3,4]`)
	for cause, body := range map[string]object{
		"only vectors of 2": {"model": "own", "input": "a", "dimensions": 1},
		"takes only texts":  {"model": "own", "input": []int{1}},
	} {
		wantError(t, "/v1/embeddings", f.send("/v1/embeddings", body), 400, cause)
	}
	wantError(t, "/tokenize", f.send("/models/own/tokenize", object{"inputs": "a"}), 400, "is not for tokenizing")

	f.load("own", own.load)
	eventually(t, "the replaced model is closed", func() bool { return closed.Load() == 1 })
	broken := embedFunc{func([]string) ([]task.Embedding, error) { return nil, errors.New("it is broken") }, closed}
	equal(t, "a failed trial", fmt.Sprint(f.Load(t.Context(), "own", broken.load)), "model own: a trial of embedding text: it is broken")
	equal(t, "closes after that", closed.Load(), 2)
	f.load("kept", func(context.Context, ebb.Scope) (serve.Model, error) { return serve.Embeddings(own), nil })
	check(t, f.Shutdown(t.Context()))
	equal(t, "closes after a shutdown, which leave out a model given to Embeddings", closed.Load(), 3)
}

func TestAModelsWrongResultsFailTheirRequest(t *testing.T) {
	f := start(t, serve.Config{})
	f.load("own", embedFunc{embed: func(texts []string) ([]task.Embedding, error) {
		switch texts[0] {
		case "0 results":
			return nil, nil
		case "NaN":
			return []task.Embedding{lengthVector(0, float32(math.NaN()))}, nil
		case "one length":
			return []task.Embedding{{Vector: []float32{1}}}, nil
		case "panicked":
			panic(texts)
		}
		return lengthVectors(texts)
	}}.load)
	for _, cause := range []string{"0 results", "NaN", "one length", "panicked"} {
		wantError(t, "/v1/embeddings", f.send("/v1/embeddings", object{"model": "own", "input": cause}), 500, cause)
	}
}

func TestAModelWithoutPredictorsWaitsInTheQueue(t *testing.T) {
	f, gate := start(t, serve.Config{}), make(chan struct{})
	f.load("own", embedFunc{embed: func(texts []string) ([]task.Embedding, error) {
		if len(texts) == 300 { // it gets a request whole
			<-gate
		}
		return lengthVectors(texts)
	}}.load)
	var replies []<-chan reply
	for range processors + 3 {
		replies = append(replies, f.later(t.Context(), "/models/own/embed", object{"inputs": make([]string, 300)}))
	}
	f.await(3, "ebb_queued_requests{")
	f.wantBody("/models/own/embed", object{"inputs": "abc"}, "0.6")
	close(gate)
	for _, r := range replies {
		equal(t, "the status", (<-r).status, 200)
	}
}

func TestEveryTaskWaitsForMemoryAndLeavesTheQueue(t *testing.T) {
	requests := toyRequests(2, "tide")
	f, model := start(t, serve.Config{Budget: 32 << 20, Queue: len(requests)}), new(toy)
	f.load("toy", model.load)
	release := f.hogWith(32 << 20)
	waitAll := func(ctx context.Context) (replies []<-chan reply) {
		for path, body := range requests {
			replies = append(replies, f.later(ctx, path, body))
		}
		f.await(len(requests), "ebb_queued_requests{")
		return replies
	}
	ctx, disconnect := context.WithCancel(t.Context())
	waitAll(ctx)
	disconnect()
	f.await(len(requests), "ebb_requests_total{", `"toy"`, `"499"`)

	replies := waitAll(t.Context())
	for path, body := range requests {
		wantError(t, path, f.send(path, body), 429, "queue is full")
	}
	equal(t, "images that were decoded, which are those of the trials", model.images.Load(), 2)
	equal(t, "tensors of requests that wait", f.own("ebb_peak_bytes{", `"toy"`, `"requests"`), 0)
	release()
	for _, r := range replies {
		equal(t, "the status after waiting", (<-r).status, 200)
	}
	equal(t, "their tensors were under the budget", f.own("ebb_peak_bytes{", `"toy"`, `"requests"`) > 0, true)
}

func TestEveryTaskKeepsToTheBudget(t *testing.T) {
	for _, unsized := range []bool{false, true} {
		const budget = 32 << 20
		f := start(t, serve.Config{Budget: budget})
		f.load("toy", (&toy{bytesPerLetter: 256 << 10, unsized: unsized}).load)
		var all sync.WaitGroup
		for path, body := range toyRequests(6, strings.Repeat("a", 40)) { // 10 MiB for each input
			all.Go(func() {
				if r := f.send(path, body); r.status != 200 {
					t.Errorf("%s: %v", path, r)
				}
			})
		}
		all.Wait()
		for path, body := range toyRequests(1, strings.Repeat("a", 200)) {
			wantError(t, path, f.send(path, body), 413, "whole budget is 32 MiB")
		}
		equal(t, "the peak is within the budget", f.own("ebb_budget_peak_bytes") <= budget, true)
	}
}

func TestAShortRequestPassesLongOnesOfEveryTask(t *testing.T) {
	f := start(t, serve.Config{})
	f.load("toy", (&toy{see: func(ctx context.Context, batch []string) {
		if len(batch[0]) == 300 {
			select {
			case <-time.After(20 * time.Millisecond):
			case <-ctx.Done():
			}
		}
	}}).load)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	long := toyRequests(2000, strings.Repeat("a", 300)) // 40 s each
	for path, body := range long {
		f.later(ctx, path, body)
	}
	left := func() int { return f.own("ebb_queued_requests{", "toy") + f.own("ebb_running_requests{", "toy") }
	eventually(t, "all have come", func() bool { return left() == len(long) })
	for path, body := range toyRequests(1, "tide") {
		equal(t, path, f.send(path, body).status, 200)
	}
	eventually(t, "only the long ones are left", func() bool { return left() == len(long) })
	cancel()
	f.await(len(long), "ebb_requests_total{", `"499"`)
}

func TestABadInputFailsOnlyItsOwnRequestOfASharedBatch(t *testing.T) {
	f, largest := start(t, serve.Config{Budget: 1 << 20}), new(atomic.Int64)
	f.load("toy", (&toy{see: func(_ context.Context, batch []string) { largest.Store(max(largest.Load(), int64(len(batch)))) }}).load)
	release := f.hog()
	const path = "/models/toy/rerank"
	send := func(texts ...string) <-chan reply {
		return f.later(t.Context(), path, object{"query": "q", "texts": texts, "raw_scores": true})
	}
	good, bad, broken, other := send("a", "abc"), send("ab", "bad"), send("panic"), f.later(t.Context(), "/models/toy/predict", object{"inputs": "ab"})
	f.await(4, "ebb_queued_requests{")
	release()
	equal(t, "the good request", string((<-good).body), `[{"index":1,"score":3},{"index":0,"score":1}]`)
	equal(t, "that of another task", (<-other).status, 200)
	wantError(t, path, <-bad, 400, "input 1: a bad text")
	wantError(t, path, <-broken, 500, "a toy broke")
	equal(t, "the largest batch", largest.Load(), 6)
}

// A request that has paused keeps the model's lock, so those that wait for that must keep no processor.
func TestAModelWithALockDoesNotDeadlock(t *testing.T) {
	f := start(t, serve.Config{})
	var lock sync.Mutex
	f.load("toy", (&toy{around: func(predict func()) {
		lock.Lock()
		defer lock.Unlock()
		predict()
	}}).load)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var replies []<-chan reply
	for range 5 * processors {
		replies = append(replies, f.later(ctx, "/v1/embeddings", object{"model": "toy", "input": slices.Repeat([]string{strings.Repeat("a", 200)}, 400)}))
	}
	for _, r := range replies {
		equal(t, "the status", (<-r).status, 200)
	}
}

func TestAModelMayPredictFromSeveralGoroutines(t *testing.T) {
	f, model := start(t, serve.Config{}), new(toy)
	f.load("toy", model.load)
	f.load("spread", func(context.Context, ebb.Scope) (serve.Model, error) { return serve.Tasks(spread{model}), nil })
	f.wantBody("/models/spread/embed", object{"inputs": []string{"a", "abc", "ab"}, "normalize": false}, "[[1,4],[3,4],[2,4]]")
}

type spread struct{ toy *toy }

func (s spread) Embed(ctx context.Context, texts []string, _ task.EmbedOptions) ([]task.Embedding, error) {
	results, errs := make([]task.Embedding, len(texts)), make([]error, len(texts))
	var all sync.WaitGroup
	for i, text := range texts {
		all.Go(func() {
			length, err := s.toy.predictor.Predict(ctx, text)
			results[i], errs[i] = lengthVector(i, length), err
		})
	}
	all.Wait()
	return results, errors.Join(errs...)
}

func (spread) Close() error { return nil }

func TestALargeRequestKeepsItsOrderAcrossParts(t *testing.T) {
	f, texts := start(t, serve.Config{}), make([]string, 1000)
	f.load("toy", new(toy).load)
	for i := range texts {
		texts[i] = strings.Repeat("a", i*i%1009)
	}
	for i, vector := range decode[[][]int](t, f.send("/models/toy/embed", object{"inputs": texts, "normalize": false})) {
		equal(t, "a vector", vector[0], len(texts[i]))
	}
	type rank struct{ Index, Score int }
	ranks := decode[[]rank](t, f.send("/models/toy/rerank", object{"query": "", "texts": texts, "raw_scores": true}))
	equal(t, "sorted", len(ranks) == len(texts) && slices.IsSortedFunc(ranks, func(a, b rank) int { return b.Score - a.Score }), true)
	for _, r := range ranks {
		equal(t, "a score", r.Score, len(texts[r.Index]))
	}
	texts[777] = "bad"
	wantError(t, "/embed", f.send("/models/toy/embed", object{"inputs": texts}), 400, "input 777: a bad text")
}

func TestAHugeImageIsRefusedBeforeItIsDecoded(t *testing.T) {
	f, model := start(t, serve.Config{Budget: 16 << 20}), new(toy)
	f.load("toy", model.load)
	path, file := pipeline("toy", "image-classification"), blackPNG(5000, 5000)
	wantError(t, path, f.send(path, string(file[:len(file)/2])), 413, "whole budget is 16 MiB") // to decode it would give 400
	equal(t, "images that were decoded, which are those of the trials", model.images.Load(), 2)
}

func TestEveryTaskNeedsTheToken(t *testing.T) {
	f := start(t, serve.Config{Token: "sesame"})
	f.load("toy", new(toy).load)
	requests := toyRequests(1, "tide")
	requests["/models/embed/tokenize"] = object{"inputs": "tide"}
	for path, body := range requests {
		wantError(t, path, f.send(path, body), 401, "token")
		equal(t, path, f.send(path, body, "Authorization", "Bearer sesame").status, 200)
	}
	equal(t, "health", f.send("/health", nil).status, 200)
	equal(t, "a model's health", f.send("/models/toy/health", nil).status, 401)
}
