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
	feed       *lineFeed
	decoder    *json.Decoder
	inArray    bool
	spansLines bool // whether a record has had several lines
	started    bool // whether a record has had the keys that are wanted
}

// brokenJSONLines is how many lines a parser may read past a broken one before it notices.
const brokenJSONLines = 4

func (j *jsonReader) read() (r record, err error) {
	value, line, err := j.next()
	switch {
	case err == nil:
		// A file whose first record lacks the keys has been misunderstood as a whole.
		if r, err = j.pick(value); j.started && err != nil {
			r.err, err = err, nil
		}
		r.line = line
		return r, err
	case errors.As(err, new(*json.SyntaxError)):
		err = fmt.Errorf("not valid JSON: %w", err)
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("the JSON ends too soon: the file is cut short, or a bracket is missing")
	default:
		return record{line: j.feed.blame(err, line)}, err
	}
	// Only where each record has one line is it known where the next one starts.
	if !j.started || j.inArray || j.spansLines || j.feed.number-line > brokenJSONLines {
		return record{line: line}, err
	}
	j.feed.rewindTo(line)
	j.decoder = json.NewDecoder(j.feed)
	return record{line: line, err: err}, nil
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
		j.spansLines = j.spansLines || bytes.Contains(value, []byte("\n"))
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
		j.started, r.err = true, j.checkUTF8(value)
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
	if j.id != "" {
		if at, err = findColumn("key", keys, j.id); err != nil {
			return r, err
		}
		r.id = bytes.ToValidUTF8(object[keys[at]], []byte("\ufffd"))
	}
	j.started, r.err = true, j.checkUTF8(value)
	if text := object[r.column]; !isJSONString(text) || json.Unmarshal(text, &r.text) != nil {
		return r, fmt.Errorf("%q must be a string, and is %.60s", r.column, quoteUnprintable(string(text)))
	}
	return r, nil
}

// checkUTF8 finds the bytes that package json would silently replace.
func (j *jsonReader) checkUTF8(value json.RawMessage) error {
	err := checkUTF8(string(value))
	if err != nil && (j.inArray || j.spansLines) {
		return fmt.Errorf("in the record, %w", err)
	}
	return err
}
