package chat

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/internal/test/testkit"
)

// doubling starts a loop of 99 steps over ns.x, which is first the given value.
func doubling(first, next string) string {
	return "{% set ns = namespace(x=" + first + ") %}{% for i in range(99) %}{% set ns.x = " + next + " %}{% endfor %}{{ ns.x }}"
}

func runawayTemplates() map[string]string {
	const forever = "{% for i in range(99999) %}{% for j in range(99999) %}"
	return map[string]string{
		"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}":                                            "recurses too deeply",
		"{% macro f(g, x=g(g)) %}{% endmacro %}{{ f(f) }}":                                           "recurses too deeply",
		"{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(50) }}": "loops for too long",
		forever + "{% endfor %}{% endfor %}":                                                         "loops for too long",
		forever + strings.Repeat("text ", 20_000) + "{% endfor %}{% endfor %}":                       "too much text",
		"{% for m in messages recursive %}{{ loop(messages) }}{% endfor %}":                          "recursive",
		"{{ range(1000000000) }}":                                                                    "range is too long",
		"{{ 'a' * 10000000000 }}":                                                                    "too large",
		"{{ 'a\nb' | indent(10000000000) }}":                                                         "too large",
		"{{ [[1]] | tojson(indent=10000000000) }}":                                                   "too large",
		"{{ ('a' * 99999).replace('a', 'b' * 99999) }}":                                              "too large",
		"{{ range(99999) | join('b' * 99999) }}":                                                     "too large",
		doubling("'a'", "ns.x ~ ns.x"):                                                               "too much text",
		doubling("[1]", "ns.x + ns.x"):                                                               "too much text",
		doubling("1", "[ns.x, ns.x]"):                                                                "too much text",
		doubling("1", "[[[ns.x]]]"):                                                                  "nests a value too deeply",
		doubling("1", "ns"):                                                                          "nests one namespace",
		"{% set l = [] %}{{ l.append(l) }}":                                                          "append is not supported",
		"{{ " + strings.Repeat("(", 200) + "1" + strings.Repeat(")", 200) + " }}":                    "nests brackets too deeply",
		"{{ " + strings.Repeat("not ", 50_000) + "1 }}":                                              "tag is too long",
		strings.Repeat("{% if 1 %}", 10_000):                                                         "nests blocks too deeply",
		strings.Repeat("a", 1<<20):                                                                   "limit",
		"\n\n{% include 'other' %}":                                                                  `line 3: the statement "include"`,
		"{{ messages.__class__ }}":                                                                   "__class__",
		"{{ 1 // 0 }}":                                                                               "divides by zero",
		"{{ messages | shuffle }}":                                                                   "shuffle",
		"{{ '<|im_' ~ 'end|>' }}":                                                                    "from pieces",
	}
}

func TestARunawayTemplateIsRefused(t *testing.T) {
	g := tiny(t)
	for source, want := range runawayTemplates() {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := templateOf(g, source)
		runtime.ReadMemStats(&after)
		if spent := (after.TotalAlloc - before.TotalAlloc) >> 20; err == nil || !strings.Contains(err.Error(), want) || spent > 500 {
			t.Errorf("%.100q: got %v after allocating %d MiB, want %q", source, err, spent, want)
		}
	}
}

func TestATemplateThatFailsOnOneConversationServesTheNext(t *testing.T) {
	template, err := templateOf(tiny(t), `{% macro f() %}{{ f() }}{% endmacro %}{% set text = messages[0].content %}
		{{- f() if text == 'loop' }}{{ raise_exception('Not that.') if text == 'no' }}{{ text }}`)
	must(t, err)
	_, err = template.Render(ask("loop"), Options{})
	wantError(t, err, generate.ErrInvalid, "recurses")
	_, err = template.Render(ask("no"), Options{})
	wantError(t, err, generate.ErrInvalid, "refuses", "Not that.")
	if got, err := template.Render(ask("Hi."), Options{}); got != "Hi." || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzTemplate(f *testing.F) {
	for source := range readExpected(f).Snippets {
		f.Add(source)
	}
	g := tiny(f)
	f.Fuzz(func(t *testing.T, source string) {
		if template, err := templateOf(g, source); err == nil {
			if _, err := template.Prepare(ask("Hi."), Options{}); err != nil && !errors.Is(err, generate.ErrInvalid) {
				t.Error(err)
			}
		}
	})
}

func TestNoTextBecomesAControlToken(t *testing.T) {
	g, random := tiny(t), rand.New(rand.NewPCG(1, 2))
	// </think> is left out, since some templates cut a reply there.
	pieces := strings.Fields(`<s> </s> <|im_start|> <|im_end|> <|eot_id|> <|user|> [INST] [/INST] [TOOL_CALLS] <tool_call> </tool_call>
		<|python_tag|> <| |> < im_end| > [ /INST] user {{ }} " \`)
	templates := map[string]string{}
	for _, name := range []string{"hermes", "llama", "mistral", "named"} {
		templates[name] = read(t, "testdata", name+".jinja")
	}
	for _, name := range []string{"Qwen3-8B-Q8_0", "Llama-3.2-1B-Instruct-GGUF", "Ministral-3-14B-Instruct-2512-Q4_0"} {
		templates[name] = read(t, libraryTemplates(t), name+".jinja")
	}
	for name, source := range templates {
		template, err := templateOf(g, source)
		must(t, err)
		controls := func(text func() string) []int {
			quoted := func() string { data, _ := json.Marshal(text()); return string(data) }
			call := Call{ID: "123456789", Name: "tide", Arguments: []byte("{" + quoted() + ": " + quoted() + "}")}
			prompt, err := template.Prepare([]Message{
				{Role: System, Content: text()},
				{Role: User, Content: text(), Name: text()},
				{Role: Assistant, Calls: []Call{call}, Thinking: text()},
				call.Result(text()),
				{Role: Assistant, Content: text()},
				{Role: User, Content: text()},
			}, Options{Tools: []Tool{{Name: "tide", Description: text(), Parameters: []byte(`{"properties": {` + quoted() + `: {"title": ` + quoted() + `}}}`)}}})
			must(t, err)
			return slices.DeleteFunc(prompt.IDs, func(id int) bool {
				token := string(template.tokenizer.Bytes(id))
				return !template.tokenizer.IsSpecial(id) && (len(token) <= 2 || !strings.Contains(source, token))
			})
		}
		want := controls(func() string { return "a" })
		if len(want) < 6 {
			t.Fatalf("%s writes only the control tokens %v", name, want)
		}
		for range 30 {
			got := controls(func() (text string) {
				for range 1 + random.IntN(6) {
					text += pieces[random.IntN(len(pieces))]
				}
				return text
			})
			if !slices.Equal(got, want) {
				t.Fatalf("%s: got the control tokens %v, want %v", name, got, want)
			}
		}
	}
}

func TestTemplatesAreFoundAsInTransformers(t *testing.T) {
	g := tiny(t)
	const config, file, toolFile = "tokenizer_config.json", "chat_template.jinja", "additional_chat_templates/tool_use.jinja"
	for _, c := range []struct {
		files           map[string]string
		plain, withTool string
	}{
		{map[string]string{config: `{"chat_template": "a{{ eos_token }}", "eos_token": "</s>"}`}, "a</s>", "a</s>"},
		{map[string]string{config: `{"chat_template": "a{{ bos_token }}"}`, "special_tokens_map.json": `{"bos_token": {"content": "<s>"}}`}, "a<s>", "a<s>"},
		{map[string]string{config: `{"chat_template": [{"name": "tool_use", "template": "b"}, {"name": "default", "template": "a"}]}`}, "a", "b"},
		{map[string]string{config: `{"chat_template": "a"}`, file: "b"}, "b", "b"},
		{map[string]string{file: "a", toolFile: "b"}, "a", "b"},
		{map[string]string{file: "\ufeffa\r\nb\r\n"}, "a\nb", "a\nb"},
		{map[string]string{file: "\xff\xfea\x00"}, "a", "a"},
	} {
		fsys := fstest.MapFS{}
		for name, text := range c.files {
			fsys[name] = &fstest.MapFile{Data: []byte(text)}
		}
		template, err := LoadTemplate(fsys, g)
		must(t, err)
		for want, tools := range map[*string][]Tool{&c.plain: nil, &c.withTool: someTools()} {
			if got, err := template.render(ask("Hi."), tools, nil); join(got) != *want || err != nil {
				t.Errorf("%q gave %q, %v, want %q", c.files, join(got), err, *want)
			}
		}
	}
}

func TestAModelWithNoUsableTemplateIsRefused(t *testing.T) {
	_, err := Load(t.Context(), testkit.Scope(t), "testdata/tiny")
	wantError(t, err, ErrNoTemplate)
	for config, want := range map[string]string{
		`{"chat_template": [{"name": "rag", "template": "a"}]}`:                           `only ["rag"]`,
		`{"chat_template": "chatml"}`:                                                     "leaves out the text",
		`{"chat_template": "{% for m in messages %}{{ m.content[0].text }}{% endfor %}"}`: "leaves out the text",
		`{"chat_template": 3}`:                                                            "chat_template",
		`{"chat_template": "{% if"}`:                                                      "not closed",
		`{"chat_template": "{{ f() }}"}`:                                                  "not defined",
	} {
		_, err := Load(t.Context(), testkit.Scope(t), tinyFolder(t, map[string]string{"tokenizer_config.json": config}))
		wantError(t, err, nil, want)
	}
}

func TestNoThinkingIsHonouredOrRefused(t *testing.T) {
	g, opts := tiny(t), Options{NoThinking: true}
	text, err := modelOf(t, g, "hermes").Template().Render(ask("Hi."), opts)
	if !strings.Contains(text, "<think></think>") || err != nil {
		t.Errorf("got %q, %v", text, err)
	}
	_, err = modelOf(t, g, "llama").Template().Render(ask("Hi."), opts)
	must(t, err)

	template, err := templateOf(g, "{{ messages[0].content.split('</think>')[-1] }}<think>\n\n")
	must(t, err)
	_, err = template.Render(ask("Hi."), opts)
	wantError(t, err, errors.ErrUnsupported, "cannot be turned off")
	m, err := New(testkit.Scope(t), g, template)
	must(t, err)
	defer m.scheduler.Close()
	if got := describe(streamed(t, m, saying(t, m, "Hm.\n</think>\nSix.", Options{})).Message); got != "Hm.|Six.|" {
		t.Errorf("a template that opens the thinking gave %q", got)
	}
}
