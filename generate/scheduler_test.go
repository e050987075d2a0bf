package generate_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
)

func TestSequencesJoinAndLeaveAtEachStep(t *testing.T) {
	m := endless{tiny(t)}
	sc, r := record(t, newScope(t), m, generate.SchedulerOptions{})
	requests := []generate.Request{{Prompt: text(1, 2), MaxTokens: 6}, {Prompt: text(2, 3), MaxTokens: 2}, {Prompt: text(3, 1), MaxTokens: 5}}
	completions := r.startAt(t, sc, []int{0, 1, 2}, requests...)
	if got, want := fmt.Sprint(r.steps), "[[0 1] [2 0 1 2] [3 3 0] [4 1] [5 2] [6 3] [4]]"; got != want {
		t.Errorf("the steps read %s, want %s", got, want)
	}
	for i, c := range completions {
		checkAlone(t, m, requests[i], c.Result)
	}
}

func TestALongPromptIsReadInChunksAndHoldsUpNoOther(t *testing.T) {
	m := endless{tiny(t)}
	sc, r := record(t, newScope(t), m, generate.SchedulerOptions{})
	requests := []generate.Request{{Prompt: text(1, 2), MaxTokens: 7}, {Prompt: text(2, 900), MaxTokens: 2}, {Prompt: text(3, 20), MaxTokens: 1}}
	completions := r.startAt(t, sc, []int{0, 1, 2}, requests...)
	var sizes []int
	for _, step := range r.steps {
		sizes = append(sizes, len(step))
	}
	if want := []int{2, 1 + 256, 1 + 256 + 20, 1 + 256, 1 + 132, 1 + 1, 1}; !slices.Equal(sizes, want) {
		t.Errorf("the steps read %v tokens, want %v", sizes, want)
	}
	for i, c := range completions {
		checkAlone(t, m, requests[i], c.Result)
	}
}

func TestALaterTurnReadsOnlyItsNewTokens(t *testing.T) {
	m := endless{tiny(t)}
	sc, r := record(t, newScope(t), m, generate.SchedulerOptions{})
	var history []int
	// With their replies, these end before, at and after the boundaries of pages.
	for turn, said := range []int{37, 1, 28, 39, 300, 5} {
		request := generate.Request{Prompt: slices.Concat(history, text(turn, said)), MaxTokens: 10}
		c := finish(t, begin(t, sc, request))
		// The last token of a reply is first read in the next turn.
		if cached, read := max(len(history)-1, 0), r.read(); c.CachedTokens != cached || read != len(request.Prompt)-cached+9 {
			t.Errorf("turn %d found %d of %d tokens, and read %d", turn, c.CachedTokens, len(history), read)
		}
		checkAlone(t, m, request, c.Result)
		history = slices.Concat(request.Prompt, c.Tokens)
	}
}

func TestPromptsThatComeTogetherReadTheirPrefixOnce(t *testing.T) {
	const prefix, own, others = 500, 7, 8
	m, s := endless{tiny(t)}, newScope(t)
	sc, r := record(t, s, m, generate.SchedulerOptions{})
	requests, steps := []generate.Request{{Prompt: text(1, 1), MaxTokens: 1}}, []int{0}
	for i := range others {
		requests, steps = append(requests, generate.Request{Prompt: slices.Concat(text(20, prefix), text(i, own)), MaxTokens: 3}), append(steps, 1)
	}
	for i, c := range r.startAt(t, sc, steps, requests...) {
		checkAlone(t, m, requests[i], c.Result)
	}
	if read, want := r.read(), 1+prefix+others*(own+2); read != want {
		t.Errorf("%d tokens were read, want %d", read, want)
	}
	if held, most := s.Stats().LiveBytes, (prefix+(others+2)*pageSlots)*m.Spec().CacheBytes; held > most {
		t.Errorf("the pages take %d bytes, and should take at most %d", held, most)
	}
}

// budgetFor returns the least budget under which a scheduler takes the request.
func budgetFor(t testing.TB, m generate.Model, r generate.Request) int64 {
	t.Helper()
	_, err := schedule(t, newScope(t), m, generate.SchedulerOptions{Budget: 1}).Start(t.Context(), r)
	short, ok := errors.AsType[*generate.BudgetError](err)
	if !ok || !errors.Is(err, ebb.ErrOutOfMemory) {
		t.Fatalf("under a budget of one byte, the request gave %v", err)
	}
	return short.Need
}

// In a heavyPages model, as in a real one, a step's work takes little memory beside the pages.
type heavyPages struct{ generate.Model }

func (m heavyPages) Spec() generate.Spec {
	spec := m.Model.Spec()
	spec.CacheBytes *= 100
	return spec
}

func TestKeptPagesGoOldestFirstAndBeforeAnyInUse(t *testing.T) {
	const length = 4 * pageSlots
	m := heavyPages{endless{tiny(t)}}
	long := generate.Request{Prompt: text(9, 2), MaxTokens: 3 * length}
	sc, r := record(t, newScope(t), m, generate.SchedulerOptions{Budget: budgetFor(t, m, long)})
	cached := func(seed int) int {
		return finish(t, begin(t, sc, generate.Request{Prompt: text(seed, length), MaxTokens: 1})).CachedTokens
	}
	// There is room for three of these prompts, and the first is used again before the fourth and fifth come.
	got := []int{cached(1), cached(2), cached(3), cached(1), cached(4), cached(5), cached(1), cached(2)}
	if want := []int{0, 0, 0, length - 1, 0, 0, length - 1, 0}; !slices.Equal(got, want) {
		t.Errorf("the prompts found %v tokens, want %v", got, want)
	}
	r.read()
	finish(t, begin(t, sc, long))
	if read, left := r.read(), cached(1); read != 1+long.MaxTokens || left != 0 {
		t.Errorf("a sequence that needs the whole budget read %d tokens, and left %d of another's", read, left)
	}
}

func TestKeptPagesExpire(t *testing.T) {
	for _, keep := range []time.Duration{-1, 20 * time.Millisecond} {
		s := newScope(t)
		sc, r := schedule(t, s, tiny(t), generate.SchedulerOptions{KeepFor: keep}), generate.Request{Prompt: text(1, 100), MaxTokens: 2}
		for range 2 {
			if c := finish(t, begin(t, sc, r)); c.CachedTokens != 0 {
				t.Errorf("%d tokens outlasted %v", c.CachedTokens, keep)
			}
			eventually(t, "the pages have gone", func() bool { return s.Stats().LiveBytes == 0 })
		}
	}
}

func TestUnderPressureASequenceIsComputedAgain(t *testing.T) {
	m := endless{tiny(t)}
	eachSearch(t, func(t *testing.T, search generate.Search) {
		var requests []generate.Request
		for i := range 3 {
			requests = append(requests, generate.Request{Prompt: text(i, 20), Search: search, MaxTokens: 200})
		}
		s, budget := newScope(t), budgetFor(t, m, requests[0])
		sc, r := record(t, s, m, generate.SchedulerOptions{Budget: budget})
		for i, c := range r.startAt(t, sc, []int{0, 1, 1}, requests...) {
			checkAlone(t, m, requests[i], c.Result)
		}
		// Beams that agree share their pages, and then all three fit.
		_, beams := search.(generate.Beam)
		if reads := count(slices.Concat(r.steps...), 21); s.Stats().PeakBytes > budget || reads <= 3 && !beams {
			t.Errorf("the peak was %d of %d bytes, and an early position was read %d times", s.Stats().PeakBytes, budget, reads)
		}
	})
}

func count(values []int, value int) int {
	return len(slices.DeleteFunc(values, func(v int) bool { return v != value }))
}

func TestARequestWithNoLimitStopsAtTheEndOfTheBudget(t *testing.T) {
	m, r := endless{tiny(t)}, generate.Request{Prompt: text(1, 10), MaxTokens: 3*pageSlots - 9}
	sc := schedule(t, newScope(t), m, generate.SchedulerOptions{Budget: budgetFor(t, m, r)})
	if c := finish(t, begin(t, sc, generate.Request{Prompt: r.Prompt})); c.Stop != generate.EndOfBudget || len(c.Tokens) != r.MaxTokens {
		t.Errorf("it stopped at the %s after %d tokens, want %d", c.Stop, len(c.Tokens), r.MaxTokens)
	}
	r.MaxTokens++
	if _, err := sc.Start(t.Context(), r); !errors.Is(err, ebb.ErrOutOfMemory) {
		t.Errorf("a limit of one more gave %v", err)
	}
}

func TestASequenceWaitsForMemoryThatOthersHold(t *testing.T) {
	m, request := endless{tiny(t)}, generate.Request{Prompt: text(1, 10), MaxTokens: 200}
	s := newScope(t, ebb.WithBudget(budgetFor(t, m, request)))
	sc, r := record(t, s, m, generate.SchedulerOptions{})
	other, taken := s.Child(), make(chan struct{})
	r.during = func(step int) {
		if step == 5 {
			other.Zeros(ebb.Uint8, int(s.Room())-1024)
			close(taken)
		}
	}
	sequence := begin(t, sc, request)
	<-taken
	eventually(t, "it gives up its pages", func() bool { return s.Stats().LiveBytes == other.Stats().LiveBytes })
	must(t, other.Close())
	checkAlone(t, m, request, finish(t, sequence).Result)
}

func TestSearchesMatchTransformersInOneBatch(t *testing.T) {
	cases, schedulers, checks := readCases[searchCase](t, "searches_tiny.json"), map[string]*generate.Scheduler{}, []func(){}
	for _, c := range cases {
		if schedulers[c.Model] == nil {
			m := load(t, filepath.Join(fixtures, c.Model))
			schedulers[c.Model] = schedule(t, newScope(t), m, generate.SchedulerOptions{})
		}
	}
	for _, c := range cases {
		for i, prompt := range c.Prompts {
			sequence := begin(t, schedulers[c.Model], generate.Request{Prompt: prompt, Search: c.search(), MaxTokens: c.MaxTokens})
			checks = append(checks, func() {
				if got := finish(t, sequence).Tokens; !slices.Equal(got, c.Tokens[i]) {
					t.Errorf("%s, prompt %d:\n got %v\nwant %v", c.name(), i, got, c.Tokens[i])
				}
			})
		}
	}
	for _, check := range checks {
		check()
	}
	for _, sc := range schedulers {
		must(t, sc.Close())
	}
}

func TestCancellingEndsOneSequenceWithinAStep(t *testing.T) {
	m := endless{tiny(t)}
	eachSearch(t, func(t *testing.T, search generate.Search) {
		sc, r := record(t, newScope(t), m, generate.SchedulerOptions{})
		ctx, cancel := context.WithCancel(t.Context())
		var cancelled *generate.Sequence
		r.during = func(step int) {
			switch step {
			case 0:
				cancelled, _ = sc.Start(ctx, generate.Request{Prompt: text(2, 100), Search: search}) // Wait fails for nil
			case 5:
				cancel()
			}
		}
		other := generate.Request{Prompt: text(1, 3), MaxTokens: 20}
		checkAlone(t, m, other, finish(t, begin(t, sc, other)).Result)
		if _, err := cancelled.Wait(); !errors.Is(err, context.Canceled) || len(r.steps[5]) == 1 || len(r.steps[6]) != 1 {
			t.Errorf("got %v, and the steps read %v and then %v", err, r.steps[5], r.steps[6])
		}
		cancel()
	})
}

func TestLeavingTheLoopCancels(t *testing.T) {
	sc, r := record(t, newScope(t), endless{tiny(t)}, generate.SchedulerOptions{})
	left := make(chan struct{})
	r.during = func(step int) {
		if step == 3 {
			<-left
		}
	}
	sequence := begin(t, sc, generate.Request{Prompt: text(1, 3)})
	for range sequence.Tokens() {
		break
	}
	close(left)
	if c, err := sequence.Wait(); !errors.Is(err, context.Canceled) || len(c.Tokens) > 4 {
		t.Errorf("got %d tokens and %v", len(c.Tokens), err)
	}
}

func TestClosingDuringARunFailsEverySequence(t *testing.T) {
	for _, closed := range []string{"scheduler", "scope", "model"} {
		t.Run(closed, func(t *testing.T) {
			request := generate.Request{Prompt: text(1, 500), MaxTokens: 500}
			budget, parent, m := budgetFor(t, tiny(t), request), newScope(t), tiny(t)
			s := parent.Child()
			sc, err := generate.NewScheduler(s, endless{m}, generate.SchedulerOptions{Budget: budget})
			must(t, err)
			var sequences []*generate.Sequence
			for i := range 20 {
				request.Prompt, request.Hook = text(i, 500), func([]int, []float32) error { time.Sleep(time.Millisecond); return nil }
				sequences = append(sequences, begin(t, sc, request))
			}
			<-sequences[0].Started()
			_ = map[string]func() error{"scheduler": sc.Close, "scope": s.Close, "model": m.Close}[closed]()
			for _, sequence := range sequences[1:] {
				if _, err := sequence.Wait(); !errors.Is(err, ebb.ErrClosed) && !errors.Is(err, ebb.ErrReleased) {
					t.Errorf("a sequence gave %v", err)
				}
			}
			must(t, sc.Close())
			if _, err := sc.Start(t.Context(), request); !errors.Is(err, ebb.ErrClosed) {
				t.Errorf("a later request gave %v", err)
			}
			checkClean(t, parent)
		})
	}
}

func TestASchedulerOutlivesAModelThatPanics(t *testing.T) {
	m, request := endless{tiny(t)}, generate.Request{Prompt: text(1, 60), MaxTokens: 5}
	sc, r := record(t, newScope(t), m, generate.SchedulerOptions{})
	r.during = func(step int) {
		if step == 2 {
			panic("oops")
		}
	}
	if c, err := begin(t, sc, request).Wait(); fmt.Sprint(err) != "the model panicked: oops" || len(c.Tokens) != 2 {
		t.Errorf("got %v and %v", c.Tokens, err)
	}
	checkAlone(t, m, request, finish(t, begin(t, sc, request)).Result)
}
