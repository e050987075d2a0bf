package chat

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/internal/test/testmodel"
)

// outcomes has digests of the text and the ids of each conversation, or "" where transformers fails.
type outcomes map[string]string

// expected comes from reference/chat_cases.py.
type expected struct {
	Conversations map[string]struct {
		Messages  []Message
		Tools     []Tool
		Variables map[string]any
	}
	Folder      string
	Own, Others map[string]outcomes
	Snippets    map[string]string
	Real        struct {
		Outcomes outcomes
		Turns    []struct {
			Question, Answer string
			Tokens           []int
		}
	}
}

func readExpected(t testing.TB) (e expected) {
	readJSON(t, "testdata/expected.json", &e)
	return e
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))[:8] }

func (e *expected) compare(t *testing.T, template *Template, want outcomes) {
	for name, c := range e.Conversations {
		parts, err := template.render(c.Messages, c.Tools, c.Variables)
		if want[name] == "" {
			continue // the library is more lenient than Jinja, where a template adds a text to nothing
		} else if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		ids, err := template.tokenizer.EncodeParts(parts...)
		must(t, err)
		if got := digest(join(parts)) + " " + digest(strings.Trim(fmt.Sprint(ids), "[]")); !strings.HasPrefix(got, want[name]) {
			t.Errorf("%s: the digests of the text and the ids are %s, want %s\n%q", name, got, want[name], join(parts))
		}
	}
}

func libraryTemplates(t *testing.T) string {
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/ardanlabs/jinja").Output()
	must(t, err)
	return filepath.Join(strings.TrimSpace(string(dir)), "testdata", "templates")
}

func TestTemplatesRenderAsInTransformers(t *testing.T) {
	e, g := readExpected(t), tiny(t)
	if more := os.Getenv("EBB_CHAT_CASES"); more != "" {
		e.Others = nil
		readJSON(t, more, &e)
	}
	for dir, templates := range map[string]map[string]outcomes{"testdata": e.Own, cmp.Or(e.Folder, libraryTemplates(t)): e.Others} {
		if len(templates) < 3 {
			t.Fatalf("%s has only %d templates", dir, len(templates))
		}
		for name, want := range templates {
			t.Run(name, func(t *testing.T) {
				template, err := templateOf(g, read(t, dir, name))
				must(t, err)
				e.compare(t, template, want)
			})
		}
	}
}

func TestSnippetsRenderAsInTransformers(t *testing.T) {
	g := tiny(t)
	for source, want := range readExpected(t).Snippets {
		template, err := templateOf(g, source)
		if err != nil {
			t.Errorf("%s: %v", source, err)
		} else if got, err := template.Render(ask("Hi."), Options{}); got != want || err != nil {
			t.Errorf("%s\ngot  %q, %v\nwant %q", source, got, err, want)
		}
	}
}

func TestSmolLM2RepliesAsInTransformers(t *testing.T) {
	e := readExpected(t)
	m, err := LoadRepo(t.Context(), testkit.Scope(t), testmodel.Large(t, "HuggingFaceTB/SmolLM2-135M-Instruct"))
	must(t, err)
	defer m.Close()
	e.compare(t, m.Template(), e.Real.Outcomes)

	c, known := m.NewConversation(), 0
	c.Options.Search, c.Options.MaxTokens = generate.Greedy{}, 32
	for _, turn := range e.Real.Turns {
		var streamed string
		for delta, err := range c.Say(t.Context(), turn.Question) {
			must(t, err)
			streamed += delta.Content
		}
		if !slices.Equal(c.Last.Tokens, turn.Tokens) || streamed != turn.Answer || c.Last.Content != turn.Answer {
			t.Errorf("got %q %v, want %q %v", streamed, c.Last.Tokens, turn.Answer, turn.Tokens)
		}
		if c.Last.CachedTokens != known {
			t.Errorf("%d tokens were not read again, want %d", c.Last.CachedTokens, known)
		}
		known = c.Last.PromptTokens + len(c.Last.Tokens) - 1 // no step has read the last token
	}
}

func TestSmolLM2AnswersWithABareValue(t *testing.T) {
	m, err := LoadRepo(t.Context(), testkit.Scope(t), testmodel.Large(t, "HuggingFaceTB/SmolLM2-135M-Instruct"))
	must(t, err)
	if days, err := AskFor[int](t.Context(), m, "How many days are in a week?"); days != 7 || err != nil {
		t.Errorf("got %d, %v", days, err)
	}
}
