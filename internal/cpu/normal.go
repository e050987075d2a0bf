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

// A layerSummary holds what the usual cases need to know of a layer.
type layerSummary struct {
	step   float64 // between its places
	inside uint64  // a place below this, in magnitude, lies under the layer above
}

var summaries, densities = func() (s [layers]layerSummary, d [layers + 1]float64) {
	for i := range s {
		s[i] = layerSummary{0x1p-53 * widths[i], uint64(widths[i+1] / widths[i] * (0x1p53 - 0x1p10))}
		d[i] = density(widths[i])
	}
	d[layers] = density(0)
	return s, d
}()

// Ziggurat returns the half-width of each layer from the lowest up, and then 0, and the density at each.
// With these, a device can draw the same numbers.
func Ziggurat() (halfWidths, heights [layers + 1]float64) { return widths, densities }

func placeOf(word uint64) int64 { return int64(word)>>10 | 1 }

// pointIn picks a layer with the low bits of a word, and a place in it with the rest.
func pointIn(word uint64) (layer int, x float64) {
	layer = int(word % layers)
	return layer, float64(placeOf(word)) * summaries[layer].step
}

// fraction turns a word into a number in (0, 1].
func fraction(word uint64) float64 { return float64(word>>11+1) * 0x1p-53 }

func runNormal(j *job) error { return j.generate(16, generatorState{next: normal, dtype: op.Float64}) }

func normal(j *job, block unsafe.Pointer, first, n int) {
	dst, a := slice[float64](block, n), *j.Args.Normal()
	words := randomWords(a.Key, block, first, n)
	for i := 0; i < n; i++ {
		if i += placeInside(dst[i:], words[i:], a.Mean, a.Std); i < n {
			layer, x := pointIn(words[i])
			dst[i] = a.Mean + float64(a.Std*settleNormal(a.Key, first+i, layer, x))
		}
	}
}

// placeInside converts words until one may lie above the density, and returns how many it did. It
// makes no call, so that its loop keeps everything in registers.
//
//go:noinline
func placeInside(dst []float64, words []uint64, mean, std float64) int {
	dst = dst[:len(words)]
	for i, word := range words {
		s, place := &summaries[word%layers], placeOf(word)
		if uint64(place)+s.inside >= 2*s.inside {
			return i
		}
		dst[i] = mean + float64(std*(float64(place)*s.step))
	}
	return len(words)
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
		bottom, top := densities[layer], densities[layer+1]
		if bottom+fraction(a)*(top-bottom) < density(x) {
			break
		}
		layer, x = pointIn(b)
	}
	return x
}
