package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models/gpt2"
)

var (
	realLoad     = flag.Bool("real", false, "run the server's load tests with SmolLM2, GPT-2 and MiniLM")
	loadRequests = flag.Int("requests", 100_000, "the number of embedding requests in the server's load test")
)

const mib = 1 << 20

// loadContext bounds a load test in time.
func loadContext(t *testing.T) context.Context {
	if testing.Short() {
		t.Skip("-short: a load test")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// memory reads a size that the kernel keeps for the server.
func (p *serverProcess) memory(file, field string) (bytes float64) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.cmd.Process.Pid, file))
	if err == nil {
		_, rest, _ := strings.Cut(string(text), "\n"+field+":")
		_, err = fmt.Sscan(rest, &bytes)
	}
	if err != nil {
		p.t.Error(err)
	}
	return bytes * 1024
}

func TestServe500GenerationsUnderABudgetForFour(t *testing.T) {
	// Each of the tiny model's has a long prompt, so that all at once would take far too much.
	ctx, folder, promptTokens, newTokens, queues := loadContext(t), tinyGPT2, 900, 16, []int{500, 100}
	if *realLoad {
		folder, promptTokens, newTokens, queues = testmodel.Dir(t, "openai-community/gpt2"), 16, 4, []int{100}
	}
	repo, err := hub.Open(ctx, folder)
	noError(t, err)
	model, err := gpt2.Load(ctx, ebbtest.Scope(t), repo)
	noError(t, err)
	defer model.Close()
	prompt := slices.Repeat([]int{64}, promptTokens)
	each, err := generate.Memory(model, [][]int{prompt}, generate.Options{MaxTokens: newTokens})
	noError(t, err)
	budget := 4 * float64(each)
	if !*realLoad && 500*each < 200*mib {
		t.Fatalf("a generation needs only %d bytes, so the test would pass with no budget", each)
	}

	for _, queue := range queues {
		p := startServer(t, "--model", "gpt="+folder, "--budget", fmt.Sprint(4*each), "--queue", fmt.Sprint(queue))
		var finished, refused atomic.Int64
		var clients sync.WaitGroup
		start := time.Now()
		for i := range 500 {
			clients.Go(func() {
				request := fmt.Sprintf(`{"model": "gpt", "prompt": %s, "max_tokens": %d, "temperature": 0, "stream": %v}`,
					strings.ReplaceAll(fmt.Sprint(prompt), " ", ","), newTokens, i%2 == 0)
				switch status, header, text := p.send(ctx, "/v1/completions", request); {
				case status == 200 && strings.Contains(text, `"finish_reason":"`) && !strings.Contains(text, `"error":`):
					finished.Add(1)
				case status == 429 && header.Get("Retry-After") != "" && strings.Contains(text, "queue_full"):
					refused.Add(1)
				default:
					t.Errorf("a generation got %d %.300s", status, text)
				}
			})
		}
		clients.Wait()
		weights, peak, resident := p.metric(`ebb_live_bytes{model="gpt",use="weights"}`), p.metric("ebb_budget_peak_bytes"), p.memory("status", "VmHWM")
		t.Logf("queue %d: %d finished and %d were refused in %v; weights %.1f MiB, budget %.1f, tensors' peak %.1f, resident peak %.1f",
			queue, finished.Load(), refused.Load(), time.Since(start).Round(time.Millisecond), weights/mib, budget/mib, peak/mib, resident/mib)
		if finished.Load() < int64(queue) || peak > budget || resident > weights+budget+100*mib {
			t.Error("too few finished, or the server took too much memory")
		}
		p.awaitIdle("gpt")
	}
}

func TestServeAFloodOfLargeBodies(t *testing.T) {
	ctx, p := loadContext(t), startServer(t, "--model", "gpt="+tinyGPT2, "--budget", "1MiB")
	// One long word is the costliest text to tokenize.
	request := fmt.Sprintf(`{"model": "gpt", "prompt": [%q, %[2]q, %[2]q, %[2]q]}`, strings.Repeat("a", 250_000), strings.Repeat("a", 3*mib))
	var clients sync.WaitGroup
	for range 60 {
		clients.Go(func() {
			if status, _, text := p.send(ctx, "/v1/completions", request); status != 400 && status != 429 {
				t.Errorf("a request got %d %.300s", status, text)
			}
		})
	}
	clients.Wait()
	p.awaitIdle("gpt")
	resident := p.memory("status", "VmHWM")
	if t.Logf("resident size peaked at %.1f MiB", resident/mib); resident > 140*mib {
		t.Error("that is too much")
	}
}

func (p *serverProcess) awaitIdle(model string) {
	p.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if p.metric(`ebb_live_bytes{model="`+model+`",use="requests"}`)+p.metric(`ebb_queued_requests{model="`+model+`"}`)+p.metric("ebb_held_bytes") == 0 {
			return
		}
	}
	p.t.Error("requests that have ended still hold memory")
}

func TestServeStaysFlatOverManyEmbeddings(t *testing.T) {
	const clients, readings = 32, 200
	ctx, model := loadContext(t), tinyBERT
	if *realLoad {
		model = "sentence-transformers/all-MiniLM-L6-v2"
		testmodel.Dir(t, model)
	}
	p := startServer(t, "--model", "mini="+model, "--budget", "64MiB")
	var next atomic.Int64
	var all sync.WaitGroup
	resident, start := make([]float64, readings), time.Now()
	step := max(*loadRequests/readings, 1)
	for client := range clients {
		all.Go(func() {
			rng := rand.New(rand.NewPCG(1, uint64(client)))
			for i := int(next.Add(1) - 1); i < step*readings && !t.Failed(); i = int(next.Add(1) - 1) {
				if p.embedSomehow(ctx, rng); i%step == 0 {
					resident[i/step] = p.memory("smaps_rollup", "Rss")
				}
			}
		})
	}
	all.Wait()
	p.awaitIdle("mini")

	// Nothing forces a collection, so single readings rise and fall with Go's heap.
	var fifths []float64
	for fifth := range slices.Chunk(resident, readings/5) {
		fifths = append(fifths, slices.Sorted(slices.Values(fifth))[len(fifth)/2]/mib)
	}
	t.Logf("%d requests in %v, %v of them abandoned; median resident MiB in each fifth: %.2f", step*readings,
		time.Since(start).Round(time.Millisecond), p.metric(`ebb_requests_total{model="mini",route="embeddings",status="499"}`), fifths)
	// Pools and stacks reach their largest sizes in the second or third fifth.
	if level := max(fifths[1], fifths[2]); fifths[4] > 1.02*level {
		t.Errorf("resident size grew by %.1f%% after it had levelled off", 100*(fifths[4]/level-1))
	}
}

// embedSomehow sends one request. Of every 100, about 4 are bad and 3 are abandoned.
func (p *serverProcess) embedSomehow(ctx context.Context, rng *rand.Rand) {
	words := rng.IntN(16)
	if rng.IntN(40) == 0 {
		words = rng.IntN(300) // perhaps over the limit
	}
	text := strings.Repeat("the ", words)
	path, body, want := "/v1/embeddings", fmt.Sprintf(`{"model": "mini", "input": %q, "encoding_format": "base64"}`, text), 200
	switch kind := rng.IntN(100); {
	case kind < 3:
		conn, err := net.Dial("tcp", strings.TrimPrefix(p.url, "http://"))
		if err != nil {
			p.t.Error(err)
			return
		}
		defer conn.Close()
		fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n%s", path, len(body)+kind/2, body)
		return
	case kind < 5:
		body, want = body[:1+rng.IntN(len(body)-1)], 400
	case kind < 6:
		body, want = fmt.Sprintf(`{"model": "m%d", "input": "a"}`, rng.Int()), 404
	case kind < 7:
		path, body, want = "/v2/models/mini/infer", `{"inputs": [{"name": "text", "datatype": "BYTES", "shape": [1000000000], "data": ["a"]}]}`, 400
	case kind < 20:
		path, body = "/v2/models/mini/infer", fmt.Sprintf(`{"inputs": [{"name": "text", "datatype": "BYTES", "shape": [2], "data": [%q, "tide"]}]}`, text)
	}
	if status, _, reply := p.send(ctx, path, body); status != want {
		p.t.Errorf("%.100s got %d %.300s, want %d", body, status, reply, want)
	}
}
