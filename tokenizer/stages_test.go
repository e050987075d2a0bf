package tokenizer_test

import (
	"compress/gzip"
	"encoding/json"
	"iter"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/tokenizer"
)

// stages is what reference/tokenizer_stages.py recorded.
type stages struct {
	Texts []string
	Bases map[string]json.RawMessage
	cases []stageCase
}

type stageCase struct {
	Name  string
	Real  bool // Name is a model on the hub
	Base  string
	Patch json.RawMessage
	Files map[string]json.RawMessage // each JSON, or a string that is the file's text

	Calls   json.RawMessage
	Decoded []decoded
	Size    int
}

type stageCall struct {
	Texts          []int
	Limit, Overlap int // set for windows
	Plain          bool
	Want           []struct{ IDs, Types, Spans []int }
}

var readStages = sync.OnceValue(func() (s stages) {
	file := must(os.Open(filepath.Join(*casesDir, "stages.jsonl.gz")))
	defer file.Close()
	lines := json.NewDecoder(must(gzip.NewReader(file)))
	for must(0, lines.Decode(&s)); lines.More(); {
		var c stageCase
		s.cases = append(s.cases, *must(&c, lines.Decode(&c)))
	}
	return s
})

func stage(name string) stageCase {
	cases := readStages().cases
	return cases[slices.IndexFunc(cases, func(c stageCase) bool { return c.Name == name })]
}

func (c stageCase) folder() fstest.MapFS {
	folder := fstest.MapFS{}
	if c.Base != "" {
		folder["tokenizer.json"] = &fstest.MapFile{Data: patch(readStages().Bases[c.Base], c.Patch)}
	}
	for name, data := range c.Files {
		if data[0] == '"' {
			data = []byte(parse[string](data))
		}
		folder[name] = &fstest.MapFile{Data: data}
	}
	return folder
}

// loaded spares the tests from loading a tokenizer again.
var loaded = map[string]*tokenizer.Tokenizer{}

func (c stageCase) load(t testing.TB) *tokenizer.Tokenizer {
	t.Helper()
	if tok, ok := loaded[c.Name]; ok {
		return tok
	}
	var tok *tokenizer.Tokenizer
	var err error
	switch {
	case c.Real:
		tok, err = tokenizer.LoadPretrained(testmodel.FS(t, c.Name))
	case c.Files != nil:
		tok, err = tokenizer.LoadPretrained(c.folder())
	default:
		tok, err = tokenizer.Load(writeFile(t, c.folder()["tokenizer.json"].Data))
	}
	if err != nil {
		t.Fatal(err)
	}
	loaded[c.Name] = tok
	return tok
}

func collect(windows iter.Seq2[tokenizer.Encoding, error]) (all []tokenizer.Encoding, _ error) {
	for e, err := range windows {
		if err != nil {
			return all, err
		}
		all = append(all, e)
	}
	return all, nil
}

func (c stageCall) run(tok *tokenizer.Tokenizer, texts []string) ([]tokenizer.Encoding, error) {
	switch {
	case c.Limit > 0 && len(texts) == 1:
		return collect(tok.Windows(texts[0], c.Limit, c.Overlap))
	case c.Limit > 0:
		return collect(tok.PairWindows(texts[0], texts[1], c.Limit, c.Overlap))
	case len(texts) == 1:
		e, err := tok.WithSpans().EncodeWithin(texts[0], math.MaxInt)
		return []tokenizer.Encoding{e}, err
	}
	e, err := tok.WithSpans().EncodePair(texts[0], texts[1], math.MaxInt)
	return []tokenizer.Encoding{e}, err
}

func (c stageCall) check(t *testing.T, tok *tokenizer.Tokenizer) {
	var texts []string
	for _, i := range c.Texts {
		texts = append(texts, readStages().Texts[i])
	}
	if c.Plain {
		tok = tok.PlainText()
	}
	got, err := c.run(tok, texts)
	if err != nil || len(got) != len(c.Want) {
		t.Fatalf("%+.300q, limit %d: %d encodings and error %v, want %d", texts, c.Limit, len(got), err, len(c.Want))
	}
	for i, want := range c.Want {
		same := func(what string, width int, got, want []int) {
			at := 0
			for at < min(len(got), len(want)) && got[at] == want[at] {
				at++
			}
			if at -= at % width; want != nil && !slices.Equal(got, want) {
				t.Fatalf("%+.300q, limit %d, encoding %d: %s from token %d on\n got %v\nwant %v",
					texts, c.Limit, i, what, at/width, got[at:min(at+12, len(got))], want[at:min(at+12, len(want))])
			}
		}
		var spans []int
		for _, s := range got[i].Spans {
			spans = append(spans, s.Start, s.End, s.Text, s.Word)
		}
		same("ids", 1, got[i].IDs, want.IDs)
		same("types", 1, got[i].Types, want.Types)
		same("spans", 4, spans, want.Spans)
		if c.Limit == 0 && len(texts) == 1 {
			same("ids without spans", 1, must(tok.Encode(texts[0])), want.IDs)
		} else if cut := got[i].Truncated[len(texts)-1]; cut != (len(got) > 1) {
			t.Errorf("%+q: window %d of %d has Truncated %v", texts, i, len(got), cut)
		}
	}
}

func TestStagesMatchReference(t *testing.T) {
	for _, c := range readStages().cases {
		t.Run(c.Name, func(t *testing.T) {
			tok := c.load(t)
			for _, call := range parse[[]stageCall](c.Calls) {
				call.check(t, tok)
			}
			if checkDecoded(t, tok, c.Decoded); tok.VocabSize() != c.Size {
				t.Errorf("%d tokens, want %d", tok.VocabSize(), c.Size)
			}
		})
	}
}
