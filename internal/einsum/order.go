package einsum

import (
	"math"
	"math/bits"
	"slices"

	"github.com/ebbml/ebb/internal/op"
)

const (
	// maxSearched is the most terms for which every order is tried. With more, the cheapest
	// product comes first.
	maxSearched = 6
	// maxCandidates is how many terms that choice looks at, so that its time stays bounded.
	maxCandidates = 32
)

// A Step replaces the term Left by its product with the term Right, which is later and is removed.
type Step struct {
	Left, Right int
	Result      Set
}

// counts returns the labels that at least two, and at least three, of the terms and the result have.
func (e *Equation) counts(terms []Set) (twice, thrice Set) {
	once := SetOf(e.Output)
	for _, t := range terms {
		once, twice, thrice = once|t, twice|once&t, thrice|twice&t
	}
	return twice, thrice
}

// Needed returns the labels of each term that another term or the result has. The others can be
// summed before any product.
func (e *Equation) Needed(terms []Set) []Set {
	twice, _ := e.counts(terms)
	needed := slices.Clone(terms)
	for i := range needed {
		needed[i] &= twice
	}
	return needed
}

// Order returns the products that reduce the terms, which have only needed labels, to one.
func (e *Equation) Order(terms []Set) (steps []Step) {
	for len(terms) > 1 {
		step, _ := e.cheapest(terms)
		steps, terms = append(steps, step), step.apply(nil, terms)
	}
	return steps
}

func (s Step) apply(buffer, terms []Set) []Set {
	rest := append(append(buffer, terms[:s.Right]...), terms[s.Right+1:]...)
	rest[s.Left] = s.Result
	return rest
}

// cheapest returns the best first step, and its cost with that of the steps that were searched after it.
func (e *Equation) cheapest(terms []Set) (best Step, least float64) {
	// Writing an element, and reading it again, takes about as long as this many multiply-adds.
	const elementCost = 16
	_, thrice := e.counts(terms)
	for right := 1; right < min(len(terms), maxCandidates); right++ {
		for left := range right {
			a, b := terms[left], terms[right]
			step := Step{left, right, a ^ b | a&b&thrice}
			cost := e.Size(a|b) + elementCost*e.Size(step.Result)
			if bits.OnesCount64(uint64(step.Result)) > op.MaxRank {
				cost = math.Inf(1)
			}
			if 2 < len(terms) && len(terms) <= maxSearched && (right == 1 || cost < least) {
				var buffer [maxSearched]Set
				_, later := e.cheapest(step.apply(buffer[:0], terms))
				cost += later
			}
			if right == 1 || cost < least {
				best, least = step, cost
			}
		}
	}
	return best, least
}
