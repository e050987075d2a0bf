package conformance

import (
	"runtime/debug"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/cpu/isa"
)

func TestCPU(t *testing.T) {
	// The large cases then run in parallel whatever the machine.
	ebb.SetThreads(3)
	defer ebb.SetThreads(0)
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // the harness makes much garbage
	before := ebb.ReadStats()
	best := isa.Current()
	t.Run(best.String(), func(t *testing.T) { Run(t, ebb.CPU()) })
	for _, level := range isa.Available() {
		if level != best && !testing.Short() {
			t.Run(level.String(), func(t *testing.T) {
				defer isa.Use(level)()
				run(t, ebb.CPU(), true, nil)
			})
		}
	}
	if after := ebb.ReadStats(); after.LiveTensors != before.LiveTensors || after.LiveBytes != before.LiveBytes {
		t.Errorf("the process held %+v, and now holds %+v", before, after)
	}
}
