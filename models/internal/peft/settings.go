// Package peft reads the LoRA adapters that Python's peft library saves: adapter_config.json and
// adapter_model.safetensors.
package peft

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/jsonfile"
)

// The names of an adapter's files, and what starts that of each of its tensors.
const (
	ConfigName  = "adapter_config.json"
	WeightsName = "adapter_model.safetensors"
	Prefix      = "base_model.model."
)

// MaxRank is far above the width of any layer that is worth adapting.
const MaxRank = 1 << 16

// Settings are those of adapter_config.json.
type Settings struct {
	Rank           int      `json:"r"`
	Alpha          float64  `json:"lora_alpha"`
	Dropout        float64  `json:"lora_dropout"`
	RankStabilized bool     `json:"use_rslora"`
	Task           string   `json:"task_type"`
	Bias           string   `json:"bias"`
	Saved          []string `json:"modules_to_save"`
	// Class is the one in transformers that was adapted, if the task does not say.
	Class string

	ranks, alphas     patterns
	targets, excluded *regexp.Regexp
	layers            []int
	layerNames        []*regexp.Regexp
}

// ReadSettings returns nil if the model is not an adapter.
func ReadSettings(ctx context.Context, repo *hub.Repo) (*Settings, error) {
	file := jsonfile.Folder{FS: repo.FS(ctx)}.IfCached(ConfigName)
	if !file.Exists() || file.Err() != nil {
		return nil, file.Err()
	}
	if !file.Has("peft_type") {
		file.Unsupportedf("peft_type is missing, and LORA is the only kind of PEFT adapter that ebb reads")
	}
	file.Only("peft_type", `"LORA"`)
	s := &Settings{Rank: 8, Alpha: 8, Bias: "none"}
	file.Decode(s)
	mapping := file.Object("auto_mapping")
	mapping.Take("base_model_class", &s.Class)
	mapping.Ignore("parent_library unsloth_fixed")
	file.Take("rank_pattern", &s.ranks)
	file.Take("alpha_pattern", &s.alphas)
	s.readSelection(file)

	file.Only("task_type", `"CAUSAL_LM"`, `"SEQ_CLS"`, `"TOKEN_CLS"`, `"QUESTION_ANS"`, `"FEATURE_EXTRACTION"`)
	// The other ways to start an adapter also change the base model's weights.
	file.Only("init_lora_weights", "true", "false", `"gaussian"`, `"eva"`, `"orthogonal"`)
	for _, key := range []string{"use_dora", "use_qalora", "lora_bias", "ensure_weight_tying"} {
		file.Only(key, "false")
	}
	file.Only("target_parameters", "[]")
	file.Only("megatron_config", "{}")
	file.Refuse("layer_replication trainable_token_indices alora_invocation_tokens arrow_config use_bdlora")
	// Package hub reads the first two. peft corrects fan_in_fan_out for each layer. The rest describe
	// the file, or matter only with a setting that is refused.
	file.Ignore(`base_model_name_or_path revision fan_in_fan_out inference_mode peft_version
		megatron_core qalora_group_size loftq_config eva_config corda_config`)
	if !(s.Dropout >= 0 && s.Dropout <= 1) {
		file.Failf("lora_dropout is %v, and must be from 0 to 1", s.Dropout)
	}
	return s, file.Finish()
}

// Scale returns what multiplies the update of a rank.
func Scale(alpha float64, rank int, stabilized bool) float64 {
	if stabilized {
		return alpha / math.Sqrt(float64(rank))
	}
	return alpha / float64(rank)
}

// Names reports whether a name stands for a module: it is the module's whole name, or its last parts.
func Names(name, module string) bool { return module == name || strings.HasSuffix(module, "."+name) }

func (s *Settings) readSelection(file *jsonfile.Settings) {
	compile := func(key, pattern string) *regexp.Regexp {
		r, err := regexp.Compile(pattern)
		if err != nil {
			file.Unsupportedf("%s has a pattern that Go cannot read, so list the layers instead: %.200v", key, err)
		}
		return r
	}
	// One string is a pattern for whole names, and a list has their ends.
	modules := func(key string) *regexp.Regexp {
		var pattern string
		var ends []string
		if raw := file.Raw()[key]; bytes.HasPrefix(raw, []byte(`"`)) && file.Take(key, &pattern) && !strings.EqualFold(pattern, "all-linear") {
			return compile(key, "^(?:"+pattern+")$")
		} else if pattern != "" || !file.Take(key, &ends) || len(ends) == 0 {
			return nil
		}
		for i, end := range ends {
			ends[i] = regexp.QuoteMeta(end)
		}
		return compile(key, `(?:^|\.)(?:`+strings.Join(ends, "|")+")$")
	}
	s.targets, s.excluded = modules("target_modules"), modules("exclude_modules")

	var layers oneOrMore[int]
	var names oneOrMore[string]
	file.Take("layers_to_transform", &layers)
	if file.Take("layers_pattern", &names); len(names) == 0 {
		names = []string{`[^.]*`}
	}
	for _, name := range names {
		s.layerNames = append(s.layerNames, compile("layers_pattern", `^(?:.*?\.)??(?:`+name+`)\.(\d+)\.`))
	}
	s.layers = layers
}

// selects reports whether peft would adapt a module.
func (s *Settings) selects(module string) bool {
	if s.targets != nil && !s.targets.MatchString(module) || s.excluded != nil && s.excluded.MatchString(module) {
		return false
	}
	if len(s.layers) == 0 || s.targets != nil && s.targets.FindString(module) == module {
		return true
	}
	for _, name := range s.layerNames {
		if match := name.FindStringSubmatch(module); match != nil {
			index, _ := strconv.Atoi(match[len(match)-1]) // too many digits give a number that no layer has
			return slices.Contains(s.layers, index)
		}
	}
	return false
}

type oneOrMore[T any] []T

func (l *oneOrMore[T]) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]T)(l))
}

// patterns give some modules a number of their own. The first that matches wins.
type patterns []pattern

type pattern struct {
	ends  *regexp.Regexp
	value float64
}

func (p *patterns) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return errors.New("it must be an object")
	}
	for decoder.More() {
		key, _ := decoder.Token() // the text has been parsed
		ends, err := regexp.Compile(fmt.Sprintf(`^(?:.*\.)?(?:%s)$`, key))
		if err != nil {
			return fmt.Errorf("%.200s: %w", err.Error(), errors.ErrUnsupported)
		}
		var value float64
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		*p = append(*p, pattern{ends, value})
	}
	return nil
}

func (p patterns) of(module string, otherwise float64) float64 {
	for _, each := range p {
		if each.ends.MatchString(module) {
			return each.value
		}
	}
	return otherwise
}
