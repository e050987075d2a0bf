package tokenizer

import (
	"fmt"
	"slices"
)

const maxTemplateTokens = 1024

// A template lays out one text or two, and the tokens that go around them.
type template []slot

// A slot is an id, or the place of a text.
type slot struct{ id, typeID int }

const (
	firstText  = -1
	secondText = -2
)

func (t template) apply(first, second []int) []int {
	ids := make([]int, 0, len(t)+len(first)+len(second))
	for _, s := range t {
		switch s.id {
		case firstText:
			ids = append(ids, first...)
		case secondText:
			ids = append(ids, second...)
		default:
			ids = append(ids, s.id)
		}
	}
	return ids
}

// types returns the type ids for texts of the given lengths.
func (t template) types(first, second int) []int {
	types := make([]int, 0, len(t)+first+second)
	for _, s := range t {
		count := 1
		switch s.id {
		case firstText:
			count = first
		case secondText:
			count = second
		}
		for range count {
			types = append(types, s.typeID)
		}
	}
	return types
}

// clearTypes gives every token the type id 0, which is what a model takes for none.
func (t template) clearTypes() {
	for i := range t {
		t[i].typeID = 0
	}
}

type postProcessorSpec struct {
	Type       string               `json:"type"`
	Processors []*postProcessorSpec `json:"processors"`

	// RobertaProcessing and BertProcessing: each is [token, id].
	Cls [2]any `json:"cls"`
	Sep [2]any `json:"sep"`

	// TemplateProcessing
	Single        []pieceSpec              `json:"single"`
	Pair          []pieceSpec              `json:"pair"`
	SpecialTokens map[string]templateToken `json:"special_tokens"`

	// ByteLevel and RobertaProcessing
	TrimOffsets    bool   `json:"trim_offsets"`
	AddPrefixSpace bool   `json:"add_prefix_space"`
	UseRegex       unused `json:"use_regex"`
}

type templateToken struct {
	IDs        []int
	ID, Tokens unused
}

type pieceSpec struct{ SpecialToken, Sequence *templatePiece }

type templatePiece struct {
	ID     string
	TypeID int `json:"type_id"`
}

func (t *Tokenizer) setTemplates(s *postProcessorSpec) error {
	specs, err := flatten("post_processor", s, func(s *postProcessorSpec) (string, []*postProcessorSpec) { return s.Type, s.Processors })
	if err != nil {
		return err
	}
	for _, spec := range specs {
		if spec.TrimOffsets {
			t.trims = append(t.trims, trim{spec.AddPrefixSpace})
		}
	}
	// ByteLevel adjusts offsets and leaves ids alone.
	specs = slices.DeleteFunc(specs, func(s *postProcessorSpec) bool { return s.Type == "ByteLevel" })
	if len(specs) == 0 {
		t.single, t.pair = template{{firstText, 0}}, template{{firstText, 0}, {secondText, 1}}
		return nil
	}
	if len(specs) > 1 {
		return unsupported("the post-processor %q after %q", specs[1].Type, specs[0].Type)
	}

	switch spec := specs[0]; spec.Type {
	case "RobertaProcessing", "BertProcessing":
		t.single, t.pair, err = spec.buildClsSep(t.vocab)
	case "TemplateProcessing":
		t.single, err = spec.buildTemplate(t.vocab, spec.Single, "A")
		// A file that serves single texts need not serve pairs.
		t.pair, t.noPair = spec.buildTemplate(t.vocab, spec.Pair, "A", "B")
	default:
		err = unsupported("the post-processor %q", spec.Type)
	}
	if err != nil {
		return err
	}
	for _, s := range slices.Concat(t.single, t.pair) {
		if s.id >= 0 {
			t.controls.add(s.id)
		}
	}
	return nil
}

func checkAdded(vocab *vocabulary, ids ...int) error {
	for _, id := range ids {
		if _, ok := vocab.token(id); !ok {
			return fmt.Errorf("the post-processor adds id %d, which is not in the vocabulary", id)
		}
	}
	return nil
}

func (s *postProcessorSpec) buildClsSep(vocab *vocabulary) (single, pair template, err error) {
	clsID, clsOK := s.Cls[1].(float64)
	sepID, sepOK := s.Sep[1].(float64)
	if !clsOK || !sepOK {
		return nil, nil, fmt.Errorf("%s needs cls and sep, each a token and its id", s.Type)
	}
	cls, sep := int(clsID), int(sepID)
	single = template{{cls, 0}, {firstText, 0}, {sep, 0}}
	second := template{{secondText, 1}, {sep, 1}}
	if s.Type == "RobertaProcessing" {
		second = template{{sep, 0}, {secondText, 0}, {sep, 0}}
	}
	return single, slices.Concat(single, second), checkAdded(vocab, cls, sep)
}

// buildTemplate makes a template in which each of the named texts appears once.
func (s *postProcessorSpec) buildTemplate(vocab *vocabulary, pieces []pieceSpec, texts ...string) (t template, err error) {
	places := map[string]int{"A": firstText, "B": secondText}
	for _, piece := range pieces {
		switch {
		case piece.SpecialToken != nil:
			token, ok := s.SpecialTokens[piece.SpecialToken.ID]
			if !ok {
				return nil, fmt.Errorf("the template uses %.80q, which its special_tokens lacks", piece.SpecialToken.ID)
			}
			if len(t)+len(token.IDs) > maxTemplateTokens {
				return nil, unsupported("a template of more than %d tokens", maxTemplateTokens)
			}
			if err := checkAdded(vocab, token.IDs...); err != nil {
				return nil, err
			}
			for _, id := range token.IDs {
				t = append(t, slot{id, piece.SpecialToken.TypeID})
			}
		case piece.Sequence != nil && slices.Contains(texts, piece.Sequence.ID):
			t = append(t, slot{places[piece.Sequence.ID], piece.Sequence.TypeID})
			texts = slices.DeleteFunc(texts, func(name string) bool { return name == piece.Sequence.ID })
		default:
			return nil, unsupported("a template with anything but special tokens, one $A and, for a pair, one $B")
		}
	}
	if len(texts) > 0 {
		return nil, fmt.Errorf("the template has no $%s, the place for a text", texts[0])
	}
	return t, nil
}
