package formula

import "math"

// reference/vec_coefficients.py fits these.
var (
	// (exp(r) - 1 - r) / r², for |r| up to ln(2)/2
	expTail = []float64{0.5, 0.16666576, 0.041666854, 0.008363213, 0.0013901315}
	// (log(1+f) - f) / f², for 1+f between √½ and √2
	logTail = []float64{
		-0.49999997, 0.33333325, -0.25000784, 0.20001604, -0.16626824,
		0.14196843, -0.13117808, 0.12773298, -0.077611886,
	}
	// (sin(r)/r - 1) / r² and (cos(r) - 1) / r², in r², for |r| up to 0.8
	sinTail = []float64{-0.16666664, 0.0083327, -0.00019577832}
	cosTail = []float64{-0.5, 0.04166665, -0.001388748, 2.4450082e-05}
	// erf(x) / x, in x², for |x| up to 1
	erfNearZero = []float64{1.1283791, -0.37612626, 0.112835854, -0.026853813, 0.0051883277, -0.00080101937, 7.853861e-05}
	// Φ(-a) * exp(a²/2), for a up to 15, as a quotient
	normalTailTop    = []float64{0.5, 0.43928483, 0.18397015, 0.040881466, 0.004153278}
	normalTailBottom = []float64{1, 1.6764547, 1.2055526, 0.47141138, 0.10248076, 0.010410612}
)

// ln(2) in two parts. The first has few bits, so its multiples are exact.
const (
	ln2High = 0.693359375
	ln2Low  = math.Ln2 - ln2High
)

// An exponential is (1 + excess) * 2^n. Kept so, it neither overflows nor
// loses bits as a denormal before the last step of a formula.
type exponential[V any] struct {
	*Machine[V]
	Power[V]
	excess V
}

// exponential splits exp of x plus the rest, where |x| < 170, and the rest is tiny.
func (m *Machine[V]) exponential(x V, rest ...V) exponential[V] {
	// Adding this rounds to a whole number, and leaves that number plus twice the
	// exponent bias in the low bits.
	rounder := m.constant(3<<22 + 2*127)
	rounded := m.FMA(x, m.constant(math.Log2E), rounder)
	n := m.Sub(rounded, rounder)
	r := m.FMA(n, m.constant(-ln2High), x)
	for _, tiny := range rest {
		r = m.Add(r, tiny)
	}
	r = m.FMA(n, m.constant(-ln2Low), r)
	excess := m.FMA(m.Mul(r, r), m.Polynomial(r, expTail...), r)
	return exponential[V]{m, m.PowerOfTwo(n, rounded), excess}
}

func (e exponential[V]) whole() V { return e.Times(e.Add(e.excess, e.constant(1))) }

// expFloor is where exp(x), and x * exp(x) too, have long since rounded to 0.
const expFloor = -120

// Exp is e to the power x.
func (m *Machine[V]) Exp(x V) V { return m.ExpBelow(m.Min(m.constant(90), x)) }

// ExpBelow is exp for an x that is not huge.
func (m *Machine[V]) ExpBelow(x V) V {
	return m.exponential(m.Max(m.constant(expFloor), x)).whole()
}

// minusAbs returns -|x|, but no less than floor. NaN stays.
func (m *Machine[V]) minusAbs(x V, floor float64) V {
	return m.Max(m.constant(floor), m.Or(x, m.Bits(signBit)))
}

// Tanh is d / (d + 2) for d = exp(2|x|) - 1, which is accurate near 0 too.
func (m *Machine[V]) Tanh(x V) V {
	a := m.Min(m.constant(10), m.Abs(x))
	e := m.exponential(m.Add(a, a))
	power := e.Value()
	d := m.FMA(power, e.excess, m.Sub(power, m.constant(1)))
	return m.Or(m.Div(d, m.Add(d, m.constant(2))), m.sign(x))
}

// Sigmoid is 1 / (1 + exp(-x)).
func (m *Machine[V]) Sigmoid(x V) V {
	e := m.exponential(m.minusAbs(x, expFloor)).whole()
	return m.Div(m.Blend(m.Less(x, m.constant(0)), e, m.constant(1)), m.Add(e, m.constant(1)))
}

// gate returns x * F(x) for a symmetric distribution F, given tail = b * F(b) at
// b = -|x|. As the plain product does, it keeps the sign of 0 and makes -Inf NaN.
func (m *Machine[V]) gate(x, tail V) V {
	zero := m.constant(0)
	return m.Add(m.Max(x, m.Mul(m.Min(zero, x), zero)), tail)
}

// logisticGate is gate for F(b) = e / (1 + e).
func (m *Machine[V]) logisticGate(x, b V, e exponential[V]) V {
	return m.gate(x, e.Times(m.Div(m.FMA(b, e.excess, b), m.Add(e.whole(), m.constant(1)))))
}

// HardSwish is x times x/6 + 1/2, clamped to [0, 1].
func (m *Machine[V]) HardSwish(x V) V {
	gate := m.Mul(m.Add(x, m.constant(3)), m.constant(1.0/6))
	return m.Mul(x, m.Min(m.constant(1), m.Max(m.constant(0), gate)))
}

// Silu is x * sigmoid(x).
func (m *Machine[V]) Silu(x V) V {
	b := m.minusAbs(x, expFloor)
	return m.logisticGate(x, b, m.exponential(b))
}

// GeluTanh is x * sigmoid(u) for u = x * (linear + cubic * x²). Each rounding
// error of u is carried along, because exp would magnify it up to 100 times.
func (m *Machine[V]) GeluTanh(x V) V {
	const linear = 2 * math.Sqrt2 / math.SqrtPi
	const cubic = linear * 0.044715
	linearHigh, cubicHigh := math.Round(linear*0x1p20)*0x1p-20, float64(float32(cubic))
	b := m.minusAbs(x, -11.5)
	square := m.Mul(b, b)
	factor := m.FMA(square, m.constant(cubicHigh), m.constant(linearHigh))
	lost := m.FMA(square, m.constant(cubicHigh), m.Sub(m.constant(linearHigh), factor))
	lost = m.FMA(m.FMS(b, b, square), m.constant(cubicHigh), lost)
	lost = m.Add(lost, m.Polynomial(square, linear-linearHigh, cubic-cubicHigh))
	u := m.Mul(b, factor)
	return m.logisticGate(x, b, m.exponential(u, m.FMA(b, lost, m.FMS(b, factor, u))))
}

// Gelu is x * Φ(x).
func (m *Machine[V]) Gelu(x V) V {
	a := m.Min(m.constant(15), m.Abs(x))
	minusHalf := m.Mul(a, m.constant(-0.5))
	power := m.Mul(a, minusHalf)
	e := m.exponential(power, m.FMS(a, minusHalf, power))
	b := m.Or(a, m.Bits(signBit))
	ratio := m.Div(m.Polynomial(a, normalTailTop...), m.Polynomial(a, normalTailBottom...))
	return m.gate(x, e.Times(m.Mul(m.FMA(b, e.excess, b), ratio)))
}

// Erf is the error function.
func (m *Machine[V]) Erf(x V) V {
	a := m.Min(m.constant(4), m.Abs(x))
	square, z := m.Mul(a, a), m.Mul(a, m.constant(math.Sqrt2))
	ratio := m.Div(m.Polynomial(z, normalTailTop...), m.Polynomial(z, normalTailBottom...))
	tail := m.Mul(m.exponential(m.Sub(m.constant(0), square)).whole(), ratio)
	near, far := m.Mul(a, m.Polynomial(square, erfNearZero...)), m.FMA(tail, m.constant(-2), m.constant(1))
	return m.Or(m.Blend(m.Less(a, m.constant(1)), near, far), m.sign(x))
}

// sine returns sin(x + quarters * π/2).
func (m *Machine[V]) sine(x V, quarters float64) V {
	// π/2 as the sum of three float32 values
	const high, middle = 0x1.921fb6p0, -0x1.777a5cp-25
	const low = math.Pi/2 - high - middle
	rounder := m.constant(3<<22 + quarters)
	rounded := m.FMA(x, m.constant(2/math.Pi), rounder)
	n, r := m.Sub(rounded, rounder), x
	for _, part := range []float64{high, middle, low} {
		r = m.FMA(n, m.constant(-part), r)
	}
	square := m.Mul(r, r)
	sin := m.FMA(m.Mul(r, square), m.Polynomial(square, sinTail...), r)
	cos := m.FMA(square, m.Polynomial(square, cosTail...), m.constant(1))
	// The two lowest bits of rounded are the quadrant.
	odd := m.Odd(rounded)
	return m.Xor(m.Blend(odd, cos, sin), m.sign(m.ShiftLeft(rounded, 30)))
}

// Sin is for |x| up to vec's maxAngle, as Cos is.
func (m *Machine[V]) Sin(x V) V { return m.Xor(m.sine(m.Abs(x), 0), m.sign(x)) }

// Cos is the cosine.
func (m *Machine[V]) Cos(x V) V { return m.sine(x, 1) }

// Log is the natural logarithm.
func (m *Machine[V]) Log(x V) V {
	zero, infinity := m.constant(0), m.constant(math.Inf(1))
	denormal := m.Less(x, m.constant(0x1p-126))
	normal := m.Blend(denormal, m.Mul(x, m.constant(0x1p23)), x)
	// Taking the bits of √½ away leaves the exponent that brings x between √½ and √2.
	whole := m.ShiftRight(m.SubBits(normal, m.constant(math.Sqrt2/2)), 23)
	f := m.Sub(m.SubBits(normal, m.ShiftLeft(whole, 23)), m.constant(1))
	n := m.SubWhere(denormal, m.FromInteger(whole), 23)
	small := m.FMA(m.Mul(f, f), m.Polynomial(f, logTail...), m.Mul(n, m.constant(ln2Low)))
	y := m.FMA(n, m.constant(ln2High), m.Add(f, small))
	y = m.Blend(m.Less(x, infinity), y, x)
	y = m.NaNWhere(m.Less(x, zero), y)
	return m.Blend(m.Equal(x, zero), m.constant(math.Inf(-1)), y)
}
