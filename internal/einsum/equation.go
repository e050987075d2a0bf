// Package einsum parses the equations of Scope.Einsum, and chooses the order of their products.
package einsum

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/ebbml/ebb/internal/op"
)

// A Label names an axis. The first ones are the axes that an ellipsis can stand for, and the
// letters follow.
type Label uint8

const (
	letters   = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	firstName = op.MaxRank
	numLabels = firstName + len(letters)
)

func (l Label) String() string {
	if l < firstName {
		return fmt.Sprintf("axis %d of the ellipsis", int(l)-firstName)
	}
	return fmt.Sprintf("label %c", letters[l-firstName])
}

// A Set holds labels.
type Set uint64

// SetOf returns the set of some labels.
func SetOf(labels []Label) (s Set) {
	for _, l := range labels {
		s |= 1 << l
	}
	return s
}

// Has reports whether l is in s.
func (s Set) Has(l Label) bool { return s>>l&1 != 0 }

// Filter returns those of the labels that are in s.
func (s Set) Filter(labels []Label) []Label {
	return slices.DeleteFunc(slices.Clone(labels), func(l Label) bool { return !s.Has(l) })
}

func (s Set) all(yield func(Label) bool) {
	for ; s != 0 && yield(Label(bits.TrailingZeros64(uint64(s)))); s &= s - 1 {
	}
}

// An Equation has a label for each axis of its operands and of its result.
type Equation struct {
	Inputs [][]Label
	Output []Label
	// Sizes holds the size of each label, after broadcasting.
	Sizes [numLabels]int
}

// Bind parses an equation for operands of the given shapes.
func Bind(text string, shapes [][]int) (*Equation, error) {
	e := new(Equation)
	if err := e.bind(strings.Join(strings.Fields(text), ""), shapes); err != nil {
		return nil, op.Errorf(op.ErrShape, "in the equation %.200q, %v", text, err)
	}
	return e, nil
}

func (e *Equation) bind(text string, shapes [][]int) error {
	left, right, explicit := strings.Cut(text, "->")
	var seen, repeated Set
	var inputs []subscripts
	for part := range strings.SplitSeq(left, ",") {
		sub, err := parse(part)
		if err != nil {
			return err
		}
		inputs = append(inputs, sub)
	}
	if len(inputs) != len(shapes) {
		return fmt.Errorf("the number of terms is %d, and that of operands is %d", len(inputs), len(shapes))
	}
	broadcastRank := 0
	for i, sub := range inputs {
		extra := len(shapes[i]) - len(sub.labels)
		if extra < 0 || extra > 0 && sub.ellipsis < 0 {
			return fmt.Errorf("operand %d has %d axes, and its term names %d", i, len(shapes[i]), len(sub.labels))
		}
		labels := sub.expand(extra)
		for axis, l := range labels {
			size := shapes[i][axis]
			if first := shapes[i][slices.Index(labels, l)]; first != size {
				return fmt.Errorf("operand %d repeats %v with the sizes %d and %d", i, l, first, size)
			}
			if !seen.Has(l) || e.Sizes[l] == 1 {
				e.Sizes[l] = size
			} else if size != 1 && size != e.Sizes[l] {
				return fmt.Errorf("%v has size %d in operand %d, and %d in an earlier one", l, size, i, e.Sizes[l])
			}
			repeated |= seen & (1 << l)
			seen |= 1 << l
		}
		e.Inputs, broadcastRank = append(e.Inputs, labels), max(broadcastRank, extra)
	}
	output, err := parse(right)
	if err != nil {
		return err
	}
	if !explicit {
		output = subscripts{labels: slices.Collect((seen &^ repeated &^ (1<<firstName - 1)).all)}
	}
	e.Output = output.expand(broadcastRank)
	return e.checkOutput(seen)
}

func (e *Equation) checkOutput(known Set) error {
	for i, l := range e.Output {
		if !known.Has(l) {
			return fmt.Errorf("the result has %v, which no operand has", l)
		} else if slices.Index(e.Output, l) != i {
			return fmt.Errorf("the result has %v twice", l)
		}
	}
	if len(e.Output) > op.MaxRank {
		return fmt.Errorf("the result has %d axes, and the limit is %d", len(e.Output), op.MaxRank)
	}
	return nil
}

// subscripts are the text for one tensor.
type subscripts struct {
	labels   []Label
	ellipsis int // the number of labels before it, or -1
}

func parse(text string) (subscripts, error) {
	before, after, found := strings.Cut(text, "...")
	sub := subscripts{ellipsis: -1}
	if found {
		sub.ellipsis = len(before)
	}
	for _, r := range before + after {
		switch i := strings.IndexRune(letters, r); {
		case i >= 0:
			sub.labels = append(sub.labels, Label(firstName+i))
		case r == '.':
			return sub, fmt.Errorf("the term %.50q has dots other than one ellipsis", text)
		default:
			return sub, fmt.Errorf("%q stands where a letter from a to z or A to Z belongs", r)
		}
	}
	return sub, nil
}

// expand puts n labels in place of the ellipsis, if there is one. Ellipses line up at their ends.
func (sub subscripts) expand(n int) []Label {
	if sub.ellipsis < 0 {
		return sub.labels
	}
	return slices.Insert(sub.labels, sub.ellipsis, slices.Collect((Set(1<<n-1) << (firstName - n)).all)...)
}

// Shape returns the size of each label.
func (e *Equation) Shape(labels []Label) []int {
	shape := make([]int, len(labels))
	for i, l := range labels {
		shape[i] = e.Sizes[l]
	}
	return shape
}

// Size returns the number of elements in a tensor with the labels of s.
func (e *Equation) Size(s Set) float64 {
	size := 1.0
	for l := range s.all {
		size *= float64(e.Sizes[l])
	}
	return size
}

// Arrange lists the labels of s: those of the result in its order, and then the others.
func (e *Equation) Arrange(s Set) []Label {
	return slices.AppendSeq(s.Filter(e.Output), (s &^ SetOf(e.Output)).all)
}
