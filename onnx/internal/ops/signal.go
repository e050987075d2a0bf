package ops

import (
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/fft"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// A signal has a last axis of 1 if it is real, and of 2 if it is complex.
var signalOps = table{
	"DFT":             buildDFT,
	"STFT":            buildSTFT,
	"HannWindow":      func(n *graph.Node) graph.Kernel { return cosineWindow(n, 0.5, -0.5) },
	"BlackmanWindow":  func(n *graph.Node) graph.Kernel { return cosineWindow(n, 0.42, -0.5, 0.08) },
	"HammingWindow":   buildHammingWindow,
	"MelWeightMatrix": buildMelWeightMatrix,
}

// signalInput returns the first input, and whether it is real. It then has lost its last axis.
func signalInput(c *graph.Call) (x ebb.Tensor, isReal bool) {
	x = healthy(c, floatInput(c, 0))
	c.Need(x.Rank() >= 2 && (x.Dim(-1) == 1 || x.Dim(-1) == 2), "its signal is %v, and needs a last axis of 1 or 2 after its own", c.In[0])
	if x.Dim(-1) == 1 {
		return c.Squeeze(x, -1), true
	}
	return x, false
}

// bothSides extends the spectrum of real signals of length n, along an axis, to all n frequencies.
func bothSides(c *graph.Call, half ebb.Tensor, axis, n int) ebb.Tensor {
	return c.Concat(axis, half, fft.Conj(c.Scope, c.Flip(c.Slice(half, axis, 1, (n+1)/2), axis)))
}

func buildDFT(n *graph.Node) graph.Kernel {
	inverse, oneSided, defaultAxis := n.Flag("inverse", false), n.Flag("onesided", false), -2
	if n.Opset < 20 {
		defaultAxis = n.Int("axis", 1)
	}
	return func(c *graph.Call) {
		x, isReal := signalInput(c)
		axis := defaultAxis
		if c.Has(2) {
			axis = c.Int(2)
		}
		axis = c.Axis(axis, c.Rank(0))
		c.Need(axis < c.Rank(0)-1, "its axis is the last, which holds the parts of a number")
		length, opts := x.Dim(axis), fft.Options{Axes: []int{axis}}
		if c.Has(1) {
			length = c.Int(1)
			opts.Lengths = []int{length}
		}
		if isReal && inverse {
			x = fft.Complex(c.Scope, x, ebb.Tensor{})
		}
		switch {
		case inverse && oneSided:
			x = c.Unsqueeze(fft.IRFFT(c.Scope, x, opts), -1)
		case inverse:
			x = fft.IFFT(c.Scope, x, opts)
		case isReal && oneSided:
			x = fft.RFFT(c.Scope, x, opts)
		case isReal:
			x = bothSides(c, fft.RFFT(c.Scope, x, opts), axis, length)
		case oneSided:
			x = c.Slice(fft.FFT(c.Scope, x, opts), axis, 0, length/2+1)
		default:
			x = fft.FFT(c.Scope, x, opts)
		}
		returnAs(c, x)
	}
}

func buildSTFT(n *graph.Node) graph.Kernel {
	oneSided := n.Flag("onesided", true)
	return func(c *graph.Call) {
		// PyTorch exports a real signal as [batch, time], with no last axis.
		x, isReal := floatInput(c, 0), true
		if c.Rank(0) != 2 {
			x, isReal = signalInput(c)
		}
		opts := fft.STFTOptions{Size: c.Shape(0)[max(c.Rank(0)-2, 1)], Hop: c.Int(1), Padding: fft.PadNone}
		if c.Has(2) {
			opts.Window = healthy(c, floatInput(c, 2))
			opts.Size = opts.Window.Len()
		}
		if c.Has(3) {
			c.Need(!c.Has(2) || c.Int(3) == opts.Size, "its frame length is %d, and its window has %d samples", c.Int(3), opts.Size)
			opts.Size = c.Int(3)
		}
		c.Need(opts.Hop > 0 && opts.Size > 0, "its frame step is %d and its frame length %d, and both must be positive", opts.Hop, opts.Size)
		// In float32, the faint bins of a constant frame can round to exactly 0. Vocoders such as Kokoro's
		// take the phase as atan(im / re), which is then NaN. Their frames are short, so float64 costs little.
		if opts.Size <= 64 && c.Has(2) {
			x, opts.Window = c.Cast(x, ebb.Float64), c.Cast(opts.Window, ebb.Float64)
		}
		transform := func(x ebb.Tensor) ebb.Tensor {
			half := c.SwapAxes(fft.STFT(c.Scope, x, opts), -2, -3)
			if oneSided {
				return half
			}
			return bothSides(c, half, -2, opts.Size)
		}
		if isReal {
			returnAs(c, transform(x))
			return
		}
		// The transform is linear, so that of the imaginary part is added times i.
		s := c.Scope
		re, im := transform(fft.Real(s, x)), transform(fft.Imag(s, x))
		returnAs(c, s.Add(re, fft.Complex(s, s.Neg(fft.Imag(s, im)), fft.Real(s, im))))
	}
}

func buildHammingWindow(n *graph.Node) graph.Kernel {
	if n.Opset < 29 {
		return cosineWindow(n, 25.0/46, -21.0/46)
	}
	return cosineWindow(n, n.Float("alpha", 0.54), -n.Float("beta", 0.46))
}

// outputType returns a function that sets the output, from Float64, in the type that the node names.
func outputType(n *graph.Node) func(*graph.Call, ebb.Tensor) {
	as := n.Type("output_datatype", onnxfile.Float32)
	return func(c *graph.Call, t ebb.Tensor) {
		c.SetAs(0, as, Convert(c, healthy(c, t), onnxfile.Float64, as, Rounding{}))
	}
}

// cosineWindow sums the cosines of multiples of the phase, each times a weight.
func cosineWindow(n *graph.Node, weights ...float64) graph.Kernel {
	periodic, set := n.Flag("periodic", true), outputType(n)
	return func(c *graph.Call) {
		size := c.Int(0)
		sum, period := c.Full(ebb.Float64, weights[0], size), float64(size)
		if !periodic {
			period--
		}
		for k := 1; k < len(weights); k++ {
			phases := c.Scale(c.Arange(ebb.Float64, 0, float64(size), 1), 2*math.Pi*float64(k)/period)
			sum = c.Add(sum, c.Scale(c.Cos(phases), weights[k]))
		}
		set(c, sum)
	}
}

// buildMelWeightMatrix places the corners of its triangles on whole bins, as ONNX's reference does.
func buildMelWeightMatrix(n *graph.Node) graph.Kernel {
	set := outputType(n)
	return func(c *graph.Call) {
		bands, length, rate, low, high := c.Int(0), c.Int(1), c.Float(2), c.Float(3), c.Float(4)
		c.Need(bands >= 0 && length > 0 && rate > 0, "it has %d bands, a transform of length %d and a sample rate of %v", bands, length, rate)
		if !(0 <= low && low <= high && math.Floor(float64(length+1)*high/rate) <= float64(length/2+1)) {
			c.Stop(ebb.ErrIndex, "its bands lie from %v to %v Hz, outside the spectrum at a sample rate of %v", low, high, rate)
		}
		// The mel scale is a multiple of this logarithm.
		first, count := math.Log1p(low/700), float64(bands)+2
		mels := c.AddScalar(c.Scale(c.Arange(ebb.Float64, 0, count, 1), (math.Log1p(high/700)-first)/count), first)
		corners := c.FloorDiv(c.Scale(c.Expm1(mels), 700*float64(length+1)), c.Full(ebb.Float64, rate))
		left, peak, right := c.Slice(corners, 0, 0, bands), c.Slice(corners, 0, 1, bands+1), c.Slice(corners, 0, 2, bands+2)
		bins := c.Unsqueeze(c.Arange(ebb.Float64, 0, float64(length/2+1), 1), 1)
		foot := c.Where(c.Less(bins, peak), left, right)
		// A side of no width gives -Inf, and so 0.
		heights := c.Relu(c.AddScalar(c.Neg(c.Abs(c.Div(c.Sub(bins, peak), c.Sub(foot, peak)))), 1))
		set(c, c.MaskedFill(heights, c.Equal(bins, peak), 1))
	}
}
