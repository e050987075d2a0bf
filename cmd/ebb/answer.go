package main

import (
	"cmp"
	"context"
	"io"
	"math"

	"github.com/spf13/cobra"

	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/task"
)

type answerFlags struct {
	model   string
	input   inputFlags
	runtime runtimeFlags
}

func answerCommand() *cobra.Command {
	var f answerFlags
	f.input.plain = "whole"
	cmd := &cobra.Command{
		Use:        "answer [flags] QUESTION [FILE...]",
		SuggestFor: []string{"ask", "qa", "question"},
		Short:      "Find the words in a passage that answer a question",
		Long: `Print a line of JSON for each passage in the FILEs, or in standard input, with the part
that best answers QUESTION: its text, a score, and its start and end in bytes.

A passage is a whole plain file, or one column of a record in CSV, TSV or JSON Lines.
With --format lines it is a line. A passage may be longer than the model's limit.` + inputHelp,
		Example: `  ebb answer "Who signed it?" letter.txt
  ebb answer "Where was Ada born?" --text "Ada Lovelace was born in London."
  ebb answer --column body --id key "What is broken?" tickets.csv`,
		Args: expectArgs(1, math.MaxInt, "a QUESTION, in quotes"),
		RunE: f.run,
	}
	cmd.Flags().SortFlags = false
	modelFlag(cmd, &f.model, "distilbert/distilbert-base-cased-distilled-squad")
	f.input.register(cmd)
	f.runtime.registerONNX(cmd)
	return withTrace(cmd)
}

type answerReport struct {
	place
	Answer task.Span `json:"answer"`
}

func (f *answerFlags) run(cmd *cobra.Command, args []string) error {
	question := args[0]
	if err := cmp.Or(checkPhrase("question", question), f.input.choose(cmd, args[1:])); err != nil {
		return err
	}
	return withModel(cmd, &f.runtime, f.model, models.LoadAnswerer, func(answerer task.Answerer) error {
		job := textJob[task.Span]{
			input: &f.input, model: answerer, verb: "read", skipsBlank: true,
			predict: func(ctx context.Context, passages []string) ([]task.Span, error) {
				questions := make([]task.Question, len(passages))
				for i, passage := range passages {
					questions[i] = task.Question{Text: question, Passage: passage}
				}
				return answerer.Answer(ctx, questions)
			},
			write: func(out io.Writer, o outcome[task.Span]) error { return o.print(out, answerReport{o.place, o.result}) },
		}
		return job.run(cmd)
	})
}
