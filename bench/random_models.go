package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/safetensors"
)

// A randomModel is a checkpoint with the shapes of a real one.
type randomModel struct {
	name, config string
	list         func(*weightList)
}

type weightList []safetensors.Entry

func (l *weightList) add(name string, shape ...int) {
	*l = append(*l, safetensors.Entry{Name: name, DType: ebb.Float32, Shape: shape})
}

// layer adds a weight, and a bias for each index of its first axis.
func (l *weightList) layer(name string, shape ...int) {
	l.add(name+".weight", shape...)
	l.add(name+".bias", shape[0])
}

// encoderLayer takes the names of the parts in which BERT and ViT differ.
func (l *weightList) encoderLayer(prefix string, width int, attention string, norms ...string) {
	for _, name := range []string{attention + ".query", attention + ".key", attention + ".value", "output.dense"} {
		l.layer(prefix+"attention."+name, width, width)
	}
	l.layer(prefix+"intermediate.dense", 4*width, width)
	l.layer(prefix+"output.dense", width, 4*width)
	for _, name := range norms {
		l.layer(prefix+name, width)
	}
}

func (l *weightList) convolution(name string, out, in, size int) {
	l.add(name+".convolution.weight", out, in, size, size)
	for _, part := range []string{"weight", "bias", "running_mean", "running_var"} {
		l.add(name+".normalization."+part, out)
	}
}

var randomMiniLM = &randomModel{
	"minilm", `{"model_type": "bert", "architectures": ["BertModel"], "vocab_size": 30522, "hidden_size": 384, "intermediate_size": 1536,
	"num_hidden_layers": 6, "num_attention_heads": 12, "max_position_embeddings": 512, "type_vocab_size": 2, "layer_norm_eps": 1e-12}`,
	func(l *weightList) {
		l.add("embeddings.word_embeddings.weight", 30522, 384)
		l.add("embeddings.position_embeddings.weight", 512, 384)
		l.add("embeddings.token_type_embeddings.weight", 2, 384)
		l.layer("embeddings.LayerNorm", 384)
		for i := range 6 {
			l.encoderLayer(fmt.Sprintf("encoder.layer.%d.", i), 384, "self", "attention.output.LayerNorm", "output.LayerNorm")
		}
	},
}

var randomViT = &randomModel{
	"vit", `{"model_type": "vit", "architectures": ["ViTForImageClassification"], "num_labels": 1000, "hidden_size": 768, "intermediate_size": 3072,
	"num_hidden_layers": 12, "num_attention_heads": 12, "image_size": 224, "patch_size": 16, "layer_norm_eps": 1e-12}`,
	func(l *weightList) {
		l.add("vit.embeddings.cls_token", 1, 1, 768)
		l.add("vit.embeddings.position_embeddings", 1, 197, 768)
		l.layer("vit.embeddings.patch_embeddings.projection", 768, 3, 16, 16)
		for i := range 12 {
			l.encoderLayer(fmt.Sprintf("vit.encoder.layer.%d.", i), 768, "attention", "layernorm_before", "layernorm_after")
		}
		l.layer("vit.layernorm", 768)
		l.layer("classifier", 1000, 768)
	},
}

var randomResNet = &randomModel{
	"resnet", `{"model_type": "resnet", "architectures": ["ResNetForImageClassification"], "num_labels": 1000, "layer_type": "bottleneck",
	"embedding_size": 64, "depths": [3, 4, 6, 3], "hidden_sizes": [256, 512, 1024, 2048]}`,
	func(l *weightList) {
		in := 64
		l.convolution("resnet.embedder.embedder", in, 3, 7)
		for stage, depth := range []int{3, 4, 6, 3} {
			for i := range depth {
				prefix, out := fmt.Sprintf("resnet.encoder.stages.%d.layers.%d.", stage, i), 256<<stage
				if i == 0 {
					l.convolution(prefix+"shortcut", out, in, 1)
				}
				l.convolution(prefix+"layer.0", out/4, in, 1)
				l.convolution(prefix+"layer.1", out/4, out/4, 3)
				l.convolution(prefix+"layer.2", out, out/4, 1)
				in = out
			}
		}
		l.layer("classifier.1", 1000, in)
	},
}

var randomGPT2 = &randomModel{
	"gpt2", `{"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"], "vocab_size": 50257, "n_embd": 768, "n_layer": 12, "n_head": 12,
	"n_positions": 1024, "layer_norm_epsilon": 1e-5}`,
	func(l *weightList) {
		l.add("wte.weight", 50257, 768)
		l.add("wpe.weight", 1024, 768)
		for i := range 12 {
			prefix := fmt.Sprintf("h.%d.", i)
			transposed := func(name string, in, out int) {
				l.add(prefix+name+".weight", in, out)
				l.add(prefix+name+".bias", out)
			}
			transposed("attn.c_attn", 768, 3*768)
			transposed("attn.c_proj", 768, 768)
			transposed("mlp.c_fc", 768, 4*768)
			transposed("mlp.c_proj", 4*768, 768)
			l.layer(prefix+"ln_1", 768)
			l.layer(prefix+"ln_2", 768)
		}
		l.layer("ln_f", 768)
	},
}

// write draws the weights at scales that keep every activation a normal float.
func (m *randomModel) write(folder string) error {
	var entries weightList
	m.list(&entries)
	s, g := ebb.NewScope(), ebb.NewGenerator(1)
	err := safetensors.SaveEach(s, filepath.Join(folder, "model.safetensors"), entries, map[string]string{"format": "pt"}, func(s ebb.Scope, name string) ebb.Tensor {
		entry := entries[slices.IndexFunc(entries, func(e safetensors.Entry) bool { return e.Name == name })]
		shape := entry.Shape
		if len(shape) == 1 {
			scales := strings.HasSuffix(name, ".weight") || strings.HasSuffix(name, "_var")
			return s.Normal(g, entry.DType, choose(scales, 1.0, 0), 0.02, shape...)
		}
		inputs := 1
		for _, n := range shape[1:] {
			inputs *= n
		}
		return s.Normal(g, entry.DType, 0, 1/math.Sqrt(float64(inputs)), shape...)
	})
	return errors.Join(err, s.Close(), os.WriteFile(filepath.Join(folder, "config.json"), []byte(m.config), 0o600))
}
