package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/task"
)

type rerankFlags struct {
	model   string
	top     int
	input   inputFlags
	runtime runtimeFlags
}

func rerankCommand() *cobra.Command {
	var f rerankFlags
	cmd := &cobra.Command{
		Use:   "rerank [flags] QUERY [FILE...]",
		Short: "Order passages by how well they answer a query",
		Long: `Print the passages in the FILEs, or in standard input, that best answer QUERY. Each is
a line of JSON with its place, score and text, and the best comes first.

A passage is a line of a plain file, or one column of a record in CSV, TSV or JSON
Lines. One that is over the model's limit is truncated, and is reported.` + inputHelp,
		Example: `  ebb rerank "When is low tide?" passages.txt
  ebb rerank --top 3 --column answer --id key "How do I get a refund?" faq.csv
  ebb rerank --format whole "When is low tide?" notes/*.txt
  ebb rerank "When is low tide?" --text "The tide is out at six." --text "Crabs walk sideways."`,
		Args: expectArgs(1, math.MaxInt, "a QUERY, in quotes if it has spaces"),
		RunE: f.run,
	}
	cmd.Flags().SortFlags = false
	modelFlag(cmd, &f.model, "cross-encoder/ms-marco-MiniLM-L6-v2")
	cmd.Flags().IntVar(&f.top, "top", 10, "how many passages to print, or 0 for all, which are then held in memory")
	f.input.register(cmd)
	f.runtime.registerONNX(cmd)
	return withTrace(cmd)
}

type rankedPassage struct {
	place
	Score     float32 `json:"score"`
	Text      string  `json:"text"`
	Truncated bool    `json:"truncated,omitempty"`
	logit     float32
}

// A ranking keeps the best of the passages that it is given.
type ranking struct {
	top      int // 0 keeps all
	passages []rankedPassage
	seen     int
}

func (r *ranking) add(p rankedPassage) {
	// Sorting only when the list has doubled keeps the cost of each passage logarithmic.
	if r.passages, r.seen = append(r.passages, p), r.seen+1; r.top > 0 && len(r.passages)/2 >= r.top {
		r.sort()
	}
}

// sort keeps equal passages in the order of the input.
func (r *ranking) sort() {
	// Logits still differ where scores have rounded to 0 or 1.
	slices.SortStableFunc(r.passages, func(a, b rankedPassage) int {
		return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(b.logit, a.logit))
	})
	if r.top > 0 && len(r.passages) > r.top {
		r.passages = slices.Delete(r.passages, r.top, len(r.passages))
	}
}

func (f *rerankFlags) run(cmd *cobra.Command, args []string) error {
	if f.top < 0 {
		return usagef("--top is %d, and cannot be negative", f.top)
	}
	query, best := args[0], ranking{top: f.top}
	if err := cmp.Or(checkPhrase("query", query), f.input.choose(cmd, args[1:])); err != nil {
		return err
	}
	err := withModel(cmd, &f.runtime, f.model, models.LoadReranker, func(reranker task.Reranker) error {
		job := textJob[task.Match]{
			input: &f.input, model: reranker, verb: "scored", silent: true, skipsBlank: true,
			predict: func(ctx context.Context, texts []string) ([]task.Match, error) {
				matches, err := reranker.Rank(ctx, query, texts)
				inOrder := make([]task.Match, len(texts))
				for _, m := range matches {
					inOrder[m.Index] = m
				}
				return inOrder, err
			},
			usage: func(m task.Match) task.Usage { return m.Usage },
			write: func(_ io.Writer, o outcome[task.Match]) error {
				if o.err == nil {
					best.add(rankedPassage{o.place, o.result.Score, o.text, o.truncated, o.result.Logit})
				}
				return nil
			},
		}
		return job.run(cmd)
	})
	// A job that stopped early prints nothing, since its ranking would pass for the whole input's.
	if err != nil && !errors.Is(err, errBadInputs) {
		return err
	}
	best.sort()
	out := bufio.NewWriter(cmd.OutOrStdout())
	for _, p := range best.passages {
		if err := printJSON(out, p); err != nil {
			return err
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}
	if best.seen > len(best.passages) && !cmd.Flags().Changed("top") {
		fmt.Fprintf(cmd.ErrOrStderr(), "ebb: these are the best %d of %d passages; --top 0 prints all\n", len(best.passages), best.seen)
	}
	return err
}
