package fft

import (
	"cmp"
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/cpu/fourier"
	"github.com/ebbml/ebb/internal/kernelop"
	"github.com/ebbml/ebb/internal/op"
)

// A Padding says how [STFT] extends a signal.
type Padding uint8

// The first two add half a frame at each end, so that frame i is centred on sample i·Hop.
const (
	PadReflect Padding = iota // with the signal's mirror image, as PyTorch does by default
	PadZeros                  // as librosa does by default
	PadNone                   // frame i starts at sample i·Hop, as with center=False
)

// STFTOptions describe the frames of a short-time transform. They need a Size or a Window, and
// otherwise have the defaults of torch.stft.
type STFTOptions struct {
	// Size is the length of a frame and of its transform, PyTorch's n_fft. 0 means that of the window.
	Size int
	// Hop is the distance between frames. 0 means a quarter of Size.
	Hop int
	// Window is a vector that multiplies each frame, and is centred in it if it is shorter. The zero
	// Tensor means ones.
	Window  ebb.Tensor
	Padding Padding
	// Norm applies to each frame. Ortho is PyTorch's normalized=True.
	Norm Norm
	// Length is the length of the signal that [ISTFT] returns, which it cuts or pads with zeros. 0 means
	// as much as the frames cover. [STFT] has no use for it, so that one value serves both.
	Length int
}

// resolve checks the options for an input, and fills in their defaults.
func (o *STFTOptions) resolve(input ebb.Tensor) error {
	if o.Window != (ebb.Tensor{}) {
		if err := kernelop.Check(input, o.Window); err != nil {
			return err
		}
		if o.Size = cmp.Or(o.Size, o.Window.Len()); o.Window.Rank() != 1 || o.Window.Len() > o.Size || o.Window.Len() == 0 {
			return op.Errorf(ebb.ErrShape, "the window is %v, and must be a vector no longer than Size, %d", o.Window.Shape(), o.Size)
		}
	}
	switch o.Hop = cmp.Or(o.Hop, max(o.Size/4, 1)); {
	case o.Size < 1:
		return op.Errorf(ebb.ErrShape, "Size is %d; give a positive one, or a Window", o.Size)
	case o.Hop < 0 || o.Length < 0:
		return op.Errorf(ebb.ErrIndex, "Hop is %d and Length is %d, and neither may be negative", o.Hop, o.Length)
	case o.Padding > PadNone:
		return op.Errorf(ebb.ErrIndex, "there is no Padding %d", o.Padding)
	}
	return nil
}

// margin returns the samples that are added at each end of a signal.
func (o *STFTOptions) margin() int {
	if o.Padding == PadNone {
		return 0
	}
	return o.Size / 2
}

// fullWindow returns the window for a whole frame.
func (o *STFTOptions) fullWindow(s ebb.Scope, dt ebb.DType) ebb.Tensor {
	if o.Window == (ebb.Tensor{}) {
		return s.Ones(dt, o.Size)
	}
	spare := o.Size - o.Window.Len()
	return s.Pad(o.Window, 0, spare/2, spare-spare/2, 0)
}

// STFT returns the short-time transform of real signals [..., samples], as the complex
// [..., Size/2 + 1, frames]. That is a view, in whose memory each frame is contiguous.
func STFT(s ebb.Scope, x ebb.Tensor, opts STFTOptions) ebb.Tensor {
	const name = "fft.STFT"
	err := cmp.Or(kernelop.Check(x), opts.resolve(x))
	n, margin := x.Dim(-1), opts.margin()
	switch {
	case err != nil:
	case x.Rank() == 0 || n < opts.Size-2*margin:
		err = op.Errorf(ebb.ErrShape, "the signal has %d samples, too few for a frame of %d", n, opts.Size)
	case opts.Padding == PadReflect && n <= margin:
		err = op.Errorf(ebb.ErrShape, "the signal has %d samples, too few to reflect %d at each end; use PadZeros", n, margin)
	}
	if err != nil {
		return s.Fail(name, err, x)
	}
	return s.Formula(name, func(s ebb.Scope) ebb.Tensor {
		if opts.Padding == PadReflect {
			x = s.Concat(-1, s.Flip(s.Slice(x, -1, 1, margin+1), -1), x, s.Flip(s.Slice(x, -1, n-1-margin, n-1), -1))
		} else {
			// Even with no margin, this copy is what remembers the parameters that x came from.
			x = s.Pad(x, -1, margin, margin, 0)
		}
		f := framing{name, opts.Size, opts.Hop, n + 2*margin}
		frames := s.Mul(linear(s, name, x, f.split, f.overlapAdd), opts.fullWindow(s, x.DType()))
		return s.SwapAxes(RFFT(s, frames, Options{Norm: opts.Norm}), -2, -3)
	})
}

// ISTFT is the inverse of [STFT] with the same options. For a spectrogram that was changed, it returns
// the signal whose transform is nearest. It is an error if the windows leave a sample uncovered,
// and so it reads the window at the call.
func ISTFT(s ebb.Scope, z ebb.Tensor, opts STFTOptions) ebb.Tensor {
	const name = "fft.ISTFT"
	err := cmp.Or(checkComplex(z), opts.resolve(z))
	count, margin := z.Dim(-2), opts.margin()
	switch {
	case err != nil:
	case z.Dim(-3) != opts.Size/2+1 || count == 0:
		err = op.Errorf(ebb.ErrShape, "frames of %d need a spectrogram of [..., %d, frames, 2], with at least one", opts.Size, opts.Size/2+1)
	case opts.Hop > opts.Size:
		err = op.Errorf(ebb.ErrIndex, "frames of %d that are %d apart leave gaps", opts.Size, opts.Hop)
	}
	if err != nil {
		return s.Fail(name, err, z)
	}
	return s.Formula(name, func(s ebb.Scope) ebb.Tensor {
		f, window := framing{name, opts.Size, opts.Hop, opts.Size + (count-1)*opts.Hop}, opts.fullWindow(s, z.DType())
		length := cmp.Or(opts.Length, f.length-2*margin)
		join := func(frames ebb.Tensor) ebb.Tensor {
			return s.Slice(linear(s, name, frames, f.overlapAdd, f.split), -1, margin, margin+min(length, f.length-margin))
		}
		envelope := join(s.BroadcastTo(s.Square(window), count, opts.Size))
		if err := checkEnvelope(s, envelope); err != nil {
			return s.Fail(name, err, z)
		}
		frames := IRFFT(s, s.SwapAxes(z, -2, -3), Options{Lengths: []int{opts.Size}, Norm: opts.Norm})
		return resize(s, s.Div(join(s.Mul(frames, window)), envelope), -1, length)
	})
}

// checkEnvelope refuses a sum of squared windows that is about 0 somewhere, by PyTorch's bound.
func checkEnvelope(s ebb.Scope, envelope ebb.Tensor) error {
	if envelope.Len() == 0 {
		return nil
	}
	least, err := ebb.Item[float64](s.Cast(s.Min(s.StopGradient(envelope)), ebb.Float64))
	if err == nil && (least < 1e-11 || math.IsNaN(least)) {
		err = op.Errorf(ebb.ErrIndex, "the windows give some samples no weight, so those cannot be recovered; use a smaller Hop, or Padding")
	}
	return err
}

// A framing divides signals of a length into frames. Its two methods are each other's adjoints.
type framing struct {
	name              string
	size, hop, length int
}

// split returns a view in which the frames overlap.
func (f framing) split(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	x = s.Unsqueeze(x, -2)
	a, err := ebb.Internal(op.Key{}).Describe(x)
	if err != nil {
		return x
	}
	frame, sample := a.Rank-2, a.Rank-1
	a.Shape[frame], a.Shape[sample] = (f.length-f.size)/f.hop+1, f.size
	a.Strides[frame] = min(f.hop, f.length) * a.Strides[sample]
	if err := new(op.Layout).SetDense(a.Dims()...); err != nil {
		return s.Fail(f.name, err, x)
	}
	return ebb.Internal(op.Key{}).View(s, f.name, x, a.Layout)
}

func (f framing) overlapAdd(s ebb.Scope, frames ebb.Tensor) ebb.Tensor {
	a, err := ebb.Internal(op.Key{}).Describe(frames)
	if err != nil {
		return frames
	}
	if a.Strides[a.Rank-1] != 1 {
		frames = s.Contiguous(frames)
	}
	result := kernelop.Result{DType: frames.DType(), Shape: append(a.Dims()[:a.Rank-2], f.length)}
	return kernelop.Run(s, f.name, fourier.OverlapAdd{Hop: f.hop}.Run, []ebb.Tensor{frames}, result)[0]
}
