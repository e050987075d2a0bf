package kernel

import (
	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/op"
)

// runTake gathers with indices that repeat along the other axes of the table.
func runTake(j *job) {
	table, axis, rank := &j.In[0], j.Args.Axis(), j.In[1].Rank
	starts, indices := *table, j.In[1]
	starts.Layout = op.Layout{Rank: j.Out[0].Rank, Shape: j.Out[0].Shape}
	indices.Layout = starts.Layout
	copy(starts.Strides[:], table.Strides[:axis])
	copy(starts.Strides[axis+rank:], table.Strides[axis+1:table.Rank])
	copy(indices.Strides[axis:], j.In[1].Strides[:rank])
	j.gather(&starts, &indices)
}

func runGather(j *job) {
	starts, indices := j.In[0], j.In[1]
	starts.Shape, starts.Strides[j.Args.Axis()] = indices.Shape, 0
	j.gather(&starts, &indices)
}

// gather takes, for each element of the output, the start of its line in the table and its index. It changes both.
func (j *job) gather(starts, indices *op.Array) {
	table, out, axis := &j.In[0], &j.Out[0], j.Args.Axis()
	limit, step, size := table.Shape[axis], table.Strides[axis], table.DType.Size()
	if limit == 0 {
		return // every index is out of range
	}
	// Where an index picks a whole row, move it in units of up to 16 bytes.
	if last := starts.Rank - 1; last >= 0 && starts.Strides[last] == 1 && indices.Strides[last] == 0 && table.DType != op.Bool {
		all := starts.Shape[last] | step
		for _, stride := range starts.Strides[:last] {
			all |= stride
		}
		for ; size < 16 && all%2 == 0 && isAligned(table, 2*size) && isAligned(out, 2*size); size, step, all = 2*size, step/2, all/2 {
			starts.Shape[last] /= 2
			for i := range last {
				starts.Strides[i] /= 2
			}
		}
		indices.Shape = starts.Shape
	}
	j.dispatch(&shader.Gather{
		Threads: threads, Size: size,
		Table: shader.Read(table), Indices: shader.Read(&j.In[1]), Dst: shader.Write(out), Starts: shader.LayoutOf(starts), IndexLayout: shader.LayoutOf(indices),
		IndexType: int(indices.DType), Limit: limit, TableStep: step, Count: starts.Len(), AreBools: table.DType == op.Bool,
	}, groupsOf(starts.Len(), threads))
}

// maxWeightedTerms is how many terms a thread adds in one dispatch.
const maxWeightedTerms = 1 << 14

func runTakeWeighted(j *job) {
	out, axis, terms := &j.Out[0], j.Args.Axis(), j.In[1].Shape[1]
	if out.DType != op.Float32 {
		j.refuse()
		return
	}
	p := shader.TakeWeighted{
		Threads: threads, Table: shader.Read(&j.In[0]), Indices: shader.Read(&j.In[1]), Weights: shader.Read(&j.In[2]), Dst: shader.Write(out),
		IndexType: int(j.In[1].DType), Limit: j.In[0].Shape[axis], Results: out.Shape[axis], Inner: op.Count(out.Dims()[axis+1:]), Count: out.Len(), Terms: terms,
	}
	for ; p.From < max(terms, 1); p.From += maxWeightedTerms {
		p.To = min(p.From+maxWeightedTerms, terms)
		j.dispatchLong(&p, groupsOf(out.Len(), threads), out.Len()*(p.To-p.From)*loadWork)
	}
}
