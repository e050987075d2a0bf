package optimize

import (
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/onnx/internal/graph"
	"github.com/ebbml/ebb/onnx/internal/ops"
)

// These rules turn the patterns of quantised models into integer products, and keep their weights small.

const (
	dynamicProduct = "com.microsoft.DynamicQuantizeMatMul"
	staticProduct  = "com.microsoft.MatMulIntegerToFloat"
	roundTrip      = "ebb.RoundTrip"
)

func becomeProduct(n *graph.Node, name string, in ...*graph.Edge) {
	p := ops.IntegerProducts[name]
	n.Become(name, p.Run, in...)
}

func byteWeights(e *graph.Edge) (shape []int, ok bool) {
	return holds(e, onnxfile.Int8, onnxfile.Uint8)
}

// isFloatRow reports whether e is a Float32 constant that is one value or a vector of n.
func isFloatRow(e *graph.Edge, n int) bool {
	shape, ok := floatConstant(e)
	return ok && (len(shape) == 0 || len(shape) == 1 && (shape[0] == 1 || shape[0] == n))
}

// fuseDynamicProduct matches Cast(MatMulInteger(levels, w, zero, wZero)) * (scale * wScale), where one
// DynamicQuantizeLinear gives the levels, the scale and the zero point.
func fuseDynamicProduct(n *graph.Node) {
	if n.Op != "Mul" {
		return
	}
	for wide, scales := range operands(n) {
		// Its scales are Float32, and Mul takes one type, so the cast is to that.
		product := input(wide.Only("Cast"), 0).Only("MatMulInteger")
		rounding := from(input(product, 0), "DynamicQuantizeLinear")
		shape, ok := byteWeights(input(product, 1))
		for scale, wScale := range operands(from(scales, "Mul")) {
			if rounding != nil && ok && len(shape) == 2 && isFloatRow(wScale, shape[1]) && slices.Equal(rounding.Out[1:], []*graph.Edge{scale, product.Input(2)}) {
				becomeProduct(n, dynamicProduct, rounding.Input(0), product.In[1], wScale, product.Input(3))
				return
			}
		}
	}
}

// fuseProductBias takes a vector that is added to an integer product into it.
func fuseProductBias(n *graph.Node) {
	for i := 0; i < 2 && n.Op == "Add"; i++ {
		product := n.Input(i).Only(dynamicProduct, staticProduct)
		if product == nil {
			continue
		}
		p := ops.IntegerProducts[product.Op]
		if shape, ok := byteWeights(product.Input(p.B)); ok && len(shape) == 2 && product.Input(p.Bias) == nil && isFloatRow(n.Input(1-i), shape[1]) {
			in := make([]*graph.Edge, p.Bias+1)
			copy(in, product.In)
			in[p.Bias] = n.In[1-i]
			becomeProduct(n, product.Op, in...)
		}
	}
}

// A dequantized is the inputs of a DequantizeLinear whose result is Float32.
type dequantized struct{ levels, scale, zero *graph.Edge }

// isPlainGrid reports whether a QuantizeLinear or DequantizeLinear computes in Float32, and has no blocks.
func isPlainGrid(n *graph.Node) bool {
	_, ok := floatConstant(n.Input(1))
	return ok && n.Input(0) != nil && ops.ReadGranularity(n).Block == 0 && n.Type("output_dtype", 0) == 0 && n.Type("precision", 0) == 0
}

// activation matches bytes that have one constant scale and zero point.
func activation(e *graph.Edge) (d dequantized, ok bool) {
	if !e.Is("DequantizeLinear") || !isPlainGrid(e.From) {
		return d, false
	}
	d = dequantized{e.From.In[0], e.From.In[1], e.From.Input(2)}
	_, isBytes := byteWeights(d.zero)
	_, hasZero := d.zero.Small().Scalar()
	return d, isBytes && hasZero && isFloatRow(d.scale, 1)
}

// weight matches constant bytes that have one scale, or one for each index of an axis.
func weight(e *graph.Edge, axis int) (d dequantized, shape []int, ok bool) {
	if !e.Is("DequantizeLinear") || !isPlainGrid(e.From) {
		return d, nil, false
	}
	d = dequantized{e.From.In[0], e.From.In[1], e.From.Input(2)}
	if shape, ok = byteWeights(d.levels); !ok || len(shape) < 2 || d.zero != nil && !d.zero.IsConstant() {
		return d, nil, false
	}
	along := ops.ReadGranularity(e.From).Axis
	return d, shape, isFloatRow(d.scale, 1) || (along == axis || along == axis-len(shape)) && isFloatRow(d.scale, shape[axis])
}

// unrounded returns the input of the QuantizeLinear that made the levels, if that had the same grid.
func (d dequantized) unrounded() *graph.Edge {
	if !d.levels.Is("QuantizeLinear") || !isPlainGrid(d.levels.From) {
		return nil
	}
	for i, own := range []*graph.Edge{d.scale, d.zero} {
		other := d.levels.From.Input(1 + i).Small()
		want, _ := own.Small().Scalar()
		if got, ok := other.Scalar(); !ok || got != want || other.Type != own.Small().Type {
			return nil
		}
	}
	return d.levels.From.In[0]
}

// fuseStaticProduct matches a MatMul or a Gemm whose weights are dequantized bytes. It multiplies
// integers if the other side is too.
func fuseStaticProduct(n *graph.Node) {
	if !isPlainProduct(n) {
		return
	}
	columns := 1
	if n.Flag("transB", false) {
		columns = 0
	}
	w, shape, ok := weight(n.Input(1), columns)
	if !ok || len(shape) != 2 {
		return
	}
	x, ok := activation(n.Input(0))
	if !ok {
		inColumns(n, w, columns)
		return
	}
	if columns == 0 {
		w.levels = n.Compute(func(c *graph.Call) { c.Return(c.Transpose(c.Tensor(0))) }, w.levels)
	}
	if floats := x.unrounded(); floats != nil {
		x.levels = floats
	}
	becomeProduct(n, staticProduct, x.levels, w.levels, x.scale, w.scale, x.zero, w.zero, n.Input(2))
}

// inColumns has floats multiplied by bytes where they lie, unless those have zero points.
func inColumns(n *graph.Node, w dequantized, columns int) {
	if _, signed := holds(w.levels, onnxfile.Int8); !signed || !isAllZero(n, w.zero) {
		return
	}
	if columns == 1 {
		w.levels = n.Compute(func(c *graph.Call) { c.Return(c.Contiguous(c.Transpose(c.Tensor(0)))) }, w.levels)
	}
	n.Become("ebb.MixedMatMul", func(c *graph.Call) {
		y := c.Mul(c.MixedMatMul(c.Tensor(0), c.Transpose(c.Tensor(1))), c.Tensor(2))
		if c.Has(3) {
			y = c.Add(y, c.Tensor(3))
		}
		c.Return(y)
	}, n.Input(0), w.levels, w.scale, n.Input(2))
}

// isAllZero reports whether zero points are absent, or constants that are all 0.
func isAllZero(n *graph.Node, zero *graph.Edge) (all bool) {
	if !zero.IsConstant() {
		return zero == nil
	}
	n.Prepare(func(c *graph.Call) {
		all = !slices.ContainsFunc(c.Int64sOf(zero.Constant()), func(v int64) bool { return v != 0 })
	})
	return all
}

// gatherBeforeDequantizing spares expanding a whole table for a few of its rows.
func gatherBeforeDequantizing(n *graph.Node) {
	if n.Op != "Gather" || n.Int("axis", 0) != 0 {
		return
	}
	w, shape, ok := weight(n.Input(0), 0)
	if !ok {
		w, shape, ok = weight(n.Input(0), 1)
	}
	if !ok || len(shape) != 2 {
		return
	}
	gather, byRows := ops.Lookup(n.Op, n.Opset)(n), !isFloatRow(w.scale, 1) && ops.ReadGranularity(n.In[0].From).Axis%2 == 0
	n.Become("ebb.GatherLevels", func(c *graph.Call) {
		own := func(i int) ebb.Tensor {
			t := c.Cast(c.Tensor(i), ebb.Float32)
			if byRows {
				t = c.Unsqueeze(c.Apply(gather, t, c.Tensor(1)), -1)
			}
			return t
		}
		y := c.Cast(c.Tensor(0), ebb.Float32)
		if c.Has(3) {
			y = c.Sub(y, own(3))
		}
		c.Set(0, c.Mul(y, own(2)))
	}, n.Before("Gather", gather, w.levels, n.Input(1)), n.Input(1), w.scale, w.zero)
}

// fuseRoundTrip matches a QuantizeLinear that only a DequantizeLinear reads.
func fuseRoundTrip(n *graph.Node) {
	if n.Op != "DequantizeLinear" || n.Input(0).Only("QuantizeLinear") == nil {
		return
	}
	if d, ok := activation(n.Out[0]); ok && d.unrounded() != nil {
		scale, _ := d.scale.Small().Scalar()
		zero, _ := d.zero.Small().Scalar()
		n.Become(roundTrip, ops.RoundTrip(scale, zero, d.zero.Small().Type), d.unrounded(), d.scale)
	}
}

// packIntegers lays out the constant right side of an integer product.
func (p packer) packIntegers(n *graph.Node) {
	if _, is := ops.IntegerProducts[n.Op]; !is {
		return
	}
	product, in := ops.ReadIntegerProduct(n), slices.Clone(n.In)
	shape, ok := byteWeights(n.Input(product.B))
	if !ok || len(shape) != 2 {
		return
	}
	transposed := product.TransB
	if product.Packed, product.TransB, product.Rows, product.Cols = true, false, shape[0], shape[1]; transposed {
		product.Rows, product.Cols = product.Cols, product.Rows
	}
	if product.Rows > op.MaxScaledDepth {
		return
	}
	if n.Input(product.BZero) != nil && isAllZero(n, in[product.BZero]) {
		in[product.BZero] = nil
	}
	in[product.B] = p.panelsOf(n, packed{in[product.B], transposed})
	n.Become("ebb.IntegerMatMul", product.Run, in...)
}

// packNBits moves the weights of a MatMulNBits into ebb's blocks, if the model lets its input be rounded.
func packNBits(n *graph.Node) {
	if n.Op != "com.microsoft.MatMulNBits" {
		return
	}
	m := ops.ReadNBits(n)
	shape, ok := holds(n.Input(1), onnxfile.Uint8)
	if !ok || slices.Contains(shape, 0) || !m.RoundsInput || m.Format() == 0 || !n.Input(2).IsConstant() || n.Input(3) != nil && !n.In[3].IsConstant() {
		return
	}
	weights := []*graph.Edge{nil, n.In[1], n.In[2], n.Input(3)}
	in := []*graph.Edge{n.In[0], n.Compute(m.Blocks, weights...), n.Compute(m.Peaks, weights...), nil, nil, n.Input(5)}
	if n.Input(3) != nil {
		in[3] = n.Compute(m.Offsets, weights...)
	}
	n.Become("ebb.BlockMatMul", m.RunBlocks, in...)
}
