package kernel

import (
	"math"

	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/op"
)

const (
	// maxScatterWindow is how many terms a thread may have to add in one dispatch.
	maxScatterWindow = 1 << 16
	// serialWork is how many multiply-adds a device could do while one thread loads and adds a term.
	serialWork = 1 << 15
)

func runScatter(j *job) {
	table, indices, out := &j.In[0], &j.In[1], &j.Out[0]
	p := shader.Scatter{AreBools: out.DType == op.Bool}
	if j.Op == op.ScatterAdd {
		p.Type = out.DType
	}
	if p.Type == op.Float64 {
		j.refuse()
		return
	}
	j.scatter(&p, indices, &j.In[2], func() {
		if out.Data != table.Data {
			j.copy(out, table)
		}
	})
}

// runSpreadWeighted adds into zeros, with one line of indices that has every term.
func runSpreadWeighted(j *job) {
	values, indices, axis := &j.In[0], j.In[1], j.Args.Axis()
	if values.DType != op.Float32 {
		j.refuse()
		return
	}
	indices.Layout = op.Layout{Rank: values.Rank, Shape: values.Shape}
	indices.Shape[axis], indices.Strides[axis] = j.In[1].Len(), 1
	p := shader.Scatter{Type: op.Float32, Weighted: true, Weights: shader.Read(&j.In[2]), Terms: j.In[1].Shape[1]}
	j.scatter(&p, &indices, values, func() { j.fill(&j.Out[0], 0) })
}

// scatter completes p and runs it. It calls prepare to write the output's first values, once it can
// no longer refuse the call.
func (j *job) scatter(p *shader.Scatter, indices, values *op.Array, prepare func()) {
	out, axis := &j.Out[0], j.Args.Axis()
	if indices.Len() == 0 {
		prepare()
		return
	}
	count, others := indices.Shape[axis], ^op.AxisSet(1<<axis)
	entries := j.sortIndices(indices, axis, out.Shape[axis])

	p.Threads, p.Size, p.Count, p.Columns, p.Inner = threads, out.DType.Size(), count, indices.Len()/count, op.Count(out.Dims()[axis+1:])
	p.Entries, p.EntryStarts, p.EntryStep = shader.Read(&entries), shader.Among(&entries, others), entries.Strides[axis]
	p.Values, p.ValueStarts, p.ValueStep = shader.Read(values), shader.Among(values, others), values.Strides[axis]
	p.Table, p.TableStarts, p.TableStep = shader.Write(out), shader.Among(out, others), out.Strides[axis]
	window := math.MaxInt32 / p.Columns
	var carries [2]op.Array
	if p.Type != 0 {
		window = min(window, maxScatterWindow)
	}
	for i := 0; i < len(carries) && window < count; i++ {
		carries[i] = j.scratch(p.Columns)
	}
	prepare()
	for i := 0; p.To < count; i++ {
		p.From, p.To = p.To, min(p.To+window, count)
		if window < count {
			p.Carried, p.Carry = shader.Read(&carries[i%2]), shader.Write(&carries[1-i%2])
		}
		j.dispatchLong(p, groupsOf(p.Columns*(p.To-p.From), threads), min(p.To-p.From, maxScatterWindow)*serialWork)
	}
}
