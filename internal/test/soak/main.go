// Command soak runs millions of mixed operations, with misuse, cancellation, exhausted
// budgets, dropped scopes and collections, from several goroutines. It fails if anything is left, or if
// resident size ends more than 2% above where it levelled off. It needs Linux.
//
//	go run ./internal/test/soak
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/randprog"
	"github.com/ebbml/ebb/internal/test/resident"
)

const (
	// Resident size is sampled after each round. The Go runtime makes one sample
	// vary by a few percent, so each fifth of the run gives its median.
	rounds     = 100
	fifth      = rounds / 5
	goroutines = 4
	budget     = 64 << 20
)

func main() {
	calls := flag.Int64("ops", 10_000_000, "how many steps to run, each of one or more calls")
	flag.Parse()
	log.SetFlags(0)
	// The heap profiler touches a new page of its table for each call stack that it meets.
	runtime.MemProfileRate = 0
	if err := soak(*calls); err != nil {
		log.Fatal("soak: ", err)
	}
}

func soak(calls int64) error {
	s := ebb.NewScope(ebb.WithBudget(2*budget + budget/2))
	defer s.Close()
	var done atomic.Int64
	var seeds atomic.Uint64
	var samples, medians []int64
	var firstCode int64
	start := time.Now()
	for round := int64(1); round <= rounds; round++ {
		var workers sync.WaitGroup
		for range goroutines {
			workers.Go(func() {
				for done.Load() < calls*round/rounds {
					done.Add(request(s, seeds.Add(1)))
				}
			})
		}
		workers.Wait()
		ebb.Collect()
		if stats := ebb.ReadStats(); stats.LiveTensors|stats.LiveBytes|stats.BorrowedBytes != 0 {
			return fmt.Errorf("something is left: %+v", stats)
		}
		// What is pooled depends on the last few seconds alone, and would only add noise.
		ebb.Trim()
		sample, err := resident.InUse()
		code, codeErr := resident.InFiles()
		if err := errors.Join(err, codeErr); err != nil {
			return err
		}
		// A rare path brings in 64 KiB of the program's file when it first runs, which is 0.7% of the whole.
		firstCode = cmp.Or(firstCode, code)
		if samples = append(samples, sample-(code-firstCode)); len(samples) == fifth {
			slices.Sort(samples)
			medians, samples = append(medians, samples[fifth/2]), samples[:0]
			fmt.Printf("%9d steps  %6.1f s  %6d KiB resident\n", done.Load(), time.Since(start).Seconds(), medians[len(medians)-1]>>10)
		}
	}
	// The runtime's own tables reach their size in the first three fifths.
	level, last := slices.Max(medians[:3]), medians[len(medians)-1]
	growth := 100 * float64(last-level) / float64(level)
	fmt.Printf("resident size ended %+.2f%% from where it levelled off\n", growth)
	if growth > 2 {
		return fmt.Errorf("resident size grew by %.2f%%", growth)
	}
	return nil
}

// request runs one program. Some are cancelled on the way, some lack memory, some collect
// at a random moment, and some leave their scope open.
func request(s ebb.Scope, seed uint64) int64 {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	p, reservation := randprog.Program{Width: 4}, int64(budget)
	switch seed % 16 {
	case 0:
		p.Each = func() {
			if p.Calls == int(seed%200) {
				cancel()
			}
		}
	case 1:
		reservation = 2 << 10
	case 2:
		p.Width = 300
	case 3:
		p.Each = func() {
			if p.Calls == int(seed%200) {
				ebb.Collect()
			}
		}
	case 4:
		p.Run(s.Child(), seed, 200) //ebbvet:ignore a collection closes it
		return int64(p.Calls)
	}
	child := s.Child(ebb.WithContext(ctx), ebb.WithReservation(reservation))
	defer child.Close()
	p.Run(child, seed, 200)
	return int64(p.Calls)
}
