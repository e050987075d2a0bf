package main

import (
	"bytes"
	"cmp"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ebbml/ebb/internal/files/records"
)

// sniffBytes is how much of the first line may tell the format.
const sniffBytes = 64 << 10

var (
	inputFormats     = []string{"auto", "lines", "csv", "tsv", "jsonl", "whole"}
	startsJSONObject = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"[^"]*"\s*:`)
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
		format = records.FormatOf(name)
	}
	if format == "" {
		var first string
		first, text = peekLine(text)
		format = l.formatOfLine(first)
	}
	switch format {
	case "lines":
		return &lineReader{lines: records.NewLines(text, maxLineBytes), limit: maxLineBytes}
	case "whole":
		return &wholeReader{text: text}
	case "jsonl":
		return &jsonReader{inputLayout: l, values: records.NewJSON(text)}
	}
	return &tableReader{inputLayout: l, table: records.NewTable(text, format == "tsv", l.noHeader)}
}

// formatOfLine takes an input for records only if its first line is plainly not prose,
// or the flags say that it has columns.
func (l inputLayout) formatOfLine(first string) string {
	names := strings.Split(strings.ReplaceAll(first, `"`, ""), string(records.FindSeparator(first)))
	switch {
	case startsJSONObject.MatchString(first):
		return "jsonl"
	case l.wantsRecords() && strings.HasPrefix(strings.TrimSpace(first), "["):
		return "jsonl"
	case l.wantsRecords():
		return "csv"
	// Prose has a space after its commas, so "voice, text" stays a line.
	case len(names) > 1 && !strings.Contains(first, ", ") && len(records.Matching(names, "text"))+len(records.Matching(names, "id")) > 0:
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
			text, ended = records.FailWith(err), true
		}
	}
	first := head
	if end := bytes.IndexAny(head, "\r\n"); end >= 0 {
		first = head[:end]
	}
	return string(first), io.MultiReader(bytes.NewReader(head), text)
}

// chooseColumn returns the name of the texts' column: the one that the flag gives, or
// else "text", or else the only one of the candidates that is not the id.
func (l inputLayout) chooseColumn(candidates []string) (name string, ok bool) {
	if l.column != "" {
		return l.column, true
	}
	if found := records.Matching(candidates, "text"); len(found) > 0 {
		return "text", true
	}
	ids := records.Matching(candidates, cmp.Or(l.id, "id"))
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
