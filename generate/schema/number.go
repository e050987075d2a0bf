package schema

import (
	"math"
	"math/big"
	"strconv"
	"strings"
)

// With these limits on digits, an integer fits an int64, and a number keeps a float64's precision.
const integerDigits, fractionDigits = 18, 17

func (b *builder) digits(least, most int) *expr { return b.repeat(b.bytes('0', '9'), least, most) }

// anyNumber has the numbers that no bound applies to.
func (b *builder) anyNumber(integer bool) *expr {
	whole := b.sequence(b.optional(b.literal("-")), b.either(b.literal("0"), b.sequence(b.bytes('1', '9'), b.digits(0, integerDigits-1))))
	if integer {
		return whole
	}
	exponent := b.sequence(b.either(b.literal("e"), b.literal("E")), b.either(empty, b.literal("+"), b.literal("-")), b.digits(1, 2))
	return b.sequence(whole, b.optional(b.sequence(b.literal("."), b.digits(1, fractionDigits))), b.optional(exponent))
}

// A numberRange is the decimals with no exponent from low to high, both in units of the last place.
type numberRange struct {
	low, high *big.Int
	places    int // after the point
}

func power(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// newRange takes inclusive bounds, which may be infinite.
func newRange(low, high float64, integer bool) *numberRange {
	r, limit := &numberRange{places: fractionDigits}, 1e30
	if integer {
		r.places, limit = 0, math.Nextafter(math.MaxInt64, 0)
	}
	// The shortest decimal of a bound lets 0.3 through a maximum of 0.3.
	floor := func(v float64) *big.Int {
		exact, _ := new(big.Rat).SetString(strconv.FormatFloat(min(max(v, -2*limit), limit), 'e', -1, 64))
		scaled := new(big.Int).Mul(exact.Num(), power(r.places))
		return scaled.Div(scaled, exact.Denom())
	}
	r.low, r.high = floor(-low), floor(high)
	r.low.Neg(r.low)
	return r
}

// number returns what may follow the start of a number.
func (b *builder) number(r *numberRange, start string) *expr {
	digits, negative := strings.CutPrefix(start, "-")
	whole, fraction, pointed := strings.Cut(digits, ".")
	low, high := r.low, r.high
	if negative {
		low, high = new(big.Int).Neg(r.high), new(big.Int).Neg(r.low)
	}
	if low.Sign() <= 0 && negative {
		low = big.NewInt(1) // there is no -0
	}
	switch {
	case low.Cmp(high) > 0:
		return nothing
	case digits == "":
		return b.make(shape{kind: kindNumber, numbers: r, text: start}, false)
	case whole == "", strings.Trim(whole+fraction, "0123456789") != "", len(whole) > 1 && whole[0] == '0',
		pointed && r.places < max(len(fraction), 1):
		return nothing
	}
	value, ok := new(big.Int).SetString(whole+fraction, 10)
	if !ok {
		return nothing
	}
	// More digits can reach the values from first to just under first+span.
	span := power(r.places - len(fraction))
	first := value.Mul(value, span)
	complete := first.Cmp(low) >= 0 && (!pointed || fraction != "")
	// If no bound falls among those, only the count of further digits matters, so most starts share a few states.
	least, most := 0, -1
	for more := 0; first.Cmp(high) <= 0; more++ {
		last := new(big.Int).Add(first, span)
		switch last.Sub(last, big.NewInt(1)); {
		case last.Cmp(low) < 0:
			least = more + 1
		case first.Cmp(low) < 0 || last.Cmp(high) > 0:
			return b.make(shape{kind: kindNumber, numbers: r, text: start}, complete)
		default:
			most = more
		}
		if pointed || whole == "0" {
			break
		}
		first.Mul(first, big.NewInt(10))
		span.Mul(span, big.NewInt(10))
	}
	switch {
	case most < 0:
		return nothing
	case pointed && fraction == "":
		return b.digits(1, r.places)
	case pointed:
		return b.digits(0, r.places-len(fraction))
	}
	return b.sequence(b.digits(least, most), b.optional(b.sequence(b.literal("."), b.digits(1, r.places))))
}
