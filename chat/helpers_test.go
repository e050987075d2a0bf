package chat

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
	"time"

	"go.uber.org/goleak"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/tokenizer"
)

var must, wantError = testkit.Must, testkit.WantError

func read(t testing.TB, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(data)
}

func readJSON(t testing.TB, path string, into any) {
	t.Helper()
	must(t, json.Unmarshal([]byte(read(t, path)), into))
}

// tiny loads a model with random weights, whose tokens are bytes and the usual marks.
func tiny(t testing.TB) task.Generator {
	t.Helper()
	repo, err := hub.Open(t.Context(), "testdata/tiny")
	must(t, err)
	g, err := models.LoadGenerator(t.Context(), testkit.Scope(t), repo)
	must(t, err)
	return g
}

func referenceTime() time.Time { return time.Date(2025, 3, 4, 17, 6, 0, 0, time.UTC) }

func templateOf(g task.Generator, source string) (*Template, error) {
	template, err := LoadTemplate(fstest.MapFS{
		"chat_template.jinja":   {Data: []byte(source)},
		"tokenizer_config.json": {Data: []byte(`{"bos_token": "<s>", "eos_token": {"content": "</s>"}}`)},
	}, g)
	if err == nil {
		template.now = referenceTime
	}
	return template, err
}

// modelOf gives a generator one of the templates in testdata.
func modelOf(t testing.TB, g task.Generator, name string) *Model {
	t.Helper()
	template, err := templateOf(g, read(t, "testdata", name+".jinja"))
	must(t, err)
	// The generator's scope checks for leaks. A count taken now might catch another model's last step.
	s := ebb.NewScope()
	m, err := New(s, g, template)
	must(t, err)
	t.Cleanup(func() { _, _ = m.scheduler.Close(), s.Close() })
	return m
}

func checkGoroutines(t testing.TB) {
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, before) })
}

// saying returns options under which a model wants to write text and then end.
func saying(t testing.TB, m *Model, text string, opts Options) Options {
	t.Helper()
	ids, err := m.template.tokenizer.EncodeParts(tokenizer.Part{Text: text + "</s>", Trusted: true})
	must(t, err)
	opts.Hook = func(generated []int, logits []float32) error {
		logits[ids[min(len(generated), len(ids)-1)]] += 1000
		return nil
	}
	return opts
}

func ask(text string) []Message { return []Message{{Role: User, Content: text}} }
