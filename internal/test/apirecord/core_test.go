package apirecord

import (
	"context"
	"iter"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/npy"
	"github.com/ebbml/ebb/safetensors"
)

type (
	scope  = ebb.Scope
	tensor = ebb.Tensor
)

// The core of the API is pinned by the compiler too, so that no edit of api.txt can change it.
var (
	_ func(...ebb.Option) scope        = ebb.NewScope
	_ func() ebb.Stats                 = ebb.ReadStats
	_ func(int64) ebb.Option           = ebb.WithBudget
	_ func(int64) ebb.Option           = ebb.WithReservation
	_ func(ebb.Engine) ebb.Option      = ebb.WithEngine
	_ func(context.Context) ebb.Option = ebb.WithContext
	_ func(string) ebb.Option          = ebb.WithName
	_ func() ebb.Option                = ebb.Eager

	_ func(scope, []float32, ...int) tensor    = ebb.FromSlice[float32]
	_ func(scope, []float32, ...int) tensor    = ebb.Borrow[float32]
	_ func(tensor, []float32) error            = ebb.CopyFrom[float32]
	_ func(tensor) ([]float32, error)          = ebb.ToSlice[float32]
	_ func(tensor) (float32, error)            = ebb.Item[float32]
	_ func(tensor, func([]float32)) error      = ebb.With[float32]
	_ func(tensor) (*ebb.View[float32], error) = ebb.ViewOf[float32]

	_ func(scope, string) (map[string]tensor, error) = safetensors.Load
	_ func(string, map[string]tensor) error          = safetensors.Save
	_ func(scope, string) (tensor, error)            = npy.Load
	_ func(string, tensor) error                     = npy.Save

	_ = ebb.Stats{LiveTensors: int64(0), LiveBytes: int64(0), PeakBytes: int64(0), CopiedBytes: int64(0)}
	_ = []ebb.DType{ebb.Float32, ebb.Float64, ebb.Float16, ebb.BFloat16, ebb.Int8, ebb.Uint8, ebb.Int32, ebb.Int64, ebb.Bool}
	_ = []*error{
		&ebb.ErrReleased, &ebb.ErrClosed, &ebb.ErrShape, &ebb.ErrDType, &ebb.ErrIndex,
		&ebb.ErrOutOfMemory, &ebb.ErrNoGradient, &ebb.ErrModified,
	}
)

var _ interface {
	Child(...ebb.Option) scope
	Close() error
	Err() error
	Stats() ebb.Stats

	Tidy(func(scope) tensor) tensor
	Do(func(scope) error) error
	Into(tensor, func(scope) tensor)
	IntoAll([]tensor, func(scope) []tensor)
	Backward(func(scope) tensor) tensor
	Steps(int, ...*tensor) iter.Seq2[int, scope]
	StepsFunc(int, iter.Seq[tensor]) iter.Seq2[int, scope]

	Keep(tensor) tensor
	Adopt(tensor) tensor
	Share(tensor) tensor
	Replace(*tensor, tensor)

	ZeroGrad(...tensor)
	StopGradient(tensor) tensor

	Zeros(ebb.DType, ...int) tensor
	Full(ebb.DType, float64, ...int) tensor
	Add(a, b tensor) tensor
	Sub(a, b tensor) tensor
	Mul(a, b tensor) tensor
	Div(a, b tensor) tensor
	MatMul(a, b tensor) tensor
	Relu(tensor) tensor
	Tanh(tensor) tensor
	Exp(tensor) tensor
	Scale(tensor, float64) tensor
	Softmax(tensor, int) tensor
	Sum(tensor, ...int) tensor
	Transpose(tensor, ...int) tensor
	SwapAxes(tensor, int, int) tensor
	Reshape(tensor, ...int) tensor
	Slice(t tensor, axis, start, end int) tensor
	Concat(int, ...tensor) tensor
	Assign(dst, src tensor)
	Fill(tensor, float64)
} = scope{}

var _ interface {
	Detach() tensor
	Release()
	Err() error
	Shape() []int
	DType() ebb.DType
	RequireGrad() tensor
	Grad() tensor
} = tensor{}

var _ interface {
	At(...int) float32
	Set(float32, ...int)
	IsNative() bool
	Err() error
	Close()
} = new(ebb.View[float32])
