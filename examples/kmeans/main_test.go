package main

import (
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	_ "github.com/ebbml/ebb/internal/test/testkit" // turns collection off
)

func TestClusterFindsTheMeansInFlatMemory(t *testing.T) {
	var peaks []int64
	for _, turns := range []int{3, 100} {
		s := ebbtest.Scope(t)
		points := ebb.FromSlice(s, []float32{0, 0, 2, 2, 10, 0, 12, 4}, 4, 2)
		// The second centre starts in the wrong cluster, and the third never gets a point.
		start := ebb.FromSlice(s, []float32{0, 0, 2, 2, -50, -50}, 3, 2)
		got, err := ebb.ToSlice[float32](cluster(s, points, start, turns))
		if want := []float32{1, 1, 11, 2, -50, -50}; err != nil || !slices.Equal(got, want) {
			t.Errorf("%d turns give %v (%v), want %v", turns, got, err, want)
		}
		if live := s.Stats().LiveTensors; live != 3 {
			t.Errorf("%d turns leave %d tensors, want the points, the start and the result", turns, live)
		}
		peaks = append(peaks, s.Stats().PeakBytes)
	}
	if peaks[0] != peaks[1] {
		t.Errorf("the peak grows with the turns: %v", peaks)
	}
}
