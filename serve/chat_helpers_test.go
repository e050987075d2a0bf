package serve_test

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing/fstest"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/chat"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/serve"
	"github.com/ebbml/ebb/tokenizer"
)

const (
	chatPath = "/v1/chat/completions"
	greeting = "Bonjour, marée 🌊"
	oneCall  = "<tool_call>\n{\"name\": \"weather\", \"arguments\": {\"town\": \"Brest\"}}\n</tool_call>"
)

// chatter loads a model with random weights, whose tokens are bytes and marks, and lets wrap change it.
func chatter(wrap func(task.Generator) task.Generator) loader {
	return func(ctx context.Context, s ebb.Scope) (serve.Model, error) {
		g := wrap(must(models.LoadGenerator(ctx, s, must(hub.Open(ctx, "../chat/testdata/tiny")))))
		files := fstest.MapFS{"chat_template.jinja": {Data: must(os.ReadFile("../chat/testdata/hermes.jinja"))}}
		m, err := chat.New(s, g, must(chat.LoadTemplate(files, g)))
		return serve.Tasks(m), err
	}
}

func unchanged(g task.Generator) task.Generator { return g }

// An actor gives every reply from one script, by counting the tokens since a message began.
type actor struct {
	task.Generator
	// script starts with the token that begins a message.
	script []int
}

func saying(text string) loader {
	return chatter(func(g task.Generator) task.Generator {
		return actor{g, must(g.Tokenizer().EncodeParts(tokenizer.Part{Text: "<|im_start|>assistant\n" + text + "<|im_end|>", Trusted: true}))}
	})
}

func (a actor) Hidden(s ebb.Scope, in generate.Input) ebb.Tensor {
	// Attention finds the last such token, whatever is cached or shares the step.
	column := func(t ebb.Tensor) ebb.Tensor { return s.Reshape(s.Cast(t, ebb.Float32), 1, -1, 1, 1) }
	positions, begins := column(in.Positions), column(s.Equal(in.IDs, s.Full(in.IDs.DType(), float64(a.script[0]))))
	began := in.Attend(s, generate.Attention{Scale: 100}, s.Ones(ebb.Float32, positions.Shape()...), s.Mul(begins, s.AddScalar(positions, 1)), positions)
	return s.Reshape(s.Sub(positions, began), 1, -1, 1)
}

func (a actor) Head(s ebb.Scope, hidden ebb.Tensor) ebb.Tensor {
	counts, _ := ebb.ToSlice[float32](hidden) // with none, the logits have the wrong shape
	size := a.Spec().Vocabulary
	logits := make([]float32, len(counts)*size)
	for i, count := range counts {
		logits[i*size+a.script[min(int(count+1.5), len(a.script)-1)]] = 30
	}
	return ebb.FromSlice(s, logits, len(counts), size)
}

func (f *fixture) loadActors() {
	f.load("greeter", saying(greeting))
	f.load("caller", saying("<think>\nRain?\n</think>\n\n"+oneCall+"\n"+oneCall))
}

type chatMessage struct {
	Role     string
	Content  *string
	Thinking string `json:"reasoning_content"`
	Calls    []struct {
		ID       string
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

type tokenScore struct {
	Token   string
	Bytes   []int
	LogProb float64
	Top     []tokenScore `json:"top_logprobs"`
}

type chatChoice struct {
	Index          int
	Message, Delta chatMessage
	Reason         string `json:"finish_reason"`
	Logprobs       struct{ Content []tokenScore }
}

func (c chatChoice) text() string {
	if c.Message.Content == nil {
		return "(null)"
	}
	return *c.Message.Content
}

type chatCompletion struct {
	Object  string
	Choices []chatChoice
	Usage   struct {
		Prompt     int `json:"prompt_tokens"`
		Completion int `json:"completion_tokens"`
		Details    struct {
			Cached int `json:"cached_tokens"`
		} `json:"prompt_tokens_details"`
	}
}

func said(role string, content any) object { return object{"role": role, "content": content} }

// asking returns a greedy request of one message, with more fields as JSON.
func asking(model, more string) object {
	request := object{"model": model, "messages": []object{said("user", "Hello.")}, "temperature": 0}
	var fields map[string]json.RawMessage
	must(0, json.Unmarshal([]byte("{"+more+"}"), &fields))
	for name, value := range fields {
		request[name] = value
	}
	return request
}

// chat sends a request, and adds the parts up if it streams.
func (f *fixture) chat(request object) (sum chatCompletion) {
	f.t.Helper()
	r := f.send(chatPath, request)
	if request["stream"] != true {
		return decode[chatCompletion](f.t, r)
	}
	events, done := strings.CutSuffix(string(r.body), "\n\ndata: [DONE]\n\n")
	if !done {
		f.t.Fatalf("the stream is %v", r)
	}
	for event := range strings.SplitSeq(events, "\n\n") {
		var part chatCompletion
		check(f.t, json.Unmarshal([]byte(strings.TrimPrefix(event, "data: ")), &part))
		sum.Object, sum.Usage = part.Object, part.Usage
		for _, c := range part.Choices {
			if c.Index == len(sum.Choices) {
				sum.Choices = append(sum.Choices, chatChoice{Index: c.Index, Message: chatMessage{Role: c.Delta.Role}})
			}
			to := &sum.Choices[c.Index]
			equal(f.t, "the reason before a part", to.Reason, "")
			if m := &to.Message; c.Delta.Content != nil && m.Content != nil {
				*m.Content += *c.Delta.Content
			} else if m.Content == nil {
				m.Content = c.Delta.Content
			}
			to.Reason, to.Message.Thinking = c.Reason, to.Message.Thinking+c.Delta.Thinking
			to.Message.Calls, to.Logprobs.Content = append(to.Message.Calls, c.Delta.Calls...), append(to.Logprobs.Content, c.Logprobs.Content...)
		}
	}
	return sum
}

// bothWays calls use with the answer to a request, and again with the sum of its stream.
func (f *fixture) bothWays(request object, use func(chatCompletion)) {
	f.t.Helper()
	use(f.chat(request))
	request["stream"], request["stream_options"] = true, object{"include_usage": true}
	use(f.chat(request))
}
