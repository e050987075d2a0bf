package records

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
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
)

// A Table reads CSV and TSV. Call Header once, and then Next.
type Table struct {
	feed               *Feed
	tabsOnly, noHeader bool
	separator          rune
	names              []string // of the columns, once the first row is read
	width              int      // of the first row, with any empty fields at its end
	first              *Row     // if it is no header, until Next returns it
}

// NewTable finds the separator from the first row. If tabsOnly is set, the text is known to be TSV.
func NewTable(text io.Reader, tabsOnly, noHeader bool) *Table {
	return &Table{feed: NewFeed(text), tabsOnly: tabsOnly, noHeader: noHeader}
}

// A Row has a field for each column, or else an error that does not affect later rows.
type Row struct {
	Fields []string
	Line   int
	Err    error
}

// FindSeparator prefers a tab, which texts seldom hold, and then the first mark outside quotes.
func FindSeparator(line string) rune {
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

// Header returns the names of the columns, which are 1, 2 and so on if there is no header, and
// the line of the first row or of the error.
func (t *Table) Header() (names []string, line int, err error) {
	fields, line, err := t.row()
	if err == nil && !t.noHeader {
		line, err = CheckLines(t.feed.taken.String(), line)
	}
	if err != nil {
		return nil, t.feed.blame(err, line), err
	}
	t.width = len(fields)
	for i, name := range fields {
		if t.noHeader {
			name = strconv.Itoa(i + 1)
		}
		t.names = append(t.names, strings.TrimSpace(name))
	}
	// A separator at the end of the header adds no column.
	for len(t.names) > 1 && t.names[len(t.names)-1] == "" {
		t.names = t.names[:len(t.names)-1]
	}
	if t.noHeader {
		t.first = new(t.check(fields, line))
	}
	return t.names, line, nil
}

// Next returns rows until [io.EOF]. Any other error ends the table too, and comes with only the line.
func (t *Table) Next() (Row, error) {
	if first := t.first; first != nil {
		t.first = nil
		return *first, nil
	}
	switch fields, line, err := t.row(); {
	// If a bad quote has joined lines, there is no telling where the next record starts.
	case errors.Is(err, errMisquoted) && line == t.feed.number:
		return Row{Line: line, Err: err}, nil
	case err != nil:
		return Row{Line: t.feed.blame(err, line)}, err
	default:
		return t.check(fields, line), nil
	}
}

// check keeps the fields of a row whose only fault is its encoding, so that it can be named.
func (t *Table) check(fields []string, line int) Row {
	if err := t.checkWidth(fields); err != nil {
		return Row{Line: line, Err: err}
	}
	r := Row{Fields: fields[:len(t.names)]}
	for i, field := range r.Fields {
		r.Fields[i] = strings.TrimSpace(field)
	}
	r.Line, r.Err = CheckLines(t.feed.taken.String(), line)
	return r
}

// row returns the fields of the next row that is not blank, and the line where it starts.
func (t *Table) row() (fields []string, line int, err error) {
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
			if separator = FindSeparator(first); t.tabsOnly && t.noHeader {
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
func (t *Table) split(first string) ([]string, error) {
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
	malformed := errors.As(err, new(*csv.ParseError)) || errors.Is(err, ErrTooLong)
	switch {
	// Spreadsheets quote TSV as they do CSV, but data sets mostly leave quotes as they are.
	case (t.separator == '\t' || t.tabsOnly && t.separator == noSeparator) && (malformed || err == nil && t.joinedWholeRows()):
		t.feed.rewindTo(line)
		return plain, nil
	case errors.Is(err, ErrTooLong):
		return nil, fmt.Errorf("%w; is a closing quote missing?", err)
	case malformed:
		return nil, errMisquoted
	}
	return fields, err
}

// joinedWholeRows reports whether quotes joined lines that each have all the columns,
// which means that they were part of the texts.
func (t *Table) joinedWholeRows() bool {
	lines := 0
	for line := range strings.Lines(t.feed.taken.String()) {
		if lines++; strings.Count(line, "\t") != t.width-1 {
			return false
		}
	}
	return lines > 1 && t.width > 1
}

// checkWidth refuses a row whose fields may have slipped into other columns.
func (t *Table) checkWidth(fields []string) error {
	want := len(t.names)
	if len(fields) >= want && strings.TrimSpace(strings.Join(fields[want:], "")) == "" {
		return nil
	}
	return fmt.Errorf("the table has %d columns, and this row has %d; a text that holds %q or a line break must be in quotes",
		want, len(fields), t.separator)
}
