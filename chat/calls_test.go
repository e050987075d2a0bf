package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/generate/schema"
)

const tideSchema = `{"type": "object", "properties": {"port": {"$ref": "#/$defs/port"}, "high": {"type": "boolean"}},
	"required": ["port", "high"], "additionalProperties": false, "$defs": {"port": {"enum": ["Brest", "Cork"]}}}`

func someTools() []Tool {
	return []Tool{{Name: "tide", Description: "The next tide.", Parameters: []byte(tideSchema)}, {Name: "clock"}}
}

// streamed returns a reply, having checked that its deltas add up to it.
func streamed(t *testing.T, m *Model, opts Options) Reply {
	t.Helper()
	c := m.NewConversation()
	c.Options = opts
	var sum Message
	for d, err := range c.Say(t.Context(), "Hi.") {
		must(t, err)
		sum.Content, sum.Thinking, sum.Calls = sum.Content+d.Content, sum.Thinking+d.Thinking, append(sum.Calls, d.Calls...)
	}
	if describe(sum) != describe(c.Last.Message) {
		t.Errorf("the deltas add up to %q, and the reply is %q", describe(sum), describe(c.Last.Message))
	}
	return c.Last
}

// describe writes a message as thinking|content|calls.
func describe(m Message) string {
	text := m.Thinking + "|" + m.Content + "|"
	for _, c := range m.Calls {
		text += c.Name + string(c.Arguments)
	}
	return text
}

func validate(t *testing.T, source, text string) {
	t.Helper()
	var s jsonschema.Schema
	must(t, json.Unmarshal([]byte(source), &s))
	resolved, err := s.Resolve(nil)
	must(t, err)
	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Errorf("%q: %v", text, err)
	} else if err := resolved.Validate(value); err != nil {
		t.Errorf("%q: %v", text, err)
	}
}

func TestRepliesAreSortedIntoThinkingContentAndCalls(t *testing.T) {
	const tide, clock = `{"name": "tide", "arguments": {"port": "Cork"}}`, `{"name": "clock", "arguments": {}}`
	const parsed = `tide{"port": "Cork"}`
	g := tiny(t)
	for _, c := range []struct{ form, written, want string }{
		{"hermes", "High at six. ", "|High at six. |"},
		{"hermes", "<think>\nHm, é.\n</think>\n\nSix.", "Hm, é.|Six.|"},
		{"hermes", "<think>\n\n</think>\n\nSix.", "|Six.|"},
		{"hermes", "<think>Hm", "Hm||"},
		{"hermes", "a <tool b < c", "|a <tool b < c|"},
		{"hermes", "<tool_call>\n" + tide + "\n</tool_call>", "||" + parsed},
		{"hermes", "<think>Hm.</think>One moment.\n<tool_call>" + tide + "</tool_call>\n<tool_call>" + clock + "</tool_call>", "Hm.|One moment.|" + parsed + "clock{}"},
		{"hermes", `<tool_call>{"name": "tide", "arguments": {"port": "</tool_call>"}}</tool_call>`, `||tide{"port": "</tool_call>"}`},
		{"hermes", `<tool_call>{"name": "tide", "argu`, `|<tool_call>{"name": "tide", "argu|`},
		{"hermes", `<tool_call>{"name": "other", "arguments": {}}</tool_call>`, `|<tool_call>{"name": "other", "arguments": {}}</tool_call>|`},
		{"hermes", tide, "|" + tide + "|"},
		{"llama", `{"name": "tide", "parameters": {"port": "Cork"}}`, "||" + parsed},
		{"llama", `<|python_tag|>{"name": "tide", "parameters": {"port": "Cork"}}; {"name": "clock"}`, "||" + parsed + "clock{}"},
		{"llama", `{"answer": 6}`, `|{"answer": 6}|`},
		{"llama", "<think>a</think>b", "|<think>a</think>b|"},
		{"mistral", "[TOOL_CALLS] [" + tide + ", " + clock + "]", "||" + parsed + "clock{}"},
		{"named", `On it.[TOOL_CALLS]tide[ARGS]{"port": "Cork"}[TOOL_CALLS]clock[CALL_ID]a12345678[ARGS]{}`, "|On it.|" + parsed + "clock{}"},
		{"named", "[TOOL_CALLS]tide", "|[TOOL_CALLS]tide|"},
		{"mistral", "[1, 2]", "|[1, 2]|"},
	} {
		m := modelOf(t, g, c.form)
		if got := describe(streamed(t, m, saying(t, m, c.written, Options{Tools: someTools()})).Message); got != c.want {
			t.Errorf("%s wrote %q\ngot  %q\nwant %q", c.form, c.written, got, c.want)
		}
	}
}

// The model's weights are random, so only the constraints make its replies valid.
func TestConstrainedRepliesValidate(t *testing.T) {
	g := tiny(t)
	answer, err := schema.Parse([]byte(tideSchema))
	must(t, err)
	strict := someTools()
	strict[0].Strict, strict[1].Strict = true, true
	for _, form := range []string{"hermes", "llama", "mistral"} {
		m := modelOf(t, g, form)
		for name, opts := range map[string]Options{
			"schema":     {Schema: answer},
			"any tool":   {Tools: someTools(), ToolChoice: MustCall},
			"named tool": {Tools: someTools(), CallTool: "tide", OneCall: true},
			"either":     {Tools: strict, Schema: answer},
		} {
			t.Run(form+", "+name, func(t *testing.T) {
				finished := 0
				for seed := range uint64(4) {
					opts.Search, opts.MaxTokens = generate.Sample{Temperature: 2, TopP: 1, Seed: seed}, 1500
					reply := streamed(t, m, opts)
					if reply.Stop != generate.EndOfText {
						continue
					}
					finished++
					switch n := len(reply.Calls); {
					case n == 0 && opts.Schema != nil:
						validate(t, tideSchema, reply.Content)
					case n == 0, n > 1 && opts.OneCall, reply.Content != "":
						t.Errorf("got %q", describe(reply.Message))
					}
					for _, call := range reply.Calls {
						if call.Name == "tide" || opts.CallTool != "" {
							validate(t, tideSchema, string(call.Arguments))
						}
					}
				}
				if finished < 3 {
					t.Errorf("only %d replies finished", finished)
				}
			})
		}
	}
}

func TestAStrictCallValidatesWhateverTheModelWants(t *testing.T) {
	g, tools := tiny(t), someTools()
	tools[0].Strict = true
	const bad = `{"name": "tide", "%s": {"port": "Cork", "high": 1234}}`
	for _, c := range []struct{ form, written string }{
		{"hermes", "Wait.<tool_call>" + fmt.Sprintf(bad, "arguments") + "</tool_call>"},
		{"mistral", "[TOOL_CALLS][" + fmt.Sprintf(bad, "arguments") + "]"},
		{"llama", fmt.Sprintf(bad, "parameters")},
		{"llama", "\n" + fmt.Sprintf(bad, "parameters")},
		{"llama", "Wait.<|python_tag|>" + fmt.Sprintf(bad, "parameters")},
	} {
		m := modelOf(t, g, c.form)
		if reply := streamed(t, m, saying(t, m, c.written, Options{Tools: tools})); len(reply.Calls) == 0 {
			t.Errorf("%s gave %q", c.written, describe(reply.Message))
		} else {
			validate(t, tideSchema, string(reply.Calls[0].Arguments))
		}
		const answer = "It is {6}."
		if got := streamed(t, m, saying(t, m, answer, Options{Tools: tools})).Content; got != answer {
			t.Errorf("%s: got %q, want %q", c.form, got, answer)
		}
	}
	_, err := modelOf(t, g, "named").Reply(t.Context(), ask("Hi."), Options{Tools: tools})
	wantError(t, err, errors.ErrUnsupported, "strict")
}

func TestAModelMayThinkBeforeItFollowsASchema(t *testing.T) {
	m := modelOf(t, tiny(t), "hermes")
	answer, err := schema.Parse([]byte(tideSchema))
	must(t, err)
	const text = `{"port": "Cork", "high": true}`
	if got := describe(streamed(t, m, saying(t, m, "<think>Hm.</think>\n\n"+text, Options{Schema: answer})).Message); got != "Hm.|"+text+"|" {
		t.Errorf("got %q", got)
	}
}

func TestCallsAndResultsGoBackThroughTheTemplate(t *testing.T) {
	m := modelOf(t, tiny(t), "hermes")
	c := m.NewConversation()
	const arguments = `{"id": 18446744073709551615}`
	c.Options = saying(t, m, `<tool_call>{"name": "tide", "arguments": `+arguments+`}</tool_call>`, Options{Tools: someTools()})
	for _, err := range c.Say(t.Context(), "When?") {
		must(t, err)
	}
	text, err := m.Template().Render(append(c.Messages, c.Last.Calls[0].Result("At six.")), c.Options)
	must(t, err)
	for _, want := range []string{"The next tide.", arguments, "<tool_response>At six."} {
		if !strings.Contains(text, want) {
			t.Errorf("%q lacks %q", text, want)
		}
	}
}

func TestWhatATemplateWouldIgnoreIsRefused(t *testing.T) {
	g := tiny(t)
	const turns = "{% for m in messages if m.role != 'system' %}{{ m.content }}{% endfor %}"
	call := Call{ID: "1", Name: "clock", Arguments: []byte("{}")}
	for _, c := range []struct {
		source   string
		messages []Message
		tools    []Tool
		want     string
	}{
		{turns, ask("Hi."), someTools(), "no place for them"},
		{turns, append(ask("Hi."), Message{Role: Assistant, Calls: []Call{call}}, call.Result("6")), nil, "no place for them"},
		{"{{ tools }}" + turns, ask("Hi."), someTools(), "none of the forms"},
		{turns, append([]Message{{Role: System, Content: "Be brief."}}, ask("Hi.")...), nil, "no system message"},
	} {
		template, err := templateOf(g, c.source)
		must(t, err)
		_, err = template.Prepare(c.messages, Options{Tools: c.tools})
		wantError(t, err, errors.ErrUnsupported, c.want)
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	m := modelOf(t, tiny(t), "hermes")
	hi, many := ask("Hi."), make([]Tool, maxTools+1)
	tool := func(parameters string) Options {
		return Options{Tools: []Tool{{Name: "t", Parameters: []byte(parameters)}}, ToolChoice: MustCall}
	}
	for _, c := range []struct {
		messages []Message
		opts     Options
		want     string
	}{
		{nil, Options{}, "no messages"},
		{[]Message{{Role: "im_end"}}, Options{}, `"im_end"`},
		{ask("\xff"), Options{}, "message 0: its content is not valid UTF-8"},
		{[]Message{{Role: User, Thinking: "a"}}, Options{}, "only an assistant"},
		{[]Message{{Role: Assistant, Calls: []Call{{Name: "t", Arguments: []byte("[]")}}}}, Options{}, "not a JSON object"},
		{hi, Options{Tools: many}, fmt.Sprint(maxTools)},
		{hi, Options{Tools: []Tool{{Name: "a b"}}}, `"a b"`},
		{hi, Options{Tools: []Tool{{Name: "a"}, {Name: "a"}}}, "two tools"},
		{hi, Options{ToolChoice: MustCall}, "no tools"},
		{hi, Options{Tools: someTools(), CallTool: "other"}, `"other"`},
		{hi, tool(`{"type": `), "parameters of t"},
		{hi, tool(strings.Repeat(`{"a": `, 5000)), "nested"},
		{hi, tool(`{"type": "object", "not": {}}`), "not"},
		{hi, Options{Variables: map[string]any{"messages": 1}}, `"messages"`},
		{hi, Options{Variables: map[string]any{"enable_thnking": []int{1}}}, `no variable "enable_thnking"`},
		{hi, Options{Request: generate.Request{MaxTokens: -1}}, "-1"},
	} {
		_, err := m.Reply(t.Context(), c.messages, c.opts)
		wantError(t, err, generate.ErrInvalid, c.want)
	}
}
