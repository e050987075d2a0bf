package torch

import (
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/enginetest"
	"github.com/ebbml/ebb/internal/test/testkit"
)

var must = testkit.Must

func open(t testing.TB) ebb.Engine {
	t.Helper()
	e, err := Open()
	enginetest.Need(t, err)
	return e
}

func python(t testing.TB) string {
	t.Helper()
	return enginetest.TorchPython(t, Find)
}

func exported(t testing.TB, name string) string {
	t.Helper()
	return enginetest.TorchFile(t, Find, name)
}
