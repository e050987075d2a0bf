package serve_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testalloc"
	"github.com/ebbml/ebb/serve"
)

func TestBadRequests(t *testing.T) {
	f := start(t, serve.Config{Budget: 8 << 20})
	f.load("nan", unary(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Div(x, x) }))
	f.load("panic", unary(func(ebb.Scope, ebb.Tensor) ebb.Tensor { panic("unlucky") }))
	const embed, complete = "/v1/embeddings", "/v1/completions"
	e := func(members string) string { return `{"model":"embed",` + members + "}" }
	c := func(members string) string { return `{"model":"gpt",` + members + "}" }
	x := func(datatype, shape, data string) string {
		return fmt.Sprintf(`{"inputs":[{"name":"x","datatype":%q,"shape":%s,"data":%s}]}`, datatype, shape, data)
	}
	many := func(element string, n int) string { return "[" + strings.Repeat(element+",", n-1) + element + "]" }
	floats, pair, row := inferPath("FP32"), input("x", "FP32", []int{1, 2}, []int{1, 2}), input("rows", "INT64", []int{1}, []int{0})
	for _, bad := range []struct {
		path   string
		body   any
		status int
		cause  string
	}{
		{embed, "", 400, "malformed"},
		{embed, `{"model":"embed","input":"a"`, 400, "malformed"},
		{embed, e(`"input":"a"`) + "{}", 400, "malformed"},
		{embed, e(`"input":["a",]`), 400, "malformed"},
		{embed, e(`"input":"a","input":"b"`), 400, "duplicate"},
		{embed, e("\"input\":\"\xff\""), 400, "UTF-8"},
		{embed, `[]`, 400, "must be a JSON object"},
		{embed, e(`"input":` + strings.Repeat("[", 1<<20)), 400, "nests more than 16"},
		{embed, `{"input":"a"}`, 400, `"model" is missing`},
		{embed, `{"model":5}`, 400, `"model" must be a string`},
		{embed, `{"model":"../models/bert/testdata/embedder","input":"a"}`, 404, "there is no model"},
		{embed, `{"model":"` + strings.Repeat("m", 1<<20) + `"}`, 404, "there is no model"},
		{embed, c(`"input":"a"`), 400, "is not for embedding text; it is for generating text, at /v1/completions"},
		{embed, e(`"input":[]`), 400, "not empty"},
		{embed, e(`"input":null`), 400, "must be a string"},
		{embed, e(`"input":["a",5]`), 400, "must hold strings"},
		{embed, e(`"input":[[]]`), 400, "no tokens"},
		{embed, e(`"input":[1.5]`), 400, "whole number"},
		{embed, e(`"input":[9906,1917]`), 400, "not in the model's vocabulary"},
		{embed, e(`"input":[50,60]`), 400, "own tokenizer"},
		{embed, e(`"input":` + many("1", 1<<19)), 400, "more than 128"},
		{embed, e(`"input":` + many(`""`, 1<<18)), 400, "more than 2048"},
		{embed, e(`"input":"a","encoding_format":"int8"`), 400, "encoding_format"},
		{embed, e(`"input":"a","dimensions":17`), 400, "only 16"},
		{embed, e(`"input":"a","` + strings.Repeat("k", 1<<18) + `":1`), 400, "not supported"},
		{embed, nil, 405, "must be POST"},
		{"/v1/responses", c(`"input":"a"`), 404, "not supported"},
		{"/v1/models/none", nil, 404, "there is no model"},

		{complete, e(`"prompt":"a"`), 400, "is not for generating text"},
		{complete, c(`"logprobs":0,"echo":true`), 400, `"logprobs" is not supported with "echo"`},
		{complete, c(`"logprobs":21`), 400, `"logprobs" is 21`},
		{complete, c(`"suffix":"a"`), 400, `"suffix" is not supported`},
		{complete, c(`"best_of":2`), 400, `"best_of" is not supported`},
		{complete, c(`"logit_bias":{"a":1}`), 400, `"logit_bias" gives "a"`},
		{complete, c(`"logit_bias":{"257":1}`), 400, `257 is outside the model's vocabulary`},
		{complete, c(`"min_p":2`), 400, `"min_p" is 2`},
		{complete, c(`"presence_penalty":3`), 400, `"presence_penalty" is 3`},
		{complete, c(`"frequency_penalty":-3`), 400, `"frequency_penalty" is -3`},
		{complete, c(`"typical_p":0.5`), 400, `"typical_p" is not supported`},
		{complete, c(`"stream_options":{}`), 400, `needs "stream"`},
		{complete, c(`"n":0`), 400, `"n" is 0`},
		{complete, c(`"n":100,"prompt":["a","b"]`), 400, "200 choices"},
		{complete, c(`"max_tokens":-1`), 400, "negative"},
		{complete, c(`"max_tokens":1e30`), 400, "whole number"},
		{complete, c(`"max_tokens":9223372036854775807`), 400, "context of 1024"},
		{complete, c(`"max_tokens":1023,"prompt":"Hi","stream":true`), 400, "context of 1024"},
		{complete, c(`"prompt":"` + strings.Repeat("a ", 1<<19) + `"`), 400, "context of 1024"},
		{complete, c(`"prompt":[257]`), 400, "vocabulary"},
		{complete, c(`"temperature":3`), 400, "from 0 to 2"},
		{complete, c(`"top_p":"1"`), 400, "must be a number"},
		{complete, c(`"stop":"` + strings.Repeat("a", 1025) + `"`), 400, "limit is 1024"},
		{complete, c(`"stop":` + many(`"a"`, 17)), 400, "more than 16"},

		{inferPath("none"), "{}", 404, "there is no model"},
		{inferPath("..%2F..%2Fmodels"), "{}", 404, "there is no model"},
		{"/v2/models/FP32/versions/2/infer", "{}", 404, "no version"},
		{"/v2/repository/models/FP32/load", "{}", 404, "not supported"},
		{"/debug/ebb/profile", nil, 404, "not supported"},
		{inferPath("gpt"), "{}", 400, "/v1/completions"},
		{floats, "{}", 400, `"x" is missing`},
		{floats, `{"inputs":[null]}`, 400, "null"},
		{floats, `{"inputs":` + many("{}", 1<<18) + "}", 400, "more than 10000 objects"},
		{floats, `{"parameters":{"sequence_id":1}}`, 400, `"parameters/sequence_id" is not supported`},
		{floats, `{"outputs":[{"name":"y","parameters":{"classification":3}}]}`, 400, `classification" is not supported`},
		{floats, x("FP32", "[3]", "[1,2]"), 400, "the 3 values"},
		{floats, x("FP32", "[1]", "[1,2]"), 400, "the 1 values"},
		{floats, x("FP32", "[2,2]", "[[1],[2,3,4]]"), 400, "the 4 values"},
		{floats, x("FP32", "[1000000000000]", "[1]"), 400, "the 1000000000000 values"},
		{floats, x("FP32", "[4294967296,4294967296]", "[]"), 400, "overflows"},
		{floats, x("FP32", "[0,9223372036854775807,4]", "[]"), 400, "overflows"},
		{floats, x("FP32", "[18446744073709551615]", "[]"), 400, "whole number"},
		{floats, x("FP32", "[-1]", "[1]"), 400, "whole number"},
		{floats, x("FP32", many("1", 9), "[1]"), 400, "more than 8"},
		{floats, x("FP32", "null", "[1]"), 400, `"shape" must be an array`},
		{floats, x("FP32", "[1]", "null"), 400, `either "data"`},
		{floats, x("FP32", "[2]", `[1,"2"]`), 400, "value 1"},
		{floats, x("FP32", "[1]", "[1e39]"), 400, "value 0"},
		{floats, x("FP64", "[1]", "[1]"), 400, "must be FP32"},
		{floats, x("FP8", "[1]", "[1]"), 400, "is not one of"},
		{inferPath("FP16"), x("FP16", "[1]", "[70000]"), 400, "value 0"},
		{inferPath("UINT8"), x("UINT8", "[1]", "[256]"), 400, "value 0"},
		{inferPath("BOOL"), x("BOOL", "[1]", "[1]"), 400, "value 0"},
		{inferPath("embed"), x("BYTES", "[1]", `["a"]`), 400, `the inputs are "text"`},
		{inferPath("embed"), inputs(input("text", "BYTES", []int{2049}, make([]string, 2049))), 400, "limit is 2048"},
		{inferPath("lookup"), inputs(pair, pair), 400, "twice"},
		{inferPath("lookup"), inputs(input("x", "FP32", []int{2, 1}, []int{1, 2}), row), 400, "must have [-1 2]"},
		{inferPath("lookup"), inputs(pair, input("rows", "INT64", []int{1}, []int{5})), 400, "cannot take these inputs"},
		{inferPath("lookup"), object{"inputs": []object{pair, row}, "outputs": []object{{"name": "z"}}}, 400, "there is no output"},
		{inferPath("nan"), x("FP32", "[1]", "[0]"), 422, "binary"},
		{inferPath("panic"), x("FP32", "[1]", "[0]"), 500, "unlucky"},
	} {
		var r reply
		if bytes := allocated(func() { r = f.send(bad.path, bad.body) }); bytes > 8<<20 && !testalloc.UnderRace() {
			t.Errorf("%.80v took %d bytes to refuse", bad.body, bytes)
		}
		wantError(t, bad.path, r, bad.status, bad.cause)
	}
	wantError(t, embed, f.send(embed, "\x1f\x8b", "Content-Encoding", "gzip"), 415, "gzip")
	wantError(t, embed, f.send(embed, e(`"input":"`+strings.Repeat("a", 4<<20+1)+`"`)), 413, "4 MiB")
	if peak := f.own("ebb_budget_peak_bytes"); peak > 1024 {
		t.Errorf("tensors took %d bytes", peak)
	}
}

func TestWhatClientsCommonlySendIsTaken(t *testing.T) {
	f := start(t, serve.Config{})
	want := f.complete(object{"temperature": 0}).Choices[0].Text
	for _, stop := range []any{"", []string{""}, []string{}} {
		equal(t, fmt.Sprintf("the text with the stop %q", stop), f.complete(object{"temperature": 0, "stop": stop}).Choices[0].Text, want)
	}

	for half, whole := range map[string]string{`tide\ud83c`: `tide\ufffd`, `\udf0a tide`: `\ufffd tide`, `\ud83c\u0041`: `\ufffdA`} {
		for path, form := range map[string]string{
			"/v1/embeddings":   `{"model": "embed", "input": ["the", "%s"]}`,
			inferPath("embed"): `{"inputs": [{"name": "text", "datatype": "BYTES", "shape": [1], "data": ["%s"]}]}`,
		} {
			equal(t, half, fmt.Sprint(decode[object](t, f.send(path, fmt.Sprintf(form, half)))), fmt.Sprint(decode[object](t, f.send(path, fmt.Sprintf(form, whole)))))
		}
		const echo = `{"model": "gpt", "prompt": "%s", "user": "%[1]s", "echo": true, "max_tokens": 0}`
		equal(t, half, decode[completion](t, f.send("/v1/completions", fmt.Sprintf(echo, half))).Choices[0].Text, must(strconv.Unquote(`"`+whole+`"`)))
	}

	const others = `"parameters": {"content_type": "np", "headers": {"a": [1]}, "priority": 0, "sequence_id": 0, "classification": null}`
	got := decode[inference](t, f.send(inferPath("FP32"), fmt.Sprintf(
		`{%s, "inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [2], %[1]s}], "outputs": [{"name": "y", %[1]s}]}`, others)))
	equal(t, "the result with unknown parameters", got.String(), "y FP32 [1] [2];")
}

func TestBadBinaryRequests(t *testing.T) {
	f, path := start(t, serve.Config{Budget: 1 << 20}), inferPath("FP32")
	head := binaryHead("x", "FP32", 8, 2)
	length := strconv.Itoa(len(head))
	chunked := func(body string) reply {
		return f.send(path, io.MultiReader(strings.NewReader(body)), jsonLength, length)
	}
	texts := func(n int, data string) reply {
		return f.sendBinary("embed", binaryHead("text", "BYTES", len(data), n), data)
	}
	for cause, r := range map[string]reply{
		"the body has 7":         f.sendBinary("FP32", head, "1234567"),
		"the body has 9":         f.sendBinary("FP32", head, "123456789"),
		"takes 12 bytes":         f.sendBinary("FP32", binaryHead("x", "FP32", 8, 3), "12345678"),
		"is negative":            f.sendBinary("FP32", binaryHead("x", "FP32", -8, 2), ""),
		jsonLength + " is missi": f.send(path, head),
		`"9999", and must be`:    f.send(path, head, jsonLength, "9999"),
		`"-1", and must be`:      f.send(path, head, jsonLength, "-1"),
		"body has 7 after":       chunked(head + "1234567"),
		"body has 9 after":       chunked(head + "123456789"),
		"within text 0":          texts(1, "\xff\xff\xff\xffa"),
		"within text 1":          texts(2, "\x01\x00\x00\x00a\x00"),
		"1 bytes after":          texts(1, "\x01\x00\x00\x00ab"),
		"not valid UTF-8":        texts(1, "\x01\x00\x00\x00\xff"),
	} {
		wantError(t, path, r, 400, cause)
	}
}

// dial starts a request by hand, which claims to have size bytes.
func (f *fixture) dial(path string, size int, header, start string) net.Conn {
	conn := must(net.Dial("tcp", strings.TrimPrefix(f.url, "http://")))
	f.t.Cleanup(func() { _ = conn.Close() })
	must(fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n%s\r\n%s", path, size, header, start))
	return conn
}

// dialBinary starts a request with so many bytes of FP32, and sends some of them.
func (f *fixture) dialBinary(model string, size, sent int) net.Conn {
	head := binaryHead("x", "FP32", size, size/4)
	return f.dial(inferPath(model), len(head)+size, fmt.Sprintf("%s: %d\r\n", jsonLength, len(head)), head+strings.Repeat("\x00", sent))
}

func readReply(conn net.Conn) reply {
	_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return reply{err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, body, err}
}

func TestOversizedBodies(t *testing.T) {
	f := start(t, serve.Config{Budget: 1 << 20})
	// These are answered before any data is sent.
	wantError(t, "/v1/embeddings", readReply(f.dial("/v1/embeddings", 1<<40, "", "")), 413, "32 MiB")
	wantError(t, "/v2", readReply(f.dialBinary("FP32", 1<<40, 0)), 413, "needs 1 TiB")
	// A client that sends everything before it reads gets its answer too.
	wantError(t, "/v2", readReply(f.dialBinary("FP32", 24<<20, 24<<20)), 413, "whole budget is 1 MiB")
	endless := io.MultiReader(strings.NewReader(strings.Repeat(" ", 33<<20)))
	wantError(t, "/v1/embeddings", f.send("/v1/embeddings", endless), 413, "32 MiB")
}

func TestLargeBodiesLeaveRoomForSmallOnes(t *testing.T) {
	const tensor = `{"inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [1]}]}`
	f, spaces := start(t, serve.Config{Budget: 1 << 20}), strings.Repeat(" ", 32<<20)
	release := f.hog()
	var replies []<-chan reply
	for _, size := range []int{32 << 20, 8<<20 - 100} {
		replies = append(replies, f.later(t.Context(), inferPath("FP32"), tensor+spaces[:size-len(tensor)]))
	}
	f.await(2, "ebb_queued_requests{")
	wantError(t, "/v1/embeddings", f.send("/v1/embeddings", spaces[:1<<20]), 429, "no room")
	// Middling requests then take the rest, which tiny ones do not need.
	for range 32 {
		replies = append(replies, f.later(t.Context(), inferPath("FP32"), tensor+spaces[:256<<10-100-len(tensor)]))
	}
	f.await(34, "ebb_queued_requests{")
	replies = append(replies, f.later(t.Context(), inferPath("FP32"), tensor+spaces[:10<<10]))
	f.await(35, "ebb_queued_requests{")
	release()
	for _, r := range replies {
		equal(t, "the status", (<-r).status, 200)
	}
}

func TestSlowClients(t *testing.T) {
	f := start(t, serve.Config{Budget: 64 << 20}, func(s *serve.Server) { s.SetPatience(500 * time.Millisecond) })
	f.load("large", unary(func(s ebb.Scope, _ ebb.Tensor) ebb.Tensor { return s.Zeros(ebb.Float32, 8<<20) }))
	silent, stalled := f.dialBinary("FP32", 4<<20, 100), f.dialBinary("FP32", 4<<20, 100<<10)
	trickle := f.dial("/v1/embeddings", 1<<20, "", "")
	go func() {
		for err := error(nil); err == nil; time.Sleep(20 * time.Millisecond) {
			_, err = io.WriteString(trickle, " ")
		}
	}()
	deaf := f.dialBinary("large", 4, 4)
	decode[object](t, f.send("/v1/completions", object{"model": "gpt"}))

	wantError(t, "/v2", readReply(silent), 408, "too slowly")
	wantError(t, "/v2", readReply(stalled), 408, "too slowly")
	wantError(t, "/v1/", readReply(trickle), 408, "too slowly")
	f.await(1, "ebb_requests_total{", `"large"`, `"499"`)
	f.await(0, "ebb_live_bytes{", `use="requests"`)
	if r := readReply(deaf); r.err == nil {
		t.Errorf("a client that read nothing in time got %d bytes and no error", len(r.body))
	}
}
