package gpu_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/gpu"
	"github.com/ebbml/ebb/internal/test/gputest"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/onnx"
	"github.com/ebbml/ebb/serve"
)

func serveTinyModels(t *testing.T, s ebb.Scope) (server *serve.Server, ask func(path, body string) string) {
	t.Helper()
	server, err := serve.New(s, serve.Config{Logger: slog.New(slog.DiscardHandler)})
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, server.Shutdown(context.Background())) })
	for name, path := range map[string]string{"embedder": "bert/testdata/embedder", "writer": tinyGPT2} {
		testkit.Must(t, server.Load(t.Context(), name, func(ctx context.Context, s ebb.Scope) (serve.Model, error) {
			m, err := models.Load(ctx, s, openFixture(t, path))
			return serve.Tasks(m), err
		}))
	}
	testkit.Must(t, server.Load(t.Context(), "network", func(_ context.Context, s ebb.Scope) (serve.Model, error) {
		m, err := onnx.Load(s, "../models/bert/testdata/embedder/onnx/model.onnx")
		return serve.Tensors(m, m.Inputs(), m.Outputs()), err
	}))
	return server, func(path, body string) string {
		method, w := http.MethodPost, httptest.NewRecorder()
		if body == "" {
			method = http.MethodGet
		}
		r := httptest.NewRequestWithContext(t.Context(), method, path, strings.NewReader(body))
		r.Header.Set("Content-Type", "application/json")
		if server.ServeHTTP(w, r); w.Code != http.StatusOK {
			t.Errorf("%s gave %d: %s", path, w.Code, w.Body)
		}
		return w.Body.String()
	}
}

func TestAServerAnswersAsOnTheCPU(t *testing.T) {
	varying := regexp.MustCompile(`"(id|created)":[^,]*,`)
	tokens := `{"name":%q,"datatype":"INT64","shape":[1,3],"data":%s}`
	wantLikeCPU(t, func(s ebb.Scope) any {
		_, ask := serveTinyModels(t, s)
		return varying.ReplaceAllString(fmt.Sprint(
			ask("/v1/embeddings", `{"model":"embedder","input":["the tide","the tide goes out"]}`),
			ask("/v2/models/embedder/infer", `{"inputs":[{"name":"text","datatype":"BYTES","shape":[1],"data":["the tide"]}]}`),
			ask("/v1/completions", `{"model":"writer","prompt":"the tide","temperature":0,"max_tokens":4}`),
			ask("/v2/models/network/infer", fmt.Sprintf(`{"inputs":[`+tokens+","+tokens+","+tokens+"]}",
				"input_ids", "[2,9,3]", "attention_mask", "[1,1,1]", "token_type_ids", "[0,0,0]")),
		), "")
	})
}

func TestAServerBudgetsTheMemoryOfItsDevice(t *testing.T) {
	const limit = 64 << 20
	d, s := gputest.Device(t), gputest.Scope(t)
	d.SetMemoryLimit(limit)
	defer d.SetMemoryLimit(0)
	_, err := serve.New(s, serve.Config{Budget: limit + 1})
	if err == nil || !strings.Contains(err.Error(), "64 MiB of "+d.Name()) {
		t.Errorf("a budget above the limit gave %v", err)
	}
	// The bodies that the host holds would leave less.
	server, ask := serveTinyModels(t, s)
	if server.Budget() != limit/2 {
		t.Errorf("the default budget is %d", server.Budget())
	}
	ask("/health", "")
	if metrics := ask("/metrics", ""); !regexp.MustCompile(`ebb_live_bytes{model="writer",use="weights"} [1-9]`).MatchString(metrics) {
		t.Errorf("the metrics do not count the weights:\n%s", metrics)
	}
}

func TestAServerIsNotReadyOnceItsDeviceHasGone(t *testing.T) {
	if gputest.Configure(t); !testkit.IsAlone() {
		testkit.RunAlone(t)
		return
	}
	d, err := gpu.Open()
	testkit.Must(t, err)
	server, ask := serveTinyModels(t, testkit.Scope(t, ebb.WithDevice(d)))
	ask("/v2/health/ready", "")
	testkit.Must(t, d.Close())
	w := httptest.NewRecorder()
	if server.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/v2/health/ready", nil)); w.Code == http.StatusOK {
		t.Error("it is still ready")
	}
}
