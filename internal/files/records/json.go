package records

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// A JSON reads JSON Lines, or one JSON array.
type JSON struct {
	// Started is for the caller to set once a record has been what it expects. Until then, text
	// that is not JSON ends the input, since the whole file may have been misunderstood.
	Started bool

	feed       *Feed
	decoder    *json.Decoder
	inArray    bool
	spansLines bool // whether a record has had several lines
}

// NewJSON returns a reader of the records in a text.
func NewJSON(text io.Reader) *JSON { return &JSON{feed: NewFeed(text)} }

// A Value is a record of JSON. Its error does not affect later records, and Raw is nil if it could not be parsed.
type Value struct {
	Raw  json.RawMessage
	Line int
	Err  error
}

// brokenJSONLines is how many lines a parser may read past a broken one before it notices.
const brokenJSONLines = 4

// Next returns records until [io.EOF]. Any other error ends the input too, and comes with only the line.
func (j *JSON) Next() (Value, error) {
	value, line, err := j.next()
	switch {
	case err == nil:
		return Value{value, line, j.checkBytes(value)}, nil
	case errors.As(err, new(*json.SyntaxError)):
		err = fmt.Errorf("not valid JSON: %w", err)
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("the JSON ends too soon: the file is cut short, or a bracket is missing")
	default:
		return Value{Line: j.feed.blame(err, line)}, err
	}
	// Only where each record has one line is it known where the next one starts.
	if !j.Started || j.inArray || j.spansLines || j.feed.number-line > brokenJSONLines {
		return Value{Line: line}, err
	}
	j.feed.rewindTo(line)
	j.decoder = json.NewDecoder(j.feed)
	return Value{Line: line, Err: err}, nil
}

// next returns a record, and the line where it starts.
func (j *JSON) next() (value json.RawMessage, line int, err error) {
	j.feed.begin()
	if j.decoder == nil {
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
func (j *JSON) upcoming() byte {
	var first [1]byte
	_, _ = j.decoder.Buffered().Read(first[:]) // If there is none, 0 starts no value.
	return first[0]
}

// checkBytes finds the bytes that package json would silently replace.
func (j *JSON) checkBytes(value json.RawMessage) error {
	err := CheckUTF8(string(value))
	if err != nil && (j.inArray || j.spansLines) {
		return fmt.Errorf("in the record, %w", err)
	}
	return err
}
