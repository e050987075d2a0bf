package kernel

import (
	"slices"

	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/op"
)

// fewSlots are enough for most chains. The others get a variant with a slot for every link.
const fewSlots = 2

// Role implements op.Fuser.
func (e *Engine) Role(c *op.Call) op.Role {
	if _, ok := instructions[c.Op]; !ok || c.Out[0].DType == op.Float64 || !fits(c) {
		return op.Alone
	}
	return op.Following
}

// RunChain implements op.Fuser.
func (e *Engine) RunChain(links []op.Link) error {
	return e.with(links[0].Call, func(j *job) { j.chain(links) })
}

// runElementwise runs a chain of one, so an operation has the same code whether or not it is fused.
func runElementwise(j *job) {
	if j.Role(j.Call) == op.Alone {
		j.refuse()
		return
	}
	j.chain([]op.Link{{Call: j.Call, From: [2]int{op.Outside, op.Outside}}})
}

func (j *job) chain(links []op.Link) {
	out := &links[len(links)-1].Out[0]
	p := &shader.Chain{
		Threads: threads, Type: out.DType, Slots: fewSlots,
		Dst: shader.Write(out), Count: out.Len(), LinkCount: len(links), Links: make([]shader.ChainLink, len(links)),
	}
	// lastReader is for each result, and busyUntil for each slot.
	var lastReader, busyUntil [op.MaxChain]int
	for i, link := range links {
		for _, from := range link.From[:len(link.In)] {
			if from != op.Outside {
				lastReader[from] = i
			}
		}
	}
	for i, link := range links {
		source := func(k int) (from int, data shader.In, layout shader.Layout) {
			switch {
			case k == len(link.In):
				return fromScalar, data, layout
			case link.From[k] == op.Outside:
				return fromMemory, shader.Read(&link.In[k]), shader.LayoutOf(&link.In[k])
			case link.From[k] == i-1:
				return fromPrevious, data, layout
			}
			return p.Links[link.From[k]].Slot, data, layout
		}
		l := &p.Links[i]
		l.AFrom, l.A, l.ALayout = source(0)
		l.BFrom, l.B, l.BLayout = source(1)
		if setInstruction(l, link.Call); l.Instruction >= familySize {
			p.Families |= 1 << (l.Instruction / familySize)
		}
		if l.Slot = fromPrevious; lastReader[i] > i+1 {
			l.Slot = slices.IndexFunc(busyUntil[:], func(until int) bool { return until <= i })
			if busyUntil[l.Slot] = lastReader[i]; l.Slot >= fewSlots {
				p.Slots = op.MaxChain
			}
		}
	}
	j.dispatch(p, quadGroups(p.Count))
}

// quadGroups returns the workgroups for n elements, in a shader that uses quad.glsl.
func quadGroups(n int) int { return groupsOf(n, 4*threads) }
