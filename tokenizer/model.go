package tokenizer

// A model turns words into ids.
type model interface {
	// wordEncoder returns a function that gives e the tokens of a word, using no banned
	// id but that of the unknown token. It owns scratch space, so it serves one goroutine.
	wordEncoder() func(e *encoder, word piece, banned idSet)
}

type modelSpec struct {
	Type          string    `json:"type"`
	Vocab         vocabSpec `json:"vocab"`
	UnknownToken  *string   `json:"unk_token"`
	SubwordPrefix string    `json:"continuing_subword_prefix"`
	ByteFallback  bool      `json:"byte_fallback"`

	// WordPiece
	MaxWordLength *int `json:"max_input_chars_per_word"`

	// BPE
	Merges       []any   `json:"merges"` // each "a b" or ["a", "b"]
	FuseUnknown  bool    `json:"fuse_unk"`
	IgnoreMerges bool    `json:"ignore_merges"`
	WordSuffix   string  `json:"end_of_word_suffix"`
	Dropout      float64 `json:"dropout"` // must be unset

	// Unigram
	UnknownID *int `json:"unk_id"`
}

// kind returns the type of the model, which old files leave to be told from its keys.
func (s *modelSpec) kind() string {
	switch {
	case s.Type != "":
		return s.Type
	case s.Merges != nil:
		return "BPE"
	case s.MaxWordLength != nil:
		return "WordPiece"
	case s.Vocab.scores != nil:
		return "Unigram"
	}
	return "WordLevel"
}

// build makes the model. unspelled says that it is to do the spelling of a ByteLevel step.
func (s *modelSpec) build(v *vocabulary, unspelled bool) (model, error) {
	switch s.kind() {
	case "BPE":
		return s.buildBPE(v, unspelled)
	case "WordPiece":
		return s.buildWordPiece(v)
	case "Unigram":
		return s.buildUnigram(v)
	case "WordLevel":
		unknown, err := v.unknown(s.UnknownToken)
		return wordLevel{v.index, unknown}, err
	}
	return nil, unsupported("the model %q", s.Type)
}

// wordLevel has one token for each word.
type wordLevel struct {
	index   *trie
	unknown int32
}

func (m wordLevel) wordEncoder() func(*encoder, piece, idSet) {
	return func(e *encoder, word piece, banned idSet) {
		id := m.index.find(word.text)
		if !banned.allows(id) {
			id = m.unknown
		}
		e.add(id, word, 0, len(word.text))
	}
}
