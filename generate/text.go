package generate

import (
	"strings"
	"unicode/utf8"

	"github.com/ebbml/ebb/tokenizer"
)

// A textStream decodes the tokens of one continuation, up to its first stop string.
type textStream struct {
	decoder *tokenizer.Decoder
	stops   []string
	// echo is what the decoder has yet to give of the prompt's last token.
	echo string
	// held may be the start of a stop string.
	held string
}

func checkStops(stops []string) error {
	for _, stop := range stops {
		if stop == "" || !utf8.ValidString(stop) {
			return invalidf("the stop string %q is empty or is not UTF-8", stop)
		}
	}
	return nil
}

// newTextStream starts the decoder one token early, since some drop a space from the
// start of a stream.
func newTextStream(tok *tokenizer.Tokenizer, prompt []int, stops []string) *textStream {
	t, last := &textStream{decoder: tok.NewDecoder(), stops: stops}, prompt[len(prompt)-1:]
	if echo, err := tok.Decode(last); err == nil && !strings.ContainsRune(echo, utf8.RuneError) {
		given, _ := t.decoder.Next(last[0]) // Decode took it
		t.echo = strings.TrimPrefix(echo, given)
	}
	return t
}

// add takes a token, and why the continuation ends with it, if it does. It returns the text
// that is now certain, and the reason again or else StopString.
func (t *textStream) add(token int, stop Stop) (text string, _ Stop, err error) {
	if stop != EndOfText {
		if text, err = t.decoder.Next(token); err != nil {
			return "", stop, err
		}
	}
	if stop != "" {
		text += t.decoder.Flush()
	}
	text = t.held + t.skipEcho(text)
	end := len(text)
	for _, s := range t.stops {
		if at := strings.Index(text, s); at >= 0 {
			end, stop = min(end, at), StopString
		}
	}
	if stop == "" {
		end = t.startOfStop(text)
	}
	t.held = text[end:]
	return text[:end], stop, nil
}

// skipEcho allows for a decoder that has tidied a space of the echo away.
func (t *textStream) skipEcho(text string) string {
	for text != "" && t.echo != "" {
		text, t.echo = strings.TrimPrefix(text, t.echo[:1]), t.echo[1:]
	}
	return text
}

// startOfStop returns the first place from which text could grow into a stop string.
func (t *textStream) startOfStop(text string) int {
	for at := range text {
		for _, stop := range t.stops {
			if strings.HasPrefix(stop, text[at:]) {
				return at
			}
		}
	}
	return len(text)
}
