package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/ebbml/ebb/internal/files/atomicfile"
)

// These pages hold figures. Their paths start from the docs' folder.
const (
	readmePage  = "../README.md"
	summaryPage = "performance.md"
	tablesPage  = "performance/results.md"
)

const endMarker = "<!-- end -->"

// plots lie beside the results, as SVG files.
var plots = []struct {
	name, description string
	draw              func(*results) string // "" if its rows have no results
}{
	{"speed", "The speed of ebb as a ratio to the fastest peer, for each row", (*results).speedPlot},
	{"concat", "Resident size over time in the concat loop, for ebb and each peer", (*results).concatPlot},
}

// pages returns the new text of each page, by its path from the docs' folder.
func (r *results) pages(docs string) (map[string]string, error) {
	tables := map[string]string{"conditions": r.conditions()}
	for _, name := range sections {
		tables[name] = r.section(name)
	}
	for _, p := range plots {
		tables[p.name+" plot"] = choose(p.draw(r) == "", "", fmt.Sprintf("![%s](%s.svg)\n", p.description, p.name))
	}
	pages := map[string]string{}
	for file, parts := range map[string]map[string]string{
		readmePage:  {"headlines": r.readmeTable()},
		summaryPage: {"summary": r.summaryTable(), "verdicts": r.verdicts()},
		tablesPage:  tables,
	} {
		old, err := os.ReadFile(filepath.Join(docs, file))
		if err != nil {
			return nil, err
		}
		if pages[file], err = fill(string(old), parts); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	return pages, nil
}

// fill replaces the text between each part's pair of markers.
func fill(text string, parts map[string]string) (string, error) {
	for name, part := range parts {
		marker := "<!-- bench: " + name + " -->"
		before, rest, _ := strings.Cut(text, marker)
		between, after, found := strings.Cut(rest, endMarker)
		if !found || strings.Contains(between, "<!-- bench:") {
			return "", fmt.Errorf("the page needs %s and then %s", marker, endMarker)
		}
		text = before + marker + "\n\n" + cmp.Or(part, "Not measured yet.\n") + "\n" + endMarker + after
	}
	return text, nil
}

// publish writes the results, the pages and the plots.
func (r *results) publish(docs string) error {
	files, err := r.pages(docs)
	if err != nil {
		return err
	}
	if files[resultsFile], err = r.marshal(); err != nil {
		return err
	}
	for _, p := range plots {
		if svg := p.draw(r); svg != "" {
			files[filepath.Join(filepath.Dir(tablesPage), p.name+".svg")] = svg
		}
	}
	for file, text := range files {
		err = errors.Join(err, writeFile(filepath.Join(docs, file), text))
	}
	return err
}

// marshal gives each trial a line, so that a change shows which were run again.
func (r *results) marshal() (string, error) {
	machine, err := json.Marshal(r.Machine)
	var lines []string
	for _, o := range r.outcomes("") {
		text, marshalErr := json.Marshal(o.measurement)
		lines, err = append(lines, fmt.Sprintf("\n%q: %s", trial{o.row, o.Threads}.key(), text)), errors.Join(err, marshalErr)
	}
	return fmt.Sprintf("{\"Machine\": %s, \"Trials\": {%s\n}}\n", machine, strings.Join(lines, ",")), err
}

func writeFile(path, text string) error {
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
}
