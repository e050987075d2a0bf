package generate_test

import (
	"runtime"
	"testing"

	"go.uber.org/goleak"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/internal/test/testkit"
)

// withPages returns a scheduler that keeps pages, and that nothing will close.
func withPages(t *testing.T, s ebb.Scope, m generate.Model) *generate.Scheduler {
	sc, err := generate.NewScheduler(s, m, generate.SchedulerOptions{})
	must(t, err)
	r := generate.Request{Prompt: text(1, 100), MaxTokens: 2}
	finish(t, begin(t, sc, r))
	if c := finish(t, begin(t, sc, r)); c.CachedTokens == 0 {
		t.Fatal("it kept no pages")
	}
	return sc
}

func TestClosingItsScopeEndsAScheduler(t *testing.T) {
	m, s := tiny(t), newScope(t)
	before, child := goleak.IgnoreCurrent(), s.Child()
	sc := withPages(t, child, m)
	must(t, child.Close())
	goleak.VerifyNone(t, before)
	checkClean(t, s)
	_, err := begin(t, sc, generate.Request{Prompt: text(1, 100)}).Wait()
	testkit.WantError(t, err, ebb.ErrClosed, "the scheduler or its scope")
	runtime.KeepAlive(sc)
}

func TestADroppedSchedulerLeavesNothing(t *testing.T) {
	m, s := tiny(t), ebb.NewScope()
	defer s.Close()
	before := goleak.IgnoreCurrent()
	withPages(t, s, m)
	goleak.VerifyNone(t, before)
	eventually(t, "the pages have gone", func() bool {
		ebb.Collect()
		return s.Stats().LiveBytes == 0
	})
}
