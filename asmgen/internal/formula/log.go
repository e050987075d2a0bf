package formula

import "math"

// split returns the n and f for which a normal x is 2^n * (1 + f), with 1 + f between √½ and √2.
func (m *Machine[V]) split(x V) (n, f V) {
	fraction := byType[uint8](m, 23, 52)
	// Taking the bits of √½ away leaves that exponent.
	whole := m.ShiftRight(m.SubBits(x, m.constant(math.Sqrt2/2)), fraction)
	f = m.Sub(m.SubBits(x, m.ShiftLeft(whole, fraction)), m.constant(1))
	if !m.Double {
		return m.FromInteger(whole), f
	}
	// This flips the sign bit of the 12, and makes them the low bits of a float.
	biased := m.constant(1<<52 + 1<<11)
	return m.Sub(m.Xor(whole, biased), biased), f
}

// logOf is the logarithm of what split took apart.
func (m *Machine[V]) logOf(n, f V) V {
	if m.Double {
		return m.Add(m.longLog(n, f))
	}
	small := m.FMA(m.Mul(f, f), m.Polynomial(f, logTail...), m.Mul(n, m.constant(ln2Low)))
	return m.FMA(n, m.constant(ln2High), m.Add(f, small))
}

// longLog is logOf in float64, as a sum of two parts that holds a few more bits. It uses
// log(1+f) = 2 * atanh(s) for s = f / (2+f), and keeps the rounding errors of the large terms.
func (m *Machine[V]) longLog(n, f V) (high, low V) {
	s, half := m.Div(f, m.Add(f, m.constant(2))), m.Mul(f, m.constant(0.5))
	halfSquare, z := m.Mul(f, half), m.Mul(s, s)
	rough := m.Sub(f, halfSquare)
	lost := m.Sub(m.Sub(m.Sub(f, rough), halfSquare), m.FMS(f, half, halfSquare))
	low = m.FMA(s, m.FMA(z, m.Polynomial(z, atanhTail...), halfSquare), m.FMA(n, m.constant(ln2Low), lost))
	whole := m.Mul(n, m.constant(ln2High))
	high = m.Add(whole, rough)
	return high, m.Add(low, m.Add(m.Sub(whole, high), rough))
}

// Log is the natural logarithm.
func (m *Machine[V]) Log(x V) V {
	denormal, bits := m.Less(x, m.either(0x1p-126, 0x1p-1022)), byType(m, 23, 52)
	n, f := m.split(m.Blend(denormal, m.Mul(x, m.constant(math.Ldexp(1, bits))), x))
	return m.logCorners(x, m.logOf(m.SubWhere(denormal, n, float64(bits)), f))
}

// logCorners corrects y, the logarithm of x, where x is not positive and finite.
func (m *Machine[V]) logCorners(x, y V) V {
	zero := m.constant(0)
	y = m.Blend(m.Less(x, m.constant(math.Inf(1))), y, x)
	y = m.NaNWhere(m.Less(x, zero), y)
	return m.Blend(m.Equal(x, zero), m.constant(math.Inf(-1)), y)
}

// lostFromLog is log(1 + x) - log(u), where u is 1 + x rounded.
func (m *Machine[V]) lostFromLog(x, u V) V { return m.Div(m.Sub(x, m.Sub(u, m.constant(1))), u) }

// Log1p is log(1 + x).
func (m *Machine[V]) Log1p(x V) V {
	u := m.Add(x, m.constant(1))
	return m.Or(m.logCorners(u, m.Add(m.logOf(m.split(u)), m.lostFromLog(x, u))), m.sign(x))
}

func (m *Machine[V]) isWhole(x V) V { return m.Equal(m.Floor(x), x) }

// RoughPow is x to the power y in float64, with the bits that a float32 needs. It gives
// NaN for some arguments that are 0 or not finite.
func (m *Machine[V]) RoughPow(x, y V) V {
	power := m.Exp(m.Mul(y, m.Log(m.Abs(x))))
	signed := m.Blend(m.isWhole(m.Mul(y, m.constant(0.5))), power, m.Or(power, m.sign(x)))
	return m.Blend(m.isWhole(y), signed, m.NaNWhere(m.Less(x, m.constant(0)), power))
}

// Pow is x to the power y in float64. It gives NaN for extreme results, where it would lose
// bits, and for whole and half powers, whose results should often be exact.
func (m *Machine[V]) Pow(x, y V) V {
	rough, rest := m.longLog(m.split(x))
	log := m.Add(rough, rest)
	rest = m.Add(m.Sub(rough, log), rest)
	exponent := m.Mul(y, log)
	power := m.exponential(exponent, m.FMA(y, rest, m.FMS(y, log, exponent))).whole()
	power = m.only(m.Less(m.Abs(exponent), m.constant(40)), power)
	power = m.only(m.Less(m.constant(0x1p-1022), x), m.only(m.Less(x, m.constant(math.Inf(1))), power))
	return m.NaNWhere(m.isWhole(m.Add(y, y)), power)
}
