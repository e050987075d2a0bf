// Package modelconfig holds what the config.json files of all architectures have in common.
package modelconfig

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/internal/peft"
	"github.com/ebbml/ebb/nn"
)

// Open reads a model's config.json, and returns it with its model_type.
func Open(ctx context.Context, repo *hub.Repo) (s *jsonfile.Settings, modelType string, err error) {
	adapter, err := peft.ReadSettings(ctx, repo)
	if adapter != nil && err == nil {
		s, err = openAdapted(ctx, repo, adapter)
	} else if s = (jsonfile.Folder{FS: repo.FS(ctx)}).Required("config.json"); adapter == nil && s.Err() != nil && !errors.Is(s.Err(), hub.ErrNotFound) {
		err = nil // the usual file's fault says more
	}
	if err != nil {
		return nil, "", err
	}
	s.Take("model_type", &modelType)
	return s, modelType, s.Err()
}

// Read reads the config.json of a model with one of the given types, and refuses what no
// architecture here can follow. It calls read for the architecture's own keys, and then check.
func Read(ctx context.Context, repo *hub.Repo, types []string, read func(s *jsonfile.Settings, modelType string), check func() error) error {
	s, modelType, err := Open(ctx, repo)
	if err != nil {
		return err
	}
	// Another architecture may give the same keys other types, so its name comes first.
	if !slices.Contains(types, modelType) {
		s.Unsupportedf(`model_type is %.80q, not "%s"`, modelType, strings.Join(types, `" or "`))
		return s.Err()
	}
	s.Refuse("auto_map configuration_files quantization_config fusion_config per_layer_config attention_chunk_size")
	s.Only("transformers_weights", `"model.safetensors"`, `"model.safetensors.index.json"`)
	s.Only("pruned_heads", "{}")
	s.Only("add_cross_attention", "false")
	s.Only("is_encoder_decoder", "false")
	// These describe the file, or choose how Python computes, trains or returns the same
	// values. Arithmetic here is Float32 whatever dtype says. The tokenizer reads its class.
	s.Ignore(`transformers_version _name_or_path name_or_path _commit_hash dtype torch_dtype use_bfloat16 torchscript
		attn_implementation _attn_implementation _attn_implementation_autoset chunk_size_feed_forward use_cache output_past
		gradient_checkpointing initializer_range return_dict output_attentions output_hidden_states finetuning_task
		task_specific_params id2label label2id num_labels _num_labels problem_type tokenizer_class
		bos_token_id eos_token_id pad_token_id sep_token_id tie_word_embeddings`)

	read(s, modelType)
	s.RefuseUnread("layer_types sliding_window")
	if s.Err() == nil {
		if err := check(); err != nil {
			s.Failf("%w", err)
		}
	}
	return s.FinishOpen(s)
}

// CheckExportWeights refuses to hold an export's weights in another type than its own.
func CheckExportWeights(p nn.Precision) error {
	if p != nil && p != ebb.Float32 {
		return fmt.Errorf("an export keeps its own weights, which cannot be rounded to %v; choose a quantized export: %w", p, errors.ErrUnsupported)
	}
	return nil
}

var activations = map[string]nn.Func{
	"gelu":              ebb.Scope.Gelu,
	"gelu_fast":         ebb.Scope.GeluTanh,
	"gelu_new":          ebb.Scope.GeluTanh,
	"gelu_pytorch_tanh": ebb.Scope.GeluTanh,
	"relu":              ebb.Scope.Relu,
	"silu":              ebb.Scope.Silu,
	"swish":             ebb.Scope.Silu,
	"tanh":              ebb.Scope.Tanh,
}

// Activation returns the function that transformers gives a name, or nil.
func Activation(name string) nn.Func { return activations[name] }

// CheckActivation refuses a name that Activation does not know.
func CheckActivation(key, name string) error {
	if activations[name] != nil {
		return nil
	}
	known := strings.Join(slices.Sorted(maps.Keys(activations)), ", ")
	return fmt.Errorf("%s %.80q is not one of %s: %w", key, name, known, errors.ErrUnsupported)
}

// Limits on a model's sizes, far above those of any that is published.
const (
	MaxLayers    = 1 << 10
	MaxWidth     = 1 << 18
	MaxInner     = 4 * MaxWidth
	MaxTableRows = 1 << 24
)

// CheckFraction refuses a value outside 0 to 1.
func CheckFraction(key string, value float64) error {
	if value < 0 || value > 1 {
		return fmt.Errorf("%s is %v, and must be from 0 to 1", key, value)
	}
	return nil
}

// CheckHeads refuses a width that cannot be split evenly between attention heads.
func CheckHeads(widthKey string, width int, headsKey string, heads int) error {
	err := cmp.Or(CheckSize(widthKey, MaxWidth, width), CheckSize(headsKey, MaxWidth, heads))
	if err == nil && width%heads != 0 {
		return fmt.Errorf("%s, %d, is not a multiple of %s, %d", widthKey, width, headsKey, heads)
	}
	return err
}

// CheckSize refuses values that are not positive, or are above a limit.
func CheckSize(what string, limit int, values ...int) error {
	for _, value := range values {
		if value < 1 || value > limit {
			return fmt.Errorf("%s is %d, and must be from 1 to %d", what, value, limit)
		}
	}
	return nil
}

// A List is a JSON list that may also be given as its one element.
type List[T any] []T

// UnmarshalJSON replaces the list.
func (l *List[T]) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	*l = nil
	return json.Unmarshal(data, (*[]T)(l))
}
