package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ebbml/ebb/bench/internal/worker"
)

const (
	gpt2Name   = "openai-community/gpt2"
	miniLMName = "sentence-transformers/all-MiniLM-L6-v2"
	mpnetName  = "sentence-transformers/all-mpnet-base-v2"
	resnetName = "microsoft/resnet-50"
	vitName    = "google/vit-base-patch16-224"
	// gpt2Matrices counts the weights that GPT-2 reads for each token: those of its 12
	// layers, and of its head.
	gpt2Matrices = 12*12*768*768 + 50257*768
	// limitName heads the column of a side that does a row's bare arithmetic or reading.
	limitName = "the limit"
)

// sections are the parts of the results page that hold tables.
var sections = []string{"limits", "products", "decoding", "chat", "serving", "quality", "models", "onnx", "loading", "tokenizing", "operations", "numerics", "loops", "heap", "training", "engines", "goroutines", "growth"}

var rows = slices.Concat(limitRows, productRows, decodingRows, chatRows, servingRows, modelRows, onnxRows, tokenizerRows, operationRows, numericRows, loopRows, heapRows, trainingRows, engineRows, goroutineRows, growthRows)

var limitRows = []*row{
	{
		name: "limit-fma", title: "Float32 fused multiply-adds on registers", section: "limits", sides: []side{variant("this machine", nil)},
		work: "multiply", sizes: []int{4000}, quick: []int{1}, units: 4, unit: "GFLOP/s", subset: true,
	},
	{
		name: "limit-read", title: "Reading 512 MiB", section: "limits", sides: []side{variant("this machine", nil)},
		work: "read", sizes: []int{512 << 20, 4}, quick: []int{1 << 20, 1}, units: 4 * (512 << 20) * 1e-9, unit: "GB/s", subset: true,
	},
}

var productRows = []*row{
	productRow("64", "64³", 1, 64, 64, 64, 0, 0),
	productRow("128", "128³", 1, 128, 128, 128, 0, 0),
	productRow("256", "256³", 1, 256, 256, 256, 0, 0),
	productRow("512", "512³", 1, 512, 512, 512, 0, 0),
	productRow("1024", "1024³", 1, 1024, 1024, 1024, 0, 0),
	productRow("2048", "2048³", 1, 2048, 2048, 2048, 0, 0),
	productRow("vector", "1 × 768 × 3072", 1, 1, 768, 3072, 0, 0),
	productRow("skinny", "8 × 768 × 3072", 1, 8, 768, 3072, 0, 0),
	productRow("wide", "128 × 768 × 3072", 1, 128, 768, 3072, 0, 0),
	productRow("tall", "4096 × 256 × 16", 1, 4096, 256, 16, 0, 0),
	productRow("odd", "1023 × 517 × 771", 1, 1023, 517, 771, 0, 0),
	productRow("right", "512 × 768 × 768, right transposed", 1, 512, 768, 768, 0, 1),
	productRow("left", "768 × 512 × 768, left transposed", 1, 768, 512, 768, 1, 0),
	productRow("batched", "96 of 128 × 64 × 128", 96, 128, 64, 128, 0, 0),
	productRow("many", "512 of 32³", 512, 32, 32, 32, 0, 0),
}

// productRow takes the batch, m, k and n, and whether each operand is transposed.
func productRow(name, title string, sizes ...int) *row {
	r := &row{
		name: "matmul-" + name, title: title, section: "products", sides: []side{ours, pytorch, onnxRuntime, gonum},
		work: "product", sizes: sizes, quick: []int{min(sizes[0], 2), 3, 5, 7, sizes[4], sizes[5]},
		units: 2e-9 * float64(sizes[0]*sizes[1]*sizes[2]*sizes[3]), unit: "GFLOP/s", tolerance: 1e-5, speed: []target{{ratio: 0.85}},
		subset: slices.Contains([]string{"64", "256", "1024", "skinny", "right", "batched"}, name),
	}
	if name == "1024" {
		r.addLimit("multiply", func(n []int) []int { return []int{int(math.Round(2e-6 * float64(n[1]*n[2]*n[3])))} }, 0.85)
	}
	return r
}

// addLimit adds a side that does the least that the row's work must, and is timed in the same rounds.
func (r *row) addLimit(work string, sizes func([]int) []int, share float64) *row {
	r.sides = append(r.sides, variant(limitName, func(o *worker.Order) { o.Work, o.Sizes = work, sizes(o.Sizes) }))
	r.speed = append(r.speed, target{share, limitName})
	return r
}

var decodingRows = []*row{
	greedyRow("", "float32", 4, 0, 0.85, []target{{ratio: 1.1}, {1.5, transformers.name}}, transformers, onnxRuntime, llamaConda, llamaNative),
	// Rounding the weights in different ways soon leads to different texts.
	greedyRow("f16", "16-bit weights", 2, 8, 0, []target{{ratio: 1}}, llamaConda, llamaNative),
	greedyRow("int8", "8-bit weights", 1, 1, 0, []target{{ratio: 1}}, llamaConda, llamaNative),
	{
		name: "gpt2-contrastive", title: "Contrastive, k = 4, 256 tokens", section: "decoding", sides: []side{ours, transformers},
		work: "contrastive", model: gpt2Name, sizes: []int{256}, quick: []int{3}, units: 256, unit: "tokens/s",
		speed: []target{{ratio: 3}}, resident: []target{{ratio: 0.25}}, growth: []target{{ratio: 0.25}}, aboveState: true,
	},
	{
		name: "gpt2-start", title: "From process start to the first token", section: "decoding", work: "first_token", model: gpt2Name,
		sides: []side{firstToken(ours.name, ebbGenerate), firstToken(transformers.name, transformersGenerate), firstToken(llamaConda.name, llamaGenerate)},
		speed: []target{{ratio: 1}},
	},
	perplexityRow("f16", "16-bit weights"), perplexityRow("int8", "8-bit weights"),
}

func greedyRow(weights, title string, weightBytes, compared int, ofLimit float64, speed []target, peers ...side) *row {
	r := &row{
		name: "gpt2-" + choose(weights == "", "f32", weights), title: "Greedy, 64 tokens, " + title, section: "decoding",
		sides: append([]side{ours}, peers...), work: "greedy", model: gpt2Name, weights: weights, sizes: []int{64}, quick: []int{3},
		units: 64, unit: "tokens/s", compared: compared, speed: speed, subset: weights != "f16",
	}
	return r.addLimit("read", func(tokens []int) []int { return []int{gpt2Matrices * weightBytes, tokens[0]} }, ofLimit)
}

func perplexityRow(weights, title string) *row {
	return &row{
		name: "perplexity-" + weights, title: "GPT-2, " + title, section: "quality", untimed: true,
		sides: []side{ours, variant("float32", func(o *worker.Order) { o.Weights = "" })},
		work:  "perplexity", model: gpt2Name, weights: weights, sizes: []int{512}, quick: []int{8},
	}
}

var modelRows = []*row{
	{
		name: "gpt2-prompt", title: "GPT-2, a 512-token prompt", section: "models", sides: []side{ours, transformers, onnxRuntime},
		work: "prompt", model: gpt2Name, sizes: []int{512}, quick: []int{8}, units: 512, unit: "tokens/s", tolerance: 1e-4,
		speed: []target{{ratio: 1}}, subset: true,
	},
	embeddingRow(1), embeddingRow(32), imageRow(1), imageRow(32),
	mpnetRow(1), mpnetRow(32), halved(mpnetRow(1)), halved(mpnetRow(8)),
	vitRow(1), vitRow(32), halved(vitRow(1)), halved(vitRow(8)),
	query(embeddingRow(1)), query(mpnetRow(1)),
	inIntegers(embeddingRow(1)), inIntegers(embeddingRow(32)), inIntegers(query(embeddingRow(1))),
	inIntegers(mpnetRow(1)), inIntegers(mpnetRow(8)), inIntegers(query(mpnetRow(1))), inIntegers(vitRow(1)), inIntegers(vitRow(8)),
}

func embeddingRow(batch int) *row {
	return modelRow(&row{
		name: fmt.Sprint("minilm-", batch), title: fmt.Sprintf("MiniLM, %d × 128 tokens", batch), work: "encode",
		model: miniLMName, sizes: []int{batch, 128}, quick: []int{min(batch, 2), 8}, unit: "texts/s",
	})
}

func imageRow(batch int) *row {
	return modelRow(&row{
		name: fmt.Sprint("resnet-", batch), title: fmt.Sprint("ResNet-50, batch ", batch), work: "classify",
		model: resnetName, sizes: []int{batch, 3, 224, 224}, quick: []int{min(batch, 2), 3, 32, 32}, unit: "images/s",
	})
}

func mpnetRow(batch int) *row {
	return besideONNX(&row{
		name: fmt.Sprint("mpnet-", batch), title: fmt.Sprintf("MPNet, %d × 128 tokens", batch), work: "encode",
		model: mpnetName, sizes: []int{batch, 128}, quick: []int{min(batch, 2), 8}, unit: "texts/s",
	})
}

func vitRow(batch int) *row {
	return besideONNX(&row{
		name: fmt.Sprint("vit-", batch), title: fmt.Sprint("ViT-B/16, batch ", batch), work: "vit",
		model: vitName, sizes: []int{batch, 3, 224, 224}, quick: []int{min(batch, 2), 3, 224, 224}, unit: "images/s",
	})
}

// besideONNX is a model's row that has no eager peer, and so is held to ONNX Runtime's memory.
func besideONNX(r *row) *row {
	modelRow(r)
	r.sides, r.resident = []side{ours, onnxRuntime, openVINO, torchCompile}, []target{{0.5, onnxRuntime.name}}
	return r
}

// halved has ebb hold a model's weights in 16 bits. Its peers keep theirs in 32.
func halved(r *row) *row {
	r.name, r.title, r.weights, r.tolerance, r.subset = r.name+"-f16", r.title+", 16-bit weights in ebb alone", "f16", 5e-3, false
	r.sides, r.speed = []side{ours, onnxRuntime}, []target{{ratio: 1}}
	return r
}

// query shortens a text to 16 tokens.
func query(r *row) *row {
	r.name, r.title, r.sizes, r.subset = r.name+"-query", strings.Replace(r.title, "128", "16", 1), []int{1, 16}, false
	return r
}

// inIntegers has ebb and its peers round a model's weights and activations to 8 bits, each in its own way.
func inIntegers(r *row) *row {
	floats := variant("float32", func(o *worker.Order) { o.Weights = "" })
	r.name, r.title, r.weights, r.tolerance, r.subset = r.name+"-int8", r.title+", in 8 bits", "int8", 0.2, false
	// The peers round a whole tensor on one grid, which MPNet's few huge features make coarse.
	r.reference, r.leastCosine = floats.name, choose(r.model == mpnetName, 0.5, 0.95)
	r.sides, r.resident = []side{ours, onnxRuntime, openVINO, floats}, []target{{0.5, onnxRuntime.name}}
	r.speed, r.speedAlone = []target{{ratio: 1.1}, {1.5, floats.name}}, []target{{ratio: 1}, {1.5, floats.name}}
	return r
}

func modelRow(r *row) *row {
	r.section, r.sides, r.units, r.subset = "models", []side{ours, transformers, onnxRuntime, openVINO, torchCompile}, float64(r.sizes[0]), r.sizes[0] == 1
	r.tolerance, r.speed, r.speedAlone = 1e-4, []target{{ratio: 1.1}}, []target{{ratio: 1}}
	r.resident, r.growth = []target{{0.5, transformers.name}}, []target{{}}
	return r
}

var operationRows = []*row{
	{
		name: "chain", title: "Ten chained elementwise operations on 64 MiB", section: "operations", sides: []side{ours, pytorch},
		work: "chain", sizes: []int{16 << 20}, quick: []int{1000}, tolerance: 1e-5, speed: []target{{ratio: 3}}, subset: true,
	},
	{
		name: "add", title: "A 16-float add, with its release", section: "operations", sides: []side{ours, pytorch, gomlx, gorgonia},
		work: "add", sizes: []int{16}, units: 1e-6, unit: "million/s", speed: []target{{8, pytorch.name}, {ratio: 1}}, subset: true,
	},
}

var loopRows = slices.Concat(
	loopRow("concat", "The concat loop", "concat", []int{1000, 1024}, []int{3, 8}, (1001+1)*1024),
	loopRow("transposed", "The product with a transpose", "transposed", []int{50, 1024, 64}, []int{3, 8, 4}, 2*1024*64+1024*1024),
	loopRow("gradient", "The gradient-zeroing loop", "zero_grad", []int{50, 1 << 20}, []int{3, 8}, 3<<20),
	loopRow("predict", "Repeated prediction", "predict", []int{200, 64, 784, 256, 10}, []int{3, 2, 8, 4, 3}, 785*256+257*10+64*(784+256+10)),
)

// loopRow returns a loop's row in Steps, and then in a plain for.
func loopRow(name, title, work string, sizes, quick []int, leastFloats int) []*row {
	alone := side{name: ours.name, start: startAlone("work_loops.go")}
	plain := side{name: ours.name, start: startSelf, adjust: func(o *worker.Order) { o.Work = "plain_" + work }}
	return []*row{{
		name: "loop-" + name, title: title, section: "loops", sides: []side{alone, pytorch, gomlx, djl, djlByHand, tensorFlow},
		work: work, sizes: sizes, quick: quick, tolerance: 1e-5, traced: work == "concat",
		speed: []target{{ratio: 1}}, resident: []target{{ratio: 1}}, growth: []target{{}}, leastBytes: 4 * leastFloats,
	}, {
		name: "plain-" + name, title: title + ", in a plain `for`", section: "loops", sides: []side{plain, pytorch, djl, djlByHand},
		work: work, sizes: sizes, quick: quick, tolerance: 1e-5,
		speed: []target{{1, pytorch.name}}, growth: []target{{}}, mostCollecting: 15,
	}}
}

var heapRows = []*row{{
	name: "heap", title: "1,000 plain adds of 4 MiB", section: "heap", work: "beside_heap", sizes: []int{1 << 30, 1 << 20, 10}, quick: []int{1 << 10, 1 << 16, 1},
	sides: []side{variant("a Go heap of 1 GiB", nil), variant("a small heap", func(o *worker.Order) { o.Sizes = append([]int{0}, o.Sizes[1:]...) })}, rounds: 3,
}}

var trainingRows = []*row{
	mlpRow("sgd", "momentum"), mlpRow("adam", "Adam"),
	unetRow("batch", "batch norm and transposed convolutions", 0), unetRow("group", "group norm and bilinear upsampling", 1),
	trainingRow("wgan-dense", "A WGAN of MLPs with a gradient penalty, batch 64", "dense_wgan", []int{64, 512}, []int{2, 4}),
	trainingRow("wgan-conv", "A convolutional WGAN with a gradient penalty, batch 64", "convolutional_wgan", []int{64, 32}, []int{2, 2}),
	trainingRow("lstm-train", "A 2 × 256 LSTM language model, 32 × 64 tokens", "lstm_model", []int{32, 64, 256, 256}, []int{2, 4, 5, 3}),
	{
		name: "distilgpt2-train", title: "distilgpt2, 4 × 128 tokens, AdamW", section: "training",
		sides: []side{ours, {name: pytorch.name, start: transformers.start}},
		work:  "fine_tune", model: "distilbert/distilgpt2", sizes: []int{4, 128}, quick: []int{1, 4}, units: 4 * 128, unit: "tokens/s", tolerance: 1e-4,
		speed: []target{{ratio: 1}}, resident: []target{{ratio: 0.8}}, growth: []target{{ratio: 0.8}}, aboveState: true,
	},
	loraRow,
}

func unetRow(name, design string, groupNorm int) *row {
	return &row{
		name: "unet-" + name, title: "A U-Net of 16 to 128 channels with " + design + ", 8 images of 64 × 64", section: "training",
		sides: []side{ours, pytorch}, work: "unet", sizes: []int{8, 64, 16, 3, groupNorm}, quick: []int{2, 8, 4, 1, groupNorm},
		units: 8, unit: "images/s", tolerance: 1e-4, speed: []target{{ratio: 1}}, resident: []target{{ratio: 1}}, growth: []target{{ratio: 1}},
	}
}

func trainingRow(name, title, work string, sizes, quick []int) *row {
	return &row{
		name: name, title: title, section: "training", work: work, sizes: sizes, quick: quick,
		// This process has already imported the modules that an optimizer needs, so they do not count as growth.
		sides: []side{ours, {name: pytorch.name, start: transformers.start}},
		units: 1, unit: "steps/s", tolerance: 1e-4, speed: []target{{ratio: 1}}, resident: []target{{ratio: 1}}, growth: []target{{ratio: 1}},
	}
}

func mlpRow(name, optimizer string) *row {
	return &row{
		name: "mlp-" + name, title: "A 784-256-10 MLP, batch 64, " + optimizer, section: "training", sides: []side{ours, pytorch},
		work: "mlp_" + name, sizes: []int{64, 784, 256, 10}, quick: []int{4, 8, 4, 3}, units: 1, unit: "steps/s", tolerance: 1e-4,
		speed: []target{{ratio: 1.5}}, subset: name == "adam",
	}
}

var engineRows = []*row{
	{
		name: "engine-torch", title: "A 16-float add on `engine/torch`", section: "engines", sides: []side{{name: ours.name, start: onEngine("torch_add")}, pytorch},
		work: "add", sizes: []int{16}, units: 1e-6, unit: "million/s", speed: []target{{ratio: 0.667}},
	},
	{
		name: "engine-onnx", title: "MiniLM, 1 × 128 tokens, on `engine/onnx`", section: "engines",
		sides: []side{{name: ours.name, start: withONNX(onEngine("onnx_encode"))}, onnxRuntime},
		work:  "encode", model: miniLMName, sizes: []int{1, 128}, quick: []int{1, 8}, units: 1, unit: "texts/s", tolerance: 1e-5, speed: []target{{ratio: 1}},
	},
}

var goroutineRows = []*row{
	{
		name: "goroutines-control", title: "A plain Go loop that shares nothing, on two goroutines", section: "goroutines", sides: []side{ours, oneGoroutine},
		work: "control_adds", sizes: []int{2, 40_000}, quick: []int{2, 8}, units: 0.08, unit: "million/s", speed: []target{{}}, leastThreads: 2,
	},
	goroutineRow("plain", "on plain scopes", "plain_adds"), goroutineRow("regions", "in regions", "region_adds"),
	{
		name: "goroutines-products", title: "256³ products, on two goroutines", section: "goroutines", sides: []side{ours, oneGoroutine},
		work: "shared_products", sizes: []int{2, 100}, quick: []int{2, 1}, units: 200, unit: "products/s", speed: []target{{ratio: 1}}, leastThreads: 2,
	},
	cancelRow("matmul", "a 4096³ matrix product", "cancel_product", 4096), cancelRow("steps", "a Steps loop of 256³ products", "cancel_steps", 256),
}

// oneGoroutine does the work of two.
var oneGoroutine = side{name: "one goroutine", start: startSelf, adjust: func(o *worker.Order) { o.Sizes = []int{1, 2 * o.Sizes[1]} }}

func goroutineRow(name, where, work string) *row {
	return &row{
		name: "goroutines-" + name, title: "Small adds " + where + ", on two goroutines", section: "goroutines", sides: []side{ours, oneGoroutine},
		work: work, sizes: []int{2, 40_000}, quick: []int{2, 8}, units: 0.08, unit: "million/s", speed: []target{{ratio: 1.8}}, leastThreads: 2,
	}
}

func cancelRow(name, what, work string, size int) *row {
	return &row{
		name: "cancel-" + name, title: "Cancelling " + what, section: "goroutines", sides: []side{ours},
		work: work, sizes: []int{size}, latency: 50 * time.Millisecond, rounds: 21,
	}
}

var growthRows = []*row{
	growthRow("size", "Tensor size: the chain on 64 MiB", "chain", []int{16 << 20}, []int{1000}),
	growthRow("live", "Live tensors: 20,000 of 1 KiB", "live", []int{20_000}, []int{10}),
	growthRow("carried", "Carried tensors: 2,000 in each of 4 iterations", "carried", []int{2000}, []int{10}),
	growthRow("tape", "Steps on a tape: 2,000 iterations of the concat loop inside `Backward`", "recorded_concat", []int{2000, 16}, []int{3, 8}),
	growthRow("loop", "Loop length: 10,000 iterations of the concat loop", "concat", []int{10_000, 1024}, []int{3, 8}),
	growthRow("goroutines", "Goroutines: 200, each with 400 small adds", "region_adds", []int{200, 400}, []int{2, 8}),
}

// growthRow sets work with its first size multiplied by ten beside the usual.
func growthRow(name, title, work string, sizes, quick []int) *row {
	larger := variant("ten times", func(o *worker.Order) { o.Sizes = append([]int{10 * o.Sizes[0]}, o.Sizes[1:]...) })
	return &row{name: "growth-" + name, title: title, section: "growth", sides: []side{larger, variant("usual", nil)}, work: work, sizes: sizes, quick: quick}
}
