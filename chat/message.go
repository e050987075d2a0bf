package chat

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"

	"github.com/ebbml/ebb/chat/internal/sandbox"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/generate/schema"
)

// A Role says whose a message is.
type Role string

// The roles.
const (
	System     Role = "system"
	User       Role = "user"
	Assistant  Role = "assistant"
	ToolResult Role = "tool"
)

// A Message is one turn of a conversation. No text in it ever becomes a control token.
type Message struct {
	Role    Role   `json:"role"`
	Content string `json:"content"`
	// Name is the speaker's or the tool's. Few templates show it.
	Name string `json:"name,omitempty"`
	// Thinking is what an assistant wrote before its answer, and Calls are the tools that it asks for.
	Thinking string `json:"thinking,omitempty"`
	Calls    []Call `json:"calls,omitempty"`
	// CallID says which call a [ToolResult] answers.
	CallID string `json:"call_id,omitempty"`
}

func (m Message) usesTools() bool { return len(m.Calls) > 0 || m.Role == ToolResult }

// A Call is a model's request to run a tool.
type Call struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Arguments is a JSON object.
	Arguments json.RawMessage `json:"arguments"`
}

// Result returns the message that answers the call.
func (c Call) Result(content string) Message {
	return Message{Role: ToolResult, Content: content, Name: c.Name, CallID: c.ID}
}

// A Tool is a function that a model may ask its caller to run.
type Tool struct {
	// Name has 1 to 64 letters, digits, dots, hyphens and underscores.
	Name, Description string
	// Parameters is the JSON Schema of the arguments. Nil means that there are none.
	Parameters json.RawMessage
	// Strict makes the arguments follow Parameters even if the call was not required.
	Strict bool
}

// A ToolChoice says whether a reply calls tools.
type ToolChoice int

// The choices.
const (
	MayCall     ToolChoice = iota // the model decides
	MustCall                      // it calls a tool, with arguments that validate
	MustNotCall                   // it is not shown the tools
)

// Options adjust a reply. The zero value follows the model's own settings.
type Options struct {
	// Request has the search, the token limit, the stop strings, the penalties and so on. Its
	// Prompt and Tokenizer must be nil. If Search is nil and the model samples, the seed is random.
	generate.Request
	// Schema constrains the content, so that it validates if the reply ends by itself.
	Schema *schema.Schema

	Tools      []Tool
	ToolChoice ToolChoice
	// CallTool, unless it is empty, names the tool that the reply must call.
	CallTool string
	// OneCall keeps a reply to at most one call.
	OneCall bool

	// NoThinking has a model that thinks, such as Qwen3, answer at once.
	NoThinking bool
	// Variables are given to the template as JSON, such as {"date_string": "1 May 2025"} for Llama 3.
	Variables map[string]any
}

const maxTools = 512

// A refusal is an error that is the caller's fault, so it matches generate.ErrInvalid.
type refusal struct {
	error
	also error
}

func (r refusal) Unwrap() []error {
	return []error{r.error, generate.ErrInvalid, cmp.Or(r.also, r.error)}
}

func invalidf(format string, args ...any) error { return refusal{error: fmt.Errorf(format, args...)} }

func refusef(kind error, format string, args ...any) error {
	return refusal{fmt.Errorf(format, args...), kind}
}

// object makes a mapping of keys and values, in their order, and leaves out those that are undefined.
func object(pairs ...any) jinja.Value {
	d := jinja.NewDict()
	for pair := range slices.Chunk(pairs, 2) {
		v, ok := pair[1].(jinja.Value)
		if !ok {
			v = jinja.FromGoValue(pair[1])
		}
		if !v.IsUndefined() {
			d.AsDict().Set(fmt.Sprint(pair[0]), v)
		}
	}
	return d
}

func unlessEmpty(text string) jinja.Value {
	if text == "" {
		return jinja.Undefined()
	}
	return jinja.NewString(text)
}

func jsonObject(data []byte) (jinja.Value, error) {
	v, err := sandbox.FromJSON(data)
	if err == nil && !v.IsDict() {
		err = fmt.Errorf("%.40q is not a JSON object", data)
	}
	return v, err
}

// value returns the message as transformers gives it to a template.
func (m *Message) value() (v jinja.Value, err error) {
	switch {
	case !slices.Contains([]Role{System, User, Assistant, ToolResult}, m.Role):
		return v, fmt.Errorf("the role is %.40q, and must be system, user, assistant or tool", m.Role)
	case !utf8.ValidString(m.Content):
		return v, errors.New("its content is not valid UTF-8")
	case m.Role != Assistant && (len(m.Calls) > 0 || m.Thinking != ""):
		return v, fmt.Errorf("the role is %s, and only an assistant has calls or thinking", m.Role)
	}
	v = object("role", string(m.Role), "content", m.Content, "name", unlessEmpty(m.Name), "tool_call_id", unlessEmpty(m.CallID),
		"reasoning_content", unlessEmpty(m.Thinking), "thinking", unlessEmpty(m.Thinking))
	var calls []jinja.Value
	for _, c := range m.Calls {
		arguments, err := jsonObject(c.Arguments)
		if err != nil {
			return v, fmt.Errorf("the arguments of its call to %.70q: %w", c.Name, err)
		}
		calls = append(calls, object("id", unlessEmpty(c.ID), "type", "function", "function", object("name", c.Name, "arguments", arguments)))
	}
	if calls != nil {
		v.AsDict().Set("tool_calls", jinja.NewList(calls))
	}
	return v, nil
}

var toolName = regexp.MustCompile(`^[\w.-]{1,64}$`)

func (t *Tool) value() (v jinja.Value, err error) {
	if !toolName.MatchString(t.Name) {
		return v, fmt.Errorf("its name is %.70q, and must have 1 to 64 letters, digits, dots, hyphens and underscores", t.Name)
	}
	parameters, err := jsonObject(t.schema())
	if err != nil {
		return v, fmt.Errorf("the parameters of %s: %w", t.Name, err)
	}
	return object("type", "function", "function", object("name", t.Name, "description", t.Description, "parameters", parameters)), nil
}

func (t *Tool) schema() []byte {
	if len(t.Parameters) == 0 {
		return []byte(`{"type": "object", "properties": {}}`)
	}
	return t.Parameters
}

// offered returns the tools that the model is shown.
func (o *Options) offered() []Tool {
	if o.ToolChoice == MustNotCall {
		return nil
	}
	return o.Tools
}

func (o *Options) mustCall() bool { return o.ToolChoice == MustCall || o.CallTool != "" }

func (o *Options) check() error {
	if len(o.Tools) > maxTools {
		return invalidf("there are %d tools, and the limit is %d", len(o.Tools), maxTools)
	}
	names := map[string]bool{}
	for _, tool := range o.Tools {
		if names[tool.Name] {
			return invalidf("two tools have the name %.70q", tool.Name)
		}
		names[tool.Name] = true
	}
	switch {
	case o.Prompt != nil || o.Tokenizer != nil:
		return invalidf("the options have a Prompt or a Tokenizer, and a chat makes its own")
	case o.ToolChoice < MayCall || o.ToolChoice > MustNotCall:
		return invalidf("the tool choice %d is unknown", o.ToolChoice)
	case o.mustCall() && len(o.offered()) == 0:
		return invalidf("a tool call is required, and no tools are offered")
	case o.CallTool != "" && !names[o.CallTool]:
		return invalidf("the required tool %.70q is not among the tools", o.CallTool)
	}
	return nil
}
