package onnx_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/ebbml/ebb/internal/test/testkit"
)

// loosen relaxes the few cases whose own tolerance a right answer can miss, and reports whether it did.
func loosen(c *testCase) bool {
	switch name, _, _ := strings.Cut(c.Name, "+"); {
	case strings.HasPrefix(name, "bernoulli"):
		c.Atol = 1 // they expect one draw from an unseeded generator
	case name == "attention_4d_causal_fp16_expanded":
		c.Rtol *= 2 // the reference rounds each step of Softmax to float16
	default:
		return false
	}
	return true
}

// Each case must give the right outputs, or be refused at load as unsupported. The manual gives the counts.
func TestNodeCases(t *testing.T) {
	cases := generated(t, "onnx_node_cases.py")
	tried, passed, refused := 0, 0, 0
	for _, c := range cases {
		own := 0 // the other forms are not counted, and nor is a case that is loosened
		if !loosen(&c) && !strings.Contains(c.Name, "+") {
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
	t.Logf("%d cases pass, and %d are refused", passed, refused)
	page, err := os.ReadFile("../docs/onnx-operators.md")
	testkit.Must(t, err)
	for _, row := range []string{fmt.Sprintf("| %d | Pass", passed), fmt.Sprintf("| %d | Are refused", refused)} {
		if tried == len(cases) && !strings.Contains(strings.ReplaceAll(string(page), ",", ""), row) {
			t.Errorf("docs/onnx-operators.md lacks the row %q", row)
		}
	}
}
