package resnet_test

import (
	"encoding/json"
	"image"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/test/testalloc"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models/resnet"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/nn"
)

var must = testkit.Must

// reference/resnet_cases.py writes testdata.
const tiny = "testdata/tiny"

func open(t *testing.T, dir string) *hub.Repo {
	t.Helper()
	repo, err := hub.Open(t.Context(), dir)
	must(t, err)
	return repo
}

func resnet50(t *testing.T) string {
	t.Helper()
	testmodel.File(t, "microsoft/resnet-50", "preprocessor_config.json")
	return testmodel.Dir(t, "microsoft/resnet-50")
}

func loadModel(t *testing.T, s ebb.Scope, dir string) *infer.Model {
	t.Helper()
	model, err := infer.NewModel(s, func(s ebb.Scope) (nn.Block, error) { return resnet.Load(t.Context(), s, open(t, dir)) })
	must(t, err)
	t.Cleanup(func() { must(t, model.Close()) })
	return model
}

func loadPredictor(t *testing.T, s ebb.Scope, dir string) *infer.Predictor[image.Image, []task.Score] {
	t.Helper()
	translator, err := resnet.LoadTranslator(t.Context(), open(t, dir), 5)
	must(t, err)
	predictor, err := infer.NewPredictor(loadModel(t, s, dir), translator)
	must(t, err)
	return predictor
}

func photo(t *testing.T, name string) image.Image {
	t.Helper()
	file, err := os.Open(filepath.Join("testdata/photos", name))
	must(t, err)
	defer file.Close()
	img, err := resnet.DecodeImage(file)
	must(t, err)
	return img
}

func readJSON(t *testing.T, path string, into any) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, json.Unmarshal(data, into))
}

// edited returns a copy of the tiny model, with other values for some keys of a file.
func edited(t *testing.T, name, changes string) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(tiny)))
	var keys, changed map[string]any
	readJSON(t, filepath.Join(dir, name), &keys)
	must(t, json.Unmarshal([]byte(changes), &changed))
	maps.Copy(keys, changed)
	data, err := json.Marshal(keys)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	return dir
}

func skipUnderRace(t *testing.T, why string) {
	t.Helper()
	if testalloc.UnderRace() {
		t.Skip("under the race detector, " + why)
	}
}
