package main

import (
	"context"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ebbml/ebb/bench/internal/worker"
	"github.com/ebbml/ebb/tokenizer"
)

const (
	// tokenizersPackage is later than the release that the peers' transformers allows.
	tokenizersPackage = "tokenizers==0.23.3"
	// prosePath is a page of English in paragraphs.
	prosePath = "../models/gpt2/testdata/harbour.txt"
)

var tokenizers = side{name: "tokenizers", start: startTokenizers}

var tokenizerRows = slices.Concat(
	tokenizerRowsOf("wordpiece", "WordPiece", "sentence-transformers/all-mpnet-base-v2"),
	tokenizerRowsOf("bpe", "Byte-level BPE", "FacebookAI/roberta-base"),
	tokenizerRowsOf("unigram", "Unigram", "FacebookAI/xlm-roberta-base"),
)

// tokenizerRowsOf returns a row for ids, one for ids with offsets, and one for a text that grows.
func tokenizerRowsOf(name, kind, model string) []*row {
	beside := func(name, title string, offsets int) *row {
		return &row{
			name: "tokenize-" + name, title: title, section: "tokenizing", sides: []side{ours, tokenizers},
			work: "tokenize", model: model, sizes: []int{200_000, 1000, offsets}, quick: []int{2000, 1000, offsets},
			units: 0.2, unit: "MB/s", speed: []target{{ratio: 1}}, subset: true,
		}
	}
	growth := growthRow("tokenize-"+name, "Text length: "+kind+" with offsets, on one text of 200 kB", "tokenize", []int{200_000, math.MaxInt32, 1}, []int{2000, math.MaxInt32, 1})
	growth.model = model
	return []*row{beside(name, kind, 0), beside(name+"-offsets", kind+", with offsets", 1), growth}
}

func startTokenizers(ctx context.Context, in *installs, o *worker.Order) (*exec.Cmd, error) {
	program, err := in.venv(ctx, "", "tokenizers", nil, tokenizersPackage, "numpy")
	cmd := command(ctx, o, program, filepath.Join(pythonFolder, "peer_tokenizers.py"), prosePath)
	cmd.Env = append(cmd.Env, "TOKENIZERS_PARALLELISM=false")
	return cmd, err
}

// tokenize takes the bytes of prose in all, the bytes of each text, and whether offsets are wanted.
func tokenize(e *env) (j job, _ error) {
	words, err := tokenizer.Load(filepath.Join(e.Model, "tokenizer.json"))
	if err != nil {
		return j, err
	}
	if e.Sizes[2] != 0 {
		words = words.WithSpans()
	}
	page, err := os.ReadFile(prosePath)
	if err != nil {
		return j, err
	}
	// The page is ASCII, so it can be cut anywhere, and Python's offsets are in bytes too.
	prose := strings.Repeat(string(page), e.Sizes[0]/len(page)+1)[:e.Sizes[0]]
	var last tokenizer.Encoding
	j.Step = func() (err error) {
		for start := 0; start < len(prose) && err == nil; start += e.Sizes[1] {
			last, err = words.EncodeWithin(prose[start:min(start+e.Sizes[1], len(prose))], math.MaxInt)
		}
		return err
	}
	err = j.Step()
	const compared = 1000
	for _, id := range last.IDs[:min(compared, len(last.IDs))] {
		j.Result = append(j.Result, float64(id))
	}
	for _, span := range last.Spans[:min(compared, len(last.Spans))] {
		j.Result = append(j.Result, float64(span.Start), float64(span.End))
	}
	return j, err
}
