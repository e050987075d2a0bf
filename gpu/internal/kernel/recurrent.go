package kernel

import (
	"unsafe"

	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/op"
)

// Each step of a recurrent layer is a product with the weight, and then a run of recurrent.comp.

func runRecurrence(j *job) {
	in, states := j.In, &j.Out[op.RecurrentStates]
	p := j.newRecurrent(&in[op.RecurrentInput], &in[op.RecurrentWeight], &in[op.RecurrentLengths])
	if p == nil {
		return
	}
	products := j.temp(op.Float32, in[op.RecurrentInput].Dims()[1:]...)
	p.Products, p.Start = shader.Read(&products), shader.Read(&in[op.RecurrentStart])
	if len(in) > op.RecurrentExtra {
		p.Extra = shader.Read(&in[op.RecurrentExtra])
	}
	p.NewStates, p.NewGates, p.NewCells = shader.Write(states), shader.Write(&j.Out[op.RecurrentGates]), shader.Write(&j.Out[op.RecurrentCells])

	hidden, weight := side{Array: *states}, side{Array: in[op.RecurrentWeight]}
	hidden.Remove(1 << 0)
	j.repeat(1+p.Steps, func(round int) {
		if p.Step = round - 1; p.Step >= 0 {
			hidden.Data = unsafe.Add(states.Data, p.Step*hidden.Len()*op.Float32.Size())
			j.matMul(&products, &hidden, &weight)
		}
		j.dispatch(p, groupsOf(p.Batch*p.Hidden, threads))
	})
}

func runRecurrenceGradient(j *job) {
	in, gates := j.In, &j.In[op.RecurrentGates]
	stateGradients, weight, lengths := &in[3], side{Array: in[4]}, &in[5]
	p := j.newRecurrent(gates, &weight.Array, lengths)
	if p == nil {
		return
	}
	products, through := j.temp(op.Float32, p.Batch, p.Hidden), side{Array: j.temp(op.Float32, gates.Dims()[1:]...)}
	p.Backward, p.Products, p.Through = true, shader.Read(&products), shader.Write(&through.Array)
	p.States, p.Cells, p.StateGradients = shader.Read(&in[op.RecurrentStates]), shader.Read(&in[op.RecurrentCells]), shader.Read(stateGradients)
	p.NewGates, p.NewStates, p.NewCells = shader.Write(&j.Out[0]), shader.Write(&j.Out[1]), shader.Write(&j.Out[2])

	weight.Shape[0], weight.Shape[1], weight.Strides[0], weight.Strides[1] = weight.Shape[1], weight.Shape[0], weight.Strides[1], weight.Strides[0]
	j.repeat(1+p.Steps, func(round int) {
		if round > 0 {
			j.matMul(&products, &through, &weight)
		}
		p.Step = p.Steps - 1 - round
		j.dispatch(p, groupsOf(p.Batch*p.Hidden, threads))
	})
}

// newRecurrent returns the parameters that both directions share, or nil if it refuses the call.
func (j *job) newRecurrent(gates, weight, lengths *op.Array) *shader.Recurrent {
	if gates.DType == op.Float64 {
		j.refuse()
		return nil
	}
	args := j.Args.Recurrent()
	p := &shader.Recurrent{
		Threads: threads, Cell: int(args.Cell), Lengths: shader.Read(lengths), Gates: shader.Read(gates),
		Steps: gates.Shape[0], Batch: gates.Shape[1], Hidden: weight.Shape[1],
	}
	for i, block := range args.Blocks {
		p.Blocks[i] = int(block)
	}
	return p
}

// repeat runs some rounds, each of which gets the workspace of the one before, so that it stays bounded.
func (j *job) repeat(rounds int, round func(int)) {
	host := &relendingHost{Host: j.Host}
	j.Host = host
	defer func() { j.Host = host.Host }()
	for i := 0; i < rounds && j.err == nil; i++ {
		host.next = 0
		if round(i); j.err == nil {
			j.err = host.Err()
		}
	}
}

type relendingHost struct {
	op.Host
	loans [][]byte
	next  int
}

func (h *relendingHost) Workspace(bytes int) (loan []byte, err error) {
	if h.next == len(h.loans) {
		h.loans = append(h.loans, nil)
	}
	if loan = h.loans[h.next]; len(loan) < bytes {
		loan, err = h.Host.Workspace(bytes)
	}
	h.loans[h.next] = loan
	h.next++
	return loan, err
}
