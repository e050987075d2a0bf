package chat

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ebbml/ebb/generate/schema"
)

// A callForm is a way in which models write tool calls: as JSON, between marks.
type callForm struct {
	opener, closer string
	// bare says that the opener may be left out. Calls then start the reply.
	bare bool
	// inList says that the calls are items of one array.
	inList bool
	// argumentsKey follows "name" in a call.
	argumentsKey string
	// argumentsMark, unless it is empty, stands between a plain name and the JSON of the arguments.
	argumentsMark string
}

// idMark follows the name in some calls that have an argumentsMark.
const idMark = "[CALL_ID]"

var callForms = []*callForm{
	{opener: "<tool_call>", closer: "</tool_call>", argumentsKey: "arguments"}, // Hermes and Qwen
	{opener: "[TOOL_CALLS]", inList: true, argumentsKey: "arguments"},          // Mistral
	{opener: "[TOOL_CALLS]", argumentsMark: "[ARGS]"},                          // Mistral, since 2025
	{opener: "<|python_tag|>", bare: true, argumentsKey: "parameters"},         // Llama 3
}

// findCallForm shows the template a tool and a call, and sees how it writes them.
func (t *Template) findCallForm() (*callForm, error) {
	tool := Tool{Name: "offered_tool", Description: "A trial.", Parameters: []byte(
		`{"type": "object", "properties": {"x": {"type": "string", "description": "A trial."}}, "required": ["x"]}`)}
	call := Call{ID: "123456789", Name: "called_tool", Arguments: []byte(`{"x": "y"}`)}
	rendered, err := t.render([]Message{{Role: User, Content: "Hello."}, {Role: Assistant, Calls: []Call{call}}, call.Result("z")}, []Tool{tool}, nil)
	if err != nil {
		return nil, refusef(errors.ErrUnsupported, "the model takes no tools: with them, %w", err)
	}
	text := strings.ReplaceAll(strings.Join(strings.Fields(join(rendered)), ""), idMark+call.ID, "")
	if !strings.Contains(text, tool.Name) {
		return nil, refusef(errors.ErrUnsupported, "the model takes no tools: its chat template has no place for them")
	}
	for _, f := range callForms {
		written := fmt.Sprintf(`{"name":%q,%q:{"x":"y"}`, call.Name, f.argumentsKey)
		if f.inList {
			written = "[" + written
		} else if f.argumentsMark != "" {
			written = call.Name + f.argumentsMark + `{"x":"y"}`
		}
		if strings.Contains(text, f.opener+written) || f.bare && strings.Contains(text, written) {
			return f, nil
		}
	}
	return nil, refusef(errors.ErrUnsupported, "the model takes no tools here: it writes calls in none of the forms of Hermes, Qwen, Llama 3 and Mistral")
}

// parse returns the calls that text consists of, or none if it is anything else.
func (f *callForm) parse(text string, tools []Tool) (calls []Call) {
	for {
		text = strings.TrimLeft(text, "; \t\r\n")
		if text = strings.TrimSpace(strings.TrimPrefix(text, f.opener)); text == "" {
			return calls
		}
		list, rest := f.next(text)
		if list == nil {
			return nil
		}
		for _, w := range list {
			// Mistral's templates insist on ids of nine letters and digits.
			c := Call{ID: rand.Text()[:9], Name: w.Name, Arguments: []byte("{}")}
			for _, given := range []json.RawMessage{w.Parameters, w.Arguments} {
				if given != nil {
					c.Arguments = given
				}
			}
			if _, err := jsonObject(c.Arguments); err != nil || !slices.ContainsFunc(tools, func(t Tool) bool { return t.Name == c.Name }) {
				return nil
			}
			calls = append(calls, c)
		}
		// What a model says after its calls has no place in a template.
		rest, closed := strings.CutPrefix(strings.TrimSpace(rest), f.closer)
		if text = rest; closed && f.closer != "" && !strings.HasPrefix(strings.TrimSpace(rest), f.opener) {
			_, text, _ = strings.Cut(rest, f.opener)
		}
	}
}

type writtenCall struct {
	Name                  string
	Arguments, Parameters json.RawMessage
}

// next reads the call or the list of calls that starts text, or returns nil.
func (f *callForm) next(text string) (list []writtenCall, rest string) {
	list = make([]writtenCall, 1)
	var into any = &list[0]
	if f.argumentsMark != "" {
		var head string
		head, text, _ = strings.Cut(text, f.argumentsMark)
		head, _, _ = strings.Cut(head, idMark)
		list[0].Name, into = strings.TrimSpace(head), &list[0].Arguments
	} else if text[0] == '[' {
		into = &list
	}
	d := json.NewDecoder(strings.NewReader(text))
	if d.Decode(into) != nil {
		return nil, ""
	}
	return list, text[d.InputOffset():]
}

// schema returns that of a call to any of the tools which the options allow.
func (f *callForm) schema(o *Options) (*schema.Schema, error) {
	var calls, definitions []string
	for _, tool := range o.Tools {
		if o.CallTool != "" && tool.Name != o.CallTool {
			continue
		}
		place, parameters := "#/$defs/"+tool.Name, []byte("{}")
		if tool.Strict || o.mustCall() {
			var err error
			if parameters, err = moveSchema(tool.schema(), place); err != nil {
				return nil, invalidf("the parameters of %s: %w", tool.Name, err)
			}
		}
		definitions = append(definitions, fmt.Sprintf("%q: %s", tool.Name, parameters))
		calls = append(calls, fmt.Sprintf(`{"properties": {"name": {"const": %q}, %[2]q: {"type": "object", "$ref": %[3]q}}, "required": ["name", %[2]q]}`,
			tool.Name, f.argumentsKey, place))
	}
	body := fmt.Sprintf(`"anyOf": [%s]`, strings.Join(calls, ","))
	if f.inList {
		if body = fmt.Sprintf(`"items": {%s}, "minItems": 1`, body); o.OneCall {
			body += `, "maxItems": 1`
		}
	}
	s, err := schema.Parse(fmt.Appendf(nil, `{%s, "$defs": {%s}}`, body, strings.Join(definitions, ",")))
	if err != nil {
		return nil, invalidf("a tool call cannot be enforced: %w", err)
	}
	return s, nil
}

// moveSchema rewrites the references of a schema that becomes a part of another.
func moveSchema(data []byte, place string) (moved []byte, err error) {
	d := jsontext.NewDecoder(bytes.NewReader(data))
	for copied := int64(0); ; {
		token, err := d.ReadToken()
		if errors.Is(err, io.EOF) {
			return append(moved, data[copied:]...), nil
		} else if err != nil {
			return nil, err
		}
		if token.Kind() != '"' || !strings.HasPrefix(token.String(), "#") || d.StackPointer().LastToken() != "$ref" {
			continue
		}
		end := d.InputOffset()
		if start := bytes.LastIndex(data[copied:end], []byte(`"#`)); start >= 0 {
			moved = fmt.Appendf(moved, `%s"%s`, data[copied:][:start], place)
			copied += int64(start + len(`"#`))
		}
	}
}
