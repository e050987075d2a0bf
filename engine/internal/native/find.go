package native

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const pythonTimeout = 10 * time.Second

// find returns the library's file. A place that the user named is the only one tried.
func (l *Library) find(named string) (string, error) {
	source := "the option"
	if named == "" {
		named, source = os.Getenv(l.Variable), l.Variable
	}
	if named != "" {
		if info, err := os.Stat(named); err == nil && !info.IsDir() {
			return filepath.Abs(named)
		}
		if path := l.firstIn(l.within(named)); path != "" {
			return filepath.Abs(path)
		}
		return "", fmt.Errorf("%w: %s names %q, which holds no %s; to install it: %s", ErrNotFound, source, named, l.Files[0], l.Install)
	}
	for _, folders := range []func() []string{l.activeEnvironments, l.pythonPackages, systemFolders} {
		if path := l.firstIn(folders()); path != "" {
			return filepath.Abs(path)
		}
	}
	return "", fmt.Errorf("%w in the active Python or conda environment or on the system's path; set %s, or install it: %s", ErrNotFound, l.Variable, l.Install)
}

// within lists where the library may be in a folder, a package or an environment.
func (l *Library) within(root string) []string {
	lib := filepath.Join(root, "lib")
	folders := []string{root, lib, filepath.Join(root, filepath.Base(l.Package)), filepath.Join(root, l.Package)}
	for _, python := range matches(lib, "python*") {
		folders = append(folders, filepath.Join(python, "site-packages", l.Package))
	}
	return folders
}

func (l *Library) activeEnvironments() (folders []string) {
	for _, variable := range []string{"VIRTUAL_ENV", "CONDA_PREFIX"} {
		if root := os.Getenv(variable); root != "" {
			folders = append(folders, l.within(root)...)
		}
	}
	return folders
}

// pythonPackages asks the Python on the path, since only it knows its folders.
func (l *Library) pythonPackages() (folders []string) {
	ctx, cancel := context.WithTimeout(context.Background(), pythonTimeout)
	defer cancel()
	out, _ := exec.CommandContext(ctx, "python3", "-c", "import sys; print(*sys.path, sep='\\n')").Output()
	for folder := range strings.SplitSeq(string(out), "\n") {
		if filepath.IsAbs(folder) {
			folders = append(folders, filepath.Join(folder, l.Package))
		}
	}
	return folders
}

func systemFolders() []string {
	folders := slices.Concat(filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")), filepath.SplitList(os.Getenv("DYLD_LIBRARY_PATH")),
		[]string{"/usr/local/lib", "/opt/homebrew/lib", "/usr/lib64", "/usr/lib"}, matches("/usr/lib", "*-linux-gnu"))
	return slices.DeleteFunc(folders, func(folder string) bool { return folder == "" })
}

func (l *Library) firstIn(folders []string) string {
	for _, folder := range folders {
		for _, pattern := range l.Files {
			if found := matches(folder, pattern); len(found) > 0 {
				return found[0]
			}
		}
	}
	return ""
}

// matches is Glob for a folder whose own name is no pattern.
func matches(folder, pattern string) (paths []string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if ok, _ := filepath.Match(pattern, entry.Name()); ok {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths
}
