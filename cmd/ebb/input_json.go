package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ebbml/ebb/internal/files/records"
)

// A jsonReader reads the texts of JSON Lines, or of one JSON array. A record is an object or a string.
type jsonReader struct {
	inputLayout
	values *records.JSON
}

func (j *jsonReader) read() (record, error) {
	if j.noHeader {
		return record{line: 1}, usagef("this is JSON, which has no header, so it takes no --no-header")
	}
	value, err := j.values.Next()
	if value.Raw == nil {
		return record{line: value.Line, err: value.Err}, err
	}
	r, err := j.pick(value.Raw)
	// A file whose first record lacks the keys has been misunderstood as a whole.
	if r.line, r.err = value.Line, value.Err; j.values.Started && err != nil {
		r.err, err = err, nil
	}
	return r, err
}

func isJSONString(value json.RawMessage) bool { return value[0] == '"' }

// pick finds the text and the id in a record.
func (j *jsonReader) pick(value json.RawMessage) (r record, err error) {
	if isJSONString(value) && !j.wantsRecords() {
		j.values.Started = true
		err = json.Unmarshal(value, &r.text)
		return r, err
	}
	var object map[string]json.RawMessage
	if value[0] != '{' || json.Unmarshal(value, &object) != nil {
		return r, fmt.Errorf("a record must be a JSON object, and this is %.60s", quoteUnprintable(string(value)))
	}
	keys := slices.Sorted(maps.Keys(object))
	// The first record decides for all.
	if j.column == "" {
		candidates := slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
			return !isJSONString(object[key]) && string(object[key]) != "null" && !strings.EqualFold(key, "text")
		})
		var ok bool
		if j.column, ok = j.chooseColumn(candidates); !ok {
			return r, usagef("choose the key of the texts with --column, from %s, or give --format lines", records.ListNames(keys))
		}
	}
	at, err := records.FindColumn("key", keys, j.column)
	if err != nil {
		return r, err
	}
	r.column = keys[at]
	if j.id != "" {
		if at, err = records.FindColumn("key", keys, j.id); err != nil {
			return r, err
		}
		r.id = bytes.ToValidUTF8(object[keys[at]], []byte("\ufffd"))
	}
	j.values.Started = true
	if text := object[r.column]; !isJSONString(text) || json.Unmarshal(text, &r.text) != nil {
		return r, fmt.Errorf("%q must be a string, and is %.60s", r.column, quoteUnprintable(string(text)))
	}
	return r, nil
}
