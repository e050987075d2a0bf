package serve_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb/serve"
)

func startWithToy(t *testing.T) *fixture {
	f := start(t, serve.Config{})
	f.load("toy", new(toy).load)
	return f
}

func TestTheFormsOfResults(t *testing.T) {
	f, picture := startWithToy(t), base64PNG(3, 2)
	p := func(name string) string { return pipeline("toy", name) }
	const labels = `[{"label":"long","score":0.75},{"label":"short","score":0.25}]`
	for _, c := range []struct {
		path       string
		body, want string
	}{
		{"/v1/embeddings", `{"model":"toy","input":"abc","input_type":"query"}`, `[503,4]`},
		{"/v1/embeddings", `{"model":"toy","input":"abc","input_type":"passage"}`, `[803,4]`},
		{"/v1/embeddings", `{"model":"toy","input":"abc","prompt_name":"x"}`, `[103,4]`},

		{"/v1/rerank", `{"query":"q","documents":["",{"text":"a","id":7}],"rank_fields":["text"],"max_chunks_per_doc":null}`,
			`"results":[{"index":1,"relevance_score":0.7310586,"document":{"text":"a","id":7}},{"index":0,"relevance_score":0.5,"document":{"text":""}}]`},
		{"/v1/rerank", `{"model":"toy","query":"q","documents":["","a"],"top_n":1,"return_documents":false}`, `"results":[{"index":1,"relevance_score":0.7310586}]`},
		{"/v2/rerank", `{"model":"toy","query":"q","documents":["a"],"top_n":9,"priority":3}`, `"results":[{"index":0,"relevance_score":0.7310586}]`},
		{"/v2/rerank", `{"model":"toy","query":"","documents":[]}`, `"results":[]`},

		{"/rerank", `{"query":"q","texts":["","é"],"raw_scores":true,"return_text":true}`, `[{"index":1,"text":"é","score":2},{"index":0,"text":"","score":0}]`},
		{"/predict", `{"inputs":"abc"}`, labels},
		{"/predict", `{"inputs":[[""],["abc"]],"raw_scores":true}`, `[[{"label":"short","score":1},{"label":"long","score":0}],[{"label":"long","score":3},{"label":"short","score":1}]]`},
		{"/models/embed/tokenize", `{"inputs":["","é \ud83c\udf0a"],"add_special_tokens":false}`, `"text":"🌊","special":false,"start":3,"stop":7}]]`},
		{"/models/embed/tokenize", `{"inputs":""}`, `"text":"[SEP]","special":true,"start":null,"stop":null}]]`},

		{p("text-classification"), `{"inputs":"abc"}`, "[" + labels + "]"},
		{p("text-classification"), `{"inputs":"a","parameters":{"top_k":1,"function_to_apply":"softmax"}}`, `[[{"label":"long","score":0.5}]]`},
		{p("text-classification"), `{"inputs":"","parameters":{"function_to_apply":"sigmoid"}}`, `[[{"label":"short","score":0.7310586},{"label":"long","score":0.5}]]`},
		{"/models/toy", `{"inputs":"a","parameters":{"candidate_labels":["x","y"],"hypothesis_template":"Is {}?","multi_label":true}}`, `[{"label":"[x y] {Is {}? true}","score":1}]`},
		// Python's str.index gives these offsets.
		{p("token-classification"), `{"inputs":"🌊 Zoë in Köln"}`,
			`[{"entity_group":"LOC","score":0.5,"word":"Köln","start":9,"end":13},{"entity_group":"PER","score":0.5,"word":"Zoë","start":2,"end":5}]`},
		{p("token-classification"), `{"inputs":["Zoë"],"parameters":{"ignore_labels":["O","LOC"]}}`, `[[{"entity_group":"PER","score":0.5,"word":"Zoë","start":0,"end":3}]]`},
		{p("token-classification"), `{"inputs":[]}`, `[]`},
		{p("question-answering"), `{"inputs":{"question":"Köln","context":"🌊 Zoë in Köln"},"parameters":{"top_k":1}}`, `{"answer":"Köln","end":13,"score":0.5,"start":9}`},

		{p("image-classification"), string(blackPNG(3, 2)), labels},
		{p("image-classification"), `{"inputs":"` + picture + `","parameters":{"top_k":1,"function_to_apply":"none"}}`, `[{"label":"long","score":3}]`},
		{p("image-feature-extraction"), fmt.Sprintf("\ufeff\r\n"+`{"inputs":["data:image/png;base64,%s","%s\r\n%s\n"]}`,
			base64PNG(1, 1), picture[:20], strings.ReplaceAll(picture[20:], "/", `\/`)), `[[1,4],[3,4]]`},
	} {
		f.wantBody(c.path, c.body, c.want)
	}
}

func TestBadRequestsForTasks(t *testing.T) {
	f, long := startWithToy(t), strings.Repeat("tide ", 200)
	p := func(name string) string { return pipeline("toy", name) }
	file := blackPNG(300, 300)
	for _, c := range []struct {
		path   string
		body   any
		status int
		cause  string
	}{
		{"/embed", `{"inputs":"a"}`, 400, "the models for embedding text are embed, toy; choose one with the path, as in /models/embed/embed"},
		{"/models/absent/embed", `{"inputs":"a"}`, 404, "there is no model"},
		{"/models/gpt/rerank", `{}`, 400, "the model gpt is not for reranking; it is for generating text, at /v1/completions"},
		{"/models/lookup", `{}`, 400, "it is for tensors, at /v2/models/lookup/infer"},
		{"/models/gpt", `{}`, 400, "it is for generating text"},
		{"/models/toy", `{"inputs":"a"}`, 400, "several tasks; use one of /models/toy/pipeline/feature-extraction"},
		{"/models/embed", `{"inputs":"a","parameters":{"candidate_labels":["a"]}}`, 400, "not for zero-shot classification"},
		{pipeline("embed", "image-classification"), string(file), 400, "not for classifying images; it is for embedding text"},
		{p("translation"), `{}`, 404, "the tasks are feature-extraction"},
		{"/v1/embeddings", `{"model":"toy","input":"a","input_type":"title"}`, 400, "input_type"},
		{"/v1/embeddings", `{"model":"toy","input":"a","dimensions":0}`, 400, "at least 1"},
		{"/v1/embeddings", `{"model":"embed","input":"a","prompt_name":"absent"}`, 400, "absent"},
		{"/v1/embeddings", `{"model":"embed","input":[2,3],"input_type":"query"}`, 400, "token ids"},

		{"/v1/rerank", `{"documents":["a"]}`, 400, `"query" is missing`},
		{"/v1/rerank", `{"query":"q"}`, 400, `"documents" must be an array`},
		{"/v1/rerank", `{"query":"q","documents":[{"image":"a"}]}`, 400, `must have a "text"`},
		{"/v1/rerank", `{"query":"q","documents":[1]}`, 400, "must hold strings"},
		{"/v1/rerank", `{"query":"q","documents":["a"],"top_n":0}`, 400, "top_n"},
		{"/v1/rerank", `{"query":"q","documents":["a"],"rank_fields":["title"]}`, 400, "rank_fields"},
		{"/v1/rerank", `{"query":"q","documents":["a"],"max_chunks_per_doc":2}`, 400, "max_chunks_per_doc"},
		{"/v2/rerank", `{"query":"q","documents":["a"],"max_tokens_per_doc":2}`, 400, "max_tokens_per_doc"},
		{"/v2/rerank", `{"query":"q","documents":["a"],"relevant_spans":{}}`, 400, "not supported"},
		{"/v2/rerank", object{"query": "q", "documents": make([]string, 2049)}, 400, "more than 2048"},
		{"/v2/rerank", object{"query": strings.Repeat("a", 4<<20+1), "documents": []string{}}, 413, "4 MiB"},
		{"/v2/rerank", nil, 405, "must be POST"},

		{"/models/embed/embed", object{"inputs": []string{"a", long}}, 413, `input 1 has more tokens than the model reads; shorten it, or set "truncate"`},
		{"/models/embed/embed", object{"inputs": long, "truncate": true, "truncation_direction": "Left"}, 400, `can only be "right"`},
		{"/models/embed/embed", `{"inputs":"a","truncation_direction":"up"}`, 400, "truncation_direction"},
		{"/models/embed/embed", `{"inputs":"a","normalize":false}`, 400, "normalises its vectors itself"},
		{"/models/embed/embed", `{"inputs":[]}`, 400, "not empty"},
		{"/rerank", `{"query":"q","texts":"a"}`, 400, "must be an array"},
		{"/predict", `{"inputs":["a","b","c"]}`, 400, "a batch such as"},
		{"/predict", `{"inputs":[]}`, 400, "a batch such as"},
		{"/predict", `{"inputs":["a","b"]}`, 400, "takes no pairs"},
		{"/predict", `{}`, 400, "is missing"},
		{"/models/embed/tokenize", `{"inputs":"a","prompt_name":"query"}`, 400, "not supported"},
		{"/models/embed/tokenize", object{"inputs": strings.Repeat("a", 1<<20)}, 413, "512 KiB"},

		{p("text-classification"), "", 400, "malformed"},
		{p("text-classification"), `{"inputs":"a","parameters":[]}`, 400, "must be an object"},
		{p("text-classification"), `{"inputs":"a","parameters":{"top_k":0}}`, 400, "top_k"},
		{p("text-classification"), `{"inputs":"a","parameters":{"function_to_apply":"tanh"}}`, 400, "function_to_apply"},
		{p("zero-shot-classification"), `{"inputs":"a"}`, 400, `"candidate_labels" is missing`},
		{p("zero-shot-classification"), `{"inputs":"a","parameters":{"candidate_labels":[]}}`, 400, "1 to 1024"},
		{p("zero-shot-classification"), `{"inputs":"a","parameters":{"candidate_labels":["a"],"hypothesis_template":""}}`, 400, "must have {}"},
		{p("token-classification"), `{"inputs":"a","parameters":{"aggregation_strategy":"none"}}`, 400, "aggregation_strategy"},
		{p("token-classification"), `{"inputs":"a","parameters":{"ignore_labels":[]}}`, 400, `must include "O"`},
		{p("token-classification"), `{"inputs":"a","parameters":{"stride":8}}`, 400, `"stride" is not supported`},
		{p("question-answering"), `{"inputs":"a"}`, 400, "must be an object"},
		{p("question-answering"), `{"inputs":{"question":"a"}}`, 400, `"context" is missing`},
		{p("question-answering"), `{"inputs":{"question":"a","context":"b"},"parameters":{"top_k":2}}`, 400, "top_k"},
		{p("question-answering"), `{"inputs":{"question":"a","context":"b"},"parameters":{"handle_impossible_answer":true}}`, 400, "handle_impossible_answer"},

		{p("image-classification"), "", 400, "image 0"},
		{p("image-classification"), "plain text", 400, "image 0"},
		{p("image-classification"), string(file[:len(file)-30]), 400, "image 0"},
		{p("image-classification"), `{}`, 400, "base64"},
		{p("image-classification"), object{"inputs": f.url + "/cat.png"}, 400, "fetches no URL"},
		{p("image-classification"), object{"inputs": []string{base64PNG(1, 1), base64.StdEncoding.EncodeToString(file[:len(file)-30])}}, 400, "image 1"},
		{p("image-feature-extraction"), object{"inputs": base64PNG(1, 1), "parameters": object{"dimensions": 1}}, 400, "only vectors of 2"},
	} {
		wantError(t, c.path, f.send(c.path, c.body), c.status, c.cause)
	}
	equal(t, "requests for an image's URL", f.own("ebb_requests_total{", `"unknown"`), 0)

	f.load("second", new(toy).load)
	wantError(t, "/v1/rerank", f.send("/v1/rerank", `{}`), 400, `"model" is missing, and the models for reranking are second, toy`)
	wantError(t, "/rerank", start(t, serve.Config{}).send("/rerank", `{}`), 404, "embed is for embedding text, at /v1/embeddings")
}

func TestFewerDimensions(t *testing.T) {
	f, want := start(t, serve.Config{}), embeddings().Embedders[0].Values[0][:5]
	got := decode[embeddingList[[]float32]](t, f.send("/v1/embeddings", object{"model": "embed", "input": embeddings().Texts[0], "dimensions": 5})).Data[0].Embedding
	want, scale := slices.Clone(want), got[0]/want[0]
	var square float32
	for i := range want {
		want[i] *= scale
		square += want[i] * want[i]
	}
	equal(t, "the start of the whole vector, at length 1", near(got, want) && near([]float32{square}, []float32{1}), true)
}
