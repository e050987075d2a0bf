package gpu_test

import (
	"fmt"
	"testing"

	"github.com/ebbml/ebb"
)

func TestCastsGiveTheBitsOfTheCPU(t *testing.T) {
	w := newComparison(t)
	for _, from := range everyType {
		for _, to := range everyType {
			w.check(fmt.Sprint("from ", from), nil, func(s ebb.Scope) ebb.Tensor { return s.Cast(anyBits(s, 1, from, 4099), to) })
		}
	}
}

func TestCopiesBetweenLayouts(t *testing.T) {
	w := newComparison(t)
	// Each makes a view of the shape [3, 36, 68], and returns its storage too.
	type view = func(fresh func(...int) ebb.Tensor, s ebb.Scope) (view, whole ebb.Tensor)
	permuted := func(shape []int, order ...int) view {
		return func(fresh func(...int) ebb.Tensor, s ebb.Scope) (ebb.Tensor, ebb.Tensor) {
			whole := fresh(shape...)
			return s.Transpose(whole, order...), whole
		}
	}
	sliced := func(start, step, width int) view {
		return func(fresh func(...int) ebb.Tensor, s ebb.Scope) (ebb.Tensor, ebb.Tensor) {
			whole := fresh(3, 36, width)
			return s.SliceStep(whole, 2, start, start+68*step, step), whole
		}
	}
	views := map[string]view{
		"dense": permuted([]int{3, 36, 68}, 0, 1, 2), "transposed": permuted([]int{3, 68, 36}, 0, 2, 1),
		"rows swapped": permuted([]int{36, 3, 68}, 1, 0, 2), "channels last": permuted([]int{36, 68, 3}, 2, 0, 1),
		"rows of words": sliced(4, 1, 76), "odd rows": sliced(1, 1, 71), "gapped": sliced(0, 2, 136),
	}
	for _, types := range [][2]ebb.DType{{ebb.Uint8, ebb.Uint8}, {ebb.BFloat16, ebb.BFloat16}, {ebb.Int64, ebb.Int64}, {ebb.Float32, ebb.Float16}} {
		for dstName, dstView := range views {
			into := func(s ebb.Scope) (ebb.Tensor, ebb.Tensor) {
				return dstView(func(shape ...int) ebb.Tensor { return anyBits(s, 1, types[1], shape...) }, s)
			}
			w.check("filling "+dstName, nil, func(s ebb.Scope) ebb.Tensor {
				dst, whole := into(s)
				s.Fill(dst, 77)
				return whole
			})
			for srcName, srcView := range views {
				w.check(srcName+" to "+dstName, nil, func(s ebb.Scope) ebb.Tensor {
					dst, whole := into(s)
					src, _ := srcView(func(shape ...int) ebb.Tensor { return anyBits(s, 2, types[0], shape...) }, s)
					s.Into(dst, func(s ebb.Scope) ebb.Tensor { return s.Cast(src, types[1]) })
					return whole
				})
			}
		}
	}
}
