// Package testalloc counts the Go allocations of warm code, for tests.
package testalloc

import (
	"math"
	"runtime/debug"
	"slices"
	"testing"
)

// PerRun is [testing.AllocsPerRun], but gives the least of several counts. That count
// covers the whole process, and a collection or a change of processor empties each
// sync.Pool, so one count can be too high. None can be too low.
func PerRun(runs int, f func()) float64 {
	least := math.Inf(1)
	for attempt := 0; attempt < 5 && least > 0; attempt++ {
		least = min(least, testing.AllocsPerRun(runs, f))
	}
	return least
}

// UnderRace reports whether the race detector is on. It makes sync.Pool drop some of
// what it is given.
func UnderRace() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
