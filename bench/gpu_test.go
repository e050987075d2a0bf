package main

import (
	"os"
	"strings"
	"testing"

	"github.com/ebbml/ebb/internal/test/gputest/sdk"
)

func TestGPURunsOffline(t *testing.T) {
	sdk.Configure(t)
	t.Setenv("HF_HOME", t.TempDir())
	args := []string{"--gpu", "--quick", "--without", "."}
	if python := os.Getenv("EBB_PYTHON"); python != "" {
		args = []string{"--gpu", "--quick", "--without", "bandwidth", "--python", strings.TrimSuffix(python, "/bin/python")}
	}
	if err := run(args); err != nil {
		t.Fatal(err)
	}
}

func TestGPUTableJudgesSpeedAndMemory(t *testing.T) {
	trials, err := pick(gpuRows, "gpu-train", "2")
	if err != nil {
		t.Fatal(err)
	}
	r := &results{Trials: map[string]measurement{trials[0].key(): {Sides: []*sample{
		{Name: ours.name, Seconds: []float64{1.6}, Figures: map[string]float64{reservedFigure: 900}},
		{Name: pytorch.name, Seconds: []float64{1}, Figures: map[string]float64{reservedFigure: 1000}},
	}}}}
	for _, want := range []string{"0.62 × PyTorch | ≥ 0.5 | met |", "0.90 × PyTorch | ≤ 0.8 | **missed** |"} {
		if got := r.gpuTable(trials); !strings.Contains(got, want) {
			t.Errorf("got %s, want %q", got, want)
		}
	}
}
