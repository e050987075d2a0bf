package tensorflow_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/exported"
)

// orderVariable makes the test binary open the engines that it lists, and end.
const orderVariable = "EBB_TEST_ORDER"

func TestMain(m *testing.M) {
	order := strings.Fields(os.Getenv(orderVariable))
	if len(order) == 0 {
		os.Exit(m.Run())
	}
	for _, name := range order {
		fmt.Print(try(exported.Named(name)), " ")
	}
}

func try(e *exported.Engine) string {
	opened, err := e.Open()
	switch {
	case errors.Is(err, engine.ErrNotFound):
		return "missing"
	case errors.Is(err, engine.ErrConflict) && strings.Contains(err.Error(), "open "+e.Name+" first"):
		return "refused"
	case err != nil:
		return err.Error()
	}
	s := ebb.NewScope(ebb.WithEngine(opened))
	defer s.Close()
	x := s.Ones(ebb.Float32, 4, 4)
	if sum, err := ebb.Item[float32](s.Sum(s.MatMul(x, x))); sum != 64 {
		return fmt.Sprint(sum, err)
	}
	return "works"
}

// Where two outcomes are allowed, which one comes depends on who built the libraries.
func TestSharingAProcess(t *testing.T) {
	open(t)
	if testing.Short() {
		t.Skip("it loads several libraries")
	}
	for order, want := range map[string][]string{
		"torch tensorflow torch":      {"works refused works"},
		"tensorflow mxnet tensorflow": {"works works works", "works refused works"},
		"mxnet tensorflow mxnet":      {"works works works", "works refused works"},
	} {
		t.Run(order, func(t *testing.T) {
			child := exec.CommandContext(t.Context(), os.Args[0])
			child.Env = append(os.Environ(), orderVariable+"="+order)
			out, err := child.Output()
			got := strings.TrimSpace(string(out))
			if strings.Contains(got, "missing") && os.Getenv("EBB_REQUIRE_ENGINES") == "" {
				t.Skip("an engine is not installed")
			}
			if err != nil || !slices.Contains(want, got) {
				t.Errorf("got %q, %v; want one of %q", got, err, want)
			}
		})
	}
}
