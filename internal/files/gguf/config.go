package gguf

import (
	"cmp"
	"slices"
	"strings"
)

// ArchitectureKey is in a config.json that was translated, and holds the file's
// general.architecture. That says how the weights are laid out.
const ArchitectureKey = "gguf_architecture"

// architectures has the names that are also a model_type. Mistral's files say llama.
var architectures = []string{"llama", "qwen2", "qwen3"}

func (m *metadata) config() object {
	m.Only("general.type", `"model"`)
	architecture := need[string](m, "general.architecture")
	if !slices.Contains(architectures, architecture) {
		m.Unsupportedf("the architecture is %.80q, and ebb reads GGUF files of llama (which includes Mistral), qwen2 and qwen3", architecture)
		return nil
	}
	p := architecture + "."
	has := func(tensor string) bool { return m.file.parts[tensor].Shard != nil }
	width, heads := need[int](m, p+"embedding_length"), need[int](m, p+"attention.head_count")
	groups, headWidth, vocabulary := heads, width/max(heads, 1), len(list[string](m, tokensKey))
	m.Take(p+"attention.head_count_kv", &groups)
	m.Take(p+"attention.key_length", &headWidth)
	if tokens := vocabulary; m.Take(p+"vocab_size", &vocabulary) && tokens > 0 && tokens != vocabulary {
		m.Failf("%svocab_size is %d, but there are %d tokens", p, vocabulary, tokens)
	}
	c := object{
		ArchitectureKey:           architecture,
		"model_type":              architecture,
		"vocab_size":              vocabulary,
		"hidden_size":             width,
		"num_attention_heads":     heads,
		"num_key_value_heads":     groups,
		"head_dim":                headWidth,
		"max_position_embeddings": need[int](m, p+"context_length"),
		"num_hidden_layers":       need[int](m, p+"block_count"),
		"intermediate_size":       need[int](m, p+"feed_forward_length"),
		"rms_norm_eps":            need[float64](m, p+"attention.layer_norm_rms_epsilon"),
		"rope_parameters":         m.rotary(p + "rope."),
		"tie_word_embeddings":     !has("output.weight"),
		"attention_bias":          has("blk.0.attn_q.bias"),
		"mlp_bias":                has("blk.0.ffn_up.bias"),
	}
	var window int
	if architecture == "llama" && m.Take(p+"attention.sliding_window", &window) && window != 0 {
		c["model_type"], c["sliding_window"] = "mistral", window
	}
	m.Only(p+"attention.value_length", Describe(headWidth))
	m.Only(p+"rope.dimension_count", Describe(headWidth))
	m.Only(p+"attention.causal", "true")
	for _, key := range []string{"expert_count", "expert_used_count", "pooling_type"} {
		m.Only(p+key, "0")
	}
	// llama.cpp's converters write these, and it does not read them for these architectures.
	m.Ignore(p + "tensor_data_layout " + p + "use_parallel_residual " + p + "attention.layer_norm_epsilon")
	m.refuseUnread(p)
	m.refuseUnread("prism.") // weights that were rotated before they were rounded
	return c
}

// rotary translates the keys under a prefix. Llama 3's scaling is not among them: it is a tensor.
func (m *metadata) rotary(p string) object {
	r := object{"rope_theta": 10_000}
	carry[float64](m, p+"freq_base", r, "rope_theta")
	kind, factor, olderFactor := "linear", 0.0, 0.0
	m.Only(p+"scaling.type", `"none"`, `"linear"`, `"yarn"`)
	m.Take(p+"scaling.type", &kind)
	m.Take(p+"scaling.factor", &factor)
	m.Take(p+"scale_linear", &olderFactor)
	m.Only(p+"scaling.attn_factor", "1")
	m.Ignore(p + "scaling.finetuned")
	carry[int](m, p+"scaling.original_context_length", r, "original_max_position_embeddings")
	if kind != "none" {
		r["rope_type"], r["factor"] = kind, cmp.Or(factor, olderFactor, 1)
	}
	if kind == "yarn" {
		carry[float64](m, p+"scaling.yarn_attn_factor", r, "attention_factor")
		carry[float64](m, p+"scaling.yarn_beta_fast", r, "beta_fast")
		carry[float64](m, p+"scaling.yarn_beta_slow", r, "beta_slow")
		carry[bool](m, p+"scaling.yarn_truncate", r, "truncate")
		m.Only(p+"scaling.yarn_ext_factor", "1")
	}
	return r
}

func (m *metadata) generationConfig() object {
	const p = "general.sampling."
	c := object{"eos_token_id": m.vocabulary().ends, "suppress_tokens": list[int32](m, "tokenizer.ggml.suppress_tokens")}
	temperature := carry[float64](m, p+"temp", c, "temperature")
	carry[int](m, p+"top_k", c, "top_k")
	carry[float64](m, p+"top_p", c, "top_p")
	carry[float64](m, p+"min_p", c, "min_p")
	carry[float64](m, p+"penalty_repeat", c, "repetition_penalty")
	// The format has no do_sample, because llama.cpp samples unless the temperature is 0.
	c["do_sample"] = temperature > 0 || !m.Has(p+"temp") && (m.Has(p+"top_k") || m.Has(p+"top_p") || m.Has(p+"min_p"))
	m.Only(p+"penalty_last_n", "-1")
	m.Only(p+"xtc_probability", "0")
	m.Only(p+"mirostat", "0")
	m.Ignore(p + "xtc_threshold " + p + "mirostat_tau " + p + "mirostat_eta")
	m.refuseUnread(p)
	return c
}

var (
	modelWeights = map[string]string{"token_embd": "model.embed_tokens", "output_norm": "model.norm", "output": "lm_head"}
	layerWeights = map[string]string{
		"attn_norm": "input_layernorm", "ffn_norm": "post_attention_layernorm",
		"attn_q": "self_attn.q_proj", "attn_k": "self_attn.k_proj", "attn_v": "self_attn.v_proj", "attn_output": "self_attn.o_proj",
		"attn_q_norm": "self_attn.q_norm", "attn_k_norm": "self_attn.k_norm",
		"ffn_gate": "mlp.gate_proj", "ffn_up": "mlp.up_proj", "ffn_down": "mlp.down_proj",
	}
)

// WeightName returns transformers' name for a tensor, or its own if it has no other.
func (t Tensor) WeightName() string {
	switch path := strings.Split(t.Name, "."); {
	case len(path) == 2 && modelWeights[path[0]] != "":
		return modelWeights[path[0]] + "." + path[1]
	case len(path) == 4 && path[0] == "blk" && layerWeights[path[2]] != "":
		return "model.layers." + path[1] + "." + layerWeights[path[2]] + "." + path[3]
	}
	return t.Name
}
