package bert

import (
	"fmt"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/device"
	"github.com/ebbml/ebb/models/internal/encoder"
)

// partTokens is how many tokens of a batch go through the layers at once, unless one
// text has more. That bounds memory and keeps activations in the cache, and is still
// enough to pay for reading the weights.
const partTokens = 512

// gpuPartTokens takes its place on a GPU, which needs far larger products to be busy.
const gpuPartTokens = 32 * partTokens

func partSize(onGPU bool) int {
	if onGPU {
		return gpuPartTokens
	}
	return partTokens
}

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
		split := splitter{onGPU: device.IsGPU(s)}
		split.export, _ = e.(*exported)
		if in.mask != none {
			if err := split.readMask(s, in.mask); err != nil {
				return s.Fail("BERT", err)
			}
			in.mask = s.Contiguous(s.Cast(in.mask, ebb.Bool))
		}
		var all ebb.Tensor
		for start, batch := 0, in.ids.Dim(0); start < batch; {
			b := encoder.NewBatch()
			holes, err := split.fill(b, in, start)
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

// A splitter divides a batch into parts.
type splitter struct {
	export *exported // or nil
	onGPU  bool
	mask   []bool // a copy of one that is on a GPU
}

func (p *splitter) readMask(s ebb.Scope, mask ebb.Tensor) (err error) {
	if !p.onGPU {
		return nil
	}
	// The host remembers a translator's mask, but would have to wait for one that is cast on the device.
	return device.OnHost(s, func(host ebb.Scope) error {
		p.mask, err = ebb.ToSlice[bool](host.Cast(host.Transfer(mask), ebb.Bool))
		return err
	})
}

// fill adds texts to b, from start until it is about as large as a part, counting their padding if they
// are for an export. It reports whether any has a masked token before its end.
func (p *splitter) fill(b *encoder.Batch, in tokens, start int) (holes bool, err error) {
	batch, time := in.ids.Dim(0), in.ids.Dim(1)
	switch {
	case in.mask == none:
		count := max(partSize(p.onGPU)/time, 1)
		if p.export != nil && !p.export.joins(time, time) {
			count = 1
		}
		b.Add(min(batch-start, count), time)
	case p.onGPU:
		holes = p.fillMasked(b, p.mask[start*time:], time)
	default:
		err = ebb.With(in.mask, func(mask []bool) { holes = p.fillMasked(b, mask[start*time:], time) })
	}
	return holes, err
}

// Each length costs a GPU several dispatches in every layer, so there a text is padded to the length of the
// one before, if that adds no more than 1/paddingShare to it.
const paddingShare = 4

func (p *splitter) fillMasked(b *encoder.Batch, mask []bool, time int) (holes bool) {
	for longest, previous := 0, 0; len(mask) > 0; mask = mask[time:] {
		length := time
		for length > 1 && !mask[length-1] {
			length--
		}
		joins := p.export == nil || p.export.joins(longest, length)
		if p.onGPU && length < previous && previous <= length+length/paddingShare {
			length = previous
		}
		size := b.Tokens() + length
		if longest = max(longest, length); p.export != nil {
			size = (b.Sequences() + 1) * longest
		}
		if b.Sequences() > 0 && (size > partSize(p.onGPU) || !joins) {
			break
		}
		b.Add(1, length)
		holes, previous = holes || slices.Contains(mask[:length], false), length
	}
	return holes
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
