package resnet

import (
	"fmt"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/models/internal/modelconfig"
	"github.com/ebbml/ebb/models/internal/pretrained"
	"github.com/ebbml/ebb/models/weights"
	"github.com/ebbml/ebb/nn"
)

// normEpsilon is that of PyTorch's BatchNorm2d, which config.json cannot change.
const normEpsilon = 1e-5

// A residual is one layer of a stage.
type residual struct {
	Layer      nn.Sequential
	Shortcut   nn.Block // nil if the input already has the result's shape
	activation nn.Func
}

func (r *residual) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	y := r.Layer.Forward(s, x)
	if r.Shortcut != nil {
		x = r.Shortcut.Forward(s, x)
	}
	return r.activation(s, s.Add(y, x))
}

// A builder makes the layers that a config describes from a checkpoint.
type builder struct {
	*config
	file weights.Source
}

func (b builder) stem() nn.Sequential {
	return nn.Sequential{
		b.conv("embedder.embedder", b.Channels, b.StemWidth, 7, 2),
		modelconfig.Activation(b.Activation),
		nn.MaxPool2D{Size: [2]int{3, 3}, Stride: [2]int{2, 2}, Padding: [2]int{1, 1}},
	}
}

func (b builder) stage(index int) nn.Sequential {
	in, out, stride := b.StemWidth, b.Widths[index], 1
	if index > 0 {
		in = b.Widths[index-1]
	}
	if index > 0 || b.DownsampleFirst {
		stride = 2
	}
	var layers nn.Sequential
	for i := 0; i < b.Depths[index] && !b.file.Failed(); i++ {
		layers = append(layers, b.residual(fmt.Sprintf("encoder.stages.%d.layers.%d", index, i), in, out, stride))
		in, stride = out, 1
	}
	return layers
}

func (b builder) residual(name string, in, out, stride int) *residual {
	r := &residual{activation: modelconfig.Activation(b.Activation)}
	if in != out || stride != 1 {
		r.Shortcut = b.conv(name+".shortcut", in, out, 1, stride)
	}
	// Between convolutions, transformers ignores hidden_act.
	relu := nn.Func(ebb.Scope.Relu)
	if b.LayerType == "basic" {
		r.Layer = nn.Sequential{b.conv(name+".layer.0", in, out, 3, stride), relu, b.conv(name+".layer.1", out, out, 3, 1)}
		return r
	}
	narrow, first, second := b.inner(out), 1, stride
	if b.DownsampleBottleneck {
		first, second = stride, 1
	}
	r.Layer = nn.Sequential{
		b.conv(name+".layer.0", in, narrow, 1, first), relu,
		b.conv(name+".layer.1", narrow, narrow, 3, second), relu,
		b.conv(name+".layer.2", narrow, out, 1, 1),
	}
	return r
}

// conv returns a convolution with the batch norm that follows it folded in.
func (b builder) conv(name string, in, out, size, stride int) *nn.Conv2D {
	norm := func(s ebb.Scope, part string) ebb.Tensor { return b.file.Read(s, name+".normalization."+part, out) }
	scale := func(s ebb.Scope) ebb.Tensor {
		return s.Div(norm(s, "weight"), s.Sqrt(s.AddScalar(norm(s, "running_var"), normEpsilon)))
	}
	c := &nn.Conv2D{Options: ebb.ConvOptions{Stride: [2]int{stride, stride}, Padding: [2]int{size / 2, size / 2}}}
	c.Weight, c.Quantized = b.file.Matrix(func(s ebb.Scope) ebb.Tensor {
		// In place, each page takes the place of the file's in this process's
		// memory. A copy would leave both resident. The file does not change.
		w := b.file.Read(s, name+".convolution.weight", out, in, size, size)
		s.Into(w, func(s ebb.Scope) ebb.Tensor { return s.Mul(w, s.Reshape(scale(s), out, 1, 1, 1)) })
		return w
	})
	c.Bias = b.file.Derive(func(s ebb.Scope) ebb.Tensor {
		return s.Sub(norm(s, "bias"), s.Mul(norm(s, "running_mean"), scale(s)))
	})
	b.file.Taken()[name] = &folded{c,
		b.file.Derive(func(s ebb.Scope) ebb.Tensor { return s.Mul(norm(s, "running_mean"), scale(s)) }),
		b.file.Derive(func(s ebb.Scope) ebb.Tensor { return s.Mul(norm(s, "running_var"), s.Square(scale(s))) }),
	}
	return c
}

// A folded convolution has the statistics of its own results before the bias, so that it can be saved.
type folded struct {
	convolution *nn.Conv2D
	mean        ebb.Tensor `nn:"normalization.running_mean,buffer"`
	variance    ebb.Tensor `nn:"normalization.running_var,buffer"`
}

// unfold turns each convolution's bias into a batch norm that only adds it. The norm has the true
// statistics, so PyTorch can train the saved model further.
func unfold(network any, all pretrained.Weights) {
	for name, f := range nn.Find[folded](network) {
		shape := f.mean.Shape()
		delete(all, name+".convolution.bias")
		all[name+".normalization.weight"] = pretrained.Weight{Shape: shape, Compute: func(s ebb.Scope) ebb.Tensor { return s.Sqrt(s.AddScalar(f.variance, normEpsilon)) }}
		all[name+".normalization.bias"] = pretrained.Weight{Shape: shape, Compute: func(s ebb.Scope) ebb.Tensor { return s.Add(f.convolution.Bias, f.mean) }}
	}
}
