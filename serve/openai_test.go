package serve_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb/serve"
	"github.com/ebbml/ebb/tokenizer"
)

type usage struct {
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
	Total      int `json:"total_tokens"`
}

type embeddingList[V any] struct {
	Data []struct {
		Index     int
		Embedding V
		Truncated bool
	}
	Usage usage
}

func TestEmbeddingsAreThoseOfSentenceTransformers(t *testing.T) {
	f, texts, want := start(t, serve.Config{}), embeddings().Texts, embeddings().Embedders[0]
	var ids [][]int
	tokens, reader := 0, must(tokenizer.Load(tinyBERT+"/tokenizer.json")).PlainText()
	for _, text := range texts {
		ids = append(ids, must(reader.EncodeWithin(text, 128)).IDs)
		tokens += len(ids[len(ids)-1])
	}
	ask := func(input any, format any) reply {
		return f.send("/v1/embeddings", object{"model": "embed", "input": input, "encoding_format": format, "dimensions": 16, "user": "u"})
	}
	floats := decode[embeddingList[[]float32]](t, ask(slices.Repeat(texts, 20), "float"))
	equal(t, "usage", floats.Usage, usage{20 * tokens, 0, 20 * tokens})
	equal(t, "vectors", len(floats.Data), 20*len(texts))
	for i, item := range floats.Data {
		if j := i % len(texts); item.Index != i || !near(item.Embedding, want.Values[j]) || item.Truncated != want.Truncated[j] {
			t.Errorf("text %d gave %v", i, item)
		}
	}
	packed := decode[embeddingList[[]byte]](t, ask(ids, "base64"))
	for i := range texts {
		vector := make([]float32, 16)
		must(binary.Decode(packed.Data[i].Embedding, binary.LittleEndian, vector))
		equal(t, "a vector from ids, in base64", near(vector, want.Values[i]), true)
	}
	for _, single := range []any{texts[0], ids[0]} {
		got := decode[embeddingList[[]float32]](t, ask(single, nil)).Data
		equal(t, "the vector of a single input", len(got) == 1 && near(got[0].Embedding, want.Values[0]), true)
	}
	saved := "\ufeff{\r\n\t\"model\": \"embed\",\r\n\t\"input\": [ \r\n\"\" ]\r\n}\r\n"
	equal(t, "a file from Windows", near(decode[embeddingList[[]float32]](t, f.send("/v1/embeddings", saved)).Data[0].Embedding, want.Values[1]), true)
}

type choice struct {
	Index  int
	Text   string
	Reason string `json:"finish_reason"`
}

type completion struct {
	Choices []choice
	Usage   usage
}

// complete asks twice, and checks that the stream adds up to the plain response.
func (f *fixture) complete(request object) completion {
	t := f.t
	t.Helper()
	request["model"] = "gpt"
	plain := decode[completion](t, f.send("/v1/completions", request))
	request["stream"], request["stream_options"] = true, object{"include_usage": true}
	r := f.send("/v1/completions", request)
	events, done := strings.CutSuffix(string(r.body), "\n\ndata: [DONE]\n\n")
	if !done || r.header.Get("Content-Type") != "text/event-stream" {
		t.Fatalf("the stream is %v", r)
	}
	joined := completion{Choices: make([]choice, len(plain.Choices))}
	for event := range strings.SplitSeq(events, "\n\n") {
		var chunk completion
		check(t, json.Unmarshal([]byte(strings.TrimPrefix(event, "data: ")), &chunk))
		joined.Usage = chunk.Usage
		for _, c := range chunk.Choices {
			equal(t, "the reason before the last chunk", joined.Choices[c.Index].Reason, "")
			joined.Choices[c.Index] = choice{c.Index, joined.Choices[c.Index].Text + c.Text, c.Reason}
		}
	}
	if !slices.Equal(joined.Choices, plain.Choices) || joined.Usage != plain.Usage {
		t.Errorf("the stream gave %+v, and the plain response %+v", joined, plain)
	}
	return plain
}

// greedy returns prompts and what transformers adds to them in up to 30 tokens; see reference/gpt2_cases.py.
func greedy() (prompts, tokens [][]int) {
	var cases []struct{ Prompts, Tokens [][]int }
	must(0, json.Unmarshal(must(os.ReadFile("../generate/testdata/searches_tiny.json")), &cases))
	return cases[0].Prompts, cases[0].Tokens
}

func TestCompletionsAreThoseOfTransformers(t *testing.T) {
	f, text := start(t, serve.Config{}), func(ids []int) string { return must(tinyTokenizer().Decode(ids)) }
	prompts, tokens := greedy()
	var texts []string
	var want completion
	for i, prompt := range prompts {
		texts = append(texts, text(prompt))
		added, ended := strings.CutSuffix(text(tokens[i]), "<|endoftext|>")
		for range 2 {
			want.Choices = append(want.Choices, choice{len(want.Choices), added, map[bool]string{true: "stop", false: "length"}[ended]})
		}
		want.Usage.Prompt += len(prompt)
		want.Usage.Completion += 2 * len(tokens[i])
	}
	want.Usage.Total = want.Usage.Prompt + want.Usage.Completion
	for _, request := range []object{{"prompt": prompts, "temperature": 0}, {"prompt": texts, "top_p": 0}} {
		request["max_tokens"], request["n"] = 30, 2
		equal(t, "the completion", fmt.Sprint(f.complete(request)), fmt.Sprint(want))
	}

	got := f.complete(object{"prompt": prompts[1], "temperature": 0, "echo": true})
	equal(t, "an echo with the default limit", got.Choices[0], choice{0, texts[1] + text(tokens[1][:16]), "length"})
	got = f.complete(object{"prompt": "Hi", "max_tokens": 0, "echo": true, "logprobs": nil, "best_of": 1, "logit_bias": object{}, "presence_penalty": 0})
	equal(t, "no tokens", fmt.Sprint(got), fmt.Sprint(completion{[]choice{{0, "Hi", "length"}}, usage{2, 0, 2}}))
	equal(t, "no prompt", fmt.Sprint(f.complete(object{"temperature": 0})), fmt.Sprint(f.complete(object{"temperature": 0, "prompt": []int{256}})))
	got = f.complete(object{"prompt": strings.Repeat("a", 1023), "temperature": 0})
	equal(t, "the default limit at the end of the context", got.Usage.Total, 1024)
}

func TestStopStrings(t *testing.T) {
	f := start(t, serve.Config{})
	prompts, tokens := greedy()
	whole := must(tinyTokenizer().Decode(tokens[1]))
	runes := []rune(whole)
	for from := range len(runes) - 3 {
		// The others start as the text does, and so hold it back, but never come.
		stop := string(runes[from : from+3])
		got := f.complete(object{"prompt": prompts[1], "temperature": 0, "max_tokens": 30, "stop": []string{string(runes[:2]) + "never", stop}})
		equal(t, "stopping at "+stop, got.Choices[0], choice{0, whole[:strings.Index(whole, stop)], "stop"})
		if from < 20 && got.Usage.Completion > from+5 {
			t.Errorf("%d tokens were generated for a stop at %d", got.Usage.Completion, from)
		}
	}
	got := f.complete(object{"prompt": prompts[1], "temperature": 0, "max_tokens": 30, "stop": string(runes[len(runes)-2:]) + "never"})
	equal(t, "a text that ends as a stop string starts", got.Choices[0], choice{0, whole, "length"})
}

func TestSeedsFixSamples(t *testing.T) {
	f := start(t, serve.Config{})
	distinct := map[string]bool{}
	for _, seed := range []int{1, -1} {
		for _, c := range f.complete(object{"prompt": "Hi", "n": 20, "seed": seed, "temperature": 2, "top_p": 0.99}).Choices {
			distinct[c.Text] = true
		}
	}
	for range 2 {
		distinct[fmt.Sprint(decode[completion](t, f.send("/v1/completions", object{"model": "gpt", "n": 4, "temperature": 2})))] = true
	}
	if len(distinct) < 38 {
		t.Errorf("only %d of 42 samples differ", len(distinct))
	}
}
