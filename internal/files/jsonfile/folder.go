package jsonfile

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/ebbml/ebb/internal/huberr"
)

// MaxSettingsBytes is the limit on a file of settings. Labels and added tokens take most of it.
const MaxSettingsBytes = 64 << 20

// A Folder returns the path of a model's file, as hub.Repo.File does.
type Folder func(ctx context.Context, name string) (string, error)

// Required reads a file of settings. An error in finding or reading it is kept in the result.
func (f Folder) Required(ctx context.Context, name string) *Settings {
	var values map[string]json.RawMessage
	path, err := f(ctx, name)
	if err == nil {
		err = Read(path, MaxSettingsBytes, &values)
	}
	s := NewSettings(path, values)
	s.file.err = err
	return s
}

// Optional is Required, but a file that the model lacks gives no settings. One that is
// only missing from the cache is an error, since defaults in its place would change the
// results of many models.
func (f Folder) Optional(ctx context.Context, name string) *Settings {
	return f.requiredUnless(ctx, name, IsAbsent)
}

// IfCached is Optional for a file that few models need, and that a cache which was
// filled by another program may never have asked for. While the hub cannot be asked,
// such a file counts as absent, as it does in Python, unless the cache lists it or
// ebb began the download.
func (f Folder) IfCached(ctx context.Context, name string) *Settings {
	return f.requiredUnless(ctx, name, mayBeAbsent)
}

func (f Folder) requiredUnless(ctx context.Context, name string, absent func(error) bool) *Settings {
	if s := f.Required(ctx, name); !absent(s.Err()) {
		return s
	}
	return NewSettings(name, nil)
}

// Refuse returns an error that matches [errors.ErrUnsupported] if the model has a file,
// which holds what is described. It looks as IfCached does.
func (f Folder) Refuse(ctx context.Context, name, what string) error {
	path, err := f(ctx, name)
	if mayBeAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	return fmt.Errorf("%s holds %s: %w", path, what, errors.ErrUnsupported)
}

// IsAbsent reports whether err says for certain that a model lacks a file.
func IsAbsent(err error) bool {
	return errors.Is(err, huberr.ErrNotFound) && !errors.Is(err, huberr.ErrUnreachable)
}

func mayBeAbsent(err error) bool {
	return errors.Is(err, huberr.ErrNotFound) && !errors.Is(err, huberr.ErrNotFetched)
}

// knownTransformers is the latest release of transformers whose keys the loaders list.
var knownTransformers = []int{5, 27}

// FinishOpen is Finish for config.json and tokenizer_config.json, in which transformers
// saves whatever its caller adds and reads back only its own keys. So an unknown key
// changes nothing, unless config says that a later release saved the model.
func (s *Settings) FinishOpen(config *Settings) error {
	var version string
	var major, minor int
	_ = json.Unmarshal(config.values["transformers_version"], &version)
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor) // no version counts as an old one
	if s.Err() != nil || slices.Compare([]int{major, minor}, knownTransformers) <= 0 {
		return s.Err()
	}
	if err := s.Finish(); err != nil {
		return fmt.Errorf("transformers %.20s saved this model, and may read keys that ebb does not: %w", version, err)
	}
	return nil
}
