//go:build !noasm

package torch

import (
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/internal/test/enginetest"
)

// The kernel computes its indices inside a parallel loop, so nothing can check them beforehand.
func TestABadIndexInAParallelLoopIsAnError(t *testing.T) {
	enginetest.Check(t)
	s := ebbtest.Scope(t)
	for _, threads := range []int{1, 2, 5} {
		m, err := Load(s, exported(t, "trouble.pt2"), engine.WithThreads(threads))
		must(t, err)
		var callers sync.WaitGroup
		for seed := range uint64(3) {
			callers.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				for range 20 {
					// One thread fails, or several, or all, in either loop or in both.
					ids, angles := make([]int64, 40), make([]float32, 40)
					for range 1 + random.IntN(3)*random.IntN(20) {
						if i := random.IntN(len(ids)); random.IntN(2) == 0 {
							ids[i] = []int64{10, -100, 1 << 40}[random.IntN(3)]
						} else {
							angles[i] = 11
						}
					}
					err := s.Do(func(s ebb.Scope) error {
						return m.ForwardAll(s, []ebb.Tensor{ebb.FromSlice(s, ids, len(ids)), ebb.FromSlice(s, angles, len(angles))}, nil)[0].Err()
					})
					if !errors.Is(err, ebb.ErrIndex) && (err == nil || !strings.Contains(err.Error(), "standard error")) {
						t.Errorf("with %d threads, %v and %v gave %v", threads, ids, angles, err)
					}
					if err := enginetest.MatchesReference(s, m, exported(t, "trouble.npz")); err != nil {
						t.Errorf("with %d threads, the next run: %v", threads, err)
					}
				}
			})
		}
		callers.Wait()
	}
}
