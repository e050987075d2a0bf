package hub

import (
	"errors"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestCacheLayout(t *testing.T) {
	for _, mirror := range []bool{false, true} {
		f := newFakeHub(t)
		f.mirror = mirror
		repo := open(t)
		wantFile(t, repo, weights, weightsData)
		wantFile(t, repo, "empty", nil)
		if _, err := repo.File(t.Context(), "absent.json"); !errors.Is(err, ErrNotFound) || errors.Is(err, ErrUnreachable) {
			t.Errorf("a missing file gives %v", err)
		}
		if ref, _ := os.ReadFile(f.path("refs", "main")); string(ref) != commit1 {
			t.Errorf("refs/main holds %q", ref)
		}
		if runtime.GOOS == "windows" {
			continue // links, and so blobs, depend on the machine's settings
		}

		want := []string{
			"blobs/" + weightsHash, "blobs/e69de29bb2d1d6434b8b29ae775ad8c2e48c5391", // Git's empty blob
			"refs/main", "snapshots/" + commit1 + "/empty", "snapshots/" + commit1 + "/" + weights,
		}
		if want = append(want, ".listed/"+commit1, ".partial/"+commit1); !mirror {
			want = append(want, ".no_exist/"+commit1+"/absent.json")
		}
		if slices.Sort(want); !slices.Equal(files(f.path()), want) {
			t.Errorf("the cache holds %q, want %q", files(f.path()), want)
		}
		if target, _ := os.Readlink(filepath.Join(repo.Dir(), weights)); target != "../../blobs/"+weightsHash {
			t.Errorf("the weights link to %q", target)
		}
		if !isFile(filepath.Join(f.home, "hub", ".locks", "models--tide--tiny", weightsHash+".lock")) {
			t.Error("the lock is not where Python takes it")
		}
	}
}

func TestHasDownloadsNothing(t *testing.T) {
	f := newFakeHub(t)
	repo := open(t)
	for name, want := range map[string]bool{weights: true, "onnx/model.onnx": false} {
		if has, err := repo.Has(t.Context(), name); has != want || err != nil || f.count("GET", name) > 0 {
			t.Errorf("%s gives %v and %v, after %q", name, has, err, f.log)
		}
	}
	if has, err := (*Repo)(nil).Has(t.Context(), weights); has || err == nil {
		t.Errorf("a nil repo gives %v and %v", has, err)
	}
}

func TestCachedModelCostsOneQuestion(t *testing.T) {
	f := newFakeHub(t)
	for range 2 {
		f.log = nil
		repo := open(t)
		wantFile(t, repo, weights, weightsData)
		_, err := repo.File(t.Context(), "absent.json")
		wantError(t, err, "no such file")
	}
	if f.count() != f.count("HEAD", "/main/config.json") {
		t.Errorf("requests: %q", f.log)
	}
}

func TestWhatAMirrorLackedIsAbsentOffline(t *testing.T) {
	f := newFakeHub(t)
	f.mirror = true
	for _, offline := range []string{"0", "0", "1"} {
		t.Setenv("HF_HUB_OFFLINE", offline)
		repo := open(t)
		wantFile(t, repo, weights, weightsData)
		if _, err := repo.File(t.Context(), "absent.json"); !errors.Is(err, ErrNotFound) || errors.Is(err, ErrUnreachable) {
			t.Errorf("with HF_HUB_OFFLINE=%s, a missing file gives %v", offline, err)
		}
	}
	if f.count("HEAD", "absent.json") != 2 {
		t.Errorf("the mirror should be asked again while it can be: %q", f.log)
	}
}

func TestFilesComeFromOneCommit(t *testing.T) {
	f := newFakeHub(t)
	old := open(t)
	f.head = commit2
	wantFile(t, old, "config.json", []byte(commit1))
	wantFile(t, old, weights, weightsData)

	repo := open(t)
	wantFile(t, repo, "config.json", []byte(commit2))
	wantFile(t, repo, weights, weightsData)
	if n := f.count("store GET"); n != 1 && runtime.GOOS != "windows" {
		t.Errorf("unchanged weights were downloaded %d times", n)
	}
	t.Setenv("HF_HUB_OFFLINE", "1")
	wantFile(t, open(t), "config.json", []byte(commit2))
	wantFile(t, open(t, WithRevision(commit1)), "config.json", []byte(commit1))
}

func TestNamesAreEscaped(t *testing.T) {
	f := newFakeHub(t)
	wantFile(t, open(t, WithRevision("refs/pr/1")), "sub/a #1?.txt", []byte("odd"))
	if ref, _ := os.ReadFile(f.path("refs", "refs", "pr", "1")); string(ref) != commit2 {
		t.Errorf("the ref holds %q", ref)
	}
}

func TestModelWithoutConfig(t *testing.T) {
	f := newFakeHub(t)
	f.mirror = true
	f.setHook(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, "config.json") {
			return false
		}
		http.NotFound(w, r)
		return true
	})
	wantFile(t, open(t), weights, weightsData)
}

func answer(status int, headers ...string) hook {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		return true
	}
}

func hang(_ http.ResponseWriter, r *http.Request) bool {
	<-r.Context().Done()
	return true
}

func TestCacheOnlyAsksNothing(t *testing.T) {
	f := newFakeHub(t)
	_, err := Open(t.Context(), model, CacheOnly())
	wantError(t, err, "CacheOnly")
	wantFile(t, open(t), "config.json", []byte(commit1))
	asked := f.count("")
	f.head = commit2
	repo := open(t, CacheOnly())
	wantFile(t, repo, "config.json", []byte(commit1))
	if _, err := repo.File(t.Context(), weights); !errors.Is(err, ErrUnreachable) || f.count("") != asked {
		t.Errorf("a file not in the cache gives %v, after %d requests", err, f.count("")-asked)
	}
}

func TestWithoutTheHub(t *testing.T) {
	for cause, cutOff := range map[string]func(*testing.T, *fakeHub){
		"HF_HUB_OFFLINE": func(t *testing.T, _ *fakeHub) { t.Setenv("HF_HUB_OFFLINE", "yes") },
		"refused":        func(_ *testing.T, f *fakeHub) { f.hub.Close() },
		"503":            func(_ *testing.T, f *fakeHub) { f.setHook(answer(503)) },
		"timed out":      func(_ *testing.T, f *fakeHub) { f.setHook(hang) },
		"proxy":          func(_ *testing.T, f *fakeHub) { f.setHook(answer(200)) },
	} {
		t.Run(cause, func(t *testing.T) {
			f := newFakeHub(t)
			wantFile(t, open(t), weights, weightsData)
			cutOff(t, f)
			var timeout time.Duration
			if cause == "timed out" {
				timeout = 20 * time.Millisecond
			}
			repo := open(t, hurry(timeout))
			wantFile(t, repo, weights, weightsData)

			_, err := repo.File(t.Context(), "config.json")
			if wantError(t, err, cause); !errors.Is(err, ErrNotFound) || !errors.Is(err, ErrUnreachable) {
				t.Errorf("a file not in the cache gives %v", err)
			}
			_, err = Open(t.Context(), "tide/other", hurry(timeout))
			if wantError(t, err, cause); !errors.Is(err, ErrUnreachable) {
				t.Errorf("a model not in the cache gives %v", err)
			}
		})
	}
}

func TestADeletedRevisionIsNotServedFromTheCache(t *testing.T) {
	f := newFakeHub(t)
	wantFile(t, open(t), weights, weightsData)
	f.setHook(answer(404)) // a mirror's gap
	wantFile(t, open(t), weights, weightsData)
	f.setHook(answer(404, "X-Error-Code", "RevisionNotFound"))
	_, err := Open(t.Context(), model)
	wantError(t, err, "no such revision")
}

func TestRefusalsAreNamedAndNotRetried(t *testing.T) {
	for _, c := range []struct {
		want string
		hook hook
	}{
		{"unknown model", answer(401)},
		{"what the token in HF_TOKEN or the token file may read", answer(403)},
		{"has been disabled", answer(403, "X-Error-Message", "Access to this resource is disabled.")},
		{"unknown model", answer(404, "X-Error-Code", "RepoNotFound")},
		{"unknown model, or no such revision", answer(404)},
		{"no such revision", answer(404, "X-Error-Code", "RevisionNotFound")},
		{"gated", answer(401, "X-Error-Code", "GatedRepo")},
		{"rejects the token", answer(401, "X-Error-Message", "Invalid credentials in Authorization header")},
		{"try again in 1h0m0s", answer(429, "Retry-After", "3600")},
		{"try again in 4m0s", answer(429, "RateLimit", `"resolvers";r=0;t=240`)},
		{"try again in", answer(503, "Retry-After", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat))},
		{"a valid X-Repo-Commit", answer(200, "X-Repo-Commit", "../../outside")},
	} {
		f := newFakeHub(t)
		f.setHook(c.hook)
		_, err := Open(t.Context(), model)
		wantError(t, err, c.want)
		if errors.Is(err, ErrNotFound) || f.count("HEAD") != 1 || files(f.home) != nil {
			t.Errorf("%v: after requests %q, the cache holds %q", err, f.log, files(f.home))
		}
	}
}

func TestBadNamesReachNeitherDiskNorHub(t *testing.T) {
	f := newFakeHub(t)
	repo := open(t)
	f.log = nil
	for _, name := range []string{"./mistyped", "/no/such/folder", "a/b/c", "a/..", "../../x", `a\b`, "a--b", "a?b", "a b", "a\n", "a.git"} {
		_, err := Open(t.Context(), name)
		wantError(t, err, "no folder of that name")
	}
	for _, name := range []string{"", ".", "..", "../x", "a/../../x", "/x", `..\x`, "a//b", "a\r\nb"} {
		_, err := repo.File(t.Context(), name)
		wantError(t, err, "inside the model's folder")
		_, err = Open(t.Context(), model, WithRevision(name))
		wantError(t, err, "not the name of a branch")
	}
	if f.count() != 0 || files(f.home) != nil {
		t.Errorf("after requests %q, the cache holds %q", f.log, files(f.home))
	}
}

func TestLocalFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "mon modèle")
	put(t, filepath.Join(dir, "config.json"), []byte("{}"))
	repo, err := Open(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	wantFile(t, repo, "config.json", []byte("{}"))
	if _, err := repo.File(t.Context(), weights); !errors.Is(err, ErrNotFound) {
		t.Errorf("a missing file gives %v", err)
	}
	_, err = Open(t.Context(), filepath.Join(dir, "config.json"))
	wantError(t, err, "a model is a folder")
	if os.Symlink("gone", filepath.Join(dir, weights)) == nil {
		_, err = repo.File(t.Context(), weights)
		wantError(t, err, "broken symbolic link")
	}
}

func TestTokenStaysWithTheHub(t *testing.T) {
	f := newFakeHub(t)
	put(t, filepath.Join(f.home, "token"), []byte("\ufeffhf_saved\r\n"))
	wantFile(t, open(t), weights, weightsData)
	if f.count("hub ", "Bearer hf_saved") != f.count("hub ") || f.count("store ") != 1 || f.count("store ", "Bearer") != 0 {
		t.Errorf("requests: %q", f.log)
	}

	f.log = nil
	t.Setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
	if open(t); f.count() == 0 || f.count("Bearer") != 0 {
		t.Errorf("requests with the token disabled: %q", f.log)
	}

	hub := &url.URL{Scheme: "https", Host: "hub.example"}
	for _, other := range []string{"http://hub.example", "https://cdn.hub.example", "https://hub.example:8443", "https://hub.example.test"} {
		if u, _ := url.Parse(other); sameOrigin(u, hub) {
			t.Errorf("%s would get the token", other)
		}
	}
}

func TestSettings(t *testing.T) {
	clearEnv(t)
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	// Each variable overrides those before it.
	for _, c := range [][3]string{
		{"HF_TOKEN", " hf_x\n", ".cache/huggingface/hub"},
		{"XDG_CACHE_HOME", "~/x", "x/huggingface/hub"},
		{"HF_HOME", "~/h", "h/hub"},
		{"HF_HOME", "$HOME/v", "v/hub"},
		{"HF_HOME", "${HOME}/$never_set", "$never_set/hub"},
		{"HF_HUB_CACHE", filepath.Join(home, "c"), "c"},
	} {
		t.Setenv(c[0], c[1])
		if s, err := readSettings(); err != nil || s.cacheDir != filepath.Join(home, c[2]) || s.token != "hf_x" {
			t.Errorf("with %s: %+v, %v", c[0], s, err)
		}
	}
	for _, c := range [][2]string{{"HF_ENDPOINT", "hub.example"}, {"HF_TOKEN", "hf_x\nOther: header"}} {
		t.Setenv(c[0], c[1])
		_, err := readSettings()
		wantError(t, err, c[0])
	}
}

// The results are those of Python's ntpath.expandvars and posixpath.expandvars.
func TestVariablesInPaths(t *testing.T) {
	t.Setenv("TIDE", "x")
	t.Setenv("TIDE(86)", "y")
	for _, c := range [][3]string{
		{`%TIDE%\hf`, `x\hf`, `%TIDE%\hf`},
		{`%TIDE(86)%/${TIDE(86)}/$TIDE`, `y/y/x`, `%TIDE(86)%/y/x`},
		{`%never_set%TIDE%`, `%never_set%TIDE%`, `%never_set%TIDE%`},
		{`5%%/$$TIDE/$TIDE-a`, `5%/$TIDE/$TIDE-a`, `5%%/$x/x-a`},
		{`'$TIDE'/$TIDE/O'Neil/$TIDE`, `'$TIDE'/x/O'Neil/$TIDE`, `'x'/x/O'Neil/x`},
	} {
		if windows, unix := expandVariables(c[0], "windows"), expandVariables(c[0], "linux"); windows != c[1] || unix != c[2] {
			t.Errorf("%s gave %s and %s, want %s and %s", c[0], windows, unix, c[1], c[2])
		}
	}
}

func TestARepoThatWasNeverOpened(t *testing.T) {
	for _, repo := range []*Repo{nil, {}} {
		if _, err := repo.File(t.Context(), "hub.go"); err == nil || !strings.Contains(err.Error(), "never opened") {
			t.Errorf("%v gives %v", repo, err)
		}
	}
}
