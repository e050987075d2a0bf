package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine/exported"
	"github.com/ebbml/ebb/engine/tensorflow"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/onnx"
)

// A portRow is an input or output as inspect prints it.
type portRow struct{ role, name, kind, shape string }

// inspectExported loads a model, since only its engine can say what it takes and gives.
func inspectExported(out io.Writer, e *exported.Engine, path, signature string) error {
	s := ebb.NewScope()
	defer s.Close()
	model, err := exported.Load(s, path, tensorflow.WithSignature(signature))
	if err != nil {
		return suggestFlag(err, "--signature")
	}
	var rows []portRow
	list := func(role string, ports []ebb.Port) {
		for _, p := range ports {
			rows = append(rows, portRow{role, p.Name, p.DType.String(), shapeCell(p.Shape)})
		}
	}
	list("input", model.Inputs())
	list("output", model.Outputs())
	return printPorts(out, rows, fmt.Sprintf("%s, for the engine %s", e.Format, e.Name))
}

// inspectONNX reads no weights, and describes even a model that cannot run.
func inspectONNX(out io.Writer, path string) error {
	model, err := onnxfile.Read(path)
	refusal := onnx.Check(path)
	if err != nil {
		return cmp.Or(refusal, err) // which also knows other kinds of file
	}
	// Old files list every initializer as an input too.
	isWeight := map[string]bool{}
	for _, t := range model.Graph.Initializers {
		isWeight[t.Name] = true
	}
	var rows []portRow
	add := func(role string, p onnxfile.Port) {
		if t := p.Type; t != nil && t.Kind == onnxfile.TensorKind {
			rows = append(rows, portRow{role, p.Name, t.Element.String(), shapeCell(t.Shape)})
		} else {
			rows = append(rows, portRow{role, p.Name, t.String(), "-"})
		}
	}
	for _, p := range model.Graph.Inputs {
		if !isWeight[p.Name] {
			add("input", p)
		}
	}
	for _, p := range model.Graph.Outputs {
		add("output", p)
	}
	summary := "ONNX model, for the engine " + builtInEngine
	if refusal != nil {
		summary = "ONNX model, which the engine " + builtInEngine + " cannot run:\n" + quoteUnprintable(errors.Unwrap(refusal).Error())
	}
	if errors.Is(refusal, errors.ErrUnsupported) {
		summary += "\nONNX Runtime may run it, with --engine onnx"
	}
	return printPorts(out, rows, summary)
}

func printPorts(out io.Writer, rows []portRow, summary string) error {
	buffered := bufio.NewWriter(out)
	table := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ROLE\tNAME\tTYPE\tSHAPE")
	for _, r := range rows {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", r.role, tableCell(r.name), tableCell(r.kind), tableCell(r.shape))
	}
	fmt.Fprintf(table, "\n%s\n", summary)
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
