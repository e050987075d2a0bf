package safetensors

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/modelfile"
	"github.com/ebbml/ebb/internal/files/tensorfile"
	"github.com/ebbml/ebb/internal/op"
)

// A shard is one open file of a checkpoint.
type shard struct {
	modelfile.Reader
	name   string
	size   int64
	disk   *tensorfile.Watched // nil unless the file is on disk
	isBlob bool
}

func openShard(from modelfile.File) (*shard, error) {
	if from.Path == "" {
		r, size, err := from.OpenAt()
		return &shard{Reader: r, name: from.String(), size: size}, err
	}
	w, err := tensorfile.WatchWeights(from.Path)
	if err != nil {
		return nil, err
	}
	return &shard{Reader: w, name: from.Path, size: w.Size, disk: w, isBlob: tensorfile.IsHubBlob(from.Path)}, nil
}

// explain follows a read. A change to the file is the cause of whatever else went wrong.
func (file *shard) explain(err error) error {
	if err != nil {
		err = fmt.Errorf("%s: %w", file.name, err)
	}
	if file.disk == nil {
		return err
	}
	return cmp.Or(file.disk.Check(), err)
}

func (file *shard) load(s ebb.Scope, entries []Entry, how method, into map[string]ebb.Tensor) error {
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(a.offset, b.offset) })
	var names []string
	var parts []ebb.FileTensor
	var allocated []Entry
	for _, e := range entries {
		switch stored, _ := typeNamed(e.Type); {
		case e.DType == 0:
			return fmt.Errorf("tensor %.200q: %w: ebb cannot hold %s", e.Name, ebb.ErrDType, e.Type)
		case len(e.Shape) > op.MaxRank:
			return fmt.Errorf("tensor %.200q: %w: it has %d axes, and the limit is %d", e.Name, ebb.ErrShape, len(e.Shape), op.MaxRank)
		case how != byAllocating && file.disk != nil && stored.element.Mappable():
			names = append(names, e.Name)
			parts = append(parts, ebb.FileTensor{Offset: e.offset, DType: e.DType, Shape: e.Shape})
		default:
			allocated = append(allocated, e)
		}
	}
	if file.disk != nil {
		fromFile := ebb.ReadFile
		if len(parts) > 0 && (how == byMapping || file.isBlob) {
			fromFile = ebb.MapFile
		}
		loaded, err := fromFile(s, file.disk.File, parts...)
		if err != nil {
			return err
		}
		for i, t := range loaded {
			into[names[i]] = t
		}
	}
	for _, e := range allocated {
		stored, _ := typeNamed(e.Type)
		t, err := stored.element.Read(s, io.NewSectionReader(file, e.offset, e.Bytes), e.Shape)
		if err != nil {
			return fmt.Errorf("tensor %.200q: %w", e.Name, err)
		}
		into[e.Name] = t
	}
	return nil
}
