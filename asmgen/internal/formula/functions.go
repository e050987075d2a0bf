package formula

import "math"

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

// exponential splits exp of x plus the rest, where |x| is at most a little past expFloor,
// and the rest is tiny.
func (m *Machine[V]) exponential(x V, rest ...V) exponential[V] {
	rounder := m.rounder(byType(m, 2*127.0, 2*1023)) // twice the exponent bias
	rounded := m.FMA(x, m.constant(math.Log2E), rounder)
	n := m.Sub(rounded, rounder)
	r := m.FMA(n, m.constant(-ln2High), x)
	for _, tiny := range rest {
		r = m.Add(r, tiny)
	}
	r = m.FMA(n, m.constant(-ln2Low), r)
	excess := m.FMA(m.Mul(r, r), m.Polynomial(r, byType(m, expTail, expTail64)...), r)
	return exponential[V]{m, m.PowerOfTwo(n, rounded), excess}
}

func (e exponential[V]) whole() V { return e.Times(e.Add(e.excess, e.constant(1))) }

// lessOne is accurate near 0 too, but overflows a little early.
func (e exponential[V]) lessOne() V {
	power := e.Value()
	return e.FMA(power, e.excess, e.Sub(power, e.constant(1)))
}

// expFloor is where exp(x), and x * exp(x) too, have long since rounded to 0.
func (m *Machine[V]) expFloor() V { return m.either(-120, -760) }

// capped lowers an x whose exp overflows to one that only just does.
func (m *Machine[V]) capped(x V) V { return m.Min(m.either(90, 711), x) }

// Exp is e to the power x.
func (m *Machine[V]) Exp(x V) V { return m.ExpBelow(m.capped(x)) }

// ExpBelow is exp for an x that is not huge.
func (m *Machine[V]) ExpBelow(x V) V {
	return m.exponential(m.Max(m.expFloor(), x)).whole()
}

// Expm1 is exp(x) - 1.
func (m *Machine[V]) Expm1(x V) V {
	e := m.exponential(m.Max(m.constant(-50), m.capped(x)))
	return m.Or(m.Blend(m.Less(m.constant(50), x), e.whole(), e.lessOne()), m.sign(x))
}

// Elu is x above 0, and alpha * (exp(x) - 1) elsewhere.
func (m *Machine[V]) Elu(x, alpha V) V {
	below := m.Or(m.exponential(m.minusAbs(x, m.constant(-50))).lessOne(), m.sign(x))
	return m.Blend(m.Less(m.constant(0), x), x, m.Mul(alpha, below))
}

// Softplus is log(1 + exp(x)), and x above 20, as in PyTorch.
func (m *Machine[V]) Softplus(x V) V {
	e := m.exponential(m.minusAbs(x, m.expFloor())).whole()
	u := m.Add(e, m.constant(1))
	y := m.Add(m.Max(m.constant(0), x), m.Add(m.logOf(m.split(u)), m.lostFromLog(e, u)))
	return m.Blend(m.Less(m.constant(20), x), x, y)
}

// Sign is -1, 0 or 1, and 0 for NaN.
func (m *Machine[V]) Sign(x V) V {
	zero := m.constant(0)
	return m.Blend(m.Less(zero, x), m.constant(1), m.Blend(m.Less(x, zero), m.constant(-1), zero))
}

// minusAbs returns -|x|, but no less than floor. NaN stays.
func (m *Machine[V]) minusAbs(x, floor V) V {
	return m.Max(floor, m.Or(x, m.signBit()))
}

// Tanh is d / (d + 2) for d = exp(2|x|) - 1, which is accurate near 0 too.
func (m *Machine[V]) Tanh(x V) V {
	a := m.Min(m.either(10, 20), m.Abs(x))
	d := m.exponential(m.Add(a, a)).lessOne()
	return m.Or(m.Div(d, m.Add(d, m.constant(2))), m.sign(x))
}

// Sigmoid is 1 / (1 + exp(-x)).
func (m *Machine[V]) Sigmoid(x V) V {
	e := m.exponential(m.minusAbs(x, m.expFloor())).whole()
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
	b := m.minusAbs(x, m.expFloor())
	return m.logisticGate(x, b, m.exponential(b))
}

// GeluTanh is x * sigmoid(u) for u = x * (linear + cubic * x²). Each rounding
// error of u is carried along, because exp would magnify it up to 100 times.
func (m *Machine[V]) GeluTanh(x V) V {
	const linear = 2 * math.Sqrt2 / math.SqrtPi
	const cubic = linear * 0.044715
	linearHigh, cubicHigh := math.Round(linear*0x1p20)*0x1p-20, float64(float32(cubic))
	b := m.minusAbs(x, m.either(-11.5, -22))
	square := m.Mul(b, b)
	factor := m.FMA(square, m.constant(cubicHigh), m.constant(linearHigh))
	lost := m.FMA(square, m.constant(cubicHigh), m.Sub(m.constant(linearHigh), factor))
	lost = m.FMA(m.FMS(b, b, square), m.constant(cubicHigh), lost)
	lost = m.Add(lost, m.Polynomial(square, linear-linearHigh, cubic-cubicHigh))
	u := m.Mul(b, factor)
	return m.logisticGate(x, b, m.exponential(u, m.FMA(b, lost, m.FMS(b, factor, u))))
}

// normalTail is Φ(-a) * exp(a²/2).
func (m *Machine[V]) normalTail(a V) V {
	if !m.Double {
		return m.Div(m.Polynomial(a, normalTailTop...), m.Polynomial(a, normalTailBottom...))
	}
	t := m.Div(m.Sub(a, m.constant(5)), m.Add(a, m.constant(5)))
	return m.Div(m.Polynomial(t, normalTail64...), m.Add(a, m.constant(1)))
}

// Gelu is x * Φ(x).
func (m *Machine[V]) Gelu(x V) V {
	a := m.Min(m.either(15, 39), m.Abs(x))
	minusHalf := m.Mul(a, m.constant(-0.5))
	power := m.Mul(a, minusHalf)
	e := m.exponential(power, m.FMS(a, minusHalf, power))
	b := m.Or(a, m.signBit())
	ratio := m.normalTail(a)
	return m.gate(x, e.Times(m.Mul(m.FMA(b, e.excess, b), ratio)))
}

// Erf is the error function.
func (m *Machine[V]) Erf(x V) V {
	a := m.Min(m.either(4, 6), m.Abs(x))
	square, z := m.Mul(a, a), m.Mul(a, m.constant(math.Sqrt2))
	ratio := m.normalTail(z)
	tail := m.Mul(m.exponential(m.Sub(m.constant(0), square)).whole(), ratio)
	near, far := m.Mul(a, m.Polynomial(square, byType(m, erfNearZero, erfNearZero64)...)), m.FMA(tail, m.constant(-2), m.constant(1))
	return m.Or(m.Blend(m.Less(a, m.constant(1)), near, far), m.sign(x))
}
