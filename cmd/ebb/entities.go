package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/task"
)

type entitiesFlags struct {
	model   string
	input   inputFlags
	runtime runtimeFlags
}

func entitiesCommand() *cobra.Command {
	var f entitiesFlags
	cmd := &cobra.Command{
		Use:        "entities [flags] [FILE...]",
		SuggestFor: []string{"ner"},
		Short:      "Find the names of people, places and organisations in texts",
		Long: `Print a line of JSON for each text in the FILEs, or in standard input, with its entities.
Each has a label, a score, and its start and end in bytes of that text.

A text is a line of a plain file, or one column of a record in CSV, TSV or JSON
Lines. With --format whole it is a whole file, which suits prose whose sentences
run across lines. A text may be longer than the model's limit.` + inputHelp,
		Example: `  ebb entities --text "Ada Lovelace was born in London."
  ebb entities --format whole articles/*.txt
  ebb entities --column body --id key tickets.csv`,
		RunE: f.run,
	}
	cmd.Flags().SortFlags = false
	modelFlag(cmd, &f.model, "dslim/bert-base-NER")
	f.input.register(cmd)
	f.runtime.registerONNX(cmd)
	return withTrace(cmd)
}

type entitiesReport struct {
	place
	Entities []task.Entity `json:"entities"`
}

func (f *entitiesFlags) run(cmd *cobra.Command, paths []string) error {
	if err := f.input.choose(cmd, paths); err != nil {
		return err
	}
	return withModel(cmd, &f.runtime, f.model, models.LoadEntityFinder, func(finder task.EntityFinder) error {
		job := textJob[[]task.Entity]{
			input: &f.input, model: finder, verb: "read", predict: finder.FindEntities,
			write: func(out io.Writer, o outcome[[]task.Entity]) error {
				return o.print(out, entitiesReport{o.place, append([]task.Entity{}, o.result...)}) // none is [], not null
			},
		}
		return job.run(cmd)
	})
}
