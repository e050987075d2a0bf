package bert_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/models/bert"
	"github.com/ebbml/ebb/safetensors"
)

// withKeys returns the config.json of base with some keys set. The last of two wins.
func withKeys(base, keys string) string {
	return strings.TrimSuffix(strings.TrimSpace(string(must(os.ReadFile(base+"/config.json")))), "}") + "," + keys + "}"
}

func loadError(t *testing.T, base string, changes files) (err error) {
	t.Helper()
	s, repo := ebbtest.Scope(t), changed(t, base, changes)
	if base == tinyReranker {
		_, err = bert.LoadReranker(t.Context(), s, repo)
	} else {
		_, err = bert.LoadEmbedder(t.Context(), s, repo)
	}
	if stats := s.Stats(); stats.LiveTensors != 0 || stats.MappedBytes != 0 {
		t.Errorf("%v left %+v", err, stats)
	}
	return err
}

func TestUnsupportedIsRefusedByNameBeforeWeights(t *testing.T) {
	const twoModules = `[{"type": "sentence_transformers.models.Transformer"}, {"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"}`
	for _, c := range []struct{ base, want, file, contents string }{
		{tinyEmbedder, `"deberta"`, "config.json", `{"model_type": "deberta", "hidden_size": [1]}`},
		{tinyEmbedder, `"relative_key"`, "config.json", withKeys(tinyEmbedder, `"position_embedding_type": "relative_key"`)},
		{tinyEmbedder, `"mish"`, "config.json", withKeys(tinyEmbedder, `"hidden_act": "mish"`)},
		{tinyEmbedder, `models.LSTM`, "modules.json", twoModules + `, {"type": "sentence_transformers.models.LSTM"}]`},
		{tinyEmbedder, `custom.Normalize`, "modules.json", twoModules + `, {"type": "custom.Normalize"}]`},
		{tinyEmbedder, `no Pooling`, "modules.json", `[]`},
		{tinyEmbedder, `"0_BERT"`, "modules.json", `[{"type": "sentence_transformers.models.Transformer", "path": "0_BERT"}]`},
		{tinyEmbedder, `pooling_mode_median`, "1_Pooling/config.json", `{"pooling_mode_median": true}`},
		{tinyEmbedder, `"median"`, "1_Pooling/config.json", `{"pooling_mode": "median"}`},
		{tinyEmbedder, `padding_side`, "tokenizer_config.json", `{"padding_side": "left"}`},
		{tinyEmbedder, `attention_mask`, "tokenizer_config.json", `{"model_input_names": ["input_ids"]}`},
		{tinyEmbedder, `PEFT adapter`, "adapter_config.json", `{}`},
		{tinyEmbedder, `"auto_map"`, "config.json", withKeys(tinyEmbedder, `"auto_map": {"AutoModel": "own.Model"}`)},
		{tinyEmbedder, `"quantization_config"`, "config.json", withKeys(tinyEmbedder, `"quantization_config": {}`)},
		{tinyEmbedder, `"pruned_heads"`, "config.json", withKeys(tinyEmbedder, `"pruned_heads": {"0": [1]}`)},
		{tinyEmbedder, `"transformers_weights"`, "config.json", withKeys(tinyEmbedder, `"transformers_weights": "other.safetensors"`)},
		{tinyEmbedder, `"attn_implementation"`, "config.json", withKeys(tinyEmbedder, `"is_causal": true, "attn_implementation": "eager"`)},
		{tinyEmbedder, `"novel" is 1`, "config.json", withKeys(tinyEmbedder, `"novel": 1, "transformers_version": "5.100.0"`)},
		{tinyEmbedder, `"novel" is 1`, "config_sentence_transformers.json", `{"novel": 1}`},
		{tinyEmbedder, `"novel" is 1`, "sentence_bert_config.json", `{"novel": 1}`},
		{tinyEmbedder, `"novel" is 1`, "1_Pooling/config.json", `{"novel": 1}`},
		{tinyEmbedder, `"novel" is 1`, "modules.json", `[{"novel": 1}]`},
		{tinyEmbedder, `"SparseEncoder"`, "config_sentence_transformers.json", `{"model_type": "SparseEncoder"}`},
		{tinyEmbedder, `"config_args.hidden_act"`, "sentence_bert_config.json", `{"config_args": {"hidden_act": "relu"}}`},
		{tinyEmbedder, `"processing_kwargs.text.add_special_tokens"`, "sentence_bert_config.json", `{"processing_kwargs": {"text": {"add_special_tokens": false}}}`},
		{tinyEmbedder, `pooler_output`, "sentence_bert_config.json", `{"modality_config": {"text": {"method": "forward", "method_output_name": "pooler_output"}}}`},
		{tinyEmbedder, `"module_output_name"`, "2_Normalize/config.json", `{"module_output_name": "token_embeddings"}`},
		{tinyReranker, `"chat_template"`, "tokenizer_config.json", `{"chat_template": "{{ messages }}"}`},
		{tinyReranker, `a chat template`, "chat_template.jinja", `{{ messages }}`},
		{tinyEmbedder, `"Novel"`, "tokenizer.json", `{"model": {"type": "Novel", "vocab": {"a": 0}}}`},
		{tinyReranker, `"BertForMaskedLM"`, "config.json", withKeys(tinyReranker, `"architectures": ["BertForMaskedLM"]`)},
		{tinyReranker, `2 labels`, "config.json", withKeys(tinyReranker, `"id2label": {"0": "no", "1": "yes"}`)},
		{tinyReranker, `torch.nn.ReLU`, "config.json", withKeys(tinyReranker, `"sbert_ce_default_activation_function": "torch.nn.ReLU"`)},
	} {
		err := loadError(t, c.base, files{c.file: json.RawMessage(c.contents), "model.safetensors": json.RawMessage("null")})
		if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want ErrUnsupported with %s", err, c.want)
		}
	}
	_, err := bert.LoadEmbedder(t.Context(), ebbtest.Scope(t), open(t, tinyReranker))
	if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "for reranking") {
		t.Errorf("a reranker as an embedder gives %v", err)
	}
}

func TestFaultyModels(t *testing.T) {
	for _, c := range []struct{ want, file, contents string }{
		{"num_attention_heads is 0", "config.json", withKeys(tinyEmbedder, `"num_attention_heads": 0`)},
		{"not a multiple", "config.json", withKeys(tinyEmbedder, `"num_attention_heads": 3`)},
		{"encoder.layer.2.attention.self.query.weight is missing", "config.json", withKeys(tinyEmbedder, `"num_hidden_layers": 3`)},
		{`no place for 16 of the weights, such as "encoder.layer.1.`, "config.json", withKeys(tinyEmbedder, `"num_hidden_layers": 1`)},
		{"makes it [25 16]", "config.json", withKeys(tinyEmbedder, `"intermediate_size": 25`)},
		{"vocab_size is 9", "config.json", withKeys(tinyEmbedder, `"vocab_size": 9`)},
		{"truncate_dim is 0", "config_sentence_transformers.json", `{"truncate_dim": 0}`},
		{"at least 5", "sentence_bert_config.json", `{"max_seq_length": -1}`},
		{"prompts lacks", "config_sentence_transformers.json", `{"default_prompt_name": "find"}`},
		{`"pooling_mode_cls_token" holds a JSON string`, "1_Pooling/config.json", `{"pooling_mode_cls_token": "yes"}`},
		{"1_Pooling", "1_Pooling/config.json", "null"},
		{"modules.json", "modules.json", `[{`},
		{"tokenizer.json", "tokenizer.json", "null"},
		{"LFS", "model.safetensors", "version https://git-lfs.github.com/spec/v1\noid sha256:" + strings.Repeat("0", 64) + "\nsize 9\n"},
	} {
		if err := loadError(t, tinyEmbedder, files{c.file: json.RawMessage(c.contents)}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error with %q", err, c.want)
		}
	}
}

func TestFaultyDenseModules(t *testing.T) {
	base := tinyFolder(t, "embedders/dense")
	for _, c := range []struct{ want, file, contents string }{
		{"torch.nn.Mish", "config.json", withKeys(base+"/2_Dense", `"activation_function": "torch.nn.Mish"`)},
		{"token_embeddings", "config.json", withKeys(base+"/2_Dense", `"module_input_name": "token_embeddings"`)},
		{"the module before gives 8", "config.json", withKeys(base+"/2_Dense", `"in_features": 9`)},
		{"out_features of a Dense module is 0", "config.json", withKeys(base+"/2_Dense", `"out_features": 0`)},
		{"linear.bias", "config.json", withKeys(base+"/2_Dense", `"bias": false`)},
		{`the Dense module in "2_Dense"`, "model.safetensors", "null"},
	} {
		if err := loadError(t, base, files{"2_Dense/" + c.file: json.RawMessage(c.contents)}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error with %q", err, c.want)
		}
	}
}

func TestOlderNamesAndOtherFloats(t *testing.T) {
	s, repo := ebbtest.Scope(t), changed(t, tinyEmbedder, nil)
	renamed, older := map[string]ebb.Tensor{}, strings.NewReplacer("LayerNorm.weight", "LayerNorm.gamma", "LayerNorm.bias", "LayerNorm.beta")
	for name, weight := range must(safetensors.Load(s, tinyEmbedder+"/model.safetensors")) {
		renamed["bert."+older.Replace(name)] = s.Cast(weight, ebb.Float64)
	}
	check(t, safetensors.Save(filepath.Join(repo.Dir(), "model.safetensors"), renamed))
	e := must(bert.LoadEmbedder(t.Context(), s, repo))
	defer e.Close()
	near(t, "the vector", must(e.Predict(t.Context(), expected().Texts[0])).Vector, expected().Embedders[0].Values[0])
}
