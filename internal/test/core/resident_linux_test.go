package core_test

import (
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/resident"
	"github.com/ebbml/ebb/internal/test/testkit"
)

// inOwnProcess runs the calling test in a new process, and reports whether this is
// that one. The kernel's figures then describe the test alone.
func inOwnProcess(t *testing.T) bool {
	t.Helper()
	if testkit.IsAlone() {
		return true
	}
	skipUnderRace(t, "shadow memory swamps the figures")
	if testing.Short() {
		t.Skip("waits for memory to go back")
	}
	t.Parallel()
	testkit.RunAlone(t)
	return false
}

func read(t *testing.T, figure func() (int64, error)) int64 {
	t.Helper()
	value, err := figure()
	must(t, err)
	return value
}

func nearLive(t *testing.T) bool {
	return read(t, resident.Bytes) <= ebb.ReadStats().LiveBytes*11/10+32*MiB
}

func TestSpikeGoesBackDuringSmallWork(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	s := newScope(t)
	spike := ones(s, 1024*MiB)
	if got := read(t, resident.Bytes); got < 1024*MiB {
		t.Fatalf("only %d bytes are resident", got)
	}
	spike.Release()
	eventually(t, "resident size is near live bytes", 10*time.Second, func() bool {
		ones(s, MiB).Release()
		ones(s, 64).Release()
		time.Sleep(50 * time.Millisecond)
		return nearLive(t)
	})
}

func TestHolesBetweenLiveTensorsGoBackOnTrim(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	s := newScope(t)
	for _, size := range []int{100 * KiB, 300*KiB + 64, 3 * MiB} {
		var all []ebb.Tensor
		for range 300 * MiB / size {
			all = append(all, ones(s, size))
		}
		for i, x := range all {
			if i%4 != 0 {
				x.Release()
			}
		}
		ebb.Trim()
		equal(t, "pooled bytes", ebb.ReadStats().PooledBytes, 0)
		equal(t, "resident size is near live bytes", nearLive(t), true)
		wantAll(t, all[4], 1)
	}
}

func TestSizesThatOnlyGrowReuseThePool(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	s := newScope(t)
	var x ebb.Tensor
	const turns, step = 2000, 20 * KiB
	for i, s := range s.Steps(turns, &x) {
		x = ones(s, (i+1)*step)
		must(t, x.Err())
	}
	if stats := ebb.ReadStats(); read(t, resident.Bytes) > 4*turns*step+32*MiB || stats.SystemBytes > 50*turns*step {
		t.Fatalf("%d bytes are resident: %+v", read(t, resident.Bytes), stats)
	}
}

func TestManyLiveTensorsNeedFewMappings(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	s, before := newScope(t), read(t, resident.Mappings)
	for i := range 20_000 {
		size := 64 << (i % 14)
		hole := ones(s, size)
		must(t, ones(s, size).Err())
		hole.Release()
	}
	ebb.Trim()
	if added := read(t, resident.Mappings) - before; added > 500 {
		t.Fatalf("%d new mappings", added)
	}
}

func TestShortLivedGoroutinesLeaveNoThreadsOrMemory(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	s := newScope(t)
	w := s.Ones(ebb.Float32, 256, 256)
	together(1000, func(int) {
		if err := s.Do(func(s ebb.Scope) error { return s.Tanh(s.MatMul(w, w)).Err() }); err != nil {
			t.Error(err)
		}
	})
	if threads := read(t, resident.Threads); threads > int64(2*ebb.Threads()+16) {
		t.Fatalf("%d threads", threads)
	}
	eventually(t, "the pool is empty", 10*time.Second, func() bool { return ebb.ReadStats().PooledBytes == 0 })
	equal(t, "resident size is near live bytes", nearLive(t), true)
}
