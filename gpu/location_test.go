package gpu_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/gputest"
	"github.com/ebbml/ebb/internal/test/testkit"
)

func TestMixingDevicesNamesBoth(t *testing.T) {
	g, c := gpuAndCPU(t)
	onGPU, onCPU := g.Ones(ebb.Float32, 2), c.Ones(ebb.Float32, 2)
	wantEqual(t, "a GPU tensor's device", onGPU.Device(), g.Device())
	wantEqual[ebb.Device](t, "a CPU tensor's device", onCPU.Device(), ebb.CPU())
	wantEqual(t, "the devices as text", fmt.Sprint(c.Device(), g.Device()), "cpu "+g.Device().Name())
	for name, f := range map[string]func(g, c ebb.Scope){
		"on the GPU":        func(g, _ ebb.Scope) { g.Add(onGPU, onCPU) },
		"on the CPU":        func(_, c ebb.Scope) { c.Add(onCPU, onGPU) },
		"the short path":    func(_, c ebb.Scope) { c.Neg(onGPU) },
		"a destination":     func(g, _ ebb.Scope) { g.Assign(onCPU, onGPU) },
		"a source":          func(g, _ ebb.Scope) { g.Assign(onGPU, onCPU) },
		"a borrowed slice":  func(g, _ ebb.Scope) { g.Neg(ebb.Borrow(g, []float32{1}, 1)) },
		"a region's result": func(g, _ ebb.Scope) { g.Into(onCPU, func(s ebb.Scope) ebb.Tensor { return s.Neg(onGPU) }) },
	} {
		t.Run(name, func(t *testing.T) {
			g, c := g.Child(), c.Child()
			f(g, c)
			err := g.Close()
			if other := c.Close(); err == nil {
				err = other
			}
			testkit.WantError(t, err, ebb.ErrDevice, "cpu", onGPU.Device().Name(), "Transfer")
		})
	}
	testkit.WantValues[float32](t, onCPU, 1, 1)
	testkit.WantValues[float32](t, onGPU, 1, 1)
}

func TestOptionsChooseTheDevice(t *testing.T) {
	g := gputest.Scope(t)
	wantEqual(t, "a child's device", g.Child().Device(), g.Device())
	wantEqual[ebb.Device](t, "the device of a child on the CPU", g.Child(ebb.WithDevice(ebb.CPU())).Device(), ebb.CPU())
	testkit.WantError(t, g.Child(ebb.WithDevice(g.Device()), ebb.WithEngine(ebb.CPU())).Err(), ebb.ErrDevice, "cpu", g.Device().Name())
	testkit.WantError(t, g.Child(ebb.WithDevice(nil)).Err(), os.ErrInvalid, "not a device")
}

func TestTransfer(t *testing.T) {
	g, c := gpuAndCPU(t)
	x := ebb.FromSlice(c, []float32{1, 2, 3, 4, 5, 6}, 2, 3)
	there := g.Transfer(c.Transpose(x))
	back := c.Transfer(g.Slice(g.Transpose(there), 1, 1, 3))
	testkit.WantValues[float32](t, there, 1, 4, 2, 5, 3, 6)
	testkit.WantValues[float32](t, back, 2, 3, 5, 6)
	wantEqual(t, "the devices", [2]ebb.Device{there.Device(), back.Device()}, [2]ebb.Device{g.Device(), ebb.CPU()})
	testkit.WantValues[int8](t, g.Transfer(c.Zeros(ebb.Int8, 0, 2)))

	before := g.Stats().Allocations
	g.Fill(g.Transfer(there), 7)
	wantEqual(t, "the allocations of a tensor that is there already", g.Stats().Allocations, before)
	testkit.WantValues(t, there, slices.Repeat([]float32{7}, 6)...)

	x.RequireGrad()
	testkit.WantError(t, g.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Transfer(x)) }).Err(), ebb.ErrNoGradient, "between devices")
}

func TestATensorIsChargedOnItsDeviceWhoeverOwnsIt(t *testing.T) {
	d := gputest.Device(t)
	root := testkit.Scope(t, ebb.WithBudget(kibibyte))
	g := root.Child(ebb.WithDevice(d))
	x := g.Keep(onesOf(g, mebibyte)).RequireGrad()
	onesOf(g.Child(ebb.WithDevice(ebb.CPU())), 64)
	wantEqual(t, "the host's bytes", root.Stats().LiveBytes, 64)
	testkit.Must(t, g.Close())

	wantEqual(t, "the gradient's device", x.Grad().Device(), ebb.Device(d))
	wantEqual(t, "the host's bytes", root.Stats().LiveBytes, 0)
	wantEqual(t, "the device's bytes", root.StatsOn(d).LiveBytes, 2*mebibyte)
	wantEqual(t, "the closed scope's peak", g.Stats().PeakBytes, mebibyte)
	testkit.WantError(t, fmt.Errorf("%s", root.Tree()), nil, "on "+d.Name()+", 2 MiB live")

	x.Detach()
	wantEqual(t, "the bytes after Detach", root.StatsOn(d).LiveBytes, 0)
	x.Release()
}

func TestHostAccess(t *testing.T) {
	s := gputest.Scope(t)
	x := ebb.FromSlice(s, []int32{1, 2, 3, 4, 5, 6}, 2, 3)
	column := s.Select(x, 1, 1)
	testkit.Must(t, ebb.CopyFrom(column, []int32{20, 50}))
	wantEqual(t, "the text", x.String(), ebb.FromSlice(s.Child(ebb.WithDevice(ebb.CPU())), []int32{1, 20, 3, 4, 50, 6}, 2, 3).String())

	// Go code and operations see each other's writes, as they do on the CPU.
	var doubled ebb.Tensor
	testkit.Must(t, ebb.With(x, func(data []int32) {
		data[0] = 10
		doubled = s.Add(x, x)
		s.Fill(column, 0)
		wantEqual(t, "an element that an operation wrote", data[1], 0)
		testkit.Must(t, ebb.With(s.Select(x, 0, 1), func(row []int32) { row[2] = 60 }))
		wantEqual(t, "an element that an inner With wrote", data[5], 60)
	}))
	testkit.WantValues[int32](t, doubled, 20, 40, 6, 8, 100, 12)
	testkit.WantValues[int32](t, x, 10, 0, 3, 4, 0, 60)

	child := s.Child()
	y := child.Clone(x)
	view, err := ebb.ViewOf[int32](child.Transpose(y))
	testkit.Must(t, err)
	view.Set(-1, 2, 0)
	testkit.WantValues[int32](t, y, 10, 0, -1, 4, 0, 60)
	testkit.Must(t, child.Close())
	wantEqual(t, "what a view keeps", [2]int32{view.At(2, 0), view.At(2, 1)}, [2]int32{-1, 60})
	testkit.Must(t, view.Err())
}

// The tensor is larger than all the staging memory together.
func TestLargeTensorsGoThroughFiles(t *testing.T) {
	const rows, cols = 4500, 4099
	g, c := gpuAndCPU(t)
	want := c.Reshape(c.Arange(ebb.Int32, 0, rows*cols, 1), rows, cols)
	f, err := os.Create(filepath.Join(t.TempDir(), "tensor"))
	testkit.Must(t, err)
	defer f.Close()
	_, err = want.WriteTo(f)
	testkit.Must(t, err)

	for _, load := range []func(ebb.Scope, *os.File, ...ebb.FileTensor) ([]ebb.Tensor, error){ebb.ReadFile, ebb.MapFile} {
		s := g.Child(ebb.WithBudget(0))
		loaded, err := load(s, f, ebb.FileTensor{DType: ebb.Int32, Shape: []int{rows, cols}})
		testkit.Must(t, err)
		wantEqual(t, "the mapped bytes", s.Stats().MappedBytes, 4*rows*cols)
		for _, view := range []func(ebb.Scope, ebb.Tensor) ebb.Tensor{
			ebb.Scope.Share, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Slice(x, 1, 7, 700) },
		} {
			var got, expected bytes.Buffer
			for w, x := range map[io.Writer]ebb.Tensor{&got: view(s, loaded[0]), &expected: view(c, want)} {
				_, err := x.WriteTo(w)
				testkit.Must(t, err)
			}
			wantEqual(t, "the bytes are the same", bytes.Equal(got.Bytes(), expected.Bytes()), true)
		}
		testkit.Must(t, s.Close())
	}
}

func TestFallbackIsCounted(t *testing.T) {
	s := gputest.Scope(t)
	x := ebb.FromSlice(s, []float64{1, 4, 9, 16}, 2, 2)
	s.Into(s.Select(x, 1, 1), func(s ebb.Scope) ebb.Tensor { return s.Sqrt(s.Select(x, 1, 0)) })
	testkit.WantValues[float64](t, x, 1, 1, 9, 3)
	wantEqual(t, "the operations left to the CPU", s.Stats().FallbackOps, 1)
}

// While a tape records, With looks whether it has changed anything. The device may have seen other values meanwhile.
func TestWithLeavesItsLastValuesOnTheDevice(t *testing.T) {
	s := gputest.Scope(t)
	w, v := ebb.FromSlice(s, []float32{1, 2}, 2).RequireGrad(), onesOf(s, 4).RequireGrad()
	first, second := s.Slice(w, 0, 0, 1), s.Slice(w, 0, 1, 2)
	loss := s.Backward(func(r ebb.Scope) ebb.Tensor {
		r.Square(w)
		testkit.Must(t, ebb.With(w, func(data []float32) {
			data[0]++
			testkit.WantValues[float32](t, r.Sum(w), 4)
			data[0]--
		}))
		testkit.WantValues[float32](t, w, 1, 2)

		testkit.Must(t, ebb.With(first, func([]float32) {
			testkit.Must(t, ebb.CopyFrom(second, []float32{7}))
		}))
		testkit.WantValues[float32](t, w, 1, 7)
		return r.Sum(v)
	})
	testkit.Must(t, loss.Err())
}
