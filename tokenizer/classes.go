package tokenizer

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ebbml/ebb/internal/files/jsonfile"
)

// A tokenizerClass is one of transformers' tokenizer classes.
type tokenizerClass struct {
	name string
	// rebuild is nil for a class that follows tokenizer.json. The others take little but
	// its vocabulary, which must be for the given model, and make the stages from their
	// own settings.
	rebuild func(*fileSpec, *pretrained) error
	model   string
	adjust  func(*listedTokens) // if set, changes the tokens before they are added

	// These are the defaults of model_input_names, of bos_token and its like, of
	// add_prefix_space, of padding_side, of extra_ids and of do_lower_case.
	inputs      []string
	tokens      map[string]string
	prefixSpace bool
	padsLeft    bool
	extraIDs    int
	cased       bool
}

const (
	fileClass  = "TokenizersBackend"
	llamaClass = "LlamaTokenizer"
	metaspace  = "▁"
	endOfText  = "<|endoftext|>"
)

var (
	withTypes    = []string{"input_ids", "token_type_ids", "attention_mask"}
	withoutTypes = []string{"input_ids", "attention_mask"}
	bertTokens   = map[string]string{"unk_token": "[UNK]", "sep_token": "[SEP]", "pad_token": "[PAD]", "cls_token": "[CLS]", "mask_token": "[MASK]"}
	bertClass    = tokenizerClass{inputs: withTypes, tokens: bertTokens, rebuild: rebuildBERT, model: "WordPiece"}
	robertaClass = tokenizerClass{inputs: withoutTypes, tokens: robertaTokens("<unk>"), rebuild: rebuildRoBERTa, model: "BPE"}
)

func robertaTokens(unknown string) map[string]string {
	return map[string]string{
		"bos_token": "<s>", "eos_token": "</s>", "unk_token": unknown, "sep_token": "</s>", "pad_token": "<pad>",
		"cls_token": "<s>", "mask_token": "<mask>",
	}
}

// classes has each name without the "Fast" that it may end in.
var classes = map[string]tokenizerClass{
	fileClass:              {inputs: withoutTypes},
	"PreTrainedTokenizer":  {inputs: withoutTypes},
	"BertTokenizer":        bertClass,
	"ElectraTokenizer":     bertClass,
	"MobileBertTokenizer":  bertClass,
	"SqueezeBertTokenizer": bertClass,
	"DistilBertTokenizer":  {inputs: withoutTypes, tokens: bertTokens, rebuild: rebuildBERT, model: "WordPiece"},
	"MPNetTokenizer":       {inputs: withoutTypes, tokens: robertaTokens("[UNK]"), rebuild: rebuildMPNet, model: "WordPiece", adjust: stripBeforeMask},
	"RobertaTokenizer":     robertaClass,
	"BartTokenizer":        robertaClass,
	"XLMRobertaTokenizer":  {inputs: withoutTypes, tokens: robertaTokens("<unk>"), rebuild: rebuildXLMRoBERTa, model: "Unigram", prefixSpace: true},
	"AlbertTokenizer":      {inputs: withoutTypes, tokens: clsTokens("<unk>", "<pad>"), rebuild: rebuildALBERT, model: "Unigram", prefixSpace: true},
	"DebertaTokenizer":     {inputs: withTypes, tokens: clsTokens("[UNK]", "[PAD]"), rebuild: rebuildDeBERTa, model: "BPE", adjust: stripBeforeMask},
	"DebertaV2Tokenizer":   {inputs: withTypes, tokens: clsTokens("[UNK]", "[PAD]"), rebuild: rebuildDeBERTaV2, model: "Unigram", prefixSpace: true, cased: true},
	"CamembertTokenizer": {
		inputs: withoutTypes, tokens: robertaTokens("<unk>"), rebuild: rebuildCamemBERT, model: "Unigram", prefixSpace: true, adjust: adjustCamemBERT,
	},
	"GPT2Tokenizer": {
		inputs: withoutTypes, rebuild: rebuildGPT2, model: "BPE",
		tokens: map[string]string{"bos_token": endOfText, "eos_token": endOfText, "unk_token": endOfText},
	},
	"Qwen2Tokenizer": {
		inputs: withoutTypes, rebuild: rebuildQwen2, model: "BPE",
		tokens: map[string]string{"eos_token": endOfText, "unk_token": endOfText, "pad_token": endOfText},
	},
	llamaClass: {
		inputs: withoutTypes, rebuild: rebuildLlama, model: "BPE", prefixSpace: true, padsLeft: true,
		tokens: map[string]string{"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"},
	},
	"T5Tokenizer": {
		inputs: withoutTypes, rebuild: rebuildT5, model: "Unigram", extraIDs: 100,
		tokens: map[string]string{"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"},
	},
}

// modelTypeTable has a line for each model_type that transformers gives a class.
//
//go:embed modeltypes.txt
var modelTypeTable string

// classOfType returns the class that a model_type has if the files name none. For some types
// transformers overrules the class that they do name.
func classOfType(modelType string) (class string, overrules bool) {
	for line := range strings.Lines(modelTypeTable) {
		if fields := strings.Fields(line); fields[0] == modelType && len(fields) == 2 {
			return strings.CutSuffix(fields[1], "!")
		}
	}
	return fileClass, false
}

func chooseClass(model, config *jsonfile.Settings, byteLevel bool) tokenizerClass {
	var modelType string
	model.Take("model_type", &modelType)
	usual, overrules := classOfType(modelType)
	source, name := config, usual
	if !config.Has("tokenizer_class") {
		source = model
	}
	// A GGUF file says itself how its text is cut, whatever its architecture.
	if source.Take("tokenizer_class", &name); overrules && !model.Has("gguf_architecture") {
		name = usual
	}
	// Many files name Llama's class for a tokenizer of GPT-2's kind.
	short := strings.TrimSuffix(name, "Fast")
	if short == llamaClass && byteLevel {
		short = fileClass
	}
	c, ok := classes[short]
	if !ok {
		source.Unsupportedf("tokenizer_class is %.80q, not one of %s", name, strings.Join(slices.Sorted(maps.Keys(classes)), ", "))
	}
	c.name = short
	return c
}

func (s *fileSpec) hasByteLevel() bool {
	steps, _ := s.PreTokenizer.steps() // build reports the error
	return s.Decoder != nil && s.Decoder.Type == "ByteLevel" ||
		slices.ContainsFunc(steps, func(s *preTokenizerSpec) bool { return s.Type == "ByteLevel" })
}

func rebuildBERT(s *fileSpec, p *pretrained) error {
	s.Model = &modelSpec{Type: "WordPiece", UnknownToken: new(p.tokens.named["unk_token"].Content), SubwordPrefix: "##", MaxWordLength: new(100)}
	s.Normalizer = &normalizerSpec{Type: "BertNormalizer", bertNormalizer: bertNormalizer{true, p.SpaceIdeographs, p.StripAccents, p.Lowercase}}
	s.PreTokenizer = &preTokenizerSpec{Type: "BertPreTokenizer"}
	s.Decoder = &decoderSpec{Type: "WordPiece", Prefix: "##", Cleanup: true}
	return p.surround(s, postProcessorSpec{Type: "BertProcessing"}, "cls_token", "sep_token")
}

func rebuildMPNet(s *fileSpec, p *pretrained) error {
	return cmp.Or(rebuildBERT(s, p), p.surround(s, postProcessorSpec{Type: "RobertaProcessing", TrimOffsets: true}, "cls_token", "sep_token"))
}

func stripBeforeMask(l *listedTokens) {
	if mask := l.named["mask_token"]; mask.bare {
		mask.LStrip = true
		l.named["mask_token"] = mask
	}
}

func rebuildGPT2(s *fileSpec, p *pretrained) error {
	s.Model = &modelSpec{Type: "BPE", Merges: s.Model.Merges}
	s.Normalizer, s.Decoder = nil, nil
	s.PreTokenizer = &preTokenizerSpec{Type: "ByteLevel", metaspaceSpec: metaspaceSpec{AddPrefixSpace: &p.AddPrefixSpace}}
	return nil
}

func rebuildRoBERTa(s *fileSpec, p *pretrained) error {
	around := postProcessorSpec{Type: "RobertaProcessing", TrimOffsets: p.TrimOffsets, AddPrefixSpace: p.AddPrefixSpace}
	return cmp.Or(rebuildGPT2(s, p), p.surround(s, around, "cls_token", "sep_token"))
}

func rebuildQwen2(s *fileSpec, p *pretrained) error {
	err := rebuildGPT2(s, p)
	s.Normalizer, s.PreTokenizer.UseRegex = &normalizerSpec{Type: "NFC"}, new(false)
	s.PreTokenizer = &preTokenizerSpec{Type: "Sequence", PreTokenizers: []*preTokenizerSpec{
		{Type: "Split", Pattern: patternSpec{Regex: qwen2Pattern}, Behavior: "Isolated"}, s.PreTokenizer,
	}}
	// This class adds its special tokens again, without their flags.
	for _, special := range slices.AppendSeq(slices.Clone(p.tokens.unnamed()), maps.Values(p.tokens.named)) {
		if at := s.findAdded(special.Content); at >= 0 {
			s.AddedTokens[at] = addedToken{ID: s.AddedTokens[at].ID, Content: special.Content, Special: true}
		}
	}
	return err
}

func rebuildLlama(s *fileSpec, p *pretrained) error {
	s.Model, s.Normalizer = &modelSpec{Type: "BPE", Merges: s.Model.Merges, ByteFallback: true}, nil
	spaces := metaspaceSpec{Replacement: metaspace, PrependScheme: "never", Split: new(false)}
	s.Decoder = &decoderSpec{Type: "Sequence", Decoders: []*decoderSpec{
		{Type: "Replace", replaceSpec: replaceSpec{patternSpec{String: metaspace}, " "}}, {Type: "ByteFallback"}, {Type: "Fuse"},
	}}
	if p.AddPrefixSpace {
		if spaces.PrependScheme = "first"; p.Legacy {
			spaces.PrependScheme = "always"
		}
		s.Decoder.Decoders = append(s.Decoder.Decoders, &decoderSpec{Type: "Strip", replaceSpec: replaceSpec{Content: " "}, Start: 1})
	}
	s.PreTokenizer = &preTokenizerSpec{Type: "Metaspace", metaspaceSpec: spaces}
	return nil
}

// rebuildUnigram keeps, of the file's normalizers, only the first that is Precompiled.
func rebuildUnigram(s *fileSpec, unknown int, prefixSpace bool) error {
	s.Model = &modelSpec{Type: "Unigram", Vocab: vocabSpec{roughScores: s.Model.Vocab.scores}, UnknownID: &unknown}
	steps, err := s.Normalizer.steps()
	s.Normalizer = nil
	if at := slices.IndexFunc(steps, func(s *normalizerSpec) bool { return s.Type == "Precompiled" }); at >= 0 {
		s.Normalizer = steps[at]
	}
	spaces := metaspaceSpec{Replacement: metaspace, AddPrefixSpace: &prefixSpace}
	s.PreTokenizer = &preTokenizerSpec{Type: "Sequence", PreTokenizers: []*preTokenizerSpec{
		{Type: "WhitespaceSplit"}, {Type: "Metaspace", metaspaceSpec: spaces},
	}}
	s.Decoder = &decoderSpec{Type: "Metaspace", metaspaceSpec: spaces}
	return err
}

func rebuildXLMRoBERTa(s *fileSpec, p *pretrained) error {
	return cmp.Or(rebuildUnigram(s, 3, p.AddPrefixSpace), p.surround(s, postProcessorSpec{Type: "RobertaProcessing"}, "bos_token", "eos_token"))
}

func rebuildT5(s *fileSpec, p *pretrained) error {
	return cmp.Or(rebuildUnigram(s, 2, true), p.surroundEach(s, false, true, 0))
}

func (s *fileSpec) findAdded(content string) int {
	return slices.IndexFunc(s.AddedTokens, func(t addedToken) bool { return t.Content == content })
}

// namedID returns the id of the token under a key such as "cls_token".
func (p *pretrained) namedID(s *fileSpec, key string) (int, error) {
	at := s.findAdded(p.tokens.named[key].Content)
	if at < 0 {
		return none, fmt.Errorf("%s needs a %s", p.class.name, key)
	}
	return s.AddedTokens[at].ID, nil
}

// surround sets a post-processor that puts the tokens under two keys around texts.
func (p *pretrained) surround(s *fileSpec, around postProcessorSpec, before, after string) error {
	cls, clsErr := p.namedID(s, before)
	sep, sepErr := p.namedID(s, after)
	around.Cls[1], around.Sep[1] = float64(cls), float64(sep)
	s.PostProcessor = &around
	return cmp.Or(clsErr, sepErr)
}

// surroundEach sets a post-processor that may put bos_token before each text, and eos_token
// after it.
func (p *pretrained) surroundEach(s *fileSpec, bos, eos bool, secondType int) (err error) {
	around := postProcessorSpec{Type: "TemplateProcessing", SpecialTokens: map[string]templateToken{}}
	for _, text := range []templatePiece{{"A", 0}, {"B", secondType}} {
		token := func(key string, wanted bool) {
			if id, idErr := p.namedID(s, key); wanted {
				around.SpecialTokens[key], err = templateToken{IDs: []int{id}}, cmp.Or(err, idErr)
				around.Pair = append(around.Pair, pieceSpec{SpecialToken: &templatePiece{key, text.TypeID}})
			}
		}
		token("bos_token", bos)
		around.Pair = append(around.Pair, pieceSpec{Sequence: &text})
		token("eos_token", eos)
	}
	around.Single = around.Pair[:len(around.Pair)/2]
	s.PostProcessor = &around
	return err
}
