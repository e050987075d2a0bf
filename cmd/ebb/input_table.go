package main

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// noSeparator stands for the separator of a table with one column. No text holds it.
const noSeparator = '\uffff'

var (
	quotedText = regexp.MustCompile(`"[^"]*"`)
	// Excel reads such a first line as the separator.
	separatorLine = regexp.MustCompile(`^"?sep=([,;|\t])"?\n`)

	usualTextNames = []string{"text", "texts", "sentence", "sentences", "content", "body", "document", "passage", "query", "question"}
)

// A tableReader reads CSV and TSV.
type tableReader struct {
	inputLayout
	feed         *lineFeed
	tabsOnly     bool
	separator    rune
	names        []string // of the columns, once the first row is read
	width        int      // of the first row, with any empty fields at its end
	textAt, idAt int
}

// findSeparator prefers a tab, which texts seldom hold, and then the first mark outside quotes.
func findSeparator(line string) rune {
	line = quotedText.ReplaceAllString(line, "")
	if strings.Contains(line, "\t") {
		return '\t'
	}
	if i := strings.IndexAny(line, ",;|"); i >= 0 {
		return rune(line[i])
	}
	return noSeparator
}

var errMisquoted = errors.New(`a quote is misplaced or never closed: put the whole field in quotes, and write each quote within it as ""`)

func (t *tableReader) read() (record, error) {
	fields, line, err := t.row()
	if err == nil && t.names == nil {
		if !t.noHeader {
			line, err = checkLines(t.feed.taken.String(), line)
		}
		if err == nil {
			err = t.findColumns(fields)
		}
		if err == nil && !t.noHeader {
			fields, line, err = t.row()
		}
	}
	switch {
	// If a bad quote has joined lines, there is no telling where the next record starts.
	case errors.Is(err, errMisquoted) && t.names != nil && line == t.feed.number:
		return record{line: line, err: err}, nil
	case err != nil:
		return record{line: t.feed.blame(err, line)}, err
	}
	r := record{line: line, column: t.names[t.textAt]}
	if r.err = t.checkWidth(fields); r.err != nil {
		return r, nil
	}
	r.text = strings.TrimSpace(fields[t.textAt])
	r.line, r.err = checkLines(t.feed.taken.String(), line)
	if t.id != "" {
		r.id, err = json.Marshal(strings.TrimSpace(fields[t.idAt]))
	}
	return r, err
}

// row returns the fields of the next row that is not blank, and the line where it starts.
func (t *tableReader) row() (fields []string, line int, err error) {
	for {
		t.feed.begin()
		first, err := t.feed.take()
		if line = t.feed.number; err != nil {
			return nil, line, err
		}
		separator := t.separator
		if separator == 0 {
			if declared := separatorLine.FindStringSubmatch(first); declared != nil {
				t.separator = rune(declared[1][0])
				continue
			}
			if separator = findSeparator(first); t.tabsOnly && t.noHeader {
				separator = '\t'
			}
		}
		if strings.TrimSpace(strings.ReplaceAll(first, string(separator), "")) != "" {
			t.separator = separator
			fields, err = t.split(first)
			return fields, line, err
		}
	}
}

// split returns the fields of the row that starts with the line first.
func (t *tableReader) split(first string) ([]string, error) {
	plain := strings.Split(strings.TrimSuffix(first, "\n"), string(t.separator))
	// A quote is special only at the start of a field, so 5" disk needs no escaping.
	if !slices.ContainsFunc(plain, func(field string) bool { return strings.HasPrefix(strings.TrimLeft(field, " "), `"`) }) {
		return plain, nil
	}
	line := t.feed.number
	t.feed.rest = first
	parser := csv.NewReader(t.feed)
	parser.Comma, parser.TrimLeadingSpace = t.separator, t.separator != '\t'
	fields, err := parser.Read()
	malformed := errors.As(err, new(*csv.ParseError)) || errors.Is(err, errLongRecord)
	switch {
	// Spreadsheets quote TSV as they do CSV, but data sets mostly leave quotes as they are.
	case (t.separator == '\t' || t.tabsOnly && t.separator == noSeparator) && (malformed || err == nil && t.joinedWholeRows()):
		t.feed.rewindTo(line)
		return plain, nil
	case errors.Is(err, errLongRecord):
		return nil, fmt.Errorf("%w; is a closing quote missing?", err)
	case malformed:
		return nil, errMisquoted
	}
	return fields, err
}

// joinedWholeRows reports whether quotes joined lines that each have all the columns,
// which means that they were part of the texts.
func (t *tableReader) joinedWholeRows() bool {
	lines := 0
	for line := range strings.Lines(t.feed.taken.String()) {
		if lines++; strings.Count(line, "\t") != t.width-1 {
			return false
		}
	}
	return lines > 1 && t.width > 1
}

func (t *tableReader) findColumns(firstRow []string) (err error) {
	t.width = len(firstRow)
	for i, name := range firstRow {
		if t.noHeader {
			name = strconv.Itoa(i + 1)
		}
		t.names = append(t.names, strings.TrimSpace(name))
	}
	// A separator at the end of the header adds no column.
	for len(t.names) > 1 && t.names[len(t.names)-1] == "" {
		t.names = t.names[:len(t.names)-1]
	}
	advice := ""
	if !t.noHeader {
		advice = ". If that is not the header, remove the lines above the header, or give --no-header or --format lines"
	}
	name, ok := t.chooseColumn(t.names)
	if ok && t.column == "" && !t.noHeader {
		ok = t.isPlainlyHeader(name)
	}
	if !ok {
		return usagef("choose the column of texts with --column, from %s%s", listNames(t.names), advice)
	}
	if t.textAt, err = findColumn("column", t.names, name); err == nil && t.id != "" {
		t.idAt, err = findColumn("column", t.names, t.id)
	}
	if err != nil {
		return usagef("%w%s", err, advice)
	}
	return nil
}

// isPlainlyHeader reports whether the first row, whose column of texts would have this
// name, cannot be a record. If it were one, it would be lost without a word.
func (t *tableReader) isPlainlyHeader(name string) bool {
	_, err := strconv.Atoi(t.id)
	idIsNumber := err == nil
	return len(matching(usualTextNames, name)) > 0 || len(t.names) > 1 && !idIsNumber
}

// checkWidth refuses a row whose fields may have slipped into other columns.
func (t *tableReader) checkWidth(fields []string) error {
	want := len(t.names)
	if len(fields) >= want && strings.TrimSpace(strings.Join(fields[want:], "")) == "" {
		return nil
	}
	return fmt.Errorf("the table has %d columns, and this row has %d; a text that holds %q or a line break must be in quotes",
		want, len(fields), t.separator)
}
