package tokenizer

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/internal/files/modelfile"
)

// LoadPretrained loads a model's tokenizer as transformers' AutoTokenizer does: from
// tokenizer.json, as changed by tokenizer_config.json, special_tokens_map.json and
// added_tokens.json. They are at the top of fsys, which is usually a hub.Repo's FS.
//
// If a setting cannot be followed, the error names it and matches [errors.ErrUnsupported].
func LoadPretrained(fsys fs.FS) (*Tokenizer, error) {
	p, err := readPretrained(jsonfile.Folder{FS: fsys})
	if err != nil {
		return nil, fmt.Errorf("tokenizer: %w", err)
	}
	// This file comes last, so that a cache which has it knows about the others too.
	file, err := modelfile.Find(fsys, "tokenizer.json")
	if err != nil {
		return nil, err
	}
	return load(file, p.build)
}

// pretrained is what a model's other files say about its tokenizer.json.
type pretrained struct {
	Lowercase       bool  `json:"do_lower_case"`
	StripAccents    *bool `json:"strip_accents"`
	SpaceIdeographs bool  `json:"tokenize_chinese_chars"`
	AddPrefixSpace  bool  `json:"add_prefix_space"`
	SplitSpecial    bool  `json:"split_special_tokens"`
	CleanUp         bool  `json:"clean_up_tokenization_spaces"`
	CleanUpBPE      bool  `json:"clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"`

	MaxLength      float64  `json:"model_max_length"` // 1e30 stands for no limit
	TruncationSide string   `json:"truncation_side"`
	PaddingSide    string   `json:"padding_side"`
	Inputs         []string `json:"model_input_names"`

	class  tokenizerClass
	tokens listedTokens
}

func readPretrained(folder jsonfile.Folder) (*pretrained, error) {
	model, config := folder.IfCached("config.json"), folder.IfCached("tokenizer_config.json")
	c := chooseClass(model, config)
	p := &pretrained{Lowercase: true, SpaceIdeographs: true, MaxLength: math.Inf(1), Inputs: slices.Clone(c.inputs), class: c}
	config.Take("max_len", &p.MaxLength)
	config.Decode(p)
	config.Only("truncation_side", `"left"`, `"right"`)
	config.Only("padding_side", `"left"`, `"right"`)

	// These bring code or a vocabulary from elsewhere.
	config.Refuse("auto_map fast_tokenizer_files gguf_file vocab merges post_processor tokenizer_padding tokenizer_truncation")
	config.Only("init_inputs", "[]")
	config.Only("fix_mistral_regex", "false")
	// These serve chats, offsets, calls' own arguments or the tokenizers written in
	// Python, or record where the files were. tokenizer.json decides on BOS and EOS.
	config.Ignore(`chat_template chat_control_tokens sanitize_control_tokens response_template response_schema trim_offsets
		max_length stride truncation_strategy pad_to_multiple_of pad_token_type_id do_basic_tokenize never_split errors
		from_slow use_fast legacy verbose backend processor_class name_or_path is_local local_files_only files_loaded
		tokenizer_file special_tokens_map_file vocab_file merges_file add_bos_token add_eos_token`)

	err := p.tokens.read(folder, config, c)
	return p, cmp.Or(model.Err(), config.FinishOpen(model), err)
}

func (p *pretrained) build(s *fileSpec) (*Tokenizer, error) {
	if err := p.tokens.addTo(s, p.class); err != nil {
		return nil, err
	}
	if p.class.rebuild != nil {
		if s.Model.isWordPiece() != p.class.wordPiece {
			return nil, unsupported("a tokenizer_class of %s with this file's model", p.class.name)
		}
		if err := p.class.rebuild(s, p); err != nil {
			return nil, err
		}
	}
	t, err := s.build()
	if err != nil {
		return nil, fmt.Errorf("with the settings of tokenizer_config.json and its like: %w", err)
	}
	t.addedRaw.skipSpecial, t.addedNormalized.skipSpecial = p.SplitSpecial, p.SplitSpecial
	t.cleanUp = p.CleanUp && (s.Model.isWordPiece() || p.CleanUpBPE)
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
	if p.PaddingSide != "" {
		t.settings.PadsLeft = p.PaddingSide == "left"
	}
	t.settings.NoMask = !slices.Contains(p.Inputs, "attention_mask")
	return t, nil
}

// A tokenizerClass is one of transformers' tokenizer classes.
type tokenizerClass struct {
	name   string
	inputs []string          // the default of model_input_names
	tokens map[string]string // the defaults of bos_token and its like
	// rebuild is nil for a class that follows tokenizer.json. The others take little but
	// its vocabulary, and make the stages from their own settings.
	rebuild   func(*fileSpec, *pretrained) error
	wordPiece bool
}

var (
	withTypes    = []string{"input_ids", "token_type_ids", "attention_mask"}
	withoutTypes = []string{"input_ids", "attention_mask"}
	bertTokens   = map[string]string{"unk_token": "[UNK]", "sep_token": "[SEP]", "pad_token": "[PAD]", "cls_token": "[CLS]", "mask_token": "[MASK]"}
	bertClass    = tokenizerClass{inputs: withTypes, tokens: bertTokens, rebuild: rebuildBERT, wordPiece: true}
)

// classes has each name without the "Fast" that it may end in.
var classes = map[string]tokenizerClass{
	"TokenizersBackend":    {inputs: withoutTypes},
	"PreTrainedTokenizer":  {inputs: withoutTypes},
	"BertTokenizer":        bertClass,
	"ElectraTokenizer":     bertClass,
	"MobileBertTokenizer":  bertClass,
	"SqueezeBertTokenizer": bertClass,
	"DistilBertTokenizer":  {inputs: withoutTypes, tokens: bertTokens, rebuild: rebuildBERT, wordPiece: true},
	"GPT2Tokenizer": {inputs: withoutTypes, rebuild: rebuildGPT2, tokens: map[string]string{
		"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>",
	}},
	"RobertaTokenizer": {inputs: withoutTypes, rebuild: rebuildRoBERTa, tokens: map[string]string{
		"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "sep_token": "</s>", "pad_token": "<pad>",
		"cls_token": "<s>", "mask_token": "<mask>",
	}},
}

// defaultClasses has the model types that are known. For many others, transformers
// overrules the class that the files name.
var defaultClasses = map[string]string{
	"": "TokenizersBackend", "bert": "BertTokenizer", "distilbert": "BertTokenizer", "gpt2": "GPT2Tokenizer", "roberta": "RobertaTokenizer",
}

func chooseClass(model, config *jsonfile.Settings) tokenizerClass {
	var modelType string
	model.Take("model_type", &modelType)
	name, ok := defaultClasses[modelType]
	if !ok {
		model.Unsupportedf("the tokenizer of model_type %.80q", modelType)
	}
	source := config
	if !config.Has("tokenizer_class") {
		source = model
	}
	source.Take("tokenizer_class", &name)
	c, ok := classes[strings.TrimSuffix(name, "Fast")]
	if !ok {
		source.Unsupportedf("tokenizer_class is %.80q, not one of %s", name, strings.Join(slices.Sorted(maps.Keys(classes)), ", "))
	}
	c.name = name
	return c
}

func rebuildBERT(s *fileSpec, p *pretrained) error {
	s.Model = &modelSpec{
		Type: "WordPiece", Vocab: s.Model.Vocab, UnknownToken: new(p.tokens.named["unk_token"].Content),
		SubwordPrefix: "##", MaxWordLength: new(100),
	}
	s.Normalizer = &normalizerSpec{Type: "BertNormalizer", bertNormalizer: bertNormalizer{true, p.SpaceIdeographs, p.StripAccents, p.Lowercase}}
	s.PreTokenizer = &preTokenizerSpec{Type: "BertPreTokenizer"}
	s.Decoder = &decoderSpec{Type: "WordPiece", Prefix: "##", Cleanup: true}
	return p.surround(s, "BertProcessing")
}

func rebuildGPT2(s *fileSpec, p *pretrained) error {
	s.Model = &modelSpec{Type: "BPE", Vocab: s.Model.Vocab, Merges: s.Model.Merges}
	s.Normalizer, s.Decoder = nil, nil
	s.PreTokenizer = &preTokenizerSpec{Type: "ByteLevel", AddPrefixSpace: p.AddPrefixSpace}
	return nil
}

func rebuildRoBERTa(s *fileSpec, p *pretrained) error {
	return cmp.Or(rebuildGPT2(s, p), p.surround(s, "RobertaProcessing"))
}

// surround sets a post-processor that puts cls_token and sep_token around texts.
func (p *pretrained) surround(s *fileSpec, kind string) error {
	var around [2][2]any
	for i, key := range []string{"cls_token", "sep_token"} {
		content := p.tokens.named[key].Content
		id := int(s.Model.id(content))
		if at := slices.IndexFunc(s.AddedTokens, func(t addedToken) bool { return t.Content == content }); at >= 0 {
			id = s.AddedTokens[at].ID
		}
		if id == none {
			return fmt.Errorf("%s needs a %s", p.class.name, key)
		}
		around[i] = [2]any{content, float64(id)}
	}
	s.PostProcessor = &postProcessorSpec{Type: kind, Cls: around[0], Sep: around[1]}
	return nil
}
