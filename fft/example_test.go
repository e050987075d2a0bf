package fft_test

import (
	"fmt"
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/fft"
)

// These examples print what reference/linalg_fft_examples.py prints with NumPy.

func Example_spectrogram() {
	s := ebb.NewScope()
	defer s.Close()

	// One second of a tone that rises from 400 Hz to 2,400 Hz.
	const rate = 8000
	t := s.Scale(s.Arange(ebb.Float32, 0, rate, 1), 1.0/rate)
	signal := s.Sin(s.Scale(s.Mul(t, s.AddScalar(s.Scale(t, 1000), 400)), 2*math.Pi))

	window := fft.Hann(s, ebb.Float32, 400, fft.Periodic)
	power := fft.Power(s, fft.STFT(s, signal, fft.STFTOptions{Window: window, Hop: 1600, Padding: fft.PadNone}))

	hertz := fft.RealFrequencies(s, ebb.Float32, 400, 1.0/rate)
	fmt.Println(power.Shape())
	fmt.Printf("%.0f\n", s.Scale(s.Log(s.Max(power, 0)), 10/math.Ln10))
	fmt.Printf("%.0f\n", s.Div(s.MatMul(hertz, power), s.Sum(power, 0)))
	// Output:
	// [201 5]
	// float32[5] [38 38 38 38 38]
	// float32[5] [450 850 1250 1650 2050]
}

func Example_convolution() {
	s := ebb.NewScope()
	defer s.Close()
	a, b := ebb.FromSlice(s, []float64{1, 2, 3}, 3), ebb.FromSlice(s, []float64{4, 5, 6}, 3)

	padded := fft.Options{Lengths: []int{5}}
	fmt.Printf("%.0f\n", fft.IRFFT(s, fft.Mul(s, fft.RFFT(s, a, padded), fft.RFFT(s, b, padded)), padded))
	// Output:
	// float64[5] [4 13 28 27 18]
}
