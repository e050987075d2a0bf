package cpu

import (
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ebbml/ebb/internal/cpu/isa"
	"github.com/ebbml/ebb/internal/op"
)

func readFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func parseFloats(t *testing.T, list string) (values []float64) {
	t.Helper()
	if list == "empty" {
		return nil
	}
	for text := range strings.SplitSeq(list, ",") {
		v, err := strconv.ParseFloat(text, 64)
		if err != nil {
			t.Fatal(err)
		}
		values = append(values, v)
	}
	return values
}

func TestCornersAgreeWithPyTorch(t *testing.T) {
	for line := range strings.Lines(readFile(t, "corners.txt")) {
		fields := strings.Fields(line)
		code := op.Code(slices.IndexFunc(codesFrom(0, op.NumCodes-1), func(c op.Code) bool { return c.String() == fields[0] }))
		d := typesOf(code)[slices.IndexFunc(typesOf(code), func(d op.DType) bool { return d.String() == fields[1] })]
		var in []tensor
		for _, list := range fields[3 : len(fields)-1] {
			in = append(in, vector(d, parseFloats(t, list)...))
		}
		want := parseFloats(t, fields[len(fields)-1])
		tolerance := map[op.DType]float64{op.Float32: 1e-6, op.Float64: 1e-13}[d]
		for _, level := range isa.Available() {
			restore := isa.Use(level)
			got := apply(t, code, numbers{first: parseFloats(t, fields[2])[0]}.of(code), in...).values()
			restore()
			for i, w := range want {
				near := isFinite(w) && got[i] != w && math.Abs(got[i]-w) <= tolerance*max(math.Abs(w), 0x1p-126)
				// PyTorch's formulas for these cancel below 0.
				near = near || (code == op.Gelu || code == op.GeluTanh) && got[i] != w && math.Abs(got[i]-w) <= tolerance
				if !near && !identical(got[i], w) {
					t.Errorf("%v %v on %v, element %d: got %v, want %v", code, d, level, i, got[i], w)
				}
			}
		}
	}
}

func TestEveryOperationHasAKernel(t *testing.T) {
	for code := range op.NumCodes {
		if byCore := code == op.Concat || code == op.Pad || code == op.Model; (kernels[code] == nil) != byCore {
			t.Errorf("%v: has a kernel: %v", code, byCore)
		}
	}
	if err := (Engine{}).Run(&op.Call{Op: op.Concat}); err == nil {
		t.Error("Concat ran")
	}
}

func TestIntegerDivisionByZeroGivesZero(t *testing.T) {
	for _, code := range []op.Code{op.FloorDiv, op.Mod} {
		expect(t, code, apply(t, code, op.Args{}, vector(op.Int8, 5, -5), vector(op.Int8, 0, 0)), []float64{0, 0}, 0)
	}
}

func TestFloatsSaturateAndThenWrap(t *testing.T) {
	in := []float64{nan, inf, -inf, 1e19, -0.9, 300.9, -129.9, 0x1p31}
	for d, want := range map[op.DType][]float64{
		op.Int64: {0, 0x1p63, -0x1p63, 0x1p63, 0, 300, -129, 0x1p31},
		op.Int32: {0, -1, 0, -1, 0, 300, -129, -0x1p31},
		op.Uint8: {0, 255, 0, 255, 0, 44, 127, 0},
		op.Bool:  {1, 1, 1, 1, 1, 1, 1, 1},
	} {
		for _, from := range []op.DType{op.Float32, op.Float64} {
			out := dense(d, len(in))
			if got := prepare(t, op.Copy, op.Args{}, &out, vector(from, in...)).run(t).raw(); !slices.Equal(got, want) {
				t.Errorf("%v to %v: got %v, want %v", from, d, got, want)
			}
		}
	}
}

func TestInt64KeepsEveryBit(t *testing.T) {
	const big = 1<<62 + 1
	x := dense(op.Int64, 3)
	copy(slice[int64](x.Data, 3), []int64{big - 1, big, -big})
	for code, want := range map[op.Code][]int64{
		op.Sum: {big - 1}, op.Max: {big}, op.ArgMax: {1}, op.Sort: {-big, big - 1, big},
		op.CumSum: {big - 1, -2*(big-1) + 1, big - 1}, op.AddScalar: {big, big + 1, 1 - big},
	} {
		out := apply(t, code, numbers{first: 1}.of(code), x)
		if got := slice[int64](out.Data, out.Len()); !slices.Equal(got, want) {
			t.Errorf("%v: got %v, want %v", code, got, want)
		}
	}
}

func TestClampBeyondAnIntegerType(t *testing.T) {
	x := vector(op.Int8, -128, 0, 127)
	expect(t, op.Clamp, apply(t, op.Clamp, op.Pack(op.ClampArgs{Low: -inf, High: 5}), x), []float64{-128, 0, 5}, 0)
	expect(t, op.Clamp, apply(t, op.Clamp, op.Pack(op.ClampArgs{Low: 1, High: 1000}), x), []float64{1, 1, 127}, 0)
}

func TestExtremesCarryAcrossBlocks(t *testing.T) {
	const n, at = 1 << 17, 100001
	for _, c := range []struct {
		code             op.Code
		rest, odd, wants float64
	}{
		{op.LogSumExp, -inf, 2, 2}, {op.LogSumExp, 0, inf, inf}, {op.LogSumExp, -inf, -inf, -inf},
		{op.Sum, 1, inf, inf}, {op.Var, 1, inf, nan}, {op.Max, inf, nan, nan},
		{op.ArgMax, inf, nan, at}, {op.ArgMin, -inf, nan, at}, {op.ArgMax, nan, inf, 0}, {op.ArgMax, -inf, -inf, 0},
	} {
		x := vector(op.Float32, slices.Repeat([]float64{c.rest}, n)...)
		write(x.DType, x.address(at), c.odd)
		expect(t, c.code, apply(t, c.code, reducing(1), x), []float64{c.wants}, 0)
	}
}

func TestLongSumsAreAccurateOnEitherAxis(t *testing.T) {
	const n = 1 << 17
	for d, tolerance := range map[op.DType]float64{op.Float32: 0x1p-24, op.Float64: 0x1p-47} {
		x := dense(d, n, 32)
		prepare(t, op.Fill, op.Scalar(0.1), &x).run(t)
		for axes, count := range map[op.AxisSet]float64{1: n, 3: 32 * n} {
			got, want := apply(t, op.Sum, reducing(axes), x).values()[0], count*rounded(d, 0.1)
			if math.Abs(got/want-1) > tolerance {
				t.Errorf("%v over axes %b: got %v, want %v", d, axes, got, want)
			}
		}
	}
}
