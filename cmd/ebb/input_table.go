package main

import (
	"encoding/json"
	"strconv"

	"github.com/ebbml/ebb/internal/files/records"
)

var usualTextNames = []string{"text", "texts", "sentence", "sentences", "content", "body", "document", "passage", "query", "question"}

// A tableReader reads the texts of CSV and TSV.
type tableReader struct {
	inputLayout
	table        *records.Table
	names        []string // of the columns, once the first row is read
	textAt, idAt int
}

func (t *tableReader) read() (r record, err error) {
	if t.names == nil {
		if t.names, r.line, err = t.table.Header(); err == nil {
			err = t.findColumns()
		}
		if err != nil {
			return r, err
		}
	}
	row, err := t.table.Next()
	if r = (record{line: row.Line, column: t.names[t.textAt], err: row.Err}); row.Fields == nil {
		return r, err
	}
	if r.text = row.Fields[t.textAt]; t.id != "" {
		r.id, err = json.Marshal(row.Fields[t.idAt])
	}
	return r, err
}

func (t *tableReader) findColumns() (err error) {
	advice := ""
	if !t.noHeader {
		advice = ". If that is not the header, remove the lines above the header, or give --no-header or --format lines"
	}
	name, ok := t.chooseColumn(t.names)
	if ok && t.column == "" && !t.noHeader {
		ok = t.isPlainlyHeader(name)
	}
	if !ok {
		return usagef("choose the column of texts with --column, from %s%s", records.ListNames(t.names), advice)
	}
	if t.textAt, err = records.FindColumn("column", t.names, name); err == nil && t.id != "" {
		t.idAt, err = records.FindColumn("column", t.names, t.id)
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
	return len(records.Matching(usualTextNames, name)) > 0 || len(t.names) > 1 && !idIsNumber
}
