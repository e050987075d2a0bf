package serve

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/ebbml/ebb/chat"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/tokenizer"
)

const (
	// These are the sizes of a generate.Token and a generate.Alternative.
	keptTokenBytes, alternativeBytes = 72, 16
	usualReplyTokens                 = 2048
	// leastLogprob is what OpenAI gives for a probability of 0, since JSON has no infinity.
	leastLogprob = -9999
)

// A chatChoice is one reply of /v1/chat/completions.
type chatChoice struct {
	index     int
	reader    *chat.Reader
	tokenizer *tokenizer.Tokenizer
	reason    string // why it ended
	// tokens has those whose scores were asked for, and have not been sent.
	scored bool
	tokens []generate.Token
}

// opening is the first part of a stream.
func (c *chatChoice) opening() object {
	return c.form("delta", object{"role": chat.Assistant, "content": ""})
}

// add takes a token, and returns the parts that a stream should now send.
func (c *chatChoice) add(t generate.Token, streams bool) (parts []object) {
	if c.scored && t.Stop != generate.EndOfText {
		c.tokens = append(c.tokens, t)
	}
	d := c.reader.Add(t)
	if t.Stop != "" {
		last := c.reader.End()
		d.Content, d.Thinking, d.Calls = d.Content+last.Content, d.Thinking+last.Thinking, last.Calls
	}
	if streams {
		if delta := messageForm(d.Content, d.Thinking, d.Calls, true); len(delta) > 0 || len(c.tokens) > 0 {
			parts = append(parts, c.form("delta", delta))
		}
	}
	if c.reason = finishReason(t.Stop); c.reason == "stop" && len(d.Calls) > 0 {
		c.reason = "tool_calls"
	}
	if streams && c.reason != "" {
		parts = append(parts, c.form("delta", object{}))
	}
	return parts
}

func (c *chatChoice) whole() object {
	m := c.reader.Message()
	message := messageForm(m.Content, m.Thinking, m.Calls, false)
	message["role"], message["refusal"], message["content"] = m.Role, nil, m.Content
	if m.Content == "" && len(m.Calls) > 0 {
		message["content"] = nil
	}
	return c.form("message", message)
}

// form takes the scores that have not been sent.
func (c *chatChoice) form(key string, message object) object {
	form := object{"index": c.index, key: message, "finish_reason": orNull(c.reason), "logprobs": nil}
	if len(c.tokens) > 0 || c.scored && key == "message" {
		form["logprobs"], c.tokens = object{"content": scoredTokens{c.tokens, c.tokenizer}, "refusal": nil}, nil
	}
	return form
}

// messageForm leaves out what is empty.
func messageForm(content, thinking string, calls []chat.Call, numbered bool) object {
	form := object{}
	if content != "" {
		form["content"] = content
	}
	if thinking != "" {
		form["reasoning_content"] = thinking
	}
	var forms []object
	for i, call := range calls {
		forms = append(forms, object{"id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": string(call.Arguments)}})
		if form["tool_calls"] = forms; numbered {
			forms[i]["index"] = i
		}
	}
	return form
}

// scoredTokens take their form one at a time, since that is many times their size.
type scoredTokens struct {
	tokens    []generate.Token
	tokenizer *tokenizer.Tokenizer
}

type tokenScore struct {
	Token   string       `json:"token"`
	Bytes   []int        `json:"bytes"`
	LogProb float64      `json:"logprob"`
	Top     []tokenScore `json:"top_logprobs,omitzero"`
}

func (s scoredTokens) score(a generate.Alternative) tokenScore {
	text := s.tokenizer.Bytes(a.ID)
	return tokenScore{Token: string(text), Bytes: each(text, func(b byte) int { return int(b) }), LogProb: max(a.LogProb, leastLogprob)}
}

func (s scoredTokens) MarshalJSONTo(enc *jsontext.Encoder) error {
	if err := enc.WriteToken(jsontext.BeginArray); err != nil {
		return err
	}
	for _, t := range s.tokens {
		chosen := s.score(generate.Alternative{ID: t.ID, LogProb: t.LogProb})
		chosen.Top = each(t.Alternatives, s.score)
		if err := json.MarshalEncode(enc, chosen); err != nil {
			return err
		}
	}
	return enc.WriteToken(jsontext.EndArray)
}
