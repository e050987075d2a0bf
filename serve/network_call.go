package serve

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/array"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
)

// A networkCall is the work on one request.
type networkCall struct {
	*network
	x          *exchange
	request    *inferRequest
	inputBytes int64
	// room is what is reserved beside the inputs. most is what could be, and usual is what
	// leaves part of the budget for short requests.
	room, usual, most int64
}

var (
	errNeedsMore   = errors.New("the request needs a larger reservation")
	errUnfitInputs = errors.New("the model cannot take these inputs")
)

func (n *network) infer(x *exchange, r *inferRequest) (err error) {
	if err := r.match(n.signature); err != nil {
		return err
	}
	c := &networkCall{network: n, x: x, request: r}
	for _, in := range r.Inputs {
		held := cmp.Or(datatypes[in.Datatype].Element().DType, ebb.Int64) // as a string is
		if in.Datatype == bytesType {
			if in.strings, err = x.readStrings(in, c.binary(in)); err != nil {
				return in.explain(err)
			}
		}
		c.inputBytes += int64(mem.RoundUp(int(in.len) * held.Size()))
		if err := x.checkFits(c.inputBytes); err != nil {
			return err
		}
	}
	c.most = x.budget - c.inputBytes
	c.usual = max(c.most-x.budget/spareShare, 0)
	c.room = n.needs.guess(c.inputBytes, c.usual, c.most)
	// To wait for more while holding some could deadlock, so each try starts with nothing.
	for err = errNeedsMore; errors.Is(err, errNeedsMore); {
		budget := c.inputBytes + c.room
		if _, ok := n.Network.(elastic); ok {
			budget = x.budget
		}
		err = x.reserved(demand{work: c.inputBytes, bytes: c.inputBytes + c.room}, budget, c.try)
	}
	return err
}

func (c *networkCall) try(s ebb.Scope) error {
	if guess := c.needs.guess(c.inputBytes, c.usual, c.most); guess > 2*c.room {
		c.room = guess // others ran out while this one waited
		return errNeedsMore
	}
	inputs, err := c.readInputs(s)
	if err != nil {
		return err
	}
	work := s.Child()
	defer work.Close()
	outputs, err := c.run(work, inputs)
	if errors.Is(err, op.ErrMisdeclared) {
		outputs, err = c.run(work, inputs) // the model no longer trusts its shapes
	}
	if refusal, ok := outgrew(err); ok {
		if c.room == c.most || refusal.Bytes > c.most {
			if c.room == c.most {
				c.needs.learn(c.inputBytes, c.most) // so that the next like it is tried only once
			}
			return tooLarge("ran out of memory", c.x.budget)
		}
		limit := c.most
		if c.room < c.usual && refusal.Bytes <= c.usual {
			limit = c.usual
		}
		c.room = min(max(4*c.room, c.room+refusal.Bytes), limit)
		c.needs.learn(c.inputBytes, int64(float64(c.room)/margin))
		return errNeedsMore
	} else if err != nil {
		return err
	}
	c.needs.learn(c.inputBytes, work.Stats().PeakBytes)
	c.x.body.clear() // the response may need its room
	return c.x.sendOutputs(c.request, outputs)
}

// binary returns an input's binary data.
func (c *networkCall) binary(in *inferInput) io.Reader {
	return io.NewSectionReader(&c.x.body, c.x.decoded+in.offset, valueOr(in.Parameters.BinaryBytes, 0))
}

// readInputs returns them in the network's order.
func (c *networkCall) readInputs(s ebb.Scope) (inputs [][]array.Array, err error) {
	inputs = make([][]array.Array, len(c.signature.inputs))
	for _, in := range c.request.Inputs {
		t := datatypes[in.Datatype]
		a := array.Array{Name: in.Name, Type: t.Type, Shape: in.shape}
		switch {
		case in.Datatype == bytesType:
			a.Type, a.Strings = array.String, in.strings
		case in.binary():
			a.Tensor, err = t.Element().Read(s, c.binary(in), in.shape)
		default:
			a.Tensor, err = t.read(s, in)
		}
		if err != nil {
			return nil, in.explain(err)
		}
		inputs[in.place] = []array.Array{a}
	}
	return inputs, nil
}

// run returns the wanted outputs, dense and owned by s.
func (c *networkCall) run(s ebb.Scope, inputs [][]array.Array) (outputs []output, err error) {
	n := c.arrays
	if e, ok := c.Network.(elastic); ok {
		n = array.Tensors(e.Within(c.room, func(bytes int64) int64 {
			c.room = c.x.job.widen(c.inputBytes+bytes) - c.inputBytes
			return c.room
		}).ForwardAll, c.inputs, c.outputs)
	}
	err = s.Do(func(s ebb.Scope) error {
		// The inputs must outlast a network that releases them, for a second run.
		all, err := n.Run(s, each(inputs, func(arrays []array.Array) []array.Array {
			return each(arrays, func(a array.Array) array.Array {
				if a.Type != array.String {
					a.Tensor = s.Share(a.Tensor)
				}
				return a
			})
		}))
		if err != nil {
			return err
		}
		for _, want := range c.request.wanted {
			for _, a := range all[want.place] {
				if a.Type != array.String {
					a.Tensor = s.Keep(s.Contiguous(a.Tensor))
				}
				outputs = append(outputs, output{a, want.binary})
			}
		}
		return nil
	})
	if errors.Is(err, ebb.ErrShape) || errors.Is(err, ebb.ErrIndex) || errors.Is(err, op.ErrInputs) {
		return nil, fmt.Errorf("%w: %w", errUnfitInputs, err)
	}
	return outputs, err
}
