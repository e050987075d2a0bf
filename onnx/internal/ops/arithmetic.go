package ops

import (
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// These work element by element on several inputs, which broadcast.
var arithmeticOps = table{
	"Add":  plain(runAdd),
	"Sub":  plain(runSub),
	"Mul":  plain(runMul),
	"Div":  plain(runDiv),
	"Pow":  plain(runPow),
	"Mod":  buildMod,
	"Max":  picking(ebb.Scope.Maximum),
	"Min":  picking(ebb.Scope.Minimum),
	"Sum":  plain(func(c *graph.Call) { returnWrapped(c, sumOfInputs(c)) }),
	"Mean": plain(runMean),
	"Clip": buildClip,

	"Equal":          comparing(ebb.Scope.Equal),
	"Less":           comparing(ebb.Scope.Less),
	"LessOrEqual":    comparing(ebb.Scope.LessEqual),
	"Greater":        comparing(ebb.Scope.Greater),
	"GreaterOrEqual": comparing(ebb.Scope.GreaterEqual),
	"Where":          plain(runWhere),

	"And":        bitwise(ebb.Scope.And),
	"Or":         bitwise(ebb.Scope.Or),
	"Xor":        bitwise(ebb.Scope.Xor),
	"BitwiseAnd": bitwise(ebb.Scope.And),
	"BitwiseOr":  bitwise(ebb.Scope.Or),
	"BitwiseXor": bitwise(ebb.Scope.Xor),
	"BitShift":   buildBitShift,
}

type binaryOp = func(s ebb.Scope, a, b ebb.Tensor) ebb.Tensor

// commonType returns the type of two inputs. Their carriers could agree though they do not.
func commonType(c *graph.Call, i, j int) graph.Type {
	if c.Type(i) != c.Type(j) {
		c.Stop(ebb.ErrDType, "its inputs are %v and %v", c.Type(i), c.Type(j))
	}
	return c.Type(i)
}

// numericType is [commonType] for arithmetic, which would make nonsense of the positions of strings
// and would leave a float of 8 bits or fewer unrounded.
func numericType(c *graph.Call, i, j int) graph.Type {
	as := commonType(c, i, j)
	if as == onnxfile.String || as.Bits() <= 8 && graph.IsMinifloat(as) {
		c.Stop(ebb.ErrDType, "it cannot compute with %v", as)
	}
	return as
}

// scalarOperand returns input i if it is one number that is known exactly, and that would add no
// axes to the other input.
func scalarOperand(c *graph.Call, i, other int) (float64, bool) {
	v, ok := c.Value(i, graph.Tensor).Scalar()
	return v, ok && c.Rank(i) <= c.Rank(other) && (math.Abs(v) < 1<<53 || !graph.IsInteger(c.Type(i)))
}

func commutative(c *graph.Call, general binaryOp, withScalar func(ebb.Scope, ebb.Tensor, float64) ebb.Tensor) {
	numericType(c, 0, 1)
	for i := range 2 {
		if v, ok := scalarOperand(c, 1-i, i); ok {
			returnWrapped(c, withScalar(c.Scope, c.Tensor(i), v))
			return
		}
	}
	returnWrapped(c, general(c.Scope, c.Tensor(0), c.Tensor(1)))
}

// scaled is Scale, but free for a factor of 1.
func scaled(s ebb.Scope, t ebb.Tensor, by float64) ebb.Tensor {
	if by == 1 {
		return t
	}
	return s.Scale(t, by)
}

func runAdd(c *graph.Call) { commutative(c, ebb.Scope.Add, ebb.Scope.AddScalar) }

func runMul(c *graph.Call) { commutative(c, ebb.Scope.Mul, scaled) }

func runSub(c *graph.Call) {
	numericType(c, 0, 1)
	if v, ok := scalarOperand(c, 1, 0); ok {
		returnWrapped(c, c.AddScalar(c.Tensor(0), -v))
	} else {
		returnWrapped(c, c.Sub(c.Tensor(0), c.Tensor(1)))
	}
}

func runDiv(c *graph.Call) {
	if as := numericType(c, 0, 1); graph.IsInteger(as) {
		returnWrapped(c, truncatedQuotient(c, c.Tensor(0), c.Tensor(1), as))
		return
	}
	// Only a power of two has an exact reciprocal, and a quotient that is off by a bit may floor to
	// the wrong size.
	v, ok := scalarOperand(c, 1, 0)
	if fraction, exponent := math.Frexp(v); ok && fraction == 0.5 && exponent > -100 && exponent < 100 {
		c.Return(scaled(c.Scope, c.Tensor(0), 1/v))
	} else {
		c.Return(c.Div(c.Tensor(0), c.Tensor(1)))
	}
}

func runPow(c *graph.Call) {
	x, as := c.Tensor(0), numericType(c, 0, 0)
	v, isScalar := scalarOperand(c, 1, 0)
	switch {
	case isScalar && v == 2:
		returnWrapped(c, c.Square(x))
	case isScalar && v == 3 && x.DType().Size() != 2:
		returnWrapped(c, c.Mul(c.Square(x), x))
	case isScalar && x.DType().IsFloat() && (c.Type(1) == as || math.Abs(v) <= 1<<24):
		c.Return(c.PowScalar(x, v))
	case numericType(c, 1, 1) == as:
		returnWrapped(c, c.Pow(x, c.Tensor(1)))
	case graph.IsInteger(as) && graph.IsInteger(c.Type(1)):
		returnWrapped(c, c.Pow(c.Cast(x, ebb.Int64), c.Cast(c.Tensor(1), ebb.Int64)))
	default:
		returnAs(c, c.Pow(inputAs(c, 0, onnxfile.Float64), inputAs(c, 1, onnxfile.Float64)))
	}
}

func buildMod(n *graph.Node) graph.Kernel {
	truncates := n.Flag("fmod", false)
	return func(c *graph.Call) {
		a, b := c.Tensor(0), c.Tensor(1)
		switch as := numericType(c, 0, 1); {
		case !truncates && as != onnxfile.Uint64:
			c.Return(c.Mod(a, b))
		case graph.IsInteger(as):
			returnWrapped(c, c.Sub(a, c.Mul(truncatedQuotient(c, a, b, as), b)))
		default:
			size := c.Mod(c.Abs(a), c.Abs(b))
			c.Return(c.Where(isNegative(c, a), c.Neg(size), size))
		}
	}
}

func picking(pick binaryOp) graph.Builder {
	return plain(func(c *graph.Call) {
		t := c.Tensor(0)
		for i := 1; i < len(c.In); i++ {
			t = inOrder(c, pick, t, c.Tensor(i), commonType(c, 0, i))
		}
		c.Return(t)
	})
}

func sumOfInputs(c *graph.Call) ebb.Tensor {
	t := widened(c, c.Tensor(0))
	for i := 1; i < len(c.In); i++ {
		numericType(c, 0, i)
		t = c.Add(t, widened(c, c.Tensor(i)))
	}
	return t
}

func runMean(c *graph.Call) { returnAs(c, c.Scale(sumOfInputs(c), 1/float64(len(c.In)))) }

// finiteLimits holds the greatest finite value of each float type.
var finiteLimits = map[ebb.DType]float64{
	ebb.Float16: 65504, ebb.BFloat16: 0x1.fep127, ebb.Float32: math.MaxFloat32, ebb.Float64: math.MaxFloat64,
}

func buildClip(n *graph.Node) graph.Kernel {
	if n.Opset < 11 {
		low, high := n.Float("min", -math.MaxFloat32), n.Float("max", math.MaxFloat32)
		return func(c *graph.Call) { c.Return(c.Clamp(c.Tensor(0), min(low, high), high)) }
	}
	return func(c *graph.Call) {
		t, as := c.Tensor(0), numericType(c, 0, 0)
		limit, isFloat := finiteLimits[t.DType()]
		if !isFloat {
			limit = math.Inf(1)
		}
		bounds, areKnown := [2]float64{-limit, limit}, as != onnxfile.Uint64
		for i := range bounds {
			if c.Has(1 + i) {
				commonType(c, 0, 1+i)
				v, ok := c.In[1+i].Scalar()
				bounds[i], areKnown = v, areKnown && ok && !math.IsNaN(v) && (isFloat || math.Abs(v) < 1<<53)
			}
		}
		if areKnown {
			c.Return(c.Clamp(t, min(bounds[0], bounds[1]), bounds[1]))
			return
		}
		for i, pick := range []binaryOp{ebb.Scope.Maximum, ebb.Scope.Minimum} {
			if c.Has(1 + i) {
				t = inOrder(c, pick, t, c.Reshape(c.Tensor(1+i)), as)
			} else if isFloat {
				t = pick(c.Scope, t, c.Full(t.DType(), bounds[i]))
			}
		}
		c.Return(t)
	}
}

func comparing(compare binaryOp) graph.Builder {
	return func(n *graph.Node) graph.Kernel {
		takesStrings := n.Op == "Equal"
		return func(c *graph.Call) {
			as := commonType(c, 0, 1)
			if as == onnxfile.String && !takesStrings {
				c.Stop(ebb.ErrDType, "it cannot order strings")
			}
			c.Set(0, compare(c.Scope, signedOrder(c, c.Tensor(0), as), signedOrder(c, c.Tensor(1), as)))
		}
	}
}

func runWhere(c *graph.Call) {
	c.SetAs(0, commonType(c, 1, 2), c.Where(c.Tensor(0), c.Tensor(1), c.Tensor(2)))
}

func bitwise(f binaryOp) graph.Builder {
	return plain(func(c *graph.Call) { c.SetAs(0, numericType(c, 0, 1), f(c.Scope, c.Tensor(0), c.Tensor(1))) })
}
