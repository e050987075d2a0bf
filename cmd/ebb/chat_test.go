package main

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb/chat"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/internal/test/testsignal"
)

const tinyChatBase = "../../chat/testdata/tiny"

// tinyChatWith returns a model with random weights, and the given template.
func tinyChatWith(t *testing.T, template string) string {
	t.Helper()
	dir := t.TempDir()
	testkit.Must(t, os.CopyFS(dir, os.DirFS(tinyChatBase)))
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "chat_template.jinja"), []byte(template), 0o600))
	return dir
}

const plainTurns = "{% for m in messages %}<|im_start|>{{ m.role }}: {{ m.content }}<|im_end|>{% endfor %}<|im_start|>assistant: "

func TestChatGivesTheLibrarysReplies(t *testing.T) {
	folder := tinyChatWith(t, plainTurns)
	model, err := chat.Load(t.Context(), testkit.Scope(t), folder)
	testkit.Must(t, err)
	c := model.NewConversation(chat.Message{Role: chat.System, Content: "Be brief."})
	c.Options.MaxTokens, c.Options.Search = 9, generate.Sample{Temperature: 1, TopK: 50, TopP: 1, Seed: 4}
	var want []chat.Reply
	for _, text := range []string{"Où?", "Why?"} {
		for _, err := range c.Say(t.Context(), text) {
			testkit.Must(t, err)
		}
		want = append(want, c.Last)
	}
	testkit.Must(t, model.Close())

	flags := []string{"--system", "Be brief.", "--max-tokens", "9", "--search", "sample", "--seed", "4"}
	code, stdout, stderr := runTask(t, "chat", folder, append(flags, "Où?")...)
	if code != 0 || stdout != strings.TrimSuffix(want[0].Content, "\n")+"\n" || !strings.Contains(stderr, "cut off after 9 tokens") {
		t.Errorf("exit %d with %q and %q, want %q", code, stdout, stderr, want[0].Content)
	}
	for _, in := range []struct {
		text  string
		args  []string
		turns int
	}{
		{"Où?\nWhy?\n", nil, 2},
		{"\ufeffOù?\r\n \r\nWhy?", nil, 2},
		{"\xff\xfeO\x00\xf9\x00?\x00\r\x00\n\x00", []string{"-"}, 1},
		{"", []string{"--system", "\ufeffBe brief.\r", "\ufeffOù?\r"}, 1},
		{"", nil, 0},
	} {
		stdout := succeed(t, in.text, slices.Concat([]string{"chat", "--json", "--model", folder}, flags, in.args)...)
		if !slices.EqualFunc(parsed[chatReport](t, stdout), want[:in.turns], func(got chatReport, want chat.Reply) bool {
			return got.Text == want.Content && slices.Equal(got.Tokens, want.Tokens) && got.Stop == want.Stop &&
				got.PromptTokens == want.PromptTokens && got.CachedTokens == want.CachedTokens && got.PeakBytes > 0
		}) {
			t.Errorf("%q gave %s, want %+v", in.text, stdout, want[:in.turns])
		}
	}
}

func TestChatFollowsASchema(t *testing.T) {
	folder := tinyChatWith(t, plainTurns)
	file := saved(t, "tide.json", "\ufeff"+`{"properties": {"port": {"const": "Cork"}}, "required": ["port"]}`)
	code, stdout, stderr := runTask(t, "chat", folder, "--schema", file, "Where?")
	var got struct{ Port string }
	if err := json.Unmarshal([]byte(stdout), &got); code != 0 || err != nil || got.Port != "Cork" {
		t.Errorf("exit %d with %q and %q", code, stdout, stderr)
	}
	if code, _, stderr := runTask(t, "chat", folder, "--schema", file, "--max-tokens", "3", "Where?"); code != exitFailure {
		t.Errorf("half a JSON text: exit %d with %q", code, stderr)
	}
}

func TestChatKeepsThinkingOutOfItsOutput(t *testing.T) {
	code, stdout, stderr := runTask(t, "chat", tinyChatWith(t, plainTurns+"<think>"), "--max-tokens", "5", "Hi.")
	if code != 0 || stdout != "\n" || strings.HasPrefix(stderr, "ebb:") {
		t.Errorf("exit %d with %q and %q", code, stdout, stderr)
	}
}

func TestChatNamesWhatIsWrong(t *testing.T) {
	folder := tinyChatWith(t, plainTurns)
	for _, c := range []struct {
		code int
		want string
		args []string
	}{
		{exitUsage, "in quotes", []string{"two", "words"}},
		{exitUsage, "prompt is empty", []string{" "}},
		{exitUsage, "UTF-8", []string{"\xff"}},
		{exitUsage, "put -- before it", []string{"- a list"}},
		{exitUsage, "--max-tokens is 0", []string{"--max-tokens", "0", "Hi."}},
		{exitUsage, "--search sample", []string{"--search", "beam", "--temperature", "0.5", "Hi."}},
		{exitUsage, "name of a file", []string{"--schema", "{}", "Hi."}},
		{exitFailure, "uniqueItems", []string{"--schema", saved(t, "set.json", `{"uniqueItems": true}`), "Hi."}},
		{exitFailure, "context of 8192 tokens", []string{strings.Repeat("a", 9000)}},
		{exitFailure, "ebb generate", []string{"--model", tinyChatBase, "Hi."}},
		{exitFailure, "recurses", []string{"--model", tinyChatWith(t, "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"), "Hi."}},
	} {
		if code, stdout, stderr := runTask(t, "chat", folder, c.args...); code != c.code || stdout != "" || !strings.Contains(stderr, c.want) {
			t.Errorf("%.40q: exit %d with %q and %q, want %d and %q", c.args, code, stdout, stderr, c.code, c.want)
		}
	}
	code, stdout, stderr := runApart(t, "Hi.\n\xff\nBye.\n", "chat", "--model", folder, "--json", "--max-tokens", "1")
	if code != exitFailure || strings.Count(stdout, "\n") != 1 || !strings.Contains(stderr, "line 2") {
		t.Errorf("a bad line: exit %d with %q and %q", code, stdout, stderr)
	}
}

func TestSIGTERMEndsAConversation(t *testing.T) {
	testsignal.Terminate(t, main, "}", "chat", "--json", "--max-tokens", "1", "--model", tinyChatWith(t, plainTurns))
}

func TestAPastedTextIsOneLine(t *testing.T) {
	got, err := io.ReadAll(joinPastedLines(bufio.NewReader(strings.NewReader("a\ré \x1b[200~b\rc\x1b[201~\rd"))))
	if want := "a\ré \x1b[200~b" + pastedLineEnd + "c\x1b[201~\rd"; string(got) != want || err != nil {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
}
