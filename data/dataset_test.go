package data_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/data"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/optim"
)

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

func collect[T any](t *testing.T, d data.Dataset[T]) (values []T) {
	t.Helper()
	for value, err := range d.All(t.Context()) {
		testkit.Must(t, err)
		values = append(values, value)
	}
	return values
}

func firstError[T any](t *testing.T, d data.Dataset[T]) error {
	for _, err := range d.All(t.Context()) {
		if err != nil {
			return err
		}
	}
	return nil
}

func epochsOf[T any](t *testing.T, d data.Dataset[T], n int) [][]T {
	t.Helper()
	s, loader, epochs := testkit.Scope(t), data.NewLoader(d), make([][]T, n)
	for epoch := range loader.Epochs(n) {
		for _, value := range loader.Steps(t.Context(), s) {
			epochs[epoch] = append(epochs[epoch], value)
		}
	}
	testkit.Must(t, loader.Err())
	return epochs
}

func TestStagesCompose(t *testing.T) {
	odd := data.FromSlice(upTo(100)).Filter(func(i int) bool { return i%2 == 1 }).Take(5)
	d := data.Batch(data.Map(odd, func(i int) (string, error) { return fmt.Sprint(i), nil }), 2)
	for ahead := range 4 {
		if got := collect(t, d.Prefetch(ahead)); !reflect.DeepEqual(got, [][]string{{"1", "3"}, {"5", "7"}, {"9"}}) {
			t.Errorf("with %d ahead, got %v", ahead, got)
		}
	}
	if n, err := d.Count(t.Context()); n != 3 || err != nil {
		t.Errorf("the count is %d, %v", n, err)
	}
}

func TestShuffleGivesEachOrderEquallyOften(t *testing.T) {
	counts := map[string]int{}
	for _, order := range epochsOf(t, data.FromSlice(upTo(3)).Shuffle(1, 3), 1200) {
		counts[fmt.Sprint(order)]++
	}
	for order, n := range counts {
		if len(counts) != 6 || n < 150 || n > 250 {
			t.Errorf("%s came %d times of 1200, among %d orders", order, n, len(counts))
		}
	}
}

func TestASmallBufferLosesNothing(t *testing.T) {
	d := data.FromSlice(upTo(100)).Shuffle(1, 7)
	epochs := epochsOf(t, d, 2)
	if !slices.Equal(slices.Sorted(slices.Values(epochs[1])), upTo(100)) || slices.Equal(epochs[0], epochs[1]) || !slices.Equal(epochs[0], collect(t, d)) {
		t.Errorf("the epochs are %v", epochs)
	}
}

func TestNoValueCrossesASplit(t *testing.T) {
	rest, heldOut := data.FromSlice(upTo(100)).Shuffle(1, 100).Split(2, 0.2)
	held := collect(t, heldOut)
	for _, epoch := range epochsOf(t, rest.Shuffle(3, 100), 3) {
		if all := slices.Sorted(slices.Values(slices.Concat(epoch, held))); len(held) != 20 || !slices.Equal(all, upTo(100)) {
			t.Errorf("the parts are %v and %v", epoch, held)
		}
	}
}

func TestMistakesAreReportedWhenTheDatasetIsRead(t *testing.T) {
	d := data.FromSlice(upTo(3))
	noShare, _ := d.Split(1, 1)
	tensors := data.MapTensors(d, func(_ ebb.Scope, i int) (int, error) { return i, nil })
	for want, bad := range map[string]data.Dataset[int]{
		"zero value": {}, "Shuffle is 0": d.Shuffle(1, 0), "Take is given 0": d.Take(0), "Prefetch is given -1": d.Prefetch(-1),
		"Split is 1": noShare, "Filter is nil": d.Filter(nil), "Map is nil": data.Map[int, int](d, nil), "FromFunc is nil": data.FromFunc[int](nil),
		"before MapTensors": tensors.Filter(func(int) bool { return true }),
	} {
		testkit.WantError(t, firstError(t, data.Batch(bad, 2).Prefetch(2)), nil, want)
	}
	testkit.WantError(t, firstError(t, data.Batch(d, 0)), nil, "Batch is 0")

	s, empty := testkit.Scope(t).Child(), data.NewLoader(data.FromSlice([]int{}))
	for range empty.Epochs(1 << 30) {
		for range empty.Steps(t.Context(), s) {
		}
	}
	testkit.WantError(t, empty.Err(), nil, "no values")
	testkit.WantError(t, s.Err(), nil, "no values")
}

func TestPrefetchingRunsSoManyAtOnceAndNoFurtherAhead(t *testing.T) {
	const ahead = 3
	var started atomic.Int64
	var together sync.WaitGroup
	together.Add(ahead)
	d := data.Map(data.FromSlice(upTo(200)), func(i int) (int, error) {
		if started.Add(1); i < ahead {
			together.Done()
			together.Wait()
		}
		return i, nil
	})
	for i, err := range d.Prefetch(ahead).All(t.Context()) {
		if n := int(started.Load()); err != nil || n > i+1+ahead {
			t.Fatalf("at value %d, %d have started; %v", i, n, err)
		}
	}
}

func endless() data.Dataset[ebb.Tensor] {
	numbers := data.FromFunc(func(context.Context) iter.Seq2[int, error] {
		return func(yield func(int, error) bool) {
			for i := 0; yield(i, nil); i++ {
			}
		}
	})
	return data.MapTensors(data.Batch(numbers.Shuffle(1, 10), 4), func(s ebb.Scope, batch []int) (ebb.Tensor, error) {
		return ebb.FromSlice(s, batch, -1), nil
	})
}

func TestEveryWayOutOfALoopLeavesNothing(t *testing.T) {
	for _, ahead := range []int{0, 1, 4} {
		for _, way := range []string{"break", "cancel", "panic", "failure"} {
			t.Run(fmt.Sprint(way, ahead), func(t *testing.T) {
				defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
				s := testkit.Scope(t).Child()
				before := testkit.Holdings(s.Stats())
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				loader, steps := data.NewLoader(endless().Prefetch(ahead)), 0
				func() {
					defer func() { _ = recover() }()
					for s, x := range loader.Steps(ctx, s) {
						s.Add(x, x)
						if steps++; steps < 100 {
							continue
						} else if way == "break" {
							break
						}
						map[string]func(){"cancel": cancel, "panic": func() { panic(way) }, "failure": func() { s.Reshape(x, 3) }}[way]()
					}
				}()
				want := map[string]error{"cancel": context.Canceled, "failure": ebb.ErrShape}[way]
				if steps != 100 || !errors.Is(loader.Err(), want) || (s.Err() != nil) != (way == "failure") {
					t.Errorf("after %d steps, the errors are %v and %v", steps, loader.Err(), s.Err())
				}
				if after := s.Stats(); testkit.Holdings(after) != before || after.PeakBytes > int64(64*(ahead+3)) {
					t.Errorf("the scope has %+v", after)
				}
			})
		}
	}
}

func TestAPanicWhilePrefetchingReachesTheLoop(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	defer func() {
		if cause := fmt.Sprint(recover()); !strings.Contains(cause, "divide by zero") {
			t.Errorf("recovered %s", cause)
		}
	}()
	collect(t, data.Map(data.FromSlice(upTo(20)), func(i int) (int, error) { return 1 / (i - 7), nil }).Prefetch(3))
}

func TestARunResumesAtTheVeryNextBatch(t *testing.T) {
	type point struct{ X float32 }
	path := write(t, "a.csv", "x\n"+strings.Trim(strings.ReplaceAll(fmt.Sprint(upTo(11)), " ", "\n"), "[]"))
	var computed atomic.Int64
	// run trains until it has taken so many steps, and returns their losses.
	run := func(file string, size, steps int) (losses []float32, err error) {
		s := testkit.Scope(t).Child()
		defer s.Close()
		xs := data.Map(data.CSV[point](path).Shuffle(1, 5), func(p point) (float32, error) { computed.Add(1); return p.X, nil })
		loader := data.NewLoader(data.Batch(xs, size).Prefetch(2))
		model := nn.NewLinear(s, ebb.NewGenerator(1), 1, 1)
		opt, err := optim.New(s, nn.Parameters(model), optim.Adam{LR: 0.1})
		testkit.Must(t, err)
		c := optim.Checkpoint{Model: model, Optimizer: opt, Data: loader}
		if err := c.Load(s, file); err != nil && !errors.Is(err, os.ErrNotExist) {
			if opt.Steps() != 0 {
				t.Error("a load that failed changed the optimizer")
			}
			return nil, err
		}
		for range loader.Epochs(3) {
			for s, batch := range loader.Steps(t.Context(), s) {
				x := ebb.FromSlice(s, batch, -1, 1)
				opt.ZeroGrad(s)
				loss, err := ebb.Item[float32](s.Backward(func(s ebb.Scope) ebb.Tensor { return nn.MSE(s, model.Forward(s, x), x) }))
				testkit.Must(t, errors.Join(err, opt.Step(s)))
				if losses = append(losses, loss); opt.Steps() == steps {
					return losses, c.Save(file)
				}
			}
		}
		return losses, loader.Err()
	}
	whole, err := run(filepath.Join(t.TempDir(), "none"), 3, -1)
	if err != nil || len(whole) != 12 {
		t.Fatalf("got %v and %v", whole, err)
	}
	var file string
	for steps := 1; steps <= len(whole); steps++ {
		file = filepath.Join(t.TempDir(), "run.safetensors")
		first, err := run(file, 3, steps)
		testkit.Must(t, err)
		computed.Store(0)
		second, err := run(file, 3, -1)
		if got := slices.Concat(first, second); err != nil || !slices.Equal(got, whole) {
			t.Errorf("stopped after %d steps, the losses are %v and not %v; %v", steps, got, whole, err)
		}
		if n := int(computed.Load()); n > 3*len(second) {
			t.Errorf("%d values were computed for %d batches", n, len(second))
		}
	}

	_, err = run(file, 4, -1)
	testkit.WantError(t, err, nil, "has changed", "batches of 3", "batches of 4")
	contents, _ := os.ReadFile(path)
	testkit.Must(t, os.WriteFile(path, []byte(strings.Replace(string(contents), "7", "8", 1)), 0o666))
	_, err = run(file, 3, -1)
	testkit.WantError(t, err, nil, "has changed", "checksum")
}

func TestABreakLeavesOnlyItsOwnLoop(t *testing.T) {
	s, loader := testkit.Scope(t).Child(), data.NewLoader(data.FromSlice(upTo(5)))
	var seen []int
	for epoch := range loader.Epochs(9) {
		if epoch == 1 {
			continue
		}
		for s, value := range loader.Steps(t.Context(), s) {
			if seen = append(seen, 10*epoch+value); epoch == 3 {
				s.Zeros(ebb.Float32, -1)
			} else if value == 1 {
				break
			}
		}
	}
	if want := []int{0, 1, 20, 21, 30}; !slices.Equal(seen, want) {
		t.Errorf("got %v, want %v", seen, want)
	}
	testkit.WantError(t, loader.Err(), ebb.ErrShape)
	testkit.WantError(t, s.Close(), ebb.ErrShape)
}

func TestABreakAfterAnInterruptionKeepsThePosition(t *testing.T) {
	s, loader := testkit.Scope(t), data.NewLoader(data.FromSlice(upTo(3)))
	var seen []int
	for range 6 {
		ctx, cancel := context.WithCancel(t.Context())
		for epoch := range loader.Epochs(2) {
			for _, value := range loader.Steps(ctx, s) {
				seen = append(seen, 10*epoch+value)
				cancel()
				break
			}
		}
		cancel()
		testkit.WantError(t, loader.Err(), context.Canceled)
	}
	if want := []int{0, 1, 2, 10, 11, 12}; !slices.Equal(seen, want) {
		t.Errorf("got %v, want %v", seen, want)
	}
}

func TestACheckpointWithNoPositionLoadsOnlyWithoutALoader(t *testing.T) {
	s, path := testkit.Scope(t), filepath.Join(t.TempDir(), "run.safetensors")
	c := optim.Checkpoint{Model: nn.NewLinear(s, ebb.NewGenerator(1), 1, 1)}
	testkit.Must(t, c.Save(path))
	loader := data.NewLoader(data.FromSlice(upTo(3)))
	c.Data = loader
	testkit.WantError(t, c.Load(s, path), nil, "without a position")

	// If the weights do not fit, the loader stays where it was.
	testkit.Must(t, c.Save(path))
	for range loader.Steps(t.Context(), s) {
		break
	}
	c.Model = nn.NewLinear(s, ebb.NewGenerator(1), 2, 1)
	testkit.WantError(t, c.Load(s, path), ebb.ErrShape)
	for _, next := range loader.Steps(t.Context(), s) {
		if next != 1 {
			t.Errorf("the next value is %d", next)
		}
		break
	}
}
