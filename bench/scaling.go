package main

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// scripts make the program all that --offline needs, beside the peers' own packages.
//
//go:embed peers/python/*.py
var scripts embed.FS

// unpack writes the scripts to a temporary folder, which then also takes the models.
func (in *installs) unpack() (remove func(), err error) {
	if in.temporary, err = os.MkdirTemp("", "ebb-bench-"); err != nil {
		return nil, err
	}
	if err := os.CopyFS(in.temporary, scripts); err != nil {
		return nil, errors.Join(err, os.RemoveAll(in.temporary))
	}
	return func() { _ = os.RemoveAll(in.temporary) }, nil
}

// scalingThreads returns 1, 2, 4 and so on, up to the number of cores.
func scalingThreads(cores int) string {
	var counts []string
	for n := 1; n <= cores; n *= 2 {
		counts = append(counts, strconv.Itoa(n))
	}
	return strings.Join(counts, ",")
}

var eagerNetworks = side{name: pytorch.name, start: python("peer_networks.py")}

// scalingRows are those of --offline.
var scalingRows = []*row{
	scaled("matmul-512", nil, pytorch), scaled("matmul-2048", nil, pytorch), scaled("matmul-wide", nil, pytorch),
	scaled("minilm-1-query", randomMiniLM, eagerNetworks), scaled("minilm-1", randomMiniLM, eagerNetworks), scaled("minilm-32", randomMiniLM, eagerNetworks),
	scaled("vit-1", randomViT, eagerNetworks), scaled("resnet-1", randomResNet, eagerNetworks), scaled("resnet-32", randomResNet, eagerNetworks),
	scaled("gpt2-prompt", randomGPT2, side{name: pytorch.name, start: transformers.start}),
	scaled("gpt2-f32", randomGPT2, side{name: pytorch.name, start: transformers.start}),
}

// scaled returns a row as it is run with --offline.
func scaled(name string, model *randomModel, torch side) *row {
	r := *rows[slices.IndexFunc(rows, func(r *row) bool { return r.name == name })]
	r.sides, r.model, r.random, r.subset, r.rounds = []side{ours, onnxRuntime, torch}, "", model, true, 3
	r.title = map[string]string{"products": "Float32 matrix product, ", "decoding": "GPT-2: "}[r.section] + r.title
	return &r
}

// scalingTable has a column for each count of threads. A cell has a side's median speed, and how
// many times its speed in the first column that is.
func (r *results) scalingTable(trials []trial) string {
	var shown []*row
	var counts []int
	for _, t := range trials {
		if counts = append(counts, t.threads); !slices.Contains(shown, t.row) {
			shown = append(shown, t.row)
		}
	}
	slices.Sort(counts)
	counts = slices.Compact(counts)
	var b strings.Builder
	write := func(title, name string, cell func(threads int) string) {
		fmt.Fprintf(&b, "| %s | %s |", title, name)
		for _, n := range counts {
			fmt.Fprintf(&b, " %s |", cell(n))
		}
		b.WriteString("\n")
	}
	write("Work", "Side", withThreads)
	write("---", "---", func(int) string { return "--:" })
	notes := []string{"Measured on " + r.Machine + ", on random weights.\n"}
	for _, row := range shown {
		at := func(threads int) outcome { return outcome{row, r.Trials[trial{row, threads}.key()]} }
		for i, s := range row.sides {
			first := 0.0
			write(choose(i == 0, row.title+", in "+row.unit, ""), s.name, func(threads int) string {
				o := at(threads)
				if o.Failure != "" {
					notes = appendNew(notes, fmt.Sprintf("%s failed: %s\n", o.title, code(o.Failure)))
					return string(failed)
				} else if why := o.Sides[i].Missing; why != "" {
					notes = appendNew(notes, fmt.Sprintf("%s did not run: %s\n", s.name, code(why)))
					return ""
				}
				cost, text := o.timeGauge(o.Sides[i])
				first, notes = cmp.Or(first, cost), appendNew(notes, s.name+": "+o.Sides[i].Versions+".\n")
				median, _, _ := strings.Cut(text, " ")
				return fmt.Sprintf("%s (%.1f×)", median, first/cost)
			})
		}
		write("", "ebb, relative to the fastest peer", func(threads int) string {
			if o := at(threads); o.Failure == "" {
				return o.speedLine(target{}).comparison()
			}
			return ""
		})
	}
	return b.String() + "\n" + strings.Join(notes, "\n")
}
