package main

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/tensorfile"
)

// A tensorListing is what inspect prints, whatever the format.
type tensorListing struct {
	tensors  []listedTensor
	metadata map[string]string
}

type listedTensor struct {
	name, stored, dtype string
	shape               []int
	bytes               int64
}

func typeName(dt ebb.DType) string {
	if dt == 0 {
		return "unsupported"
	}
	return dt.String()
}

func (l tensorListing) print(out io.Writer) error {
	buffered := bufio.NewWriter(out)
	table := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tTYPE\tSTORED AS\tSHAPE\tSIZE")
	var elements, bytes int64
	for _, t := range l.tensors {
		fmt.Fprintf(table, "%s\t%s\t%s\t%v\t%s\n", tableCell(t.name), t.dtype, tableCell(t.stored), t.shape, humanize.Bytes(uint64(t.bytes)))
		n, _ := tensorfile.Len(t.shape) // listing has checked the shape
		elements += n
		bytes += t.bytes
	}
	fmt.Fprintf(table, "\n%s, %s %s, %s\n", english.Plural(len(l.tensors), "tensor", ""),
		humanize.Comma(elements), english.PluralWord(int(elements), "element", ""), humanize.Bytes(uint64(bytes)))
	if len(l.metadata) > 0 {
		fmt.Fprintln(table, "\nMETADATA")
	}
	for _, key := range slices.Sorted(maps.Keys(l.metadata)) {
		fmt.Fprintf(table, "%s\t%s\n", tableCell(key), quoteUnprintable(l.metadata[key]))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	return buffered.Flush()
}

// tableCell cuts text that would widen every row of its column beyond reason.
func tableCell(text string) string {
	const widest = 300
	if utf8.RuneCountInString(text) > widest {
		text = fmt.Sprintf("%.*s…", widest, text)
	}
	return quoteUnprintable(text)
}

// quoteUnprintable keeps text from a file from steering the terminal or forging a row.
func quoteUnprintable(text string) string {
	if text == "" || !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
