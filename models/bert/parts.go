package bert

import (
	"fmt"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/models/internal/encoder"
)

// partTokens is how many tokens of a batch go through the layers at once, unless one
// text has more. That bounds memory and keeps activations in the cache, and is still
// enough to pay for reading the weights.
const partTokens = 512

// states is an Encoder, or an exported one.
type states interface {
	check(in tokens) error
	// hidden returns the last states of the texts that b describes, [tokens, width]. If firsts
	// is set, it returns only that of each text's first token.
	hidden(s ebb.Scope, in tokens, b *encoder.Batch, firsts bool) ebb.Tensor
}

// A summary turns the tokens of some texts into a row for each.
type summary func(s ebb.Scope, in tokens, b *encoder.Batch) ebb.Tensor

// summarize applies f to a network's inputs, a few texts at a time and without their
// padding. It returns [batch, width].
func summarize(s ebb.Scope, e states, inputs []ebb.Tensor, width int, f summary) ebb.Tensor {
	if len(inputs) < 1 || len(inputs) > len(pieceInputs) {
		return s.Fail("BERT", fmt.Errorf("%w: the inputs are ids, then perhaps a mask, then perhaps types, and there are %d", ebb.ErrShape, len(inputs)))
	}
	var given [len(pieceInputs)]ebb.Tensor
	copy(given[:], inputs)
	in := tokens{given[0], given[1], given[2], given[3]}
	if err := e.check(in); err != nil {
		return s.Fail("BERT", err, in.ids)
	}
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		if in.mask != none {
			in.mask = s.Contiguous(s.Cast(in.mask, ebb.Bool))
		}
		var all ebb.Tensor
		export, _ := e.(*exported)
		for start, batch := 0, in.ids.Dim(0); start < batch; {
			b := encoder.NewBatch()
			holes, err := in.fill(b, start, export)
			end := start + b.Sequences()
			run := func(s ebb.Scope) ebb.Tensor { return f(s, in.part(s, start, b, holes), b) }
			switch {
			case err != nil:
			case end-start == batch:
				all = s.Tidy(run)
			default:
				if start == 0 {
					all = s.Zeros(ebb.Float32, batch, width)
				}
				// Into would leave a failure behind as zeros.
				err = s.Do(func(s ebb.Scope) error { s.Into(s.Slice(all, 0, start, end), run); return nil })
			}
			if b.Recycle(); err != nil {
				return s.Fail("BERT", err)
			}
			start = end
		}
		return all
	})
}

// fill adds texts to b, from start until it has about partTokens, counting their padding if they
// are for an export. It reports whether any has a masked token before its end.
func (in tokens) fill(b *encoder.Batch, start int, export *exported) (holes bool, err error) {
	batch, time := in.ids.Dim(0), in.ids.Dim(1)
	if in.mask == none {
		count := max(partTokens/time, 1)
		if export != nil && !export.joins(time, time) {
			count = 1
		}
		b.Add(min(batch-start, count), time)
		return false, nil
	}
	err = ebb.With(in.mask, func(mask []bool) {
		for row, longest := start, 0; row < batch; row++ {
			length := time
			for length > 1 && !mask[row*time+length-1] {
				length--
			}
			size, joins := b.Tokens()+length, export == nil || export.joins(longest, length)
			if longest = max(longest, length); export != nil {
				size = (row + 1 - start) * longest
			}
			if row > start && (size > partTokens || !joins) {
				break
			}
			b.Add(1, length)
			holes = holes || slices.Contains(mask[row*time:][:length], false)
		}
	})
	return holes, err
}

// part returns the texts from start that b describes. If masked, it gives b their mask.
func (in tokens) part(s ebb.Scope, start int, b *encoder.Batch, masked bool) tokens {
	cut := func(t ebb.Tensor) ebb.Tensor {
		if t == none {
			return none
		}
		return s.Slice(s.Slice(t, 0, start, start+b.Sequences()), 1, 0, b.Longest())
	}
	if in = (tokens{cut(in.ids), cut(in.mask), cut(in.types), cut(in.pooled)}); masked && in.mask != none {
		b.Mask = b.Pack(s, s.Cast(in.mask, ebb.Bool))
	}
	return in
}
