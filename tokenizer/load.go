package tokenizer

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/internal/files/modelfile"
)

const (
	maxFileBytes = 128 << 20
	maxSequence  = 32 // steps in one stage
)

// fileSpec is tokenizer.json. Each stage declares its own part, and a key that has no
// field is refused.
type fileSpec struct {
	Version unused `json:"version"`
	// As in transformers, each call chooses its lengths, and only the sides count.
	Truncation *struct {
		Direction        string
		Strategy, Stride unused
		MaxLength        unused `json:"max_length"`
	} `json:"truncation"`
	Padding *struct {
		Direction string
		Token     string `json:"pad_token"`
		Strategy  unused
		Multiple  unused `json:"pad_to_multiple_of"`
		ID        unused `json:"pad_id"`
		TypeID    unused `json:"pad_type_id"`
	} `json:"padding"`

	AddedTokens   []addedToken       `json:"added_tokens"`
	Normalizer    *normalizerSpec    `json:"normalizer"`
	PreTokenizer  *preTokenizerSpec  `json:"pre_tokenizer"`
	Model         *modelSpec         `json:"model"`
	PostProcessor *postProcessorSpec `json:"post_processor"`
	Decoder       *decoderSpec       `json:"decoder"`

	vocab *vocabulary // made from Model.Vocab, before the rest
}

// unused is the type of a key that changes neither ids nor text.
type unused any

// Load reads a tokenizer.json alone, of at most 128 MiB. If the file uses a feature
// that this package lacks, the error names it and matches [errors.ErrUnsupported].
//
// For a model's tokenizer use [LoadPretrained], since its other files can change the ids.
func Load(path string) (*Tokenizer, error) { return load(modelfile.OnDisk(path), (*fileSpec).build) }

func load(file modelfile.File, build func(*fileSpec) (*Tokenizer, error)) (*Tokenizer, error) {
	var spec fileSpec
	err := jsonfile.ReadKnown(file, maxFileBytes, &spec)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return nil, fmt.Errorf("tokenizer: %w", err)
	}
	if m := spec.Model; m == nil || len(m.Vocab.ids) == 0 && m.Vocab.err == nil {
		return nil, fmt.Errorf("tokenizer: %s: there is no model.vocab, so this is not a tokenizer.json", file)
	}
	// A stage of an unknown type has unknown keys too, and again the type explains more.
	t, buildErr := spec.buildWith(file, build)
	if buildErr == nil && err != nil {
		return nil, fmt.Errorf("tokenizer: %w", err)
	}
	return t, buildErr
}

// buildWith makes the vocabulary, which came from file, and leaves the rest to build.
func (s *fileSpec) buildWith(file modelfile.File, build func(*fileSpec) (*Tokenizer, error)) (t *Tokenizer, err error) {
	if s.vocab, err = s.Model.Vocab.build(); err == nil {
		t, err = build(s)
	}
	if err != nil {
		return nil, fmt.Errorf("tokenizer: %s: %w", file, err)
	}
	return t, nil
}

func (s *fileSpec) build() (t *Tokenizer, err error) {
	t = &Tokenizer{vocab: s.vocab, settings: Settings{
		MaxTokens:     math.MaxInt,
		TruncatesLeft: s.Truncation != nil && strings.EqualFold(s.Truncation.Direction, "Left"),
		PadsLeft:      s.Padding != nil && strings.EqualFold(s.Padding.Direction, "Left"),
	}}
	cuts, err := s.PreTokenizer.steps()
	if err != nil {
		return nil, err
	}
	t.needsOffsets = slices.ContainsFunc(cuts, func(s *preTokenizerSpec) bool { return s.PrependScheme == "first" })
	unspelled := len(cuts) > 0 && cuts[len(cuts)-1].Type == "ByteLevel" && s.Model.takesBytes()
	if t.model, err = s.Model.build(t.vocab, unspelled); err != nil {
		return nil, err
	}
	if t.normalize, t.lowercases, err = s.Normalizer.build(); err != nil {
		return nil, err
	}
	if t.preTokenize, err = buildPreTokenizer(cuts, unspelled); err != nil {
		return nil, err
	}
	if err = t.addTokens(s.AddedTokens); err != nil {
		return nil, err
	}
	if err = t.setTemplates(s.PostProcessor); err != nil {
		return nil, err
	}
	if t.decoding, err = s.Decoder.build(unspelled); err != nil {
		return nil, err
	}
	return t, nil
}

// flatten lists the steps of a stage, opening each Sequence. stage is its key in the file.
func flatten[S any](stage string, spec *S, open func(*S) (kind string, steps []*S)) ([]*S, error) {
	if spec == nil {
		return nil, nil
	}
	kind, children := open(spec)
	if kind == "" {
		return nil, untyped(stage)
	} else if kind != "Sequence" {
		return []*S{spec}, nil
	}
	var all []*S
	for _, child := range children {
		steps, err := flatten(stage, child, open)
		if err != nil {
			return nil, err
		}
		if all = append(all, steps...); len(all) > maxSequence {
			return nil, unsupported("a Sequence of more than %d steps", maxSequence)
		}
	}
	return all, nil
}

func untyped(stage string) error {
	return fmt.Errorf("%w: add that key to the file", unsupported(`a %s with no "type"`, stage))
}

type unsupportedError string

func unsupported(format string, args ...any) error {
	return unsupportedError(fmt.Sprintf(format, args...))
}

func (e unsupportedError) Error() string { return string(e) + " is not supported" }
func (e unsupportedError) Unwrap() error { return errors.ErrUnsupported }
