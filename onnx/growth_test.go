package onnx_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testkit"
)

// Each model gives n copies of -x. What Go allocates stands for the work, since it does not depend on the machine.
func TestWorkGrowsWithTheModel(t *testing.T) {
	count := func(n int) proto { return initializer("n", i64, int64(n)) }
	flat := slices.Concat(initializer("flat", i64, int64(-1), 1), node("Reshape", "stacked flat", "y"), outputs("y"))
	for name, model := range map[string]func(n int) proto{
		"appending to a sequence": func(n int) proto {
			body := graphAttribute("body", untyped("i go a"), node("Neg", "x", "item"), node("SequenceInsert", "a item", "b"), outputs("go b"))
			return modelOf(floatInput, count(n), node("SequenceEmpty", "", "empty"), node("Loop", "n _ empty", "list", body),
				node("ConcatFromSequence", "list", "y", intAttribute("axis", 0)), outputs("y"))
		},
		"stacking in a loop": func(n int) proto {
			return modelOf(floatInput, count(n), node("Loop", "n _", "stacked", graphAttribute("body", untyped("i go"), node("Neg", "x", "b"), outputs("go b"))), flat)
		},
		"mapping a sequence": func(n int) proto {
			return modelOf(floatInput, initializer("n", i64, int64(n), 1), node("Expand", "x n", "all"), node("SplitToSequence", "all", "parts"),
				node("SequenceMap", "parts", "list", graphAttribute("body", untyped("a"), node("Neg", "a", "b"), outputs("b"))),
				node("ConcatFromSequence", "list", "y", intAttribute("axis", 0)), outputs("y"))
		},
		"a node with many inputs": func(n int) proto {
			var copies, names []byte
			for i := range n {
				copies, names = append(copies, node("Identity", "a", fmt.Sprint(i))...), fmt.Append(names, i, " ")
			}
			return modelOf(floatInput, node("Neg", "x", "a"), copies, node("Concat", string(names), "y", intAttribute("axis", 0)), outputs("y"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			allocated := func(n int) uint64 {
				s, data := testkit.Scope(t), model(n)
				var before, after runtime.MemStats
				// Two collections empty the pools, which would serve the small model and not the large one.
				runtime.GC()
				runtime.GC()
				runtime.ReadMemStats(&before)
				testkit.WantValues(t, loaded(t, s, data).Forward(s, s.Ones(ebb.Float32, 1)), slices.Repeat([]float32{-1}, n)...)
				runtime.ReadMemStats(&after)
				return after.TotalAlloc - before.TotalAlloc
			}
			if small, large := allocated(500), allocated(8000); large > 48*small {
				t.Errorf("500 take %d bytes, and 16 times as many take %d", small, large)
			}
		})
	}
}

// Neither kind of growth is charged to a budget.
func TestSequencesCannotGrowForEver(t *testing.T) {
	nesting := modelOf(floatInput, node("SequenceConstruct", "x", "one"), outputs("y"), node("Loop", "_ _ one", "y",
		graphAttribute("body", untyped("i go a"), node("SequenceMap", "one", "b", graphAttribute("body", untyped("item"), outputs("a"))), outputs("go b"))))
	full := modelOf(floatInput, outputs("y"), node("SequenceConstruct", string(slices.Repeat([]byte("x "), 1<<20)), "full"), node("SequenceInsert", "full x", "y"))
	for want, data := range map[string]proto{"not a tensor": nesting, "over 1048576 items": full} {
		s := testkit.Scope(t)
		_, err := loaded(t, s, data).Run(s, map[string]any{"x": s.Ones(ebb.Float32, 1)})
		testkit.WantError(t, err, ebb.ErrShape, want)
	}
}
