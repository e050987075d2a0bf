package pace

import (
	"testing"
	"testing/synctest"
	"time"
)

// withFakeClock runs a test that starts with no refusals, and in which only sleeping takes time.
func withFakeClock(t *testing.T, test func(*testing.T)) {
	clear(refusals.backoffs)
	synctest.Test(t, test)
}

// confirm returns the number of useless collections that it took to confirm r.
func confirm(r Refusal) (tries int) {
	for ; !r.IsBackingOff() && tries < 100; tries++ {
		r.Note(false, 0)
	}
	return tries
}

// waitOut returns how long r backs off.
func waitOut(r Refusal) time.Duration {
	start := time.Now()
	for r.IsBackingOff() {
		time.Sleep(time.Millisecond)
	}
	return time.Since(start)
}

func TestUselessCollectionsConfirmARefusal(t *testing.T) {
	withFakeClock(t, func(t *testing.T) {
		for r, want := range map[Refusal]int{{Scope: 1}: 3, {Scope: 2}: 3, {Limit: 100, Used: 90}: 8} {
			first := confirm(r)
			r.Note(true, 0)
			afterHelp := confirm(r)
			time.Sleep(2 * time.Second)
			if afterRest := confirm(r); first != want || afterHelp != want || afterRest != want {
				t.Errorf("%+v took %d tries, %d after a useful collection and %d after a rest, want %d", r, first, afterHelp, afterRest, want)
			}
		}
	})
}

func TestThePauseDoublesAndCoversACollectionsCost(t *testing.T) {
	withFakeClock(t, func(t *testing.T) {
		r := Refusal{Scope: 1}
		confirm(r)
		for _, want := range []time.Duration{10, 20, 40, 80, 160, 250, 250} {
			if got := waitOut(r); got != want*time.Millisecond {
				t.Errorf("the pause is %v, want %v", got, want*time.Millisecond)
			}
			r.Note(false, 0)
		}
		r.Note(false, 50*time.Millisecond)
		if got := waitOut(r); got != time.Second {
			t.Errorf("after a slow collection the pause is %v", got)
		}
	})
}

func TestTheTableOfRefusalsIsBounded(t *testing.T) {
	for scope := range uint64(3 * maxRefusals) {
		Refusal{Scope: scope}.Note(false, 0)
	}
	if got := len(refusals.backoffs); got > maxRefusals {
		t.Errorf("it holds %d", got)
	}
}

func TestPatienceGrowsUntilACollectionHelps(t *testing.T) {
	reset(t)
	const ms = time.Millisecond
	for i, step := range []struct {
		helped     bool
		took, want time.Duration
	}{
		{false, 0, 4 * ms}, {false, 0, 16 * ms}, {false, 200 * ms, 4000 * ms}, {false, 0, maxWaitDelay},
		{true, 3 * ms, 6 * ms}, {true, 0, minWaitDelay},
	} {
		if NoteWait(step.helped, step.took); WaitDelay() != step.want {
			t.Errorf("step %d: the delay is %v, want %v", i, WaitDelay(), step.want)
		}
	}
}
