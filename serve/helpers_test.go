package serve_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/bert"
	"github.com/ebbml/ebb/models/gpt2"
	"github.com/ebbml/ebb/serve"
	"github.com/ebbml/ebb/tokenizer"
)

const (
	tinyBERT = "../models/bert/testdata/embedder"
	tinyGPT2 = "../models/gpt2/testdata/tiny"
)

type (
	object = map[string]any
	loader = func(context.Context, ebb.Scope) (serve.Model, error)
)

// embeddings holds what sentence-transformers gives; see reference/bert_cases.py.
var embeddings = sync.OnceValue(func() (e struct {
	Texts     []string
	Embedders []struct {
		Values    [][]float32
		Truncated []bool
	}
}) {
	return *must(&e, json.Unmarshal(must(os.ReadFile(tinyBERT+"/../expected.json")), &e))
})

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func near(got, want []float32) bool {
	return slices.EqualFunc(got, want, func(a, b float32) bool { return math.Abs(float64(a-b)) <= 1e-4 })
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func embedder(folder string) loader {
	return func(ctx context.Context, s ebb.Scope) (serve.Model, error) {
		e, err := bert.LoadEmbedder(ctx, s, must(hub.Open(ctx, folder)))
		return serve.Embeddings(e), err
	}
}

func fromFolder(folder string) loader {
	return func(ctx context.Context, s ebb.Scope) (serve.Model, error) {
		model, err := models.Load(ctx, s, must(hub.Open(ctx, folder)))
		return serve.Tasks(model), err
	}
}

var tinyTokenizer = sync.OnceValue(func() *tokenizer.Tokenizer { return must(tokenizer.Load(tinyGPT2 + "/tokenizer.json")) })

func completer(folder string) loader {
	return func(ctx context.Context, s ebb.Scope) (serve.Model, error) {
		m, err := gpt2.Load(ctx, s, must(hub.Open(ctx, folder)))
		return serve.Completions(m, tinyTokenizer()), err
	}
}

type networkFunc func(s ebb.Scope, inputs []ebb.Tensor) []ebb.Tensor

func (f networkFunc) ForwardAll(s ebb.Scope, inputs, outputs []ebb.Tensor) []ebb.Tensor {
	return append(outputs, f(s, inputs)...)
}

func tensors(inputs, outputs []ebb.Port, f networkFunc) loader {
	return func(context.Context, ebb.Scope) (serve.Model, error) { return serve.Tensors(f, inputs, outputs), nil }
}

// unary serves f with an input x and an output y, both Float32 of any shape.
func unary(f func(ebb.Scope, ebb.Tensor) ebb.Tensor) loader {
	return tensors([]ebb.Port{{Name: "x", DType: ebb.Float32}}, []ebb.Port{{Name: "y", DType: ebb.Float32}},
		func(s ebb.Scope, in []ebb.Tensor) []ebb.Tensor { return []ebb.Tensor{f(s, in[0])} })
}

// lookup takes x [n, 2] and rows [m], and gives those rows of x and its transpose.
var lookup = tensors(
	[]ebb.Port{{Name: "x", DType: ebb.Float32, Shape: []int{-1, 2}}, {Name: "rows", DType: ebb.Int64, Shape: []int{-1}}},
	[]ebb.Port{{Name: "taken", DType: ebb.Float32, Shape: []int{-1, 2}}, {Name: "transposed", DType: ebb.Float32, Shape: []int{2, -1}}},
	func(s ebb.Scope, in []ebb.Tensor) []ebb.Tensor {
		return []ebb.Tensor{s.Gather(in[0], 0, s.Unsqueeze(in[1], 1)), s.Transpose(in[0])}
	})

var datatypes = map[string]ebb.DType{
	"BOOL": ebb.Bool, "UINT8": ebb.Uint8, "INT8": ebb.Int8, "INT32": ebb.Int32, "INT64": ebb.Int64,
	"FP16": ebb.Float16, "BF16": ebb.BFloat16, "FP32": ebb.Float32, "FP64": ebb.Float64,
}

// A fixture is a server on loopback.
type fixture struct {
	*serve.Server
	t      testing.TB
	url    string
	token  string
	client *http.Client
}

// start serves embed, gpt and lookup, and for each datatype a model of its name that
// returns x as y. The test fails if the server leaves a tensor behind.
func start(t testing.TB, c serve.Config, adjust ...func(*serve.Server)) *fixture {
	t.Helper()
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	before, s := ebb.ReadStats(), ebb.NewScope()
	f := &fixture{Server: must(serve.New(s, c)), t: t, token: c.Token}
	f.SetPatience(time.Minute) // so that a busy machine does not pass for a slow client
	for _, apply := range adjust {
		apply(f.Server)
	}
	front := httptest.NewServer(f.Server)
	f.url, f.client = front.URL, &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}
	t.Cleanup(func() {
		f.client.CloseIdleConnections()
		front.Close()
		f.await(0, "ebb_live_bytes{", `use="requests"`)
		equal(t, "what requests left", f.own("ebb_held_bytes")+f.own("ebb_queued_requests{")+f.own("ebb_running_requests{")+f.own("ebb_spooled_bytes{"), 0)
		check(t, f.Shutdown(context.Background()))
		if after := ebb.ReadStats(); after.LiveTensors != before.LiveTensors || after.LiveBytes != before.LiveBytes {
			t.Errorf("leak: %+v, then %+v", before, after)
		}
		check(t, s.Close())
	})
	f.load("embed", embedder(tinyBERT))
	f.load("gpt", completer(tinyGPT2))
	f.load("lookup", lookup)
	for name, dt := range datatypes {
		f.load(name, tensors([]ebb.Port{{Name: "x", DType: dt}}, []ebb.Port{{Name: "y", DType: dt}},
			func(_ ebb.Scope, in []ebb.Tensor) []ebb.Tensor { return in }))
	}
	return f
}

func (f *fixture) load(name string, load loader) {
	f.t.Helper()
	check(f.t, f.Load(f.t.Context(), name, load))
}

// own sums the metrics whose lines have all the parts, with no use of the network.
func (f *fixture) own(parts ...string) (sum int) {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/metrics", nil)
	r.Header.Set("Authorization", "Bearer "+f.token)
	f.ServeHTTP(w, r)
	for line := range strings.Lines(w.Body.String()) {
		if line[0] != '#' && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			sum += int(must(strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)))
		}
	}
	return sum
}

func (f *fixture) await(want int, parts ...string) {
	f.t.Helper()
	eventually(f.t, fmt.Sprint(parts, " is ", want), func() bool { return f.own(parts...) == want })
}

type reply struct {
	status int
	header http.Header
	body   []byte
	err    error
}

// send posts a body, which is a string, a reader or a value for JSON, or gets if it is nil.
// Headers come as names and values.
func (f *fixture) send(path string, body any, headers ...string) reply {
	return f.sendContext(f.t.Context(), path, body, headers...)
}

func (f *fixture) sendContext(ctx context.Context, path string, body any, headers ...string) reply {
	method, reader := http.MethodPost, io.Reader(nil)
	switch body := body.(type) {
	case nil:
		method = http.MethodGet
	case string:
		reader = strings.NewReader(body)
	case io.Reader:
		reader = body
	default:
		reader = bytes.NewReader(must(json.Marshal(body)))
	}
	request := must(http.NewRequestWithContext(ctx, method, f.url+path, reader))
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	response, err := f.client.Do(request)
	if err != nil {
		return reply{err: err}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, text, err}
}

// later sends in the background.
func (f *fixture) later(ctx context.Context, path string, body any) <-chan reply {
	replies := make(chan reply, 1)
	go func() { replies <- f.sendContext(ctx, path, body) }()
	return replies
}

func (r reply) String() string { return fmt.Sprintf("%d %.300s %v", r.status, r.body, r.err) }

func decode[T any](t testing.TB, r reply) (value T) {
	t.Helper()
	if r.err != nil || r.status != http.StatusOK {
		t.Fatalf("the reply is %v", r)
	}
	check(t, json.Unmarshal(r.body, &value))
	return value
}

// wantError checks a refusal, and that it has the form of the path's protocol.
func wantError(t testing.TB, path string, r reply, status int, cause string) {
	t.Helper()
	var form struct {
		Error   any
		Kind    string `json:"error_type"`
		Message string
	}
	_ = json.Unmarshal(r.body, &form)
	message, _ := form.Error.(string)
	switch openAI, _ := form.Error.(object); {
	case path == "/v1/rerank" || path == "/v2/rerank":
		message = form.Message
	case strings.HasPrefix(path, "/v1/"):
		if message = ""; openAI["type"] != nil {
			message, _ = openAI["message"].(string)
		}
	case teiPath.MatchString(path) && form.Kind == "":
		message = ""
	}
	retry := status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable
	if r.status != status || !strings.Contains(message, cause) || len(r.body) > 2000 || strings.Contains(message, ".go:") || retry != (r.header.Get("Retry-After") != "") {
		t.Errorf("%s: got %v with %v, want %d with %q", path, r, r.header, status, cause)
	}
}

var teiPath = regexp.MustCompile(`^/(models/|embed|rerank|predict|tokenize)`)

var processors = runtime.GOMAXPROCS(0)

const jsonLength = "Inference-Header-Content-Length"

func inferPath(model string) string { return "/v2/models/" + model + "/infer" }

func input(name, datatype string, shape, data any) object {
	return object{"name": name, "datatype": datatype, "shape": shape, "data": data}
}

func inputs(list ...object) object { return object{"inputs": list} }

// binaryHead is the JSON of a request with one binary input, and binary outputs.
func binaryHead(name, datatype string, bytes int, shape ...int) string {
	in := object{"name": name, "datatype": datatype, "shape": shape, "parameters": object{"binary_data_size": bytes}}
	return string(must(json.Marshal(object{"inputs": []object{in}, "parameters": object{"binary_data_output": true}})))
}

func (f *fixture) sendBinary(model, head, data string) reply {
	return f.send(inferPath(model), head+data, jsonLength, strconv.Itoa(len(head)))
}

// through returns the fixture behind another front, which shows each request to see.
func (f *fixture) through(see func(*http.Request)) *fixture {
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		see(r)
		f.ServeHTTP(w, r)
	}))
	f.t.Cleanup(front.Close)
	other := *f
	other.url = front.URL
	return &other
}
