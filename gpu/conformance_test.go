package gpu_test

import (
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/conformance"
	"github.com/ebbml/ebb/internal/test/gputest"
)

// onHost lists the operations that have no kernel for a type other than float64, as docs/gpu.md does.
var onHost = map[string][]ebb.DType{
	"Categorical": {ebb.Float32, ebb.Float16, ebb.BFloat16}, // its noise is in float64
}

func TestConformance(t *testing.T) {
	conformance.RunOnDevice(t, gputest.Device(t), func(name string, dt ebb.DType) bool { return slices.Contains(onHost[name], dt) })
}
