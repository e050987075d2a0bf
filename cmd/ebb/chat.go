package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/chat"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/generate/schema"
)

type chatFlags struct {
	model, system, schema string
	maxTokens             int
	json, noThinking      bool
	search                searchFlags
	runtime               runtimeFlags
}

func chatCommand() *cobra.Command {
	var f chatFlags
	cmd := &cobra.Command{
		Use:   "chat [flags] [PROMPT]",
		Short: "Ask a chat model a question, or hold a conversation",
		Long: `Print the answer to PROMPT as the model writes it. If PROMPT is -, it is all of
standard input.

With no PROMPT, each line of standard input is a turn of one conversation. On a
terminal, Ctrl-C stops a reply and Ctrl-D ends the conversation.

A model's thinking goes to standard error. A model from the Hugging Face hub is
downloaded on first use. What the flags leave open follows the model's
generation_config.json.`,
		Example: `  ebb chat "Why are there two tides a day?"
  ebb chat --system "Answer in one sentence."
  ebb chat --system "Summarise the user's text." - < letter.txt
  ebb chat --schema city.json "Describe Lisbon."
  ebb chat --model ./model-Q4_K_M.gguf --temperature 0.7`,
		Args:              expectArgs(0, 1, "one PROMPT, in quotes if it has spaces, or none for a conversation"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              f.run,
	}
	cmd.SetFlagErrorFunc(explainDashInPrompt)
	flags := cmd.Flags()
	flags.SortFlags = false
	modelFlag(cmd, &f.model, "HuggingFaceTB/SmolLM2-360M-Instruct")
	flags.StringVar(&f.system, "system", "", "the `text` of a system message, which instructs the model")
	flags.IntVar(&f.maxTokens, "max-tokens", 0, "the most tokens in a reply (default the model's own limit, or its context)")
	flags.StringVar(&f.schema, "schema", "", "a `file` with a JSON Schema that each reply must follow")
	flags.BoolVar(&f.noThinking, "no-thinking", false, "have a model that thinks, such as Qwen3, answer at once")
	f.search.register(cmd)
	flags.BoolVar(&f.json, "json", false, "print an object for each reply: text, tokens, stop, tokens_per_second, peak_bytes and more")
	f.runtime.register(cmd)
	return withTrace(cmd)
}

func (f *chatFlags) run(cmd *cobra.Command, args []string) error {
	// These come first, so that a mistake shows before any download.
	opts, err := f.options(cmd)
	if err != nil {
		return err
	}
	prompt, err := readPrompt(cmd, args)
	if err != nil {
		return err
	}
	s, err := f.runtime.newScope(cmd)
	if err != nil {
		return err
	}
	defer s.Close()
	repo, err := openModel(cmd.Context(), f.model, cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	model, err := chat.LoadRepo(cmd.Context(), s, repo, f.runtime.options())
	if errors.Is(err, chat.ErrNoTemplate) {
		return fmt.Errorf("%w, or use ebb generate", err)
	} else if err != nil {
		return err
	}
	defer model.Close()

	if opts.Search, err = f.search.choose(cmd, model.Generator().Spec().Settings.Search); err != nil {
		return err
	}
	t := &talk{Conversation: model.NewConversation(), scope: s, json: f.json, stdout: cmd.OutOrStdout(), stderr: cmd.ErrOrStderr()}
	if t.Options = opts; cmd.Flags().Changed("system") {
		t.Messages = []chat.Message{{Role: chat.System, Content: asTyped(f.system)}}
	}
	switch {
	case len(args) > 0:
		return t.turn(cmd.Context(), prompt)
	case onTerminal(cmd.InOrStdin()) && onTerminal(t.stderr):
		return t.onTerminal(cmd.Context())
	}
	return t.fromLines(cmd.Context(), cmd.InOrStdin())
}

func (f *chatFlags) options(cmd *cobra.Command) (opts chat.Options, err error) {
	switch _, err := f.search.choose(cmd, nil); {
	case err != nil:
		return opts, err
	case cmd.Flags().Changed("max-tokens") && f.maxTokens < 1:
		return opts, usagef("--max-tokens is %d, and must be at least 1", f.maxTokens)
	case !utf8.ValidString(f.system):
		return opts, usagef("--system is not valid UTF-8")
	}
	opts.MaxTokens, opts.NoThinking = f.maxTokens, f.noThinking
	if !cmd.Flags().Changed("schema") {
		return opts, nil
	}
	if strings.HasPrefix(f.schema, "{") {
		return opts, usagef("--schema takes the name of a file, and not the schema itself")
	}
	file, err := openInterruptibly(cmd.Context(), f.schema)
	if err != nil {
		return opts, fmt.Errorf("--schema: %w", err)
	}
	defer file.Close()
	text, err := readWhole(cmd.Context(), file)
	if err == nil {
		opts.Schema, err = schema.Parse([]byte(text))
	}
	if err != nil {
		return opts, fmt.Errorf("%s: %w", quoteUnprintable(f.schema), err)
	}
	return opts, nil
}

// A talk prints the replies of one conversation.
type talk struct {
	*chat.Conversation
	scope          ebb.Scope
	json           bool
	stdout, stderr io.Writer
}

type chatReport struct {
	generateReport
	Thinking     string        `json:"thinking,omitempty"`
	Stop         generate.Stop `json:"stop"`
	PromptTokens int           `json:"prompt_tokens"`
	CachedTokens int           `json:"cached_tokens"`
}

func (t *talk) turn(ctx context.Context, text string) (err error) {
	if !slices.ContainsFunc(t.Messages, func(m chat.Message) bool { return m.Role == chat.User }) {
		text = chat.WithDescriptions(text, t.Options.Schema)
	}
	if t.json {
		err = t.report(ctx, text)
	} else {
		err = t.stream(ctx, text)
	}
	if err != nil || t.Last.Stop == generate.EndOfText || t.Last.Stop == generate.StopString {
		return err
	}
	cut := fmt.Errorf("the reply was cut off after %d tokens, by the %s", len(t.Last.Tokens), t.Last.Stop)
	if t.Options.Schema != nil {
		return cut // half of a JSON text is of no use
	}
	fmt.Fprintln(t.stderr, "ebb:", cut)
	return nil
}

func (t *talk) stream(ctx context.Context, text string) error {
	answer, thinking := lineWriter{out: t.stdout}, lineWriter{out: t.stderr}
	var failure error
	for delta, err := range t.Say(ctx, text) {
		if thinking.write(delta.Thinking); delta.Content != "" {
			thinking.endLine()
		}
		if answer.write(delta.Content); err != nil || answer.err != nil {
			failure = err
			break
		}
	}
	thinking.endLine()
	answer.open = answer.open || failure == nil && t.Last.Content == ""
	answer.endLine()
	return errors.Join(failure, answer.err)
}

func (t *talk) report(ctx context.Context, text string) error {
	start := time.Now()
	for _, err := range t.Say(ctx, text) {
		if err != nil {
			return err
		}
	}
	reply := t.Last
	return printJSON(t.stdout, chatReport{
		generateReport: newGenerateReport(reply.Content, reply.Tokens, time.Since(start), t.scope),
		Thinking:       reply.Thinking, Stop: reply.Stop, PromptTokens: reply.PromptTokens, CachedTokens: reply.CachedTokens,
	})
}

// A lineWriter knows whether it has left a line open, and keeps its first error.
type lineWriter struct {
	out  io.Writer
	open bool
	err  error
}

func (w *lineWriter) write(text string) {
	if text != "" && w.err == nil {
		_, w.err = io.WriteString(w.out, text)
		w.open = !strings.HasSuffix(text, "\n")
	}
}

func (w *lineWriter) endLine() {
	if w.open {
		w.write("\n")
	}
}
