package resnet_test

import (
	"errors"
	"image"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/test/testalloc"
	"github.com/ebbml/ebb/models/resnet"
	"github.com/ebbml/ebb/models/task"
)

// expectAnswers compares a model with transformers on the photographs, as one batch.
// PNG and WebP files give the same pixels in both. JPEG lets decoders round as they like,
// and for a grey model the script drops colour before it resizes, not after.
func expectAnswers(t *testing.T, dir, answers string, looseTolerance float64) {
	t.Helper()
	var cases []struct {
		File   string
		Scores []task.Score
	}
	readJSON(t, answers, &cases)
	var images []image.Image
	for _, c := range cases {
		images = append(images, photo(t, c.File))
	}
	results, err := loadPredictor(t, ebbtest.Scope(t), dir).PredictBatch(t.Context(), images)
	must(t, err)
	for i, c := range cases {
		tolerance := 2e-5
		if strings.HasSuffix(c.File, ".jpg") || strings.HasSuffix(dir, "grey") && c.File != "camera.png" {
			tolerance = looseTolerance
		}
		if !slices.EqualFunc(results[i], c.Scores, func(got, want task.Score) bool {
			return got.Class == want.Class && got.Label == want.Label && math.Abs(float64(got.Probability-want.Probability)) <= tolerance
		}) {
			t.Errorf("%s:\n got %v\nwant %v", c.File, results[i], c.Scores)
		}
	}
}

func TestSmallModelsMatchTransformers(t *testing.T) {
	for _, name := range []string{"tiny", "basic-f16", "grey"} {
		t.Run(name, func(t *testing.T) { expectAnswers(t, "testdata/"+name, "testdata/"+name+".json", 1e-3) })
	}
}

func TestResNet50MatchesTransformers(t *testing.T) {
	expectAnswers(t, resnet50(t), "testdata/resnet-50.json", 0.02)
}

func TestABatchGivesWhatItsImagesGiveAlone(t *testing.T) {
	s := ebbtest.Scope(t)
	model, err := resnet.Load(t.Context(), s, open(t, tiny))
	must(t, err)
	// At this size, 11 images make parts of each kind, and a remainder.
	pixels := s.Normal(ebb.NewGenerator(1), ebb.Float32, 0, 1, 11, 3, 150, 160)
	together := model.Forward(s, pixels)
	for i := range pixels.Dim(0) {
		alone := model.Forward(s, s.Slice(pixels, 0, i, i+1))
		if gap, err := ebb.Item[float32](s.Max(s.Abs(s.Sub(alone, s.Select(together, 0, i))))); err != nil || !(gap < 1e-5) {
			t.Errorf("image %d differs by %v; error: %v", i, gap, err)
		}
	}
	if got := model.Forward(s, s.Slice(pixels, 0, 0, 0)); !slices.Equal(got.Shape(), []int{0, 7}) {
		t.Errorf("an empty batch gave %v", got)
	}
}

func TestMemoryDoesNotGrowWithTheBatch(t *testing.T) {
	s := ebbtest.Scope(t)
	model, err := resnet.Load(t.Context(), s, open(t, tiny))
	must(t, err)
	peak := func(batch int) int64 {
		child := s.Child()
		defer child.Close()
		must(t, model.Forward(child, s.BroadcastTo(s.Ones(ebb.Float32, 3, 224, 224), batch, 3, 224, 224)).Err())
		return child.Stats().PeakBytes
	}
	if few, many := peak(8), peak(40); many > few+few/4 {
		t.Errorf("8 images took %d bytes, and 40 took %d", few, many)
	}
}

func TestAWarmRunAllocatesAndCopiesNothing(t *testing.T) {
	skipUnderRace(t, "pools drop what they hold")
	// A tracked scope would allocate.
	s, before := ebb.NewScope(), ebb.ReadStats().LiveTensors
	t.Cleanup(func() {
		if err := s.Close(); err != nil || ebb.ReadStats().LiveTensors != before {
			t.Errorf("a tensor leaked, or an operation failed: %v", err)
		}
	})
	model := loadModel(t, s, tiny)
	for _, batch := range []int{1, 9} {
		in, out := []ebb.Tensor{s.Ones(ebb.Float32, batch, 3, 224, 224)}, []ebb.Tensor{s.Zeros(ebb.Float32, batch, 7)}
		run := func() {
			_, err := model.Run(t.Context(), in, out)
			must(t, err)
		}
		for range 3 {
			run()
		}
		copied, system := s.Stats().CopiedBytes, ebb.ReadStats().SystemBytes
		n := testalloc.PerRun(20, run)
		if taken := ebb.ReadStats().SystemBytes - system; n != 0 || taken != 0 {
			t.Errorf("batch %d: %v Go allocations, and %d bytes from the system", batch, n, taken)
		}
		// A larger batch joins its parts.
		if now := s.Stats().CopiedBytes; batch == 1 && now != copied {
			t.Errorf("copied %d bytes", now-copied)
		}
	}
}

func TestBadPixelsAreRefused(t *testing.T) {
	s := ebbtest.Scope(t)
	model, err := resnet.Load(t.Context(), s, open(t, tiny))
	must(t, err)
	for mention, pixels := range map[string]ebb.Tensor{
		"need 4 axes":                 s.Zeros(ebb.Float32, 3, 32, 32),
		"the weight takes 3":          s.Zeros(ebb.Float32, 1, 32, 32, 3),
		"uint8":                       s.Zeros(ebb.Uint8, 9, 3, 224, 224),
		"only the batch may be empty": s.Zeros(ebb.Float32, 1, 3, 0, 32),
	} {
		if err := model.Forward(s, pixels).Err(); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %v, want a mention of %q", err, mention)
		}
	}
	must(t, model.Close())
	if err := model.Forward(s, s.Zeros(ebb.Float32, 1, 3, 32, 32)).Err(); !errors.Is(err, ebb.ErrReleased) {
		t.Errorf("a closed model gave %v", err)
	}
}

func TestABadImageFailsAlone(t *testing.T) {
	predictor := loadPredictor(t, ebbtest.Scope(t), tiny)
	endless := image.NewUniform(image.White)
	results, err := predictor.PredictBatch(t.Context(), []image.Image{nil, photo(t, "cat.jpg"), &image.RGBA{}, endless})
	failures, ok := errors.AsType[*infer.BatchError](err)
	if !ok || len(failures.Unwrap()) != 3 || len(results[1]) != 5 {
		t.Errorf("got %v and %v", results, err)
	}
}

func TestAThinImageTakesLittleMemory(t *testing.T) {
	s := ebbtest.Scope(t)
	// The one model crops, and the other squeezes.
	for _, dir := range []string{tiny, "testdata/basic-f16"} {
		predictor := loadPredictor(t, s, dir)
		want, err := predictor.Predict(t.Context(), image.NewGray(image.Rect(0, 0, 1, 1)))
		must(t, err)
		for _, bounds := range []image.Rectangle{image.Rect(0, 0, 1, 30000), image.Rect(0, 0, 30000, 1)} {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			got, err := predictor.Predict(t.Context(), image.NewGray(bounds))
			runtime.ReadMemStats(&after)
			if used := after.TotalAlloc - before.TotalAlloc; err != nil || !slices.Equal(got, want) || used > 16<<20 {
				t.Errorf("%s, %v: allocated %d bytes, and got %v, %v", dir, bounds, used, got, err)
			}
		}
	}
}
