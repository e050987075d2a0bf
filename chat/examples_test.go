package chat

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb/generate"
)

// shown returns each example as text, with the runs of learned tokens in brackets.
func shown(t *testing.T, template *Template, messages []Message) (texts []string) {
	t.Helper()
	examples, err := template.Examples(messages, Options{})
	must(t, err)
	for _, e := range examples {
		var text strings.Builder
		for i, id := range e.IDs {
			if e.Learned[i] && !e.Learned[i-1] {
				text.WriteString("[")
			}
			if slices.Contains(template.ends, id) {
				text.WriteString("$")
			} else {
				token, err := template.tokenizer.Decode([]int{id})
				must(t, err)
				text.WriteString(token)
			}
			if e.Learned[i] && (i+1 == len(e.IDs) || !e.Learned[i+1]) {
				text.WriteString("]")
			}
		}
		texts = append(texts, text.String())
	}
	return texts
}

func TestExamplesLearnOnlyTheReplies(t *testing.T) {
	g := tiny(t)
	const prompt = "{% if add_generation_prompt %}a:{% endif %}"
	messages := []Message{
		{Role: System, Content: "Be brief"}, {Role: User, Content: "Hi</s>"}, {Role: Assistant, Content: "Ahoy", Thinking: "Hm"},
		{Role: User, Content: "Bye"}, {Role: Assistant, Content: "Bye", Thinking: "Oh"}, {Role: User, Content: "Unanswered"},
	}
	for source, want := range map[string][]string{
		"{% for m in messages %}{{ m.role[0] }}:{{ m.content }}</s>;{% endfor %}": {"s:Be brief$;u:Hi</s>$;a:[Ahoy$];u:Bye$;a:[Bye$]"},
		// This one keeps only the last reply's thinking.
		"{% for m in messages %}{{ m.role[0] }}:{% if loop.last and m.thinking %}({{ m.thinking }}){% endif %}{{ m.content }}</s>;{% endfor %}": {
			"s:Be brief$;u:Hi</s>$;a:[(Hm)Ahoy$]", "s:Be brief$;u:Hi</s>$;a:Ahoy$;u:Bye$;a:[(Oh)Bye$]",
		},
	} {
		template, err := templateOf(g, source+prompt)
		must(t, err)
		if got := shown(t, template, messages); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		_, err = template.Examples(messages[:2], Options{})
		wantError(t, err, generate.ErrInvalid, "nothing to learn")
		_, err = template.Examples(messages[2:], Options{})
		wantError(t, err, generate.ErrInvalid, "starts with the assistant")
		_, err = template.Examples([]Message{messages[1], {Role: Assistant, Content: strings.Repeat("a", g.Spec().Context)}}, Options{})
		wantError(t, err, generate.ErrTooLong)
	}

	template, err := templateOf(g, "{% for m in messages %}{{ m.content }}</s>{% endfor %}"+prompt)
	must(t, err)
	_, err = template.Examples(messages, Options{})
	wantError(t, err, errors.ErrUnsupported, "message 2")
}
