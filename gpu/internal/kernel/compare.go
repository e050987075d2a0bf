package kernel

import (
	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/op"
)

// The outcomes of compare.comp.
const (
	isLess = 1 << iota
	isEqual
	isGreater
	isUnordered
)

// relations has the outcomes for which each predicate holds. Those with one input compare its magnitude
// with infinity.
var relations = map[op.Code]int{
	op.Equal: isEqual, op.NotEqual: isLess | isGreater | isUnordered,
	op.Less: isLess, op.LessEqual: isLess | isEqual, op.Greater: isGreater, op.GreaterEqual: isGreater | isEqual,
	op.IsNaN: isUnordered, op.IsInf: isEqual, op.IsFinite: isLess,
}

func runPredicate(j *job) {
	a, out := &j.In[0], &j.Out[0]
	p := &shader.Compare{
		Threads: threads, Type: a.DType,
		A: shader.Read(a), Dst: shader.Write(out), ALayout: shader.LayoutOf(a), Outcomes: relations[j.Op], Count: out.Len(),
	}
	switch {
	case len(j.In) == 2:
		p.B, p.BLayout = shader.Read(&j.In[1]), shader.LayoutOf(&j.In[1])
	case !op.Floats.Has(a.DType):
		j.fill(out, float64(p.Outcomes&isLess)) // every integer is less than infinity
		return
	}
	j.dispatch(p, quadGroups(p.Count))
}

func runWhere(j *job) {
	condition, a, b, out := &j.In[0], &j.In[1], &j.In[2], &j.Out[0]
	j.dispatch(&shader.Where{
		Threads: threads, Type: movedAs(out.DType),
		Condition: shader.Read(condition), A: shader.Read(a), B: shader.Read(b), Dst: shader.Write(out),
		ConditionLayout: shader.LayoutOf(condition), ALayout: shader.LayoutOf(a), BLayout: shader.LayoutOf(b), Count: out.Len(),
	}, quadGroups(out.Len()))
}
