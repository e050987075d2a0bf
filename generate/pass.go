package generate

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/ebbml/ebb"
)

// A pass is one call of the model's Hidden, on the tokens of some segments laid end to end.
type pass struct {
	segments []*segment
	// copied is set if the model called Past.
	copied bool
}

// compute runs the model on the segments, and then lets each search that has its logits take a
// step. After an error no sequence has moved on.
func (b *batch) compute(segments []*segment) error {
	step := b.scope.Child()
	defer step.Close()
	var logits logitRows
	// In one region, a step is one submission to a GPU.
	err := step.Do(func(s ebb.Scope) (err error) {
		logits, err = b.logits(step, s, segments)
		return err
	})
	if err != nil {
		return err
	}
	for _, g := range segments {
		if !g.rivals {
			g.commit(len(g.ids))
		}
	}
	for i, g := range segments {
		if q := g.q; g.decides && (i == 0 || segments[i-1].q != q) {
			q.advance(func() error { return q.search(&b.picker, logits) })
		}
		logits.first += count(g.decides)
	}
	return nil
}

// logits runs the model, and returns the logits of the segments that decide.
func (b *batch) logits(step, s ebb.Scope, segments []*segment) (logitRows, error) {
	hidden := b.hidden(s, segments)
	if err := cmp.Or(s.Err(), hidden.Err()); err != nil {
		return logitRows{}, err
	}
	rows, err := decidingRows(s, segments, hidden)
	if err != nil || len(rows) == 0 {
		return logitRows{}, err
	}
	logits := s.Tidy(func(s ebb.Scope) ebb.Tensor {
		last := s.Take(hidden, 0, ebb.FromSlice(s, rows, 1, -1))
		return s.Contiguous(s.Reshape(b.model.Head(s, last), len(rows), b.pool.spec.Vocabulary))
	})
	if err := cmp.Or(s.Err(), logits.Err()); err != nil {
		return logitRows{}, err
	}
	return fetch(step, s, segments, logits)
}

// hidden returns the hidden states [tokens, width] of all the segments.
func (b *batch) hidden(s ebb.Scope, segments []*segment) ebb.Tensor {
	// Reading the scope's error runs a pass in order, which keeps its peak low.
	next := func(s ebb.Scope) (ebb.Tensor, error) {
		p := &pass{segments: segments}
		if !b.packs {
			p.segments = segments[:1]
		}
		part := s.Tidy(func(s ebb.Scope) ebb.Tensor { return p.run(s, b.model) })
		err := cmp.Or(s.Err(), part.Err())
		if err == nil {
			b.packs, segments = !p.copied, segments[len(p.segments):]
		}
		return part, err
	}
	if b.packs || len(segments) == 1 {
		all, _ := next(s) // the tensor carries the error
		return all
	}
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		var parts []ebb.Tensor
		for len(segments) > 0 {
			part, err := next(s)
			if err != nil {
				return part
			}
			parts = append(parts, part)
		}
		return s.Concat(0, parts...)
	})
}

// decidingRows returns the rows of hidden whose logits are needed.
func decidingRows(s ebb.Scope, segments []*segment, hidden ebb.Tensor) (rows []int, err error) {
	end := 0
	for _, g := range segments {
		start := end
		end += len(g.ids)
		row := end - 1
		if t := g.q.trial; t != nil {
			if err := s.Do(func(s ebb.Scope) error { return t.observe(s, g, s.Slice(hidden, 0, start, end)) }); err != nil {
				return nil, err
			}
			if g.rivals {
				row = start + t.winner
			}
		}
		if g.decides {
			rows = append(rows, row)
		}
	}
	return rows, nil
}

func (p *pass) run(s ebb.Scope, m Model) ebb.Tensor {
	var ids, positions []int
	for _, g := range p.segments {
		ids = append(ids, g.ids...)
		for i := range g.ids {
			positions = append(positions, g.read+i*count(!g.rivals))
		}
	}
	in := Input{IDs: ebb.FromSlice(s, ids, 1, -1), Positions: ebb.FromSlice(s, positions, 1, -1), Past: p.past, pass: p}
	if g := p.segments[0]; g.rivals && len(p.segments) == 1 {
		in.Mask = g.rivalMask(s)
	}
	return s.Reshape(m.Hidden(s, in), len(ids), -1)
}

// rivalMask returns the mask [1, tokens, keys] under which each token sees the text and itself.
func (g *segment) rivalMask(s ebb.Scope) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		return s.Unsqueeze(s.Pad(s.Eye(ebb.Bool, len(g.ids)), 1, g.read, 0, 1), 0)
	})
}

// attend is Input.Attend on the pages of the segments.
func (p *pass) attend(s ebb.Scope, a Attention, q, k, v ebb.Tensor) ebb.Tensor {
	opts := ebb.PagedAttentionOptions{Window: a.Window, Scale: a.Scale}
	k, v = s.Squeeze(k, 0), s.Squeeze(v, 0)
	var pages []ebb.Tensor
	start := 0
	for i, g := range p.segments {
		n := len(g.ids)
		g.store(s, keysPlane(a.Layer), k, start, n)
		g.store(s, valuesPlane(a.Layer), v, start, n)
		start += n
		// Pages that the window has passed are left out, so that a step's time stays flat.
		passed := 0
		if a.Window > 0 {
			passed = max(g.read+1-a.Window, 0) / pageSlots
		}
		for _, pg := range g.pages[passed:pagesFor(g.read+n)] {
			pages = append(pages, pg.plane(keysPlane(a.Layer)), pg.plane(valuesPlane(a.Layer)))
		}
		opts.Queries, opts.Keys = append(opts.Queries, n), append(opts.Keys, g.read+n-passed*pageSlots)
		if g.rivals {
			opts.Rivals = append(opts.Rivals, i)
		}
	}
	return s.Unsqueeze(s.PagedAttention(s.Squeeze(q, 0), opts, pages...), 0)
}

var errPacked = errors.New("the model called Input.Past, which it did not do on an earlier input")

// past is the pass's Input.Past.
func (p *pass) past(s ebb.Scope, layer int, keys, values ebb.Tensor) (ebb.Tensor, ebb.Tensor) {
	if p.copied = true; len(p.segments) > 1 {
		failure := s.Fail("Past", errPacked)
		return failure, failure
	}
	g := p.segments[0]
	extend := func(plane int, rows ebb.Tensor) ebb.Tensor {
		if layer < 0 || rows.Rank() == 0 || rows.Dim(0) != len(g.ids) {
			return s.Fail("Past", fmt.Errorf("%w: layer %d must give keys and values for %d tokens, with time first", ebb.ErrShape, layer, len(g.ids)), rows)
		}
		return s.Tidy(func(s ebb.Scope) ebb.Tensor {
			g.store(s, plane, rows, 0, len(g.ids))
			parts := g.parts(s, plane, g.read+len(g.ids))
			if len(parts) == 1 {
				return parts[0]
			}
			return s.Concat(0, parts...)
		})
	}
	return extend(keysPlane(layer), keys), extend(valuesPlane(layer), values)
}
