package core_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
)

func TestEinsumNamesWhatIsWrong(t *testing.T) {
	s := ebbtest.Scope(t)
	for equation, want := range map[string]string{
		"ij":          "the number of terms is 1, and that of operands is 2",
		"ij,jk,":      "the number of terms is 3",
		"i,jk":        "operand 0 has 2 axes, and its term names 1",
		"ij,jk...l":   "operand 1 has 2 axes, and its term names 3",
		"ij,ik":       "label i has size 3 in operand 1, and 2 in an earlier one",
		"...,...":     "axis -2 of the ellipsis has size 3",
		"ii,jk":       "operand 0 repeats label i with the sizes 2 and 3",
		"ij,jk->il":   "the result has label l, which no operand has",
		"ij,jk->ii":   "the result has label i twice",
		"i1,jk":       "'1' stands where a letter",
		"iα,αk":       "'α' stands where a letter",
		"ij,jk>ik":    "'>' stands where a letter",
		"ij,jk->i->k": "'-' stands where a letter",
		"ij,jk->i,k":  "',' stands where a letter",
		"..j,jk":      "dots other than one ellipsis",
		"...j...,jk":  "dots other than one ellipsis",
	} {
		err := s.Do(func(s ebb.Scope) error {
			return s.Einsum(equation, s.Ones(ebb.Float32, 2, 3), s.Ones(ebb.Float32, 3, 4)).Err()
		})
		if !errors.Is(err, ebb.ErrShape) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", equation, err, want)
		}
	}
}

// A poor order, or a copy of an operand, would take more than the budget.
func TestEinsumNeedsLittleBeyondItsResult(t *testing.T) {
	for _, c := range []struct {
		equation string
		shapes   [][]int
		each     float32
	}{
		{"ij,jk,k->i", [][]int{{512, 64}, {64, 512}, {512}}, 64 * 512},
		{"i,j,ij->", [][]int{{512}, {512}, {512, 512}}, 512 * 512},
		{"bqhd,bkhd->bhqk", [][]int{{2, 4, 4, 4096}, {2, 4, 4, 4096}}, 4096},
		{"bchw,oc->bohw", [][]int{{2, 1024, 8, 8}, {2, 1024}}, 1024},
		{"kji,lkj->il", [][]int{{256, 256, 2}, {2, 256, 256}}, 256 * 256},
		{strings.Repeat("ij,", 299) + "ij->i", slices.Repeat([][]int{{2, 3}}, 300), 3},
	} {
		s := ebbtest.Scope(t)
		var operands []ebb.Tensor
		for _, shape := range c.shapes {
			operands = append(operands, s.Ones(ebb.Float32, shape...))
		}
		small := s.Child(ebb.WithBudget(32 << 10))
		got, err := ebb.ToSlice[float32](small.Einsum(c.equation, operands...))
		if err := errors.Join(err, small.Close()); err != nil {
			t.Errorf("%.30s: %v", c.equation, err)
		} else if slices.Min(got) != c.each || slices.Max(got) != c.each {
			t.Errorf("%.30s: got %v, want %v everywhere", c.equation, got, c.each)
		}
	}
}

func TestUniqueRowsWithNaN(t *testing.T) {
	s, nan := ebbtest.Scope(t), math.NaN()
	_, inverse, _, _ := s.UniqueAlong(ebb.FromSlice(s, []float64{nan, 2, 1, nan, nan, 1, nan, 2, 1, 5}, 5, 2), 0)
	if got, err := ebb.ToSlice[int64](inverse); err != nil || !slices.Equal(got, []int64{3, 1, 2, 3, 0}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestUniquePassesGradientsToFirstPositions(t *testing.T) {
	s := ebbtest.Scope(t)
	g := s.Gradient(ebb.FromSlice(s, []float64{3, 1, 3, 1}, 4), func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
		values, _, _, _ := s.Unique(x)
		return s.Sum(s.Square(values))
	})
	if got, err := ebb.ToSlice[float64](g); err != nil || !slices.Equal(got, []float64{6, 2, 0, 0}) {
		t.Errorf("got %v, %v", got, err)
	}
}
