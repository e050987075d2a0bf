package resnet_test

import (
	"bytes"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/models/resnet"
	"github.com/ebbml/ebb/safetensors"
)

type refusal struct {
	changes, mention string
	unsupported      bool
}

func (r refusal) check(t *testing.T, err error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), r.mention) || errors.Is(err, errors.ErrUnsupported) != r.unsupported {
		t.Errorf("%s: got %v, want a mention of %q", r.changes, err, r.mention)
	}
}

func TestBadConfigsAreRefused(t *testing.T) {
	s := ebbtest.Scope(t)
	for _, r := range []refusal{
		{`{"model_type": "vit", "depths": 12}`, `"vit"`, true},
		{`{"architectures": ["ResNetBackbone"]}`, `"ResNetBackbone"`, true},
		{`{"layer_type": "preactivation"}`, `"preactivation"`, true},
		{`{"hidden_act": "mish"}`, `"mish"`, true},
		{`{"num_channels": 13}`, "num_channels is 13", true},
		{`{"depths": [1, 1]}`, "depths lists 2 stages", false},
		{`{"depths": [], "hidden_sizes": []}`, "stages is 0", false},
		{`{"depths": [2, 1, 1000000000]}`, "depths is 1000000000", false},
		{`{"id2label": {"0": "a", "2": "b"}}`, "the id 2", false},
		{`{"id2label": {"0": "a"}}`, "classifier.1.weight is [7 16]", false},
		{`{"depths": [2, 1000, 1]}`, "encoder.stages.1.layers.1.layer.0.convolution.weight is missing", false},
		{`{"depths": [1, 1, 1]}`, `such as "encoder.stages.0.layers.1.`, false},
		{`{"depths": [2, 1], "hidden_sizes": [8, 12]}`, `such as "encoder.stages.2.`, false},
		{`{"embedding_size": 5}`, "embedder.embedder.convolution.weight is [4 3 7 7]", false},
	} {
		ebbtest.NoLeaks(t, func() {
			_, err := resnet.Load(t.Context(), s, open(t, edited(t, "config.json", r.changes)))
			r.check(t, err)
		})
	}
	must(t, s.Err())
}

func TestBadPreprocessorsAreRefused(t *testing.T) {
	for _, r := range []refusal{
		{`{"image_processor_type": "LevitImageProcessor"}`, `"LevitImageProcessor"`, true},
		{`{"resample": 1}`, "resample is 1", true},
		{`{"do_resize": false}`, "do_resize", true},
		{`{"size": {"height": 224, "width": 224}}`, "shortest_edge", false},
		{`{"size": {"shortest_edge": 224, "longest_edge": 300}}`, `"size.longest_edge"`, true},
		{`{"do_center_crop": true, "crop_size": 101}`, "crop_size is larger", true},
		{`{"do_center_crop": true}`, "needs a crop_size", false},
		{`{"do_flip_channel_order": true}`, `"do_flip_channel_order"`, true},
		{`{"size": 100000}`, "size must be", false},
		{`{"crop_pct": 0}`, "crop_pct is 0", false},
		{`{"image_mean": [1, 2]}`, "1 value or 3", false},
		{`{"image_std": 0}`, "image_std holds 0", false},
	} {
		_, err := resnet.LoadTranslator(t.Context(), open(t, edited(t, "preprocessor_config.json", r.changes)), 5)
		r.check(t, err)
	}
	_, err := resnet.LoadTranslator(t.Context(), open(t, tiny), 0)
	refusal{mention: "top is 0"}.check(t, err)
}

func TestATranslatorRefusesAnotherModelsLogits(t *testing.T) {
	translator, err := resnet.LoadTranslator(t.Context(), open(t, edited(t, "config.json", `{"id2label": null}`)), 5)
	must(t, err)
	predictor, err := infer.NewPredictor(loadModel(t, ebbtest.Scope(t), tiny), translator)
	must(t, err)
	_, err = predictor.Predict(t.Context(), photo(t, "camera.png"))
	refusal{mention: "shape [1 2]"}.check(t, err)
}

func TestATranslatorThatWasNeverLoaded(t *testing.T) {
	predictor, err := infer.NewPredictor(loadModel(t, ebbtest.Scope(t), tiny), new(resnet.Translator))
	must(t, err)
	_, err = predictor.Predict(t.Context(), photo(t, "camera.png"))
	refusal{mention: "LoadTranslator"}.check(t, err)
}

func TestDamagedWeightsGiveAnError(t *testing.T) {
	s, dir := ebbtest.Scope(t), edited(t, "config.json", "{}")
	tensors, err := safetensors.Load(s, tiny)
	must(t, err)
	s.Fill(tensors["resnet.embedder.embedder.normalization.running_var"], math.NaN())
	must(t, safetensors.Save(filepath.Join(dir, "model.safetensors"), tensors))
	_, err = loadPredictor(t, s, dir).Predict(t.Context(), photo(t, "camera.png"))
	refusal{mention: "NaN"}.check(t, err)
}

func TestFoldingLeavesTheFileAlone(t *testing.T) {
	dir := edited(t, "config.json", "{}")
	loadModel(t, ebbtest.Scope(t), dir)
	after, err := os.ReadFile(filepath.Join(dir, "model.safetensors"))
	must(t, err)
	before, err := os.ReadFile(filepath.Join(tiny, "model.safetensors"))
	if must(t, err); !bytes.Equal(before, after) {
		t.Error("loading changed the file")
	}
}

func TestFoldingCopiesNoWeights(t *testing.T) {
	s := ebbtest.Scope(t, ebb.WithBudget(1<<20))
	loadModel(t, s, resnet50(t))
	if mapped := s.Stats().MappedBytes; mapped < 100e6 {
		t.Errorf("only %d bytes are mapped", mapped)
	}
}
