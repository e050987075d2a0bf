package bert_test

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/engine/onnx"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/enginetest"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models/bert"
)

const miniLMForONNX = "Xenova/all-MiniLM-L6-v2"

func loadONNX(t *testing.T, s ebb.Scope, repo *hub.Repo) *bert.Embedder {
	t.Helper()
	_, err := onnx.Find()
	enginetest.Need(t, err)
	e, err := bert.LoadExportedEmbedder(t.Context(), s, repo, func(s ebb.Scope) (bert.ExportedEncoder, error) {
		return onnx.Load(s, must(repo.File(t.Context(), "onnx/model.onnx")))
	})
	check(t, err)
	return e
}

func openForONNX(t *testing.T) *hub.Repo {
	t.Helper()
	_, err := onnx.Find()
	enginetest.Need(t, err)
	testmodel.File(t, miniLMForONNX, "onnx/model.onnx")
	return open(t, miniLMForONNX)
}

func readEmbedding(e bert.Embedding) ([]float32, bool) { return e.Vector, e.Truncated }

func TestExportedEmbeddingsMatchSentenceTransformers(t *testing.T) {
	for _, c := range expected().Embedders {
		if c.Real {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			enginetest.Check(t)
			s := ebbtest.Scope(t)
			e := loadONNX(t, s, c.open(t, tinyEmbedder))
			checkResults(t, c, e.Predictor, expected().Texts, readEmbedding)
			if check(t, e.Close()); s.Stats().LiveBytes != 0 {
				t.Errorf("closing left %+v", s.Stats())
			}
		})
	}
}

// See reference/onnx_models.py.
func TestARealExportedModelMatchesPythonsRuntime(t *testing.T) {
	e := loadONNX(t, ebbtest.Scope(t), openForONNX(t))
	defer e.Close()
	c := modelCase{Truncated: []bool{3: true, 6: false}}
	check(t, json.Unmarshal(must(os.ReadFile("testdata/expected_onnx.json")), &c.Values))
	checkResults(t, c, e.Predictor, expected().Texts, readEmbedding)
}

func TestAnExportedModelRunsInTheMemoryThatItStates(t *testing.T) {
	for name, repo := range map[string]func(*testing.T) *hub.Repo{
		"tiny": func(t *testing.T) *hub.Repo { return open(t, tinyEmbedder) }, "real": openForONNX,
	} {
		t.Run(name, func(t *testing.T) {
			s, outside := ebbtest.Scope(t), ebbtest.Scope(t)
			e := loadONNX(t, s, repo(t))
			defer e.Close()
			weights := s.Stats().LiveBytes
			// A peak never falls, so the sizes grow.
			for _, size := range [][2]int{{1, 4}, {8, 32}, {2, e.MaxTokens}} {
				ids, vectors := outside.Ones(ebb.Int64, size[0], size[1]), outside.Zeros(ebb.Float32, size[0], e.Width)
				must(e.Model.Run(t.Context(), []ebb.Tensor{ids}, []ebb.Tensor{vectors}))
				used, stated := s.Stats().PeakBytes-weights, e.Memory(size[0], size[1])
				if t.Log(size, used, stated); used > stated {
					t.Errorf("%v took %d bytes, and %d were stated", size, used, stated)
				}
			}
		})
	}
}

// A fakeEncoder gives its first input back.
type fakeEncoder []string

func (f fakeEncoder) Inputs() (ports []ebb.Port) {
	for _, name := range f {
		ports = append(ports, ebb.Port{Name: name})
	}
	return ports
}

func (fakeEncoder) Outputs() []ebb.Port { return []ebb.Port{{Name: "logits"}} }

func (fakeEncoder) ForwardAll(_ ebb.Scope, inputs, outputs []ebb.Tensor) []ebb.Tensor {
	return append(outputs, inputs[0])
}

func TestAnExportedModelOfAnotherKindIsRefused(t *testing.T) {
	load := func(encoder bert.ExportedEncoder) (*bert.Embedder, error) {
		return bert.LoadExportedEmbedder(t.Context(), ebbtest.Scope(t), open(t, tinyEmbedder),
			func(ebb.Scope) (bert.ExportedEncoder, error) { return encoder, nil })
	}
	for _, inputs := range []fakeEncoder{{"input_ids"}, {"attention_mask"}, {"input_ids", "attention_mask", "past"}} {
		if _, err := load(inputs); !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), inputs[len(inputs)-1]+`"]`) {
			t.Errorf("%q gave %v", inputs, err)
		}
	}
	if _, err := load(nil); err == nil {
		t.Error("nil was accepted")
	}
	e := must(load(fakeEncoder{"input_ids", "attention_mask"}))
	defer e.Close()
	if _, err := e.Predict(t.Context(), "the tide"); !errors.Is(err, ebb.ErrShape) || !strings.Contains(err.Error(), "not the tokens' states") {
		t.Errorf("ids as states gave %v", err)
	}
}
