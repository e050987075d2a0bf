package serve

import (
	"fmt"
	"slices"

	"github.com/ebbml/ebb/chat"
)

const maxTools = 512

type toolFields struct {
	Tools      raw   `json:"tools"`
	ToolChoice raw   `json:"tool_choice"`
	Parallel   *bool `json:"parallel_tool_calls"`
}

// A toolForm is a tool, or in a choice of tools just its name.
type toolForm struct {
	Type     string `json:"type"`
	Function struct {
		Name        string `json:"name"`
		Description string `json:"description"`
		Parameters  raw    `json:"parameters"`
		Strict      bool   `json:"strict"`
	} `json:"function"`
}

func checkFunction(param, kind string) error {
	if kind == "function" {
		return nil
	}
	return unsupportedValue(param+"/type", `%q is %.40q, and must be "function"`, param+"/type", kind)
}

func readTools(r raw, param string) (tools []chat.Tool, err error) {
	if r == nil {
		return nil, nil
	}
	list, err := r.list(param, maxTools)
	if err != nil {
		return nil, err
	}
	for i, each := range list {
		var t toolForm
		at := fmt.Sprint(param, "/", i)
		if err := each.decode(at, &t); err != nil {
			return nil, err
		}
		if err := checkFunction(at, t.Type); err != nil {
			return nil, err
		}
		f := t.Function
		tools = append(tools, chat.Tool{Name: f.Name, Description: f.Description, Parameters: []byte(f.Parameters), Strict: f.Strict})
	}
	return tools, nil
}

var toolChoices = map[string]chat.ToolChoice{"auto": chat.MayCall, "required": chat.MustCall, "none": chat.MustNotCall}

func (f *toolFields) addTools(o *chat.Options) (err error) {
	if o.Tools, err = readTools(f.Tools, "tools"); err != nil {
		return err
	}
	o.OneCall = !valueOr(f.Parallel, true)
	mode := "auto"
	if f.ToolChoice.kind() == '{' {
		mode, err = f.narrow(o)
	} else if f.ToolChoice != nil {
		mode, err = f.ToolChoice.text("tool_choice")
	}
	if err != nil {
		return err
	}
	choice, known := toolChoices[mode]
	switch o.ToolChoice = choice; {
	case !known:
		return invalidf("tool_choice", `"tool_choice" has %.40q, and must have "auto", "required" or "none", or name a function`, mode)
	case choice == chat.MustCall && len(o.Tools) == 0:
		return invalidf("tool_choice", `"tool_choice" requires a call, and there are no "tools"`)
	}
	return nil
}

// narrow follows a choice that names tools, and returns its mode.
func (f *toolFields) narrow(o *chat.Options) (mode string, err error) {
	var choice struct {
		toolForm
		Allowed struct {
			Mode  string `json:"mode"`
			Tools raw    `json:"tools"`
		} `json:"allowed_tools"`
	}
	if err := f.ToolChoice.decode("tool_choice", &choice); err != nil {
		return "", err
	}
	named := []chat.Tool{{Name: choice.Function.Name}}
	if choice.Type == "allowed_tools" {
		named, err = readTools(choice.Allowed.Tools, "tool_choice/allowed_tools/tools")
	} else {
		err = checkFunction("tool_choice", choice.Type)
	}
	if err != nil {
		return "", err
	}
	lacks := func(tools []chat.Tool) func(chat.Tool) bool {
		return func(t chat.Tool) bool {
			return !slices.ContainsFunc(tools, func(other chat.Tool) bool { return other.Name == t.Name })
		}
	}
	if i := slices.IndexFunc(named, lacks(o.Tools)); i >= 0 {
		return "", invalidf("tool_choice", `"tool_choice" names %.70q, which is not among the "tools"`, named[i].Name)
	}
	if choice.Type == "function" {
		o.CallTool, o.OneCall = choice.Function.Name, true
		return "required", nil
	}
	o.Tools = slices.DeleteFunc(o.Tools, lacks(named))
	return choice.Allowed.Mode, nil
}
