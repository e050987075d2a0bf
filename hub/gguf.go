package hub

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/ebbml/ebb/internal/files/gguf"
	"github.com/ebbml/ebb/internal/files/tensorfile"
)

// A ggufChoice is the GGUF file that a Repo stands for, if any.
type ggufChoice struct {
	tag string // such as "Q4_K_M", or ""

	mu      sync.Mutex
	settled bool
	file    string
	folder  *gguf.Folder
	read    fs.FileInfo // of the file, when folder was made from it
}

func isGGUF(name string) bool { return strings.EqualFold(path.Ext(name), ".gguf") }

// isGGUFFile also looks inside, since Ollama names its files after their hashes.
func isGGUFFile(path string) bool {
	f, _, err := tensorfile.Open(path)
	if err != nil {
		return isGGUF(path)
	}
	defer f.Close()
	return isGGUF(path) || tensorfile.KindOf(f) == tensorfile.GGUF
}

// GGUF returns the name of the GGUF file that holds the model, for [Repo.File] or [Repo.FS].
// Of a split file it names the first part. For any other kind of model it returns "".
// It downloads no file.
func (r *Repo) GGUF(ctx context.Context) (string, error) {
	name, err := r.chooseGGUF(ctx)
	if err != nil {
		return "", fmt.Errorf("%s: %w", r.describe(), err)
	}
	return name, nil
}

func (r *Repo) chooseGGUF(ctx context.Context) (string, error) {
	if err := r.check(); err != nil {
		return "", err
	}
	c := r.gguf
	c.mu.Lock()
	file, settled := c.file, c.settled
	c.mu.Unlock()
	if settled || file != "" {
		return file, nil
	}
	names, final, err := r.names(ctx)
	if err == nil {
		file, err = pickGGUF(names, c.tag, r.remote != nil)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && c.file == "" {
		c.file, c.settled = file, final
	}
	return c.file, err
}

// names lists enough of the model's files to tell whether it is a GGUF file, and reports whether
// the answer holds for good.
func (r *Repo) names(ctx context.Context) (names []string, final bool, err error) {
	if r.remote == nil {
		fsys := r.fsys
		if fsys == nil {
			fsys = os.DirFS(r.dir)
		}
		return topFiles(fsys, "."), r.fsys != nil, nil
	}
	if r.gguf.tag == "" && isFile(filepath.Join(r.dir, "config.json")) && isFile(filepath.Join(r.dir, "model.safetensors")) {
		return nil, true, nil
	}
	if !r.remote.unconfirmed || !isDir(r.dir) {
		r.remote.keepListing(ctx)
	}
	l := r.remote.cache.listing(r.remote.commit)
	if l == nil && r.gguf.tag != "" {
		l, err = r.remote.awaitListing(ctx)
	}
	if l != nil {
		return slices.Collect(maps.Keys(l)), true, nil
	}
	if names, _ = filesIn(r.dir, 0); err != nil && !slices.ContainsFunc(names, isGGUF) {
		return nil, false, fmt.Errorf("listing its files to find %q: %w", r.gguf.tag, err)
	}
	return names, false, nil
}

func topFiles(fsys fs.FS, dir string) (names []string) {
	entries, _ := fs.ReadDir(fsys, dir) // a folder that cannot be listed may still have config.json
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

// defaultTags are llama.cpp's choices, in order.
var defaultTags = []string{"Q4_K_M", "Q8_0"}

// notAModel matches the GGUF files that go beside a model, and macOS's notes on files.
var notAModel = regexp.MustCompile(`(?i)^\._|mmproj|imatrix\.gguf$|^imatrix[-._]|^(mtp|dflash|eagle3|dspark)-`)

var firstPart = regexp.MustCompile(`-00001-of-\d{5}(\.\w+)$`)

// ggufModels returns the GGUF files among names, sorted and each model once.
func ggufModels(names []string) []string {
	byWholeName := map[string]string{}
	for _, name := range names {
		if isGGUF(name) && isRelativePath(name) && !notAModel.MatchString(path.Base(name)) {
			first := gguf.FirstPart(name)
			// Some repositories have a model both whole and split.
			if whole := firstPart.ReplaceAllString(first, "$1"); byWholeName[whole] != whole {
				byWholeName[whole] = first
			}
		}
	}
	return slices.Sorted(maps.Values(byWholeName))
}

// pickGGUF returns the file that a tag stands for. With no tag it returns "" if there is a model of
// another format. One repository on the hub is one model, but a folder may hold any mixture, so
// only the former has a default.
func pickGGUF(names []string, tag string, onHub bool) (string, error) {
	files := ggufModels(names)
	tags := []string{tag}
	if tag == "" {
		switch otherWeights := slices.ContainsFunc(names, func(name string) bool {
			return slices.Contains([]string{".safetensors", ".onnx"}, path.Ext(name)) || name == "onnx"
		}); {
		case len(files) == 0, otherWeights && slices.Contains(names, "config.json"):
			return "", nil
		case len(files) == 1:
			return files[0], nil
		case onHub:
			tags = defaultTags
		default:
			tags = nil
		}
	}
	for _, tag := range tags {
		word := regexp.MustCompile(`(?i)(^|[-./_])` + regexp.QuoteMeta(tag) + `[-.]`)
		if tagged := slices.DeleteFunc(slices.Clone(files), func(name string) bool { return !word.MatchString(name) }); len(tagged) == 1 {
			return tagged[0], nil
		} else if len(tagged) > 1 {
			return "", choose(fmt.Sprintf("%d of its GGUF files are %s", len(tagged), tag), tagged)
		}
	}
	switch {
	case len(files) == 0:
		return "", fmt.Errorf("it has no GGUF file for the tag %q to choose", tag)
	case tag != "":
		return "", choose(fmt.Sprintf("none of its GGUF files is %s", tag), files)
	}
	return "", choose(fmt.Sprintf("it has %d GGUF files", len(files)), files)
}

func choose(problem string, files []string) error {
	const most = 40
	list := strings.Join(files[:min(len(files), most)], ", ")
	if len(files) > most {
		list += fmt.Sprintf(" and %d more", len(files)-most)
	}
	return errors.New(problem + "; name one of these, as MODEL/FILE.gguf: " + list)
}

// ggufFolder returns the small files that a GGUF file stands for.
func (r *Repo) ggufFolder(ctx context.Context, name string) (fs.FS, error) {
	files := stored{ctx, r}
	info, err := files.Stat(name)
	if err != nil {
		// That the file is missing does not mean that the model has no such settings.
		return nil, hideAbsence(err)
	}
	c := r.gguf
	c.mu.Lock()
	folder, read := c.folder, c.read
	c.mu.Unlock()
	if folder != nil && (r.fsys != nil || os.SameFile(info, read)) && info.Size() == read.Size() && info.ModTime().Equal(read.ModTime()) {
		return folder, nil
	}
	f, err := gguf.Open(files, name)
	if err != nil {
		return nil, hideAbsence(err)
	}
	defer f.Close()
	folder = f.Folder()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.folder, c.read = folder, info
	return folder, nil
}
