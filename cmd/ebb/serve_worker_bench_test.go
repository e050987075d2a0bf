package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine/onnx"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/enginetest"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/serve"
)

type benchRequest func(model string) (path, body string)

// BenchmarkWorker sends the same requests to MiniLM's ONNX export in a worker and in the
// server's own process, in turns. of-in-process is the median ratio of their throughputs.
func BenchmarkWorker(b *testing.B) {
	_, err := onnx.Find()
	enginetest.Need(b, err)
	url := serveBothWays(b)
	rng, words := rand.New(rand.NewPCG(1, 2)), strings.Fields("the tide goes out and leaves grey seaweed along an empty shoreline")
	embed := func(texts, least, most int) benchRequest {
		input := make([]string, texts)
		for i := range input {
			for range least + rng.IntN(most-least+1) {
				input[i] += words[rng.IntN(len(words))] + " "
			}
		}
		return func(model string) (string, string) {
			return "/v1/embeddings", fmt.Sprintf(`{"model": %q, "encoding_format": "base64", "input": ["%s"]}`, model, strings.Join(input, `","`))
		}
	}
	infer := func(model string) (string, string) {
		tensor := `{"name": "%s", "datatype": "INT64", "shape": [1, 128], "data": [1` + strings.Repeat(",1", 127) + `]}`
		return "/v2/models/" + model + "-tensors/infer", fmt.Sprintf(`{"parameters": {"binary_data_output": true}, "inputs": [`+tensor+","+tensor+","+tensor+`]}`,
			"input_ids", "attention_mask", "token_type_ids")
	}
	for _, c := range []struct {
		name          string
		clients, each int
		request       func() benchRequest
	}{
		{"1 client, 5 words", 1, 40, func() benchRequest { return embed(1, 5, 5) }},
		{"32 clients, 1 text", 32, 1, func() benchRequest { return embed(1, 5, 60) }},
		{"2 clients, 16 texts", 2, 1, func() benchRequest { return embed(16, 5, 60) }},
		{"4 clients, tensors", 4, 2, func() benchRequest { return infer }},
	} {
		b.Run(c.name, func(b *testing.B) {
			var requests []benchRequest
			for range c.clients {
				requests = append(requests, c.request())
			}
			timeOf := func(model string) float64 {
				start := time.Now()
				var clients sync.WaitGroup
				for _, request := range requests {
					path, body := request(model)
					clients.Go(func() { postTimes(b, url+path, body, c.each) })
				}
				clients.Wait()
				return time.Since(start).Seconds()
			}
			var ratios []float64
			for b.Loop() {
				inside, apart := timeOf("inside"), timeOf("apart")+timeOf("apart")
				ratios = append(ratios, (inside+timeOf("inside"))/apart)
			}
			slices.Sort(ratios)
			b.ReportMetric(ratios[len(ratios)/2], "of-in-process")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func postTimes(b *testing.B, url, body string, times int) {
	for range times {
		response, err := http.Post(url, "application/json", strings.NewReader(body))
		if err != nil {
			b.Error(err)
			return
		}
		_, err = io.Copy(io.Discard, response.Body)
		if response.Body.Close(); err != nil || response.StatusCode != http.StatusOK {
			b.Errorf("%s gave %s: %v", url, response.Status, err)
		}
	}
}

// serveBothWays serves MiniLM as inside and apart, and its bare network under those names with -tensors.
func serveBothWays(b *testing.B) (url string) {
	const miniLM = "Xenova/all-MiniLM-L6-v2"
	file, s, log := testmodel.File(b, miniLM, "onnx/model.onnx"), ebb.NewScope(), slog.New(slog.DiscardHandler)
	b.Cleanup(func() { _ = s.Close() })
	server, err := serve.New(s, serve.Config{Logger: log})
	testkit.Must(b, err)
	repo, err := hub.Open(b.Context(), miniLM)
	testkit.Must(b, err)
	for name, flags := range map[string]*runtimeFlags{"inside": {engine: "onnx"}, "apart": {engine: "onnx", workerLog: log}} {
		testkit.Must(b, server.Load(b.Context(), name, func(ctx context.Context, s ebb.Scope) (serve.Model, error) {
			embedder, err := models.LoadEmbedder(ctx, s, repo, flags.optionsFor(ctx, repo)...)
			return serve.Tasks(embedder), err
		}))
		testkit.Must(b, server.Load(b.Context(), name+"-tensors", func(ctx context.Context, s ebb.Scope) (serve.Model, error) {
			if flags.workerLog == nil {
				m, err := onnx.Load(s, file)
				return serve.Tensors(m, m.Inputs(), m.Outputs()), err
			}
			m, err := flags.loadInWorker(ctx, s, file, "")
			if err != nil {
				return nil, err
			}
			return serve.Tensors(m, m.Inputs(), m.Outputs()), nil
		}))
	}
	front := httptest.NewServer(server)
	b.Cleanup(front.Close)
	return front.URL
}
