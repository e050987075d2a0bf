// Package conformance checks an engine's operations against PyTorch and NumPy, and
// their gradients against PyTorch and finite differences, and their second derivatives
// against finite differences.
//
// reference/ops_cases.py lists the cases and writes their inputs and results.
// [Run] tries each on every layout of its inputs and in every way that an
// operation can run. To add an operation, give it a line there.
package conformance

import (
	"fmt"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
)

// failuresShown keeps the report on a broken operation readable.
const failuresShown = 8

// Run checks every case on an engine, in a subtest for each operation. Under
// -short, it leaves out the large cases and tries the others in fewer ways,
// and with finite differences for only one second derivative of each operation.
func Run(t *testing.T, engine ebb.Engine) { run(t, engine, testing.Short(), nil) }

// RunMain is Run in the fewer ways of -short, for engines that cost more for each call.
func RunMain(t *testing.T, engine ebb.Engine) { run(t, engine, true, nil) }

// RunOnDevice is Run, and also fails a case that leaves any work to the CPU, unless it has float64
// operands or mayFallBack allows that for its operation and type.
func RunOnDevice(t *testing.T, d ebb.Device, mayFallBack func(string, ebb.DType) bool) {
	run(t, d, testing.Short(), mayFallBack)
}

func run(t *testing.T, engine ebb.Engine, mainWays bool, mayFallBack func(string, ebb.DType) bool) {
	byOperation, err := loadCases()
	if err != nil {
		t.Fatal(err)
	}
	// A device leaves float64 to the CPU, and finite differences are in float64, so more of those would
	// test nothing new.
	_, isDevice := engine.(op.Device)
	fewInFloat64 := mainWays || isDevice
	for _, name := range sortedKeys(byOperation) {
		t.Run(name, func(t *testing.T) {
			failures := 0
			for _, c := range byOperation[name] {
				if c.isLarge() && testing.Short() {
					continue
				}
				before := ebb.ReadStatsOn(engine).FallbackOps
				err := c.check(engine, c.isLarge() || mainWays || fewInFloat64 && c.hasFloat64())
				if err == nil && mayFallBack != nil && ebb.ReadStatsOn(engine).FallbackOps > before && !c.hasFloat64() && !mayFallBack(name, c.dtype) {
					err = fmt.Errorf("%v: some of it ran on the cpu", c)
				}
				if err != nil {
					t.Error(err)
					if failures++; failures == failuresShown {
						t.Fatal("too many failures")
					}
				}
			}
			if !fewInFloat64 {
				checkDifferences(t, engine, byOperation[name])
			}
			checkSecondDerivatives(t, engine, byOperation[name], fewInFloat64)
		})
	}
	t.Run("programs", func(t *testing.T) { checkPrograms(t, engine, fewInFloat64) })
	t.Run("random", func(t *testing.T) { checkRandom(t, engine) })
	t.Run("bad logits", func(t *testing.T) { checkBadLogits(t, engine) })
}

func (c *testCase) hasFloat64() bool {
	return slices.ContainsFunc(slices.Concat(c.inputs, c.want), func(a *array) bool { return a.dtype == ebb.Float64 })
}

// check returns the first failure of a case, in all ways or only the main ones.
func (c *testCase) check(engine ebb.Engine, mainWays bool) error {
	ways := allWays
	if mainWays {
		ways = fewWays
	}
	k := newChecker(c)
	_, isDevice := engine.(op.Device)
	for _, w := range ways {
		if isDevice && w.arrangement.layouts[0].borrowed {
			continue // a device cannot use a borrowed slice
		}
		if err := k.run(engine, w); err != nil {
			return fmt.Errorf("%v, on %s inputs %s: %w", c, w.arrangement.name, w.mode.name, err)
		}
	}
	return k.checkGradients(engine, mainWays)
}
