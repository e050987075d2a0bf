package tokenizer

import (
	"cmp"
	"fmt"
	"io/fs"
	"math"
	"slices"

	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/internal/files/modelfile"
)

// LoadPretrained loads a model's tokenizer as transformers' AutoTokenizer does: from
// tokenizer.json, or else vocab.txt or vocab.json with merges.txt, as changed by
// tokenizer_config.json, special_tokens_map.json and added_tokens.json. They are at the
// top of fsys, which is usually a hub.Repo's FS.
//
// If a setting cannot be followed, the error names it and matches [errors.ErrUnsupported].
func LoadPretrained(fsys fs.FS) (*Tokenizer, error) {
	folder := jsonfile.Folder{FS: fsys}
	p, err := readPretrained(folder, false)
	if err != nil {
		return nil, fmt.Errorf("tokenizer: %w", err)
	}
	// This file comes last, so that a cache which has it knows about the others too.
	file, err := modelfile.Find(fsys, "tokenizer.json")
	if modelfile.MayBeAbsent(err) {
		return p.loadVocabFiles(fsys, err)
	} else if err != nil {
		return nil, err
	}
	return load(file, func(s *fileSpec) (*Tokenizer, error) {
		if p.class.name == llamaClass && s.hasByteLevel() {
			if p, err = readPretrained(folder, true); err != nil {
				return nil, err
			}
		}
		return p.build(s)
	})
}

// pretrained is what a model's other files say about its tokenizer.json.
type pretrained struct {
	Lowercase        bool  `json:"do_lower_case"`
	StripAccents     *bool `json:"strip_accents"`
	SpaceIdeographs  bool  `json:"tokenize_chinese_chars"`
	AddPrefixSpace   bool  `json:"add_prefix_space"`
	TrimOffsets      bool  `json:"trim_offsets"`
	Legacy           bool  `json:"legacy"`
	AddBOS           bool  `json:"add_bos_token"`
	AddEOS           bool  `json:"add_eos_token"`
	ExtraIDs         int   `json:"extra_ids"`
	KeepAccents      bool  `json:"keep_accents"`
	SplitPunctuation bool  `json:"split_by_punct"`
	UnknownID        int   `json:"unk_id"`
	SplitSpecial     bool  `json:"split_special_tokens"`
	CleanUp          bool  `json:"clean_up_tokenization_spaces"`
	CleanUpBPE       bool  `json:"clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"`

	MaxLength      float64  `json:"model_max_length"` // 1e30 stands for no limit
	TruncationSide string   `json:"truncation_side"`
	PaddingSide    string   `json:"padding_side"`
	Inputs         []string `json:"model_input_names"`

	class   tokenizerClass
	tokens  listedTokens
	ownEnds bool // whether AddBOS and AddEOS count, as they do without a tokenizer.json
}

// readPretrained reads the settings. byteLevel says that tokenizer.json has such a step.
func readPretrained(folder jsonfile.Folder, byteLevel bool) (*pretrained, error) {
	model, config := folder.IfCached("config.json"), folder.IfCached("tokenizer_config.json")
	c := chooseClass(model, config, byteLevel)
	p := &pretrained{
		Lowercase: !c.cased, UnknownID: 1, SpaceIdeographs: true, AddPrefixSpace: c.prefixSpace, TrimOffsets: true, ExtraIDs: c.extraIDs,
		MaxLength: math.Inf(1), Inputs: slices.Clone(c.inputs), class: c,
	}
	config.Take("max_len", &p.MaxLength)
	config.Decode(p)
	config.Only("truncation_side", `"left"`, `"right"`)
	config.Only("padding_side", `"left"`, `"right"`)

	// These bring code or a vocabulary from elsewhere.
	config.Refuse("auto_map fast_tokenizer_files gguf_file vocab merges post_processor tokenizer_padding tokenizer_truncation")
	config.Only("init_inputs", "[]")
	config.Only("fix_mistral_regex", "false")
	// These serve chats, calls' own arguments or the tokenizers written in
	// Python, or record where the files were.
	config.Ignore(`chat_template chat_control_tokens sanitize_control_tokens response_template response_schema
		max_length stride truncation_strategy pad_to_multiple_of pad_token_type_id do_basic_tokenize never_split errors
		from_slow use_fast verbose backend processor_class name_or_path is_local local_files_only files_loaded
		tokenizer_file special_tokens_map_file vocab_file merges_file use_default_system_prompt sp_model_kwargs spaces_between_special_tokens`)

	err := p.tokens.read(folder, config, c)
	if c.extraIDs > 0 {
		err = cmp.Or(err, p.tokens.addSentinels(p.ExtraIDs))
	}
	return p, cmp.Or(model.Err(), config.FinishOpen(model), err)
}

func (p *pretrained) build(s *fileSpec) (*Tokenizer, error) {
	if err := p.tokens.addTo(s, p.class); err != nil {
		return nil, err
	}
	if p.ownEnds {
		has := func(key string) bool { return p.tokens.named[key].Content != "" }
		if err := p.surroundEach(s, p.AddBOS && has("bos_token"), p.AddEOS && has("eos_token"), 1); err != nil {
			return nil, err
		}
	}
	if p.class.rebuild != nil {
		if s.Model.kind() != p.class.model {
			return nil, unsupported("a tokenizer_class of %s with this file's model, %.80q,", p.class.name, s.Model.kind())
		}
		if err := p.class.rebuild(s, p); err != nil {
			return nil, err
		}
	}
	t, err := s.build()
	if err != nil {
		return nil, fmt.Errorf("with the settings of tokenizer_config.json and its like: %w", err)
	}
	t.splitSpecial = p.SplitSpecial
	t.cleanUp = p.CleanUp && (s.Model.kind() != "BPE" || p.CleanUpBPE)
	if !slices.Contains(p.Inputs, "token_type_ids") {
		t.single.clearTypes()
		t.pair.clearTypes()
	}
	if p.MaxLength < math.MaxInt32 {
		t.settings.MaxTokens = int(max(p.MaxLength, 0))
	}
	if p.TruncationSide != "" {
		t.settings.TruncatesLeft = p.TruncationSide == "left"
	}
	if s.Padding == nil {
		t.settings.PadsLeft = p.class.padsLeft
	}
	if p.PaddingSide != "" {
		t.settings.PadsLeft = p.PaddingSide == "left"
	}
	t.settings.NoMask = !slices.Contains(p.Inputs, "attention_mask")
	return t, nil
}
