package sandbox

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"github.com/ebbml/ebb/tokenizer"
)

// A marker puts a mark before each control token in the template's own text. Variables have no
// marks, so however a template cuts, joins or quotes them, they give no control token. They also
// reach it unchanged, so it finds in them whatever it would find under transformers.
type marker struct {
	// sign is random, so that no user can write it.
	sign     string
	controls map[string]bool
	starts   [256]bool
	lengths  []int // longest first
}

func newMarker(controls []string) *marker {
	m := &marker{controls: map[string]bool{}}
	for range 5 {
		m.sign += string(0xF0000 + rand.N[rune](0xFFFE)) // for private use, so it has no case and is no space
	}
	for _, token := range controls {
		m.controls[token], m.starts[token[0]] = true, true
		m.lengths = append(m.lengths, len(token))
	}
	slices.Sort(m.lengths)
	m.lengths = slices.Compact(m.lengths)
	slices.Reverse(m.lengths)
	return m
}

// controlAt returns the length of the control token that starts text, or 0.
func (m *marker) controlAt(text string) int {
	if text == "" || !m.starts[text[0]] {
		return 0
	}
	for _, n := range m.lengths {
		if n <= len(text) && m.controls[text[:n]] {
			return n
		}
	}
	return 0
}

// Some templates spell a control token as '<|' + message.role + '|>'. Roles are not a user's text.
var roleFollows, bracketAtEnd = regexp.MustCompile(`^\s*(\+|~|\{\{-?)\s*[\w.\['"]*role\b`), regexp.MustCompile(`[<\[][^\w\s<>\]]*$`)

// mark marks a literal, which rest follows in the source.
func (m *marker) mark(literal, rest string) string {
	open := -1
	if roleFollows.MatchString(rest[:min(len(rest), 64)]) {
		if at := bracketAtEnd.FindStringIndex(literal); at != nil {
			open = at[0]
		}
	}
	var b strings.Builder
	for i := 0; i < len(literal); {
		n := m.controlAt(literal[i:])
		if n > 0 || i == open {
			b.WriteString(m.sign)
		}
		b.WriteString(literal[i : i+max(n, 1)])
		i += max(n, 1)
	}
	return b.String()
}

func (m *marker) plain(text string) string { return strings.ReplaceAll(text, m.sign, "") }

// without drops the marks that would be left behind if needle were cut out of text.
func (m *marker) without(text, needle string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, m.mark(needle, ""), needle), m.sign+needle, needle)
}

func (m *marker) parts(text string) (parts []tokenizer.Part) {
	for i, piece := range strings.Split(text, m.sign) {
		if n := m.controlAt(piece); i > 0 && n > 0 {
			parts, piece = append(parts, tokenizer.Part{Text: piece[:n], Trusted: true}), piece[n:]
		}
		if piece != "" {
			parts = append(parts, tokenizer.Part{Text: piece})
		}
	}
	return parts
}
