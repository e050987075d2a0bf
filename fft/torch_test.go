package fft_test

import (
	"fmt"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/fft"
	"github.com/ebbml/ebb/internal/test/torchcase"
)

type transform = func(ebb.Scope, ebb.Tensor, fft.Options) ebb.Tensor

var transforms = map[string]transform{"FFT": fft.FFT, "IFFT": fft.IFFT, "RFFT": fft.RFFT, "IRFFT": fft.IRFFT}

func with[Options any](f func(ebb.Scope, ebb.Tensor, Options) ebb.Tensor, opts Options) torchcase.Function {
	return torchcase.Unary(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return f(s, x, opts) })
}

func TestAgainstPyTorch(t *testing.T) {
	functions := map[string]torchcase.Function{
		"Complex": torchcase.Binary(fft.Complex), "Mul": torchcase.Binary(fft.Mul), "Conj": torchcase.Unary(fft.Conj),
		"Real": torchcase.Unary(fft.Real), "Imag": torchcase.Unary(fft.Imag),
		"Abs": torchcase.Unary(fft.Abs), "Angle": torchcase.Unary(fft.Angle), "Power": torchcase.Unary(fft.Power),
		"STFTBare":     with(fft.STFT, fft.STFTOptions{Size: 6}),
		"Shift":        torchcase.Unary(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return fft.Shift(s, x, 0, -1) }),
		"InverseShift": torchcase.Unary(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return fft.InverseShift(s, x, 0, -1) }),
		"Frequencies": func(s ebb.Scope, in []ebb.Tensor) []ebb.Tensor {
			dt, n := in[0].DType(), in[0].Len()
			return []ebb.Tensor{fft.Frequencies(s, dt, n, 0.25), fft.RealFrequencies(s, dt, n, 0.25)}
		},
		"Windows": func(s ebb.Scope, in []ebb.Tensor) (all []ebb.Tensor) {
			for _, f := range []func(ebb.Scope, ebb.DType, int, fft.Symmetry) ebb.Tensor{fft.Hann, fft.Hamming, fft.Blackman, fft.Bartlett} {
				all = append(all, f(s, in[0].DType(), in[0].Len(), fft.Periodic), f(s, in[0].DType(), in[0].Len(), fft.Symmetric))
			}
			return all
		},
	}
	for variant, opts := range map[string]fft.Options{
		"":        {},
		"First":   {Axes: []int{0}, Norm: fft.Ortho},
		"Planes":  {Axes: []int{-2, -1}, Norm: fft.Forward},
		"Resized": {Lengths: []int{4, 8}},
		"Mixed":   {Axes: []int{2, 0, 1}, Lengths: []int{3, 11, 5}, Norm: fft.Ortho},
	} {
		for name, f := range transforms {
			functions[name+variant] = with(f, opts)
		}
	}
	for _, n := range []int{1, 2, 7, 12, 17, 38} {
		functions[fmt.Sprint("IRFFT", n)] = with(fft.IRFFT, fft.Options{Lengths: []int{n}})
	}
	for variant, opts := range map[string]fft.STFTOptions{
		"Default": {},
		"Zeros":   {Size: 11, Hop: 3, Padding: fft.PadZeros, Norm: fft.Ortho, Length: 13},
		"Plain":   {Hop: 5, Padding: fft.PadNone},
	} {
		for name, f := range map[string]func(ebb.Scope, ebb.Tensor, fft.STFTOptions) ebb.Tensor{"STFT": fft.STFT, "ISTFT": fft.ISTFT} {
			functions[name+variant] = torchcase.Binary(func(s ebb.Scope, x, window ebb.Tensor) ebb.Tensor {
				opts.Window = window
				return f(s, x, opts)
			})
		}
	}
	torchcase.Run(t, "testdata/torch.npz", functions)
}
