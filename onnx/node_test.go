package onnx_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/ebbml/ebb/internal/test/testkit"
)

// minNodeCases is how many of ONNX's 2,228 node cases must pass. ONNX Runtime 1.32 passes 1,771.
const minNodeCases = 1850

// Each case must give the right outputs, or be refused at load as unsupported.
func TestNodeCases(t *testing.T) {
	cases := generated(t, "onnx_node_cases.py")
	tried, passed, refused := 0, 0, 0
	for _, c := range cases {
		own := 0 // the other forms are not counted
		if !strings.Contains(c.Name, "+") {
			own = 1
		}
		t.Run(c.Name, func(t *testing.T) {
			tried++
			s := testkit.Scope(t)
			model, err := c.load(s)
			if errors.Is(err, errors.ErrUnsupported) {
				refused += own
				t.Skip(err)
			}
			testkit.Must(t, err)
			testkit.Must(t, c.check(s, model))
			passed += own
		})
	}
	if t.Logf("%d cases pass, and %d are refused", passed, refused); tried == len(cases) && passed < minNodeCases {
		t.Errorf("only %d cases pass, and %d must", passed, minNodeCases)
	}
}
