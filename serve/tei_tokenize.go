package serve

import (
	"math"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/tokenizer"
)

const (
	// A token's place in the response is many times its text, so these limits are lower than others.
	maxTokenizeText, maxTokenizeTotal = 512 << 10, 4 << 20
	// spanBytes is what a token takes with its span. A byte of text is at most about one token.
	spanBytes = 48
)

// A teiToken has offsets in bytes, or none if the tokenizer put it around the text.
type teiToken struct {
	ID      int    `json:"id"`
	Text    string `json:"text"`
	Special bool   `json:"special"`
	Start   *int   `json:"start"`
	Stop    *int   `json:"stop"`
}

func teiTokenize(x *exchange) error {
	var r struct {
		Inputs     raw     `json:"inputs"`
		Special    *bool   `json:"add_special_tokens"`
		PromptName *string `json:"prompt_name"`
	}
	if err := x.receiveJSON(&r); err != nil {
		return err
	}
	m, err := x.useWhere("tokenizing", x.request.PathValue("name"), func(m *taskModel) bool { return m.tokenizer != nil })
	if err != nil {
		return err
	} else if r.PromptName != nil {
		return unsupported("prompt_name")
	}
	texts, _, err := r.Inputs.texts("inputs")
	if err != nil {
		return err
	}
	longest := 0
	for _, t := range texts {
		longest = max(longest, len(t.given))
	}
	if longest > maxTokenizeText || jointCost(texts).text > maxTokenizeTotal {
		return failf(http.StatusRequestEntityTooLarge, "a text to tokenize may have %s, and those of a request %s in all",
			mem.FormatBytes(maxTokenizeText), mem.FormatBytes(maxTokenizeTotal))
	}
	if err := x.hold(longest * spanBytes); err != nil {
		return err
	}

	// Each text is written as soon as it is tokenized, so only one has tokens at a time.
	x.start(http.StatusOK, "application/json")
	enc := jsontext.NewEncoder(x, marshalling)
	if err := enc.WriteToken(jsontext.BeginArray); err != nil {
		return err
	}
	for _, t := range texts {
		if err := x.writeTokens(enc, m.tokenizer.WithSpans(), t.String(), valueOr(r.Special, true)); err != nil {
			return err
		}
	}
	return enc.WriteToken(jsontext.EndArray)
}

func (x *exchange) writeTokens(enc *jsontext.Encoder, t *tokenizer.Tokenizer, text string, special bool) error {
	done, err := x.tokenizing(len(text))
	if err != nil {
		return err
	}
	encoding, err := t.EncodeWithin(text, math.MaxInt32)
	if done(); err == nil {
		err = enc.WriteToken(jsontext.BeginArray)
	}
	for i := 0; err == nil && i < len(encoding.IDs); i++ {
		token, span := teiToken{ID: encoding.IDs[i]}, &encoding.Spans[i]
		switch {
		case span.Text >= 0:
			token.Text, token.Start, token.Stop = text[span.Start:span.End], &span.Start, &span.End
		case special:
			token.Text, _ = t.Token(token.ID)
			token.Special = true
		default:
			continue
		}
		if err = json.MarshalEncode(enc, &token); err == nil {
			err = x.pauseDecoding()
		}
	}
	if err != nil {
		return err
	}
	return enc.WriteToken(jsontext.EndArray)
}
