package cpu

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/ebbml/ebb/internal/cpu/parallel"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/test/testalloc"
)

var generalCodes = codesFrom(op.Fill, op.ScatterAdd)

// sample prepares any operation along one axis of a matrix that layout makes.
func sample(t *testing.T, r *rand.Rand, code op.Code, d op.DType, axis int, layout func(op.DType) tensor) *trial {
	t.Helper()
	input := func(d op.DType) tensor { return layout(d).randomize(r) }
	args := numbers{axis: axis, count: 1, first: 1, second: 3}.of(code)
	switch x := layout(d); {
	case code < op.Copy:
		if code == op.Arange {
			args.Arange().Step = 1e-4
		}
		out := dense(d, x.Dims()...)
		return prepare(t, code, args, &out)
	case code == op.Copy:
		out := dense(typesOf(code)[r.IntN(len(typesOf(code)))], x.Dims()...)
		return prepare(t, code, args, &out, input(d))
	case code <= op.Where:
		return prepare(t, code, args, nil, elementwiseInputs(code, d, input)...)
	case code == op.LayerNorm:
		weight := scattered(r, d, true, x.Shape[1]).randomize(r)
		return prepare(t, code, args, nil, input(d), weight, weight)
	case code == op.RMSNorm:
		return prepare(t, code, args, nil, input(d), scattered(r, d, true, x.Shape[1]).randomize(r))
	case code == op.Rotary:
		angles := func() tensor { return scattered(r, d, true, x.Shape[1]/2).randomize(r) }
		return prepare(t, code, args, nil, input(d), angles(), angles())
	case code >= op.Take:
		positions := layout(op.Int32)
		if code == op.Take {
			positions = dense(op.Int64, x.Shape[axis])
		}
		in := []tensor{input(d), positions.fill(func(int) float64 { return float64(r.IntN(x.Shape[axis])) })}
		if code >= op.Scatter {
			in = append(in, input(d))
		}
		return prepare(t, code, args, nil, in...)
	}
	return prepare(t, code, args, nil, input(d))
}

// results returns the bytes of the outputs, which are dense.
func (c *trial) results() (all []byte) {
	for _, out := range c.Out {
		all = append(all, slice[byte](out.Data, out.Len()*out.DType.Size())...)
	}
	return all
}

// sharesDriver reports whether code differs from Add or Where only in its loop.
func sharesDriver(code op.Code) bool { return code > op.Copy && code < op.Where && code != op.Add }

// forLargeCases calls f with operations on enough elements to share out.
func forLargeCases(t *testing.T, f func(*testing.T, *trial)) {
	defer parallel.SetThreads(0)
	shapes := [][]int{{401, 353}, {2, 70001}, {70001, 2}, {4001, 37}}
	for _, code := range generalCodes {
		if sharesDriver(code) && code%8 != 0 {
			continue
		}
		t.Run(code.String(), func(t *testing.T) {
			r := rand.New(rand.NewPCG(uint64(code), 2))
			rounds := 8
			if testing.Short() || testalloc.UnderRace() || sharesDriver(code) {
				rounds = 1
			}
			for round := range rounds {
				types := typesOf(code)
				if round%2 == 0 {
					types = types[:1] // float32 has the most paths
				}
				d, shape := types[r.IntN(len(types))], shapes[round/2]
				f(t, sample(t, r, code, d, r.IntN(2), func(d op.DType) tensor { return scattered(r, d, false, shape...) }))
			}
		})
	}
}

func TestResultsIgnoreThreadsAndAddresses(t *testing.T) {
	forLargeCases(t, func(t *testing.T, c *trial) {
		parallel.SetThreads(1)
		c.run(t)
		want := c.results()
		for _, threads := range []int{2, 5} {
			parallel.SetThreads(threads)
			for i, x := range c.inputs {
				c.In[i].Data = x.clone(threads + i).Data
			}
			for i, out := range c.Out {
				c.outputs[i] = allocate(out, threads)
				c.Out[i] = c.outputs[i].Array
			}
			if c.run(t); !bytes.Equal(c.results(), want) {
				t.Fatalf("%v differs with %d threads", c, threads)
			}
		}
	})
}

func TestWarmKernelsDoNotAllocate(t *testing.T) {
	if testalloc.UnderRace() {
		t.Skip("sync.Pool drops items under the race detector")
	}
	check := func(t *testing.T, c *trial) {
		c.host.clean = true
		if n := testalloc.PerRun(3, func() { _ = c.try() }); n != 0 {
			t.Errorf("%v allocates %v times", c, n)
		}
	}
	forRandomCases(t, 2, generalCodes, func(t *testing.T, r *rand.Rand, code op.Code, d op.DType) {
		check(t, sample(t, r, code, d, r.IntN(2), func(d op.DType) tensor { return scattered(r, d, true, 9, 70) }))
	})
	parallel.SetThreads(3)
	forLargeCases(t, check)
}

func TestInPlace(t *testing.T) {
	codes := slices.DeleteFunc(slices.Clone(generalCodes), func(code op.Code) bool { return !code.Spec().InPlace })
	forRandomCases(t, 4, codes, func(t *testing.T, r *rand.Rand, code op.Code, d op.DType) {
		shape := [][]int{{3, 5}, {1, 1}, {40, 130}, {2, 20000}}[r.IntN(4)]
		c := sample(t, r, code, d, r.IntN(2), func(d op.DType) tensor {
			if r.IntN(4) > 0 {
				return dense(d, shape...)
			}
			return scattered(r, d, true, shape...)
		})
		c.run(t)
		want := c.results()
		for i, x := range c.inputs {
			if x.Rank == 2 && x.IsDense() && x.DType.Size() == c.Out[0].DType.Size() {
				shared := x.clone(0)
				c.In[i].Data, c.Out[0].Data, c.outputs[0] = shared.Data, shared.Data, shared
				if c.run(t); !bytes.Equal(c.results(), want) {
					t.Fatalf("%v differs over input %d", c, i)
				}
				c.In[i].Data = x.Data
			}
		}
	})
}

func TestNormsOverTheirWeight(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 5))
	for _, code := range []op.Code{op.LayerNorm, op.RMSNorm} {
		x, weight := dense(op.Float32, 20).randomize(r), dense(op.Float32, 10).randomize(r)
		x.Shape[0], x.Strides[0] = 10, 2
		want := apply(t, code, op.Pack(op.NormArgs{}), x, weight).values()
		c := prepare(t, code, op.Pack(op.NormArgs{}), &weight, x, weight)
		expect(t, c, c.run(t), want, 0)
	}
}

func TestLongKernelsPollAndStop(t *testing.T) {
	const n = 1 << 19
	for _, code := range generalCodes {
		r := rand.New(rand.NewPCG(uint64(code), 3))
		if sharesDriver(code) {
			continue
		}
		for _, shape := range [][]int{{1, n}, {n / 64, 64}} {
			c := sample(t, r, code, typesOf(code)[0], 1, func(d op.DType) tensor {
				if d == op.Int32 || code == op.Sort {
					return dense(d, shape...)
				}
				x := dense(d, 1, shape[1])
				x.Shape[0], x.Strides[0] = shape[0], 0
				return x
			})
			c.host.cancelAt = 1 << 62
			if err := c.try(); err != nil {
				t.Fatalf("%v: %v", c, err)
			}
			polls := c.host.polls.Swap(0)
			if polls < n/pieceLen-1 {
				t.Errorf("%v polled only %d times", c, polls)
			}
			for _, c.host.cancelAt = range []int64{1, polls / 2, polls} {
				err := c.try()
				if late := c.host.polls.Swap(0) - c.host.cancelAt; !errors.Is(err, errCancelled) || late >= int64(parallel.Threads()) {
					t.Errorf("%v, cancelled at poll %d, polled %d more times and gave %v", c, c.host.cancelAt, late, err)
				}
			}
			if testalloc.UnderRace() || testing.Short() {
				break
			}
		}
	}
}

func TestRefusedMemoryIsReported(t *testing.T) {
	refused := errors.New("no memory")
	forRandomCases(t, 1, generalCodes, func(t *testing.T, r *rand.Rand, code op.Code, d op.DType) {
		c := sample(t, r, code, d, 0, func(d op.DType) tensor { return scattered(r, d, true, 30, 20) })
		c.run(t)
		borrowed := c.host.lent > 0
		c.host.refuse = refused
		if err := c.try(); errors.Is(err, refused) != borrowed {
			t.Errorf("%v borrows: %v, and gave %v", c, borrowed, err)
		}
	})
}

func TestOnlyScratchThatGrowsIsCharged(t *testing.T) {
	x := dense(op.Float32, 1<<18)
	for code, want := range map[op.Code]int{op.Sort: 16 * x.Len(), op.TopK: 0, op.Softmax: 0, op.Sum: 0} {
		c := prepare(t, code, numbers{count: 50}.of(code), nil, x)
		if c.run(t); c.host.temp != want {
			t.Errorf("%v was charged %d bytes, want %d", code, c.host.temp, want)
		}
	}
}

func TestBadPositionsAreRefused(t *testing.T) {
	forRandomCases(t, 16, codesFrom(op.Take, op.ScatterAdd), func(t *testing.T, r *rand.Rand, code op.Code, d op.DType) {
		c := sample(t, r, code, d, r.IntN(2), func(d op.DType) tensor { return scattered(r, d, true, 12, 12) })
		positions := c.inputs[1]
		write(positions.DType, positions.address(r.IntN(positions.Len())), []float64{-1, 12, 1<<31 - 1, -1 << 31}[r.IntN(4)])
		if err := c.try(); !errors.Is(err, op.ErrIndex) {
			t.Errorf("%v gave %v", c, err)
		}
		c.checkGaps(t)
	})
	if err := prepare(t, op.Take, op.Along(0), nil, dense(op.Float32, 0, 3), vector(op.Int64, 0)).try(); !errors.Is(err, op.ErrIndex) {
		t.Errorf("taking from an empty axis gave %v", err)
	}
}

func TestConcurrentCallers(t *testing.T) {
	var callers sync.WaitGroup
	for _, code := range []op.Code{op.Add, op.Copy, op.Sum, op.Softmax, op.Sort, op.Take} {
		r := rand.New(rand.NewPCG(uint64(code), 4))
		c := sample(t, r, code, op.Float16, 0, func(d op.DType) tensor { return scattered(r, d, false, 400, 400) })
		c.run(t)
		want := c.results()
		callers.Go(func() {
			for range 5 {
				if err := c.try(); err != nil || !bytes.Equal(c.results(), want) {
					t.Errorf("%v differs beside other calls; error: %v", c, err)
				}
			}
		})
	}
	callers.Wait()
}
