package vec

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ebbml/ebb/internal/cpu/isa"
)

func TestRotateGivesTheBitsOfItsTwin(t *testing.T) {
	atEveryLevel(t, func(t *testing.T) {
		r, fences := rand.New(rand.NewPCG(1, 2)), [4]fence{newFence(t), newFence(t), newFence(t), newFence(t)}
		for _, adjacent := range []bool{false, true} {
			atEveryLength(func(n, gap int) {
				x, got := randomize(r, place[float32](fences[0], 2*n, gap), 0, 1), place[float32](fences[1], 2*n, gap)
				cos, sin := randomize(r, place[float32](fences[2], n, gap), 0, 1), randomize(r, place[float32](fences[3], n, gap), 0, 1)
				copy(x[n/2:], specials)
				want, restore := make([]float32, 2*n), isa.Use(isa.None)
				Rotate(want, x, cos, sin, adjacent)
				restore()
				Rotate(got, x, cos, sin, adjacent)
				Rotate(x, x, cos, sin, adjacent)
				fences[1].check(t, 8*n, gap)
				if !slices.EqualFunc(got, want, identical) || !slices.EqualFunc(x, want, identical) {
					t.Fatalf("%d pairs, adjacent %v: got %v, and %v in place, want %v", n, adjacent, got, x, want)
				}
			})
		}
	})
}
