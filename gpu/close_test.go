package gpu_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/gpu"
	"github.com/ebbml/ebb/internal/test/gputest"
	"github.com/ebbml/ebb/internal/test/testkit"
)

func TestNoDriverSaysWhatToInstall(t *testing.T) {
	gputest.Configure(t)
	if os.Getenv("EBB_VULKAN_SDK") != "" {
		t.Setenv("EBB_GPU", "")
		_, err := gpu.Open()
		testkit.WantError(t, err, gpu.ErrNotFound, "install", "only a software driver")
	}
	t.Setenv("VK_DRIVER_FILES", filepath.Join(t.TempDir(), "missing.json"))
	_, err := gpu.Open()
	testkit.WantError(t, err, gpu.ErrNotFound, "no Vulkan driver", "install")
}

func TestClosingTheDeviceDuringARun(t *testing.T) {
	gputest.Configure(t)
	if !testkit.IsAlone() {
		testkit.RunAlone(t) // the other tests keep the device open
		return
	}
	d, err := gpu.Open()
	testkit.Must(t, err)
	again, err := gpu.Open()
	testkit.Must(t, err)
	wantEqual(t, "the device that is opened again", again, d)
	testkit.Must(t, again.Close())

	s := testkit.Scope(t, ebb.WithDevice(d))
	kept := onesOf(s, mebibyte)
	x, closed := s.Clone(kept), make(chan error)
	for i, s := range s.Steps(-1, &x) {
		if x = s.Add(x, kept); i == 20 {
			go func() { closed <- d.Close() }()
		}
	}
	// The validation layer would report any object that was left, or was still in use.
	testkit.Must(t, <-closed)
	testkit.WantError(t, s.Err(), ebb.ErrDevice, d.Name()+" is closed")
	_, err = ebb.ToSlice[float32](kept)
	testkit.WantError(t, err, ebb.ErrDevice, "is closed")
	testkit.WantError(t, ebb.NewScope(ebb.WithDevice(d)).Close(), ebb.ErrDevice, "is closed")
	_ = s.Close()
	stats := ebb.ReadStatsOn(d)
	wantEqual(t, "the bytes that are left", stats.LiveBytes+stats.PooledBytes+d.Counters().ReservedBytes, 0)

	fresh, err := gpu.Open()
	testkit.Must(t, err)
	s = ebb.NewScope(ebb.WithDevice(fresh))
	testkit.WantValues[float32](t, onesOf(s, 8), 1, 1)
	testkit.Must(t, errors.Join(s.Close(), fresh.Close(), d.Close()))
}
