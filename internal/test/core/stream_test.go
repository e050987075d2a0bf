package core_test

import (
	"bytes"
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/ebbml/ebb"
)

// fileOf returns a file of n floats that all have one value, open for reading.
func fileOf(t *testing.T, value float32, n int) (*os.File, ebb.FileTensor) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "data")
	must(t, os.WriteFile(path, bytes.Repeat(binary.LittleEndian.AppendUint32(nil, math.Float32bits(value)), n), 0o600))
	f, err := os.Open(path)
	must(t, err)
	t.Cleanup(func() { f.Close() })
	return f, ebb.FileTensor{DType: ebb.Float32, Shape: []int{n}}
}

func TestWrittenValuesLeaveAMappedFile(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows refuses to truncate a mapped file")
	}
	const n = 4 * KiB
	// Each way turns the first element from 3 into 7.
	for name, write := range map[string]func(ebb.Scope, ebb.Tensor){
		"Fill": func(s ebb.Scope, x ebb.Tensor) { s.Fill(s.Slice(x, 0, 0, 1), 7) },
		"Assign": func(s ebb.Scope, x ebb.Tensor) {
			s.Assign(s.Slice(x, 0, 0, 1), ebb.Borrow(s, []float32{7}, 1))
		},
		"Into": func(s ebb.Scope, x ebb.Tensor) {
			first := s.Slice(x, 0, 0, 1)
			s.Into(first, func(s ebb.Scope) ebb.Tensor { return s.AddScalar(first, 4) })
		},
		"a fused chain": func(s ebb.Scope, x ebb.Tensor) {
			first := s.Slice(x, 0, 0, 1)
			s.Into(first, func(s ebb.Scope) ebb.Tensor { return s.AddScalar(s.Add(first, first), 1) })
		},
		"CopyFrom": func(s ebb.Scope, x ebb.Tensor) { must(t, ebb.CopyFrom(s.Slice(x, 0, 0, 1), []float32{7})) },
		"With":     func(_ ebb.Scope, x ebb.Tensor) { must(t, ebb.With(x, func(data []float32) { data[0] = 7 })) },
		"a view": func(_ ebb.Scope, x ebb.Tensor) {
			v, err := ebb.ViewOf[float32](x)
			must(t, err)
			v.Set(7, 0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			root := newScope(t)
			s := root.Child(ebb.WithBudget(0))
			f, part := fileOf(t, 3, n)
			ts, err := ebb.MapFile(s, f, part)
			must(t, err)
			write(s, ts[0])
			must(t, s.Err())
			must(t, os.Truncate(f.Name(), 0))
			wantAll(t, root.Slice(ts[0], 0, 0, 1), 7)
			wantAll(t, root.Slice(ts[0], 0, 1, n), 3)
			equal(t, "bytes outside the budget", root.Stats().MappedBytes, 4*n)
		})
	}
}

func TestReadFileIsFinal(t *testing.T) {
	const n = 512 * KiB
	defer ebb.SetMemoryLimit(0)
	for name, c := range map[string]struct {
		limit          int64
		noDisk, pooled bool
	}{
		"in memory":              {pooled: true},
		"too large for memory":   {limit: 2 * n},
		"and with no disk there": {limit: 2 * n, noDisk: true, pooled: true},
	} {
		t.Run(name, func(t *testing.T) {
			f, part := fileOf(t, 3, n)
			temp := t.TempDir()
			if c.noDisk {
				must(t, os.Remove(temp))
			}
			t.Setenv("TMPDIR", temp)
			t.Setenv("TMP", temp)
			ebb.SetMemoryLimit(c.limit)
			s := newScope(t).Child(ebb.WithBudget(0))
			ebb.Trim()
			before := ebb.ReadStats().SystemBytes
			ts, err := ebb.ReadFile(s, f, part)
			must(t, err)
			equal(t, "took memory", ebb.ReadStats().SystemBytes-before >= 2*n, c.pooled)
			equal(t, "holdings", holdings(s.Stats()), ebb.Stats{LiveTensors: 1, MappedBytes: 4 * n})
			ebb.SetMemoryLimit(0)
			must(t, os.Truncate(f.Name(), 0))
			wantAll(t, ts[0], 3)
			must(t, s.Close())
			left, _ := os.ReadDir(temp)
			equal(t, "temporary files", len(left), 0)
		})
	}
}
