// Package hub finds a model's files, on the Hugging Face hub, in a local folder, in an
// [fs.FS] or in memory. A GGUF file stands for the folder that it was converted from.
//
// Downloads go into the cache that Python's huggingface_hub uses, so either can
// read what the other fetched. The package honours HF_HOME, HF_HUB_CACHE,
// HF_ENDPOINT, HF_TOKEN and HF_HUB_OFFLINE, and prints nothing.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/ebbml/ebb/internal/files/gguf"
)

// Progress describes a download under way.
type Progress struct {
	File        string // its name in the model's folder
	Done, Total int64  // in bytes; Done starts above zero when a download resumes, and Total is -1 while a mirror gives none
}

// An Option changes how [Open] finds a model. A local folder uses options only for the base
// model of an adapter.
type Option func(*options)

type options struct {
	revision  string
	progress  func(Progress)
	patience  patience
	cacheOnly bool
}

// WithRevision picks a branch, a tag or a full commit hash in place of "main".
func WithRevision(revision string) Option {
	return func(o *options) { o.revision = revision }
}

// WithProgress has report called, on the goroutine that asked for the file, as
// a download starts and as bytes arrive. A cached file causes no call.
func WithProgress(report func(Progress)) Option {
	return func(o *options) { o.progress = report }
}

// CacheOnly makes no request, as HF_HUB_OFFLINE does for the whole process.
func CacheOnly() Option { return func(o *options) { o.cacheOnly = true } }

// A Repo is one version of a model: one commit on the hub, a local folder or a file system.
// It is safe for concurrent use.
type Repo struct {
	name   string
	dir    string  // empty for a file system
	remote *remote // for a model on the hub
	fsys   fs.FS   // for [FromFS] and [FromBytes]
	err    error   // what is wrong with their argument
	gguf   *ggufChoice

	opts      []Option // for an adapter's base model
	base      *baseChoice
	unadapted bool // the adapter in its folder is left out
}

// Open finds a model by the path of its folder or its GGUF file or, if there is no such path, by
// its name or URL on the hub, such as "openai-community/gpt2". To choose among GGUF files, add
// "/FILE.gguf" or a tag such as ":Q4_K_M".
//
// It downloads no file. If the model is cached and the hub gives no prompt answer, the cached
// commit is used.
func Open(ctx context.Context, name string, opts ...Option) (*Repo, error) {
	r, err := find(ctx, name, opts)
	if err == nil {
		r.opts, r.base = slices.Clone(opts), new(baseChoice)
	}
	return r, err
}

func find(ctx context.Context, name string, opts []Option) (*Repo, error) {
	if name == "" {
		return nil, errors.New("hub: the model name is empty")
	}
	info, statErr := os.Stat(name)
	local := "there is no folder of that name"
	switch dir, tag := cutTag(name); {
	case statErr == nil && info.IsDir():
		return &Repo{name: name, dir: name, gguf: new(ggufChoice)}, nil
	case statErr == nil && isGGUFFile(name):
		return &Repo{name: name, dir: filepath.Dir(name), gguf: &ggufChoice{file: gguf.FirstPart(filepath.Base(name))}}, nil
	case statErr == nil:
		local = "that path is a file, and a model is a folder or a GGUF file"
	case isDir(dir) && isGGUF(tag):
		return find(ctx, filepath.Join(dir, tag), opts)
	case isDir(dir):
		return &Repo{name: name, dir: dir, gguf: &ggufChoice{tag: tag}}, nil
	case errors.Is(statErr, fs.ErrPermission):
		local = "permission to look for a folder of that name is denied"
	case isGGUF(name):
		local = "there is no file of that name"
	}
	a, ok := parseAddress(name)
	if !ok {
		return nil, fmt.Errorf("hub: model %q: %s, and it is not a hub name such as openai-community/gpt2 or OWNER/NAME/FILE.gguf", name, local)
	}

	o := options{revision: cmp.Or(a.revision, "main"), patience: defaultPatience}
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	if a.revision != "" && o.revision != a.revision {
		return nil, fmt.Errorf("hub: model %q: the URL has the revision %q, but WithRevision gives %q", name, a.revision, o.revision)
	}
	remote, err := openRemote(ctx, a.model, o)
	if err != nil {
		return nil, fmt.Errorf("hub: model %q: %w (and %s)", name, err, local)
	}
	choice := &ggufChoice{file: gguf.FirstPart(a.file), tag: a.tag}
	return &Repo{name: name, dir: remote.cache.snapshot(remote.commit), remote: remote, gguf: choice}, nil
}

// Dir returns the model's folder, or the one that its GGUF file is in. For a model on the hub, a file is sure to be
// there only once [Repo.File] has returned it. A model from [FromFS] or [FromBytes] has no folder, and gives "".
func (r *Repo) Dir() string { return r.dir }

// File returns the local path of a file of the model, and downloads it first if
// need be. The name is relative, with forward slashes: "onnx/model.onnx". If
// the model has no such file, the error matches [ErrNotFound].
//
// A model from [FromFS] or [FromBytes] has no paths, so read its files through [Repo.FS].
func (r *Repo) File(ctx context.Context, name string) (string, error) {
	path, err := r.file(ctx, name)
	if err != nil {
		return "", fmt.Errorf("%s: file %q: %w", r.describe(), name, notAsAbsent(err))
	}
	return path, nil
}

// Has reports whether the model has a file. It goes by the hub's list of the files, and downloads
// the file only from a mirror that gives no list.
func (r *Repo) Has(ctx context.Context, name string) (bool, error) {
	if r.check() == nil && r.remote != nil && isRelativePath(name) && !isFile(filepath.Join(r.dir, name)) {
		if !r.remote.unconfirmed {
			r.remote.keepListing(ctx)
		}
		if l := r.remote.cache.listing(r.remote.commit); l != nil {
			return l.has(name), nil
		}
	}
	_, err := fs.Stat(r.FS(ctx), name)
	if isAbsent(err) {
		return false, nil
	}
	return err == nil, err
}

var errBadName = fmt.Errorf("the name must be a path inside the model's folder, with forward slashes: %w", fs.ErrInvalid)

func (r *Repo) file(ctx context.Context, name string) (string, error) {
	switch err := r.check(); {
	case err != nil:
		return "", err
	case !isRelativePath(name):
		return "", errBadName
	case r.fsys != nil:
		if _, err := fs.Stat(r.fsys, name); errors.Is(err, fs.ErrNotExist) {
			return "", ErrNotFound
		}
		return "", fmt.Errorf("it has no path on disk, so read it through Repo.FS: %w", errors.ErrUnsupported)
	}
	path, err := r.locate(ctx, name)
	if err == nil && isDir(path) {
		return "", errors.New("it is a folder")
	}
	return path, err
}

// locate returns the path of a file or folder of a model that is on disk or on the hub.
func (r *Repo) locate(ctx context.Context, name string) (string, error) {
	path := filepath.Join(r.dir, name)
	if r.remote != nil {
		return path, r.remote.fetch(ctx, name, path)
	}
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		if target, err := os.Readlink(path); err == nil {
			return "", brokenLink(target)
		}
		return "", ErrNotFound
	}
	return path, err
}

func brokenLink(target string) error { return fmt.Errorf("it is a broken symbolic link to %q", target) }

func (r *Repo) check() error {
	if r == nil || r.name == "" {
		return errors.New("the model was never opened; use hub.Open")
	}
	return r.err
}

// describe opens an error's message.
func (r *Repo) describe() string {
	if r == nil || r.name == "" {
		return "hub"
	}
	return fmt.Sprintf("hub: model %q", r.name)
}
