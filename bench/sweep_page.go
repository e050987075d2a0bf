package main

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	sweepPage = "performance/operations.md"
	// The targets, as ratios to PyTorch's speed.
	sweepMeanTarget, sweepLeastTarget = 1.0, 0.5
	// The page lists every case that misses its target, and at least so many.
	slowestListed = 20
)

func slowestFirst(timings []sweepTiming) []sweepTiming {
	return slices.SortedStableFunc(slices.Values(timings), func(a, b sweepTiming) int { return cmp.Compare(a.speed(), b.speed()) })
}

func meanSpeed(timings []sweepTiming) float64 {
	sum := 0.0
	for _, t := range timings {
		sum += math.Log(t.speed())
	}
	return math.Exp(sum / float64(len(timings)))
}

func countSlow(timings []sweepTiming) (n int) {
	for _, t := range timings {
		n += choose(t.speed() < sweepLeastTarget, 1, 0)
	}
	return n
}

func sweepSummary(timings []sweepTiming) string {
	mean, slow := meanSpeed(timings), countSlow(timings)
	return fmt.Sprintf("- Over %d cases, the geometric mean is %.2f times PyTorch's speed. The target of %v is %s.\n"+
		"- Cases under %v times its speed: %d. The target of none is %s.\n",
		len(timings), mean, sweepMeanTarget, choose(mean >= sweepMeanTarget, "met", "missed"),
		sweepLeastTarget, slow, choose(slow == 0, "met", "missed"))
}

func sweepTable(timings []sweepTiming) string {
	var text strings.Builder
	text.WriteString("| Case | ebb, µs | PyTorch, µs | Speed |\n|---|--:|--:|--:|\n")
	for _, t := range slowestFirst(timings) {
		fmt.Fprintf(&text, "| %s | %.1f | %.1f | %.2f |\n", t.name, t.ours*1e6, t.peer*1e6, t.speed())
	}
	return text.String()
}

func unsweptTable() string {
	var text strings.Builder
	text.WriteString("| Operations | Why they have no case |\n|---|---|\n")
	for _, reason := range slices.Sorted(maps.Keys(unswept)) {
		fmt.Fprintf(&text, "| `%s` | %s |\n", strings.ReplaceAll(unswept[reason], " ", "`, `"), reason)
	}
	return text.String()
}

func publishSweep(docs string, timings []sweepTiming, conditions string) error {
	path := filepath.Join(docs, sweepPage)
	old, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	listed := min(max(countSlow(timings), slowestListed), len(timings))
	page, err := fill(string(old), map[string]string{
		"sweep":   sweepSummary(timings) + "\nMeasured at " + conditions + ".\n",
		"slowest": sweepTable(slowestFirst(timings)[:listed]),
		"unswept": unsweptTable(),
	})
	if err != nil {
		return fmt.Errorf("%s: %w", sweepPage, err)
	}
	return writeFile(path, page)
}
