package onnx

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"

	"github.com/ebbml/ebb/internal/files/modelfile"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/internal/files/tensorfile"
)

// An opener opens the file at a location of external data, or the model's own for "".
type opener func(location string) (*tensorfile.Shard, error)

func onDisk(model string) opener {
	return func(location string) (*tensorfile.Shard, error) {
		file, err := model, error(nil)
		if location != "" {
			if file, err = onnxfile.Locate(model, location); err != nil {
				return nil, err
			}
		}
		return tensorfile.OpenShard(modelfile.OnDisk(file))
	}
}

func inFS(fsys fs.FS, model string) opener {
	var own modelfile.File
	return func(location string) (_ *tensorfile.Shard, err error) {
		if location == "" {
			if own, err = modelfile.Find(fsys, model); err != nil {
				return nil, err
			}
			return tensorfile.OpenShard(own)
		}
		if !filepath.IsLocal(location) {
			return nil, onnxfile.Outside(location)
		}
		file, err := modelfile.Find(fsys, path.Join(path.Dir(model), location))
		if err == nil && own.Path != "" {
			_, err = onnxfile.Locate(own.Path, location) // os.DirFS follows links
		}
		if err != nil {
			return nil, err
		}
		return tensorfile.OpenShard(file)
	}
}

type byteFile struct{ *bytes.Reader }

func (byteFile) Close() error { return nil }

func inMemory(name string, data []byte) opener {
	return func(location string) (*tensorfile.Shard, error) {
		if location != "" {
			return nil, fmt.Errorf("it lies in the file %.200q, so load the model with Load or LoadFS", location)
		}
		return &tensorfile.Shard{Reader: byteFile{bytes.NewReader(data)}, Name: name, Size: int64(len(data))}, nil
	}
}

// A source keeps a model's files open while it loads.
type source struct {
	open  opener
	files map[string]*tensorfile.Shard
	size  int64
}

func (s *source) Open(location string) (*tensorfile.Shard, error) {
	if file := s.files[location]; file != nil {
		return file, nil
	}
	file, err := s.open(location)
	if err != nil {
		return nil, err
	}
	if s.files == nil {
		s.files = map[string]*tensorfile.Shard{}
	}
	s.files[location], s.size = file, s.size+file.Size
	if location == "" {
		return file, nil
	}
	// Weights can begin with any bytes, so only a whole line of text is believed.
	if kind := tensorfile.KindOf(file); kind == tensorfile.LFSPointer {
		return nil, fmt.Errorf("%s is %s", file.Name, kind)
	}
	return file, nil
}

func (s *source) Size() int64 { return s.size }

// check fails if a file has changed since it was opened.
func (s *source) check() (err error) {
	for _, file := range s.files {
		err = cmp.Or(err, file.Unchanged(len(s.files) > 1))
	}
	return err
}

func (s *source) close() {
	for _, file := range s.files {
		file.Close()
	}
}
