package formula

// divide returns the floor of the exact x / y, and the remainder, rounded once. The remainder
// is NaN if the quotient is large or an argument is not finite.
func (m *Machine[V]) divide(x, y V) (quotient, remainder V) {
	minusY := m.Xor(y, m.signBit())
	q := m.Floor(m.Div(x, y))
	q = m.only(m.Less(m.Abs(q), m.either(1<<21, 1<<50)), q)
	// If the quotient was rounded up to a whole number, the remainder has the wrong sign.
	q = m.SubWhere(m.Less(m.Xor(m.FMA(q, minusY, x), m.sign(y)), m.constant(0)), q, 1)
	return q, m.FMA(q, minusY, x)
}

// FloorDiv is the floor of x / y, or NaN as for divide.
func (m *Machine[V]) FloorDiv(x, y V) V {
	q, r := m.divide(x, y)
	return m.only(m.Equal(r, r), q)
}

// Mod is the remainder with the sign of y, or NaN as for divide. A zero has the sign of x.
func (m *Machine[V]) Mod(x, y V) V {
	_, r := m.divide(x, y)
	return m.Blend(m.Equal(r, m.constant(0)), m.sign(x), r)
}
