package cpu

import (
	"math"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/op"
)

// Normal uses the ziggurat of Marsaglia and Tsang (2000): layers of equal area
// that cover the density, the lowest of which includes the tail.
const (
	layers    = 256
	tailStart = 3.6541528853610088
)

// widths holds the half-width of each layer from the lowest up, and then 0.
var widths = func() (w [layers + 1]float64) {
	area := tailStart*density(tailStart) + math.Sqrt(math.Pi/2)*math.Erfc(tailStart/math.Sqrt2)
	w[0], w[1] = area/density(tailStart), tailStart
	for i := 1; i < layers-1; i++ {
		w[i+1] = math.Sqrt(-2 * math.Log(density(w[i])+area/w[i]))
	}
	return w
}()

func density(x float64) float64 { return math.Exp(-x * x / 2) }

// pointIn picks a layer with the low bits of a word, and a place in it with the rest.
func pointIn(word uint64) (layer int, x float64) {
	layer = int(word % layers)
	return layer, float64(int64(word)>>10|1) * 0x1p-53 * widths[layer]
}

// fraction turns a word into a number in (0, 1].
func fraction(word uint64) float64 { return float64(word>>11+1) * 0x1p-53 }

func runNormal(j *job) error { return j.generate(16, generatorState{next: normal, dtype: op.Float64}) }

func normal(j *job, block unsafe.Pointer, first, n int) {
	dst, a := slice[float64](block, n), *j.Args.Normal()
	for i, word := range randomWords(a.Key, block, first, n) {
		layer, x := pointIn(word)
		if math.Abs(x) >= widths[layer+1] {
			x = settleNormal(a.Key, first+i, layer, x)
		}
		dst[i] = a.Mean + float64(a.Std*x)
	}
}

// settleNormal keeps or replaces a point that may lie above the density, with
// further words that belong to its position alone.
func settleNormal(key op.RandomKey, position, layer int, x float64) float64 {
	for attempt := uint64(1); math.Abs(x) >= widths[layer+1]; attempt++ {
		a, b, _, _ := vec.Philox(uint64(position), attempt, key.Seed, key.Stream)
		if layer == 0 {
			if beyond := -math.Log(fraction(a)) / tailStart; beyond*beyond < -2*math.Log(fraction(b)) {
				return math.Copysign(tailStart+beyond, x)
			}
			continue
		}
		bottom, top := density(widths[layer]), density(widths[layer+1])
		if bottom+fraction(a)*(top-bottom) < density(x) {
			break
		}
		layer, x = pointIn(b)
	}
	return x
}
