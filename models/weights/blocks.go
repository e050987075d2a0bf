package weights

import (
	"errors"
	"fmt"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/nn"
)

// WithBias returns a source whose blocks have a bias, as they do at first, or have none.
func (w Source) WithBias(bias bool) Source {
	w.noBias = !bias
	return w
}

func (w Source) bias(name string, length int) ebb.Tensor {
	if w.noBias {
		return ebb.Tensor{}
	}
	return w.tensor(name+".bias", length)
}

// Linear returns a layer, dense or quantized as [Options] ask.
func (w Source) Linear(name string, in, out int) *nn.Linear {
	l := new(nn.Linear)
	if w.trains {
		l.Weight = w.tensor(name+".weight", out, in)
	} else {
		l.Weight, l.Quantized = w.storedMatrix(name+".weight", out, in)
		w.pack(l)
	}
	l.Bias = w.bias(name, out)
	return w.Adaptable(name, l)
}

// Adaptable names a layer that was put together from other weights, so that an adapter can find it.
func (w Source) Adaptable(name string, l *nn.Linear) *nn.Linear {
	w.checkpoint.linears[w.prefix+name] = l
	return record(w, name, l)
}

// TransposedLinear is [Source.Linear] for a weight that is stored as [in, out].
func (w Source) TransposedLinear(name string, in, out int) *nn.Linear {
	l := &nn.Linear{Transposed: true}
	l.Weight, l.Quantized = w.matrix(w.checkpoint.held, func(s ebb.Scope) ebb.Tensor { return w.Read(s, name+".weight", in, out) },
		func(s ebb.Scope, weight ebb.Tensor, to nn.Precision) *nn.Quantized {
			return w.quantize(s, s.Transpose(weight), to)
		})
	l.Bias = w.bias(name, out)
	return w.Adaptable(name, l)
}

// Embedding returns a table, dense or quantized as [Options] ask.
func (w Source) Embedding(name string, count, width int) *nn.Embedding {
	e := new(nn.Embedding)
	w.isTable = true
	e.Weight, e.Quantized = w.storedMatrix(name+".weight", count, width)
	return record(w, name, e)
}

// TokenTables returns a language model's embedding and its head. If they are tied, they share
// one table, which the checkpoint may have under either name. As in transformers, they are not
// tied after all if it has both and they differ.
func (w Source) TokenTables(embedding, head string, vocabulary, width int, tied bool) (_ *nn.Embedding, _ *nn.Linear, stillTied bool) {
	c, adaptable := w.checkpoint, w.prefix+head
	if tied && w.entry(embedding+".weight").adapted && !w.Has(head+".weight") && c.err == nil {
		c.err = fmt.Errorf("the adapter replaces %s, and not the head that is tied to it: %w", embedding, errors.ErrUnsupported)
	}
	if tied && w.Has(head+".weight") && !w.Has(embedding+".weight") {
		embedding = head
	} else if tied && w.Has(head+".weight") {
		tied = w.equal(head+".weight", embedding+".weight", vocabulary, width)
	}
	in := w.Embedding(embedding, vocabulary, width)
	out := in
	if !tied {
		out = w.Embedding(head, vocabulary, width)
	}
	c.linears[adaptable] = &nn.Linear{Weight: out.Weight, Quantized: out.Quantized}
	return in, c.linears[adaptable], tied
}

// LayerNorm returns a norm, which is always Float32.
func (w Source) LayerNorm(name string, width int, epsilon float64) *nn.LayerNorm {
	return record(w, name, &nn.LayerNorm{Weight: w.tensor(name+".weight", width), Bias: w.bias(name, width), Epsilon: epsilon})
}

// RMSNorm returns a norm, which is always Float32.
func (w Source) RMSNorm(name string, width int, epsilon float64) *nn.RMSNorm {
	return record(w, name, &nn.RMSNorm{Weight: w.tensor(name+".weight", width), Epsilon: epsilon})
}

// Matrix is [Source.Derive] for the weight of an [nn.Linear] or an [nn.Conv2D]. It returns the
// values of that block's fields Weight and Quantized, of which only one is set.
func (w Source) Matrix(compute func(ebb.Scope) ebb.Tensor) (ebb.Tensor, *nn.Quantized) {
	return w.matrix(w.checkpoint.held, compute, w.quantize)
}

type quantizer func(s ebb.Scope, weight ebb.Tensor, to nn.Precision) *nn.Quantized

func (w Source) quantize(s ebb.Scope, weight ebb.Tensor, to nn.Precision) *nn.Quantized {
	switch {
	case w.isTable:
		return nn.QuantizeTable(s, weight, to)
	case w.checkpoint.packed && to == ebb.Int8:
		return nn.QuantizePacked(s, weight)
	}
	return nn.Quantize(s, weight, to)
}

// storedMatrix is matrix for a weight that the model uses as the file lays it out.
func (w Source) storedMatrix(name string, rows, columns int) (ebb.Tensor, *nn.Quantized) {
	c, e := w.checkpoint, w.entry(name)
	format, held := e.gguf.Format, c.held
	if held == format || c.keepHalf && (format != 0 || e.dtype == ebb.Float16 || e.dtype == ebb.BFloat16) {
		return ebb.Tensor{}, &nn.Quantized{Format: format, Values: w.Derive(func(ebb.Scope) ebb.Tensor { return w.stored(name, rows, columns) })}
	} else if c.keepHalf && e.gguf.Packed() {
		held = ebb.Float16 // no product runs on these blocks
	}
	if read := w.rowReader(name, rows, columns); read != nil && held != ebb.Float32 && rows > c.partRows(columns) {
		return ebb.Tensor{}, w.roundInParts(rounding{read, rows, columns, held})
	}
	return w.matrix(held, func(s ebb.Scope) ebb.Tensor { return w.Read(s, name, rows, columns) }, w.quantize)
}

func (w Source) matrix(held nn.Precision, compute func(ebb.Scope) ebb.Tensor, quantize quantizer) (_ ebb.Tensor, q *nn.Quantized) {
	if held == ebb.Float32 {
		return w.Derive(compute), nil
	}
	w.checkpoint.keep(func(s ebb.Scope) []ebb.Tensor {
		q = quantize(s, s.Tidy(compute), held)
		return []ebb.Tensor{q.Values, q.Scale, q.Offset, q.Packed.Panels}
	})
	return ebb.Tensor{}, q
}
