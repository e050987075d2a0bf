//go:build !noasm

package fourier

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/isa"
)

type passKernels = [maxRadix + 1]func(dst, src, twiddles, roots *byte, count, stride int)

var (
	float32AVX2 = assembly{
		passKernels{2: pass2Float32, 3: pass3Float32, 4: pass4Float32, 5: pass5Float32, 7: pass7Float32, 11: pass11Float32, 13: pass13Float32},
		transposeFloat32, copyLines, multiplyFloat32, untangleFloat32,
	}
	float64AVX2 = assembly{
		passKernels{2: pass2Float64, 3: pass3Float64, 4: pass4Float64, 5: pass5Float64, 7: pass7Float64, 11: pass11Float64, 13: pass13Float64},
		transposeFloat64, copyLines, multiplyFloat64, untangleFloat64,
	}
)

func assemblyFor[T float]() *assembly {
	switch {
	case !isa.Current().Has(isa.AVX2):
		return nil
	case unsafe.Sizeof(T(0)) == 4:
		return &float32AVX2
	}
	return &float64AVX2
}
