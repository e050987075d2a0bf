package records

import (
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// columnsNamed is how many choices an error lists.
const columnsNamed = 30

// FormatOf returns csv, tsv or jsonl if a file's extension says which it is, and otherwise "".
func FormatOf(path string) string { return formats[strings.ToLower(filepath.Ext(path))] }

var formats = map[string]string{".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}

// Matching returns the positions of the names that are spelled as want is, or if there
// are none, of those that differ only in letter case or in how accents are stored.
func Matching(names []string, want string) []int {
	var exact, loose []int
	want = strings.TrimSpace(want)
	for i, name := range names {
		if name = strings.TrimSpace(name); name == want {
			exact = append(exact, i)
		} else if strings.EqualFold(norm.NFC.String(name), norm.NFC.String(want)) {
			loose = append(loose, i)
		}
	}
	if len(exact) > 0 {
		return exact
	}
	return loose
}

// FindColumn returns the position of the one name that matches want. A kind is
// "column" or "key".
func FindColumn(kind string, names []string, want string) (int, error) {
	found := Matching(names, want)
	switch len(found) {
	case 0:
		return 0, fmt.Errorf("no %s is named %q; there are %s", kind, want, ListNames(names))
	case 1:
		return found[0], nil
	}
	return 0, fmt.Errorf("%d %ss match %q, among %s; rename all but one", len(found), kind, want, ListNames(names))
}

// ListNames quotes names for an error.
func ListNames(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	var quoted []string
	for _, name := range names[:min(len(names), columnsNamed)] {
		quoted = append(quoted, fmt.Sprintf("%.60q", strings.TrimSpace(name)))
	}
	if len(names) > columnsNamed {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(names)-columnsNamed))
	}
	return strings.Join(quoted, ", ")
}
