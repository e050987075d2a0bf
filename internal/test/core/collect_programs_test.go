//ebbvet:ignore these programs leave their tensors to collection on purpose

package core_test

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/resident"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/optim"
)

// A carelessProgram does no bookkeeping. It returns a number that its values decide.
type carelessProgram struct {
	name string
	need float64 // MiB, with reference counts
	run  func(s ebb.Scope) float32
}

func number(t ebb.Tensor) float32 {
	v, err := ebb.Item[float32](t)
	if err != nil {
		panic(err)
	}
	return v
}

// grid is 1 MiB.
func grid(s ebb.Scope, seed int) ebb.Tensor {
	return s.Uniform(ebb.NewGenerator(uint64(seed)), ebb.Float32, -1, 1, 512, 512)
}

func diffuse(s ebb.Scope, u ebb.Tensor) ebb.Tensor {
	vertical, horizontal := s.Add(s.Roll(u, 0, 1), s.Roll(u, 0, -1)), s.Add(s.Roll(u, 1, 1), s.Roll(u, 1, -1))
	return s.Add(s.Scale(u, 0.6), s.Scale(s.Add(vertical, horizontal), 0.1))
}

// converge reads in each iteration.
func converge(s ebb.Scope, u ebb.Tensor) ebb.Tensor {
	for range 20 {
		next := diffuse(s, u)
		if number(s.Max(s.Abs(s.Sub(next, u)))) == 0 {
			break
		}
		u = next
	}
	return u
}

type plate struct{ heat ebb.Tensor }

func (p *plate) step(s ebb.Scope) { p.heat = diffuse(s, p.heat) }

// residual is a network whose Forward opens no region. Each activation is 1 MiB.
type residual []*nn.Linear

func newResidual(s ebb.Scope, depth int) (residual, ebb.Tensor) {
	var layers residual
	for i := range depth {
		layers = append(layers, nn.NewLinear(s, ebb.NewGenerator(uint64(i)), 16, 16))
	}
	return layers, s.Reshape(grid(s, 0), -1, 16)
}

func (r residual) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	for _, l := range r {
		x = s.Add(x, s.Relu(l.Forward(s, x)))
	}
	return x
}

// afterNetwork calls f in a region, while the forward pass is queued.
func afterNetwork(f func(s ebb.Scope, y ebb.Tensor) ebb.Tensor) func(ebb.Scope) float32 {
	return func(s ebb.Scope) float32 {
		m, x := newResidual(s, 24)
		return number(s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Mean(f(s, m.Forward(s, x))) }))
	}
}

func train(s ebb.Scope, batches int) float32 {
	m, _ := newResidual(s, 1)
	opt, _ := optim.New(s, nn.Parameters(m), optim.SGD{LR: 0.01})
	data := make([]float32, MiB/4)
	var loss ebb.Tensor
	for i := range batches {
		data[i] = 1
		x := ebb.FromSlice(s, data, -1, 16)
		opt.ZeroGrad(s)
		loss = s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Mean(m.Forward(s, x)) })
		if err := opt.Step(s); err != nil {
			panic(err)
		}
	}
	return number(loss)
}

func loader(s ebb.Scope) <-chan ebb.Tensor {
	batches := make(chan ebb.Tensor, 2)
	go func() {
		defer close(batches)
		for i := range 150 {
			batches <- s.Full(ebb.Float32, float64(i), MiB/4)
		}
	}()
	return batches
}

func inTidy(f func(ebb.Scope) float32) func(ebb.Scope) float32 {
	return func(s ebb.Scope) (result float32) {
		s.Tidy(func(s ebb.Scope) ebb.Tensor { result = f(s); return ebb.Tensor{} })
		return result
	}
}

// repeated makes a program of a loop over one grid.
func repeated(n int, step func(s ebb.Scope, u *ebb.Tensor, i int)) func(ebb.Scope) float32 {
	return func(s ebb.Scope) float32 {
		u := grid(s, 0)
		for i := range n {
			step(s, &u, i)
		}
		return number(s.Sum(s.Abs(u)))
	}
}

func longQueue(n int) func(ebb.Scope) float32 {
	return inTidy(func(s ebb.Scope) float32 {
		v := s.Ones(ebb.Float32, 2048)
		for range n {
			v = s.Add(v, s.Scale(s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Neg(v) }), 1e-4))
		}
		return number(s.Sum(v))
	})
}

var carelessPrograms = []carelessProgram{
	{"a loop that reads", 5, func(s ebb.Scope) float32 { return number(s.Sum(converge(s, grid(s, 0)))) }},
	{"a loop that reads, in Tidy", 5, inTidy(func(s ebb.Scope) float32 { return number(s.Sum(converge(s, grid(s, 0)))) })},
	{"a method that overwrites a field", 5, func(s ebb.Scope) float32 {
		p := &plate{grid(s, 0)}
		for range 20 {
			p.step(s)
		}
		return number(s.Sum(p.heat))
	}},
	{"Replace", 5, repeated(20, func(s ebb.Scope, u *ebb.Tensor, _ int) { s.Replace(u, diffuse(s, *u)) })},
	{"one read after a loop in Tidy", 5, inTidy(repeated(20, func(s ebb.Scope, u *ebb.Tensor, _ int) { *u = diffuse(s, *u) }))},
	{"Tidy in a loop", 3, repeated(100, func(s ebb.Scope, u *ebb.Tensor, _ int) {
		*u = s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Transpose(s.Neg(*u)) })
	})},
	{"Steps in a loop", 3, repeated(100, func(s ebb.Scope, u *ebb.Tensor, _ int) {
		for _, s := range s.Steps(2, u) {
			*u = s.Neg(*u)
		}
	})},
	{"detached tensors", 2, repeated(100, func(s ebb.Scope, u *ebb.Tensor, _ int) { *u = s.Neg(*u).Detach() })},
	{"children that are not closed", 2, repeated(100, func(s ebb.Scope, u *ebb.Tensor, _ int) { *u = s.Child().Neg(*u) })},
	{"roots that are not closed", 2, repeated(100, func(_ ebb.Scope, u *ebb.Tensor, _ int) { *u = ebb.NewScope().Neg(*u) })},
	{"reservations that are not closed", 4, repeated(20, func(s ebb.Scope, u *ebb.Tensor, _ int) {
		*u = s.Child(ebb.WithReservation(2 * MiB)).Neg(*u)
	})},
	{"views that are not closed", 2, repeated(100, func(s ebb.Scope, u *ebb.Tensor, _ int) {
		*u = s.Neg(*u)
		_, _ = ebb.WeakViewOf[float32](*u)
	})},
	{"a new input with a gradient each time", 4, repeated(50, func(s ebb.Scope, u *ebb.Tensor, _ int) {
		x := s.Neg(*u).RequireGrad()
		view := s.Transpose(x)
		s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Abs(view)) })
		*u = x.Grad()
	})},
	{"a sum of slices, in Tidy", 3, func(s ebb.Scope) float32 {
		data := make([]float32, MiB/4)
		return inTidy(repeated(100, func(s ebb.Scope, u *ebb.Tensor, i int) {
			data[i] = 1
			*u = s.Add(*u, ebb.FromSlice(s, data, 512, 512))
		}))(s)
	}},
	{"a metric that is read only at the end", 3, inTidy(func(s ebb.Scope) float32 {
		u, total := grid(s, 0), s.Zeros(ebb.Float32)
		for range 100 {
			u = s.Neg(u)
			total = s.Add(total, s.Min(u))
			number(s.Max(u))
		}
		return number(total)
	})},

	{"a network", 4, func(s ebb.Scope) float32 {
		m, x := newResidual(s, 24)
		return number(s.Mean(m.Forward(s.Child(), x)))
	}},
	{"a network and a read", 4, afterNetwork(func(s ebb.Scope, y ebb.Tensor) ebb.Tensor { number(s.Max(y)); return y })},
	{"a network and Err", 4, afterNetwork(func(s ebb.Scope, y ebb.Tensor) ebb.Tensor { _ = s.Err(); return y })},
	{"a network and an index from it", 4, afterNetwork(func(s ebb.Scope, y ebb.Tensor) ebb.Tensor {
		return s.Take(y, 0, s.AddScalar(s.ArgMax(y, 1), 1))
	})},
	{"a network and a borrowed target", 5, afterNetwork(func(s ebb.Scope, y ebb.Tensor) ebb.Tensor {
		return nn.MSE(s, y, ebb.Borrow(s, make([]float32, y.Len()), y.Shape()...))
	})},
	{"training", 4, func(s ebb.Scope) float32 { return train(s, 60) }},
	{"training in Tidy", 4, inTidy(func(s ebb.Scope) float32 { return train(s, 60) })},

	{"training by hand in Tidy", 7, inTidy(repeated(40, func(s ebb.Scope, u *ebb.Tensor, _ int) {
		w := s.Clone(*u).RequireGrad()
		s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Square(w)) })
		*u = s.Sub(s.StopGradient(w), s.Scale(w.Grad(), 0.01))
	}))},

	{"batches from a channel", 4, func(s ebb.Scope) (sum float32) {
		for x := range loader(s) {
			sum += number(s.Max(x))
		}
		return sum
	}},
	{"batches from a channel, in Tidy", 6, func(s ebb.Scope) float32 {
		batches := loader(s)
		return number(s.Tidy(func(s ebb.Scope) ebb.Tensor {
			sum := s.Zeros(ebb.Float32)
			for x := range batches {
				sum = s.Add(sum, s.Max(s.Roll(x, 0, 1)))
			}
			return sum
		}))
	}},
	{"a child for each batch, in Tidy", 3, inTidy(repeated(100, func(s ebb.Scope, u *ebb.Tensor, _ int) {
		child := s.Child()
		defer child.Close()
		*u = s.Add(*u, child.Ones(ebb.Float32, 512, 512))
	}))},
	{"a ring", 9, func(s ebb.Scope) float32 {
		var ring [8]ebb.Tensor
		for i, s := range s.Steps(100) {
			ring[i%8] = s.Keep(s.Full(ebb.Float32, float64(i), MiB/4))
		}
		return number(s.Max(ring[0])) + number(s.Max(ring[7]))
	}},
	{"a cache", 9, func(s ebb.Scope) float32 {
		cache := map[int]any{}
		for i := range 100 {
			cache[i] = s.Full(ebb.Float32, float64(i), MiB/4)
			delete(cache, i-8)
		}
		return number(s.Max(cache[92].(ebb.Tensor)))
	}},
	{"10,000 iterations with no read", 0.1, longQueue(10_000)},
	{"11,000 iterations with no read", 0.1, longQueue(11_000)},
}

// peaks runs f in a process of its own, and checks how far memory rises by ebb's count and by the system's.
func peaks(t *testing.T, limit int64, f func()) {
	t.Helper()
	skipUnderRace(t, "shadow memory swamps the figures")
	if testing.Short() {
		t.Skip("needs a process of its own")
	}
	if !testkit.IsAlone() {
		testkit.RunAlone(t)
		return
	}
	testkit.AutoCollect(t)
	idle, unknown := resident.Bytes()
	f()
	stats := ebb.ReadStats()
	highest, _ := resident.Peak()
	t.Logf("peak %.1f MiB, resident %.1f MiB more, %d collections", float64(stats.PeakBytes)/MiB, float64(highest-idle)/MiB, stats.Collections)
	if stats.PeakBytes > limit || unknown == nil && highest-idle > limit {
		t.Errorf("the limit is %.1f MiB", float64(limit)/MiB)
	}
	wantNothingLeft(t)
}

// wantNothingLeft checks that the process holds nothing once it has collected.
func wantNothingLeft(t *testing.T) {
	t.Helper()
	ebb.Collect()
	equal(t, "what is left", holdings(ebb.ReadStats()), ebb.Stats{})
}

func TestCarelessProgramsStayFlat(t *testing.T) {
	for _, p := range carelessPrograms {
		t.Run(p.name, func(t *testing.T) {
			peaks(t, int64((1.5*p.need+32)*MiB), func() {
				s := ebb.NewScope()
				p.run(s)
				must(t, s.Close())
			})
		})
	}
}

func TestCarelessProgramsKeepTheirValuesUnderABudget(t *testing.T) {
	for i, p := range carelessPrograms {
		if testing.Short() && i%3 != 0 && !strings.Contains(p.name, "channel") {
			continue
		}
		t.Run(p.name, func(t *testing.T) {
			testkit.CheckHoldings(t)
			defer ebb.Collect()
			run := func(opts ...ebb.Option) float32 {
				s := ebb.NewScope(opts...)
				defer func() { must(t, s.Close()) }()
				return p.run(s)
			}
			want := run()
			testkit.AutoCollect(t)
			equal(t, "the result", run(ebb.WithBudget(int64(max(2*p.need, 8)*MiB))), want)
		})
	}
}

func TestMillionsOfSmallOrphansStayFlat(t *testing.T) {
	count := 300_000
	if os.Getenv("EBB_LONG_TESTS") != "" {
		count = 10_000_000
	}
	for name, orphan := range map[string]func(s ebb.Scope, x ebb.Tensor){
		"scalars":         func(s ebb.Scope, x ebb.Tensor) { s.Add(x, x) },
		"views":           func(s ebb.Scope, x ebb.Tensor) { s.Unsqueeze(x, 0) },
		"borrowed slices": func(s ebb.Scope, _ ebb.Tensor) { ebb.Borrow(s, make([]float32, 16), 16) },
	} {
		for where, in := range map[string]func(func(ebb.Scope) float32) func(ebb.Scope) float32{
			"plain": func(f func(ebb.Scope) float32) func(ebb.Scope) float32 { return f }, "region": inTidy,
		} {
			t.Run(name+"_"+where, func(t *testing.T) {
				peaks(t, 32*MiB, func() {
					s := ebb.NewScope()
					in(func(s ebb.Scope) float32 {
						for x, i := s.Ones(ebb.Float32), 0; i < count; i++ {
							orphan(s, x)
						}
						return 0
					})(s)
					must(t, s.Close())
				})
			})
		}
	}
}

func TestDroppedScopesAndSlicesStayFlat(t *testing.T) {
	peaks(t, 48*MiB, func() {
		for range 50_000 {
			ebb.NewScope().Child().Zeros(ebb.Float32)
		}
		s := ebb.NewScope()
		for range 300 {
			s.Fill(ebb.Borrow(s, make([]float32, MiB/4), -1), 1)
		}
		must(t, s.Close())
	})
	if testkit.IsAlone() {
		equal(t, "lines in the tree of scopes", strings.Count(ebb.ReadTree(), "\n"), 1)
	}
}

// A released value shares its token with a later tensor.
func TestALoopStaysFlatBesideReleasedValues(t *testing.T) {
	for name, c := range map[string]struct {
		bytes, budget int
		meanwhile     bool
	}{
		"of another size":  {bytes: 4, budget: 1 << 30},
		"of the same size": {bytes: 64 * KiB, budget: 1 << 30},
		"under a budget":   {bytes: 64 * KiB, budget: 8 * MiB},
		"made meanwhile":   {bytes: 64 * KiB, budget: 1 << 30, meanwhile: true},
	} {
		t.Run(name, func(t *testing.T) {
			peaks(t, 64*MiB, func() {
				s := ebb.NewScope(ebb.WithBudget(int64(c.budget)))
				var released []ebb.Tensor
				release := func(n int) {
					must(t, s.Do(func(s ebb.Scope) error {
						for range n {
							released = append(released, ones(s, c.bytes))
						}
						return nil
					}))
				}
				for range 5 {
					release(2000)
				}
				x := ones(s, 64*KiB)
				for range 5000 {
					if x = s.AddScalar(x, 1); c.meanwhile {
						release(1)
					}
				}
				wantAll(t, x, 5001)
				must(t, s.Close())
				runtime.KeepAlive(released)
			})
		})
	}
}

func TestALongTapeIsSmall(t *testing.T) {
	const pyTorch = 148 * MiB
	for name, link := range map[string]func(s ebb.Scope, x, w ebb.Tensor) ebb.Tensor{
		"affine":   func(s ebb.Scope, x, w ebb.Tensor) ebb.Tensor { return s.Tanh(s.Add(s.Mul(x, w), w)) },
		"products": func(s ebb.Scope, x, w ebb.Tensor) ebb.Tensor { return s.Mul(s.Mul(s.Mul(x, w), w), w) },
	} {
		t.Run(name, func(t *testing.T) {
			peaks(t, pyTorch, func() {
				s := ebb.NewScope()
				w := s.Ones(ebb.Float32, 4).RequireGrad()
				s.Backward(func(s ebb.Scope) ebb.Tensor {
					x := w
					for range 50_000 {
						x = link(s, x, w)
					}
					return s.Sum(x)
				})
				if name == "products" {
					wantAll(t, w.Grad(), 150_001)
				}
				must(t, s.Close())
			})
		})
	}
}
