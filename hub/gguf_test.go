package hub

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// ggufHub serves small GGUF files of models/llama under other names.
func ggufHub(t *testing.T, sources map[string]string) *fakeHub {
	f := newFakeHub(t)
	f.setHook(func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasPrefix(r.URL.Path, "/api/models/"+model+"/") {
			var siblings []map[string]string
			for name := range sources {
				siblings = append(siblings, map[string]string{"rfilename": name})
			}
			return json.NewEncoder(w).Encode(map[string]any{"sha": commit1, "siblings": siblings}) == nil
		}
		_, name, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"+model+"/resolve/"), "/")
		w.Header().Set("X-Repo-Commit", commit1)
		data, err := os.ReadFile("../models/llama/testdata/gguf/" + sources[name] + ".gguf")
		if err != nil {
			return answer(http.StatusNotFound, "X-Error-Code", "EntryNotFound")(w, r)
		}
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(data)))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
		return true
	})
	return f
}

var quantized = map[string]string{
	"tiny-Q4_K_M.gguf": "llama", "tiny-Q4_K_S.gguf": "mistral", "tiny.q8_0.gguf": "qwen2", "mmproj-tiny-Q8_0.gguf": "yarn",
	"tiny-BF16.gguf": "mistral", "tiny-F16.gguf": "qwen2",
	"Q6_K/tiny-Q6_K-00001-of-00003.gguf": "split-00001-of-00003", "Q6_K/tiny-Q6_K-00002-of-00003.gguf": "split-00002-of-00003",
	"Q6_K/tiny-Q6_K-00003-of-00003.gguf": "split-00003-of-00003",
	// Some repositories keep the original's, which must not be read.
	"config.json": "yarn", "generation_config.json": "yarn",
}

func modelType(t *testing.T, name string) (string, error) {
	repo, err := Open(t.Context(), name, hurry(0))
	if err != nil {
		return "", err
	}
	data, err := fs.ReadFile(repo.FS(t.Context()), "config.json")
	if err != nil {
		return "", err
	}
	var config map[string]any
	err = json.Unmarshal(data, &config)
	return fmt.Sprint(config["model_type"]), err
}

func TestANameChoosesOneGGUFFile(t *testing.T) {
	for name, want := range map[string]string{
		model: "llama", model + ":latest": "llama", model + ":Q4_K_S": "mistral", model + ":Q8_0": "qwen2", model + ":f16": "qwen2",
		model + ":Q6_K": "qwen3", model + "/tiny-Q4_K_S.gguf": "mistral", model + ":tiny-Q4_K_S.gguf": "mistral",
		model + "/Q6_K/tiny-Q6_K-00002-of-00003.gguf": "qwen3", "hf.co/" + model + ":Q8_0": "qwen2",
		"https://huggingface.co/" + model + "/resolve/main/tiny.q8_0.gguf?download=true": "qwen2",
	} {
		f := ggufHub(t, quantized)
		if got, err := modelType(t, name); got != want {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, want)
		}
		if got := f.count("GET", "/resolve/"); got != map[bool]int{false: 1, true: 3}[want == "qwen3"] {
			t.Errorf("%s: it downloaded %d files", name, got)
		}
		t.Setenv("HF_HUB_OFFLINE", "1")
		if got, err := modelType(t, name); got != want {
			t.Errorf("%s, offline: got %s, %v; want %s", name, got, err, want)
		}
	}
}

func TestANameThatChoosesNoGGUFFile(t *testing.T) {
	f := ggufHub(t, quantized)
	for name, want := range map[string]string{
		model + ":Q2_K":      "none of its GGUF files is Q2_K; name one of these, as MODEL/FILE.gguf: Q6_K/tiny-Q6_K-00001-of-00003.gguf, tiny-BF16.gguf,",
		model + ":tiny":      "6 of its GGUF files are tiny",
		model + "/nope.gguf": "nope.gguf: no such file",
		model + "/../x.gguf": "not a hub name",
		"nope.gguf":          "there is no file of that name, and it is not a hub name",
		"./nope.gguf":        "there is no file of that name",
	} {
		_, err := modelType(t, name)
		if wantError(t, err, want); errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: %v says that the model has no config.json", name, err)
		}
	}
	if n := f.count("GET", "/resolve/"); n != 0 {
		t.Errorf("it downloaded %d files", n)
	}
}

func TestAnotherFileIsNotTakenOffline(t *testing.T) {
	ggufHub(t, quantized)
	if _, err := modelType(t, model+":Q8_0"); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HF_HUB_OFFLINE", "1")
	for _, name := range []string{model, model + ":Q4_K_S"} {
		if got, err := modelType(t, name); !errors.Is(err, ErrUnreachable) {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestGGUFFilesInAFolder(t *testing.T) {
	for names, want := range map[string]string{
		"a.gguf ._a.gguf mmproj-a.gguf config.json":             "a.gguf",
		"a.gguf a-00001-of-00002.gguf a-00002-of-00002.gguf":    "a.gguf",
		"a.gguf config.json model.safetensors":                  "",
		"a-Q4_K_M.gguf b-Q8_0.gguf":                             "it has 2 GGUF files",
		"a-00001-of-00002.gguf a-00002-of-00002.gguf README.md": "a-00001-of-00002.gguf",
	} {
		dir := t.TempDir()
		for name := range strings.FieldsSeq(names) {
			put(t, filepath.Join(dir, name), nil)
		}
		repo, err := Open(t.Context(), dir)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := repo.GGUF(t.Context()); err != nil && want != "" {
			wantError(t, err, want)
		} else if got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", names, got, err, want)
		}
	}
}
