package op

import "math"

// PanelCols is the number of columns in a panel of a packed matrix.
//
// Floats are packed as [panels, rows, PanelCols]. Bytes are packed as [panels, steps + 1, PanelCols, 4]:
// a step has four rows, and after the last come the sums of the columns, as int32. The bytes are
// signed, so those of a Uint8 matrix have their top bit flipped. Padding holds zeros.
const PanelCols = 16

// MaxScaledDepth is the longest inner axis whose integer sums cannot overflow.
const MaxScaledDepth = math.MaxInt32 / (math.MaxUint8 * math.MaxUint8)

// A Factor is one of the optional inputs of IntegerMatMul. PackedMatMul takes only Bias.
type Factor uint8

// The factors. The first two are for rows of the result, and the rest for its columns.
const (
	XScale Factor = iota
	XZero
	WScale
	WZero
	Bias
	NumFactors
)

var factorNames = [NumFactors]string{"XScale", "XZero", "WScale", "WZero", "Bias"}

// PackedArgs describe a product by a packed matrix.
type PackedArgs struct {
	Rows, Cols int // of the matrix
	// Input has the position of each factor among the inputs, or 0 if it is absent.
	Input [NumFactors]uint8
	// WholeTensor rounds all the rows of floats on one grid.
	WholeTensor bool
}

// Packed returns the arguments of PackedMatMul and IntegerMatMul.
func (a *Args) Packed() *PackedArgs { return unpack[PackedArgs](a) }

// PackedLayout returns the layout of the panels of a matrix.
func PackedLayout(dt DType, rows, cols int) (l Layout, err error) {
	if rows < 0 || cols < 0 {
		return l, Errorf(ErrShape, "a matrix cannot have %d rows and %d columns", rows, cols)
	}
	panels := cols/PanelCols + min(cols%PanelCols, 1)
	if dt == Float32 {
		err = l.SetDense(panels, rows, PanelCols)
	} else {
		err = l.SetDense(panels, rows/4+min(rows%4, 1)+1, PanelCols, 4)
	}
	return l, err
}

func inferPackMatrix(c *Call, spec *Spec) (err error) {
	if err := checkTypes(spec, c.In); err != nil {
		return err
	}
	w := &c.In[0]
	if w.Rank != 2 {
		return Errorf(ErrShape, "the weights must be a matrix")
	}
	c.Out[0] = Array{DType: w.DType}
	c.Out[0].Layout, err = PackedLayout(w.DType, w.Shape[0], w.Shape[1])
	return err
}

// inferByPanels checks what the two products have in common.
func inferByPanels(c *Call, spec *Spec, weights TypeSet, result DType) error {
	if err := checkTypes(spec, c.In[:1]); err != nil {
		return err
	}
	x, panels, args := &c.In[0], &c.In[1], c.Args.Packed()
	want, err := PackedLayout(panels.DType, args.Rows, args.Cols)
	switch {
	case err != nil:
		return err
	case !weights.Has(panels.DType):
		return Errorf(ErrDType, "the weights are %v, need %v", panels.DType, weights)
	case !panels.SameShape(&want):
		return Errorf(ErrShape, "the panels are not what PackMatrix makes of %d rows and %d columns", args.Rows, args.Cols)
	case x.Rank == 0:
		return Errorf(ErrShape, "a scalar has no matrix product")
	case x.Shape[x.Rank-1] != args.Rows:
		return Errorf(ErrShape, "the inner sizes, %d and %d, differ", x.Shape[x.Rank-1], args.Rows)
	}
	for i := range c.In {
		if !c.In[i].IsDense() {
			return Errorf(ErrShape, "the operands must be dense")
		}
	}
	return resizeRows(c, result, args.Cols)
}

func inferPackedMatMul(c *Call, spec *Spec) error {
	if args := c.Args.Packed(); args.Input[Bias] != 0 {
		if bias := &c.In[args.Input[Bias]]; bias.DType != Float32 {
			return Errorf(ErrDType, "the bias is %v, need %v", bias.DType, Float32)
		} else if bias.Rank != 1 || bias.Len() != args.Cols {
			return Errorf(ErrShape, "the bias must be a vector of %d values", args.Cols)
		}
	}
	return inferByPanels(c, spec, 1<<Float32, Float32)
}

func inferIntegerMatMul(c *Call, spec *Spec) error {
	const floats, bytes TypeSet = 1 << Float32, 1<<Int8 | 1<<Uint8
	args, x, result := c.Args.Packed(), &c.In[0], Int32
	has := func(f Factor) bool { return args.Input[f] != 0 }
	if has(WScale) {
		result = Float32
	}
	if err := inferByPanels(c, spec, bytes, result); err != nil {
		return err
	}
	switch dynamic := x.DType == Float32 && !has(XScale); {
	case !has(WScale) && (x.DType == Float32 || has(XScale) || has(Bias)):
		return Errorf(ErrDType, "without WScale the result is int32, which takes no floats, XScale or Bias")
	case dynamic && has(XZero):
		return Errorf(ErrDType, "floats take XZero only with XScale")
	case !dynamic && args.WholeTensor:
		return Errorf(ErrDType, "WholeTensor is for floats with no XScale")
	case has(WScale) && args.Rows > MaxScaledDepth:
		return Errorf(ErrShape, "the inner size, %d, is over %d, so the sums could overflow", args.Rows, MaxScaledDepth)
	}
	types := [NumFactors]TypeSet{floats, bytes, floats, 1 << c.In[1].DType, floats}
	if x.DType != Float32 {
		types[XZero] = 1 << x.DType
	}
	rows := x.Layout
	rows.Rank--
	for f := range NumFactors {
		in, each, count := &c.In[args.Input[f]], "column", args.Cols
		if f < WScale {
			each, count = "row", rows.Len()
		}
		switch {
		case !has(f):
		case !types[f].Has(in.DType):
			return Errorf(ErrDType, "%s is %v, need %v", factorNames[f], in.DType, types[f])
		case in.Len() != 1 && (in.Rank != 1 || in.Len() != count):
			return Errorf(ErrShape, "%s must be one value, or a vector with one for each %s, of which there are %d", factorNames[f], each, count)
		}
	}
	return nil
}
