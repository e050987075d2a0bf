package bert

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/internal/modelconfig"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/models/weights"
	"github.com/ebbml/ebb/nn"
)

// maxDense is far above the one or two that models have.
const maxDense = 16

// A dense is sentence-transformers' Dense module, a layer that follows pooling.
type dense struct {
	In       int  `json:"in_features"`
	Out      int  `json:"out_features"`
	Bias     bool `json:"bias"`
	Residual bool `json:"use_residual"`

	folder           string
	normalizes       bool // its input, for a Normalize module before it
	activation       nn.Func
	linear, shortcut *nn.Linear
}

var denseActivations = map[string]nn.Func{
	".Identity": ebb.Scope.Share, ".Tanh": ebb.Scope.Tanh, ".ReLU": ebb.Scope.Relu,
	".GELU": ebb.Scope.Gelu, ".SiLU": ebb.Scope.Silu, ".Sigmoid": ebb.Scope.Sigmoid,
}

func (p *pipeline) readDense(s *jsonfile.Settings, m module, c *config) error {
	d, class := &dense{Bias: true, folder: path.Clean(m.path), normalizes: p.normalize}, "torch.nn.Tanh"
	s.Decode(d)
	s.Take("activation_function", &class)
	s.Only("module_input_name", fmt.Sprintf("%q", textVector))
	s.Only("module_output_name", fmt.Sprintf("%q", textVector))
	width, _ := p.widths(c)
	switch d.activation = denseActivations[path.Ext(class)]; {
	case d.activation == nil || !strings.HasPrefix(class, "torch.nn."):
		s.Unsupportedf("activation_function is %.80q, not Identity, Tanh, ReLU, GELU, SiLU or Sigmoid", class)
	case d.In != width:
		s.Failf("in_features is %d, and the module before gives %d values", d.In, width)
	}
	p.dense, p.normalize = append(p.dense, d), false
	return cmp.Or(s.Finish(), modelconfig.CheckSize("out_features of a Dense module", modelconfig.MaxWidth, d.Out))
}

// widths returns the length of a vector after the last module, and the greatest after any.
func (p *pipeline) widths(c *config) (last, greatest int) {
	last = len(p.modes) * c.Width
	greatest = last
	for _, d := range p.dense {
		last, greatest = d.Out, max(greatest, d.Out)
	}
	return last, greatest
}

func (d *dense) load(ctx context.Context, s ebb.Scope, repo *hub.Repo, o task.Options) error {
	_, err := weights.Load(ctx, s, repo, weights.Options{Name: "dense", Type: o.Weights, Folder: d.folder}, func(w weights.Source) {
		if d.linear = w.WithBias(d.Bias).Linear("linear", d.In, d.Out); d.Residual && d.In != d.Out {
			d.shortcut = w.WithBias(false).Linear("residual", d.In, d.Out)
		}
		w.RefuseUnused("")
	})
	if err != nil {
		return fmt.Errorf("the Dense module in %.80q: %w", d.folder, err)
	}
	return nil
}

func (d *dense) forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		if d.normalizes {
			x = s.Div(x, lengths(s, x))
		}
		y := d.activation(s, d.linear.Forward(s, x))
		switch {
		case d.shortcut != nil:
			return s.Add(y, d.shortcut.Forward(s, x))
		case d.Residual:
			return s.Add(y, x)
		}
		return y
	})
}
