package vec

import (
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"testing"
	"unsafe"

	"github.com/ebbml/ebb/internal/half"
)

func bytesOf[T any](x []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(x))), len(x)*int(unsafe.Sizeof(*new(T))))
}

// testConversion compares bits, on all the values and then at every length.
func testConversion[To, From any](t *testing.T, name string, kernel func([]To, []From), scalar func(From) To, values []From) {
	want, in, out := make([]To, len(values)), newFence(t), newFence(t)
	for i, v := range values {
		want[i] = scalar(v)
	}
	t.Run(name, func(t *testing.T) {
		atEveryLevel(t, func(t *testing.T) {
			got := make([]To, len(values))
			kernel(got, values)
			for i := range got {
				if !slices.Equal(bytesOf(got[i:i+1]), bytesOf(want[i:i+1])) {
					t.Fatalf("%v became %v, want %v", values[i], got[i], want[i])
				}
			}
			atEveryLength(func(n, gap int) {
				dst, x := place[To](out, n, gap), place[From](in, n, gap)
				copy(x, values[len(values)/4:])
				clear(dst)
				kernel(dst, x)
				out.check(t, len(bytesOf(dst)), gap)
				if !slices.Equal(bytesOf(dst), bytesOf(want[len(values)/4:][:n])) {
					t.Fatalf("length %d: %v became %v", n, x, dst)
				}
			})
		})
	})
}

func TestConversions(t *testing.T) {
	var (
		halves  []uint16
		singles []float32
		doubles []float64
	)
	for bits := range uint32(1 << 16) {
		halves = append(halves, uint16(bits))
		// These are the ties of both formats, and their neighbours.
		for _, low := range []uint32{0, 1, 0xfff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001} {
			singles = append(singles, math.Float32frombits(bits<<16|low))
		}
		doubles = append(doubles, math.Float64frombits(uint64(bits)<<48|uint64(bits)<<24))
	}
	widen := func(v float32) float64 { return float64(v) }
	testConversion(t, "FromFloat16", FromFloat16, half.FromFloat16, halves)
	testConversion(t, "FromBFloat16", FromBFloat16, half.FromBFloat16, halves)
	testConversion(t, "ToFloat16", ToFloat16, half.ToFloat16, singles)
	testConversion(t, "ToBFloat16", ToBFloat16, half.ToBFloat16, singles)
	testConversion(t, "ToFloat64", ToFloat64, widen, singles)
	testConversion(t, "FromFloat64", FromFloat64, func(v float64) float32 { return float32(v) }, doubles)
	fitting := slices.DeleteFunc(slices.Clone(singles), func(v float32) bool { return !(v >= -1<<31 && v < 1<<31) })
	testConversion(t, "Truncate", Truncate, func(v float32) int32 { return int32(v) }, fitting)
	testConversion(t, "TruncateToBytes", TruncateToBytes, func(v float32) uint8 { return uint8(int32(v)) }, fitting)
	try := func(dst []uint8, x []float32) { TryTruncateToBytes(dst, x) }
	inside := slices.DeleteFunc(slices.Clone(fitting), func(v float32) bool { return v == -1<<31 })
	testConversion(t, "TryTruncateToBytes", try, func(v float32) uint8 { return uint8(int32(v)) }, inside)
	unsigned, signed := make([]uint8, 256), make([]int8, 256)
	for i := range unsigned {
		unsigned[i], signed[i] = uint8(i), int8(i)
	}
	testConversion(t, "FromBytes", FromBytes[uint8], func(v uint8) float32 { return float32(v) }, unsigned)
	testConversion(t, "FromBytes", FromBytes[int8], func(v int8) float32 { return float32(v) }, signed)
	testConversion(t, "Round", Round[float32], func(v float32) float32 { return float32(math.RoundToEven(widen(v))) }, singles)
	twice := func(dst []float64, x []float32) { Accumulate(dst, x); Accumulate(dst, x) }
	testConversion(t, "Accumulate", twice, func(v float32) float64 { return 2 * widen(v) }, singles[:len(singles)/4])
}

func TestFill(t *testing.T) {
	f := newFence(t)
	atEveryLevel(t, func(t *testing.T) {
		atEveryLength(func(n, gap int) {
			const signallingNaN = 0x7f800001
			dst := place[uint32](f, n, gap)
			Fill(dst, signallingNaN)
			f.check(t, 4*n, gap)
			if !slices.Equal(dst, slices.Repeat([]uint32{signallingNaN}, n)) {
				t.Fatalf("length %d: got %x", n, dst)
			}
		})
	})
}

func TestTranspose(t *testing.T) {
	in, out := newFence(t), newFence(t)
	atEveryLevel(t, func(t *testing.T) {
		r := rand.New(rand.NewPCG(9, 10))
		for size := range 19 * 19 {
			rows, cols := 1+size/19, 1+size%19
			dstStride, srcStride := cols+r.IntN(3), rows+r.IntN(3)
			dst, src := place[uint32](out, (rows-1)*dstStride+cols, 0), place[uint32](in, (cols-1)*srcStride+rows, 0)
			want := slices.Clone(dst)
			for i := range rows * cols {
				row, col := i/cols, i%cols
				src[col*srcStride+row], want[row*dstStride+col] = uint32(i), uint32(i)
			}
			Transpose(dst, dstStride, src, srcStride, rows, cols)
			out.check(t, 4*len(dst), 0)
			if !slices.Equal(dst, want) {
				t.Fatalf("%d by %d: got %v, want %v", rows, cols, dst, want)
			}
		}
	})
}

// The generator would use registers 16 to 31 if an AVX2 form ran out of others,
// and a processor with AVX-512 would not notice.
func TestAVX2FormsNeedOnlyAVX2(t *testing.T) {
	source, err := os.ReadFile("kernels_amd64.s")
	if err != nil {
		t.Fatal(err)
	}
	forms := regexp.MustCompile(`(?s)TEXT .*?\bRET\b`).FindAll(source, -1)
	if len(forms) == 0 {
		t.Fatal("found no kernel")
	}
	newer := regexp.MustCompile(`\b([XY](1[6-9]|[23]\d)|[ZK]\d+)\b`)
	for _, form := range forms {
		if register := newer.Find(form); register != nil && !regexp.MustCompile(`^TEXT ·\w+AVX512Asm`).Match(form) {
			t.Errorf("%.30s uses %s", form, register)
		}
	}
}

func TestFitInt32(t *testing.T) {
	atEveryLevel(t, func(t *testing.T) {
		x := slices.Repeat([]float32{1<<31 - 128, -1<<31 + 128, 0}, 25)
		bytes := make([]uint8, len(x))
		if !FitInt32(x) || !TryTruncateToBytes(bytes, x) {
			t.Fatal("values that fit are refused")
		}
		for i := range x {
			for _, v := range []float32{nan, -nan, inf, -inf, 1 << 31, -1<<31 - 256} {
				if y := slices.Replace(slices.Clone(x), i, i+1, v); FitInt32(y) || TryTruncateToBytes(bytes, y) {
					t.Fatalf("%v is accepted at position %d", v, i)
				}
			}
		}
	})
}

func TestIsInfAndIsFinite(t *testing.T) {
	singles := slices.Repeat(append(slices.Clone(specials), 2), 20)
	doubles := slices.Repeat([]float64{math.NaN(), math.Inf(1), math.Inf(-1), math.MaxFloat64, -math.MaxFloat64, 0, 1}, 40)
	isInf := func(v float64) bool { return math.IsInf(v, 0) }
	isFinite := func(v float64) bool { return !isInf(v) && !math.IsNaN(v) }
	testConversion(t, "IsInf", IsInf[float32], func(v float32) bool { return isInf(float64(v)) }, singles)
	testConversion(t, "IsFinite", IsFinite[float32], func(v float32) bool { return isFinite(float64(v)) }, singles)
	testConversion(t, "IsInf", IsInf[float64], isInf, doubles)
	testConversion(t, "IsFinite", IsFinite[float64], isFinite, doubles)
}

func TestClampIntegers(t *testing.T) {
	values := slices.Repeat([]int32{math.MinInt32, -6, -5, 0, 7, 8, math.MaxInt32}, 40)
	testConversion(t, "int32", func(dst, x []int32) { ClampIntegers(dst, x, -5, 7) }, func(v int32) int32 { return min(max(v, -5), 7) }, values)
}
