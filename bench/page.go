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

const (
	pageFile  = "performance.md"
	endMarker = "<!-- end -->"
)

// plots lie beside the results, as SVG files.
var plots = []struct {
	name, description string
	draw              func(*results) string // "" if its rows have no results
}{
	{"speed", "The speed of ebb as a ratio to the fastest peer, for each row", (*results).speedPlot},
	{"concat", "Resident size over time in the concat loop, for ebb and each peer", (*results).concatPlot},
}

// page returns performance.md with the text between each pair of markers written anew.
func (r *results) page(docs string) (string, error) {
	old, err := os.ReadFile(filepath.Join(docs, pageFile))
	if err != nil {
		return "", err
	}
	parts := map[string]string{"summary": r.summary(), "conditions": r.conditions()}
	for _, name := range sections {
		parts[name] = r.section(name)
	}
	for _, p := range plots {
		parts[p.name+" plot"] = choose(p.draw(r) == "", "", fmt.Sprintf("![%s](performance/%s.svg)\n", p.description, p.name))
	}
	text := string(old)
	for name, part := range parts {
		marker := "<!-- bench: " + name + " -->"
		before, rest, _ := strings.Cut(text, marker)
		between, after, found := strings.Cut(rest, endMarker)
		if !found || strings.Contains(between, "<!-- bench:") {
			return "", fmt.Errorf("%s needs %s and then %s", pageFile, marker, endMarker)
		}
		text = before + marker + "\n\n" + cmp.Or(part, "Not measured yet.\n") + "\n" + endMarker + after
	}
	return text, nil
}

// publish writes the results, the page and the plots.
func (r *results) publish(docs string) error {
	page, err := r.page(docs)
	if err != nil {
		return err
	}
	stored, err := r.marshal()
	if err != nil {
		return err
	}
	folder := filepath.Join(docs, filepath.Dir(resultsFile))
	err = errors.Join(os.MkdirAll(folder, 0o755), writeFile(filepath.Join(docs, resultsFile), stored), writeFile(filepath.Join(docs, pageFile), page))
	for _, p := range plots {
		if svg := p.draw(r); svg != "" {
			err = errors.Join(err, writeFile(filepath.Join(folder, p.name+".svg"), svg))
		}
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
