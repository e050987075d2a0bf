package resnet_test

import (
	"math"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models/resnet"
	"github.com/ebbml/ebb/models/task"
)

// See reference/folder_cases.py.
func TestFoldersMatchTransformers(t *testing.T) {
	f := testmodel.ReadFolders[string, []task.Score](t, "testdata/folders.jsonl")
	img := photo(t, f.Inputs)
	for _, c := range f.Cases {
		t.Run(c.Name, func(t *testing.T) {
			got, err := loadPredictor(t, ebbtest.Scope(t), f.Write(t, c.Base, c.Changes)).Predict(t.Context(), img)
			if must(t, err); !slices.EqualFunc(got, c.Want, func(got, want task.Score) bool {
				return got.Class == want.Class && got.Label == want.Label && math.Abs(float64(got.Probability-want.Probability)) <= 2e-5
			}) {
				t.Errorf("\n got %v\nwant %v", got, c.Want)
			}
		})
	}
}

func TestARegressionModelHasNoTranslator(t *testing.T) {
	dir := edited(t, "config.json", `{"problem_type": "regression"}`)
	loadModel(t, ebbtest.Scope(t), dir)
	_, err := resnet.LoadTranslator(t.Context(), open(t, dir), 5)
	refusal{mention: "problem_type", unsupported: true}.check(t, err)
}

func TestAModelThatWasNeverLoaded(t *testing.T) {
	ebbtest.Check(t)
	s := ebb.NewScope()
	defer s.Close()
	var m *resnet.Model
	var translator *resnet.Translator
	pixels := s.Ones(ebb.Float32, 1, 3, 8, 8)
	for _, err := range []error{m.Forward(s, pixels).Err(), new(resnet.Model).Forward(s, pixels).Err(), m.Close(), translator.Decode(infer.Context{}, nil, nil, nil)} {
		refusal{mention: "never"}.check(t, err)
	}
}
