package serve_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/serve"
)

type inference struct {
	ID      string
	Outputs []struct {
		Name, Datatype string
		Shape          []int
		Data           json.RawMessage
	}
}

func (r inference) String() (text string) {
	for _, out := range r.Outputs {
		text += fmt.Sprintf("%s %s %v %s;", out.Name, out.Datatype, out.Shape, out.Data)
	}
	return r.ID + text
}

// splitBinary returns the JSON of a response, and what follows it.
func splitBinary(t *testing.T, r reply) (inference, string) {
	t.Helper()
	size, err := strconv.Atoi(r.header.Get(jsonLength))
	if err != nil {
		t.Fatalf("the reply is %v", r)
	}
	return decode[inference](t, reply{r.status, r.header, r.body[:size], r.err}), string(r.body[size:])
}

func TestEveryDatatypeAsJSON(t *testing.T) {
	f := start(t, serve.Config{})
	for datatype, data := range map[string]string{
		"BOOL": "[true,false]", "UINT8": "[0,255]", "INT8": "[-128,127]", "INT32": "[-2147483648,2147483647]",
		"INT64": "[-9223372036854775808,9007199254740993]", "FP16": "[0.5,-65504]", "BF16": "[1.5,-256]",
		"FP32": "[0.1,3.4028235e+38]", "FP64": "[0.1,5e-324]",
	} {
		got := decode[inference](t, f.send(inferPath(datatype), inputs(input("x", datatype, []int{2}, json.RawMessage(data)))))
		equal(t, datatype, got.String(), "y "+datatype+" [2] "+data+";")
	}
	for _, c := range [][3]string{
		{"[]", "[7]", "[] [7]"}, {"[]", "7", "[] [7]"}, {"[0,3]", "[ ]", "[0 3] []"}, {"[2,0]", "[[],[]]", "[2 0] []"},
		{"[2,1,2]", "[ [[1,2]], [[3,4]] ]", "[2 1 2] [1,2,3,4]"}, {"[1,1,1,1,1,1,1,1]", "[[[[[[[[1]]]]]]]]", "[1 1 1 1 1 1 1 1] [1]"},
	} {
		got := decode[inference](t, f.send(inferPath("INT32"), `{"inputs":[{"name":"x","datatype":"INT32","shape":`+c[0]+`,"data":`+c[1]+`}]}`))
		equal(t, c[1], got.String(), "y INT32 "+c[2]+";")
	}
}

func TestBinaryAndJSONTogether(t *testing.T) {
	f := start(t, serve.Config{})
	head := `{"id": "a\"b", "parameters": {"binary_data_output": true},
		"inputs": [{"name": "rows", "datatype": "INT64", "shape": [1], "parameters": {"binary_data_size": 8}},
			{"name": "x", "datatype": "FP32", "shape": [2, 2], "data": [[0, 3], [1, -2]]}],
		"outputs": [{"name": "transposed", "parameters": {"binary_data": false}}, {"name": "taken"}]}`
	body := head + "\x01\x00\x00\x00\x00\x00\x00\x00"
	for _, body := range []any{body, io.MultiReader(strings.NewReader(body))} { // the second is chunked
		got, data := splitBinary(t, f.send("/v2/models/lookup/versions/1/infer", body, jsonLength, strconv.Itoa(len(head))))
		equal(t, "the JSON", got.String(), `a"btransposed FP32 [2 2] [0,1,3,-2];taken FP32 [1 2] ;`)
		equal(t, "the binary data", data, "\x00\x00\x80\x3f\x00\x00\x00\xc0")
	}
}

func TestABodyWithNoJSON(t *testing.T) {
	f := start(t, serve.Config{})
	for name, shape := range map[string][]int{"rows": {-1, 2}, "fixed": {4}, "image": {-1, 3, -1}, "none": {-1, 0}} {
		f.load(name, tensors([]ebb.Port{{Name: "x", DType: ebb.Int32, Shape: shape}}, []ebb.Port{{Name: "y", DType: ebb.Int32}},
			func(_ ebb.Scope, in []ebb.Tensor) []ebb.Tensor { return in }))
	}
	const body = `{"four int32s":}`
	for model, want := range map[string]string{"rows": "y INT32 [2 2] ;", "fixed": "y INT32 [4] ;", "FP64": "y FP64 [2] ;"} {
		got, data := splitBinary(t, f.send(inferPath(model), body, jsonLength, "0"))
		equal(t, model, got.String()+data, want+body)
	}
	got, data := splitBinary(t, f.send(inferPath("embed"), embeddings().Texts[0], jsonLength, "0"))
	vector := make([]float32, 16)
	must(binary.Decode([]byte(data), binary.LittleEndian, vector))
	equal(t, "a text", got.String(), "embedding FP32 [1 16] ;truncated BOOL [1] ;")
	equal(t, "its vector", near(vector, embeddings().Embedders[0].Values[0]), true)

	for _, c := range []struct {
		model  string
		body   any
		status int
		want   string
	}{
		{"rows", body[:12], 400, "12 bytes are not INT32 of the shape [-1 2]"},
		{"fixed", body + body, 400, "32 bytes are not"},
		{"none", body, 400, "16 bytes are not"},
		{"FP32", body[:5], 400, "5 bytes are not"},
		{"image", body, 400, "more than one size varies"},
		{"lookup", body, 400, "the model takes 2"},
		{"embed", "\xff", 400, "not valid UTF-8"},
		{"rows", io.MultiReader(strings.NewReader(body)), 200, body},
	} {
		if r := f.send(inferPath(c.model), c.body, jsonLength, "0"); r.status != c.status || !strings.Contains(string(r.body), c.want) {
			t.Errorf("%s gave %v, want %d with %q", c.model, r, c.status, c.want)
		}
	}
}

func TestTextsAsBytes(t *testing.T) {
	f, texts, want := start(t, serve.Config{}), embeddings().Texts, embeddings().Embedders[0]
	for _, shape := range [][]int{{len(texts)}, {len(texts), 1}} {
		got := decode[inference](t, f.send(inferPath("embed"), inputs(input("text", "BYTES", shape, texts)))).Outputs
		var vectors []float32
		check(t, json.Unmarshal(got[0].Data, &vectors))
		equal(t, "the vectors", near(vectors, slices.Concat(want.Values...)) && slices.Equal(got[0].Shape, []int{len(texts), 16}), true)
		equal(t, "truncated", string(got[1].Data), string(must(json.Marshal(want.Truncated))))
	}
	got := decode[inference](t, f.send(inferPath("embed"), inputs(input("text", "BYTES", []int{0}, []string{}))))
	equal(t, "no texts", got.String(), "embedding FP32 [0 16] [];truncated BOOL [0] [];")
}

func TestMetadata(t *testing.T) {
	f := start(t, serve.Config{})
	for path, want := range map[string]string{
		"/v2":                     `"extensions":["binary_tensor_data"],"name":"ebb"`,
		"/v2/health/live":         `{"live":true}`,
		"/v2/health/ready":        `"ready":true`,
		"/v2/models/lookup/ready": `{"name":"lookup","ready":true}`,
		"/v2/models/lookup":       `"inputs":[{"datatype":"FP32","name":"x","shape":[-1,2]},{"datatype":"INT64","name":"rows","shape":[-1]}]`,
		"/v2/models/embed":        `"outputs":[{"datatype":"FP32","name":"embedding","shape":[-1,16]}`,
		"/v2/models/gpt":          `"inputs":[]`,
		"/v1/models":              `"id":"lookup"`,
		"/v1/models/gpt":          `"id":"gpt","object":"model"`,
	} {
		if r := f.send(path, nil); r.status != http.StatusOK || !strings.Contains(string(r.body), want) {
			t.Errorf("%s gave %v, want %s", path, r, want)
		}
	}
}

// allocated returns the bytes that Go allocates, for the client too, while f runs.
func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestBinaryTensorsGoIntoReusedStorage(t *testing.T) {
	const size = 16 << 20
	f, addresses := start(t, serve.Config{}), make(chan *float32, 3)
	f.load("sum", unary(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
		_ = ebb.With(x, func(values []float32) { addresses <- &values[0] })
		return s.Sum(x)
	}))
	head := binaryHead("x", "FP32", size, size/4)
	body := head + strings.Repeat("\x00\x00\x80\x3f", size/4)
	send := func() {
		_, data := splitBinary(t, f.send(inferPath("sum"), body, jsonLength, strconv.Itoa(len(head))))
		equal(t, "the sum", data, "\x00\x00\x80\x4a")
	}
	send()
	if bytes := allocated(send); bytes > size/16 {
		t.Errorf("Go allocated %d bytes for a request of %d", bytes, size)
	}
	equal(t, "the second input's address", <-addresses, <-addresses)
	if peak := f.own("ebb_peak_bytes{", `"sum"`); peak < size || peak > size+4096 {
		t.Errorf("the peak is %d bytes", peak)
	}
}
