package core_test

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ebbml/ebb"
)

func together(n int, f func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { f(i) })
	}
	all.Wait()
}

func TestManyGoroutinesAllocateInOneScope(t *testing.T) {
	root := newScope(t)
	work := func(s ebb.Scope) error {
		sums := make([]ebb.Tensor, 16)
		together(len(sums), func(i int) {
			x := s.Full(ebb.Float32, float64(i), 8)
			for _, s := range s.Steps(100, &x) {
				x = s.AddScalar(x, 1)
			}
			sums[i] = s.Sum(x)
		})
		wantValues(t, s.Sum(s.Stack(0, sums...)), 8*(16*100+120))
		return s.Err()
	}
	must(t, root.Do(work))
	equal(t, "holdings", holdings(root.Stats()), ebb.Stats{})
	must(t, work(root))
}

func TestSiblingsCloseInTheOrderTheyOpened(t *testing.T) {
	root := newScope(t)
	a, b := root.Child(), root.Child()
	x, y := vector(a, 1), vector(b, 2)
	must(t, a.Close())
	wantError(t, x.Err(), ebb.ErrReleased)
	wantValues(t, y, 2)
	must(t, b.Close())
	equal(t, "holdings", holdings(root.Stats()), ebb.Stats{})
}

func TestPendingTensorsPassBetweenGoroutines(t *testing.T) {
	root := newScope(t)
	turns := [2]chan ebb.Tensor{make(chan ebb.Tensor, 1), make(chan ebb.Tensor, 1)}
	turns[0] <- vector(root, 0)
	// Each queue comes to depend on the other at every step.
	together(2, func(i int) {
		if err := root.Do(func(s ebb.Scope) error {
			for range 500 {
				turns[1-i] <- s.Keep(s.AddScalar(<-turns[i], 1))
			}
			return nil
		}); err != nil {
			t.Error(err)
		}
	})
	wantValues(t, <-turns[0], 1000)
}

func TestCrossedWritesNeitherDeadlockNorTear(t *testing.T) {
	root := newScope(t)
	xs := [2]ebb.Tensor{ones(root, 4*KiB), root.Zeros(ebb.Float32, KiB)}
	together(6, func(i int) {
		for _, s := range root.Steps(300) {
			s.Assign(xs[i%2], s.AddScalar(xs[1-i%2], 1))
			copied := s.Clone(xs[i%2])
			if spread, err := ebb.Item[float32](s.Sub(s.Max(copied), s.Min(copied))); err != nil || spread != 0 {
				t.Errorf("a write was seen half done: %v, %v", spread, err)
			}
		}
	})
	must(t, root.Err())
}

func TestGoroutinesAppendToOneTensor(t *testing.T) {
	root := newScope(t)
	for range 200 {
		must(t, root.Do(func(s ebb.Scope) error {
			base, results := roomy(s), make([]ebb.Tensor, 4)
			together(len(results), func(i int) {
				own := s.Child()
				results[i] = own.Concat(0, base, vector(own, float32(i)))
				own.Fill(own.Slice(results[i], 0, 0, 1), float64(i))
			})
			for i, x := range results {
				wantValues(t, x, float32(i), 2, 3, float32(i))
			}
			return nil
		}))
	}
}

// Every element of a tagged tensor is its tag, so a wrong value shows.
type tagged struct {
	ebb.Tensor
	tag float32
}

func TestClosingAndReleasingWhileOthersCompute(t *testing.T) {
	root := newScope(t, ebb.WithBudget(256*MiB))
	var scopes [4]atomic.Pointer[ebb.Scope]
	var tensors [8]atomic.Pointer[tagged]
	for i := range scopes {
		scopes[i].Store(new(root.Child()))
	}
	for i := range tensors {
		tensors[i].Store(&tagged{ones(root, 64), 1})
	}
	var checked, refused atomic.Int64
	check := func(x tagged, values []float32, err error) {
		if errors.Is(err, ebb.ErrReleased) || errors.Is(err, ebb.ErrClosed) {
			refused.Add(1)
			return
		}
		checked.Add(1)
		if err != nil || values[0] != x.tag || values[len(values)-1] != x.tag {
			t.Errorf("got %v, %v; want all %v", values, err, x.tag)
		}
	}
	together(8, func(worker int) {
		rng := rand.New(rand.NewPCG(uint64(worker), 2))
		for range 4000 {
			scope, slot := &scopes[rng.IntN(len(scopes))], &tensors[rng.IntN(len(tensors))]
			s, x := *scope.Load(), *tensors[rng.IntN(len(tensors))].Load()
			switch rng.IntN(16) {
			case 0:
				_ = scope.Swap(new(root.Child())).Close()
			case 1:
				// Others get to use a region, and to go on using it once it has ended.
				_ = s.Do(func(r ebb.Scope) error {
					old := scope.Swap(&r)
					slot.Store(&tagged{r.AddScalar(x.Tensor, 1), x.tag + 1})
					runtime.Gosched()
					scope.CompareAndSwap(&r, old)
					return nil
				})
			case 2:
				x.Release()
			case 3:
				s.Keep(s.Adopt(x.Tensor))
			case 4:
				s.Replace(&x.Tensor, s.Clone(x.Tensor))
				slot.Store(&x)
			case 5, 6, 7:
				tag := float32(rng.IntN(1000))
				slot.Store(&tagged{s.Full(ebb.Float32, float64(tag), 16), tag})
			case 8:
				slot.Store(&tagged{s.Concat(0, x.Tensor, s.Slice(x.Tensor, 0, 0, 1)), x.tag})
			case 9:
				slot.Store(&tagged{s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Neg(s.Neg(s.Share(x.Tensor))) }), x.tag})
			case 10:
				s.Into(x.Tensor, func(s ebb.Scope) ebb.Tensor { return s.Abs(x.Tensor) })
			case 11:
				if v, err := ebb.ViewOf[float32](x.Tensor); err == nil {
					x.Release()
					check(x, []float32{v.At(0)}, v.Err())
					v.Close()
				}
			case 12:
				s.Stats()
				root.Tree()
			default:
				values, err := ebb.ToSlice[float32](x.Tensor)
				check(x, values, err)
			}
		}
	})
	if checked.Load() < 500 || refused.Load() < 500 {
		t.Fatalf("%d values and %d refusals test too little", checked.Load(), refused.Load())
	}
}
