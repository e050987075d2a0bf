package track_test

import (
	"errors"
	"fmt"
	"log"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/nn"
)

// nextLine returns the file and line below its call.
func nextLine() string {
	_, file, line, _ := runtime.Caller(1)
	return fmt.Sprintf("%s:%d", file, line+1)
}

func wantLines(t *testing.T, err error, made, released string) {
	t.Helper()
	if want := fmt.Sprintf("at %s, and it was released at %s", made, released); !errors.Is(err, ebb.ErrReleased) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want ErrReleased with %q", err, want)
	}
}

func TestErrReleasedNamesBothLines(t *testing.T) {
	s := ebbtest.Scope(t)
	t.Run("Release", func(t *testing.T) {
		made := nextLine()
		x := s.Zeros(ebb.Float32, 2)
		released := nextLine()
		x.Release()
		s.Zeros(ebb.Float32, 2) // reuses the handle's memory
		wantLines(t, s.Relu(x).Err(), made, released)
	})
	t.Run("Close", func(t *testing.T) {
		child := s.Child()
		made := nextLine()
		x := child.Zeros(ebb.Float32, 2)
		released := nextLine()
		_ = child.Close()
		wantLines(t, x.Err(), made, released)
	})
	t.Run("Do", func(t *testing.T) {
		var x ebb.Tensor
		var made string
		released := nextLine()
		_ = s.Do(func(s ebb.Scope) error {
			made = nextLine()
			x = s.Zeros(ebb.Float32, 2) //ebbvet:ignore the mistake under test
			return nil
		})
		wantLines(t, x.Err(), made, released)
	})
	t.Run("Steps", func(t *testing.T) {
		var x ebb.Tensor
		var made string
		released := nextLine()
		for _, s := range s.Steps(1) {
			made = nextLine()
			x = s.Zeros(ebb.Float32, 2) //ebbvet:ignore the mistake under test
		}
		wantLines(t, x.Err(), made, released)
	})
}

// inOwnProcess reruns the test, which may then leak. It reports whether this is that run.
func inOwnProcess(t *testing.T, track string) bool {
	t.Helper()
	if testkit.IsAlone() {
		return true
	}
	testkit.RunAlone(t, "EBB_TRACK="+track)
	return false
}

func TestEnvironment(t *testing.T) {
	for value, tracked := range map[string]bool{"1": true, "0": false, "": false} {
		t.Run("EBB_TRACK="+value, func(t *testing.T) {
			if !inOwnProcess(t, value) {
				return
			}
			s := ebb.NewScope()
			made := nextLine()
			x := s.Zeros(ebb.Float32)
			_ = s.Close()
			if err := x.Err(); !errors.Is(err, ebb.ErrReleased) || strings.Contains(err.Error(), made) != tracked {
				t.Errorf("got %v", err)
			}
		})
	}
}

type logLines chan string

func (l logLines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

// wantWarning collects garbage after drop, and expects one warning with the line
// that drop returns, although a collection frees what was dropped.
func wantWarning(t *testing.T, message string, drop func() (line string)) {
	t.Helper()
	logged := make(logLines, 16)
	log.SetOutput(logged)
	slog.SetLogLoggerLevel(slog.LevelWarn)

	// What is freed properly is not reported.
	s := ebb.NewScope(ebb.Track())
	s.Zeros(ebb.Uint8, 64).Detach().Release()
	s.Adopt(s.Zeros(ebb.Uint8, 64).Detach())
	_ = s.Close()

	line := drop()
	var got []string
	for quiet, start := 0, time.Now(); quiet < 5 && time.Since(start) < 20*time.Second; {
		ebb.Collect()
		select {
		case text := <-logged:
			got = append(got, text)
		case <-time.After(10 * time.Millisecond):
			quiet += min(len(got), 1)
		}
	}
	if len(got) != 1 || !strings.Contains(got[0], "WARN ebb: "+message) || !strings.Contains(got[0], line) {
		t.Errorf("got %q, want one warning that %s at %s", got, message, line)
	}
	if stats := ebb.ReadStats(); stats.LiveBytes != 0 || stats.CollectedTensors != 1 {
		t.Errorf("the collection left something: %+v", stats)
	}
}

func TestDroppedScopeIsReported(t *testing.T) {
	if inOwnProcess(t, "") {
		wantWarning(t, "a scope was dropped without Close", func() string {
			line := nextLine()
			s := ebb.NewScope(ebb.Track()) //ebbvet:ignore the mistake under test
			s.Zeros(ebb.Uint8, 256)
			return line
		})
	}
}

func TestDroppedModelIsReportedAtTheUsersLine(t *testing.T) {
	if inOwnProcess(t, "") {
		parent := ebb.NewScope(ebb.Track())
		defer parent.Close()
		build := func(s ebb.Scope) (nn.Block, error) { return &nn.Linear{Weight: s.Zeros(ebb.Float32, 8, 8)}, nil }
		wantWarning(t, "a scope was dropped without Close", func() string {
			line := nextLine()
			_, _ = infer.NewModel(parent, build)
			return line
		})
	}
}

func TestDroppedTensorIsReported(t *testing.T) {
	if inOwnProcess(t, "1") {
		wantWarning(t, "a detached tensor was dropped without Release", func() string {
			s := ebb.NewScope()
			defer s.Close()
			line := nextLine()
			s.Zeros(ebb.Uint8, 256).Detach() //ebbvet:ignore the mistake under test
			return line
		})
	}
}
