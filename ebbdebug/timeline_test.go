package ebbdebug

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/internal/track"
)

type event struct {
	Ph, Name, ID string
	Ts           float64
	Args         struct {
		Bytes, Merged int64
		Untracked     int64 `json:"untracked_bytes"`
		Tensor, Line  string
	}
}

// A replay is what a trace says.
type replay struct {
	events       []event
	counts       []int64
	peak, merged int64
	open         map[string]int64
}

// replayTrace also checks that time runs forwards, spans pair up, and the counter
// is their sum.
func replayTrace(t *testing.T, trace []byte) replay {
	t.Helper()
	r := replay{open: map[string]int64{}}
	if err := json.Unmarshal(trace, &r.events); err != nil {
		t.Fatal(err)
	}
	sum := int64(0)
	for i, e := range r.events {
		if i > 0 && e.Ts < r.events[i-1].Ts {
			t.Fatalf("event %d goes back in time", i)
		}
		switch e.Ph {
		case "b", "n", "e":
			if _, open := r.open[e.ID]; open == (e.Ph == "b") {
				t.Fatalf("event %d, %+v, does not pair up", i, e)
			}
			sum += e.Args.Bytes - r.open[e.ID]
			if r.open[e.ID] = e.Args.Bytes; e.Ph == "e" {
				delete(r.open, e.ID)
			}
		case "C":
			if e.Args.Bytes != sum {
				t.Fatalf("event %d counts %d bytes, and the spans hold %d", i, e.Args.Bytes, sum)
			}
			r.counts, r.peak = append(r.counts, sum), max(r.peak, sum)
		case "i":
			r.merged += e.Args.Merged
		}
	}
	return r
}

func record(t *testing.T, work func(ebb.Scope)) (replay, ebb.Stats) {
	t.Helper()
	ebbtest.Check(t)
	var trace bytes.Buffer
	stop := StartTimeline(&trace)
	s := ebb.NewScope()
	work(s)
	if err := errors.Join(s.Close(), stop()); err != nil {
		t.Fatal(err)
	}
	return replayTrace(t, trace.Bytes()), s.Stats()
}

// nextLine returns the file and line below its call.
func nextLine() string {
	_, file, line, _ := runtime.Caller(1)
	return fmt.Sprintf("%s:%d", file, line+1)
}

func TestTimelinePeakIsTheScopes(t *testing.T) {
	for name, work := range map[string]func(ebb.Scope){
		"reuse in place": func(s ebb.Scope) {
			s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Tanh(s.Exp(s.Relu(s.Ones(ebb.Float32, 1024)))) })
		},
		"appending": func(s ebb.Scope) {
			x, delta := s.Zeros(ebb.Float32, 1, 100), s.Ones(ebb.Float32, 1, 100)
			for _, s := range s.Steps(200, &x) {
				x = s.Concat(0, x, delta)
			}
		},
		"scratch space": func(s ebb.Scope) {
			x := s.Arange(ebb.Float32, 0, 4096, 1)
			s.Sort(x, 0, ebb.Descending)
			square := s.Reshape(x, 64, 64)
			s.Assign(square, s.Transpose(square))
		},
		"into": func(s ebb.Scope) {
			x := s.Ones(ebb.Float32, 64, 64)
			s.Into(x, func(s ebb.Scope) ebb.Tensor { return s.Softmax(s.MatMul(x, s.Transpose(x)), -1) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, stats := record(t, work)
			if r.peak != stats.PeakBytes || r.peak == 0 {
				t.Errorf("the timeline peaks at %d, and the scope at %d", r.peak, stats.PeakBytes)
			}
			if len(r.open) > 0 {
				t.Errorf("spans left open: %v", r.open)
			}
		})
	}
}

func TestSpanDescribesItsStorage(t *testing.T) {
	var line string
	r, _ := record(t, func(s ebb.Scope) {
		line = nextLine()
		s.Transpose(ebb.FromSlice(s, make([]float32, 64), 4, 16))
	})
	var spans []string
	for _, e := range r.events {
		if e.Ph == "b" {
			spans = append(spans, fmt.Sprintln(e.Name, e.Args.Tensor, e.Args.Bytes, e.Args.Line))
		}
	}
	if want := fmt.Sprintln("FromSlice float32[4 16] 256", line); len(spans) != 1 || spans[0] != want {
		t.Errorf("got spans %q, want only %q", spans, want)
	}
}

func TestTimelineStartsAndStopsMidway(t *testing.T) {
	ebbtest.Scope(t).Zeros(ebb.Uint8, 128)
	plain := ebb.NewScope()
	defer plain.Close()
	skipIfTracked(t)
	early := plain.Zeros(ebb.Uint8, 64)
	var trace bytes.Buffer
	stop := StartTimeline(&trace)
	early.Release()
	plain.Zeros(ebb.Uint8, 256)
	if err := errors.Join(stop(), stop()); err != nil {
		t.Fatal(err)
	}
	r := replayTrace(t, trace.Bytes())
	if untracked := r.events[0].Args.Untracked; untracked != 64 || r.peak != 128+256 || len(r.open) != 2 {
		t.Errorf("got %d untracked bytes, a peak of %d and open spans %v", untracked, r.peak, r.open)
	}
	if track.Everywhere() {
		t.Error("tracking is still on")
	}
}

func TestCounterDoesNotDipForAHandover(t *testing.T) {
	var trace bytes.Buffer
	a, b, c := &track.Origin{Serial: 1}, &track.Origin{Serial: 2}, &track.Origin{Serial: 3}
	e := newEncoder(bufio.NewWriter(&trace), 1, host, 0)
	e.write(&backlog{changes: []change{{a, 64, 0}, {a, -64, 10}, {b, 64, 20}, {b, -64, 30}, {c, 64, time.Second}}})
	if err := finish(time.Second, e); err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(replayTrace(t, trace.Bytes()).counts); got != "[0 64 0 64 64]" {
		t.Errorf("the counter reads %s", got)
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestStalledWriterHoldsUpNothing(t *testing.T) {
	s := ebbtest.Scope(t)
	var trace bytes.Buffer
	stalled, resume := make(chan struct{}), make(chan struct{})
	stall := sync.OnceFunc(func() { close(stalled); <-resume })
	stop := StartTimeline(writerFunc(func(p []byte) (int, error) {
		stall()
		return trace.Write(p)
	}))
	<-stalled
	for range maxBacklog/2 + 100 {
		s.Zeros(ebb.Uint8, 64).Release()
	}
	s.Zeros(ebb.Uint8, 128)
	line := nextLine()
	s.Zeros(ebb.Uint8, 4096).Release()
	s.Zeros(ebb.Uint8, 256)
	close(resume)
	if err := stop(); err != nil {
		t.Fatal(err)
	}
	r := replayTrace(t, trace.Bytes())
	if r.merged != 204 || r.peak != s.Stats().PeakBytes || r.counts[len(r.counts)-1] != 128+256 {
		t.Errorf("got %d merged, a peak of %d and %d at the end", r.merged, r.peak, r.counts[len(r.counts)-1])
	}
	if !strings.Contains(trace.String(), line) {
		t.Error("the storage that made the peak is missing")
	}
}

func TestBacklogIsBounded(t *testing.T) {
	r := newRecorders().of(host)
	for i := range int64(4 * maxBacklog) {
		o := &track.Origin{}
		r.observe(o, i+1)
		r.observe(o, -i-1)
	}
	if b := r.swap(backlog{}); len(b.changes) != maxBacklog || len(b.toPeak) != 1 || len(b.sincePeak) != 1 {
		t.Errorf("kept %d changes, and %d and %d sums", len(b.changes), len(b.toPeak), len(b.sincePeak))
	}
}

func TestWriterMayUseTensors(t *testing.T) {
	s := ebbtest.Scope(t)
	var trace bytes.Buffer
	stop := StartTimeline(writerFunc(func(p []byte) (int, error) {
		ebb.FromSlice(s, p).Release()
		return trace.Write(p)
	}))
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 500 {
				s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Relu(s.Ones(ebb.Float32, 16)) }).Release()
			}
		})
	}
	wg.Wait()
	if err := stop(); err != nil {
		t.Fatal(err)
	}
	results := 0
	for _, e := range replayTrace(t, trace.Bytes()).events {
		if e.Ph == "e" && e.Name == "Relu" {
			results++
		}
	}
	if results != 2000 {
		t.Errorf("got %d spans of Relu, want 2000", results)
	}
}

func TestWriteErrorsAreReturned(t *testing.T) {
	full := writerFunc(func([]byte) (int, error) { return 0, io.ErrClosedPipe })
	if err := StartTimeline(full)(); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("the timeline gave %v", err)
	}
	if err := WriteProfile(full); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("the profile gave %v", err)
	}
}

func BenchmarkSmallOperation(b *testing.B) {
	for _, mode := range []string{"plain", "tracked", "timeline"} {
		b.Run(mode, func(b *testing.B) {
			switch mode {
			case "tracked":
				defer Track()()
			case "timeline":
				defer func(stop func() error) { _ = stop() }(StartTimeline(io.Discard))
			}
			s := ebb.NewScope()
			defer s.Close()
			x := s.Ones(ebb.Float32, 16)
			for b.Loop() {
				s.Add(x, x).Release()
			}
		})
	}
}

func TestNilWriterGivesAnError(t *testing.T) {
	for _, err := range []error{StartTimeline(nil)(), WriteProfile(nil)} {
		if !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("got %v", err)
		}
	}
}
