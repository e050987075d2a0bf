package ebb_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/ebbml/ebb"
)

func Example() {
	s := ebb.NewScope()
	defer s.Close()

	a := ebb.FromSlice(s, []float32{1, 2, 3, 4, 5, 6}, 2, 3)
	gram := s.Tidy(func(s ebb.Scope) ebb.Tensor {
		return s.Sqrt(s.MatMul(a, s.Transpose(a)))
	})
	fmt.Printf("%.2f\n", gram)
	// Output:
	// float32[2 2]
	// [[3.74 5.66]
	//  [5.66 8.77]]
}

// A loop that overwrites a tensor frees each old value, and appends in place.
func ExampleScope_Steps() {
	s := ebb.NewScope()
	defer s.Close()

	x, delta := s.Zeros(ebb.Float32, 0, 256), s.Ones(ebb.Float32, 1, 256)
	for _, s := range s.Steps(1000, &x) {
		x = s.Concat(0, x, delta)
	}
	stats := s.Stats()
	fmt.Println(x.Shape(), stats.LiveTensors, "tensors,", stats.Allocations, "allocations")
	// Output: [1000 256] 3 tensors, 8 allocations
}

// Replace does the same for a variable that lives longer than any loop.
func ExampleScope_Replace() {
	s := ebb.NewScope()
	defer s.Close()

	var history struct{ total ebb.Tensor }
	history.total = s.Zeros(ebb.Float32)
	add := func(v float64) error {
		return s.Do(func(s ebb.Scope) error {
			s.Replace(&history.total, s.AddScalar(history.total, v))
			return nil
		})
	}
	fmt.Println(add(1), add(2), add(3))
	fmt.Println(history.total, s.Stats().LiveTensors)
	// Output:
	// <nil> <nil> <nil>
	// float32[] 6 1
}

// Temporaries go after their last use, so fifty results need one buffer.
func ExampleScope_Tidy() {
	s := ebb.NewScope()
	defer s.Close()

	x := s.Ones(ebb.Float32, 4<<20) // 16 MiB
	s.Tidy(func(s ebb.Scope) ebb.Tensor {
		y := x
		for range 50 {
			y = s.Add(y, x)
		}
		return y
	})
	fmt.Println(s.Stats().PeakBytes>>20, "MiB at peak")
	// Output: 32 MiB at peak
}

// A gradient is one handle that its tensor owns, and releasing it loses nothing.
func ExampleTensor_Grad() {
	s := ebb.NewScope()
	defer s.Close()

	w := ebb.FromSlice(s, []float32{1, 2}, 2).RequireGrad()
	s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Mul(w, w)) }).Release()
	first := w.Grad()
	fmt.Println(w.Grad() == first)
	first.Release()
	fmt.Println(w.Grad())
	w.Release()
	fmt.Println(s.Stats().LiveBytes)
	// Output:
	// true
	// float32[2] [2 4]
	// 0
}

// ZeroGrad writes zeros, so it clears a NaN, and it works on a scalar.
func ExampleScope_ZeroGrad() {
	s := ebb.NewScope()
	defer s.Close()

	w := s.Ones(ebb.Float32).RequireGrad()
	s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Scale(w, math.NaN()) })
	fmt.Println(w.Grad())
	s.ZeroGrad(w)
	fmt.Println(w.Grad())
	// Output:
	// float32[] NaN
	// float32[] 0
}

func ExampleScope_Backward() {
	s := ebb.NewScope()
	defer s.Close()

	w := s.Zeros(ebb.Float32).RequireGrad()
	for _, s := range s.Steps(30) {
		s.ZeroGrad(w)
		s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Square(s.AddScalar(w, -3)) })
		s.Assign(w, s.Sub(w, s.Scale(w.Grad(), 0.25)))
	}
	fmt.Println(w, s.Err())
	// Output: float32[] 3 <nil>
}

// The last operation writes into a buffer that you already have.
func ExampleScope_Into() {
	s := ebb.NewScope()
	defer s.Close()

	result := make([]float32, 4)
	x, out := ebb.FromSlice(s, []float32{1, 2, 3, 4}, 2, 2), ebb.Borrow(s, result, 2, 2)
	before := s.Stats()
	s.Into(out, func(s ebb.Scope) ebb.Tensor { return s.MatMul(x, x) })
	fmt.Println(result, s.Stats() == before)
	// Output: [7 10 15 22] true
}

// A view takes a copy when its storage goes, so it cannot dangle.
func ExampleViewOf() {
	s := ebb.NewScope()
	v, err := ebb.ViewOf[float32](s.Arange(ebb.Float32, 0, 5, 1))
	fmt.Println(v.At(3), v.IsNative(), err)
	s.Close()
	fmt.Println(v.At(3), v.IsNative())
	// Output:
	// 3 true <nil>
	// 3 false
}

// A scope is a value, so work on other goroutines lands in the scope that it is given.
func ExampleScope_Child() {
	s := ebb.NewScope()
	defer s.Close()

	request := s.Child()
	var workers sync.WaitGroup
	for range 4 {
		workers.Go(func() { request.Ones(ebb.Float32, 1024) })
	}
	workers.Wait()
	fmt.Println(s.Stats().LiveTensors)
	request.Close()
	fmt.Println(s.Stats().LiveTensors)
	// Output:
	// 4
	// 0
}

// A budget fails one request, and not the process.
func ExampleWithBudget() {
	server := ebb.NewScope()
	defer server.Close()

	request := server.Child(ebb.WithBudget(1 << 20))
	request.Zeros(ebb.Float32, 1<<20)
	fmt.Println(errors.Is(request.Close(), ebb.ErrOutOfMemory), server.Err())
	// Output: true <nil>
}

// Under overload, requests queue for memory.
func ExampleWithReservation() {
	server := ebb.NewScope(ebb.WithBudget(2 << 20))
	defer server.Close()

	var requests sync.WaitGroup
	errs := make([]error, 100)
	for i := range errs {
		requests.Go(func() {
			s := server.Child(ebb.WithReservation(1<<20), ebb.WithContext(context.Background()))
			s.Ones(ebb.Uint8, 1<<20)
			errs[i] = s.Close()
		})
	}
	requests.Wait()
	fmt.Println(errors.Join(errs...), server.Stats().PeakBytes <= 2<<20)
	// Output: <nil> true
}

// An error travels with its tensor, so a formula needs one check.
func ExampleScope_Do() {
	s := ebb.NewScope()
	defer s.Close()

	err := s.Do(func(s ebb.Scope) error {
		x := s.Ones(ebb.Float32, 2, 3)
		_, err := ebb.Item[float32](s.Sum(s.Relu(s.MatMul(x, x))))
		return err
	})
	fmt.Println(errors.Is(err, ebb.ErrShape), s.Err())
	// Output: true <nil>
}

// Keep lets a region have more than one result.
func ExampleScope_Keep() {
	s := ebb.NewScope()
	defer s.Close()

	x := ebb.FromSlice(s, []float32{1, 2, 6}, -1)
	var mean ebb.Tensor
	centred := s.Tidy(func(s ebb.Scope) ebb.Tensor {
		mean = s.Keep(s.Mean(x))
		return s.Sub(x, mean)
	})
	fmt.Println(mean, centred)
	// Output: float32[] 3 float32[3] [-2 -1 3]
}

// A detached tensor outlives its scope, until it is released or adopted.
func ExampleTensor_Detach() {
	first := ebb.NewScope()
	x := first.Ones(ebb.Float32, 2).Detach()
	first.Close()

	second := ebb.NewScope()
	fmt.Println(second.Adopt(x))
	second.Close()
	fmt.Println(errors.Is(x.Err(), ebb.ErrReleased))
	// Output:
	// float32[2] [1 1]
	// true
}

// The loop carries a window of the last three values, and frees each that leaves it.
func ExampleScope_StepsFunc() {
	s := ebb.NewScope()
	defer s.Close()

	var window []ebb.Tensor
	carried := func(yield func(ebb.Tensor) bool) { slices.Values(window)(yield) }
	for i, s := range s.StepsFunc(1000, carried) {
		window = append(window[max(0, len(window)-2):], s.Full(ebb.Int64, float64(i)))
	}
	fmt.Println(window, s.Stats().LiveTensors)
	// Output: [int64[] 997 int64[] 998 int64[] 999] 3
}

// The results are stored as if all at once, so each may read the others' destinations.
func ExampleScope_IntoAll() {
	s := ebb.NewScope()
	defer s.Close()

	a, b := s.Zeros(ebb.Int64), s.Ones(ebb.Int64)
	for range 10 {
		s.IntoAll([]ebb.Tensor{a, b}, func(s ebb.Scope) []ebb.Tensor { return []ebb.Tensor{b, s.Add(a, b)} })
	}
	fmt.Println(a, b)
	// Output: int64[] 55 int64[] 89
}

// A loop stops when its scope's context ends.
func ExampleWithContext() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	s := ebb.NewScope(ebb.WithContext(ctx))
	defer s.Close()

	for i := range s.Steps(-1) {
		if i == 3 {
			cancel()
		}
	}
	fmt.Println(errors.Is(s.Err(), context.Canceled))
	// Output: true
}

func ExampleScope_Tree() {
	server := ebb.NewScope(ebb.WithName("server"))
	defer server.Close()
	request := server.Child(ebb.WithName("request"), ebb.WithBudget(1<<20))
	defer request.Close()

	request.Ones(ebb.Float32, 1024)
	fmt.Print(server.Tree())
	// Output:
	// scope "server": 4 KiB live, 4 KiB at peak; own tensors: 0
	//   scope "request": 4 KiB live, 4 KiB at peak, budget 1 MiB; own tensors: 1
}

func ExampleFromSlice() {
	s := ebb.NewScope()
	defer s.Close()

	matrix := ebb.FromSlice(s, []float32{1, 2, 3, 4, 5, 6}, 2, -1)
	fmt.Println(matrix.Shape())
	fmt.Println(ebb.ToSlice[float32](s.Sum(matrix, 0)))
	fmt.Println(ebb.Item[float32](s.Max(matrix)))
	// Output:
	// [2 3]
	// [5 7 9] <nil>
	// 6 <nil>
}

// A borrowed slice and its tensor are the same memory.
func ExampleBorrow() {
	s := ebb.NewScope()
	defer s.Close()

	data := []float32{1, 2, 3, 4}
	s.Fill(s.Slice(ebb.Borrow(s, data, -1), 0, 1, 3), 0)
	fmt.Println(data, s.Stats().LiveBytes)
	// Output: [1 0 0 4] 0
}

// Go code works on a tensor's own memory.
func ExampleWith() {
	s := ebb.NewScope()
	defer s.Close()

	x := s.Arange(ebb.Int32, 0, 4, 1)
	err := ebb.With(x, func(data []int32) { slices.Reverse(data) })
	fmt.Println(x, err)
	// Output: int32[4] [3 2 1 0] <nil>
}

// The same seed gives the same tensors.
func ExampleGenerator() {
	s := ebb.NewScope()
	defer s.Close()

	a := s.Normal(ebb.NewGenerator(7), ebb.Float32, 0, 1, 100, 3)
	b := s.Normal(ebb.NewGenerator(7), ebb.Float32, 0, 1, 100, 3)
	fmt.Println(a.Shape(), s.All(s.Equal(a, b)))
	// Output: [100 3] bool[] true
}

// This finds the two rows that are most like a query.
func ExampleScope_TopK() {
	s := ebb.NewScope()
	defer s.Close()

	rows := ebb.FromSlice(s, []float32{1, 0, 0, 1, 0.6, 0.8}, 3, 2)
	query := ebb.FromSlice(s, []float32{0, 1}, 2)
	scores, indices := s.TopK(s.MatMul(rows, query), 0, 2)
	fmt.Println(scores, indices)
	// Output: float32[2] [1 0.8] int64[2] [1 2]
}

// Rounding has a gradient of 0. This rule passes the gradient straight through it.
func ExampleFunction() {
	s := ebb.NewScope()
	defer s.Close()

	round := &ebb.Function{
		Name:     "RoundThrough",
		Forward:  func(s ebb.Scope, inputs []ebb.Tensor) ebb.Tensor { return s.Round(inputs[0]) },
		Backward: func(_ ebb.Scope, _ []ebb.Tensor, _, grad ebb.Tensor) []ebb.Tensor { return []ebb.Tensor{grad} },
	}
	w := ebb.FromSlice(s, []float32{0.8, 2.3}, 2).RequireGrad()
	loss := s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Square(s.Apply(round, w))) })
	fmt.Println(loss, w.Grad())
	// Output: float32[] 5 float32[2] [2 4]
}
