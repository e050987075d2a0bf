package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ardanlabs/jinja"

	"github.com/ebbml/ebb/chat/internal/sandbox"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/generate/schema"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/tokenizer"
)

// maxTokenBytes is twice the size of the longest token in common vocabularies.
const maxTokenBytes = 256

// A Template turns messages into one model's prompts, and its tokens back into messages. [Model]
// does that for you: use a Template to share a [generate.Scheduler] of your own. It is safe for
// concurrent use.
type Template struct {
	files *templateFiles
	// withTools is plain, unless the model has a template named tool_use.
	plain, withTools *sandbox.Template
	tokenizer        *tokenizer.Tokenizer
	spec             generate.Spec
	now              func() time.Time
	// ends has the model's end tokens, and the tokenizer's.
	ends       []int
	vocabulary func() *schema.Vocabulary
	braces     func() []int // the tokens that start with one
	// form is nil if the model cannot call tools, and noTools then says why.
	form    *callForm
	noTools error
	// These say that the template would leave out a system message, or the user's text, without a word.
	dropsSystem, dropsUser bool
}

// LoadTemplate reads the template of a model from its files, which are usually a hub.Repo's FS.
func LoadTemplate(fsys fs.FS, model task.Generator) (*Template, error) {
	if fsys == nil || model == nil || model.Tokenizer() == nil {
		return nil, errors.New("a chat template needs files, and a model with its tokenizer")
	}
	files, err := readTemplateFiles(fsys)
	if err != nil {
		return nil, err
	}
	return newTemplate(files, model)
}

func newTemplate(files *templateFiles, model task.Generator) (t *Template, err error) {
	t = &Template{files: files, spec: model.Spec(), now: time.Now}
	marks := slices.Collect(maps.Values(files.tokens))
	t.tokenizer = model.Tokenizer().WithControls(func(token string) bool {
		if looksLikeMark(token) || slices.Contains(files.controls, token) {
			marks = append(marks, token)
		}
		return files.isControl(token)
	})
	if t.plain, t.withTools, err = files.parse(marks); err != nil {
		return nil, err
	}
	// The generation settings of many chat models still have only the base model's end token.
	t.ends = slices.Concat(t.spec.EndTokens, t.ids(files.tokens["eos_token"]))
	t.vocabulary = sync.OnceValue(func() *schema.Vocabulary { return schema.NewVocabulary(t.tokenizer, t.ends) })
	t.braces = sync.OnceValue(t.findBraces)
	if err := t.try(); err != nil {
		return nil, err
	}
	t.form, t.noTools = t.findCallForm()
	return t, nil
}

// try renders harmless conversations, to find the faults that would spoil every reply.
func (t *Template) try() error {
	const system = "Be brief, please."
	turns := []Message{{Role: System, Content: system}, {Role: User, Content: "Hi."}, {Role: Assistant, Content: "Hello."}, {Role: User, Content: "Bye."}}
	parts, err := t.render(turns[1:], nil, nil)
	if _, refused := errors.AsType[sandbox.Refusal](err); err != nil && !refused {
		return errors.New(err.Error()) // it is no longer the fault of a request
	}
	t.dropsUser = err == nil && !strings.Contains(join(parts), "Hi.") && !strings.Contains(join(parts), "Bye.")
	got, _ := t.tokenizer.EncodeParts(parts...)
	want, _ := t.tokenizer.EncodeParts(tokenizer.Part{Text: join(parts), Trusted: true})
	if !slices.Equal(got, want) {
		return errors.New("the chat template puts a control token together from pieces, which cannot be told from a user's text")
	}
	parts, err = t.render(turns, nil, nil)
	t.dropsSystem = err == nil && !strings.Contains(join(parts), system)
	return nil
}

// ids returns the id of a text that is one token of the model, or else nothing.
func (t *Template) ids(text string) []int {
	id, ok := t.tokenizer.ID(text)
	if !ok || id >= t.spec.Vocabulary {
		return nil
	}
	return []int{id}
}

var errNotLoaded = errors.New("the chat model or template was never loaded; use chat.Load")

// Render returns the text that the model would be given to reply to messages.
func (t *Template) Render(messages []Message, opts Options) (string, error) {
	parts, err := t.checkAndRender(messages, &opts, true)
	return join(parts), err
}

func join(parts []tokenizer.Part) string {
	var text strings.Builder
	for _, part := range parts {
		text.WriteString(part.Text)
	}
	return text.String()
}

// checkAndRender ends the text with the start of a reply if prompts is set.
func (t *Template) checkAndRender(messages []Message, o *Options, prompts bool) ([]tokenizer.Part, error) {
	if t == nil || t.files == nil {
		return nil, errNotLoaded
	}
	err := o.check()
	switch {
	case err != nil:
	case len(messages) == 0:
		err = invalidf("there are no messages")
	case len(messages) > t.spec.Context:
		err = t.tooLong(fmt.Sprint(len(messages), " messages"))
	case t.dropsSystem && slices.ContainsFunc(messages, func(m Message) bool { return m.Role == System }):
		err = refusef(errors.ErrUnsupported, "the model takes no system message: its chat template has no place for one")
	case len(o.offered()) > 0 || slices.ContainsFunc(messages, Message.usesTools):
		err = t.noTools
	}
	if err != nil {
		return nil, err
	}
	variables, err := t.ownVariables(o)
	if err != nil {
		return nil, err
	}
	return t.renderAs(messages, o.offered(), variables, prompts)
}

// ownVariables returns those that the options set, and refuses one that would do nothing.
func (t *Template) ownVariables(o *Options) (map[string]any, error) {
	const thinks = "enable_thinking"
	variables := map[string]any{}
	if maps.Copy(variables, o.Variables); o.NoThinking {
		variables[thinks] = false
	}
	for name, value := range variables {
		switch off := name == thinks && value == any(false); {
		case t.files.mentions(name), off && !t.files.mentions(endThinking):
		case off:
			return nil, refusef(errors.ErrUnsupported, "the model's thinking cannot be turned off: its chat template has no %s", thinks)
		default:
			return nil, refusef(errors.ErrUnsupported, "the model's chat template has no variable %.40q", name)
		}
	}
	return variables, nil
}

func (t *Template) tooLong(size string) error {
	return refusef(generate.ErrTooLong, "the conversation has %s, which leaves no room for a reply in the model's context of %d tokens", size, t.spec.Context)
}

func (t *Template) render(messages []Message, tools []Tool, extra map[string]any) ([]tokenizer.Part, error) {
	return t.renderAs(messages, tools, extra, true)
}

func (t *Template) renderAs(messages []Message, tools []Tool, extra map[string]any, prompts bool) ([]tokenizer.Part, error) {
	template := t.plain
	if len(tools) > 0 || slices.ContainsFunc(messages, Message.usesTools) {
		template = t.withTools
	}
	variables, err := t.variables(messages, tools)
	if err != nil {
		return nil, err
	}
	variables["add_generation_prompt"] = jinja.NewBool(prompts)
	for name, token := range t.files.tokens {
		variables[name] = template.Trusted(token)
	}
	for name, value := range extra {
		if variables[name], err = variable(name, value, variables); err != nil {
			return nil, invalidf("the template variable %.40q: %w", name, err)
		}
	}
	parts, err := template.Render(variables, t.now())
	if message, ok := errors.AsType[sandbox.Refusal](err); ok {
		return nil, invalidf("the chat template refuses the conversation: %w", message)
	} else if err != nil {
		return nil, invalidf("the chat template fails: %w", err)
	}
	return parts, nil
}

func (t *Template) variables(messages []Message, tools []Tool) (map[string]jinja.Value, error) {
	variables := map[string]jinja.Value{"documents": jinja.None(), "tools": jinja.None()}
	var turns, functions []jinja.Value
	size := 0
	for i, m := range messages {
		v, err := m.value()
		if err != nil {
			return nil, invalidf("message %d: %w", i, err)
		}
		turns, size = append(turns, v), size+len(m.Content)
	}
	if size > min(maxTokenBytes*t.spec.Context, sandbox.MaxValueBytes/2) {
		return nil, t.tooLong(fmt.Sprint(size, " bytes"))
	}
	for i, tool := range tools {
		v, err := tool.value()
		if err != nil {
			return nil, invalidf("tool %d: %w", i, err)
		}
		functions = append(functions, v)
		variables["tools"] = jinja.NewList(functions)
	}
	variables["messages"] = jinja.NewList(turns)
	return variables, nil
}

func variable(name string, value any, set map[string]jinja.Value) (jinja.Value, error) {
	if _, taken := set[name]; taken && name != "documents" {
		return jinja.Undefined(), errors.New("the chat sets that one itself")
	}
	data, err := json.Marshal(value)
	if err != nil {
		return jinja.Undefined(), err
	}
	return sandbox.FromJSON(data)
}
