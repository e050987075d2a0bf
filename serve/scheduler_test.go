package serve

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const simulatedBudget = 1000

// A simulation runs jobs that sleep on a fake clock, and checks the scheduler's bounds.
type simulation struct {
	*testing.T
	scheduler scheduler
	models    [3]share
	all       sync.WaitGroup

	mu             sync.Mutex
	running, bytes int64
}

func simulate(t *testing.T, slots int, f func(*simulation)) {
	synctest.Test(t, func(t *testing.T) {
		s := &simulation{T: t, scheduler: scheduler{slots: slots, maxQueue: 1000}}
		f(s)
		s.all.Wait()
		if left := &s.scheduler; len(left.shares)+len(left.active)+left.running+left.queued > 0 || left.blocked != nil {
			t.Errorf("the scheduler is left with %+v", left)
		}
	})
}

// A workload can pause between its steps, and comes to hold half of its bytes.
type workload struct {
	model, steps int
	step         time.Duration
	bytes        int64
}

func (s *simulation) use(running, bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running, s.bytes = s.running+running, s.bytes+bytes; s.bytes > simulatedBudget || s.running > 4*int64(s.scheduler.slots) {
		s.Errorf("%d jobs run, with %d bytes", s.running, s.bytes)
	}
}

// run returns how long the workload took.
func (s *simulation) run(ctx context.Context, k workload) (time.Duration, error) {
	start, j, held := time.Now(), s.scheduler.newJob(&s.models[k.model], simulatedBudget), int64(0)
	defer j.end()
	defer func() { s.use(0, -held) }()
	for step := range k.steps {
		if err := j.wait(ctx, demand{int64(k.steps-step) * int64(k.step), k.bytes, held}); err != nil {
			return 0, err
		}
		s.use(1, k.bytes-held)
		time.Sleep(k.step)
		held = k.bytes * int64(step+1) / int64(2*k.steps)
		s.use(-1, held-k.bytes)
	}
	return time.Since(start), nil
}

func (s *simulation) within(limit time.Duration, k workload) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), limit)
	defer cancel()
	if took, err := s.run(ctx, k); err != nil || took > limit {
		s.Errorf("%+v did not end within %v: %v, %v", k, limit, took, err)
	}
}

// flood has some clients repeat a workload until stop is called, which returns how many they did.
func (s *simulation) flood(clients int, k workload) (stop func() int) {
	ctx, cancel := context.WithCancel(s.Context())
	done := 0
	for range clients {
		s.all.Go(func() {
			for ctx.Err() == nil {
				if _, err := s.run(ctx, k); err == nil {
					s.mu.Lock()
					done++
					s.mu.Unlock()
				}
			}
		})
		time.Sleep(7 * time.Millisecond)
	}
	return func() int {
		cancel()
		s.mu.Lock()
		defer s.mu.Unlock()
		return done
	}
}

func TestAShortJobPassesLongOnes(t *testing.T) {
	const step = 25 * time.Millisecond
	for name, long := range map[string]workload{
		"with memory to spare":       {0, 400, step, 10},
		"that fill the budget":       {0, 400, step, 500},
		"that each take the budget":  {0, 400, step, simulatedBudget},
		"that cannot pause":          {0, 1, 10 * time.Second, 10},
		"that cannot pause, and big": {0, 1, 10 * time.Second, 500},
	} {
		t.Run(name, func(t *testing.T) {
			for _, slots := range []int{1, 2, 16} {
				simulate(t, slots, func(s *simulation) {
					defer s.flood(24, long)()
					if long.steps > 1 {
						long.model = 1
						defer s.flood(3, long)()
						long.model = 0
					}
					for i := range 60 {
						time.Sleep(777 * time.Millisecond)
						s.within(time.Second, workload{i % 3, 8, step, 30})
					}
				})
			}
		})
	}
}

func TestALongJobIsNotStarved(t *testing.T) {
	for _, slots := range []int{1, 2, 16} {
		for _, long := range []workload{{0, 100, 20 * time.Millisecond, 10}, {0, 100, 20 * time.Millisecond, simulatedBudget}, {0, 1, 2 * time.Second, simulatedBudget}} {
			simulate(t, slots, func(s *simulation) {
				defer s.flood(40, workload{0, 1, 20 * time.Millisecond, 5})()
				defer s.flood(40, workload{1, 3, 30 * time.Millisecond, 100})()
				s.within(30*time.Second, long) // it gets at least a quarter of its model's half
			})
		}
	}
}

func TestEqualJobsEndInTheOrderTheyCame(t *testing.T) {
	simulate(t, 2, func(s *simulation) {
		for i := range 64 {
			s.all.Go(func() {
				s.within(time.Duration(i/2+1)*250*time.Millisecond, workload{0, 10, 25 * time.Millisecond, 10})
			})
			synctest.Wait()
		}
	})
}

func TestModelsShareTimeEqually(t *testing.T) {
	for _, bytes := range []int64{10, 700} {
		simulate(t, 2, func(s *simulation) {
			many, few := s.flood(100, workload{0, 1, 400 * time.Millisecond, bytes}), s.flood(3, workload{1, 5, 20 * time.Millisecond, bytes})
			time.Sleep(2 * time.Minute)
			if a, b := 4*many(), few(); a > b*11/10 || b > a*11/10 {
				t.Errorf("with jobs of %d bytes, one model ran for %d tenths of a second, and the other for %d", bytes, a, b)
			}
		})
	}
}

// A deadlock fails the test, since the fake clock notices it.
func TestRandomJobsAllEndWithinTheBounds(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 1))
		simulate(t, 1+random.IntN(5), func(s *simulation) {
			s.scheduler.maxQueue = 1 + random.IntN(60)
			for range 100 {
				k := workload{random.IntN(3), 1 + random.IntN(1<<random.IntN(6)), time.Duration(1+random.IntN(200)) * time.Millisecond, random.Int64N(1+simulatedBudget) >> random.IntN(5)}
				patience := slices.Concat([]time.Duration{time.Second, 10 * time.Second}, slices.Repeat([]time.Duration{time.Hour}, 6))[random.IntN(8)]
				s.all.Go(func() {
					ctx, cancel := context.WithTimeout(s.Context(), patience)
					defer cancel()
					if _, err := s.run(ctx, k); err != nil && patience == time.Hour && !errors.Is(err, errQueueFull) {
						s.Errorf("seed %d: %+v failed: %v", seed, k, err)
					}
				})
				time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
			}
		})
	}
}
