package serve

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/ebbml/ebb/chat"
)

// maxParts limits the parts of a message's content, and its calls.
const maxParts = 4096

type messageFields struct {
	Role    string `json:"role"`
	Content raw    `json:"content"`
	Name    string `json:"name"`
	Refusal string `json:"refusal"`
	Calls   raw    `json:"tool_calls"`
	CallID  string `json:"tool_call_id"`
	// Other servers have these two names for the same thing.
	Thinking  string `json:"reasoning_content"`
	Reasoning string `json:"reasoning"`

	// Clients send a reply back as they have it, with these.
	Annotations  raw `json:"annotations"`
	Parsed       raw `json:"parsed"`
	Audio        raw `json:"audio"`
	FunctionCall raw `json:"function_call"`
}

var roles = map[string]chat.Role{
	"system": chat.System, "developer": chat.System, "user": chat.User, "assistant": chat.Assistant, "tool": chat.ToolResult,
}

func readMessages(r raw, context int) (messages []chat.Message, err error) {
	if r.kind() != '[' || r.firstKind() == ']' {
		return nil, invalidf("messages", `"messages" must be an array that is not empty`)
	}
	list, err := r.list("messages", context)
	if err != nil {
		return nil, overContext("messages", "the conversation has more messages than the model's context of %d has tokens", context)
	}
	// Some templates show a tool's name with its result, and OpenAI's form has that only in the call.
	tools := map[string]string{}
	for i, each := range list {
		m, err := readMessage(each, fmt.Sprint("messages/", i))
		if err != nil {
			return nil, err
		}
		for _, call := range m.Calls {
			tools[call.ID] = call.Name
		}
		if m.Role == chat.ToolResult {
			m.Name = cmp.Or(m.Name, tools[m.CallID])
		}
		messages = append(messages, m)
	}
	return messages, nil
}

func readMessage(r raw, at string) (m chat.Message, err error) {
	var f messageFields
	if err := r.decode(at, &f); err != nil {
		return m, err
	}
	m = chat.Message{Role: roles[f.Role], Name: f.Name, CallID: f.CallID, Thinking: cmp.Or(f.Thinking, f.Reasoning)}
	switch {
	case m.Role == "":
		return m, unsupportedValue(at+"/role", `%q is %.40q, and must be "system", "developer", "user", "assistant" or "tool"`, at+"/role", f.Role)
	case m.Role == chat.ToolResult && f.CallID == "":
		return m, invalidf(at+"/tool_call_id", "%q is missing", at+"/tool_call_id")
	case m.Role != chat.Assistant && f.Content == nil:
		return m, invalidf(at+"/content", "%q is missing", at+"/content")
	}
	if err := cmp.Or(f.Audio.only(at+"/audio"), f.FunctionCall.only(at+"/function_call")); err != nil {
		return m, err
	}
	if m.Content, err = readContent(f.Content, at+"/content"); err != nil {
		return m, err
	}
	m.Content = cmp.Or(m.Content, f.Refusal)
	m.Calls, err = readCalls(f.Calls, at+"/tool_calls")
	return m, err
}

// readContent puts each part on a line of its own.
func readContent(r raw, param string) (string, error) {
	if r == nil {
		return "", nil
	} else if r.kind() == '"' {
		return r.text(param)
	} else if r.kind() != '[' {
		return "", invalidf(param, "%q must be a string or an array of parts", param)
	}
	parts, err := r.list(param, maxParts)
	if err != nil {
		return "", err
	}
	texts := make([]string, len(parts))
	for i, each := range parts {
		var part struct {
			Type    string `json:"type"`
			Text    raw    `json:"text"`
			Refusal raw    `json:"refusal"`
		}
		// The type says more of a part that is no text than the name of its other member does.
		at := fmt.Sprint(param, "/", i)
		if each.pick(&part) == nil && part.Type != "text" && part.Type != "refusal" {
			return "", unsupportedValue(at+"/type", `%q is %.40q, and the model takes only "text"`, at+"/type", part.Type)
		}
		if err := each.decode(at, &part); err != nil {
			return "", err
		}
		if part.Type == "refusal" {
			part.Text = part.Refusal
		}
		if texts[i], err = part.Text.text(at + "/" + part.Type); err != nil {
			return "", err
		}
	}
	return strings.Join(texts, "\n"), nil
}

func readCalls(r raw, param string) (calls []chat.Call, err error) {
	if r == nil {
		return nil, nil
	}
	list, err := r.list(param, maxParts)
	if err != nil {
		return nil, err
	}
	for i, each := range list {
		var call struct {
			ID       string `json:"id"`
			Type     string `json:"type"`
			Index    int    `json:"index"` // from a stream
			Function struct {
				Name      string `json:"name"`
				Arguments string `json:"arguments"`
				Parsed    raw    `json:"parsed_arguments"`
			} `json:"function"`
		}
		at := fmt.Sprint(param, "/", i)
		if err := each.decode(at, &call); err != nil {
			return nil, err
		}
		if err := checkFunction(at, cmp.Or(call.Type, "function")); err != nil {
			return nil, err
		}
		calls = append(calls, chat.Call{ID: call.ID, Name: call.Function.Name, Arguments: []byte(cmp.Or(call.Function.Arguments, "{}"))})
	}
	return calls, nil
}
