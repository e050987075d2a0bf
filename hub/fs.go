package hub

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/ebbml/ebb/internal/files/gguf"
)

// FromFS returns the model in a file system, such as an [embed.FS] or a zip archive. The model may
// be at the top, or in a folder if there is only one model. Loading it writes nothing to disk.
//
// Whatever is wrong with fsys is reported when the model is loaded.
func FromFS(fsys fs.FS) *Repo {
	if fsys == nil {
		return &Repo{name: "nil", err: errors.New("the file system is nil")}
	}
	return fromFS(fmt.Sprintf("%T", fsys), fsys)
}

// FromBytes is [FromFS] for files in memory, by names such as "config.json" and
// "1_Pooling/config.json". It does not copy their contents, which must not change.
func FromBytes(files map[string][]byte) *Repo {
	const label = "bytes"
	fsys := fstest.MapFS{}
	for given, data := range files {
		// A file that was skipped for its spelling could change the model's results.
		name := path.Clean(strings.ReplaceAll(given, `\`, "/"))
		if name == "." || !fs.ValidPath(name) {
			return &Repo{name: label, err: fmt.Errorf(`%q is not a path inside the model's folder, such as "config.json"`, given)}
		} else if fsys[name] != nil {
			return &Repo{name: label, err: fmt.Errorf("%q is given twice", name)}
		}
		fsys[name] = &fstest.MapFile{Data: data, Mode: 0o444}
	}
	return fromFS(label, fsys)
}

func fromFS(label string, fsys fs.FS) *Repo {
	folders := modelFolders(fsys, hasLandmark)
	if folders == nil {
		folders = modelFolders(fsys, func(fsys fs.FS, dir string) bool { return len(ggufModels(topFiles(fsys, dir))) > 0 })
	}
	switch {
	case len(folders) > 1:
		return &Repo{name: label, err: fmt.Errorf("there are %d models, such as %q and %q: choose one with fs.Sub(fsys, %q)",
			len(folders), folders[0], folders[1], folders[0])}
	case len(folders) == 1 && folders[0] != ".":
		sub, err := fs.Sub(fsys, folders[0])
		return &Repo{name: label + ":" + folders[0], fsys: sub, err: err, gguf: new(ggufChoice), base: new(baseChoice)}
	}
	return &Repo{name: label, fsys: fsys, gguf: new(ggufChoice), base: new(baseChoice)}
}

// landmarks are the files that mark the top of a model's folder.
var landmarks = []string{"config.json", "modules.json", "tokenizer.json", "vocab.txt", "model.safetensors", "model.safetensors.index.json", adapterConfig}

func hasLandmark(fsys fs.FS, dir string) bool {
	return slices.ContainsFunc(landmarks, func(name string) bool {
		_, err := fs.Lstat(fsys, path.Join(dir, name))
		return err == nil
	})
}

// maxFoldersSearched ends the search of a file system that is much more than a model.
const maxFoldersSearched = 1000

// modelFolders lists the outermost folders that hold a model.
func modelFolders(fsys fs.FS, holdsModel func(fsys fs.FS, dir string) bool) (found []string) {
	searched := 0
	_ = fs.WalkDir(fsys, ".", func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return nil //nolint:nilerr // a folder that cannot be listed offers no model
		}
		if searched++; searched > maxFoldersSearched {
			found = nil
			return fs.SkipAll
		}
		if holdsModel(fsys, dir) {
			found = append(found, dir)
			return fs.SkipDir
		}
		return nil
	})
	return found
}

// FS returns the model's files. For a model on the hub, opening a file downloads it if need be,
// under ctx, and folders cannot be listed.
//
// An error matches [fs.ErrNotExist] only if the model surely lacks the file. A file that is on disk
// opens as an [*os.File].
//
// For a model in a GGUF file, it has that file and what its metadata stands for: config.json,
// generation_config.json, tokenizer.json and tokenizer_config.json. It hides the files beside it.
//
// For a LoRA adapter, it has the settings and the tokenizer of [Repo.Base] where the adapter has none.
func (r *Repo) FS(ctx context.Context) fs.FS { return view{ctx, r} }

type view stored

func (v view) Open(name string) (fs.File, error) { return throughBase(v, name, fs.FS.Open) }

func (v view) Stat(name string) (fs.FileInfo, error) { return throughBase(v, name, fs.Stat) }

// translated does something to a file that is stored, or that a GGUF file stands for.
func translated[T any](v view, name string, do func(fs.FS, string) (T, error)) (result T, err error) {
	r := v.repo
	if r.check() != nil || !isRelativePath(name) || isGGUF(name) {
		return do(stored(v), name)
	}
	file, err := r.GGUF(v.ctx)
	if err != nil {
		return result, err
	} else if file == "" || file == name {
		result, err = do(stored(v), name)
		// A slow hub may not have listed its files in time, and now that is worth a wait.
		if name == "config.json" && isAbsent(err) && r.remote != nil && r.remote.lateListing(v.ctx) {
			return translated(v, name, do)
		}
		return result, err
	}
	if gguf.InFolder(name) {
		folder, err := r.ggufFolder(v.ctx, file)
		if err != nil {
			return result, err
		}
		return do(folder, name)
	}
	return result, &fs.PathError{Op: r.describe() + ": file", Path: name, Err: ErrNotFound}
}

// stored is the files that a Repo really has.
type stored struct {
	ctx  context.Context
	repo *Repo
}

func (v stored) Open(name string) (fs.File, error) {
	return access(v, name, fs.FS.Open, func(path string) (fs.File, error) { return os.Open(path) })
}

func (v stored) Stat(name string) (fs.FileInfo, error) { return access(v, name, fs.Stat, os.Stat) }

// access does something to a file in one of two ways, as it is in a file system or on disk.
func access[T any](v stored, name string, inFS func(fs.FS, string) (T, error), onDisk func(string) (T, error)) (result T, err error) {
	r := v.repo
	switch err = r.check(); {
	case err != nil:
	case name != "." && !isRelativePath(name):
		err = errBadName
	case r.fsys != nil:
		if result, err = inFS(r.fsys, name); errors.Is(err, fs.ErrNotExist) {
			err = ErrNotFound
			if target, linkErr := fs.ReadLink(r.fsys, name); linkErr == nil {
				err = brokenLink(target)
			}
		}
	case r.remote != nil && name == ".":
		err = fmt.Errorf("a model on the hub cannot be listed: %w", errors.ErrUnsupported)
	default:
		var path string
		if path, err = r.locate(v.ctx, name); err == nil {
			result, err = onDisk(path)
		}
	}
	if err != nil {
		var none T
		return none, &fs.PathError{Op: r.describe() + ": file", Path: name, Err: notAsAbsent(err)}
	}
	return result, nil
}
