package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/exported"
)

const probeTimeout = 2 * time.Minute

// An engineReport says whether an engine can be used.
type engineReport struct {
	Name    string `json:"name"`
	Status  string `json:"status"`
	Version string `json:"version,omitempty"`
	Library string `json:"library,omitempty"`
	Install string `json:"install,omitempty"`
	Error   string `json:"error,omitempty"`
}

const statusReady, statusMissing, statusUnusable = "ready", "missing", "unusable"

func enginesCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "engines [flags] [NAME]",
		Short: "Say which engines are installed, and how to install the others",
		Long: `List each engine with its version and library, or with the command that installs
it. With a NAME, list only that one, and exit with 1 unless it is ready.

A library is looked for where EBB_TORCH, EBB_TENSORFLOW, EBB_MXNET or EBB_ONNX
says, or else in the active Python or conda environment and on the system's path.`,
		Example:   "  ebb engines\n  ebb engines onnx || pip install onnxruntime",
		Args:      expectArgs(0, 1, "at most one NAME"),
		ValidArgs: engineNames(true),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				reports := probeEngines(cmd.Context())
				if err := cmd.Context().Err(); err != nil {
					return err
				}
				return printEngines(cmd.OutOrStdout(), asJSON, reports...)
			}
			report, err := probeEngine(args[0])
			if err == nil {
				err = printEngines(cmd.OutOrStdout(), asJSON, report)
			}
			if err == nil && report.Status != statusReady {
				err = fmt.Errorf("%s is %s", report.Name, report.Status)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line for each engine, with an object: name, status, and version and library or install and error")
	return cmd
}

var builtInReport = engineReport{Name: builtInEngine, Status: statusReady, Library: "built in"}

// probeEngine loads an engine's library into this process.
func probeEngine(name string) (engineReport, error) {
	e := exported.Named(name)
	if name == builtInEngine {
		return builtInReport, nil
	} else if e == nil {
		return engineReport{}, unknownEngine(name, true)
	}
	info, err := e.Find()
	if err == nil {
		return engineReport{Name: name, Status: statusReady, Version: info.Version, Library: info.Path}, nil
	}
	report := engineReport{Name: name, Status: statusUnusable, Error: err.Error()}
	if errors.Is(err, engine.ErrNotFound) {
		report.Status = statusMissing
	}
	if failure, ok := errors.AsType[*engine.LoadError](err); ok {
		report.Install = failure.Install
		// A missing library needs no explaining, unless the user said where it is.
		if report.Status == statusMissing && os.Getenv(failure.Variable) == "" {
			report.Error = ""
		}
	}
	return report, nil
}

// probeEngines gives each library a process of its own, since some cannot share one,
// and a damaged one may crash it.
func probeEngines(ctx context.Context) []engineReport {
	reports := make([]engineReport, len(exported.Engines))
	var probes sync.WaitGroup
	for i, e := range exported.Engines {
		probes.Go(func() {
			var err error
			if reports[i], err = probeApart(ctx, e.Name); err != nil {
				reports[i] = engineReport{Name: e.Name, Status: statusUnusable, Error: fmt.Sprintf("%s: loading the library failed: %v", e.Name, err)}
			}
		})
	}
	probes.Wait()
	return append([]engineReport{builtInReport}, reports...)
}

func probeApart(ctx context.Context, name string) (report engineReport, err error) {
	self, err := os.Executable()
	if err != nil {
		return report, err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var stderr strings.Builder
	probe := exec.CommandContext(ctx, self, "engines", "--json", name)
	probe.Stderr, probe.WaitDelay = &stderr, time.Second
	out, err := probe.Output()
	// A library may print too.
	for line := range bytes.Lines(out) {
		if json.Unmarshal(line, &report) == nil && report.Name == name {
			return report, nil
		}
	}
	firstLine, _, _ := strings.Cut(strings.TrimSpace(stderr.String()), "\n")
	return report, fmt.Errorf("%w: %.300s", cmp.Or(ctx.Err(), err, io.ErrUnexpectedEOF), firstLine)
}

func printEngines(out io.Writer, asJSON bool, reports ...engineReport) error {
	var text bytes.Buffer
	if asJSON {
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		for _, r := range reports {
			_ = encoder.Encode(r) // strings into a buffer
		}
	} else {
		tabulateEngines(&text, reports)
	}
	_, err := text.WriteTo(out)
	return err
}

func tabulateEngines(text *bytes.Buffer, reports []engineReport) {
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ENGINE\tSTATUS\tVERSION\tLIBRARY, OR HOW TO INSTALL IT")
	for _, r := range reports {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", r.Name, r.Status, tableCell(cmp.Or(r.Version, "-")), quoteUnprintable(cmp.Or(r.Library, r.Install, "-")))
	}
	_ = table.Flush() // into a buffer
	for _, r := range reports {
		if r.Error != "" {
			fmt.Fprintf(text, "\n%s\n", quoteUnprintable(r.Error))
		}
	}
}
