package onnx

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func FuzzExternalFiles(f *testing.F) {
	for _, name := range []string{"scattered", "external", "loop"} {
		data, err := os.ReadFile("testdata/" + name + ".onnx")
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
		f.Add(data[:len(data)/2])
	}
	path := filepath.Join(f.TempDir(), "model.onnx")
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		names, _ := externalFiles(path) // it may be over a limit
		for _, name := range names {
			if !strings.Contains(string(data), name) {
				t.Errorf("the file does not name %q", name)
			}
		}
	})
}
