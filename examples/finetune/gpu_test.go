//go:build !noengines

package main

import (
	"math"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/gputest"
)

func TestGPURunThatIsResumedLearnsAsTheCPUDoes(t *testing.T) {
	d, text, out := gputest.Device(t), strings.Repeat("abcd", 50), t.TempDir()
	before := ebb.ReadStatsOn(d)
	if o := runTiny(t, text, out, "step 3", "--device", "gpu"); o.code != 130 {
		t.Fatalf("%+v", o)
	}
	onGPU, onCPU := runTiny(t, text, out, "", "--device", "gpu"), runTiny(t, text, t.TempDir(), "")
	if got, want := heldOutLoss(t, onGPU, "after"), heldOutLoss(t, onCPU, "after"); math.Abs(got-want) > 0.01 || !strings.Contains(onGPU.stdout, "resuming") {
		t.Errorf("the GPU gave %+v, and the CPU %+v", onGPU, onCPU)
	}
	if after := ebb.ReadStatsOn(d); after.NativeOps == before.NativeOps || after.FallbackOps != before.FallbackOps {
		t.Errorf("the device went from %+v to %+v", before, after)
	}
}
