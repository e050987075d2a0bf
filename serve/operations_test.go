package serve_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"math"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/models/gpt2"
	"github.com/ebbml/ebb/safetensors"
	"github.com/ebbml/ebb/serve"
)

func TestToken(t *testing.T) {
	f := start(t, serve.Config{Token: "sesame", Profile: true})
	for _, path := range []string{"/v1/models", "/v2", "/v2/models/embed/ready", "/metrics", "/debug/ebb/tree"} {
		for _, wrong := range []string{"", "Bearer", "Bearer sesam", "Bearer sesame2", "Basic sesame", "sesame"} {
			r := f.send(path, nil, "Authorization", wrong)
			wantError(t, path, r, 401, "token")
			equal(t, "the challenge", r.header.Get("WWW-Authenticate"), "Bearer")
		}
		equal(t, path, f.send(path, nil, "Authorization", "bearer sesame").status, 200)
	}
	for path, body := range kinds {
		wantError(t, path, f.send(path, body), 401, "token")
	}
	equal(t, "the probes", f.send("/v2/health/live", nil).status+f.send("/v2/health/ready", nil).status, 400)
	p := must(profile.ParseData(f.send("/debug/ebb/profile", nil, "Authorization", "Bearer sesame").body))
	equal(t, "the profile has samples", len(p.Sample) > 0, true)
}

func TestMetricsAndLogs(t *testing.T) {
	var log bytes.Buffer
	f := start(t, serve.Config{Budget: 1 << 20, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	f.send("/v1/embeddings", object{"model": "embed", "input": "a secret"})
	f.send("/v1/embeddings", object{"model": "embed"})
	f.send("/v1/embeddings", object{"model": "made\nup"})
	f.await(3, "ebb_request_duration_seconds_count{", `route="embeddings"`)
	for line, want := range map[string]int{
		`ebb_requests_total{model="embed",route="embeddings",status="200"}`: 1,
		`ebb_requests_total{model="embed",route="embeddings",status="400"}`: 1,
		`ebb_requests_total{model="",route="embeddings",status="404"}`:      1,
		`ebb_model_loads_total{model="gpt",result="ok"}`:                    1,
		`ebb_peak_bytes{model="gpt",use="requests"}`:                        0,
		`ebb_budget_bytes `: 1 << 20,
		`ebb_queue_limit `:  1024,
	} {
		equal(t, line, f.own(line), want)
	}
	for _, line := range []string{`ebb_live_bytes{model="gpt",use="weights"}`, `ebb_peak_bytes{model="embed",use="requests"}`, "go_goroutines"} {
		equal(t, line+" is above 0", f.own(line) > 0, true)
	}
	equal(t, "pooled bytes are shown", bytes.Contains(f.send("/metrics", nil).body, []byte("\nebb_pooled_bytes ")), true)
	if text := log.String(); strings.Count(text, "\n") != 3 || !strings.Contains(text, "route=embeddings model=embed status=200") || strings.Contains(text, "secret") {
		t.Errorf("the log is:\n%s", text)
	}
}

func TestShutdownDrains(t *testing.T) {
	f := start(t, serve.Config{Budget: 1 << 20})
	release := f.hog()
	var replies []<-chan reply
	for path, body := range kinds {
		replies = append(replies, f.later(t.Context(), path, body))
	}
	f.await(3, "ebb_queued_requests{")
	stopped := make(chan error)
	go func() { stopped <- f.Shutdown(t.Context()) }()
	eventually(t, "the server is not ready", func() bool { return f.send("/v2/health/ready", nil).status == 503 })
	equal(t, "liveness", f.send("/v2/health/live", nil).status, 200)
	for path, body := range kinds {
		wantError(t, path, f.send(path, body), 503, "shutting down")
	}
	equal(t, "the running request", release().status, 200)
	for _, r := range replies {
		equal(t, "a waiting request", (<-r).status, 200)
	}
	check(t, <-stopped)
	if err := f.Load(t.Context(), "late", lookup); err == nil {
		t.Error("a model was loaded after the shutdown")
	}
}

func TestShutdownCancelsWhatItCannotWaitFor(t *testing.T) {
	f := start(t, serve.Config{})
	f.loadEndless(func() { time.Sleep(50 * time.Millisecond) })
	plain := f.later(t.Context(), "/v1/completions", object{"model": "endless", "prompt": "Hi", "max_tokens": 1000})
	stream := f.later(t.Context(), "/v1/completions", object{"model": "endless", "prompt": "Hi", "max_tokens": 1000, "stream": true})
	f.await(2, "ebb_running_requests{")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	equal(t, "the error", f.Shutdown(ctx), context.DeadlineExceeded)
	wantError(t, "/v1/", <-plain, 503, "shutting down")
	if r := <-stream; !bytes.HasSuffix(r.body, []byte(`shutting down","param":null,"type":"server_error"}}`+"\n\n")) {
		t.Errorf("the stream is %s", r.body)
	}
}

func TestAnIdleServerNeedsNoTimeToShutDown(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	check(t, must(serve.New(ebbtest.Scope(t), serve.Config{})).Shutdown(ctx))
}

func TestReloadingFailsNoRequest(t *testing.T) {
	f := start(t, serve.Config{})
	before := f.own("ebb_live_bytes{", `"gpt"`)
	var served atomic.Int64
	var clients sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	for path, body := range kinds {
		clients.Go(func() {
			for ; ctx.Err() == nil; served.Add(1) {
				if r := f.send(path, body); r.status != 200 || bytes.Contains(r.body, []byte(`"error"`)) {
					t.Errorf("%s gave %v", path, r)
				}
			}
		})
	}
	for i := range 30 {
		f.load("embed", embedder(tinyBERT))
		f.load("gpt", completer(tinyGPT2))
		f.load("FP32", unary(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Scale(x, float64(i)) }))
		goal := served.Load() + 3
		eventually(t, "more are served", func() bool { return served.Load() >= goal })
	}
	stop()
	clients.Wait()
	equal(t, "the last model's result", decode[inference](t, f.send(inferPath("FP32"), one)).String(), "y FP32 [1] [29];")
	f.await(before, "ebb_live_bytes{", `"gpt"`)
}

func TestABrokenModelLeavesTheOldOne(t *testing.T) {
	f := start(t, serve.Config{})
	for _, c := range []struct {
		name, folder, path string
		load               func(string) loader
	}{{"embed", tinyBERT, "/v1/embeddings", embedder}, {"gpt", tinyGPT2, "/v1/completions", completer}} {
		folder := t.TempDir()
		file := filepath.Join(folder, "model.safetensors")
		check(t, os.CopyFS(folder, os.DirFS(c.folder)))
		f.load(c.name, c.load(folder))
		ask := func() string {
			request := object{"model": c.name, "input": "tide"}
			if c.name == "gpt" {
				request = object{"model": c.name, "temperature": 0}
			}
			got := decode[object](t, f.send(c.path, request))
			delete(got, "id")
			delete(got, "created")
			return string(must(json.Marshal(got)))
		}
		want := ask()
		live := f.own("ebb_live_bytes{", c.name, "weights")

		s := ebbtest.Scope(t)
		weights := must(safetensors.Read(s, file))
		for _, w := range weights {
			s.Fill(w, math.NaN())
		}
		// The file that was loaded is cut short in place, as cp does first.
		for _, damage := range []struct {
			do    func() error
			cause string
		}{{func() error { return os.Truncate(file, 100) }, "model.safetensors"}, {func() error { return safetensors.Save(file, weights) }, "NaN"}} {
			check(t, damage.do())
			if err := f.Load(t.Context(), c.name, c.load(folder)); err == nil || !strings.Contains(err.Error(), damage.cause) {
				t.Errorf("got the error %v, want one with %q", err, damage.cause)
			}
			equal(t, "the result", ask(), want)
		}
		f.await(live, "ebb_live_bytes{", c.name)
		equal(t, "failed loads", f.own("ebb_model_loads_total{", c.name, "failed"), 2)
	}
}

func TestMisuse(t *testing.T) {
	s, ctx := ebbtest.Scope(t), t.Context()
	server := must(serve.New(s, serve.Config{}))
	load := func(name string, m serve.Model) error {
		return server.Load(ctx, name, func(_ context.Context, s ebb.Scope) (serve.Model, error) {
			s.Zeros(ebb.Float32, 1)
			return m, nil
		})
	}
	create := func(s ebb.Scope, c serve.Config) error {
		_, err := serve.New(s, c)
		return err
	}
	var none context.Context
	identity, y := networkFunc(nil), ebb.Port{Name: "y", DType: ebb.Float32}
	for cause, err := range map[string]error{
		"budget of -1":        create(s, serve.Config{Budget: -1}),
		"may use only":        create(s, serve.Config{Budget: 1 << 60}),
		"queue of -1":         create(s, serve.Config{Queue: -1}),
		"zero Scope":          create(ebb.Scope{}, serve.Config{}),
		"never made":          errors.Join(new(serve.Server).Load(ctx, "a", lookup), new(serve.Server).Shutdown(ctx)),
		"model name":          server.Load(ctx, "a/b", lookup),
		"server was never":    errors.Join((*serve.Server)(nil).Load(ctx, "a", lookup), (*serve.Server)(nil).Shutdown(ctx)),
		"context is nil":      errors.Join(server.Load(none, "a", lookup), server.Shutdown(none)),
		"need a model":        load("a", serve.Completions((*gpt2.Model)(nil), tinyTokenizer())),
		"there is no network": load("a", serve.Tensors((*networkFunc)(nil), nil, []ebb.Port{y})),
		"is nil":              server.Load(ctx, "a", nil),
		"returned nil":        load("a", nil),
		"never loaded":        load("a", serve.Embeddings(nil)),
		"a tokenizer":         load("a", serve.Completions(nil, nil)),
		"no network":          load("a", serve.Tensors(nil, nil, []ebb.Port{y})),
		"name of its own":     load("a", serve.Tensors(identity, nil, []ebb.Port{y, y})),
	} {
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got the error %v, want one with %q", err, cause)
		}
	}
	equal(t, "tensors after failed loads", s.Stats().LiveTensors, 0)
	w := httptest.NewRecorder()
	server.ServeHTTP(w, httptest.NewRequest("GET", "/v2/health/ready", nil))
	equal(t, "readiness with no model", w.Code, 503)
	check(t, errors.Join(server.Shutdown(ctx), server.Shutdown(ctx)))
}
