package ops

import (
	"math"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// An IntegerProduct is any of the operators that multiply matrices of bytes.
type IntegerProduct struct {
	// These are positions among the inputs. A is the first. If it is floats, it is rounded to bytes
	// first: on its grid, or without one as by DynamicQuantizeLinear.
	AScale, AZero, B, BScale, BZero int
	// Bias is added to the sums if it is Int32, and otherwise after they are scaled.
	Bias, YScale, YZero int

	TransA, TransB bool
	Alpha          float64
	// Packed says that B is the panels of a matrix with so many Rows and Cols.
	Packed     bool
	Rows, Cols int
}

// noInput is the position of an input that an operator lacks.
const noInput = math.MaxInt

// IntegerProducts holds those operators by name.
var IntegerProducts = map[string]IntegerProduct{
	"MatMulInteger": {B: 1, AZero: 2, BZero: 3, AScale: noInput, BScale: noInput, Bias: noInput, YScale: noInput, YZero: noInput, Alpha: 1},
	"QLinearMatMul": {AScale: 1, AZero: 2, B: 3, BScale: 4, BZero: 5, YScale: 6, YZero: 7, Bias: noInput, Alpha: 1},

	"com.microsoft.QGemm":                 {AScale: 1, AZero: 2, B: 3, BScale: 4, BZero: 5, Bias: 6, YScale: 7, YZero: 8, Alpha: 1},
	"com.microsoft.DynamicQuantizeMatMul": {B: 1, BScale: 2, BZero: 3, Bias: 4, AScale: noInput, AZero: noInput, YScale: noInput, YZero: noInput, Alpha: 1},
	"com.microsoft.MatMulIntegerToFloat":  {B: 1, AScale: 2, BScale: 3, AZero: 4, BZero: 5, Bias: 6, YScale: noInput, YZero: noInput, Alpha: 1},
}

// ReadIntegerProduct takes a node of one of the [IntegerProducts].
func ReadIntegerProduct(n *graph.Node) *IntegerProduct {
	p := IntegerProducts[n.Op]
	if n.Op == "com.microsoft.QGemm" {
		p.TransA, p.TransB, p.Alpha = n.Flag("transA", false), n.Flag("transB", false), n.Float("alpha", 1)
	}
	for _, i := range []int{p.AScale, p.BScale} {
		n.Need(i == noInput || n.Input(i) != nil, "its input %d is missing", i)
	}
	return &p
}

func buildIntegerProduct(n *graph.Node) graph.Kernel { return ReadIntegerProduct(n).Run }

// levels are bytes with their grid. Either part of that may be absent.
type levels struct{ values, scale, zero ebb.Tensor }

// Run is the kernel.
func (p *IntegerProduct) Run(c *graph.Call) {
	a := levels{c.Tensor(0), c.Optional(p.AScale), c.Optional(p.AZero)}
	b := levels{c.Tensor(p.B), c.Optional(p.BScale), c.Optional(p.BZero)}
	if a.values.DType().Size() > 1 {
		a.values = inType(c, a.values, ebb.Float32)
	}
	if p.TransA {
		a.values = c.Transpose(a.values)
	}
	if p.TransB {
		b.values = c.Transpose(b.values)
	}
	if !c.Has(p.BScale) {
		c.Set(0, p.multiply(c, a, b, ebb.Tensor{}))
		return
	}
	dt, bias, zero := b.scale.DType(), c.Optional(p.Bias), oneFloat(c, p.YZero)
	if !c.Has(p.YScale) && p.Alpha == 1 && bias.DType() != ebb.Int32 {
		a.scale, b.scale = inType(c, a.scale, ebb.Float32), inType(c, b.scale, ebb.Float32)
		c.Set(0, inType(c, p.multiply(c, a, b, inType(c, bias, ebb.Float32)), dt))
		return
	}
	// The sums are exact in Float32 up to 2^24, so they are rounded only once, by one multiplier.
	c.Need(c.Has(p.AScale), "its bias must be floats")
	multiplier := c.Mul(c.Scale(perRow(c, a.scale), p.Alpha), b.scale)
	if c.Has(p.YScale) {
		multiplier = c.Div(multiplier, c.Reshape(c.Tensor(p.YScale)))
	}
	multiplier, a.scale, b.scale = inType(c, multiplier, ebb.Float32), ebb.Tensor{}, c.Ones(ebb.Float32)
	y := c.Mul(p.multiply(c, a, b, inType(c, bias, ebb.Float32)), multiplier)
	if c.Has(p.YScale) {
		y = levelsOf(c, y, zero, c.Type(p.YZero))
	}
	c.Set(0, y)
}

// perRow makes a scale or a zero point of the left side broadcast over that, and over the product.
func perRow(c *graph.Call, t ebb.Tensor) ebb.Tensor {
	switch {
	case t == ebb.Tensor{}:
	case t.Len() == 1:
		return c.Reshape(t)
	case t.Rank() == 1:
		return c.Unsqueeze(t, 1)
	}
	return t
}

// suits reports whether each tensor is absent, one value, or a vector of n.
func suits(n int, ts ...ebb.Tensor) bool {
	return !slices.ContainsFunc(ts, func(t ebb.Tensor) bool {
		return t != ebb.Tensor{} && t.Len() != 1 && (t.Rank() != 1 || t.Len() != n)
	})
}

// multiply returns the Int32 sums, or if b has a scale the Float32 values, plus bias.
func (p *IntegerProduct) multiply(c *graph.Call, a, b levels, bias ebb.Tensor) ebb.Tensor {
	w, floats := ebb.PackedMatrix{Panels: b.values, Rows: p.Rows, Cols: p.Cols}, a.values.DType().IsFloat()
	if !p.Packed {
		w.Rows, w.Cols = b.values.Dim(-2), b.values.Dim(-1)
	}
	if !suits(w.Cols, bias) {
		return c.Add(p.multiply(c, a, b, ebb.Tensor{}), bias)
	}
	rows := 1
	if a.values.Rank() == 2 {
		rows = a.values.Dim(0)
	}
	if (p.Packed || b.values.Rank() == 2) && w.Rows <= op.MaxScaledDepth && suits(rows, a.scale, a.zero) && suits(w.Cols, b.scale, b.zero) {
		if !p.Packed {
			w = c.PackMatrix(b.values)
		}
		return c.IntegerMatMul(a.values, w, ebb.IntegerOptions{
			XScale: a.scale, XZero: a.zero, WScale: b.scale, WZero: b.zero, Bias: bias, WholeTensor: floats && a.scale == ebb.Tensor{},
		})
	}
	if p.Packed {
		b.values = c.UnpackMatrix(w)
	}
	if floats && a.scale == (ebb.Tensor{}) {
		a.values, a.scale, a.zero = spanningLevels(c, a.values)
	} else if floats {
		a.values = levelsOf(c, c.Div(a.values, a.scale), inType(c, a.zero, ebb.Float32), graph.TypeOf(a.zero.DType()))
	}
	dt := exactFloat(a.values.Dim(-1))
	y := c.MatMul(centered(c, a.values, perRow(c, a.zero), dt), centered(c, b.values, b.zero, dt))
	if b.scale == (ebb.Tensor{}) {
		return c.Cast(y, ebb.Int32)
	} else if a.scale != (ebb.Tensor{}) {
		b.scale = c.Mul(perRow(c, a.scale), b.scale)
	}
	if y = c.Mul(inType(c, y, ebb.Float32), b.scale); bias != (ebb.Tensor{}) {
		y = c.Add(y, bias)
	}
	return y
}

// exactFloat returns a type that sums so many products of centered bytes exactly.
func exactFloat(terms int) ebb.DType {
	if terms <= 1<<24/(math.MaxUint8*math.MaxUint8) {
		return ebb.Float32
	}
	return ebb.Float64
}
