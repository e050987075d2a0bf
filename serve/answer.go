package serve

import (
	"crypto/rand"
	"io"
	"net/http"
	"time"
)

// generationFields are those that both of OpenAI's routes for generation have.
type generationFields struct {
	samplingFields
	Model     string `json:"model"`
	MaxTokens *int   `json:"max_tokens"`
	Stream    bool   `json:"stream"`
	Streaming *struct {
		Usage       bool `json:"include_usage"`
		Obfuscation bool `json:"include_obfuscation"`
	} `json:"stream_options"`
	User string `json:"user"` // changes no result
}

func (f *generationFields) checkStreaming() error {
	switch {
	case f.Streaming != nil && f.Streaming.Obfuscation:
		return unsupported("stream_options/include_obfuscation")
	case f.Streaming != nil && !f.Stream:
		return invalidf("stream_options", `"stream_options" needs "stream" to be true`)
	}
	return nil
}

// An answer sends the choices of a generation, all at once or as server-sent events.
type answer struct {
	x       *exchange
	fields  *generationFields
	id      string
	kind    string // OpenAI's "object"
	created int64
}

func newAnswer(x *exchange, fields *generationFields, idPrefix, kind string) answer {
	return answer{x: x, fields: fields, id: idPrefix + rand.Text(), kind: kind, created: time.Now().Unix()}
}

// begin starts a stream, if that was asked for. The request can then no longer be refused.
func (a *answer) begin() {
	if x := a.x; a.fields.Stream {
		x.response.Header().Set("Cache-Control", "no-cache")
		x.response.Header().Set("X-Accel-Buffering", "no") // or nginx would hold the events back
		x.start(http.StatusOK, "text/event-stream")
		x.streaming = true
		x.push()
	}
}

// send streams a part of one choice.
func (a *answer) send(part object) error { return a.x.sendEvent(a.form([]object{part}, nil)) }

// finish sends the whole choices, or else ends the stream.
func (a *answer) finish(choices func() []object, usage object) error {
	if !a.fields.Stream {
		return a.x.sendResult(a.form(choices(), usage))
	}
	if options := a.fields.Streaming; options != nil && options.Usage {
		if err := a.x.sendEvent(a.form(nil, usage)); err != nil {
			return err
		}
	}
	_, err := io.WriteString(a.x, "data: [DONE]\n\n")
	return err
}

func (a *answer) form(choices []object, usage any) object {
	return object{"id": a.id, "object": a.kind, "created": a.created, "model": a.fields.Model, "choices": choices, "usage": usage}
}
