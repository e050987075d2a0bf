package vit_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/models/vit"
)

func TestSettingsAreRefusedByName(t *testing.T) {
	const config, processor = "config.json", "preprocessor_config.json"
	s, f := ebbtest.Scope(t), folders(t)
	for _, c := range []struct {
		base, file, changes, mention string
		unsupported                  bool
	}{
		{"vit", config, `{"hidden_act": "mish"}`, `"mish"`, true},
		{"vit", config, `{"head_dim": 8}`, `"head_dim" is 8`, true},
		{"vit", config, `{"is_causal": true}`, "is_causal", true},
		{"vit", config, `{"num_channels": 4}`, "num_channels is 4", true},
		{"vit", config, `{"problem_type": "regression"}`, "regression", true},
		{"vit", config, `{"novel": 1, "transformers_version": "9.0"}`, `"novel"`, true},
		{"vit", config, `{"num_attention_heads": 5}`, "not a multiple", false},
		{"vit", config, `{"num_attention_heads": 0}`, "num_attention_heads is 0", false},
		{"vit", config, `{"patch_size": 0}`, "patch_size is 0", false},
		{"vit", config, `{"patch_size": 25}`, "makes 0 patches", false},
		{"vit", config, `{"image_size": []}`, "image_size must be", false},
		{"vit", config, `{"num_hidden_layers": 1}`, "too few layers", false},
		{"vit", config, `{"num_hidden_layers": 1000}`, "layers.2.attention.q_proj.weight is missing", false},
		{"vit", config, `{"qkv_bias": false}`, "k_proj.bias", false},
		{"vit", processor, `{"size": 32}`, "32 by 32, and image_size is 24 by 24", false},
		{"vit", processor, `{"size": {"shortest_edge": 24}}`, "another size", true},
		{"vit", processor, `{"size": {"max_height": 24, "max_width": 24}}`, "size.max_height", true},
		{"vit", processor, `{"size": {"height": 24}}`, "size must be", false},
		{"vit", processor, `{"do_pad": true, "pad_size": 30}`, "pad_size", true},
		{"vit", processor, `{"crop_pct": 0.9}`, "crop_pct", true},
		{"vit", processor, `{"image_processor_type": "LevitImageProcessor"}`, "LevitImageProcessor", true},
		{"dinov2", config, `{"mlp_ratio": 1e30}`, "feed-forward", false},
		{"dinov2", config, `{"image_size": [28, 32]}`, "only from a square", false},
		{"dinov2", config, `{"model_type": "dinov2_with_registers"}`, "dinov2_with_registers", true},
		{"dinov2", processor, `{"do_center_crop": false}`, "another size", true},
		{"dinov2", processor, `{"crop_size": 24}`, "would pad", true},
		{"dinov2", processor, `{"crop_size": 3}`, "makes 0 patches", false},
		{"dinov2", "modules.json", `{}`, "sentence-transformers", true},
	} {
		ebbtest.NoLeaks(t, func() {
			_, err := models.Load(t.Context(), s, open(t, f.Write(t, c.base, testmodel.Set(t, c.file, c.changes))))
			if wantError(t, err, c.mention); errors.Is(err, errors.ErrUnsupported) != c.unsupported {
				t.Errorf("%s: %v should match ErrUnsupported: %v", c.changes, err, c.unsupported)
			}
		})
	}
}

func TestTheWrongHeadIsRefusedBeforeTheWeightsAreRead(t *testing.T) {
	s, f := ebbtest.Scope(t), folders(t)
	bare, classifier := f.Write(t, "dinov2", nil), f.Write(t, "vit", nil)
	must(t, errors.Join(os.Remove(filepath.Join(bare, "model.safetensors")), os.Remove(filepath.Join(classifier, "model.safetensors"))))
	_, err := models.LoadImageClassifier(t.Context(), s, open(t, bare))
	wantError(t, err, "Dinov2Model")
	wantError(t, err, "models.LoadImageEmbedder")
	_, err = models.LoadEmbedder(t.Context(), s, open(t, classifier))
	wantError(t, err, "ViTForImageClassification")
	wantError(t, err, "models.LoadImageClassifier")
	if tasks, err := models.Tasks(t.Context(), open(t, classifier)); !slices.Equal(tasks, []task.Kind{task.ClassifyImages, task.EmbedImages}) {
		t.Errorf("got %v and %v", tasks, err)
	}
}

func TestBadPixelsAreRefused(t *testing.T) {
	s := ebbtest.Scope(t)
	model, err := vit.Load(t.Context(), s, open(t, "testdata/vit"))
	must(t, err)
	for mention, pixels := range map[string]ebb.Tensor{
		"need 4 axes": s.Zeros(ebb.Float32, 3, 24, 24),
		"24 channels": s.Zeros(ebb.Float32, 1, 24, 24, 3),
		"uint8":       s.Zeros(ebb.Uint8, 1, 3, 24, 24),
		"28 by 24":    s.Zeros(ebb.Float32, 1, 3, 24, 28),
	} {
		wantError(t, model.Forward(s, pixels).Err(), mention)
	}
	if got := model.Forward(s, s.Zeros(ebb.Float32, 0, 3, 24, 24)); !slices.Equal(got.Shape(), []int{0, 7}) {
		t.Errorf("an empty batch gives %v", got)
	}
	pixels := s.Zeros(ebb.Float32, 1, 3, 24, 24)
	if must(t, model.Close()); !errors.Is(model.Forward(s, pixels).Err(), ebb.ErrReleased) {
		t.Error("a closed model ran")
	}
	var never *vit.Model
	for _, err := range []error{never.Forward(s, pixels).Err(), new(vit.Model).Forward(s, pixels).Err(), never.Close()} {
		wantError(t, err, "never loaded")
	}
}
