package tokenizer

import (
	"fmt"
	"io/fs"
	"strings"
	"unicode"

	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/internal/files/modelfile"
)

// loadVocabFiles loads a folder from before tokenizer.json, whose class supplies the
// stages. missing is the error for that file.
func (p *pretrained) loadVocabFiles(fsys fs.FS, missing error) (*Tokenizer, error) {
	name, read := "vocab.txt", readWordList
	if p.class.model == "BPE" && p.class.name != llamaClass {
		name, read = "vocab.json", readVocabAndMerges
	} else if p.class.model != "WordPiece" {
		return nil, fmt.Errorf("%w; the class %s needs it, and save_pretrained in transformers writes it", missing, p.class.name)
	}
	file, err := modelfile.Find(fsys, name)
	if modelfile.MayBeAbsent(err) {
		return nil, fmt.Errorf("%w; %s, which could take its place, is missing too", missing, name)
	} else if err != nil {
		return nil, err
	}
	spec := fileSpec{Model: &modelSpec{Type: p.class.model}}
	if err := read(fsys, file, spec.Model); err != nil {
		return nil, fmt.Errorf("tokenizer: %w", err)
	}
	if len(spec.Model.Vocab.ids) == 0 && spec.Model.Vocab.err == nil {
		return nil, fmt.Errorf("tokenizer: %s has no tokens", file)
	}
	p.ownEnds = true
	return spec.buildWith(file, p.build)
}

// readWordList reads a token from each line, whose number is its id.
func readWordList(_ fs.FS, file modelfile.File, model *modelSpec) error {
	text, err := jsonfile.ReadText(file, maxFileBytes)
	for line := range strings.Lines(string(text)) {
		if err := checkUTF8(line); err != nil {
			return fmt.Errorf("%s:%d: %w", file, len(model.Vocab.ids)+1, err)
		}
		model.Vocab.add(strings.TrimRightFunc(line, unicode.IsSpace), len(model.Vocab.ids))
	}
	return err
}

func readVocabAndMerges(fsys fs.FS, file modelfile.File, model *modelSpec) error {
	if err := jsonfile.Read(file, maxFileBytes, &model.Vocab); err != nil {
		return err
	}
	merges, err := modelfile.Find(fsys, "merges.txt")
	if err != nil {
		return err
	}
	text, err := jsonfile.ReadText(merges, maxFileBytes)
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimRight(line, "\r\n"); line != "" {
			model.Merges = append(model.Merges, line)
		}
	}
	return err
}
