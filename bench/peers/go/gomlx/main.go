// Gomlx is GoMLX's side of the benchmark. Graphs are compiled once and kept, and each
// tensor is finalized as soon as it is done with, as GoMLX advises for large ones.
//
// It runs on the Go backend, which like ebb needs no cgo and no download.
package main

import (
	"github.com/gomlx/gomlx/backends/simplego"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/tensors"

	"github.com/ebbml/ebb/bench/internal/worker"
)

type (
	node   = *graph.Node
	tensor = *tensors.Tensor
)

var backend = simplego.GetBackend()

func main() {
	worker.Main("github.com/gomlx/gomlx", worker.Works{
		"add": add, "concat": concat, "transposed": transposed, "zero_grad": zeroGrad, "predict": predict,
	})
}

func floats(seed int, shape ...int) tensor {
	n := 1
	for _, size := range shape {
		n *= size
	}
	return tensors.FromFlatDataAndDimensions(worker.Floats(seed, n), shape...)
}

func forward(f func() tensor) (j worker.Job, _ error) {
	first := f()
	defer first.MustFinalizeAll()
	j.Step = func() error { return f().FinalizeAll() }
	err := tensors.ConstFlatData(first, func(values []float32) { j.Result = worker.Sample(values) })
	return j, err
}

func repeat(iterations int, exec *graph.Exec, args ...any) (worker.Job, error) {
	return forward(func() tensor {
		for range iterations - 1 {
			exec.MustExec1(args...).MustFinalizeAll()
		}
		return exec.MustExec1(args...)
	})
}

func add(sizes []int) (worker.Job, error) {
	return repeat(1, graph.MustNewExec(backend, graph.Add), floats(1, sizes...), floats(2, sizes...))
}

func concat(sizes []int) (worker.Job, error) {
	delta := floats(1, 1, sizes[1])
	exec := graph.MustNewExec(backend, func(x, delta node) node { return graph.Concatenate([]node{x, delta}, 0) })
	exec.SetMaxCache(-1) // each length is a graph of its own
	return forward(func() tensor {
		x := floats(1, 1, sizes[1])
		for range sizes[0] {
			next := exec.MustExec1(x, delta)
			x.MustFinalizeAll()
			x = next
		}
		return x
	})
}

func transposed(sizes []int) (worker.Job, error) {
	exec := graph.MustNewExec(backend, timesTransposed)
	return repeat(sizes[0], exec, floats(1, sizes[1:]...), floats(2, sizes[1:]...))
}

func timesTransposed(a, b node) node { return graph.Einsum("ik,jk->ij", a, b) }

// zeroGrad has nothing to zero: a gradient is the result of a function.
func zeroGrad(sizes []int) (worker.Job, error) {
	exec := graph.MustNewExec(backend, func(w node) node { return graph.Gradient(graph.ReduceAllSum(graph.Mul(w, w)), w)[0] })
	return repeat(sizes[0], exec, floats(1, sizes[1]))
}

func predict(sizes []int) (worker.Job, error) {
	batch, in, hidden, out := sizes[1], sizes[2], sizes[3], sizes[4]
	layer := func(x node, seed, in, out int) node {
		weights := worker.Floats(seed, out*in)
		for i := range weights {
			weights[i] /= 32
		}
		w := graph.Const(x.Graph(), tensors.FromFlatDataAndDimensions(weights, out, in))
		return graph.Add(timesTransposed(x, w), graph.Const(x.Graph(), [][]float32{make([]float32, out)}))
	}
	exec := graph.MustNewExec(backend, func(x node) node {
		return layer(graph.MaxScalar(layer(x, 3, in, hidden), 0), 4, hidden, out)
	})
	return repeat(sizes[0], exec, floats(1, batch, in))
}
