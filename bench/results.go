package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// resultsFile, in the docs' folder, holds all that the pages and plots are made of.
const resultsFile = "performance/results.json"

type results struct {
	Machine string
	Trials  map[string]measurement // by key
}

// A measurement is what one run found of one trial.
type measurement struct {
	Commit, Date string
	// Machine is set if it is not that of the results as a whole.
	Machine string `json:",omitempty"`
	Threads int
	Sizes   []int
	Failure string `json:",omitempty"`
	Sides   []*sample
}

// A sample is one side's part of a measurement.
type sample struct {
	Name     string
	Versions string `json:",omitempty"`
	// Missing says why the side could not run.
	Missing string `json:",omitempty"`
	// Seconds holds the time of a step in each round.
	Seconds []float64 `json:",omitempty"`
	// Resident sizes: with the library loaded and no work done, and at the peak.
	LoadedBytes, PeakBytes int64
	Figures                map[string]float64 `json:",omitempty"`
	Trace                  []point            `json:",omitempty"`
}

// A point is the resident size above the loaded process, at a time.
type point struct {
	Seconds float64
	KiB     int64
}

func newResults() *results { return &results{describeMachine(), map[string]measurement{}} }

func loadResults(docs string) (*results, error) {
	text, err := os.ReadFile(filepath.Join(docs, resultsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return newResults(), nil
	}
	stored := &results{}
	if err == nil {
		err = json.Unmarshal(text, stored)
	}
	if err != nil || stored.Trials == nil {
		return nil, fmt.Errorf("%s: %w", resultsFile, cmp.Or(err, errors.New("it holds no trials")))
	}
	return stored, nil
}

// resultsToExtend makes sure that the pages can be written before anything is measured.
// A whole run on another machine starts afresh.
func resultsToExtend(docs string, someRows bool) (*results, error) {
	stored, err := loadResults(docs)
	if err != nil {
		return nil, err
	}
	if here := newResults(); stored.Machine != here.Machine && (len(stored.Trials) == 0 || !someRows) {
		stored = here
	}
	_, err = stored.pages(docs)
	return stored, err
}

// An outcome is a row with a measurement of it.
type outcome struct {
	*row
	measurement
}

// outcomes returns a section's, or all if it is "", by falling count of threads. A
// measurement of a row that has since changed is left out.
func (r *results) outcomes(section string) (all []outcome) {
	for _, row := range rows {
		for key, m := range r.Trials {
			if key != (trial{row, m.Threads}).key() || cmp.Or(section, row.section) != row.section || !slices.Equal(m.Sizes, row.sizes) {
				continue
			}
			if m.Failure != "" || m.align(row.sides) {
				all = append(all, outcome{row, m})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b outcome) int { return b.Threads - a.Threads })
	return all
}

// align gives empty samples to the peers that a row has gained, and reports whether it has only gained.
func (m *measurement) align(sides []side) bool {
	var aligned []*sample
	left := m.Sides
	for i, s := range sides {
		if len(left) > 0 && left[0] != nil && left[0].Name == s.name {
			aligned, left = append(aligned, left[0]), left[1:]
		} else if aligned = append(aligned, &sample{Name: s.name, Missing: "it joined the row after this run"}); i == 0 {
			return false
		}
	}
	m.Sides = aligned
	return len(left) == 0
}

// byThreads cuts outcomes into runs with one count of threads.
func byThreads(all []outcome) (groups [][]outcome) {
	for i, o := range all {
		if i == 0 || o.Threads != all[i-1].Threads {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], o)
	}
	return groups
}

func describeMachine() string {
	processor := fileField("/proc/cpuinfo", regexp.MustCompile(`model name\s*: (.*)`))
	if runtime.GOOS == "darwin" {
		processor = output(context.Background(), "sysctl", "-n", "machdep.cpu.brand_string")
	}
	machine := cmp.Or(processor, "An unnamed processor")
	// A virtual machine often hides the model's name, and shows these.
	if family := fileField("/proc/cpuinfo", regexp.MustCompile(`cpu family\s*: (\d+)`)); family != "" {
		machine += fmt.Sprintf(" (family %s, model %s)", family, fileField("/proc/cpuinfo", regexp.MustCompile(`model\s*: (\d+)`)))
	}
	machine += fmt.Sprintf(", %d logical cores", runtime.NumCPU())
	if kib, err := strconv.Atoi(fileField("/proc/meminfo", regexp.MustCompile(`MemTotal:\s*(\d+)`))); err == nil {
		machine += fmt.Sprintf(", %d GiB", kib>>20)
	}
	return fmt.Sprintf("%s, %s/%s", machine, runtime.GOOS, runtime.GOARCH)
}

// describeCommit does not count a change to the docs, which the benchmark itself makes.
func describeCommit(ctx context.Context) string {
	commit := cmp.Or(output(ctx, "git", "rev-parse", "--short", "HEAD"), "unknown")
	if output(ctx, "git", "status", "--porcelain", "--", ":/", ":(top,exclude)*.md", ":(top,exclude)docs") != "" {
		commit += " with changes"
	}
	return commit
}

// output returns what a command prints, or "" if it fails.
func output(ctx context.Context, name string, args ...string) string {
	text, _ := exec.CommandContext(ctx, name, args...).Output()
	return strings.TrimSpace(string(text))
}
