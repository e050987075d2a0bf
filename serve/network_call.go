package serve

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/ebbml/ebb"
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
		c.inputBytes += int64(mem.RoundUp(int(in.len) * datatypes[in.Datatype].dtype.Size()))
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
	inputs, err := readTensors(s, c.request, io.NewSectionReader(&c.x.body, c.x.decoded, c.request.binaryBytes))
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

// readTensors returns the inputs in the network's order.
func readTensors(s ebb.Scope, r *inferRequest, binary io.Reader) (inputs []ebb.Tensor, err error) {
	inputs = make([]ebb.Tensor, len(r.Inputs))
	for _, in := range r.Inputs {
		if t := datatypes[in.Datatype]; in.binary() {
			inputs[in.place], err = ebb.FromReader(s, binary, t.dtype, in.shape...)
		} else {
			inputs[in.place] = s.Zeros(t.dtype, in.shape...)
			err = t.fill(inputs[in.place], in)
		}
		if err != nil {
			return nil, in.explain(err)
		}
	}
	return inputs, nil
}

// run returns the wanted outputs, dense and owned by s.
func (c *networkCall) run(s ebb.Scope, inputs []ebb.Tensor) (outputs []ebb.Tensor, err error) {
	n := c.Network
	if e, ok := n.(elastic); ok {
		n = e.Within(c.room, func(bytes int64) int64 {
			c.room = c.x.job.widen(c.inputBytes+bytes) - c.inputBytes
			return c.room
		})
	}
	err = s.Do(func(s ebb.Scope) error {
		// The inputs must outlast a network that releases them, for a second run.
		shared := make([]ebb.Tensor, len(inputs))
		for i, t := range inputs {
			shared[i] = s.Share(t)
		}
		all := n.ForwardAll(s, shared, nil)
		if i := slices.IndexFunc(all, func(t ebb.Tensor) bool { return t.DType() == 0 }); i >= 0 {
			return all[i].Err()
		}
		if len(all) != len(c.signature.outputs) {
			return fmt.Errorf("the network gave %d outputs, and is said to have %d", len(all), len(c.signature.outputs))
		}
		for _, want := range c.request.wanted {
			outputs = append(outputs, s.Keep(s.Contiguous(all[want.place])))
		}
		return nil
	})
	if errors.Is(err, ebb.ErrShape) || errors.Is(err, ebb.ErrIndex) || errors.Is(err, op.ErrInputs) {
		return nil, fmt.Errorf("%w: %w", errUnfitInputs, err)
	}
	return outputs, err
}
