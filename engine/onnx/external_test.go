package onnx_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/onnx"
	"github.com/ebbml/ebb/internal/test/enginetest"
)

func TestFilesThatChange(t *testing.T) {
	need(t)
	load := func(s ebb.Scope, path string) (*engine.Model, error) { return onnx.Load(s, path) }
	for name, data := range map[string][]string{"layers": nil, "scattered": {"main_table", "constant_table", "yes_table", "no_table"}} {
		t.Run(name, func(t *testing.T) {
			enginetest.Changes(t, load, "testdata/"+name+".npz", "testdata", append([]string{name + ".onnx"}, data...)...)
		})
	}
}

// linked returns the model "external" in a folder, as links to two files.
func linked(t *testing.T, folder, model, data string) string {
	for name, target := range map[string]string{"external.onnx": model, "external.onnx_data": data} {
		if err := errors.Join(os.MkdirAll(folder, 0o700), os.MkdirAll(filepath.Dir(target), 0o700),
			os.WriteFile(target, must(os.ReadFile("testdata/"+name)), 0o600), os.Symlink(target, filepath.Join(folder, name))); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(folder, "external.onnx")
}

func TestOnlyTheHubsBlobsNeedNoCopy(t *testing.T) {
	s, cache := start(t), t.TempDir()
	a, b := strings.Repeat("a", 64), strings.Repeat("b", 64)
	snapshot := func(digit string) string { return cache + "/models--tide--tiny/snapshots/" + strings.Repeat(digit, 40) }
	inputs, want := sample(s, "external")
	// Python's store for all models puts the two files in different folders.
	shared := linked(t, snapshot("1"), cache+"/blobs/aa/"+a, cache+"/blobs/bb/"+b)
	wantNear(t, s, must(onnx.Load(s, shared)).ForwardAll(s, inputs, nil), want)

	t.Setenv("TMPDIR", filepath.Join(cache, "absent"))
	own := linked(t, snapshot("2"), cache+"/models--tide--tiny/blobs/"+a, cache+"/models--tide--tiny/blobs/"+b)
	wantNear(t, s, must(onnx.Load(s, own)).ForwardAll(s, inputs, nil), want)
	_, err := onnx.Load(s, "testdata/external.onnx")
	wantMention(t, err, "set TMPDIR")
}

func TestExternalDataStaysInItsFolder(t *testing.T) {
	s, dir := start(t), t.TempDir()
	path := linked(t, dir+"/model", dir+"/model/real.onnx", dir+"/outside/data")
	_, err := onnx.Load(s, path)
	wantMention(t, err, "leads outside")

	model := bytes.ReplaceAll(must(os.ReadFile(path)), []byte("external.onnx_data"), []byte("../outside/.//data"))
	if err := os.WriteFile(path, model, 0o600); err != nil {
		t.Fatal(err)
	}
	_, err = onnx.Load(s, path)
	wantMention(t, err, `"../outside/.//data" is outside its folder`)
}
