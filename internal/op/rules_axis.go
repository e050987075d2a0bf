package op

import "cmp"

// ReduceArgs describe a reduction.
type ReduceArgs struct {
	// Correction is what Var and Std subtract from the count that they divide by.
	Correction float64
	Axes       AxisSet // that it removes
}

// Reduce returns the arguments of a reduction.
func (a *Args) Reduce() *ReduceArgs { return unpack[ReduceArgs](a) }

func inferReduction(c *Call, spec *Spec) error {
	if err := checkTypes(spec, c.In); err != nil {
		return err
	}
	kept := c.In[0]
	kept.Remove(c.Args.Reduce().Axes)
	return like(c, &kept)
}

func inferTotal(c *Call, spec *Spec) error {
	err := inferReduction(c, spec)
	c.Out[0].DType = totalType(c.In[0].DType)
	return err
}

func totalType(d DType) DType {
	if Floats.Has(d) {
		return d
	}
	return Int64
}

func inferExtreme(c *Call, spec *Spec) error {
	for axis, size := range c.In[0].Dims() {
		if size == 0 && c.Args.Reduce().Axes.Has(axis) {
			return Errorf(ErrShape, "axis %d is empty, so it has no extreme", axis)
		}
	}
	err := inferReduction(c, spec)
	if spec.PositionBound != nil {
		c.Out[0].DType = Int64
	}
	return err
}

func reducedCount(c *Call) int { return c.In[0].Len() / max(c.Out[0].Len(), 1) }

// keepShape gives the output the input's type and shape. It then treats a scalar input
// as one element along axis 0, as PyTorch does.
func keepShape(c *Call, spec *Spec) error {
	in := &c.In[0]
	if err := checkTypes(spec, c.In); err != nil {
		return err
	}
	if err := like(c, in); err != nil || in.Rank > 0 {
		return err
	}
	return in.Insert(0)
}

func inferAlongAxis(c *Call, spec *Spec) error {
	if err := keepShape(c, spec); err != nil {
		return err
	}
	_, err := c.Args.resolveAxis(c.In[0].Rank)
	return err
}

func inferCumSum(c *Call, spec *Spec) error {
	err := inferAlongAxis(c, spec)
	c.Out[0].DType = totalType(c.In[0].DType)
	return err
}

// SortArgs describe Sort and TopK.
type SortArgs struct {
	Axis int
	// Count is the number of elements to keep. The shape rule sets it for Sort.
	Count      int
	Descending bool
}

// Sort returns the arguments of Sort and TopK.
func (a *Args) Sort() *SortArgs { return unpack[SortArgs](a) }

func inferSort(c *Call, spec *Spec) error {
	err := keepShape(c, spec)
	a := c.Args.Sort()
	if err == nil {
		a.Axis, err = c.In[0].Axis(a.Axis)
	}
	if err != nil {
		return err
	}
	size, out := sortedCount(c), &c.Out[0]
	if c.Op == Sort {
		a.Count = size
	}
	if a.Count < 0 || a.Count > size || out.Rank == 0 && a.Count != 1 {
		return Errorf(ErrIndex, "k is %d, and axis %d has size %d", a.Count, a.Axis, size)
	}
	out.Shape[a.Axis] = a.Count
	err = out.SetDense(out.Dims()...)
	c.Out[1] = Array{DType: Int64, Layout: out.Layout}
	return err
}

func sortedCount(c *Call) int { return c.In[0].Shape[c.Args.Sort().Axis] }

// NormArgs describe a normalisation, which adds Epsilon to the variance.
type NormArgs struct{ Epsilon float64 }

// Norm returns the arguments of LayerNorm and RMSNorm.
func (a *Args) Norm() *NormArgs { return unpack[NormArgs](a) }

func inferNorm(c *Call, spec *Spec) error {
	in := &c.In[0]
	if err := checkTypes(spec, c.In); err != nil {
		return err
	}
	last, err := in.Axis(-1)
	if err != nil {
		return err
	}
	for i := 1; i < len(c.In); i++ {
		if c.In[i].Rank != 1 || c.In[i].Shape[0] != in.Shape[last] {
			return Errorf(ErrShape, "the %s must have shape [%d]", [...]string{1: "weight", "bias"}[i], in.Shape[last])
		}
	}
	if epsilon := c.Args.Norm().Epsilon; !(epsilon >= 0) {
		return Errorf(ErrIndex, "epsilon is %v, and must be 0 or more", epsilon)
	}
	return like(c, in)
}

// RotaryArgs say which features Rotary pairs: neighbours, or else those of two halves.
type RotaryArgs struct{ Interleaved bool }

// Rotary returns the arguments of Rotary.
func (a *Args) Rotary() *RotaryArgs { return unpack[RotaryArgs](a) }

func inferRotary(c *Call, spec *Spec) error {
	in, cos, sin := &c.In[0], &c.In[1], &c.In[2]
	if err := checkTypes(spec, c.In); err != nil {
		return err
	}
	if min(in.Rank, cos.Rank) == 0 || !cos.SameShape(&sin.Layout) || cos.Shape[cos.Rank-1] > in.Shape[in.Rank-1]/2 {
		return Errorf(ErrShape, "for features [..., width], the cosines and sines must both be [..., pairs], with at most width / 2 pairs")
	}
	angles := in.Layout
	angles.Shape[in.Rank-1] = cos.Shape[cos.Rank-1]
	if err := cmp.Or(cos.BroadcastTo(angles.Dims()), sin.BroadcastTo(angles.Dims())); err != nil {
		return err
	}
	return like(c, in)
}

// TriangleArgs name a diagonal: 0 is the main one, and 1 is just above it.
type TriangleArgs struct{ Diagonal int }

// Triangle returns the arguments of Triu and Tril.
func (a *Args) Triangle() *TriangleArgs { return unpack[TriangleArgs](a) }

func inferTriangle(c *Call, _ *Spec) error {
	in, a := &c.In[0], c.Args.Triangle()
	if in.Rank < 2 {
		return Errorf(ErrShape, "a triangle needs at least 2 axes")
	}
	// Diagonals beyond the matrix are all alike, and would overflow a kernel's sums.
	a.Diagonal = min(max(a.Diagonal, -in.Shape[in.Rank-2]), in.Shape[in.Rank-1])
	return like(c, in)
}

func inferConcat(c *Call, spec *Spec) error {
	if len(c.In) == 0 {
		return Errorf(ErrShape, "there is nothing to join")
	}
	if err := checkTypes(spec, c.In); err != nil {
		return err
	}
	joined := c.In[0]
	axis, err := c.Args.resolveAxis(joined.Rank)
	if err != nil {
		return err
	}
	total := 0
	for i := range c.In {
		in := &c.In[i]
		joined.Shape[axis] = in.Shape[axis]
		if !joined.SameShape(&in.Layout) {
			return Errorf(ErrShape, "operand %d, %s, differs from the first, %s, off axis %d",
				i, FormatShape(in.Dims()), FormatShape(c.In[0].Dims()), axis)
		}
		total = min(total+in.Shape[axis], maxElements+1)
	}
	joined.Shape[axis] = total
	return like(c, &joined)
}

// PadArgs say how many elements of a value go before and after the input along an axis.
type PadArgs struct {
	Axis, Before, After int
	Value               float64
}

// Pad returns the arguments of Pad.
func (a *Args) Pad() *PadArgs { return unpack[PadArgs](a) }

func inferPad(c *Call, _ *Spec) error {
	padded, a := c.In[0], c.Args.Pad()
	var err error
	if a.Axis, err = padded.Axis(a.Axis); err != nil {
		return err
	}
	if a.Before < 0 || a.After < 0 || a.Before > maxElements || a.After > maxElements {
		return Errorf(ErrShape, "padding of %d and %d is negative or overflows", a.Before, a.After)
	}
	if err := checkHolds(padded.DType, a.Value); err != nil {
		return err
	}
	padded.Shape[a.Axis] += a.Before + a.After
	return like(c, &padded)
}
