package chat

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/generate/schema"
	"github.com/ebbml/ebb/internal/test/testkit"
)

// tinyFolder returns a copy of the tiny model, with more files.
func tinyFolder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/tiny")))
	for name, text := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	return dir
}

// loadTiny gives the tiny model a template, and any other files.
func loadTiny(t *testing.T, files map[string]string) *Model {
	t.Helper()
	all := map[string]string{"chat_template.jinja": read(t, "testdata/hermes.jinja")}
	maps.Copy(all, files)
	m, err := Load(t.Context(), testkit.Scope(t), tinyFolder(t, all))
	must(t, err)
	t.Cleanup(func() { _ = m.Close() })
	return m
}

func TestASecondTurnReadsOnlyItsNewTokens(t *testing.T) {
	m := modelOf(t, tiny(t), "hermes")
	c, known := m.NewConversation(Message{Role: System, Content: "Be brief."}), 0
	c.Options = saying(t, m, strings.Repeat("The moon pulls. ", 5), Options{})
	for range 3 {
		for _, err := range c.Say(t.Context(), "Why are there two tides a day?") {
			must(t, err)
		}
		if c.Last.CachedTokens != known {
			t.Errorf("%d tokens were not read again, want %d", c.Last.CachedTokens, known)
		}
		known = c.Last.PromptTokens + len(c.Last.Tokens) - 1 // no step has read the last token
	}
	if len(c.Messages) != 7 {
		t.Errorf("the history is %+v", c.Messages)
	}
}

func TestAStoppedTurnKeepsWhatWasSeenAndLeaksNothing(t *testing.T) {
	checkGoroutines(t)
	m := loadTiny(t, nil)
	for _, cancels := range []bool{false, true} {
		for _, tokens := range []int{1, 7} {
			c := m.NewConversation()
			c.Options = saying(t, m, "<think>a</think>"+strings.Repeat("tide", 500), Options{})
			ctx, cancel := context.WithCancel(t.Context())
			var failure error
			seen := 0
			for _, failure = range c.Say(ctx, "Hi.") {
				if seen++; seen == tokens && !cancels {
					break
				} else if seen == tokens {
					cancel()
				}
			}
			cancel()
			var want []string
			if tokens == 7 {
				want = []string{"|Hi.|", "a|tide|"}
			}
			var got []string
			for _, message := range c.Messages {
				got = append(got, describe(message))
			}
			if !slices.Equal(got, want) || errors.Is(failure, context.Canceled) != cancels || c.Last.Stop != "" {
				t.Errorf("cancels %v after %d tokens: got %q, %v and the stop %q, want %q", cancels, tokens, got, failure, c.Last.Stop, want)
			}
			c.Options = saying(t, m, "Yes.", Options{})
			for _, err := range c.Say(t.Context(), "Still there?") {
				must(t, err)
			}
			if len(c.Messages) != len(want)+2 || c.Last.Content != "Yes." {
				t.Errorf("the next turn left %+v", c.Messages)
			}
		}
	}
}

func TestAConversationLongerThanTheContextIsRefused(t *testing.T) {
	m := modelOf(t, tiny(t), "hermes")
	for _, messages := range [][]Message{
		ask(strings.Repeat("a", 8192)), ask(strings.Repeat("a", 64<<20)), slices.Repeat(ask("a"), 2000), slices.Repeat(ask(""), 100_000),
	} {
		c := m.NewConversation()
		var failure error
		for _, failure = range c.Send(t.Context(), messages...) {
		}
		if wantError(t, failure, generate.ErrTooLong, "context of 8192 tokens"); len(c.Messages) != 0 {
			t.Errorf("the history has %d messages", len(c.Messages))
		}
	}
}

func TestConcurrentRepliesAreThoseOfOneAlone(t *testing.T) {
	m := modelOf(t, tiny(t), "llama")
	opts := Options{Request: generate.Request{MaxTokens: 20, Search: generate.Sample{Temperature: 1, TopP: 1, Seed: 3}}}
	want, err := m.Reply(t.Context(), ask("Hi."), opts)
	must(t, err)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			if got, err := m.Reply(t.Context(), ask("Hi."), opts); err != nil || !slices.Equal(got.Tokens, want.Tokens) {
				t.Errorf("got %v, %v, want %v", got.Tokens, err, want.Tokens)
			}
		})
	}
	wg.Wait()
}

func TestAskForFillsAGoType(t *testing.T) {
	type tide struct {
		Levels [4]uint8
		Height *float32
		Delay  int16 `json:"delay"`
	}
	m := loadTiny(t, map[string]string{
		"chat_template.jinja":    read(t, "testdata/llama.jinja"),
		"generation_config.json": `{"do_sample": true, "max_new_tokens": 1000}`,
	})
	seen := map[[4]uint8]bool{}
	for range 10 {
		got, err := AskFor[tide](t.Context(), m, "When?")
		must(t, err)
		seen[got.Levels] = true
	}
	if len(seen) < 2 {
		t.Errorf("the model samples, and always gave %v", seen)
	}
	when, err := AskFor[time.Time](t.Context(), m, "When?")
	if err != nil || when.IsZero() {
		t.Errorf("got %v, %v", when, err)
	}
	_, err = AskFor[[1000]bool](t.Context(), m, "When?")
	wantError(t, err, nil, "cut off after 1000 tokens")
	_, err = AskFor[chan int](t.Context(), m, "When?")
	wantError(t, err, nil, "chan int")
}

func TestOnlyASchemaWithDescriptionsIsShown(t *testing.T) {
	for source, shown := range map[string]bool{
		`{"properties": {"h": {"type": "number", "description": "in metres"}}}`: true,
		`{"properties": {"description": {"type": "string"}}}`:                   false,
	} {
		s, err := schema.Parse([]byte(source))
		must(t, err)
		if got := WithDescriptions("How high?", s); strings.Contains(got, `{"properties":{"`) != shown || !strings.HasPrefix(got, "How high?") {
			t.Errorf("%s gave %q", source, got)
		}
	}
}

func TestAModelNeedsNoClosing(t *testing.T) {
	s, folder := ebb.NewScope(), tinyFolder(t, map[string]string{"chat_template.jinja": read(t, "testdata/hermes.jinja")})
	defer s.Close()
	checkGoroutines(t)
	m, err := Load(t.Context(), s, folder)
	must(t, err)
	_, err = m.Reply(t.Context(), ask("Hi."), Options{Request: generate.Request{MaxTokens: 2}})
	must(t, err)
	for deadline := time.Now().Add(time.Minute); s.Stats().LiveTensors > 0; ebb.Collect() {
		if time.Now().After(deadline) {
			t.Fatalf("a dropped model left %+v", s.Stats())
		}
	}
}

func TestAClosedOrUnloadedModelGivesErrors(t *testing.T) {
	m := loadTiny(t, nil)
	must(t, m.Close())
	_, err := m.Ask(t.Context(), "Hi.")
	wantError(t, err, ebb.ErrClosed)
	for _, m := range []*Model{nil, {}} {
		_, err = m.Ask(t.Context(), "Hi.")
		wantError(t, err, nil, "chat.Load")
		wantError(t, m.Close(), nil, "chat.Load")
	}
}
