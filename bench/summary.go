package main

import (
	"math"
	"slices"
	"strings"
)

// A headline is a row that the summary shows, under a title that needs no context.
type headline struct {
	row, title string
	inReadme   bool
}

// headlines must fit on one screen. Each table adds the real model on which ebb is weakest.
var headlines = []headline{
	{"matmul-1024", "Float32 matrix product, 1024³", true},
	{"gguf-smol-decode-q8_0", "SmolLM2-360M at Q8_0, decoding", true},
	{"gguf-smol-prompt-q8_0", "SmolLM2-360M at Q8_0, reading a prompt", true},
	{"serve-concurrent", "SmolLM2-360M at Q8_0, serving 8 chats at once", true},
	{"gguf-1b-decode-q4_k_m", "Llama 3.2 1B's shape at Q4_K_M, decoding", false},
	{"gpt2-f32", "GPT-2, greedy decoding", false},
	{"gpt2-contrastive", "GPT-2, contrastive search", false},
	{"gpt2-start", "GPT-2, from process start to the first token", false},
	{"minilm-1", "MiniLM embeddings, one text at a time", true},
	{"minilm-1-int8", "MiniLM embeddings in 8 bits, one text at a time", true},
	{"minilm-32", "MiniLM embeddings, in batches of 32", false},
	{"mpnet-32", "MPNet embeddings, in batches of 32", false},
	{"resnet-1", "ResNet-50, one image at a time", true},
	{"vit-1", "ViT-B/16, one image at a time", false},
	{"onnx-resnet", "ResNet-50's ONNX file, in pure Go", false},
	{"onnx-mobilenet", "MobileNetV3's ONNX file, in pure Go", false},
	{"mlp-adam", "Training a small MLP with Adam", false},
	{"distilgpt2-train", "Fine-tuning distilgpt2", true},
	{"smol-lora", "LoRA on SmolLM2", false},
	{"loop-concat", "1,000 concatenations in a `Steps` loop", false},
	{"plain-concat", "1,000 concatenations in a plain `for` loop", false},
}

// modelSections hold the rows that run real models. Each has the words that its titles need elsewhere.
var modelSections = map[string]string{"decoding": "", "chat": "", "serving": "", "models": "", "onnx": ", from an ONNX file", "training": ", in training"}

// weakest returns the row of those sections with the least speed beside its fastest peer.
func weakest(all []outcome) (h headline, ok bool) {
	least := math.Inf(1)
	for _, o := range all {
		context, isModel := modelSections[o.section]
		if !isModel || o.Failure != "" {
			continue
		}
		if speed := o.speedLine(target{}); speed.against != "" && speed.ratio < least {
			h, least = headline{row: o.name, title: "Weakest: " + o.title + context}, speed.ratio
		}
	}
	return h, h.row != ""
}

// summaryTable has every headline, with its speed and its memory.
func (r *results) summaryTable() string { return r.headlineTable(headlines, true) }

// readmeTable has a few headlines, with their speed alone.
func (r *results) readmeTable() string {
	return r.headlineTable(slices.DeleteFunc(slices.Clone(headlines), func(h headline) bool { return !h.inReadme }), false)
}

// headlineTable compares ebb with the best peer on each row, at the most threads that were measured.
func (r *results) headlineTable(shown []headline, withMemory bool) string {
	groups := byThreads(r.outcomes(""))
	if len(groups) == 0 {
		return ""
	}
	all := groups[0]
	var b strings.Builder
	write := func(work, figure, speed, memory string) {
		b.WriteString("| " + work + " | " + figure + " | " + speed + choose(withMemory, " | "+memory, "") + " |\n")
	}
	write(withThreads(all[0].Threads), "ebb", "Speed, relative to the fastest peer", "Memory, relative to the smallest peer")
	write("---", "--:", "---", "---")
	notes := []string{"Measured on " + r.Machine + ".\n"}
	if h, ok := weakest(all); ok && !slices.ContainsFunc(shown, func(other headline) bool { return other.row == h.row }) {
		shown = append(slices.Clip(shown), h)
	}
	for _, h := range shown {
		i := slices.IndexFunc(all, func(o outcome) bool { return o.name == h.row })
		if i < 0 {
			continue
		}
		o, title := all[i], h.title
		if o.Machine != "" {
			title, notes = title+" †", appendNew(notes, machineNote(o.Machine))
		}
		if o.Failure != "" {
			write(title, string(failed), "", "")
			continue
		}
		speed, memory := o.speedLine(target{}), line{}
		if len(o.growth) > 0 {
			memory = o.line("", "", residentGauge(true, o.stateBytes()), "")
		}
		median, _, _ := strings.Cut(speed.cells[ours.name], " ")
		write(title, median+" "+speed.unit, speed.comparison(), memory.comparison())
	}
	return b.String() + "\n" + strings.Join(notes, "\n")
}
