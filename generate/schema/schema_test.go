package schema_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/mail"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/ebbml/ebb/generate/schema"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/tokenizer"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A writer stands in for a model.
type writer struct {
	*tokenizer.Tokenizer
	vocabulary *schema.Vocabulary
	end        int
}

func newWriter(t *tokenizer.Tokenizer) writer {
	end := t.VocabSize() + 1 // models often have more logits than tokens
	return writer{t, schema.NewVocabulary(t, []int{end}), end}
}

var tiny = sync.OnceValue(func() writer {
	return newWriter(must(tokenizer.Load("../../models/gpt2/testdata/tiny/tokenizer.json")))
})

// random returns a text of random allowed tokens, and whether it ended.
func (w writer) random(t *testing.T, s *schema.Schema, rng *rand.Rand) (string, bool) {
	hook, ids := s.Hook(w.vocabulary), []int{}
	for range 600 {
		logits := make([]float32, w.end+2)
		testkit.Must(t, hook(ids, logits))
		var allowed, closing []int
		for id, logit := range logits {
			if logit == 0 {
				if allowed = append(allowed, id); id == w.end || strings.ContainsAny(must(w.Token(id%w.VocabSize())), `"]},`) {
					closing = append(closing, id)
				}
			}
		}
		if len(allowed) == 0 {
			t.Fatalf("%s: %q is a dead end", s.JSON(), must(w.Decode(ids)))
		}
		if closing != nil && rng.IntN(4) == 0 {
			allowed = closing
		}
		next := allowed[rng.IntN(len(allowed))]
		if next == w.end {
			var raw []byte
			for _, id := range ids {
				raw = append(raw, w.Bytes(id)...)
			}
			if text := must(w.Decode(ids)); !utf8.Valid(raw) || text != string(raw) {
				t.Fatalf("the tokens' bytes are %q, and their text %q", raw, text)
			}
			return string(raw), true
		}
		ids = append(ids, next)
	}
	return "", false
}

func (w writer) Token(id int) (string, error) {
	token, _ := w.Tokenizer.Token(id)
	return token, nil
}

// accepts reports whether a model could write a text and stop.
func (w writer) accepts(t testing.TB, s *schema.Schema, text string) bool {
	hook, ids := s.Hook(w.vocabulary), append(must(w.Encode(text)), w.end)
	logits := make([]float32, w.end+2)
	for i, id := range ids {
		clear(logits)
		if err := hook(ids[:i], logits); err != nil {
			t.Fatal(err)
		} else if math.IsInf(float64(logits[id]), -1) {
			return false
		}
	}
	return true
}

// schemas has texts that each must allow, and after "!" some that it must not.
var schemas = map[string][]string{
	`true`:               {`[1, {"a": null}, "x"]`, `-1.5e+10`, "!", `[1,]`, `01`, `"\x"`, `"\ud800"`, "\"\n\"", ``},
	`{"type": "object"}`: {"{}", "{\n  \"é\": [\n    true\n  ]\n}", "!", "[]", "{} ", "{  }"},
	`{"type": "string", "minLength": 2, "maxLength": 3}`:                                               {`"潮🌊"`, `"\n\u00e9\ud83c\udf0a"`, "!", `"潮"`, `"abcd"`},
	`{"type": "integer", "minimum": -15, "exclusiveMaximum": 120}`:                                     {`-15`, `0`, `119`, "!", `-16`, `120`, `1.5`, `-0`, `007`},
	`{"type": "integer", "minimum": 995}`:                                                              {`995`, `1000`, `9000000000`, "!", `994`, `99`, `-1`},
	`{"type": "number", "exclusiveMinimum": 0, "maximum": 0.3}`:                                        {`0.3`, `0.30`, `0.00001`, "!", `0`, `0.0`, `0.31`, `0.`},
	`{"type": "number", "minimum": -2.5, "exclusiveMaximum": -1e-3}`:                                   {`-2.5`, `-1`, `-0.002`, "!", `-0.001`, `-3`, `1`},
	`{"type": "number", "minimum": 999.5, "exclusiveMaximum": 1000}`:                                   {`999.75`, "!", `999`, `1000`, `999.99999999999999999`},
	`{"type": ["string", "null"], "enum": ["a\"b", null, 3, "é"]}`:                                     {`"a\"b"`, `null`, `"é"`, "!", `3`, `"a"`},
	`{"const": {"a": [1, 2]}}`:                                                                         {`{"a":[1,2]}`, "!", `{}`},
	`{"type": "string", "pattern": "^[A-Z]{2}-\\d+(\"|\\\\|[α-ω潮-🌊])$"}`:                               {`"AB-12\""`, `"AB-1\\"`, `"ZZ-0β"`, `"ZZ-0🌊"`, "!", `"A-1β"`},
	`{"type": "string", "pattern": "^a|b$|^(?i)x.$"}`:                                                  {`"a..."`, `"...b"`, `"X1"`, "!", `"ba"`},
	`{"type": "string", "pattern": "^(ab|cde)+$", "minLength": 7, "maxLength": 7}`:                     {`"abcdeab"`, "!", `"ababab"`, `"cdecde"`},
	`{"type": "array", "items": {"type": "boolean"}, "minItems": 2, "maxItems": 3}`:                    {`[true, false]`, "!", `[true]`, `[true,true,true,true]`},
	`{"prefixItems": [{"const": 1}, {"type": "null"}, {"const": "z"}], "items": false, "minItems": 2}`: {`[1, null]`, `[1,null,"z"]`, "!", `[1]`, `[1,null,"z",2]`},
	`{"type": "array", "maxItems": 0}`:                                                                 {`[]`, "!", `[1]`},
	`{"properties": {"a": {"const": 1}, "b": {"const": 2}, "c": {"const": 3}, "d": false}, "required": ["b", "e"], "additionalProperties": {"const": 5}}`: {
		`{"b": 2, "e": 5}`, `{"a":1,"b":2,"c":3,"e":5}`, "!", `{"a":1,"e":5}`, `{"b":2}`, `{,"b":2,"e":5}`},
	`{"type": "object", "properties": {"a": {"const": 1}, "b": {"const": 2}}, "title": "T", "x-note": 1}`: {`{}`, `{"b": 2}`, `{"a":1, "b":2}`, "!", `{"a":1,}`},
	`{"type": "object", "additionalProperties": {"type": "null"}}`:                                        {`{"x": null, "y": null}`, "!", `{"x": 1}`},
	`{"$defs": {"a/b": {"anyOf": [{"type": "null"}, {"type": "array", "maxItems": 2, "items": {"$ref": "#/$defs/a~1b"}}]}}, "allOf": [{"$ref": "#/$defs/a~1b"}], "type": "array"}`: {
		`[[], [null, [[]]]]`, "!", `null`, `[1]`},
	`{"oneOf": [{"type": "null"}, {"type": "object", "properties": {"k": {"const": "a"}, "v": {"type": "boolean"}}, "required": ["k", "v"]},
		{"type": "object", "properties": {"k": {"enum": ["b", "c"]}}, "required": ["k"]}]}`: {`{"k": "a", "v": true}`, `{"k": "c"}`, "!", `{"k": "a"}`},
}

func TestWhatCanBeWritten(t *testing.T) {
	for source, texts := range schemas {
		s, split := must(schema.Parse([]byte(source))), slices.Index(texts, "!")
		for i, text := range texts {
			if i != split && tiny().accepts(t, s, text) != (i < split) {
				t.Errorf("%s: accepting %s is %v", source, text, i > split)
			}
		}
	}
}

// samples returns random finished texts.
func samples(t *testing.T, s *schema.Schema) (texts []string) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 40 {
		if text, ended := tiny().random(t, s, rng); ended {
			texts = append(texts, text)
		}
	}
	if len(texts) < 5 {
		t.Errorf("%s: only %d texts ended", s.JSON(), len(texts))
	}
	return texts
}

func TestEveryFinishedTextValidates(t *testing.T) {
	for source := range schemas {
		var reference jsonschema.Schema
		testkit.Must(t, json.Unmarshal([]byte(source), &reference))
		validator := must(reference.Resolve(nil))
		for _, text := range samples(t, must(schema.Parse([]byte(source)))) {
			var value any
			if err := errors.Join(json.Unmarshal([]byte(text), &value), validator.Validate(value)); err != nil {
				t.Errorf("%s: %s: %v", source, text, err)
			}
		}
	}
}

func TestFormats(t *testing.T) {
	parses := func(layout string) func(string) error {
		return func(s string) error { _, err := time.Parse(layout, s); return err }
	}
	address := func(s string) error { _, err := netip.ParseAddr(s); return err }
	for format, c := range map[string]struct {
		example string
		check   func(string) error
	}{
		"date":      {"2024-02-29", parses(time.DateOnly)},
		"time":      {"23:59:00+01:00", parses("15:04:05Z07:00")},
		"date-time": {"2000-02-29T00:00:00.5Z", parses(time.RFC3339)},
		"email":     {"a.b+c@example.org", func(s string) error { _, err := mail.ParseAddress(s); return err }},
		"uri":       {"https://example.org:80/a?b=%20", func(s string) error { _, err := url.ParseRequestURI(s); return err }},
		"ipv4":      {"192.0.2.255", address},
		"ipv6":      {"2001:db8::1", address},
		"duration":  {"P3DT4H", nil},
		"hostname":  {"a-b.example.org", nil},
		"uuid":      {"123e4567-e89b-12d3-a456-426614174000", nil},
	} {
		s := must(schema.Parse(fmt.Appendf(nil, `{"format": %q}`, format)))
		if !tiny().accepts(t, s, `"`+c.example+`"`) || tiny().accepts(t, s, `"2023-02-29 "`) {
			t.Errorf("%s: the wrong texts are accepted", format)
		}
		for _, text := range samples(t, s) {
			if c.check != nil && c.check(strings.Trim(text, " \t\n\"")) != nil {
				t.Errorf("%s: %s is not one", format, text)
			}
		}
	}
}

func TestAGoTypeAlwaysDecodes(t *testing.T) {
	type tide struct {
		Port   string    `json:"port" jsonschema:"the harbour's name"`
		At     time.Time `json:"at"`
		Height float32   `json:"height"`
		Rank   *uint8    `json:"rank,omitempty"`
		Counts map[string]uint64
		Pair   [2]int
	}
	s := must(schema.For[tide]())
	if !tiny().accepts(t, s, `{"port": "Brest", "at": "2026-01-02T03:04:05Z", "height": 6.5, "Counts": {}, "Pair": [1, -2]}`) {
		t.Errorf("%s refuses a good text", s.JSON())
	}
	for _, text := range samples(t, s) {
		if err := json.Unmarshal([]byte(text), new(tide)); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for source, want := range map[string]string{
		`{"properties": {"a": {"multipleOf": 2}}}`:                                 `#/properties/a: the keyword "multipleOf": unsupported`,
		`{"type": "array", "uniqueItems": true}`:                                   `"uniqueItems": unsupported`,
		`{"not": {}}`:                                                              `"not": unsupported`,
		`{"enum": [1], "minimum": 2}`:                                              `"minimum" beside "enum"`,
		`{"format": "iri"}`:                                                        `"iri" is not one of date,`,
		`{"pattern": "(?=a)"}`:                                                     "the pattern cannot be followed",
		`{"pattern": "a\\b"}`:                                                      "word boundary",
		`{"allOf": [{}, {}]}`:                                                      "allOf with 2",
		`{"oneOf": [{"type": "integer"}, {"type": "number"}]}`:                     "may overlap",
		`{"$ref": "https://example.org/other"}`:                                    "not a place in this schema",
		`{"$ref": "#"}`:                                                            "refers to itself",
		`{"anyOf": [{"type": "null"}, {"$ref": "#"}]}`:                             "refers to itself",
		`{"properties": {"a": {"$ref": "#"}}, "required": ["a"]}`:                  "no value satisfies",
		`{"type": "integer", "minimum": 0.2, "maximum": 0.8}`:                      "no value satisfies",
		`{"type": "string", "pattern": "^(aa)*$", "minLength": 3, "maxLength": 3}`: "no value satisfies",
		`{"pattern": "a.{20}b", "maxLength": 100}`:                                 "too complex",
		`{"pattern": "` + strings.Repeat(`\\pL`, 1000) + `"}`:                      "too complex",
		`false`:                              "no value satisfies",
		`{"type": "text"}`:                   `"text" is not a type`,
		`{"minItems": -1}`:                   "not negative",
		`{"required": "a"}`:                  "must be a JSON array",
		`{"items": [{}]}`:                    "must be an object",
		`{} {}`:                              "more after its end",
		`{"type": `:                          "not usable JSON",
		strings.Repeat(`{"items":`, 100_000): "nested more than 128",
		strings.Repeat(" ", 2<<20):           "the limit is 1048576",
	} {
		if _, err := schema.Parse([]byte(source)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want an error with %q", source, err, want)
		}
	}
}

func TestBranchesThatShareAStartDoNotMultiply(t *testing.T) {
	branch := `{"properties": {"left": {"$ref": "#"}, "op": {"const": %d}}, "required": ["left", "op"]}`
	s := must(schema.Parse(fmt.Appendf(nil, `{"anyOf": [{"type": "null"}, `+branch+`, `+branch+`]}`, 1, 2)))
	if !tiny().accepts(t, s, strings.Repeat(`{"left": `, 60)+"null"+strings.Repeat(`, "op": 2}`, 60)) {
		t.Error("a deep tree is refused")
	}
}

func TestALongCountedString(t *testing.T) {
	s := must(schema.Parse([]byte(`{"maxLength": 1000}`)))
	if !tiny().accepts(t, s, `"`+strings.Repeat("tide ", 200)+`"`) || tiny().accepts(t, s, `"`+strings.Repeat("tide ", 200)+`s"`) {
		t.Error("the count was lost when the states were forgotten")
	}
}

func FuzzParse(f *testing.F) {
	for source := range schemas {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if s, err := schema.Parse([]byte(source)); err == nil {
			if text, ended := tiny().random(t, s, rand.New(rand.NewPCG(1, 2))); ended && !json.Valid([]byte(text)) {
				t.Errorf("%q is not JSON", text)
			}
		}
	})
}
