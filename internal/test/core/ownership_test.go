package core_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/ebbml/ebb"
)

// The reference model restates the ownership rules with maps and slices.
type (
	modelScope struct {
		ebb.Scope
		parent *modelScope
		closed bool
	}
	modelHandle struct {
		ebb.Tensor
		owner    *modelScope // nil if detached
		storage  *modelStorage
		released bool
	}
	modelStorage struct {
		value float32
		bytes int64
		payer *modelScope
	}
	model struct {
		rng     *rand.Rand
		scopes  []*modelScope
		handles []*modelHandle // oldest first
		err     error
	}
)

func (s *modelScope) within(ancestor *modelScope) bool {
	return s != nil && (s == ancestor || s.parent.within(ancestor))
}

func pick[T any](m *model, items []T) T {
	// Favour recent items, which are more often alive.
	return items[len(items)-1-min(m.rng.IntN(len(items)), m.rng.IntN(12))]
}

func (m *model) failf(format string, args ...any) {
	m.err = errors.Join(m.err, fmt.Errorf(format, args...))
}

func (m *model) open(s ebb.Scope, parent *modelScope) *modelScope {
	opened := &modelScope{Scope: s, parent: parent, closed: parent.closed}
	m.scopes = append(m.scopes, opened)
	return opened
}

// made adds the result of an operation, which has failed unless ok.
func (m *model) made(t ebb.Tensor, owner *modelScope, storage *modelStorage, ok bool) *modelHandle {
	h := &modelHandle{t, owner, storage, !ok || owner.closed}
	m.handles = append(m.handles, h)
	return h
}

func (m *model) fresh(s *modelScope) *modelHandle {
	storage := &modelStorage{float32(m.rng.IntN(100)), 64 * (1 + m.rng.Int64N(4)), s}
	return m.made(s.Full(ebb.Float32, float64(storage.value), int(storage.bytes/4)), s, storage, true)
}

func (m *model) increment(s *modelScope, h *modelHandle) *modelHandle {
	return m.made(s.AddScalar(h.Tensor, 1), s, &modelStorage{h.storage.value + 1, h.storage.bytes, s}, !h.released)
}

func (m *model) share(s *modelScope, h *modelHandle, t ebb.Tensor) *modelHandle {
	return m.made(t, s, h.storage, !h.released)
}

func (m *model) move(h *modelHandle, to *modelScope) {
	if !h.released && (to == nil || !to.closed) {
		h.owner = to
		m.recharge(h.storage)
	}
}

func (m *model) release(h *modelHandle) {
	h.released = true
	m.recharge(h.storage)
}

func (m *model) recharge(storage *modelStorage) {
	var owners []*modelScope
	for _, h := range m.handles {
		if !h.released && h.storage == storage {
			owners = append(owners, h.owner)
		}
	}
	if len(owners) > 0 && !slices.Contains(owners, storage.payer) {
		storage.payer = owners[0]
	}
}

func (m *model) close(closing *modelScope) {
	for _, s := range m.scopes {
		s.closed = s.closed || s.within(closing)
	}
	var touched []*modelStorage
	for _, h := range m.handles {
		if !h.released && h.owner.within(closing) {
			h.released, touched = true, append(touched, h.storage)
		}
	}
	for _, storage := range touched {
		m.recharge(storage)
	}
}

func (m *model) step(depth int) {
	s, h := pick(m, m.scopes), pick(m, m.handles)
	if s.closed && m.rng.IntN(5) > 0 {
		s = m.scopes[0]
	}
	switch m.rng.IntN(16) {
	case 0:
		m.open(s.Child(), s)
	case 1:
		if depth == 0 {
			_ = s.Close()
			m.close(s)
		}
	case 2, 3:
		m.fresh(s)
	case 4:
		m.increment(s, h)
	case 5, 6:
		m.share(s, h, s.Share(h.Tensor))
	case 7:
		if s.Keep(h.Tensor); h.owner == s {
			m.move(h, s.parent)
		}
	case 8:
		s.Adopt(h.Tensor)
		m.move(h, s)
	case 9:
		h.Detach()
		m.move(h, nil)
	case 10:
		h.Release()
		m.release(h)
	case 11:
		m.replace(s, h, pick(m, m.handles))
	case 12:
		if s.Fill(h.Tensor, 7); !s.closed && !h.released {
			h.storage.value = 7
		}
	case 13:
		m.tidy(s, depth)
	case 14:
		m.steps(s, h)
	default:
		_ = s.Do(func(r ebb.Scope) error {
			m.close(m.run(r, s, depth))
			return nil
		})
	}
}

func (m *model) run(r ebb.Scope, parent *modelScope, depth int) *modelScope {
	region := m.open(r, parent)
	for range m.rng.IntN(max(8-3*depth, 1)) {
		m.step(depth + 1)
	}
	return region
}

func (m *model) replace(s *modelScope, old, h *modelHandle) {
	x, want := old.Tensor, old.Tensor
	if s.Replace(&x, h.Tensor); !s.closed && !h.released && old != h {
		if old.released {
			m.move(h, s)
		} else {
			m.move(h, old.owner)
		}
		m.release(old)
		want = h.Tensor
	}
	if x != want {
		m.failf("Replace stored the wrong tensor")
	}
}

func (m *model) tidy(s *modelScope, depth int) {
	var region *modelScope
	var result *modelHandle
	got := s.Tidy(func(r ebb.Scope) ebb.Tensor {
		region = m.run(r, s, depth)
		result = pick(m, m.handles)
		return result.Tensor
	})
	if region == nil {
		return
	}
	if result.owner == region && !result.released {
		m.move(result, s)
	} else {
		m.share(s, result, got)
	}
	m.close(region)
}

func (m *model) steps(s *modelScope, h *modelHandle) {
	x, first := h.Tensor, h
	for _, r := range s.Steps(3, &x) {
		region := m.open(r, s)
		m.fresh(region)
		next := m.increment(region, h)
		if m.move(next, s); h != first {
			m.release(h)
		}
		m.close(region)
		x, h = next.Tensor, next
	}
}

func (m *model) check() {
	for i, h := range m.handles {
		values, err := ebb.ToSlice[float32](h.Tensor)
		if h.released != (err != nil) || err == nil && values[0] != h.storage.value {
			m.failf("handle %d: got %v, %v; want %+v, released: %v", i, values, err, h.storage, h.released)
		}
	}
	for i, s := range m.scopes {
		var want ebb.Stats
		counted := map[*modelStorage]bool{}
		for _, h := range m.handles {
			if !h.released && h.owner.within(s) {
				want.LiveTensors++
			}
			if !h.released && h.storage.payer.within(s) && !counted[h.storage] {
				counted[h.storage] = true
				want.LiveBytes += h.storage.bytes
			}
		}
		if got := holdings(s.Stats()); got != want {
			m.failf("scope %d: got %+v, want %+v", i, got, want)
		}
	}
}

func runModel(parent ebb.Scope, seed uint64) error {
	m := &model{rng: rand.New(rand.NewPCG(seed, 1))}
	top := parent.Child()
	defer top.Close()
	// Keep on top would leave the model, so the model never picks it.
	root := &modelScope{Scope: top}
	m.fresh(m.open(top.Child(), root))
	for step := 0; step < 60 && m.err == nil; step++ {
		if m.scopes[0].closed {
			m.scopes = slices.Insert(m.scopes, 0, &modelScope{Scope: top.Child(), parent: root})
		}
		m.step(0)
		m.check()
	}
	for _, h := range m.handles {
		h.Release()
	}
	if m.err != nil {
		return fmt.Errorf("seed %d: %w", seed, m.err)
	}
	return nil
}

func TestOwnershipFollowsTheModel(t *testing.T) {
	bothModes(t, func(t *testing.T, s ebb.Scope) {
		for seed := range uint64(200) {
			must(t, runModel(s, seed))
		}
	})
}

func TestOwnershipFollowsTheModelFromSeveralGoroutines(t *testing.T) {
	s := newScope(t, ebb.WithBudget(MiB))
	errs := make([]error, 6)
	var models sync.WaitGroup
	for i := range errs {
		models.Go(func() {
			for seed := uint64(0); seed < 30 && errs[i] == nil; seed++ {
				errs[i] = runModel(s, uint64(i+1)<<16+seed)
			}
		})
	}
	models.Wait()
	must(t, errors.Join(errs...))
	must(t, ones(s, MiB).Err())
}

func TestReplaceKeepsTheOldTensorWhenTheNewOneFailed(t *testing.T) {
	s := newScope(t, ebb.WithBudget(KiB))
	x := ones(s, KiB)
	s.Replace(&x, x)
	must(t, s.Err())
	s.Replace(&x, s.Concat(0, x, x))
	wantError(t, s.Err(), ebb.ErrOutOfMemory)
	wantAll(t, x, 1)
}

func TestReleaseAndReplaceDoNotRunTheQueue(t *testing.T) {
	s := newScope(t)
	x := ones(s, KiB)
	must(t, s.Do(func(r ebb.Scope) error {
		for range 100 {
			r.Replace(&x, r.AddScalar(x, 1))
			r.Neg(x).Release()
		}
		equal(t, "allocations", s.Stats().Allocations, 1)
		return nil
	}))
	wantAll(t, x, 101)
	equal(t, "peak", s.Stats().PeakBytes, 2*KiB)
}

func TestChargePassesThroughManySharers(t *testing.T) {
	root := newScope(t)
	scopes := []ebb.Scope{root.Child()}
	firsts := []ebb.Tensor{ones(scopes[0], KiB)}
	for range 200 {
		s := root.Child()
		scopes, firsts = append(scopes, s), append(firsts, s.Share(firsts[0]))
	}
	for i, s := range scopes {
		// The next payer gets a second handle, by either way, just before its turn.
		if next := min(i+1, len(scopes)-1); i%2 == 0 {
			scopes[next].Share(firsts[i])
		} else {
			scopes[next].Adopt(root.Share(firsts[i]))
		}
		if i > 0 {
			firsts[i].Release()
		}
		equal(t, "the payer's bytes", s.Stats().LiveBytes, KiB)
		must(t, s.Close())
	}
}
