package tokenizer

import (
	"cmp"
	"slices"
)

// These classes belong to encoders that ebb runs from their ONNX exports.

func clsTokens(unknown, padding string) map[string]string {
	return map[string]string{
		"bos_token": "[CLS]", "eos_token": "[SEP]", "unk_token": unknown, "sep_token": "[SEP]", "pad_token": padding,
		"cls_token": "[CLS]", "mask_token": "[MASK]",
	}
}

func replaceStep(pattern patternSpec, content string) *normalizerSpec {
	return &normalizerSpec{Type: "Replace", replaceSpec: replaceSpec{pattern, content}}
}

// normalizeWith sets the normalizer to the steps that are not nil.
func (s *fileSpec) normalizeWith(steps ...*normalizerSpec) {
	s.Normalizer = &normalizerSpec{Type: "Sequence", Normalizers: slices.DeleteFunc(steps, func(s *normalizerSpec) bool { return s == nil })}
}

func stepIf(wanted bool, kind string) *normalizerSpec {
	if !wanted {
		return nil
	}
	return &normalizerSpec{Type: kind}
}

func rebuildALBERT(s *fileSpec, p *pretrained) error {
	err := rebuildUnigram(s, 1, p.AddPrefixSpace)
	s.normalizeWith(replaceStep(patternSpec{String: "``"}, `"`), replaceStep(patternSpec{String: "''"}, `"`),
		stepIf(!p.KeepAccents, "NFKD"), stepIf(!p.KeepAccents, "StripAccents"), stepIf(p.Lowercase, "Lowercase"), s.Normalizer)
	if s.PostProcessor != nil { // which this class keeps
		return err
	}
	return cmp.Or(err, p.surround(s, postProcessorSpec{Type: "BertProcessing"}, "cls_token", "sep_token"))
}

func rebuildCamemBERT(s *fileSpec, p *pretrained) error {
	unknown := max(s.vocab.id(p.tokens.named["unk_token"].Content), 0)
	return cmp.Or(rebuildUnigram(s, unknown, p.AddPrefixSpace), p.surround(s, postProcessorSpec{Type: "RobertaProcessing"}, "bos_token", "eos_token"))
}

func adjustCamemBERT(l *listedTokens) {
	if stripBeforeMask(l); l.unnamed() == nil {
		for _, content := range []string{"<s>NOTUSED", "</s>NOTUSED", "<unk>NOTUSED"} {
			l.extra = append(l.extra, listedToken{addedToken: addedToken{Content: content, Special: true}, bare: true})
		}
	}
}

func rebuildDeBERTa(s *fileSpec, p *pretrained) error {
	return cmp.Or(rebuildGPT2(s, p), p.surround(s, postProcessorSpec{Type: "RobertaProcessing"}, "cls_token", "sep_token"))
}

func rebuildDeBERTaV2(s *fileSpec, p *pretrained) error {
	unknown := s.vocab.id(p.tokens.named["unk_token"].Content)
	if unknown == none {
		unknown = p.UnknownID
	}
	err := rebuildUnigram(s, unknown, true)
	lower, strip := stepIf(p.Lowercase, "Lowercase"), &normalizerSpec{Type: "Strip", StripRight: true}
	if s.Normalizer != nil {
		s.normalizeWith(lower, s.Normalizer, strip, replaceStep(patternSpec{Regex: " {2,}"}, " "))
	} else {
		s.normalizeWith(lower, replaceStep(patternSpec{Regex: `\s{2,}|[\n\r\t]`}, " "), stepIf(true, "NFC"), strip)
	}
	spaces := metaspaceSpec{Replacement: metaspace, PrependScheme: "first"}
	if p.AddPrefixSpace {
		spaces.PrependScheme = "always"
	}
	s.PreTokenizer, s.Decoder = &preTokenizerSpec{Type: "Metaspace", metaspaceSpec: spaces}, &decoderSpec{Type: "Metaspace", metaspaceSpec: spaces}
	if p.SplitPunctuation {
		s.PreTokenizer = &preTokenizerSpec{Type: "Sequence", PreTokenizers: []*preTokenizerSpec{{Type: "Punctuation", Behavior: "Isolated"}, s.PreTokenizer}}
	}
	return cmp.Or(err, p.surround(s, postProcessorSpec{Type: "BertProcessing"}, "cls_token", "sep_token"))
}
