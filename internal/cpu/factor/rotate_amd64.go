//go:build !noasm

package factor

import "github.com/ebbml/ebb/internal/cpu/isa"

func rotateRows[T float](x, y []T, c, s T) {
	done := 0
	if len(x) >= 8 && isa.Current().Has(isa.AVX2) {
		done = len(x) &^ 7
		switch first := any(&x[0]).(type) {
		case *float32:
			rotateFloat32(first, any(&y[:done][0]).(*float32), done, float32(c), float32(s))
		case *float64:
			rotateFloat64(first, any(&y[:done][0]).(*float64), done, float64(c), float64(s))
		}
	}
	if done < len(x) {
		rotateRowsGo(x[done:], y[done:], c, s)
	}
}
