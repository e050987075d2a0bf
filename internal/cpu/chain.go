package cpu

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/op"
)

// A chain runs elementwise operations one block at a time, so that the values
// between them stay in the level 1 cache, or in registers. It takes the instructions that
// each would take by itself, which is why the results have the same bits.
type chain struct {
	out     operand
	size    int // of an element
	cost    int // of an element
	buffers int // that each thread needs
	stages  []stage
	strided []walk // of the inputs that are not dense

	room struct {
		stages  [op.MaxChain]stage
		strided [maxStrided]walk
	}
}

const maxStrided = 2 * op.MaxChain

// A stage is one operation of a chain.
type stage struct {
	loop   loop
	args   *op.Args
	inputs int
	in     [2]source
	out    source
	step   step
}

// A source says where the blocks of a value are.
type source struct {
	data   unsafe.Pointer // nil for a value that is only ever in its buffer
	walk   int            // its index in strided, or inOrder
	buffer int
}

const (
	inOrder = -1
	// A chain's blocks have a fixed size in bytes, with a small gap between them.
	chainBlock  = 4096
	chainBuffer = chainBlock + 320
)

// Role implements op.Fuser.
func (Engine) Role(c *op.Call) op.Role {
	// A 16-bit float would have to be rounded after each operation.
	dtype := c.Out[0].DType
	if computeType(dtype) != dtype {
		return op.Alone
	}
	if products[c.Op] != nil {
		return op.Leading
	}
	if table := loops[dtype]; table == nil || table[c.Op] == nil || c.In[0].DType != dtype {
		return op.Alone
	}
	return op.Following
}

// RunChain implements op.Fuser.
func (Engine) RunChain(links []op.Link) (err error) {
	j := newJob(links[0].Call)
	if products[j.Op] != nil {
		err = j.runProductChain(links)
	} else {
		err = j.runChain(links)
	}
	j.end()
	return err
}

func (j *job) runChain(links []op.Link) error {
	ch := &j.chain
	ch.set(links, 0)
	// Long chunks let the processor see that memory is read in order.
	n, block := j.Out[0].Len(), chainBlock/ch.size
	together := min(max(n/(32*block), 1), 32) * block
	return j.run(plan{units: n, cost: ch.cost, together: together, extra: ch.buffers * chainBuffer, body: mapChain})
}

func mapChain(j *job, t thread, from, to int) error {
	p := pass{chain: &j.chain, memory: t.extra}
	p.runRange(from, to)
	return nil
}

// set makes stages of the links from first on. Those before leave their result in
// the output.
func (ch *chain) set(links []op.Link, first int) {
	last := len(links) - 1
	ch.out = operandOf(&links[last].Out[0])
	ch.size, ch.cost, ch.buffers = ch.out.dtype.Size(), 0, 0
	ch.stages, ch.strided = ch.room.stages[:len(links)-first], ch.room.strided[:0]

	var lastReader [op.MaxChain]int
	for i := first; i <= last; i++ {
		for _, from := range links[i].From[:len(links[i].In)] {
			if from != op.Outside {
				lastReader[from] = i
			}
		}
	}
	output := source{data: ch.out.data, walk: inOrder}
	for i := first; i <= last; i++ {
		l, s := &links[i], &ch.stages[i-first]
		s.loop, s.args, s.inputs = loops[ch.out.dtype][l.Op], &l.Args, len(l.In)
		ch.cost += costs[l.Op]
		var spent *source
		for k, from := range l.From[:s.inputs] {
			if from == op.Outside {
				s.in[k] = ch.input(&l.In[k])
				continue
			}
			if s.in[k] = output; from >= first {
				s.in[k] = ch.stages[from-first].out
			}
			if lastReader[from] == i {
				spent = &s.in[k]
			}
		}
		switch {
		case i == last:
			s.out = output
		case spent != nil:
			s.out = *spent
		default:
			s.out = source{walk: inOrder, buffer: ch.newBuffer()}
		}
	}
	ch.findSteps(links, first, &lastReader)
}

func (ch *chain) newBuffer() int {
	ch.buffers++
	return ch.buffers - 1
}

func (ch *chain) input(a *op.Array) source {
	if a.IsDense() {
		return source{data: a.Data, walk: inOrder}
	}
	i := len(ch.strided)
	ch.strided = ch.strided[:i+1]
	ch.strided[i].over(allAxes, &a.Layout)
	return source{a.Data, i, ch.newBuffer()}
}
