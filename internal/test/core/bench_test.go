package core_test

import (
	"testing"

	"github.com/ebbml/ebb"
)

// These time the core's own overhead, for profiling. The bench module compares peers.

func BenchmarkSmallAdd(b *testing.B) {
	root := newScope(b)
	b.ReportAllocs()
	b.RunParallel(func(pb *testing.PB) {
		s := root.Child()
		defer s.Close()
		for x := s.Ones(ebb.Float32, 16); pb.Next(); {
			s.Add(x, x).Release()
		}
	})
}

func BenchmarkSmallRegion(b *testing.B) {
	root := newScope(b)
	b.ReportAllocs()
	b.RunParallel(func(pb *testing.PB) {
		s := root.Child()
		defer s.Close()
		for x := s.Ones(ebb.Float32, 16); pb.Next(); {
			s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Relu(s.Add(s.Mul(x, x), x)) }).Release()
		}
	})
}

func BenchmarkSmallTrainingStep(b *testing.B) {
	s := newScope(b)
	x, w := s.Full(ebb.Float32, 0.5, 8, 8), s.Full(ebb.Float32, 0.1, 8, 8).RequireGrad()
	loss := func(s ebb.Scope) ebb.Tensor { return s.Mean(s.Square(s.Scale(s.Tanh(s.MatMul(x, w)), 2))) }
	b.ReportAllocs()
	for b.Loop() {
		s.Backward(loss).Release()
		s.SGDUpdate(w, w.Grad(), ebb.Tensor{}, ebb.SGDOptions{LR: 1e-9})
		s.ZeroGrad(w)
	}
}

// BenchmarkFusion runs each formula with fusion and without.
func BenchmarkFusion(b *testing.B) {
	root := newScope(b)
	filled := func(shape ...int) ebb.Tensor { return root.Full(ebb.Float32, 0.5, shape...) }
	chain := func(x ebb.Tensor) func(ebb.Scope) ebb.Tensor {
		return func(s ebb.Scope) ebb.Tensor {
			y := x
			for range 2 {
				y = s.Relu(s.Sub(s.Mul(s.AddScalar(s.Scale(y, 0.5), 1), x), x))
			}
			return y
		}
	}
	layer := func(m, k, n int) func(ebb.Scope) ebb.Tensor {
		x, weight, bias, residual := filled(m, k), filled(k, n), filled(n), filled(m, n)
		return func(s ebb.Scope) ebb.Tensor { return s.Add(s.Relu(s.Add(s.MatMul(x, weight), bias)), residual) }
	}
	images, filters, residual := filled(1, 64, 56, 56), filled(256, 64, 1, 1), filled(1, 256, 56, 56)
	narrow, row := filled(1<<16, 16), filled(16)
	for _, c := range []struct {
		name string
		f    func(ebb.Scope) ebb.Tensor
	}{
		{"chain64B", chain(filled(16))},
		{"chain64KiB", chain(filled(16 * KiB))},
		{"chain64MiB", chain(filled(16 * MiB))},
		{"shortRows", func(s ebb.Scope) ebb.Tensor { return s.Relu(s.Add(s.Mul(narrow, row), row)) }},
		{"layer1x256", layer(1, 256, 256)},
		{"layer512x384", layer(512, 384, 1536)},
		{"convolution", func(s ebb.Scope) ebb.Tensor {
			return s.Relu(s.Add(s.Conv2D(images, filters, ebb.Tensor{}, ebb.ConvOptions{}), residual))
		}},
	} {
		for i, s := range []ebb.Scope{root, root.Child(withoutFusion)} {
			b.Run(c.name+[]string{"/fused", "/apart"}[i], func(b *testing.B) {
				for b.Loop() {
					s.Tidy(c.f).Release()
				}
			})
		}
	}
}
