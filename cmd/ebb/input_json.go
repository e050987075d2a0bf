package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// A jsonReader reads JSON Lines, or one JSON array. A record is an object or a string.
type jsonReader struct {
	inputLayout
	feed    *lineFeed
	decoder *json.Decoder
	inArray bool
}

func (j *jsonReader) read() (r record, err error) {
	value, line, err := j.next()
	switch {
	case errors.As(err, new(*json.SyntaxError)):
		err = fmt.Errorf("not valid JSON: %w", err)
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("the JSON ends too soon: the file is cut short, or a bracket is missing")
	case err == nil:
		r, err = j.pick(value)
	}
	r.line = j.feed.blame(err, line)
	return r, err
}

// next returns a record, and the line where it starts.
func (j *jsonReader) next() (value json.RawMessage, line int, err error) {
	j.feed.begin()
	if j.decoder == nil {
		if j.noHeader {
			return nil, 1, usagef("this is JSON, which has no header, so it takes no --no-header")
		}
		j.decoder = json.NewDecoder(j.feed)
		if j.decoder.More() && j.upcoming() == '[' {
			_, _ = j.decoder.Token() // It is that bracket.
			j.inArray = true
		}
	}
	more := j.decoder.More()
	if line = j.feed.number; more || !j.inArray {
		// In an array, More stops at the comma, which may be on an earlier line.
		if err = j.decoder.Decode(&value); j.inArray {
			line = j.feed.number - bytes.Count(value, []byte("\n"))
		}
	} else if _, err = j.decoder.Token(); err == nil {
		j.inArray = false
		if _, err = j.decoder.Token(); err == nil {
			line, err = j.feed.number, errors.New("more follows the array; in JSON Lines, each line must be an object or a string")
		}
	}
	if j.inArray && errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return value, line, err
}

// upcoming returns the byte at which More stopped.
func (j *jsonReader) upcoming() byte {
	var first [1]byte
	_, _ = j.decoder.Buffered().Read(first[:]) // If there is none, 0 starts no value.
	return first[0]
}

func isJSONString(value json.RawMessage) bool { return value[0] == '"' }

// pick finds the text and the id in a record.
func (j *jsonReader) pick(value json.RawMessage) (r record, err error) {
	if isJSONString(value) && !j.wantsRecords() {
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
			return r, usagef("choose the key of the texts with --column, from %s, or give --format lines", listNames(keys))
		}
	}
	at, err := findColumn("key", keys, j.column)
	if err != nil {
		return r, err
	}
	r.column = keys[at]
	if text := object[r.column]; !isJSONString(text) || json.Unmarshal(text, &r.text) != nil {
		return r, fmt.Errorf("%q must be a string, and is %.60s", r.column, quoteUnprintable(string(text)))
	}
	if j.id != "" {
		at, err = findColumn("key", keys, j.id)
		r.id = object[keys[at]]
	}
	return r, err
}
