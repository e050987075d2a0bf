package main

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/unicode/norm"
)

const (
	// sniffBytes is how much of the first line may tell the format.
	sniffBytes = 64 << 10
	// columnsNamed is how many choices an error lists.
	columnsNamed = 30
)

var (
	inputFormats      = []string{"auto", "lines", "csv", "tsv", "jsonl", "whole"}
	formatOfExtension = map[string]string{".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}
	startsJSONObject  = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"[^"]*"\s*:`)
)

// An inputLayout is what the flags say about where the input has its texts.
type inputLayout struct {
	format, column, id string
	noHeader           bool
	plain              string // the format of an input that has no records: lines, unless it is set
}

func (l *inputLayout) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&l.column, "column", "", "the `name` of the column or key with the texts, in any letter case (default: text)")
	flags.StringVar(&l.id, "id", "", "the `name` of a column or key to print with each result")
	flags.StringVar(&l.format, "format", "auto", "the input's `format`: auto, csv, tsv, jsonl, lines to take each line as it is, or whole for one text a file")
	flags.BoolVar(&l.noHeader, "no-header", false, "the table's first row is a record, and its columns are named 1, 2 and so on")
	completeFlag(cmd, "format", inputFormats...)
}

func (l *inputLayout) check(cmd *cobra.Command) error {
	for name, value := range map[string]string{"column": l.column, "id": l.id} {
		if cmd.Flags().Changed(name) && strings.TrimSpace(value) == "" {
			return usagef("--%s is empty, and needs a name", name)
		}
	}
	switch l.format = strings.ToLower(l.format); {
	case !slices.Contains(inputFormats, l.format):
		return usagef("--format is %q, and must be one of %s", l.format, strings.Join(inputFormats, ", "))
	case (l.format == "lines" || l.format == "whole") && l.wantsRecords():
		return usagef("--format %s has no columns, so it takes no --column, --id or --no-header", l.format)
	}
	return nil
}

func (l inputLayout) wantsRecords() bool { return l.column != "" || l.id != "" || l.noHeader }

// reader returns the reader for the format of the named input.
func (l inputLayout) reader(name string, text io.Reader, maxLineBytes int) recordReader {
	format := l.format
	if format == "auto" {
		format = formatOfExtension[strings.ToLower(filepath.Ext(name))]
	}
	if format == "" {
		var first string
		first, text = peekLine(text)
		format = l.formatOfLine(first)
	}
	switch format {
	case "lines":
		return &lineReader{text: bufio.NewReader(text), limit: maxLineBytes}
	case "whole":
		return &wholeReader{text: text}
	case "jsonl":
		return &jsonReader{inputLayout: l, feed: newLineFeed(text)}
	}
	return &tableReader{inputLayout: l, feed: newLineFeed(text), tabsOnly: format == "tsv"}
}

// formatOfLine takes an input for records only if its first line is plainly not prose,
// or the flags say that it has columns.
func (l inputLayout) formatOfLine(first string) string {
	names := strings.Split(strings.ReplaceAll(first, `"`, ""), string(findSeparator(first)))
	switch {
	case startsJSONObject.MatchString(first):
		return "jsonl"
	case l.wantsRecords() && strings.HasPrefix(strings.TrimSpace(first), "["):
		return "jsonl"
	case l.wantsRecords():
		return "csv"
	// Prose has a space after its commas, so "voice, text" stays a line.
	case len(names) > 1 && !strings.Contains(first, ", ") && len(matching(names, "text"))+len(matching(names, "id")) > 0:
		return "csv"
	}
	return cmp.Or(l.plain, "lines")
}

// peekLine returns the start of the first line, and a reader of the whole text. It does
// not wait for more than that line.
func peekLine(text io.Reader) (string, io.Reader) {
	head := make([]byte, 0, sniffBytes)
	for ended := false; !ended && len(head) < cap(head); {
		room := head[len(head):cap(head)]
		n, err := text.Read(room)
		if head, ended = head[:len(head)+n], bytes.ContainsAny(room[:n], "\r\n"); err != nil {
			text, ended = failWith(err), true
		}
	}
	first := head
	if end := bytes.IndexAny(head, "\r\n"); end >= 0 {
		first = head[:end]
	}
	return string(first), io.MultiReader(bytes.NewReader(head), text)
}

// matching returns the positions of the names that are spelled as want is, or if there
// are none, of those that differ only in letter case or in how accents are stored.
func matching(names []string, want string) []int {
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

// findColumn returns the position of the one name that matches want. A kind is
// "column" or "key".
func findColumn(kind string, names []string, want string) (int, error) {
	found := matching(names, want)
	switch len(found) {
	case 0:
		return 0, fmt.Errorf("no %s is named %q; there are %s", kind, want, listNames(names))
	case 1:
		return found[0], nil
	}
	return 0, fmt.Errorf("%d %ss match %q, among %s; rename all but one", len(found), kind, want, listNames(names))
}

// chooseColumn returns the name of the texts' column: the one that the flag gives, or
// else "text", or else the only one of the candidates that is not the id.
func (l inputLayout) chooseColumn(candidates []string) (name string, ok bool) {
	if l.column != "" {
		return l.column, true
	}
	if found := matching(candidates, "text"); len(found) > 0 {
		return "text", true
	}
	ids := matching(candidates, cmp.Or(l.id, "id"))
	for i, candidate := range candidates {
		if strings.TrimSpace(candidate) == "" || slices.Contains(ids, i) {
			continue
		}
		if ok {
			return "", false
		}
		name, ok = candidate, true
	}
	return name, ok
}

func listNames(names []string) string {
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
