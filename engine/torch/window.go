package torch

import "github.com/ebbml/ebb/internal/op"

// hasPlainWindow reports whether a call has no window, or one that the kernels here can
// describe to PyTorch.
func hasPlainWindow(c *op.Call) bool {
	switch c.Op {
	case op.Conv2D, op.Conv2DInputGradient, op.Conv2DWeightGradient:
		return c.Args.Conv().Extra == [2]int32{}
	case op.MaxPool2D, op.AvgPool2D, op.MaxPool2DGradient, op.AvgPool2DGradient:
		w := c.Args.Pool()
		return w.Extra == [2]int32{} && w.Dilation == [2]uint16{1, 1} && w.Padding[0] <= w.Size[0]/2 && w.Padding[1] <= w.Size[1]/2
	}
	return true
}

func pair(p [2]uint16) []int { return []int{int(p[0]), int(p[1])} }

func conv(f *frame) {
	f.reserve()
	w := f.Args.Conv()
	f.deliver(f.call("convolution", f.in(0), f.in(1), f.optionalIn(2),
		pair(w.Stride), pair(w.Padding), pair(w.Dilation), false, []int{0, 0}, w.Groups))
}

// Only the shape of the operand whose gradient is asked for matters, so the destination
// stands for it.

func convInputGradient(f *frame) { f.convGradient(0, f.out(), f.in(1)) }

func convWeightGradient(f *frame) { f.convGradient(1, f.in(1), f.out()) }

func (f *frame) convGradient(which int, images, weight tensor) {
	w, wanted := f.Args.Conv(), []int{0, 0, 0}
	wanted[which] = 1
	f.copy(f.out(), f.callFor(3, "convolution_backward", f.in(0), images, weight, nil,
		pair(w.Stride), pair(w.Padding), pair(w.Dilation), false, []int{0, 0}, w.Groups, wanted)[which])
}

func (f *frame) poolMaxima(images tensor) (maxima, positions tensor) {
	w := f.Args.Pool()
	results := f.callFor(2, "max_pool2d_with_indices", images, pair(w.Size), pair(w.Stride), pair(w.Padding), []int{1, 1}, false)
	return results[0], results[1]
}

func maxPool(f *frame) {
	f.reserve()
	maxima, _ := f.poolMaxima(f.in(0))
	f.deliver(maxima)
}

func maxPoolGradient(f *frame) {
	w := f.Args.Pool()
	_, positions := f.poolMaxima(f.in(1))
	f.reserve()
	f.deliver(f.call("max_pool2d_with_indices_backward", f.in(0), f.in(1),
		pair(w.Size), pair(w.Stride), pair(w.Padding), []int{1, 1}, false, positions))
}

func avgPool(f *frame) {
	f.reserve()
	w := f.Args.Pool()
	f.deliver(f.call("avg_pool2d", f.in(0), pair(w.Size), pair(w.Stride), pair(w.Padding), false, true, nil))
}

func avgPoolGradient(f *frame) {
	w, out := f.Args.Pool(), f.out()
	f.copy(out, f.call("avg_pool2d_backward", f.in(0), out, pair(w.Size), pair(w.Stride), pair(w.Padding), false, true, nil))
}
