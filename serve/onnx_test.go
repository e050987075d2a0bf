package serve_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/npy"
	"github.com/ebbml/ebb/onnx"
	"github.com/ebbml/ebb/serve"
)

const arrayCases = "../onnx/testdata/arrays/" // from reference/onnx_arrays.py

func interpreted(name string) loader {
	return func(_ context.Context, s ebb.Scope) (serve.Model, error) {
		m, err := onnx.Load(s, arrayCases+name+".onnx")
		return serve.Tensors(m, m.Inputs(), m.Outputs()), err
	}
}

func TestAScikitLearnPipeline(t *testing.T) {
	f := start(t, serve.Config{})
	f.load("pipeline", interpreted("pipeline"))
	s := ebb.NewScope()
	defer s.Close()
	want := must(ebb.ToSlice[float32](must(npy.LoadArrays(s, arrayCases+"pipeline_out.npz", "output_probability"))["output_probability"]))
	depth := input("depth", "FP32", []int{3, 1}, []int{1, 2, 9})
	request := inputs(input("coast", "BYTES", []int{3, 1}, [][]string{{"rock"}, {"sand"}, {"marée"}}), depth)
	var all sync.WaitGroup
	for i := range 32 {
		all.Go(func() {
			if i%8 == 0 {
				f.load("pipeline", interpreted("pipeline"))
			}
			got := decode[inference](t, f.send(inferPath("pipeline"), request))
			var probabilities []float32
			if _ = json.Unmarshal(got.Outputs[1].Data, &probabilities); !near(probabilities, want) {
				t.Errorf("got %v, want %v", probabilities, want)
			}
			got.Outputs[1].Data = nil
			equal(t, "outputs", got.String(), `output_label BYTES [3] ["crab","worm","bœuf de mer"];`+
				`output_probability FP32 [3 3] ;output_probability.keys BYTES [3] ["bœuf de mer","crab","worm"];`)
		})
	}
	all.Wait()
	if r := f.send("/v2/models/pipeline", nil); !strings.Contains(string(r.body), `{"datatype":"BYTES","name":"coast","shape":[-1,1]}`) {
		t.Errorf("the metadata is %s", r.body)
	}
	for cause, data := range map[string]any{"must hold strings": []int{1, 2, 3}, "OneHotEncoder": []string{"rock", "sand", "ice"}} {
		path := inferPath("pipeline")
		wantError(t, path, f.send(path, inputs(input("coast", "BYTES", []int{3, 1}, data), depth)), 400, cause)
	}
}

func TestStringsAndEveryIntegerType(t *testing.T) {
	f := start(t, serve.Config{})
	f.load("types", interpreted("types"))
	var asJSON, asBinary []object
	var text, data string
	for _, c := range []struct{ name, datatype, shape, values, bytes string }{
		{"int16", "INT16", "[1,2]", "[-32768,1]", "\x00\x80\x01\x00"},
		{"uint16", "UINT16", "[1]", "[65535]", "\xff\xff"},
		{"uint32", "UINT32", "[1]", "[4294967294]", "\xfe\xff\xff\xff"},
		{"uint64", "UINT64", "[1]", "[18446744073709551615]", strings.Repeat("\xff", 8)},
		{"int64", "INT64", "[0]", "[]", ""},
		{"float32", "FP32", "[1,1]", "[2]", "\x00\x00\x00\x40"},
		{"string", "BYTES", "[2,1]", `["潮\"",""]`, "\x04\x00\x00\x00潮\"\x00\x00\x00\x00"},
	} {
		shape := json.RawMessage(c.shape)
		asJSON = append(asJSON, input(c.name, c.datatype, shape, json.RawMessage(c.values)))
		asBinary = append(asBinary, object{"name": c.name, "datatype": c.datatype, "shape": shape, "parameters": object{"binary_data_size": len(c.bytes)}})
		text += fmt.Sprintf("/same/%s %s %s %s;", c.name, c.datatype, strings.ReplaceAll(c.shape, ",", " "), c.values)
		data += c.bytes
	}
	equal(t, "from binary data", decode[inference](t, f.sendBinary("types", string(must(json.Marshal(inputs(asBinary...)))), data)).String(), text)
	_, got := splitBinary(t, f.send(inferPath("types"), object{"inputs": asJSON, "parameters": object{"binary_data_output": true}}))
	equal(t, "to binary data", got, data)
	asJSON[1]["data"] = []int{65536}
	wantError(t, inferPath("types"), f.send(inferPath("types"), inputs(asJSON...)), 400, "UINT16 can hold")
}

func TestSequencesAndMaps(t *testing.T) {
	f := start(t, serve.Config{})
	f.load("split", interpreted("split"))
	f.load("words", interpreted("words"))
	x := input("x", "FP32", []int{3}, []int{1, 2, 3})
	got := decode[inference](t, f.send(inferPath("split"), inputs(x, input("sizes", "INT64", []int{2}, []int{2, 1}))))
	equal(t, "a sequence", got.String(), "parts.0 FP32 [2] [1,2];parts.1 FP32 [1] [3];")
	wantError(t, inferPath("split"), f.send(inferPath("split"), inputs(x, input("sizes", "INT64", []int{1}, []int{5}))), 400, "SplitToSequence")

	keys := input("counts.keys", "BYTES", []int{2}, []string{"tide", "sand"})
	got = decode[inference](t, f.send(inferPath("words"), inputs(keys, input("counts", "FP32", []int{2}, []int{7, 8}))))
	equal(t, "a map", got.String(), "y FP32 [1 3] [0,8,7];")
	wantError(t, inferPath("words"), f.send(inferPath("words"), inputs(keys, input("counts", "FP32", []int{1}, []int{7}))), 400, "as many keys")
	if err := f.Load(t.Context(), "sequences", interpreted("sequences")); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("a sequence as an input gave %v", err)
	}
}

// The model adds up the numbers below n, and takes 8 bytes or more for each.
func TestTheInterpreterRunsUnderTheBudget(t *testing.T) {
	const budget = 16 << 20
	f, path := start(t, serve.Config{Budget: budget}), inferPath("sum")
	f.load("sum", interpreted("sum"))
	var all sync.WaitGroup
	for n := 50_000; n <= 900_000; n += 50_000 {
		all.Go(func() {
			got := decode[inference](t, f.send(path, inputs(input("n", "INT64", []int{}, n))))
			equal(t, "the sum", got.String(), fmt.Sprintf("sum INT64 [] [%d];", int64(n)*int64(n-1)/2))
		})
	}
	all.Wait()
	wantError(t, path, f.send(path, inputs(input("n", "INT64", []int{}, 1<<30))), 413, "budget")
	if peak := f.own("ebb_budget_peak_bytes"); peak < 8*900_000 || peak > budget {
		t.Errorf("the peak is %d bytes", peak)
	}
}

func TestAClientThatLeavesEndsAnEndlessLoop(t *testing.T) {
	f := start(t, serve.Config{})
	f.load("endless", interpreted("endless"))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	replied := f.later(ctx, inferPath("endless"), inputs())
	f.await(1, "ebb_running_requests{")
	cancel()
	<-replied
	f.await(1, "ebb_requests_total", `model="endless"`, `"499"`)
	f.await(0, "ebb_running_requests{")
}
