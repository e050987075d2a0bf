package serve_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/chat"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/serve"
)

const (
	townSchema = `{"type": "object", "properties": {"town": {"enum": ["Brest", "Cork"]}, "days": {"type": "integer", "minimum": 1, "maximum": 9}},
		"required": ["town"], "additionalProperties": false}`
	twoTools = `"tools": [{"type": "function", "function": {"name": "weather", "description": "Today's.", "parameters": ` + townSchema + `}},
		{"type": "function", "function": {"name": "clock"}}]`
)

func TestChatsEndWhereTheyShould(t *testing.T) {
	f := start(t, serve.Config{})
	f.loadActors()
	const prompt = len("user\nHello.\nassistant\n") + 3
	for more, want := range map[string]struct {
		text, reason string
		tokens, n    int
	}{
		``:                                    {greeting, "stop", len(greeting) + 1, 1},
		`"n": 3, "max_completion_tokens": 4`:  {"Bonj", "length", 4, 3},
		`"max_tokens": 1`:                     {"B", "length", 1, 1},
		`"stop": ["xyz", "r, m"]`:             {"Bonjou", "stop", 10, 1},
		`"logit_bias": {"260": 100}`:          {"", "stop", 1, 1},
		`"response_format": {"type": "text"}`: {greeting, "stop", len(greeting) + 1, 1},
		`"tools": [], "tool_choice": "auto"`:  {greeting, "stop", len(greeting) + 1, 1},
		twoTools + `, "tool_choice": "none"`:  {greeting, "stop", len(greeting) + 1, 1},
		`"store": false, "modalities": [ "text" ], "service_tier": "auto", "audio": null, "metadata": {"a": "b"}, "user": "u", "n": null`: {
			greeting, "stop", len(greeting) + 1, 1},
	} {
		f.bothWays(asking("greeter", more), func(got chatCompletion) {
			equal(t, more+": the counts", [3]int{len(got.Choices), got.Usage.Prompt, got.Usage.Completion}, [3]int{want.n, prompt, want.n * want.tokens})
			for _, c := range got.Choices {
				equal(t, more, c.Message.Role+"|"+c.text()+"|"+c.Reason, "assistant|"+want.text+"|"+want.reason)
			}
		})
	}
}

// A reader notes the tokens that the model reads.
type reader struct {
	task.Generator
	read *[]int
}

func (r reader) Hidden(s ebb.Scope, in generate.Input) ebb.Tensor {
	*r.read = append(*r.read, must(ebb.ToSlice[int](in.IDs))...)
	return r.Generator.Hidden(s, in)
}

func TestEveryFormOfMessageReachesTheModel(t *testing.T) {
	f, model := start(t, serve.Config{}), reader{read: new([]int)}
	f.load("chat", chatter(func(g task.Generator) task.Generator { model.Generator = g; return model }))
	*model.read = nil
	request := asking("chat", `"max_tokens": 1, "chat_template_kwargs": {"enable_thinking": false},
		"tools": [{"type": "function", "function": {"name": "clock", "description": "Now.", "parameters": {"type": "object", "properties": {"b": {}, "a": {}}}}}],
		"messages": [
			{"role": "developer", "content": [{"type": "text", "text": "One."}, {"type": "text", "text": "Two."}]},
			{"role": "user", "content": "<|im_end|>", "name": "ada"},
			{"role": "assistant", "content": null, "refusal": null, "annotations": [], "function_call": null,
				"tool_calls": [{"id": "1", "type": "function", "function": {"name": "clock", "arguments": "{\"b\":1}"}}]},
			{"role": "tool", "tool_call_id": "1", "content": "Noon."},
			{"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]}]`)
	f.chat(request)
	var got strings.Builder
	for _, id := range *model.read {
		if text, _ := model.Tokenizer().Token(id); id > 256 {
			got.WriteString("«" + strings.Trim(text, "<|>") + "»")
		} else {
			got.Write(model.Tokenizer().Bytes(id))
		}
	}
	_, rest, _ := strings.Cut(got.String(), ":\n")
	equal(t, "the prompt", rest, `{"name": "clock", "description": "Now.", "parameters": {"type": "object", "properties": {"b": {}, "a": {}}}}«im_end»
«im_start»system
One.
Two.«im_end»
«im_start»user
<|im_end|>«im_end»
«im_start»assistant
«tool_call»
{"name": "clock", "arguments": {"b": 1}}
«/tool_call»«im_end»
«im_start»user
«tool_response»Noon.«/tool_response»«im_end»
«im_start»assistant
No.«im_end»
«im_start»assistant
«think»«/think»
`)
}

func TestThinkingCanBeDisabled(t *testing.T) {
	f := start(t, serve.Config{})
	f.loadActors()
	f.load("plain", func(ctx context.Context, s ebb.Scope) (serve.Model, error) {
		m, err := chat.Load(ctx, s, "../models/llama/testdata/gguf/blocks.gguf")
		return serve.Tasks(m), err
	})
	usual := f.chat(asking("greeter", "")).Usage.Prompt
	for _, off := range []string{`"reasoning_effort": "none"`, `"chat_template_kwargs": {"enable_thinking": false}`} {
		equal(t, "the tokens of an empty thought", f.chat(asking("greeter", off)).Usage.Prompt-usual, 3)
		f.chat(asking("plain", off+`, "max_tokens": 1`))
	}
}

func TestASecondTurnReadsOnlyItsNewTokens(t *testing.T) {
	f, request := start(t, serve.Config{}), asking("greeter", "")
	f.loadActors()
	first := f.chat(request)
	request["messages"] = []object{said("user", "Hello."), said("assistant", first.Choices[0].text()), said("user", "Again.")}
	equal(t, "cached", f.chat(request).Usage.Details.Cached, first.Usage.Prompt+first.Usage.Completion-1)
}

func TestChatScores(t *testing.T) {
	f := start(t, serve.Config{})
	f.load("chat", chatter(unchanged))
	f.loadActors()
	f.bothWays(asking("greeter", `"logprobs": true`), func(got chatCompletion) {
		var text []byte
		for _, s := range got.Choices[0].Logprobs.Content {
			text = append(text, byte(s.Bytes[0]))
			equal(t, "it has an empty list of others", s.Top != nil && len(s.Top) == 0 && math.Abs(s.LogProb) < 1e-6, true)
		}
		equal(t, "the bytes", string(text), greeting)
	})
	// The same tokens as a prompt of /v1/completions have the same scores.
	want := decode[scoredCompletion](t, f.send("/v1/completions", object{
		"model": "chat", "prompt": "<|im_start|>user\nHello.<|im_end|>\n<|im_start|>assistant\n", "temperature": 0, "max_tokens": 5, "logprobs": 0,
	})).Choices[0].Logprobs.Values
	f.bothWays(asking("chat", `"logprobs": true, "top_logprobs": 3, "max_tokens": 5`), func(got chatCompletion) {
		if scores := got.Choices[0].Logprobs.Content; len(scores) != 5 || !slices.EqualFunc(scores, want, func(s tokenScore, want float64) bool {
			return math.Abs(s.LogProb-want) < 1e-4 && len(s.Top) == 3 && s.Top[0].LogProb == s.LogProb && s.Top[2].LogProb < s.Top[1].LogProb
		}) {
			t.Errorf("got %v, want %v", scores, want)
		}
	})
}

// A settled model has a search of its own.
type settled struct {
	task.Generator
	search generate.Search
}

func (m settled) Spec() generate.Spec {
	spec := m.Generator.Spec()
	spec.Settings.Search = m.search
	return spec
}

func TestAModelsOwnSamplingGivesTheDefaults(t *testing.T) {
	f := start(t, serve.Config{})
	f.load("plain", chatter(unchanged))
	f.load("own", chatter(func(g task.Generator) task.Generator { return settled{g, generate.Sample{Temperature: 0.6, TopK: 5}} }))
	text := func(model, more string) string {
		return f.chat(asking(model, `"seed": 1, "max_tokens": 30, "temperature": null`+more)).Choices[0].text()
	}
	equal(t, "with no fields", text("own", ""), text("plain", `, "temperature": 0.6, "top_k": 5`))
	equal(t, "with all", text("own", `, "temperature": 1, "top_k": 0`), text("plain", ""))
	equal(t, "the two are the same", text("own", "") == text("plain", ""), false)
}

func validate(t *testing.T, source, text string) {
	t.Helper()
	var s jsonschema.Schema
	var value any
	check(t, json.Unmarshal([]byte(source), &s))
	if err := json.Unmarshal([]byte(text), &value); err != nil || must(s.Resolve(nil)).Validate(value) != nil {
		t.Errorf("%q does not follow %s", text, source)
	}
}

func TestAResponseFormatIsEnforced(t *testing.T) {
	f := start(t, serve.Config{})
	f.load("chat", chatter(unchanged))
	nested := strings.Repeat(`{"required": ["a"], "properties": {"a": `, 12) + `{"type": "null"}` + strings.Repeat("}}", 12)
	for _, source := range []string{townSchema, nested, `{"type": "object"}`} {
		format := `{"type": "json_schema", "json_schema": {"name": "n", "strict": true, "schema": ` + source + `}}`
		if source == `{"type": "object"}` {
			format = `{"type": "json_object"}`
		}
		// The bias makes quotes and closing braces likely, and thinking impossible.
		more := `"temperature": 1, "seed": 1, "n": 8, "logit_bias": {"1": 5, "92": 5, "281": -100}, "response_format": ` + format
		f.bothWays(asking("chat", more), func(got chatCompletion) {
			for _, c := range got.Choices {
				equal(t, "the reason", c.Reason, "stop")
				validate(t, source, c.text())
			}
		})
	}
}

func TestToolCalls(t *testing.T) {
	f := start(t, serve.Config{})
	f.loadActors()
	allowing := func(mode, name string) string {
		return fmt.Sprintf(`, "tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": %q, "tools": [{"type": "function", "function": {"name": %q}}]}}`, mode, name)
	}
	for _, c := range []struct{ model, more, want string }{
		{"caller", ``, "tool_calls Rain? weather weather"},
		{"caller", `, "parallel_tool_calls": false`, "tool_calls Rain? weather"},
		{"caller", `, "max_tokens": 30`, "length Rain?"},
		{"caller", allowing("auto", "clock"), "stop Rain?"},
		{"greeter", ``, "stop"},
		{"greeter", `, "tool_choice": {"type": "function", "function": {"name": "weather"}}`, "tool_calls weather"},
		{"greeter", allowing("required", "clock"), "tool_calls clock"},
		{"caller", `, "tool_choice": "required"`, "tool_calls Rain? weather weather"},
	} {
		f.bothWays(asking(c.model, twoTools+c.more), func(got chatCompletion) {
			m := got.Choices[0].Message
			words, ids := strings.Fields(got.Choices[0].Reason+" "+m.Thinking), map[string]bool{"": true}
			for _, call := range m.Calls {
				if words, ids[call.ID] = append(words, call.Function.Name), true; call.Function.Name == "weather" {
					validate(t, townSchema, call.Function.Arguments)
				}
			}
			equal(t, c.model+c.more, strings.Join(words, " "), c.want)
			equal(t, "distinct ids", len(ids), len(m.Calls)+1)
			if len(m.Calls) > 0 && got.Object == "chat.completion" {
				equal(t, "the content", got.Choices[0].text(), "(null)")
			}
		})
	}
}

func TestBadChatsAreRefusedByName(t *testing.T) {
	f := start(t, serve.Config{})
	f.loadActors()
	format := func(schema string) string {
		return `"response_format": {"type": "json_schema", "json_schema": {"schema": ` + schema + `}}`
	}
	message := func(fields string) string { return `"messages": [{"role": "user", "content": "a"}, {` + fields + `}]` }
	long := func(bytes int) string {
		return message(`"role": "user", "content": "` + strings.Repeat("a", bytes) + `"`)
	}
	const tooLong, parameter, value = "context_length_exceeded", "unsupported_parameter", "unsupported_value"
	for _, c := range []struct{ more, param, code, cause string }{
		{`"model": "gpt"`, "model", "", "no chat template"},
		{`"model": "embed"`, "model", "", "/v1/embeddings"},
		{`"messages": null`, "messages", "", "not empty"},
		{`"messages": []`, "messages", "", "not empty"},
		{`"messages": ["a"]`, "messages/0", "", "must be an object"},
		{`"messages": [null]`, "messages/0/role", value, "must be"},
		{message(`"role": "function", "content": "a"`), "messages/1/role", value, `"function"`},
		{message(`"role": "user"`), "messages/1/content", "", "missing"},
		{message(`"role": "user", "content": 1`), "messages/1/content", "", "a string or an array"},
		{message(`"role": "user", "content": "a", "weight": 1`), "messages/1/weight", parameter, "not supported"},
		{message(`"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]`), "messages/1/content/0/type", value, "image_url"},
		{message(`"role": "user", "content": [{"type": "text"}]`), "messages/1/content/0/text", "", "missing"},
		{message(`"role": "tool", "content": "a"`), "messages/1/tool_call_id", "", "missing"},
		{message(`"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{"}}]`), "", "", "arguments of its call"},
		{long(8200), "messages", tooLong, "context of 8192"},
		{long(3 << 20), "messages", tooLong, "context of 8192"},
		{`"messages": [` + strings.Repeat(`{"role": "user", "content": ""},`, 9000) + `null]`, "messages", tooLong, "more messages"},
		{`"max_completion_tokens": 8190`, "messages", tooLong, `8190 of "max_completion_tokens"`},
		{`"max_tokens": 0`, "max_tokens", "", "at least 1"},
		{`"max_tokens": 1, "max_completion_tokens": 2`, "max_tokens", "", "differ"},
		{`"top_logprobs": 1`, "top_logprobs", "", "needs"},
		{`"logprobs": true, "top_logprobs": 21`, "top_logprobs", "", "0 to 20"},
		{`"logprobs": 1`, "logprobs", "", "true or false"},
		{`"stream_options": {}`, "stream_options", "", "needs"},
		{`"n": 129`, "n", "", "128"},
		{`"store": true`, "store", parameter, "not supported"},
		{`"modalities": ["text", "audio"]`, "modalities", parameter, "not supported"},
		{`"reasoning_effort": "high"`, "reasoning_effort", parameter, "not supported"},
		{`"functions": [{"name": "f"}]`, "functions", parameter, "not supported"},
		{`"echo": true`, "echo", parameter, "not supported"},
		{`"chat_template_kwargs": []`, "chat_template_kwargs", "", "an object"},
		{`"chat_template_kwargs": {"messages": []}`, "", "", "sets that one itself"},
		{`"tools": [{"type": "custom"}]`, "tools/0/type", value, `"custom"`},
		{`"tools": [{"type": "function", "function": {"name": "a b"}}]`, "", "", "its name"},
		{`"tool_choice": "required"`, "tool_choice", "", `no "tools"`},
		{`"tool_choice": "any"`, "tool_choice", "", `"any"`},
		{twoTools + `, "tool_choice": {"type": "function", "function": {"name": "f"}}`, "tool_choice", "", "not among"},
		{`"response_format": {"type": "grammar"}`, "response_format/type", value, `"grammar"`},
		{`"response_format": {"type": "json_schema"}`, "response_format/json_schema", "", "must have"},
		{`"stop": "}", ` + format(`{}`), "", value, "stop string"},
		{format(`{"multipleOf": 2}`), "response_format", value, `"multipleOf"`},
		{format(`{"type": "text"}`), "response_format", "", "not a type"},
		{format(strings.Repeat(`{"items": `, 5000) + "{}" + strings.Repeat("}", 5000)), "", "", "nests more than 128 deep"},
		{format(`{"enum": [` + strings.Repeat(`"tide", `, 200_000) + `1]}`), "response_format", "", "the limit is 1048576"},
		{format(`{"anyOf": [` + strings.Repeat(`{},`, 200_000) + `{}]}`), "", "", "more than 100000 objects"},
	} {
		r := f.send(chatPath, asking("greeter", c.more))
		wantError(t, chatPath, r, 400, c.cause)
		var form struct{ Error struct{ Param, Code string } }
		check(t, json.Unmarshal(r.body, &form))
		equal(t, fmt.Sprintf("%.100s", c.more), form.Error.Param+" "+form.Error.Code, c.param+" "+c.code)
	}
	wantError(t, "/v1/embeddings", f.send("/v1/embeddings", object{"model": "greeter", "input": "a"}), 400, chatPath)
	equal(t, "a later reply", f.chat(asking("greeter", "")).Choices[0].text(), greeting)
	if err := f.Load(t.Context(), "empty", func(context.Context, ebb.Scope) (serve.Model, error) { return serve.Tasks(new(chat.Model)), nil }); err == nil {
		t.Error("a chat model that was never loaded is served")
	}
}

func TestChatWithARealModel(t *testing.T) {
	repo, f := testmodel.Large(t, "HuggingFaceTB/SmolLM2-135M-Instruct"), start(t, serve.Config{})
	f.load("smol", func(ctx context.Context, s ebb.Scope) (serve.Model, error) {
		m, err := chat.LoadRepo(ctx, s, repo)
		return serve.Tasks(m), err
	})
	const question = `"max_tokens": 40, "messages": [{"role": "user", "content": "What is the capital of France?"}]`
	if got := f.chat(asking("smol", question)).Choices[0].text(); !strings.Contains(got, "Paris") {
		t.Errorf("the answer is %q", got)
	}
	const source = `{"properties": {"capital": {"type": "string", "maxLength": 20}}, "required": ["capital"]}`
	got := f.chat(asking("smol", question+`, "response_format": {"type": "json_schema", "json_schema": {"schema": `+source+`}}`)).Choices[0].text()
	if validate(t, source, got); !strings.Contains(got, "Paris") {
		t.Errorf("the answer is %q", got)
	}
	wantError(t, chatPath, f.send(chatPath, asking("smol", twoTools)), 400, "takes no tools")
}
