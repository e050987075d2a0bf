package cpu

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"github.com/ebbml/ebb/internal/op"
)

func generated(t *testing.T, code op.Code, d op.DType, n int, args op.Args) []float64 {
	t.Helper()
	out := dense(d, n)
	return prepare(t, code, args, &out).run(t).values()
}

// randomArgs takes the two parameters of the distribution that code draws from.
func randomArgs(code op.Code, x, y float64, key op.RandomKey) op.Args {
	if code == op.Normal {
		return op.Pack(op.NormalArgs{Mean: x, Std: y, Key: key})
	}
	return op.Pack(op.UniformArgs{Low: x, High: y, Key: key})
}

func TestArange(t *testing.T) {
	for _, d := range typesOf(op.Arange) {
		for _, args := range []op.ArangeArgs{{Start: 100, Step: -0.02}, {Start: 0.5, Step: 0.025}, {Start: 7}} {
			for i, v := range generated(t, op.Arange, d, 5000, op.Pack(args)) {
				if want := rounded(d, args.Start+float64(float64(i)*args.Step)); v != want {
					t.Fatalf("%v from %v by %v: element %d is %v, want %v", d, args.Start, args.Step, i, v, want)
				}
			}
		}
	}
	out := dense(op.Int64, 2)
	prepare(t, op.Arange, op.Pack(op.ArangeArgs{Start: 1 << 60, Step: 1}), &out).run(t)
	if got := slice[int64](out.Data, 2)[1]; got != 1<<60+1 {
		t.Errorf("the integer after 2^60 is %d", got)
	}
}

func TestPhiloxAgreesWithNumPy(t *testing.T) {
	var block [12]uint64
	var got []string
	for _, word := range randomWords(op.RandomKey{Seed: 2026, Stream: 7}, unsafe.Pointer(&block), 0, len(block)) {
		got = append(got, strconv.FormatUint(word, 10))
	}
	if want := strings.Fields(readFile(t, "philox.txt")); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// checkUniform tests values in [0, 1) for their distribution, by Kolmogorov and
// Smirnov, and for correlation. A sound generator fails one seed in 10,000.
func checkUniform(t *testing.T, name string, u, other []float64) {
	t.Helper()
	n := float64(len(u))
	for i, v := range slices.Sorted(slices.Values(u)) {
		if gap := math.Abs(v-(float64(i)+0.5)/n) * math.Sqrt(n); !(gap < 2.4) {
			t.Fatalf("%s: the distribution is off by %.2f/√n at %v", name, gap, v)
		}
	}
	for _, partner := range [][]float64{other, u[1:], u[4:], u[blockLen:]} {
		sum := 0.0
		for i, v := range partner {
			sum += 12 * (v - 0.5) * (u[i] - 0.5)
		}
		if z := sum / math.Sqrt(float64(len(partner))); math.Abs(z) > 4.3 {
			t.Errorf("%s: a correlation of %.1f standard errors", name, z)
		}
	}
}

func TestRandomDistributions(t *testing.T) {
	const n = 100000
	for _, c := range []struct {
		code op.Code
		d    op.DType
		x, y float64
	}{
		{op.Uniform, op.Float32, -2, 3},
		{op.Uniform, op.Float64, 0, 1},
		{op.Normal, op.Float32, 1, 2},
		{op.Normal, op.Float64, 0, 1},
		{op.RandInt, op.Int32, -1e6, 1e6},
		{op.RandInt, op.Int64, -0x1p63, 0x1p62},
	} {
		draw := func(seed, stream uint64) []float64 {
			values := generated(t, c.code, c.d, n, randomArgs(c.code, c.x, c.y, op.RandomKey{Seed: seed, Stream: stream}))
			for i, v := range values {
				if values[i] = (v - c.x) / (c.y - c.x); c.code == op.Normal {
					values[i] = math.Erfc((c.x-v)/c.y/math.Sqrt2) / 2
				}
			}
			return values
		}
		checkUniform(t, c.code.String(), draw(0, 0), draw(0, 1))
		checkUniform(t, c.code.String(), draw(1, 5), draw(2, 5))
	}
}

// The ziggurat's rare paths make the peak and the tails, which a test of the
// whole distribution barely sees.
func TestNormalPeakAndTails(t *testing.T) {
	const n = 1 << 22
	if top, base := widths[layers-1]*(1-density(widths[layers-1])), widths[0]*density(tailStart); math.Abs(top/base-1) > 1e-9 {
		t.Errorf("the top layer has area %v, and the others %v", top, base)
	}
	values := generated(t, op.Normal, op.Float32, n, op.Pack(op.NormalArgs{Std: 1}))
	edges := []float64{-inf, -4, -tailStart, -3, -2, -0.2, -0.1, 0, 0.1, 0.2, 2, 3, tailStart, 4, inf}
	counts := make([]float64, len(edges))
	for _, v := range values {
		bin, _ := slices.BinarySearch(edges, v)
		counts[bin]++
	}
	for bin := 1; bin < len(edges); bin++ {
		want := n * (math.Erf(edges[bin]/math.Sqrt2) - math.Erf(edges[bin-1]/math.Sqrt2)) / 2
		if math.Abs(counts[bin]-want) > 4*math.Sqrt(want) {
			t.Errorf("%v values lie between %v and %v, want about %.0f", counts[bin], edges[bin-1], edges[bin], want)
		}
	}
}

// Scaling 2^64 words to 3 * 2^62 results without drawing again would make every
// third result twice as likely as the others.
func TestRandIntHasNoBias(t *testing.T) {
	const n = 30000
	out := dense(op.Int64, n)
	prepare(t, op.RandInt, op.Pack(op.UniformArgs{Low: -0x1p63, High: 0x1p62}), &out).run(t)
	var counts [3]int
	for _, v := range slice[uint64](out.Data, n) {
		counts[(v+1<<63)%3]++
	}
	if slices.Max(counts[:]) > n/3+400 {
		t.Errorf("the counts of the remainders by 3 are %v", counts)
	}
}

func TestRandomElementsIgnoreTheLength(t *testing.T) {
	for _, code := range []op.Code{op.Uniform, op.Normal, op.RandInt} {
		d, args := typesOf(code)[0], randomArgs(code, 1, 100, op.RandomKey{Seed: 3})
		if short := generated(t, code, d, 2051, args); !slices.Equal(short, generated(t, code, d, 50000, args)[:len(short)]) {
			t.Errorf("%v depends on the length", code)
		}
	}
}

func TestRandomRangesHoldAfterRounding(t *testing.T) {
	for _, c := range []struct {
		code            op.Code
		d               op.DType
		x, y, low, high float64
	}{
		{op.Uniform, op.BFloat16, 0.99, 1, 0.9921875, 0.99609375},
		{op.Uniform, op.Float16, -1e6, 1e6, -65504, 65504},
		{op.Uniform, op.Float16, -0x1p-23, 0, -0x1p-23, -0x1p-24},
		{op.Uniform, op.Float32, 1 << 24, 1<<24 + 4, 1 << 24, 1<<24 + 2},
		{op.Uniform, op.Float64, 1, 1 + 0x1p-51, 1, 1 + 0x1p-52},
		{op.RandInt, op.Int8, -128, 128, -128, 127},
		{op.RandInt, op.Uint8, 0.5, 3.5, 1, 3},
	} {
		values := generated(t, c.code, c.d, 10000, op.Pack(op.UniformArgs{Low: c.x, High: c.y}))
		if low, high := slices.Min(values), slices.Max(values); low != c.low || high != c.high {
			t.Errorf("%v of %v in [%v, %v) spans [%v, %v]", c.code, c.d, c.x, c.y, low, high)
		}
	}
	for code, d := range map[op.Code]op.DType{op.Uniform: op.BFloat16, op.RandInt: op.Int32} {
		out := dense(d, 1)
		if err := prepare(t, code, op.Pack(op.UniformArgs{Low: 1.001, High: 1.002}), &out).try(); !errors.Is(err, op.ErrIndex) {
			t.Errorf("%v in a range that holds no %v gave %v", code, d, err)
		}
	}
}

// A seed's permutation is that which sorts its uniform numbers.
func TestPermutationSortsUniformNumbers(t *testing.T) {
	for _, n := range []int{1, 2, 3, 5, 64, 127, 2047, 2049, 70001, 1<<18 + 1} {
		args := op.Pack(op.UniformArgs{High: 1, Key: op.RandomKey{Seed: 19, Stream: uint64(n)}})
		keys, order := generated(t, op.Uniform, op.Float64, n, args), generated(t, op.Permutation, op.Int64, n, args)
		for i := 1; i < n; i++ {
			if a, b := keys[int(order[i-1])], keys[int(order[i])]; a > b || a == b && order[i-1] >= order[i] {
				t.Fatalf("of %d, position %v comes before %v", n, order[i-1], order[i])
			}
		}
	}
}

// Only a huge permutation has ties in the bits that its entries keep.
func TestPermutationSettlesTiesByTheWholeKey(t *testing.T) {
	p := permutation{key: op.RandomKey{Seed: 1, Stream: 2}, positionBits: 61}
	var block [100]uint64
	entries := randomWords(p.key, unsafe.Pointer(&block), 0, len(block))
	words := slices.Clone(entries)
	p.addPositions(entries, 0)
	p.settle(entries, 1)
	for i, want := range slices.Sorted(slices.Values(words)) {
		if got := words[entries[i]&p.positionMask()]; got != want {
			t.Fatalf("word %d is %#x, want %#x", i, got, want)
		}
	}
}

func TestNormalTakesItsShortCutOnlyInsideALayer(t *testing.T) {
	for layer, s := range summaries {
		if x := float64(s.inside) * s.step; x >= widths[layer+1] && s.inside > 0 {
			t.Errorf("layer %d accepts %v, beyond %v", layer, x, widths[layer+1])
		}
	}
}
