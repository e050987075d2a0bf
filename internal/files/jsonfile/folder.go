package jsonfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/ebbml/ebb/internal/files/modelfile"
)

// MaxSettingsBytes is the limit on a file of settings. Labels and added tokens take most of it.
const MaxSettingsBytes = 64 << 20

// A Folder holds a model's files, and is usually what hub.Repo.FS returns.
type Folder struct{ fs.FS }

// Required reads a file of settings. An error in finding or reading it is kept in the result.
func (f Folder) Required(name string) *Settings {
	var values map[string]json.RawMessage
	file, err := modelfile.Find(f.FS, name)
	if err == nil {
		err = Read(file, MaxSettingsBytes, &values)
	}
	s := NewSettings(file.String(), values)
	s.file.err = err
	return s
}

// Optional is Required, but a file that the model lacks gives no settings. One that is
// only missing from the cache is an error, since defaults in its place would change the
// results of many models.
func (f Folder) Optional(name string) *Settings {
	return f.requiredUnless(name, modelfile.IsAbsent)
}

// IfCached is Optional for a file that few models need, and that a cache which was
// filled by another program may never have asked for. While the hub cannot be asked,
// such a file counts as absent, as it does in Python, unless the cache lists it or
// ebb began the download.
func (f Folder) IfCached(name string) *Settings {
	return f.requiredUnless(name, modelfile.MayBeAbsent)
}

func (f Folder) requiredUnless(name string, absent func(error) bool) *Settings {
	if s := f.Required(name); !absent(s.Err()) {
		return s
	}
	return NewSettings(name, nil)
}

// Refuse returns an error that matches [errors.ErrUnsupported] if the model has a file,
// which holds what is described. It looks as IfCached does.
func (f Folder) Refuse(name, what string) error {
	file, err := modelfile.Find(f.FS, name)
	if modelfile.MayBeAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	return fmt.Errorf("%s holds %s: %w", file, what, errors.ErrUnsupported)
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
