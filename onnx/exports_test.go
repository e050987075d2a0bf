package onnx_test

import (
	"testing"

	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/internal/test/testmodel"
)

func TestRealExportsAgreeWithONNXRuntime(t *testing.T) {
	testmodel.Large(t, "Xenova/all-MiniLM-L6-v2")
	for _, c := range generated(t, "onnx_exports.py") {
		t.Run(c.Name, func(t *testing.T) {
			s := testkit.Scope(t)
			model, err := c.load(s)
			testkit.Must(t, err)
			testkit.Must(t, c.check(s, model))
		})
	}
}
