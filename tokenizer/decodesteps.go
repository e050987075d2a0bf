package tokenizer

import (
	"encoding/hex"
	"errors"
	"strings"
	"unicode/utf8"
)

// A sink takes the tokens of one stream. literal marks an added token that is its own
// text, unknown to the model.
type sink struct {
	push func(token string, literal bool)
	end  func()
}

// A decodeStep returns a sink that passes what it makes of its tokens to next.
type decodeStep func(next sink) sink

type decoderSpec struct {
	Type     string         `json:"type"`
	Decoders []*decoderSpec `json:"decoders"`

	metaspaceSpec
	replaceSpec        // Strip has a content too
	Start, Stop int    // Strip
	Prefix      string // WordPiece
	Suffix      string // BPEDecoder

	// CTC, and for cleanup WordPiece
	Cleanup   bool   `json:"cleanup"`
	Padding   string `json:"pad_token"`
	Delimiter string `json:"word_delimiter_token"`

	// ByteLevel
	TrimOffsets unused `json:"trim_offsets"`
	UseRegex    unused `json:"use_regex"`
}

// build returns the steps. byteLevel says that the tokens are spelled bytes.
func (s *decoderSpec) build(byteLevel bool) (steps []decodeStep, err error) {
	if s == nil && byteLevel {
		s = &decoderSpec{Type: "ByteLevel"}
	} else if s == nil {
		return []decodeStep{eachToken(spaceOut)}, nil
	}
	specs, err := flatten("decoder", s, func(s *decoderSpec) (string, []*decoderSpec) { return s.Type, s.Decoders })
	if err != nil {
		return nil, err
	}
	// Fuse and ByteLevel make one token of all. To stream, it arrives in parts, and only
	// steps that can work on those may follow.
	fusedBy := ""
	for _, spec := range specs {
		var step decodeStep
		switch {
		case spec.Type == "Fuse":
			fusedBy = spec.Type
			continue
		case fusedBy == "", spec.Type == "Replace" && len(spec.Pattern.String) == 1:
			step, err = spec.buildStep()
		case spec.Type == "Strip" && spec.Stop == 0 && len(spec.Content) == 1:
			step = spec.stripStream
		default:
			err = unsupported("this decoder %q after %q", spec.Type, fusedBy)
		}
		if err != nil {
			return nil, err
		}
		if steps = append(steps, step); spec.Type == "ByteLevel" {
			fusedBy = spec.Type
		}
	}
	return steps, nil
}

func (s *decoderSpec) buildStep() (decodeStep, error) {
	switch s.Type {
	case "ByteLevel":
		return unspell, nil
	case "ByteFallback":
		return joinBytes, nil
	case "WordPiece":
		return eachToken(s.wordPiece), nil
	case "BPEDecoder":
		return s.endWords, nil
	case "CTC":
		return s.collapse, nil
	case "Metaspace":
		scheme, err := s.scheme()
		return eachToken(func(token string, first bool) string {
			if first && scheme != "never" {
				return strings.ReplaceAll(token, s.Replacement, "")
			}
			return strings.ReplaceAll(token, s.Replacement, " ")
		}), err
	case "Replace":
		replace, err := s.buildReplace()
		return eachToken(func(token string, _ bool) string {
			return replace(piece{text: token, job: &job{original: token}}).text
		}), err
	case "Strip":
		if utf8.RuneCountInString(s.Content) != 1 {
			return nil, errors.New("the content of the Strip decoder must be one character")
		}
		return eachToken(s.strip), nil
	}
	return nil, unsupported("the decoder %q", s.Type)
}

func eachToken(change func(token string, first bool) string) decodeStep {
	return func(next sink) sink {
		first := true
		return sink{func(token string, literal bool) {
			next.push(change(token, first), literal)
			first = false
		}, next.end}
	}
}

func spaceOut(token string, first bool) string {
	if first {
		return token
	}
	return " " + token
}

func unspell(next sink) sink {
	var text []byte
	return sink{func(token string, literal bool) {
		if !literal {
			text = appendUnspelled(text[:0], token)
			token = string(text)
		}
		next.push(token, true)
	}, next.end}
}

// joinBytes turns a run of tokens such as <0xE2> into text. One bad byte spoils the whole
// run in Hugging Face's library, so none of it is known until it ends.
func joinBytes(next sink) sink {
	var run []byte
	flush := func() {
		if !utf8.Valid(run) {
			for range run {
				next.push("\ufffd", false)
			}
		} else if len(run) > 0 {
			next.push(string(run), false)
		}
		run = run[:0]
	}
	return sink{func(token string, literal bool) {
		if len(token) == len("<0x00>") && strings.HasPrefix(token, "<0x") && token[5] == '>' {
			if longer, err := hex.AppendDecode(run, []byte(token[3:5])); err == nil {
				run = longer
				return
			}
		}
		flush()
		next.push(token, literal)
	}, func() { flush(); next.end() }}
}

func (s *decoderSpec) strip(token string, _ bool) string {
	for i := 0; i < s.Start && strings.HasPrefix(token, s.Content); i++ {
		token = token[len(s.Content):]
	}
	for i := 0; i < s.Stop && strings.HasSuffix(token, s.Content); i++ {
		token = token[:len(token)-len(s.Content)]
	}
	return token
}

// stripStream strips the start of the whole stream.
func (s *decoderSpec) stripStream(next sink) sink {
	left := s.Start
	return sink{func(token string, literal bool) {
		for ; left > 0 && strings.HasPrefix(token, s.Content); left-- {
			token = token[len(s.Content):]
		}
		if token != "" {
			left = 0
		}
		next.push(token, literal)
	}, next.end}
}

// endWords makes the suffix a space, except in the last token. So a token that has it
// waits for the next.
func (s *decoderSpec) endWords(next sink) sink {
	held := ""
	flush := func(space string) {
		if held != "" {
			next.push(strings.ReplaceAll(held, s.Suffix, space), false)
		}
		held = ""
	}
	return sink{func(token string, literal bool) {
		if flush(" "); strings.Contains(token, s.Suffix) {
			held = token
		} else {
			next.push(token, literal)
		}
	}, func() { flush(""); next.end() }}
}

// collapse drops repeats and padding, as speech models that were trained with CTC need.
func (s *decoderSpec) collapse(next sink) sink {
	last := ""
	return sink{func(token string, literal bool) {
		if token == last {
			return
		}
		if last, token = token, strings.ReplaceAll(token, s.Padding, ""); s.Cleanup {
			token = strings.ReplaceAll(cleanUpToken(token), s.Delimiter, " ")
		}
		if token != "" {
			next.push(token, literal)
		}
	}, next.end}
}

func (s *decoderSpec) wordPiece(token string, first bool) string {
	if rest, continues := strings.CutPrefix(token, s.Prefix); continues && !first {
		token = rest
	} else {
		token = spaceOut(token, first)
	}
	if s.Cleanup {
		return cleanUpToken(token)
	}
	return token
}

// cleanups undo, in this order, the spaces that cutting text into words added.
var cleanups = [...][2]string{
	{" .", "."}, {" ?", "?"}, {" !", "!"}, {" ,", ","}, {" ' ", "'"}, {" n't", "n't"},
	{" 'm", "'m"}, {" do not", " don't"}, {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"},
}

func cleanUpToken(token string) string {
	for _, c := range cleanups {
		token = strings.ReplaceAll(token, c[0], c[1])
	}
	return token
}
