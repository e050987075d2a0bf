package formula

import "math"

// quadrant returns the sine and cosine of what is left of x + quarters * π/2 within a
// quadrant, and a vector whose two lowest bits are that quadrant.
func (m *Machine[V]) quadrant(x V, quarters float64) (sin, cos, quadrant V) {
	// π/2 as the sum of three values of the type
	const high, middle = 0x1.921fb6p0, -0x1.777a5cp-25
	const high64, middle64 = 0x1.921fb54442d18p0, 0x1.1a62633145c07p-54
	parts := byType(m, []float64{high, middle, math.Pi/2 - high - middle}, []float64{high64, middle64, math.Pi/2 - high64 - middle64})
	rounder := m.rounder(quarters)
	quadrant = m.FMA(x, m.constant(2/math.Pi), rounder)
	n, r := m.Sub(quadrant, rounder), x
	for _, part := range parts {
		r = m.FMA(n, m.constant(-part), r)
	}
	square := m.Mul(r, r)
	sin = m.FMA(m.Mul(r, square), m.Polynomial(square, byType(m, sinTail, sinTail64)...), r)
	cos = m.FMA(square, m.Polynomial(square, byType(m, cosTail, cosTail64)...), m.constant(1))
	return sin, cos, quadrant
}

// sine returns sin(x + quarters * π/2).
func (m *Machine[V]) sine(x V, quarters float64) V {
	sin, cos, quadrant := m.quadrant(x, quarters)
	return m.Xor(m.Blend(m.Odd(quadrant), cos, sin), m.sign(m.ShiftLeft(quadrant, byType[uint8](m, 30, 62))))
}

// Sin is for |x| up to vec's maxAngle, as Cos and Tan are.
func (m *Machine[V]) Sin(x V) V { return m.Xor(m.sine(m.Abs(x), 0), m.sign(x)) }

// Cos is the cosine.
func (m *Machine[V]) Cos(x V) V { return m.sine(x, 1) }

// Tan is the tangent.
func (m *Machine[V]) Tan(x V) V {
	sin, cos, quadrant := m.quadrant(m.Abs(x), 0)
	odd := m.Odd(quadrant)
	return m.Xor(m.Div(m.Blend(odd, m.Xor(cos, m.signBit()), sin), m.Blend(odd, sin, cos)), m.sign(x))
}

// Atan2 is the angle of the point (x, y), or NaN if that is very near the origin or very far.
func (m *Machine[V]) Atan2(y, x V) V {
	absX, absY := m.Abs(x), m.Abs(y)
	steep := m.Less(absX, absY)
	low, high := m.Blend(steep, absX, absY), m.Blend(steep, absY, absX)
	high = m.only(m.Less(m.either(1e-30, 1e-290), high), m.only(m.Less(high, m.either(1e37, 1e307)), high))
	// Past π/8, the angle is measured from π/4.
	far := m.Less(m.Mul(high, m.constant(math.Sqrt2-1)), low)
	t := m.Div(m.Blend(far, m.Sub(low, high), low), m.Blend(far, m.Add(low, high), high))
	square := m.Mul(t, t)
	angle := m.FMA(m.Mul(t, square), m.Polynomial(square, byType(m, atanTail[:8], atanTail)...), t)
	angle = m.SubWhere(far, angle, -math.Pi/4)
	angle = m.Blend(steep, m.Sub(m.constant(math.Pi/2), angle), angle)
	angle = m.Blend(m.Less(x, m.constant(0)), m.Sub(m.constant(math.Pi), angle), angle)
	return m.Or(m.Abs(angle), m.sign(y))
}
