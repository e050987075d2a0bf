package nn_test

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/resample"
)

// A subject is the twin of a case in reference/nn_cases.py.
type subject struct {
	fixture string // if it is not the subject's name
	block   any
	run     func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor
}

func layer(b nn.Block) subject {
	return subject{block: b, run: func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return b.Forward(s, in[0]) }}
}

func loss(f func(s ebb.Scope, a, b ebb.Tensor) ebb.Tensor) subject {
	return subject{run: func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return f(s, in[0], in[1]) }}
}

func (c subject) against(fixture string) subject {
	c.fixture = fixture
	return c
}

func subjects(s ebb.Scope) map[string]subject {
	g := ebb.NewGenerator(1)
	net := func() nn.Block {
		return nn.Sequential{nn.NewLinear(s, g, 4, 5), nn.NewBatchNorm(s, 5), nn.Func(ebb.Scope.Tanh), nn.NewLinear(s, g, 5, 2)}
	}
	decoder := func() nn.Block {
		d := nn.NewTransformerLayer(s, g, 6, 2, 8)
		d.Activation, d.NormFirst, d.SelfAttn.Causal = ebb.Scope.Gelu, true, true
		return d
	}
	labelsAs := func(dt ebb.DType) subject {
		return loss(func(s ebb.Scope, x, y ebb.Tensor) ebb.Tensor {
			return s.Tidy(func(s ebb.Scope) ebb.Tensor { return nn.CrossEntropy(s, x, s.Cast(y, dt)) })
		})
	}
	strided := nn.NewConv1D(s, g, 2, 3, 3)
	strided.Stride, strided.Padding, strided.Dilation = 2, 2, 2
	table, cross := nn.NewEmbedding(s, g, 6, 3), nn.NewMultiHeadAttention(s, g, 6, 3)
	return map[string]subject{
		"linear":            layer(nn.NewLinear(s, g, 5, 3)),
		"linear_no_bias":    layer(&nn.Linear{Weight: nn.XavierNormal(s, g, 3, 5).RequireGrad()}),
		"embedding":         layer(nn.NewEmbedding(s, g, 6, 3)),
		"layer_norm":        layer(nn.NewLayerNorm(s, 5)),
		"rms_norm":          layer(nn.NewRMSNorm(s, 5)),
		"batch_norm_rows":   layer(nn.NewBatchNorm(s, 3)),
		"batch_norm_images": layer(nn.NewBatchNorm(s, 3)),
		"conv2d":            layer(nn.NewConv2D(s, g, 2, 3, 3, ebb.ConvOptions{Padding: [2]int{1, 1}})),
		"conv2d_grouped": layer(nn.NewConv2D(s, g, 4, 6, 2,
			ebb.ConvOptions{Stride: [2]int{2, 1}, Padding: [2]int{0, 1}, Dilation: [2]int{1, 2}, Groups: 2})),
		"conv1d":          layer(nn.NewConv1D(s, g, 2, 3, 3)),
		"conv1d_strided":  layer(strided),
		"max_pool":        layer(nn.MaxPool2D{Size: [2]int{2, 2}}),
		"avg_pool":        layer(nn.AvgPool2D{Size: [2]int{3, 3}, Stride: [2]int{2, 2}, Padding: [2]int{1, 1}}),
		"global_avg_pool": layer(nn.GlobalAvgPool2D{}),
		"flatten":         layer(nn.Flatten{}),
		"sequential":      layer(net()),
		"tied":            layer(nn.Sequential{table, &nn.Linear{Weight: table.Weight, Bias: s.Zeros(ebb.Float32, 6).RequireGrad()}}),
		"self_attention":  layer(nn.NewMultiHeadAttention(s, g, 6, 2)),
		"cross_attention": {block: cross, run: func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return cross.Attend(s, in[0], in[1], in[2]) }},
		"encoder":         layer(nn.NewTransformerLayer(s, g, 6, 2, 8)),
		"decoder":         layer(decoder()),

		"conv3d":           layer(nn.NewConv3D(s, g, 2, 3, 2, ebb.ConvNDOptions{Same: true})),
		"conv_transpose1d": layer(nn.NewConvTranspose1D(s, g, 4, 6, 4, ebb.ConvTransposeOptions{Stride: []int{2}, Padding: []int{1}, Groups: 2})),
		"conv_transpose2d": layer(nn.NewConvTranspose2D(s, g, 2, 3, 3, ebb.ConvTransposeOptions{Stride: []int{2}, OutputPadding: []int{1}})),
		"conv_transpose3d": layer(nn.NewConvTranspose3D(s, g, 2, 3, 2, ebb.ConvTransposeOptions{Stride: []int{2}})),
		"group_norm":       layer(nn.NewGroupNorm(s, 2, 4)),
		"instance_norm":    layer(nn.Sequential{nn.NewInstanceNorm(s, 3, true), nn.Func(ebb.Scope.Tanh), nn.NewInstanceNorm(s, 3, false)}),
		"resizing": layer(nn.Sequential{
			nn.Upsample{Scale: []float64{3}, Mode: resample.Linear}, nn.MaxPool{Size: []int{2}, CeilMode: true},
			nn.AvgPool{Size: []int{2}, Stride: []int{1}}, nn.AdaptiveAvgPool{3},
		}),

		"checkpointed_sequential": layer(nn.Checkpointed{Block: net()}).against("sequential"),
		"checkpointed_decoder":    layer(nn.Checkpointed{Block: decoder()}).against("decoder"),

		"cross_entropy":            loss(nn.CrossEntropy),
		"cross_entropy_large":      loss(nn.CrossEntropy),
		"cross_entropy_padded":     loss(nn.CrossEntropy),
		"cross_entropy_all_padded": loss(nn.CrossEntropy),
		"cross_entropy_masked":     loss(nn.CrossEntropy),
		"int32_labels":             labelsAs(ebb.Int32).against("cross_entropy_padded"),
		"uint8_labels":             labelsAs(ebb.Uint8).against("cross_entropy"),
		"smoothed":                 loss(func(s ebb.Scope, x, y ebb.Tensor) ebb.Tensor { return nn.SmoothedCrossEntropy(s, x, y, 0.1) }),
		"nll":                      loss(nn.NLL),
		"mse":                      loss(nn.MSE),
		"l1":                       loss(nn.L1),
		"huber":                    loss(func(s ebb.Scope, x, y ebb.Tensor) ebb.Tensor { return nn.Huber(s, x, y, 0.5) }),
		"binary":                   loss(nn.BinaryCrossEntropy),
	}
}

func TestLayersAndLossesMatchPyTorch(t *testing.T) {
	for mode, opt := range map[string]ebb.Option{"deferred": nil, "eager": ebb.Eager()} {
		s := ebbtest.Scope(t, opt)
		all := loadFixture(t, s)
		cases := allSubjects(s)
		for name, c := range cases {
			if c.fixture == "" {
				c.fixture = name
			}
			t.Run(mode+"/"+name, func(t *testing.T) {
				s := s.Child()
				c.check(t, s, all.under(c.fixture))
				must(t, s.Close())
			})
		}
		for key := range all {
			if name, _, _ := strings.Cut(key, "/"); name != "start" && cases[name].run == nil {
				t.Fatalf("nothing checks the case %q", name)
			}
		}
	}
}

func (c subject) check(t *testing.T, s ebb.Scope, want fixture) {
	must(t, nn.SetState(s, c.block, want.under("state")))
	inputs := make([]ebb.Tensor, len(want.under("input")))
	for i := range inputs {
		if inputs[i] = s.Clone(want["input/"+strconv.Itoa(i)]); inputs[i].DType().IsFloat() {
			inputs[i].RequireGrad()
		}
	}
	var y ebb.Tensor
	s.Backward(func(s ebb.Scope) ebb.Tensor {
		y = s.Keep(c.run(s, inputs))
		return s.Sum(s.Mul(y, want["result/weights"]))
	})
	wantClose(t, s, "training", y, want["result/training"])

	parameters := nn.Parameters(c.block)
	if got, want := len(parameters), len(want.under("gradient")); got != want {
		t.Fatalf("got %d parameters, want %d", got, want)
	}
	for _, p := range parameters {
		wantClose(t, s, "gradient of "+p.Name, p.Tensor.Grad(), want["gradient/"+p.Name])
	}
	for i, x := range inputs {
		if x.RequiresGrad() {
			wantClose(t, s, "gradient of an input", x.Grad(), want["input_gradient/"+strconv.Itoa(i)])
		}
	}

	nn.Eval(c.block)
	before := s.Stats().LiveTensors
	y = c.run(s, inputs)
	if left := s.Stats().LiveTensors - before; left != 1 {
		t.Errorf("%d tensors were left, want only the result", left)
	}
	wantClose(t, s, "evaluation", y, want["result/evaluation"])
	for name, buffer := range want.under("buffer") {
		wantClose(t, s, name, nn.State(c.block)[name], buffer)
	}
	nn.Train(c.block)
	c.checkSecondDerivatives(t, s, inputs, want)
}

// checkSecondDerivatives compares the gradients of a penalty on the gradients of the inputs.
func (c subject) checkSecondDerivatives(t *testing.T, s ebb.Scope, inputs []ebb.Tensor, want fixture) {
	var floats []ebb.Tensor
	leaves := map[string]ebb.Tensor{}
	for i, x := range inputs {
		if x.RequiresGrad() {
			floats, leaves[strconv.Itoa(i)] = append(floats, x), x
		}
	}
	if len(floats) == 0 {
		return
	}
	for _, p := range nn.Parameters(c.block) {
		leaves[p.Name] = p.Tensor
	}
	s.ZeroGrad(slices.Collect(maps.Values(leaves))...)
	s.Backward(func(s ebb.Scope) ebb.Tensor {
		penalty := s.Zeros(ebb.Float32)
		for _, g := range s.Gradients(floats, func(s ebb.Scope, xs []ebb.Tensor) ebb.Tensor {
			own := slices.Clone(inputs)
			for i, x := range floats {
				own[slices.Index(inputs, x)] = xs[i]
			}
			return s.Sum(s.Mul(s.Square(c.run(s, own)), want["result/weights"]))
		}) {
			penalty = s.Add(penalty, s.Sum(s.Square(g)))
		}
		return penalty
	})
	// The terms of these sums are often far larger than their results.
	scale := 1.0
	for _, second := range want.under("second") {
		for _, v := range values(t, s, second) {
			if math.Abs(v) > scale {
				scale = math.Abs(v)
			}
		}
	}
	for name, leaf := range leaves {
		got, second := values(t, s, leaf.Grad()), values(t, s, want["second/"+name])
		if !slices.EqualFunc(got, second, func(a, b float64) bool { return math.Abs(a-b) <= 1e-4*scale || math.IsNaN(b) }) {
			t.Errorf("second derivative by %s: got %v, want %v", name, got, second)
		}
	}
}

func TestWeightsStartAsInPyTorch(t *testing.T) {
	s, g := ebbtest.Scope(t), ebb.NewGenerator(1)
	both := func(f func(ebb.Scope, *ebb.Generator, ...int) ebb.Tensor) any {
		return []ebb.Tensor{f(s, g, 300, 100), f(s, g, 40, 90, 3, 2)}
	}
	blocks := map[string]any{
		"linear":          nn.NewLinear(s, g, 30, 4000),
		"embedding":       nn.NewEmbedding(s, g, 500, 40),
		"conv2d":          nn.NewConv2D(s, g, 8, 4000, 3, ebb.ConvOptions{Groups: 2}),
		"conv1d":          nn.NewConv1D(s, g, 5, 4000, 3),
		"attention":       nn.NewMultiHeadAttention(s, g, 96, 4),
		"conv3d":          nn.NewConv3D(s, g, 3, 4000, 2, ebb.ConvNDOptions{}),
		"conv_transpose":  nn.NewConvTranspose2D(s, g, 6, 4000, 2, ebb.ConvTransposeOptions{Groups: 2}),
		"group_norm":      nn.NewGroupNorm(s, 2, 4),
		"lstm":            nn.NewLSTM(s, g, 3, 1000, nn.RecurrentOptions{Projection: 5}),
		"layer_norm":      nn.NewLayerNorm(s, 4),
		"batch_norm":      nn.NewBatchNorm(s, 4),
		"kaiming_normal":  both(nn.KaimingNormal),
		"kaiming_uniform": both(nn.KaimingUniform),
		"xavier_normal":   both(nn.XavierNormal),
		"xavier_uniform":  both(nn.XavierUniform),
	}
	for key, summary := range loadFixture(t, s).under("start") {
		block, name, _ := strings.Cut(key, "/")
		w, want := nn.State(blocks[block])[name], values(t, s, summary)
		got := values(t, s, s.Stack(0, s.Mean(w), s.Std(w, 1), s.Max(s.Abs(w))))
		// The greatest size tells a uniform distribution, at 1.7 deviations, from a normal one.
		if math.Abs(got[0]-want[0]) > 0.08*want[1] || math.Abs(got[1]-want[1]) > 0.04*want[1] || math.Abs(got[2]-want[2]) > 0.3*want[2] {
			t.Errorf("%s: the mean, deviation and greatest size are %.4f, want %.4f", key, got, want)
		}
	}
}
