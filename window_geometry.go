package ebb

import "github.com/ebbml/ebb/internal/op"

// A windowAxis describes how a window slides along one axis.
type windowAxis struct {
	length                 int // of the axis
	size, stride, dilation int
	before, after          int // the padding
}

// unitAxis stands for an axis that the input lacks.
var unitAxis = windowAxis{length: 1, size: 1, stride: 1, dilation: 1}

func (a *windowAxis) span() int   { return (a.size-1)*a.dilation + 1 }
func (a *windowAxis) padded() int { return a.before + a.length + a.after }
func (a *windowAxis) count() int  { return (a.padded()-a.span())/a.stride + 1 }

// A geometry gathers the options of a convolution or a pooling, and keeps the first error in
// them. After an error its values mean nothing, but strides stay positive.
type geometry struct {
	x     op.Array
	axes  int           // after the channels
	along [3]windowAxis // depth, height and width, of which the input has the last ones
	err   error
}

func newGeometry(x Tensor, others ...Tensor) geometry {
	g := geometry{along: [3]windowAxis{unitAxis, unitAxis, unitAxis}}
	if g.x, g.err = sameFloats(x, others...); g.x.Rank < 3 || g.x.Rank > 5 {
		g.refuse("the input needs 3 to 5 axes: batch, channels, and one to three more")
		return g
	}
	g.axes = g.x.Rank - 2
	for i, size := range g.x.Dims()[1:] {
		if size == 0 {
			g.refuse("of the input's axes, only the batch may be empty")
		} else if i > 0 {
			g.used()[i-1].length = size
		}
	}
	return g
}

func (g *geometry) used() []windowAxis { return g.along[3-g.axes:] }

func (g *geometry) refuse(format string, args ...any) {
	if g.err == nil {
		g.err = op.Errorf(ErrShape, format, args...)
	}
}

// list returns an option's value for each of the three axes. The least value is also the default.
func (g *geometry) list(name string, given []int, least int) [3]int {
	values := [3]int{least, least, least}
	if len(given) > 1 && len(given) != g.axes {
		g.refuse("%s has %d values, and the input has %d axes after its channels", name, len(given), g.axes)
		return values
	}
	for i := 0; i < g.axes && len(given) > 0; i++ {
		if v := given[i%len(given)]; v < least || v > op.MaxWindow {
			g.refuse("%s holds %d, and must lie in [%d, %d]", name, v, least, op.MaxWindow)
		} else {
			values[3-g.axes+i] = v
		}
	}
	return values
}

func (g *geometry) setFilter(weight Tensor) {
	w, err := weight.array()
	if g.err == nil && err != nil {
		g.err = err
	}
	if w.Rank != g.axes+2 || w.Len() == 0 {
		g.refuse("the weight needs %d axes that are not empty, as the input has", g.axes+2)
		return
	}
	for i, size := range g.list("the weight's window", w.Dims()[2:], 1) {
		g.along[i].size = size
	}
}

func (g *geometry) setSteps(stride, dilation, before, after []int) {
	if len(after) == 0 {
		after = before
	}
	strides, dilations := g.list("Stride", stride, 1), g.list("Dilation", dilation, 1)
	befores, afters := g.list("Padding", before, 0), g.list("PaddingAfter", after, 0)
	for i := range g.along {
		a := &g.along[i]
		a.stride, a.dilation, a.before, a.after = strides[i], dilations[i], befores[i], afters[i]
	}
}

func (g *geometry) padSame() {
	for i := range g.along {
		a := &g.along[i]
		total := max((a.length-1)/a.stride*a.stride+a.span()-a.length, 0)
		if a.before, a.after = total/2, total-total/2; a.after > op.MaxWindow {
			g.refuse("Same needs a padding of %d, and the limit is %d", a.after, op.MaxWindow)
		}
	}
}

// padToCeiling adds the padding that a partial last window needs.
func (g *geometry) padToCeiling() {
	for i := range g.along {
		a := &g.along[i]
		missing := ((a.span()-a.padded())%a.stride + a.stride) % a.stride
		if start := a.padded() + missing - a.span(); start < a.before+a.length {
			a.after += missing
		} else if start >= a.stride {
			a.after += missing - a.stride
		}
	}
}

// transpose gives each axis the length that its windows would turn into the current one.
func (g *geometry) transpose(outputPadding [3]int) {
	for i := range g.along {
		a := &g.along[i]
		if a.length > 1<<40 { // the product could overflow
			g.refuse("an axis of size %d is too long", a.length)
		}
		a.after -= outputPadding[i]
		if a.length = (a.length-1)*a.stride + a.span() - a.before - a.after; a.length < 1 {
			g.refuse("the padding leaves nothing of axis %d of the result", i+g.axes-1)
		}
	}
}

func (g *geometry) checkFit() {
	for i, a := range g.used() {
		if a.span() > a.padded() {
			g.refuse("along axis %d, the window spans %d, and the padded input only %d", 2+i, a.span(), a.padded())
		}
	}
}

// window describes the last two axes to a kernel.
func (g *geometry) window() op.Window { return windowOf(&g.along[1], &g.along[2]) }

func windowOf(y, x *windowAxis) (w op.Window) {
	for i, a := range [...]*windowAxis{y, x} {
		w.Size[i], w.Stride[i], w.Dilation[i] = uint16(a.size), uint16(a.stride), uint16(a.dilation)
		w.Padding[i], w.Extra[i] = uint16(a.before), int32(a.after-a.before)
	}
	return w
}
