package exported_test

import (
	"archive/zip"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/engine/exported"
)

func TestLoadRefusesWhatIsNoModel(t *testing.T) {
	s := ebbtest.Scope(t)
	if _, err := exported.Load(s, "absent.onnx"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
	for _, path := range []string{"exported.go", t.TempDir()} {
		if _, err := exported.Load(s, path); err == nil || !strings.Contains(err.Error(), "not an exported model") {
			t.Errorf("%s gave %v", path, err)
		}
	}
}

func TestFor(t *testing.T) {
	t.Chdir(t.TempDir())
	err := errors.Join(os.Mkdir("folder.onnx", 0o700), os.Mkdir("saved", 0o700), os.WriteFile(filepath.Join("saved", "saved_model.pb"), nil, 0o600))
	for name, entry := range map[string]string{"script.pt": "script/constants.pkl", "checkpoint.pt": "checkpoint/data.pkl"} {
		var data strings.Builder
		archive := zip.NewWriter(&data)
		_, createErr := archive.Create(entry)
		err = errors.Join(err, createErr, archive.Close(), os.WriteFile(name, []byte(data.String()), 0o600))
	}
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"a/model.onnx": "onnx", "MODEL.ONNX": "onnx", "folder.onnx": "",
		"model.pt2": "torch", "script.pt": "torch", "checkpoint.pt": "",
		"saved": "tensorflow", "saved/saved_model.pb": "tensorflow",
		"net-symbol.json": "mxnet", "net-0000.params": "mxnet", "config.json": "",
		"openai-community/gpt2": "",
	} {
		if got := exported.For(path); got != exported.Named(want) || exported.Is(path) != (want != "") {
			t.Errorf("%s is for %v, want %q", path, got, want)
		}
	}
}
