package gpu

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
)

func TestChoose(t *testing.T) {
	infos := []Info{
		{Name: "gpu:0", Model: "llvmpipe", Kind: Software, Memory: 64},
		{Name: "gpu:1", Model: "built in", Kind: Integrated, Memory: 32},
		{Name: "gpu:2", Model: "small", Kind: Discrete, Memory: 8},
		{Name: "gpu:3", Model: "large", Kind: Discrete, Memory: 16},
		{Name: "gpu:4", Model: "old", Kind: Discrete, Memory: 24, Unusable: errors.New("it lacks teeth")},
	}
	for _, c := range []struct {
		infos             []Info
		name, setting     string
		chosen, complaint string
	}{
		{infos, "gpu", "", "gpu:3", ""},
		{infos[:2], "gpu", "", "gpu:1", ""},
		{infos, "gpu", "2", "gpu:2", ""},
		{infos, "gpu", "software", "gpu:0", ""},
		{infos, "gpu:1", "2", "gpu:1", ""},
		{infos, "gpu:software", "", "gpu:0", ""},
		{infos[:1], "gpu", "", "", "only a software driver"},
		{infos, "gpu:4", "", "", "it lacks teeth"},
		{infos, "cuda", "", "", `"cuda"; the devices are gpu:0 (llvmpipe), gpu:1`},
		{infos, "gpu", "9", "", "EBB_GPU=9"},
	} {
		t.Setenv("EBB_GPU", c.setting)
		i, err := choose(c.infos, c.name)
		if c.chosen != "" && (err != nil || c.infos[i].Name != c.chosen) || c.chosen == "" && (!errors.Is(err, ErrNotFound) || !strings.Contains(err.Error(), c.complaint)) {
			t.Errorf("%s with EBB_GPU=%s: got %d and %v, want %s%s", c.name, c.setting, i, err, c.chosen, c.complaint)
		}
	}
}

func TestNoLoaderSaysWhatToInstall(t *testing.T) {
	t.Setenv("EBB_VULKAN_LOADER", filepath.Join(t.TempDir(), "missing"))
	if _, err := Open(); !errors.Is(err, ErrNotFound) || !strings.Contains(err.Error(), "install") {
		t.Errorf("got %v", err)
	}
}
