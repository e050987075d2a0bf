package main

import (
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/task"
)

const (
	defaultImageClassifier    = "microsoft/resnet-50"
	defaultClassifier         = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
	defaultZeroShotClassifier = "cross-encoder/nli-MiniLM2-L6-H768"

	// headingRunes is how much of a text stands above its scores.
	headingRunes = 70
)

type classifyFlags struct {
	model    string
	top      int
	json     bool
	labels   []string
	zeroShot task.ZeroShotOptions
	input    inputFlags
	runtime  runtimeFlags
}

func classifyCommand() *cobra.Command {
	var f classifyFlags
	cmd := &cobra.Command{
		Use:   "classify [flags] [IMAGE... | FILE...]",
		Short: "Say what images show, or label texts",
		Long: `Print the most likely classes of each IMAGE: a JPEG, PNG, WebP, GIF, BMP or TIFF file.
Or print those of each text in the FILEs, or in standard input. A text is a line
of a plain file, or one column of a record in CSV, TSV or JSON Lines.

The default model depends on the input:
  images     ` + defaultImageClassifier + `
  texts      ` + defaultClassifier + `, for sentiment
  --labels   ` + defaultZeroShotClassifier + inputHelp,
		Example: `  ebb classify cat.jpg
  ebb classify --top 1 --json photos/*
  ebb classify --model microsoft/resnet-18 cat.jpg
  ebb classify --text "A gripping film"
  ebb classify --json --column review --id sku reviews.csv
  ebb classify --labels billing,delivery,returns tickets.txt`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	modelFlag(cmd, &f.model, "")
	flags.IntVar(&f.top, "top", 5, "how many classes to print for each input")
	flags.BoolVar(&f.json, "json", false, "print a line for each input, with an object that names it and has scores or error")
	flags.StringArrayVar(&f.labels, "labels", nil, "your own `classes` for texts, with commas between them")
	flags.StringVar(&f.zeroShot.Template, "template", "", "with --labels, a `sentence` that is true of a text whose label is {} (default \"This example is {}.\")")
	flags.BoolVar(&f.zeroShot.MultiLabel, "multi-label", false, "with --labels, score each label by itself, since several may apply")
	f.input.register(cmd)
	f.runtime.registerONNX(cmd)
	return withTrace(cmd)
}

func (f *classifyFlags) check(cmd *cobra.Command) (err error) {
	switch {
	case f.top < 1:
		return usagef("--top is %d, and must be at least 1", f.top)
	case f.labels == nil:
		return refuseFlags(cmd, "needs --labels", "template", "multi-label")
	case cmd.Flags().Changed("template") && !strings.Contains(f.zeroShot.Template, "{}"):
		return usagef("--template is %q, and needs {} where the label goes", f.zeroShot.Template)
	}
	f.labels, err = splitLabels(f.labels)
	return err
}

// splitLabels reads each list as a row of CSV, so that quotes can keep a comma in a label.
func splitLabels(lists []string) (labels []string, err error) {
	for _, list := range lists {
		row := csv.NewReader(strings.NewReader(strings.ReplaceAll(list, "\n", ",")))
		row.TrimLeadingSpace, row.LazyQuotes = true, true
		fields, _ := row.Read() // With lazy quotes, only an empty list fails.
		for _, label := range fields {
			if label = strings.TrimSpace(label); label != "" && !slices.Contains(labels, label) {
				labels = append(labels, label)
			}
		}
	}
	if len(labels) == 0 {
		return nil, usagef("--labels is empty, and needs a list such as sport,politics")
	}
	return labels, nil
}

func (f *classifyFlags) run(cmd *cobra.Command, paths []string) error {
	if err := f.check(cmd); err != nil {
		return err
	}
	if len(paths) == 0 && cmd.Flags().NFlag() == 0 && onTerminal(cmd.InOrStdin()) {
		return usagef("expected at least one IMAGE, a FILE of texts, or --text")
	}
	s, err := f.runtime.newScope(cmd)
	if err != nil {
		return err
	}
	defer s.Close()

	onTexts := modelUse{task.Classify, defaultClassifier, func() error { return f.input.choose(cmd, paths) }}
	if f.labels != nil {
		onTexts.kind, onTexts.fallback = task.ClassifyZeroShot, defaultZeroShotClassifier
	}
	guessTexts := f.labels != nil || slices.ContainsFunc(textFlagNames, cmd.Flags().Changed) ||
		!slices.ContainsFunc(paths, func(path string) bool { return !isText(path) })
	repo, images, err := f.runtime.chooseUse(cmd, f.model, !guessTexts, onTexts,
		modelUse{task.ClassifyImages, defaultImageClassifier, func() error { return checkImageArgs(cmd, paths, "labels") }})
	switch {
	case err != nil:
		return err
	case images:
		return f.classifyImages(cmd, s, repo, paths)
	}
	return f.classifyTexts(cmd, s, repo)
}

type classifyReport struct {
	Image  string       `json:"image"`
	Scores []task.Score `json:"scores,omitempty"`
	Error  string       `json:"error,omitempty"`
}

func (f *classifyFlags) classifyImages(cmd *cobra.Command, s ebb.Scope, repo *hub.Repo, paths []string) error {
	classifier, err := models.LoadImageClassifier(cmd.Context(), s, repo, f.runtime.optionsFor(cmd.Context(), repo)...)
	if err != nil {
		return err
	}
	defer classifier.Close()
	return imageJob[task.Classification]{
		predict: classifier.ClassifyImages,
		write: func(path string, c task.Classification, unread error) error {
			if f.json {
				return printJSON(cmd.OutOrStdout(), classifyReport{path, f.best(c), errorText(unread)})
			}
			return printScores(cmd.OutOrStdout(), quoteUnprintable(path), f.best(c))
		},
	}.run(cmd, paths)
}

type textScores struct {
	place
	Scores    []task.Score `json:"scores"`
	Truncated bool         `json:"truncated,omitempty"`
}

func (f *classifyFlags) classifyTexts(cmd *cobra.Command, s ebb.Scope, repo *hub.Repo) error {
	job := textJob[task.Classification]{
		input: &f.input, verb: "classified",
		usage: func(c task.Classification) task.Usage { return c.Usage },
		write: func(out io.Writer, o outcome[task.Classification]) error {
			if f.json {
				return o.print(out, textScores{o.place, f.best(o.result), o.truncated})
			}
			return printScores(out, heading(o.place, o.text), f.best(o.result))
		},
	}
	if f.labels == nil {
		classifier, err := models.LoadClassifier(cmd.Context(), s, repo, f.runtime.optionsFor(cmd.Context(), repo)...)
		if err != nil {
			return err
		}
		defer classifier.Close()
		job.model, job.predict = classifier, classifier.Classify
		return job.run(cmd)
	}
	classifier, err := models.LoadZeroShotClassifier(cmd.Context(), s, repo, f.runtime.optionsFor(cmd.Context(), repo)...)
	if err != nil {
		return err
	}
	defer classifier.Close()
	job.model, job.predict = classifier, func(ctx context.Context, texts []string) ([]task.Classification, error) {
		return classifier.ClassifyAs(ctx, texts, f.labels, f.zeroShot)
	}
	return job.run(cmd)
}

func (f *classifyFlags) best(c task.Classification) []task.Score {
	return c.Scores[:min(f.top, len(c.Scores))]
}

// heading names a text by its start, after its id or the name of the file that it fills.
func heading(p place, text string) string {
	text = strings.Join(strings.Fields(text), " ")
	start := fmt.Sprintf("%.*s", headingRunes, text)
	if start != text {
		start += "..."
	}
	switch start = quoteUnprintable(start); {
	case p.ID != nil:
		return quoteUnprintable(string(p.ID)) + ": " + start
	case p.Line == 0 && p.File != "":
		return quoteUnprintable(p.File) + ": " + start
	}
	return start
}

// printScores prints nothing for an input that failed, and so has no scores.
func printScores(out io.Writer, heading string, scores []task.Score) error {
	if len(scores) == 0 {
		return nil
	}
	var text strings.Builder
	fmt.Fprintln(&text, heading)
	for _, score := range scores {
		fmt.Fprintf(&text, "%7.2f%%  %s\n", 100*score.Probability, quoteUnprintable(score.Label))
	}
	_, err := io.WriteString(out, text.String())
	return err
}
