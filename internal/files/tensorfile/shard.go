package tensorfile

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/modelfile"
	"github.com/ebbml/ebb/internal/op"
)

// A Shard is one open file of a checkpoint.
type Shard struct {
	modelfile.Reader
	Name string
	Size int64

	disk   *Watched // nil unless the file is on disk
	isBlob bool
}

// OpenShard opens a file, and watches it for changes if it is on disk.
func OpenShard(from modelfile.File) (*Shard, error) {
	if from.Path == "" {
		r, size, err := from.OpenAt()
		return &Shard{Reader: r, Name: from.String(), Size: size}, err
	}
	w, err := WatchWeights(from.Path)
	if err != nil {
		return nil, err
	}
	return &Shard{Reader: w, Name: from.Path, Size: w.Size, disk: w, isBlob: IsHubBlob(from.Path)}, nil
}

// Explain follows a read. A change to the file is the cause of whatever else went wrong.
func (file *Shard) Explain(err error) error {
	if err != nil {
		err = fmt.Errorf("%s: %w", file.Name, err)
	}
	return cmp.Or(file.Unchanged(false), err)
}

// Unchanged fails if the file has been written since it was opened. One that belongs with others
// must also still have its name.
func (file *Shard) Unchanged(withOthers bool) error {
	switch {
	case file.disk == nil:
		return nil
	case withOthers:
		return file.disk.CheckName()
	}
	return file.disk.Check()
}

// A Part says where a tensor lies in a checkpoint.
type Part struct {
	Name          string
	Shard         *Shard
	Offset, Bytes int64
	Type          string  // the format's name for the stored type
	Element       Element // zero if ebb cannot hold that
	Shape         []int
}

// A Method is a way to load the tensors whose bytes need no conversion.
type Method int

// The methods.
const (
	Safely Method = iota // map a blob of the hub's cache, and copy any other file
	ByMapping
	ByAllocating
	ByCopying // as Safely treats a file that is no blob
	AsTables  // Safely, but with the copies in temporary files
)

// LoadParts returns tensors by name, given all the shards of their checkpoint. If it fails,
// it leaves nothing in s.
func LoadParts(s ebb.Scope, shards []*Shard, parts []Part, how Method) (map[string]ebb.Tensor, error) {
	wanted := map[*Shard][]Part{}
	for _, p := range parts {
		wanted[p.Shard] = append(wanted[p.Shard], p)
	}
	tensors := map[string]ebb.Tensor{}
	var err error
	for i, file := range shards {
		if err == nil && (wanted[file] != nil || i == 0) { // a closed scope is an error even with no tensors
			err = file.Explain(file.load(s, wanted[file], how, tensors))
		}
	}
	// Shards that are replaced one at a time may already have been of two versions when they
	// were opened. The next one to go gives that away.
	for i := 0; err == nil && len(shards) > 1 && i < len(shards); i++ {
		err = shards[i].Unchanged(true)
	}
	if err != nil {
		for _, t := range tensors {
			t.Release()
		}
		return nil, err
	}
	return tensors, nil
}

func (file *Shard) load(s ebb.Scope, parts []Part, how Method, into map[string]ebb.Tensor) error {
	slices.SortStableFunc(parts, func(a, b Part) int { return cmp.Compare(a.Offset, b.Offset) })
	var names []string
	var asStored []ebb.FileTensor
	var allocated []Part
	for _, p := range parts {
		switch {
		case p.Element.DType == 0:
			return fmt.Errorf("tensor %.200q: %w: ebb cannot hold %s", p.Name, ebb.ErrDType, p.Type)
		case len(p.Shape) > op.MaxRank:
			return fmt.Errorf("tensor %.200q: %w: it has %d axes, and the limit is %d", p.Name, ebb.ErrShape, len(p.Shape), op.MaxRank)
		case how != ByAllocating && file.disk != nil && p.Element.Mappable():
			names = append(names, p.Name)
			asStored = append(asStored, ebb.FileTensor{Offset: p.Offset, DType: p.Element.DType, Shape: p.Shape})
		default:
			allocated = append(allocated, p)
		}
	}
	if file.disk != nil {
		fromFile := ebb.ReadFile
		if len(asStored) > 0 && (how == ByMapping || file.isBlob && how != ByCopying) {
			fromFile = ebb.MapFile
		} else if how == AsTables {
			fromFile = ebb.Internal(op.Key{}).ReadTables
		}
		loaded, err := fromFile(s, file.disk.File, asStored...)
		if err != nil {
			return err
		}
		for i, t := range loaded {
			into[names[i]] = t
		}
	}
	for _, p := range allocated {
		t, err := p.Element.Read(s, io.NewSectionReader(file, p.Offset, p.Bytes), p.Shape)
		if err != nil {
			return fmt.Errorf("tensor %.200q: %w", p.Name, err)
		}
		into[p.Name] = t
	}
	return nil
}
