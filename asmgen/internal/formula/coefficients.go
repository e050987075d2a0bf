package formula

import "math"

// reference/vec_coefficients.py fits these. All but the last are for float32.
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
	// The same times a + 1, for a up to 39, in (a - 5) / (a + 5)
	normalTail64 = []float64{
		0.46151582985003775, -0.0915522818340088, 0.03103036842596323, 0.01000235238520508,
		-0.026401042966294957, 0.024536963244459763, -0.015170415402485999, 0.006522000656244846,
		-0.0016760723488506491, 7.791691200143757e-06, 0.00018233420251531396, -5.360803814501582e-05,
		-9.89646889628134e-06, 9.061205795397122e-06, -6.89568345120625e-08, -1.3100089700228854e-06,
		1.2471420099248941e-07, 1.9896232929933335e-07, -2.195811538892318e-08, -3.208575497095596e-08,
		3.528157289739585e-10, 4.037645813495844e-09, 7.719462671584014e-10,
	}
)

// These are Taylor series. Those that end in 64 stand in for the fits above in float64.
var (
	expTail64     = series(12, func(k float64) float64 { return 1 / factorial(k+2) })
	sinTail64     = series(8, func(k float64) float64 { return -alternating(k) / factorial(2*k+3) })
	cosTail64     = series(8, func(k float64) float64 { return -alternating(k) / factorial(2*k+2) })
	erfNearZero64 = series(18, func(k float64) float64 { return 2 / math.SqrtPi * alternating(k) / (factorial(k) * (2*k + 1)) })
	// (2 * atanh(s) / s - 2) / s², in s², for |s| up to 0.172
	atanhTail = series(10, func(k float64) float64 { return 2 / (2*k + 3) })
	// (atan(t)/t - 1) / t², in t², for |t| up to tan(π/8). Float32 needs only the first 8.
	atanTail = series(19, func(k float64) float64 { return -alternating(k) / (2*k + 3) })
)

func series(terms int, term func(k float64) float64) (coefficients []float64) {
	for k := range terms {
		coefficients = append(coefficients, term(float64(k)))
	}
	return coefficients
}

func factorial(k float64) float64 {
	if k == 0 {
		return 1
	}
	return k * factorial(k-1)
}

func alternating(k float64) float64 { return 1 - 2*math.Mod(k, 2) }
