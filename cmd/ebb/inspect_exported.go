package main

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine/exported"
	"github.com/ebbml/ebb/engine/tensorflow"
)

// inspectExported loads a model, since only its engine can say what it takes and gives.
func inspectExported(out io.Writer, e *exported.Engine, path, signature string) error {
	s := ebb.NewScope()
	defer s.Close()
	model, err := exported.Load(s, path, tensorflow.WithSignature(signature))
	if err != nil {
		return suggestFlag(err, "--signature")
	}
	buffered := bufio.NewWriter(out)
	table := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
	list := func(role string, ports []ebb.Port) {
		for _, p := range ports {
			fmt.Fprintf(table, "%s\t%s\t%v\t%s\n", role, tableCell(p.Name), p.DType, shapeCell(p.Shape))
		}
	}
	fmt.Fprintln(table, "ROLE\tNAME\tTYPE\tSHAPE")
	list("input", model.Inputs())
	list("output", model.Outputs())
	fmt.Fprintf(table, "\n%s, for the engine %s\n", e.Format, e.Name)
	if err := table.Flush(); err != nil {
		return err
	}
	return buffered.Flush()
}

func shapeCell(shape []int) string {
	if shape == nil {
		return "any"
	}
	return strings.ReplaceAll(fmt.Sprint(shape), "-1", "?")
}
