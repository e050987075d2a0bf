package ops

import (
	"sync"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// A twister is the generator MT19937, seeded as NumPy's RandomState is. ONNX's own cases fix the mask
// that Dropout draws from a seed, and it comes from there.
type twister struct {
	mu    sync.Mutex
	state [624]uint32
	at    int
}

func newTwister(seed uint32) *twister {
	g := new(twister)
	for i := range g.state {
		g.state[i] = seed
		seed = 1812433253*(seed^seed>>30) + uint32(i+1)
	}
	return g
}

func (g *twister) next() uint32 {
	following := (g.at + 1) % len(g.state)
	x := g.state[g.at]&0x80000000 | g.state[following]&0x7fffffff
	x = g.state[(g.at+397)%len(g.state)] ^ x>>1 ^ x&1*0x9908b0df
	g.state[g.at], g.at = x, following
	x ^= x >> 11
	x ^= x << 7 & 0x9d2c5680
	x ^= x << 15 & 0xefc60000
	return x ^ x>>18
}

// mask draws bools with the shape of the first input, of which a ratio are false.
func (g *twister) mask(c *graph.Call, ratio float64) ebb.Tensor {
	kept := c.Zeros(ebb.Bool, c.Shape(0)...)
	c.Check(ebb.With(kept, func(kept []bool) {
		g.mu.Lock()
		defer g.mu.Unlock()
		for i := range kept {
			high, low := uint64(g.next()>>5), uint64(g.next()>>6)
			kept[i] = float64(high<<26|low)*0x1p-53 >= ratio
		}
	}))
	return kept
}
