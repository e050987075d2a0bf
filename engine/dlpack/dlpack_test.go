package dlpack

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/internal/test/enginetest"
	"github.com/ebbml/ebb/internal/test/testkit"
)

var must = testkit.Must

func checkValues(t *testing.T, s ebb.Scope, x ebb.Tensor, want ...float32) {
	t.Helper()
	converted := s.Cast(x, ebb.Float32)
	defer converted.Release()
	if got, err := ebb.ToSlice[float32](converted); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

// produced exports [[0 1 2] [3 4 5]], and lets edit turn that into another producer's tensor.
func produced(t *testing.T, edit func(*export)) uintptr {
	s := ebb.NewScope()
	defer s.Close()
	managed, err := Export(s.Reshape(s.Arange(ebb.Float32, 0, 6, 1), 2, 3))
	must(t, err)
	e, _ := exports.Load(managed)
	edit(e.(*export))
	return managed
}

func isLive(managed uintptr) bool {
	_, live := exports.Load(managed)
	return live
}

func TestCollectionEndsAnImportAndSparesAnExport(t *testing.T) {
	enginetest.Check(t)
	s := ebbtest.Scope(t)
	first := produced(t, func(*export) {})
	x := Import(s, first)
	second, err := Export(s.Neg(x))
	must(t, err)
	view := s.Transpose(x)
	ebb.Collect()
	checkValues(t, s, view, 0, 3, 1, 4, 2, 5)
	if ebb.Collect(); isLive(first) {
		t.Error("the import was not deleted")
	}
	checkValues(t, s, Import(s, second), 0, -1, -2, -3, -4, -5)
}

func TestImportFollowsTheLayout(t *testing.T) {
	enginetest.Check(t)
	s := ebbtest.Scope(t)
	for name, c := range map[string]struct {
		edit   func(*export)
		want   []float32
		copies bool
	}{
		"null strides": {edit: func(e *export) { e.versioned.strides = 0 }, want: []float32{0, 1, 2, 3, 4, 5}},
		"offset":       {edit: func(e *export) { e.versioned.byteOffset, e.shape[1] = 4, 2 }, want: []float32{1, 2, 4, 5}},
		"scalar":       {edit: func(e *export) { e.versioned.byteOffset, e.versioned.rank, e.versioned.shape = 8, 0, 0 }, want: []float32{2}},
		"later minor":  {edit: func(e *export) { e.versioned.minor, e.strides[0] = 99, 0 }, want: []float32{0, 1, 2, 0, 1, 2}},
		"read-only":    {func(e *export) { e.versioned.flags = readOnly }, []float32{0, 1, 2, 3, 4, 5}, true},
		"reversed":     {func(e *export) { e.versioned.byteOffset, e.strides[1] = 8, -1 }, []float32{2, 1, 0, 5, 4, 3}, true},
		"empty":        {func(e *export) { e.versioned.data, e.shape[0] = 0, 0 }, nil, true},
	} {
		managed := produced(t, c.edit)
		x := Import(s, managed)
		checkValues(t, s, x, c.want...)
		if isLive(managed) == c.copies {
			t.Errorf("%s: that it copies is %v", name, !c.copies)
		}
		if x.Release(); isLive(managed) {
			t.Errorf("%s: the deleter was not called", name)
		}
	}
}

func TestImportRefusesAndDeletes(t *testing.T) {
	enginetest.Check(t)
	s := ebbtest.Scope(t)
	for want, edit := range map[string]func(*export){
		"DLPack 2.0":       func(e *export) { e.versioned.major = 2 },
		"device of type 2": func(e *export) { e.versioned.deviceType = 2 },
		"code 5":           func(e *export) { e.versioned.dtype.code = 5 },
		"4 lanes":          func(e *export) { e.versioned.dtype.lanes = 4 },
		"9 axes":           func(e *export) { e.versioned.rank = 9 },
		"shape is null":    func(e *export) { e.versioned.shape = 0 },
		"pointer is null":  func(e *export) { e.versioned.data = 0 },
		"negative size":    func(e *export) { e.shape[0] = -2 },
		"overflows":        func(e *export) { e.strides[1] = math.MinInt64 },
	} {
		managed := produced(t, edit)
		if err := Import(s, managed).Err(); err == nil || !strings.Contains(err.Error(), want) || isLive(managed) {
			t.Errorf("got %v, want %q and the tensor deleted", err, want)
		}
	}
	managed := produced(t, func(*export) {})
	if err := Import(s.Child(ebb.WithBudget(8)), managed).Err(); !errors.Is(err, ebb.ErrOutOfMemory) || isLive(managed) {
		t.Errorf("past the budget: %v", err)
	}
	if Import(s, 0).Err() == nil || ImportLegacy(s, 0).Err() == nil {
		t.Error("a null pointer gave a tensor")
	}
}

func TestExportKeepsItsMemory(t *testing.T) {
	enginetest.Check(t)
	s := ebbtest.Scope(t)
	data := []int32{1, 2, 3}
	borrowed := ebb.Borrow(s, data, 3)
	managed, err := Export(s.BroadcastTo(borrowed, 2, 3))
	must(t, err)
	runtime.GC()
	if e, _ := exports.Load(managed); e.(*export).versioned.data != uintptr(unsafe.Pointer(&data[0])) || e.(*export).versioned.flags != readOnly {
		t.Errorf("a broadcast slice gave %+v", e.(*export).versioned)
	}
	Discard(managed)
	Discard(managed)

	borrowed.Release()
	if _, err := Export(borrowed); !errors.Is(err, ebb.ErrReleased) {
		t.Errorf("a released tensor gave %v", err)
	}
}
