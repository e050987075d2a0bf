package vit_test

import (
	"context"
	"errors"
	"image"
	"image/color"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/test/testalloc"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/models/vit"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/safetensors"
)

func forEachFamily(t *testing.T, test func(t *testing.T, s ebb.Scope, model string)) {
	for _, model := range classifiers {
		t.Run(filepath.Base(model), func(t *testing.T) { test(t, ebbtest.Scope(t), model) })
	}
}

func embed(t *testing.T, e task.ImageEmbedder, images []image.Image, dimensions int) []task.Embedding {
	t.Helper()
	results, err := e.EmbedImages(t.Context(), images, task.EmbedOptions{Dimensions: dimensions})
	must(t, err)
	return results
}

func TestABatchGivesWhatItsImagesGiveAlone(t *testing.T) {
	forEachFamily(t, func(t *testing.T, s ebb.Scope, model string) {
		distinct := photos(t, "camera.png", "cat.jpg", "coffee.webp")
		alone := loadEmbedder(t, s, model, infer.WithBatchSize(1))
		want := embed(t, alone, distinct, 0)
		// A classifier embeds too. So many images make several parts in one batch, and a remainder.
		together := loadClassifier(t, s, model, infer.WithBatchSize(45)).(task.ImageEmbedder)
		for i, got := range embed(t, together, slices.Repeat(distinct, 16), 0) {
			near(t, "in a batch", got.Vector, want[i%3].Vector, 1e-5)
		}
		if got := embed(t, alone, nil, 0); len(got) != 0 {
			t.Errorf("no images give %v", got)
		}
	})
}

func TestEmbeddingOptions(t *testing.T) {
	e, images := loadEmbedder(t, ebbtest.Scope(t), "testdata/dinov2"), photos(t, "camera.png")
	near(t, "5 dimensions", embed(t, e, images, 5)[0].Vector, embed(t, e, images, 0)[0].Vector[:5], 0)
	for mention, o := range map[string]task.EmbedOptions{
		"have 12": {Dimensions: 13}, "-1 dimensions": {Dimensions: -1}, "no prompt": {Prompt: "a cat"}, "takes no": {PromptName: "title"},
	} {
		_, err := e.EmbedImages(t.Context(), images, o)
		if wantError(t, err, mention); !errors.Is(err, task.ErrInvalid) {
			t.Errorf("%v is not the caller's fault", err)
		}
	}
}

func TestABadImageFailsAlone(t *testing.T) {
	forEachFamily(t, func(t *testing.T, s ebb.Scope, model string) {
		good, cut := photos(t, "camera.png")[0], &image.RGBA{Stride: 40, Rect: image.Rect(0, 0, 10, 10)}
		images := []image.Image{nil, (*image.RGBA)(nil), good, &image.RGBA{}, image.NewUniform(color.White), cut}
		classifier := loadClassifier(t, s, model)
		want, err := classifier.ClassifyImages(t.Context(), images[2:3])
		must(t, err)
		classes, classErr := classifier.ClassifyImages(t.Context(), images)
		vectors, vectorErr := loadEmbedder(t, s, model).EmbedImages(t.Context(), images, task.EmbedOptions{Dimensions: 3})
		for _, err := range []error{classErr, vectorErr} {
			if failures, ok := errors.AsType[*infer.BatchError](err); !ok || len(failures.Unwrap()) != 5 || !errors.Is(err, task.ErrInvalid) {
				t.Fatalf("got %v", err)
			}
		}
		if len(want[0].Scores) != 7 || !slices.Equal(classes[2].Scores, want[0].Scores) || len(vectors[2].Vector) != 3 {
			t.Errorf("the good image gives %v and %v", classes[2], vectors[2])
		}
	})
}

// A cancellingImage ends a context when its pixels are read.
type cancellingImage struct {
	image.Image
	cancel func()
}

func (c cancellingImage) At(x, y int) color.Color { c.cancel(); return c.Image.At(x, y) }

func TestCancellingAndClosing(t *testing.T) {
	forEachFamily(t, func(t *testing.T, s ebb.Scope, model string) {
		classifier, images := loadClassifier(t, s, model), photos(t, "camera.png")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		ebbtest.NoLeaks(t, func() {
			if results, err := classifier.ClassifyImages(ctx, append(images, cancellingImage{images[0], cancel})); !errors.Is(err, context.Canceled) || results != nil {
				t.Errorf("got %v and %v", results, err)
			}
		})
		var running, group sync.WaitGroup
		for range 4 {
			running.Add(1)
			group.Go(func() {
				_, err := classifier.ClassifyImages(t.Context(), images)
				if running.Done(); err != nil {
					t.Error(err)
				}
				for err == nil {
					_, err = classifier.ClassifyImages(t.Context(), images)
				}
				if !errors.Is(err, ebb.ErrClosed) {
					t.Error(err)
				}
			})
		}
		running.Wait()
		must(t, classifier.Close())
		group.Wait()
		if stats := s.Stats(); stats.LiveTensors != 0 {
			t.Errorf("closing left %+v", stats)
		}
	})
}

func TestMemoryDoesNotGrowWithTheImages(t *testing.T) {
	forEachFamily(t, func(t *testing.T, s ebb.Scope, model string) {
		peak := func(count int) int64 {
			child := s.Child()
			defer child.Close()
			embed(t, loadEmbedder(t, child, model), slices.Repeat([]image.Image{image.NewGray(image.Rect(0, 0, 9, 9))}, count), 0)
			return child.Stats().PeakBytes
		}
		if few, many := peak(32), peak(100); many > few {
			t.Errorf("32 images took %d bytes, and 100 took %d", few, many)
		}
	})
}

// A batch that outgrew its reservation would run again in halves, and so read its images again.
func TestABatchFitsItsReservation(t *testing.T) {
	check := func(t *testing.T, model string, held ebb.DType, count int) {
		s := ebbtest.Scope(t)
		reads := 0
		img := countedImage{image.NewGray(image.Rect(0, 0, 1, 1)), new(sync.Mutex), &reads}
		classifier := loadClassifier(t, s, model, task.WithWeights(held), infer.WithReservations(s.Child(ebb.WithBudget(1<<30))))
		if _, err := classifier.ClassifyImages(t.Context(), slices.Repeat([]image.Image{img}, count)); err != nil || reads != count {
			t.Errorf("%s as %v: %d images were read %d times: %v", model, held, count, reads, err)
		}
	}
	for _, model := range classifiers {
		for _, count := range []int{1, 5, 32} {
			check(t, model, ebb.Float32, count)
			check(t, model, ebb.Int8, count)
		}
	}
	t.Run("published", func(t *testing.T) {
		for _, model := range []string{publishedModels[0], "microsoft/resnet-50"} {
			download(t, model)
			check(t, model, ebb.Int8, 1)
		}
	})
}

type countedImage struct {
	image.Image
	mu    *sync.Mutex
	reads *int
}

func (c countedImage) At(x, y int) color.Color {
	c.mu.Lock()
	defer c.mu.Unlock()
	*c.reads++
	return c.Image.At(x, y)
}

func TestAWarmRunAllocatesNothing(t *testing.T) {
	if testalloc.UnderRace() {
		t.Skip("under the race detector, pools drop what they hold")
	}
	// A tracked scope would allocate.
	s, before := ebb.NewScope(), ebb.ReadStats().LiveTensors
	defer func() {
		if err := s.Close(); err != nil || ebb.ReadStats().LiveTensors != before {
			t.Errorf("a tensor leaked, or an operation failed: %v", err)
		}
	}()
	for _, name := range classifiers[:2] {
		model, err := infer.NewModel(s, func(s ebb.Scope) (nn.Block, error) { return vit.Load(t.Context(), s, open(t, name)) })
		must(t, err)
		in, out := []ebb.Tensor{s.Ones(ebb.Float32, 30, 3, 24, 24)}, []ebb.Tensor{s.Zeros(ebb.Float32, 30, 7)}
		run := func() {
			_, err := model.Run(t.Context(), in, out)
			must(t, err)
		}
		for range 3 {
			run()
		}
		if n := testalloc.PerRun(5, run); n != 0 {
			t.Errorf("%s: %v Go allocations", name, n)
		}
		must(t, model.Close())
	}
}

func TestAnExportedNetworkGetsTheSamePixelsAndLabels(t *testing.T) {
	s, images := ebbtest.Scope(t), photos(t, "camera.png")
	want, err := loadClassifier(t, s, "testdata/vit").ClassifyImages(t.Context(), images)
	must(t, err)
	repo := hub.FromFS(os.DirFS("testdata/vit"))
	load := func(s ebb.Scope) (nn.Block, error) { return vit.Load(t.Context(), s, repo) }
	exported, err := models.LoadExportedImageClassifier(t.Context(), s, repo, load)
	must(t, err)
	defer exported.Close()
	if got, err := exported.ClassifyImages(t.Context(), images); err != nil || !slices.Equal(got[0].Scores, want[0].Scores) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
	_, err = models.LoadExportedImageClassifier(t.Context(), s, repo, load, task.WithWeights(ebb.Int8))
	wantError(t, err, "keeps its own weights")
	_, err = models.LoadExportedImageClassifier(t.Context(), s, open(t, "testdata/dinov2"), load)
	wantError(t, err, "Dinov2Model")
}

func TestDamagedWeightsGiveAnError(t *testing.T) {
	s, dir := ebbtest.Scope(t), t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/dinov2")))
	tensors, err := safetensors.Load(s, dir)
	must(t, err)
	s.Fill(tensors["layernorm.bias"], math.NaN())
	must(t, safetensors.Save(filepath.Join(dir, "model.safetensors"), tensors))
	_, err = loadEmbedder(t, s, dir).EmbedImages(t.Context(), photos(t, "camera.png"), task.EmbedOptions{})
	wantError(t, err, "NaN")
}
