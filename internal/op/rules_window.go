package op

import "math"

// MaxWindow bounds each field of a Window, which keeps it small enough for Args.
const MaxWindow = math.MaxUint16

// A Window slides over the last two axes. Size, Stride and Dilation are at least 1.
type Window struct {
	Size, Stride, Padding, Dilation [2]uint16
	// Extra is how much more padding follows the images than Padding, which precedes them.
	// It may be negative, and may even hide the last pixels.
	Extra [2]int32
}

// ConvArgs describe a convolution. The shape rule sets Size from the weight.
type ConvArgs struct {
	Window
	Groups int
}

// Conv returns the arguments of a convolution and of its gradients.
func (a *Args) Conv() *ConvArgs { return unpack[ConvArgs](a) }

// Pool returns the arguments of a pooling and of its gradients.
func (a *Args) Pool() *Window { return unpack[Window](a) }

// slide sets the output to channels planes of one element for each window.
func slide(c *Call, w *Window, channels int) error {
	x := &c.In[0]
	var padded, span, count [2]int
	for i := range count {
		padded[i] = x.Shape[2+i] + 2*int(w.Padding[i]) + int(w.Extra[i])
		span[i] = (int(w.Size[i])-1)*int(w.Dilation[i]) + 1
		count[i] = (padded[i]-span[i])/int(w.Stride[i]) + 1
	}
	if span[0] > padded[0] || span[1] > padded[1] {
		return Errorf(ErrShape, "the window spans %d by %d, and the padded images only %d by %d", span[0], span[1], padded[0], padded[1])
	}
	c.Out[0].DType = x.DType
	return c.Out[0].SetDense(x.Shape[0], channels, count[0], count[1])
}

func checkImages(c *Call, spec *Spec) error {
	if err := checkTypes(spec, c.In); err != nil {
		return err
	}
	x := &c.In[0]
	if x.Rank != 4 {
		return Errorf(ErrShape, "the images need 4 axes: batch, channels, height and width")
	}
	if min(x.Shape[1], x.Shape[2], x.Shape[3]) == 0 {
		return Errorf(ErrShape, "of the images' axes, only the batch may be empty")
	}
	return nil
}

func inferConv(c *Call, spec *Spec) error {
	if err := checkImages(c, spec); err != nil {
		return err
	}
	weight, conv := &c.In[1], c.Args.Conv()
	if weight.Rank != 4 || weight.Len() == 0 {
		return Errorf(ErrShape, "the weight needs 4 axes that are not empty: filters, channels of a group, height and width")
	}
	channels, filters, groups := c.In[0].Shape[1], weight.Shape[0], conv.Groups
	switch {
	case groups < 1:
		return Errorf(ErrShape, "Groups is %d, and must be 1 or more", groups)
	case channels%groups != 0 || filters%groups != 0:
		return Errorf(ErrShape, "%d groups do not divide both %d channels and %d filters", groups, channels, filters)
	case weight.Shape[1] != channels/groups:
		return Errorf(ErrShape, "the images have %d channels, and the weight takes %d", channels, weight.Shape[1]*groups)
	case max(weight.Shape[2], weight.Shape[3]) > MaxWindow:
		return Errorf(ErrShape, "a filter's height and width are at most %d", MaxWindow)
	case len(c.In) > 2 && (c.In[2].Rank != 1 || c.In[2].Shape[0] != filters):
		return Errorf(ErrShape, "the bias must have shape [%d]", filters)
	}
	conv.Size = [2]uint16{uint16(weight.Shape[2]), uint16(weight.Shape[3])}
	return slide(c, &conv.Window, filters)
}

func inferPool(c *Call, spec *Spec) error {
	if err := checkImages(c, spec); err != nil {
		return err
	}
	return slide(c, c.Args.Pool(), c.In[0].Shape[1])
}

// inferWindowGradient trusts the shapes, which come from a call that was checked.
func inferWindowGradient(c *Call, spec *Spec) error { return checkTypes(spec, c.In) }
