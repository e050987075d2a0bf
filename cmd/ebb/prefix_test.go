package main

import (
	"strings"
	"testing"
)

func TestErrorsNameTheCommandOnce(t *testing.T) {
	// The first runs out of memory as it generates, and the second as it loads.
	for _, weights := range []string{"f32", "f16"} {
		_, _, stderr := runGenerate(t, "--model", tinyGPT2, "--weights", weights, "--budget", "1KiB", "Hi")
		if !strings.HasPrefix(stderr, "ebb: ") || strings.Count(stderr, "ebb: ") != 1 || !strings.Contains(stderr, "out of memory") {
			t.Errorf("%s gave %q", weights, stderr)
		}
	}
}
