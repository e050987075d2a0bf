package fft_test

import (
	"context"
	"fmt"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/fft"
	"github.com/ebbml/ebb/internal/cpu/isa"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/internal/test/torchcase"
)

func same(t *testing.T, what string, got, want ebb.Tensor, tolerance float64) {
	t.Helper()
	torchcase.Compare(t, what, []ebb.Tensor{got}, []ebb.Tensor{want}, tolerance)
}

// checkBins compares some frequencies of the last signal with the sums that define them.
func checkBins(t *testing.T, s ebb.Scope, signals, spectra ebb.Tensor, tolerance float64) {
	t.Helper()
	read := func(z ebb.Tensor) []float64 {
		values, err := ebb.ToSlice[float64](s.Cast(s.Select(z, 0, -1), ebb.Float64))
		testkit.Must(t, err)
		return values
	}
	x, y, n, random := read(signals), read(spectra), signals.Dim(1), rand.New(rand.NewPCG(1, 2))
	for _, k := range []int{1 % n, n - 1, random.IntN(n), random.IntN(n)} {
		var want complex128
		for j := range n {
			want += complex(x[2*j], x[2*j+1]) * cmplx.Rect(1, -2*math.Pi*float64(j*k%n)/float64(n))
		}
		if got := complex(y[2*k], y[2*k+1]); !(cmplx.Abs(got-want) <= 4*tolerance*math.Sqrt(float64(n))) {
			t.Fatalf("frequency %d is %v, want %v", k, got, want)
		}
	}
}

// The lengths take every radix and plan, and the batches fill the lanes wholly and in part.
func TestLengths(t *testing.T) {
	lengths := []int{210, 343, 400, 1001, 1009, 2053, 4096, 4116, 8192, 8198, 11025}
	for n := range 36 {
		lengths = append(lengths, n+1)
	}
	for _, set := range []isa.Features{isa.None, isa.Current()} {
		if set != isa.None && !testing.Short() {
			lengths = append(lengths, 1<<18, 100_003)
		}
		for _, n := range lengths {
			for dt, tolerance := range map[ebb.DType]float64{ebb.Float32: 1e-6, ebb.Float64: 1e-14} {
				t.Run(fmt.Sprint(set, dt, n), func(t *testing.T) {
					defer isa.Use(set)()
					s, batch, opts := testkit.Scope(t), max(1, min(11, 40_000/n)), fft.Options{Lengths: []int{n}}
					z := s.Normal(ebb.NewGenerator(1), dt, 0, 1, batch, n, 2)
					spectra := fft.FFT(s, z, opts)
					checkBins(t, s, z, spectra, tolerance)
					same(t, "IFFT", fft.IFFT(s, spectra, opts), z, tolerance)
					same(t, "along the first axis", s.SwapAxes(fft.FFT(s, s.SwapAxes(z, 0, 1), fft.Options{Axes: []int{0}}), 0, 1), spectra, tolerance)
					same(t, "alone", fft.FFT(s, s.Select(z, 0, 0), opts), s.Select(spectra, 0, 0), tolerance)

					x := fft.Real(s, z)
					half := fft.RFFT(s, x, opts)
					same(t, "RFFT", half, s.Slice(fft.FFT(s, fft.Complex(s, x, ebb.Tensor{}), opts), 1, 0, n/2+1), tolerance)
					same(t, "IRFFT", fft.IRFFT(s, half, opts), x, tolerance)
				})
			}
		}
	}
}

func TestThreadsChangeNoBit(t *testing.T) {
	defer ebb.SetThreads(0)
	s := testkit.Scope(t)
	for _, shape := range [][]int{{300, 400}, {50, 1009}, {4, 20_000}, {1, 140_000}, {3, 10_007}} {
		x := s.Normal(ebb.NewGenerator(1), ebb.Float32, 0, 1, shape...)
		ebb.SetThreads(1)
		want := fft.RFFT(s, x, fft.Options{})
		ebb.SetThreads(3)
		same(t, fmt.Sprint(shape), fft.RFFT(s, x, fft.Options{}), want, 0)
	}
}

func TestNaNStaysInItsSignal(t *testing.T) {
	s := testkit.Scope(t)
	x := s.Ones(ebb.Float32, 3, 34)
	s.Fill(s.Select(x, 0, 1), math.NaN())
	testkit.WantValues(t, s.Any(s.IsNaN(fft.RFFT(s, x, fft.Options{})), 1, 2), false, true, false)
}

func TestEmptyBatch(t *testing.T) {
	s, opts := testkit.Scope(t), fft.STFTOptions{Size: 8}
	x := s.Zeros(ebb.Float32, 0, 16)
	same(t, "RFFT", fft.IRFFT(s, fft.RFFT(s, x, fft.Options{}), fft.Options{}), x, 0)
	same(t, "STFT", fft.ISTFT(s, fft.STFT(s, x, opts), opts), x, 0)
}

func TestShortTimeRoundTrip(t *testing.T) {
	s := testkit.Scope(t)
	x := s.Normal(ebb.NewGenerator(1), ebb.Float32, 0, 1, 2, 3, 4001)
	opts := fft.STFTOptions{Hop: 160, Window: fft.Hann(s, ebb.Float32, 400, fft.Periodic), Length: 4001}
	same(t, "the signal", fft.ISTFT(s, fft.STFT(s, x, opts), opts), x, 1e-6)
}

func TestRefusals(t *testing.T) {
	s := testkit.Scope(t)
	x, z, hann := s.Ones(ebb.Float32, 3, 8), s.Ones(ebb.Float32, 5, 3, 2), fft.Hann(s, ebb.Float32, 8, fft.Periodic)
	for _, c := range []struct {
		result  ebb.Tensor
		kind    error
		mention string
	}{
		{fft.FFT(s, x, fft.Options{}), ebb.ErrShape, "fft.Complex makes one"},
		{fft.RFFT(s, s.Ones(ebb.Int32, 8), fft.Options{}), ebb.ErrDType, "fft.RFFT"},
		{fft.RFFT(s, s.Ones(ebb.Float32), fft.Options{}), ebb.ErrShape, "axis"},
		{fft.RFFT(s, s.Ones(ebb.Float32, 0), fft.Options{}), ebb.ErrShape, "length 0"},
		{fft.FFT(s, z, fft.Options{Axes: []int{2}}), ebb.ErrShape, "axis"},
		{fft.FFT(s, z, fft.Options{Axes: []int{1, -1}}), ebb.ErrShape, "twice"},
		{fft.FFT(s, z, fft.Options{Axes: []int{0}, Lengths: []int{2, 2}}), ebb.ErrShape, "2 lengths for 1"},
		{fft.FFT(s, z, fft.Options{Lengths: []int{-2}}), ebb.ErrShape, "length -2"},
		{fft.FFT(s, z, fft.Options{Lengths: []int{1 << 50}}), ebb.ErrOutOfMemory, "fft.FFT"},
		{fft.IRFFT(s, z, fft.Options{Lengths: []int{math.MaxInt}}), ebb.ErrShape, "fft.IRFFT"},
		{fft.FFT(s, z, fft.Options{Norm: 9}), ebb.ErrIndex, "Norm"},
		{fft.STFT(s, x, fft.STFTOptions{}), ebb.ErrShape, "Size is 0"},
		{fft.STFT(s, x, fft.STFTOptions{Size: 4, Window: hann}), ebb.ErrShape, "no longer than Size"},
		{fft.STFT(s, x, fft.STFTOptions{Size: 4, Hop: -1}), ebb.ErrIndex, "Hop"},
		{fft.STFT(s, x, fft.STFTOptions{Size: 16}), ebb.ErrShape, "too few to reflect"},
		{fft.STFT(s, x, fft.STFTOptions{Size: 9, Padding: fft.PadNone}), ebb.ErrShape, "too few for a frame"},
		{fft.STFT(s, x, fft.STFTOptions{Window: s.Cast(hann, ebb.Float64)}), ebb.ErrDType, "Cast"},
		{fft.ISTFT(s, z, fft.STFTOptions{Size: 6}), ebb.ErrShape, "[..., 4, frames, 2]"},
		{fft.ISTFT(s, z, fft.STFTOptions{Size: 8, Hop: 9}), ebb.ErrIndex, "gaps"},
		{fft.ISTFT(s, z, fft.STFTOptions{Window: hann, Hop: 8}), ebb.ErrIndex, "no weight"},
		{fft.Hann(s, ebb.Int32, 8, fft.Periodic), ebb.ErrDType, "fft.Hann"},
		{fft.Hann(s, ebb.Float32, -1, fft.Periodic), ebb.ErrShape, "-1 samples"},
		{fft.Frequencies(s, ebb.Float32, 0, 1), ebb.ErrIndex, "0 samples"},
		{fft.Shift(s, x), ebb.ErrShape, "no axis"},
	} {
		testkit.WantError(t, c.result.Err(), c.kind, c.mention, "fft_test.go:")
	}
}

func TestWorkSpaceIsChargedAndReturned(t *testing.T) {
	s := testkit.Scope(t)
	z := s.Ones(ebb.Float32, 10_007, 2)
	small := s.Child(ebb.WithBudget(2 * 10_007 * 8))
	testkit.WantError(t, fft.FFT(small, z, fft.Options{}).Err(), ebb.ErrOutOfMemory)
	own := s.Child()
	if fft.FFT(own, z, fft.Options{}).Release(); own.Stats().LiveBytes != 0 || own.Close() != nil {
		t.Errorf("it left %+v", own.Stats())
	}
}

func TestCancellation(t *testing.T) {
	s := testkit.Scope(t)
	z := s.Ones(ebb.Float32, 2_000_003, 2)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Millisecond)
	defer cancel()
	testkit.WantError(t, s.DoContext(ctx, func(s ebb.Scope) error { return fft.FFT(s, z, fft.Options{}).Err() }), context.DeadlineExceeded)
}
