package infer_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/nn"
)

var (
	must      = testkit.Must
	wantError = testkit.WantError
	newScope  = testkit.Scope
)

// row is an input or a result of the test models.
type row = [4]float32

var errNegative = errors.New("a row starts with a negative number")

// rows refills one input tensor, and reads results with no allocation. Its hooks
// let a test step in.
type rows struct {
	encoding func(infer.Context, []row)
	decoding func(infer.Context, []ebb.Tensor)
}

func (r rows) Encode(c infer.Context, batch []row) ([]ebb.Tensor, error) {
	if r.encoding != nil {
		r.encoding(c, batch)
	}
	if slices.ContainsFunc(batch, func(in row) bool { return in[0] < 0 }) {
		return nil, errNegative
	}
	x := c.Scratch(infer.PerPredictor, "input", ebb.Float32, len(batch), len(row{}))
	return c.Tensors(x), ebb.With(x, func(data []float32) {
		for i := range batch {
			copy(data[4*i:], batch[i][:])
		}
	})
}

func (r rows) Decode(c infer.Context, _ []row, outputs []ebb.Tensor, results []row) error {
	if r.decoding != nil {
		r.decoding(c, outputs)
	}
	return ebb.With(outputs[0], func(data []float32) {
		for i := range results {
			results[i] = row(data[4*i:])
		}
	})
}

// doubler is a user's block, with no code for reuse. It computes 2x + 1.
type doubler struct {
	weight  ebb.Tensor
	dropout *nn.Dropout
}

func (d *doubler) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return s.AddScalar(s.MatMul(d.dropout.Forward(s, x), d.weight), 1)
}

func buildDoubler(s ebb.Scope) (nn.Block, error) {
	return &doubler{s.Scale(s.Eye(ebb.Float32, 4), 2), nn.NewDropout(ebb.NewGenerator(1), 0.5)}, nil
}

func input(i int) row  { return row{float32(i), 1, 2, 3} }
func result(i int) row { return row{float32(2*i + 1), 3, 5, 7} }

func batchOf(n int, each func(int) row) []row {
	batch := make([]row, n)
	for i := range batch {
		batch[i] = each(i)
	}
	return batch
}

func newPredictor(t *testing.T, s ebb.Scope, translator infer.Translator[row, row], opts ...infer.Option) (*infer.Model, *infer.Predictor[row, row]) {
	t.Helper()
	m, err := infer.NewModel(s, buildDoubler, opts...)
	must(t, err)
	p, err := infer.NewPredictor(m, translator, opts...)
	must(t, err)
	return m, p
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func same[T comparable](t testing.TB, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func values(t testing.TB, x ebb.Tensor) []float32 {
	t.Helper()
	data, err := ebb.ToSlice[float32](x)
	must(t, err)
	return data
}
