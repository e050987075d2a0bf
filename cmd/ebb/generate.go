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

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/task"
)

type generateFlags struct {
	model     string
	maxTokens int
	json      bool
	search    searchFlags
	runtime   runtimeFlags
}

func generateCommand() *cobra.Command {
	var f generateFlags
	cmd := &cobra.Command{
		Use:   "generate [flags] PROMPT",
		Short: "Continue a text with a language model",
		Long: `Print PROMPT, and its continuation as the model writes it.

The text ends when the model ends it, at --max-tokens, or when it fills the
model's context. A model from the Hugging Face hub is downloaded on first use.
What the flags leave open follows the model's generation_config.json.`,
		Example: `  ebb generate "The tide goes out and"
  ebb generate --search contrastive --max-tokens 200 "The tide goes out and"
  ebb generate --model distilbert/distilgpt2 --search sample --top-p 0.9 --seed 7 "Once upon a time"
  ebb generate --search beam --beams 5 --json "The moon"
  ebb generate --weights int8 --max-tokens 500 "The tide goes out and"
  ebb generate --model ./my-gpt2 --budget 64MiB -- "- a prompt that starts with a dash"`,
		Args:              expectArgs(1, 1, "one PROMPT, in quotes if it has spaces"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	cmd.SetFlagErrorFunc(explainDashInPrompt)
	flags := cmd.Flags()
	flags.SortFlags = false
	modelFlag(cmd, &f.model, "openai-community/gpt2")
	flags.IntVar(&f.maxTokens, "max-tokens", 50, "the most tokens to add; a limit in the model's files replaces the default")
	f.search.register(cmd)
	flags.BoolVar(&f.json, "json", false, "print one object: text, tokens, tokens_per_second and peak_bytes")
	f.runtime.register(cmd)
	return withTrace(cmd)
}

func explainDashInPrompt(_ *cobra.Command, err error) error {
	if text := err.Error(); strings.HasPrefix(text, "unknown ") || strings.HasPrefix(text, "bad flag syntax") {
		return fmt.Errorf("%w\nIf the prompt starts with a dash, put -- before it", err)
	}
	return err
}

func (f *generateFlags) run(cmd *cobra.Command, prompt string) error {
	_, err := f.search.choose(cmd, nil) // so that a mistake shows before any download
	switch {
	case err != nil:
		return err
	case f.maxTokens < 1:
		return usagef("--max-tokens is %d, and must be at least 1", f.maxTokens)
	case prompt == "":
		return usagef("the prompt is empty")
	case !utf8.ValidString(prompt):
		return usagef("the prompt is not valid UTF-8")
	}
	s, err := f.runtime.newScope(cmd)
	if err != nil {
		return err
	}
	defer s.Close()

	ctx, stdout, stderr := cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr()
	w, err := loadWriter(ctx, s, f.model, stderr, f.runtime.options())
	if err != nil {
		return err
	}
	opts, err := f.options(cmd, w.model.Spec().Settings)
	if err != nil {
		return err
	}
	var text strings.Builder
	out := stdout
	if f.json {
		out = &text
	}
	start := time.Now()
	result, err := w.write(ctx, s, out, prompt, opts)
	elapsed := time.Since(start)
	if f.json && err == nil {
		err = printJSON(stdout, newGenerateReport(text.String(), result.Tokens, elapsed, s))
	} else if !f.json && w.started {
		if _, lineErr := fmt.Fprintln(stdout); err == nil {
			err = lineErr
		}
	}
	if errors.Is(err, ebb.ErrOutOfMemory) && w.needs > 0 {
		return fmt.Errorf("%w\nthis generation may need %s beside the weights", err, humanize.IBytes(uint64(w.needs)))
	}
	if result.Stop == generate.EndOfContext {
		fmt.Fprintf(stderr, "ebb: stopped at the end of the model's context of %d tokens\n", w.model.Spec().Context)
	}
	return err
}

// options follows the flags that were given, and for the rest the model's own settings.
func (f *generateFlags) options(cmd *cobra.Command, own generate.Settings) (opts generate.Options, err error) {
	if cmd.Flags().Changed("max-tokens") || own.MaxTokens == 0 && own.MaxLength == 0 {
		opts.MaxTokens = f.maxTokens
	}
	opts.Search, err = f.search.choose(cmd, own.Search)
	return opts, err
}

type generateReport struct {
	Text            string  `json:"text"`
	Tokens          []int   `json:"tokens"`
	TokensPerSecond float64 `json:"tokens_per_second"`
	PeakBytes       int64   `json:"peak_bytes"`
}

func newGenerateReport(text string, tokens []int, elapsed time.Duration, s ebb.Scope) generateReport {
	return generateReport{
		Text:            text,
		Tokens:          append([]int{}, tokens...),
		TokensPerSecond: float64(len(tokens)) / max(elapsed, time.Nanosecond).Seconds(),
		PeakBytes:       s.Stats().PeakBytes,
	}
}

// A writer continues one text.
type writer struct {
	model   task.Generator
	needs   int64 // the memory that the generation may need
	started bool  // whether the prompt has been printed
}

func loadWriter(ctx context.Context, s ebb.Scope, name string, stderr io.Writer, opts ...task.Option) (*writer, error) {
	repo, err := openModel(ctx, name, stderr)
	if err != nil {
		return nil, err
	}
	model, err := models.LoadGenerator(ctx, s, repo, opts...)
	return &writer{model: model}, err
}

// write prints the prompt, if the model accepts it, and then each new token but
// one that ends the text.
func (w *writer) write(ctx context.Context, s ebb.Scope, out io.Writer, prompt string, opts generate.Options) (generate.Result, error) {
	ids, err := w.model.Tokenizer().Encode(prompt)
	if err != nil {
		return generate.Result{}, err
	}
	opts.Tokenizer = w.model.Tokenizer()
	if w.needs, err = generate.Memory(w.model, [][]int{ids}, opts); err != nil {
		return generate.Result{}, err
	}
	w.started = true
	if _, err := io.WriteString(out, prompt); err != nil {
		return generate.Result{}, err
	}
	decoder, ends := w.model.Tokenizer().NewDecoder(), w.model.Spec().EndTokens
	opts.Stream = func(_, token int) error {
		if slices.Contains(ends, token) {
			return nil
		}
		piece, err := decoder.Next(token)
		if err == nil {
			_, err = io.WriteString(out, piece)
		}
		return err
	}
	results, err := generate.Run(ctx, s, w.model, [][]int{ids}, opts)
	if err != nil {
		return generate.Result{}, err
	}
	_, err = io.WriteString(out, decoder.Flush())
	return results[0], err
}
