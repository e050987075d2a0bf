package torch

import (
	"path/filepath"
	"testing"

	"github.com/ebbml/ebb/internal/test/enginetest"
)

func TestAFileThatChanges(t *testing.T) {
	folder, name := filepath.Split(exported(t, "model.pt2"))
	enginetest.Changes(t, load, exported(t, "model.npz"), folder, name)
}
