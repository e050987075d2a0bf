package ops

import (
	"bytes"
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

var castOps = table{
	"Cast":     buildCast,
	"CastLike": buildCastLike,
	"BitCast":  buildBitCast,
}

// Rounding says how [Convert] makes a float of 8 bits. The zero value is ONNX's default.
type Rounding struct {
	// Overflows gives NaN or infinity for a value that is out of range, in place of the nearest one.
	Overflows bool
	// Mode is "down" or "nearest" for float8e8m0, which otherwise rounds up.
	Mode string
}

func roundingOf(n *graph.Node) Rounding {
	return Rounding{Overflows: !n.Flag("saturate", true), Mode: n.Choice("round_mode", "up", "down", "nearest")}
}

func buildCast(n *graph.Node) graph.Kernel {
	n.Require("to")
	to, rounding := n.Type("to", 0), roundingOf(n)
	n.Need(to != 0, "it casts to no type")
	return func(c *graph.Call) { c.SetAs(0, to, Convert(c, c.Tensor(0), c.Type(0), to, rounding)) }
}

func buildCastLike(n *graph.Node) graph.Kernel {
	rounding := roundingOf(n)
	return func(c *graph.Call) { c.SetAs(0, c.Type(1), Convert(c, c.Tensor(0), c.Type(0), c.Type(1), rounding)) }
}

// Convert is ONNX's Cast, from the carrier of one type to that of another. Floats become integers by
// truncation, and integers that do not fit wrap around. It may return t itself.
func Convert(c *graph.Call, t ebb.Tensor, from, to graph.Type, rounding Rounding) ebb.Tensor {
	dt := graph.Carrier(to)
	switch {
	case from == to && to != onnxfile.Float8E5M2: // whose infinities saturate
		return t
	case from == onnxfile.String:
		return parseNumbers(c, t, to, rounding)
	case to == onnxfile.String:
		return formatNumbers(c, t, from)
	case graph.IsMinifloat(to):
		if from != onnxfile.Float32 || to == onnxfile.Float8E8M0 {
			t = Convert(c, t, from, onnxfile.Float64, rounding)
		}
		return c.Cast(roundToMinifloat(c, t, to, rounding), dt)
	case from == onnxfile.Uint64 && dt.IsFloat():
		// The bit that halving drops must still break a tie.
		half := c.Cast(c.Or(halveUnsigned(c, t), c.And(t, exactInt64(c, 1))), dt)
		return c.Where(isNegative(c, t), c.Scale(half, 2), c.Cast(t, dt))
	case to == onnxfile.Uint64 && t.DType().IsFloat():
		t = widened(c, t)
		return c.Cast(c.Where(c.Less(t, c.Full(t.DType(), 1<<63)), t, c.AddScalar(t, -(1<<64))), dt)
	case to.Bits() < 8 && t.DType().IsFloat():
		// ONNX leaves a value that is out of range undefined, and its cases expect 0.
		low, high := graph.Range(to)
		t = c.Trunc(t)
		return c.Cast(c.MaskedFill(t, c.NotEqual(t, c.Clamp(t, low, high)), 0), dt)
	}
	return wrapAround(c, c.Cast(t, dt), to)
}

// inputAs returns an input as another type.
func inputAs(c *graph.Call, i int, to graph.Type) ebb.Tensor {
	return Convert(c, c.Tensor(i), c.Type(i), to, Rounding{})
}

// returnAs converts a float tensor to the type of the first input, and makes it the first output.
func returnAs(c *graph.Call, t ebb.Tensor) {
	c.Return(Convert(c, t, graph.TypeOf(healthy(c, t).DType()), c.Type(0), Rounding{}))
}

// widened gives a 16-bit float 32 bits, so that several steps round only once and can be fused.
func widened(c *graph.Call, t ebb.Tensor) ebb.Tensor {
	if dt := t.DType(); dt == ebb.Float16 || dt == ebb.BFloat16 {
		return c.Cast(t, ebb.Float32)
	}
	return t
}

// inFloat converts numbers to the float type to compute with.
func inFloat(c *graph.Call, t ebb.Tensor, as graph.Type) ebb.Tensor {
	if t.DType().IsFloat() {
		return widened(c, t)
	}
	return Convert(c, t, as, onnxfile.Float64, Rounding{})
}

func floatInput(c *graph.Call, i int) ebb.Tensor {
	return inFloat(c, c.Tensor(i), numericType(c, i, i))
}

func roundToMinifloat(c *graph.Call, t ebb.Tensor, to graph.Type, rounding Rounding) ebb.Tensor {
	if to == onnxfile.Float8E8M0 {
		return roundToPowerOfTwo(c, c.Abs(t), rounding)
	}
	value := func(code uint8) float64 { return float64(graph.Minifloat(to, code)) }
	top := uint8(1)<<(to.Bits()-1) - 1
	for math.IsNaN(value(top)) || math.IsInf(value(top), 0) {
		top--
	}
	largest := value(top)
	epsilon := (largest - value(top-1)) / math.Exp2(math.Logb(largest))

	// An exponent that is off by one does no harm, since that happens only next to a power of two.
	t = c.Clamp(t, -2*largest, 2*largest)
	power := c.Pow(c.Full(t.DType(), 2), c.Floor(c.Scale(c.Log(c.Abs(t)), math.Log2E)))
	step := c.Clamp(c.Scale(power, epsilon), value(1), math.Inf(1))
	t = c.Mul(c.Round(c.Div(t, step)), step)
	if to == onnxfile.Float8E4M3FNUZ || to == onnxfile.Float8E5M2FNUZ {
		t = c.AddScalar(t, 0) // they have no -0
	}
	if to.Bits() < 8 { // with no NaN either
		return c.MaskedFill(c.Clamp(t, -largest, largest), c.IsNaN(t), math.Copysign(0, -1))
	} else if !rounding.Overflows {
		return c.Clamp(t, -largest, largest)
	}
	beyond := math.NaN()
	if to == onnxfile.Float8E5M2 {
		beyond = math.Inf(1)
	}
	return c.Where(c.Greater(c.Abs(t), c.Full(t.DType(), largest)), c.Scale(t, beyond), t)
}

// roundToPowerOfTwo takes float64 values that are not negative.
func roundToPowerOfTwo(c *graph.Call, t ebb.Tensor, rounding Rounding) ebb.Tensor {
	near := c.Pow(c.Full(ebb.Float64, 2), c.Round(c.Scale(c.Log(t), math.Log2E)))
	power := c.Where(c.Greater(near, t), c.Scale(near, 0.5), near)
	switch rounding.Mode {
	case "down":
	case "nearest":
		power = c.Where(c.GreaterEqual(t, c.Scale(power, 1.5)), c.Scale(power, 2), power)
	default:
		power = c.Where(c.Greater(t, power), c.Scale(power, 2), power)
	}
	inRange := c.Clamp(power, 0x1p-127, 0x1p127)
	if rounding.Overflows {
		return c.MaskedFill(inRange, c.NotEqual(inRange, power), math.NaN())
	}
	return inRange
}

func parseNumbers(c *graph.Call, t ebb.Tensor, to graph.Type, rounding Rounding) ebb.Tensor {
	v := c.NewValue(onnxfile.String, c.Contiguous(t))
	c.Hold(v)
	texts := c.StringsOf(v)
	c.Drop(v)
	floats, ints := make([]float64, len(texts)), make([]int64, len(texts))
	for i, text := range texts {
		text = strings.TrimSpace(text)
		x, err := strconv.ParseFloat(text, 64)
		if err != nil && !errors.Is(err, strconv.ErrRange) {
			c.Stop(ebb.ErrDType, "%.100q is not a number", text)
		}
		floats[i] = x
		if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
			ints[i] = whole
		} else if whole, err := strconv.ParseUint(text, 10, 64); err == nil {
			ints[i] = int64(whole)
		} else if math.Abs(x) < 1<<63 {
			ints[i] = int64(x)
		} else if graph.IsInteger(to) {
			c.Stop(ebb.ErrIndex, "%v cannot hold %.100q", to, text)
		}
	}
	if graph.IsInteger(to) {
		return Convert(c, ebb.FromSlice(c.Scope, ints, t.Shape()...), onnxfile.Int64, to, rounding)
	}
	return Convert(c, ebb.FromSlice(c.Scope, floats, t.Shape()...), onnxfile.Float64, to, rounding)
}

// formatNumbers writes floats as ONNX Runtime does, with 8 digits.
func formatNumbers(c *graph.Call, t ebb.Tensor, from graph.Type) ebb.Tensor {
	var texts []string
	if t = c.Contiguous(t); t.DType().IsFloat() {
		infinities := strings.NewReplacer("+Inf", "INF", "-Inf", "-INF")
		for _, x := range graph.Read[float64](c, c.Cast(t, ebb.Float64)) {
			texts = append(texts, infinities.Replace(strconv.FormatFloat(x, 'g', 8, 64)))
		}
	} else {
		for _, x := range graph.Read[int64](c, c.Cast(t, ebb.Int64)) {
			if from == onnxfile.Uint64 {
				texts = append(texts, strconv.FormatUint(uint64(x), 10))
			} else {
				texts = append(texts, strconv.FormatInt(x, 10))
			}
		}
	}
	v := c.NewStrings(texts, t.Shape()...)
	c.Hold(v)
	defer c.Drop(v)
	return c.Share(c.TensorOf(v))
}

func buildBitCast(n *graph.Node) graph.Kernel {
	n.Require("to")
	to := n.Type("to", 0)
	return func(c *graph.Call) {
		if from := c.Type(0); from.Bits() != to.Bits() || to.Bits() == 0 {
			c.Stop(ebb.ErrDType, "the bits of %v cannot be read as %v", from, to)
		}
		c.SetAs(0, to, c.Reshape(fromBytes(c, toBytes(c, c.Tensor(0), c.Type(0)), to), c.Shape(0)...))
	}
}

// reinterpret returns a vector of another type with the same bytes.
func reinterpret(c *graph.Call, t ebb.Tensor, dt ebb.DType) ebb.Tensor {
	var buffer bytes.Buffer
	_, err := c.Contiguous(t).WriteTo(&buffer)
	c.Check(err)
	t, err = ebb.FromReader(c.Scope, &buffer, dt, buffer.Len()/dt.Size())
	c.Check(err)
	return t
}

// minifloatValues returns the value of each code.
func minifloatValues(as graph.Type) []float32 {
	values := make([]float32, 1<<as.Bits())
	for code := range values {
		values[code] = graph.Minifloat(as, uint8(code))
	}
	return values
}

// toBytes returns a matrix with a row for each element, which has its bits from the lowest up.
func toBytes(c *graph.Call, t ebb.Tensor, as graph.Type) ebb.Tensor {
	if graph.IsMinifloat(as) {
		codeOf := map[uint32]uint8{}
		for code, v := range minifloatValues(as) {
			codeOf[math.Float32bits(v)] = uint8(code)
		}
		values := graph.Read[float32](c, c.Contiguous(t))
		codes := make([]uint8, len(values))
		for i, v := range values {
			var known bool
			if codes[i], known = codeOf[math.Float32bits(v)]; !known {
				codes[i] = codeOf[math.Float32bits(float32(math.NaN()))]
			}
		}
		return ebb.FromSlice(c.Scope, codes, len(codes), 1)
	}
	rows := c.Reshape(reinterpret(c, t, ebb.Uint8), t.Len(), t.DType().Size())
	if as.Bits() < 8 {
		return c.And(rows, c.Full(ebb.Uint8, float64(int(1)<<as.Bits()-1)))
	}
	return c.Slice(rows, 1, 0, as.Bits()/8)
}

// fromBytes undoes toBytes, and returns a vector.
func fromBytes(c *graph.Call, rows ebb.Tensor, as graph.Type) ebb.Tensor {
	if graph.IsMinifloat(as) {
		return c.Take(ebb.FromSlice(c.Scope, minifloatValues(as), -1), 0, c.Cast(c.Select(rows, 1, 0), ebb.Int32))
	}
	dt := graph.Carrier(as)
	return wrapAround(c, reinterpret(c, c.Pad(rows, 1, 0, dt.Size()-rows.Dim(1), 0), dt), as)
}
