package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebbml/ebb/chat"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/internal/test/testkit"
)

// tinyModel returns one with random weights, and a template.
func tinyModel(t *testing.T) string {
	const template = "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}<|endoftext|>{% endfor %}{% if add_generation_prompt %}a:{% endif %}"
	dir := t.TempDir()
	testkit.Must(t, os.CopyFS(dir, os.DirFS("../../models/gpt2/testdata/tiny")))
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "chat_template.jinja"), []byte(template), 0o666))
	return dir
}

func fileOf(t *testing.T, lines string) string {
	path := filepath.Join(t.TempDir(), "a.jsonl")
	testkit.Must(t, os.WriteFile(path, []byte(lines), 0o666))
	return path
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

const greeting = `{"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Ahoy"}]}` + "\n"

func TestAResumedRunTeachesTheModelItsReply(t *testing.T) {
	s, out, merged := testkit.Scope(t), t.TempDir(), t.TempDir()
	args := []string{fileOf(t, strings.Repeat(greeting, 3)), "--model", tinyModel(t), "--out", out, "--merged", merged,
		"--epochs", "60", "--lr", "0.02", "--targets", "c_attn,c_fc,c_proj,lm_head"}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var said strings.Builder
	if code := command().Run(ctx, args, writerFunc(func(p []byte) (int, error) {
		if strings.Contains(string(p), "step 7 of") {
			cancel()
		}
		return len(p), nil
	}), &said); code != 130 {
		t.Fatalf("exit %d with %s", code, &said)
	}
	if code := command().Run(t.Context(), args, &said, &said); code != 0 || !strings.Contains(said.String(), "resuming after step 7 of 60") {
		t.Fatalf("exit %d with %s", code, &said)
	}
	for _, dir := range []string{out, merged} {
		model, err := chat.Load(t.Context(), s, dir)
		testkit.Must(t, err)
		reply, err := model.Reply(t.Context(), []chat.Message{{Role: chat.User, Content: "Hi"}}, chat.Options{Request: generate.Request{MaxTokens: 10}})
		if err != nil || reply.Content != "Ahoy" {
			t.Errorf("the reply is %q, %v", reply.Content, err)
		}
		testkit.Must(t, model.Close())
	}
}

func TestTheSampleTrains(t *testing.T) {
	testkit.CheckHoldings(t)
	var said strings.Builder
	code := command().Run(t.Context(), []string{"--model", tinyModel(t), "--out", t.TempDir(), "--epochs", "1"}, &said, &said)
	if code != 0 || !strings.Contains(said.String(), "32 conversations") || !strings.Contains(said.String(), "step 8 of 8") {
		t.Errorf("exit %d with %s", code, &said)
	}
}

func TestABadConversationIsNamed(t *testing.T) {
	testkit.CheckHoldings(t)
	model := tinyModel(t)
	for line, want := range map[string]string{
		`{"prompt": "Hi", "completion": "Ahoy"}`:                      `no key is named "Messages"; there are "completion", "prompt"`,
		`{"messages": [{"role": "user", "content": "Hi"}]}`:           "no message of the assistant",
		`{"messages": [{"from": "human", "value": "Hi"}]}`:            `unknown field "from"`,
		strings.Replace(greeting, `"user"`, `"human"`, 1):             `the role is "human"`,
		strings.Replace(greeting, `"Ahoy"`, `null`, 1):                "has no content",
		strings.Replace(greeting, `"Ahoy"`, `"Ahoy", "weight": 0`, 1): `unknown field "weight"`,
		strings.Replace(greeting, `]}`, `], "tools": [{}]}`, 1):       "does not read tools",
		strings.Replace(greeting, "Hi", strings.Repeat("a", 99), 1):   "--length is 50",
		`{"messages": [`: "cut short",
	} {
		var said strings.Builder
		code := command().Run(t.Context(), []string{fileOf(t, greeting+line), "--model", model, "--out", t.TempDir(), "--length", "50"}, &said, &said)
		if code != 1 || !strings.Contains(said.String(), "a.jsonl, line 2: ") || !strings.Contains(said.String(), want) {
			t.Errorf("%s gives exit %d with %s", line, code, &said)
		}
	}
}
