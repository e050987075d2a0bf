package safetensors_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/safetensors"
)

func inMemory(dir string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for _, entry := range must(os.ReadDir(dir)) {
		fsys[entry.Name()] = &fstest.MapFile{Data: must(os.ReadFile(filepath.Join(dir, entry.Name())))}
	}
	return fsys
}

func archive(files fstest.MapFS, method uint16) []byte {
	var data bytes.Buffer
	w := zip.NewWriter(&data)
	for name, file := range files {
		must(must(w.CreateHeader(&zip.FileHeader{Name: name, Method: method})).Write(file.Data))
	}
	check(w.Close())
	return data.Bytes()
}

func unzip(data []byte) fs.FS { return must(zip.NewReader(bytes.NewReader(data), int64(len(data)))) }

func TestOpenFSGivesWhatLoadGives(t *testing.T) {
	s := ebbtest.Scope(t)
	for _, dir := range []string{"testdata/sharded", "../models/gpt2/testdata/bare-bf16"} {
		want, files := values(must(safetensors.Load(s, dir))), inMemory(dir)
		for kind, fsys := range map[string]fs.FS{"disk": os.DirFS(dir), "memory": files, "zip": unzip(archive(files, zip.Deflate))} {
			f, got := must(safetensors.OpenFS(fsys)), map[string]ebb.Tensor{}
			child := s.Child()
			for name := range want { // in no order
				got[name] = must(f.Load(child, name))[name]
			}
			f.Close()
			if !reflect.DeepEqual(values(got), want) || (child.Stats().MappedBytes > 0) != (kind == "disk") {
				t.Errorf("%s in %s gives other tensors, or keeps them otherwise: %+v", dir, kind, child.Stats())
			}
		}
	}
}

// A countingFS counts the times that a file is opened, and so the passes over it.
type countingFS struct {
	fs.FS
	opened *int
}

func (c countingFS) Open(name string) (fs.File, error) {
	*c.opened++
	return c.FS.Open(name)
}

func TestAZipTakesNoCopyAndFewPasses(t *testing.T) {
	const layers, size = 40, 64 << 10
	s, tensors := ebbtest.Scope(t), map[string]ebb.Tensor{}
	var order []string
	for layer := range layers {
		for _, part := range []string{"norm.weight", "norm.bias", "attention.weight", "attention.bias"} {
			order = append(order, fmt.Sprintf("layer.%d.%s", layer, part))
			tensors[order[len(order)-1]] = s.Ones(ebb.Float32, size/4)
		}
	}
	dir := t.TempDir()
	check(safetensors.Save(filepath.Join(dir, "model.safetensors"), tensors))
	fsys := countingFS{unzip(archive(inMemory(dir), zip.Store)), new(int)}

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f, child := must(safetensors.OpenFS(fsys)), s.Child()
	defer f.Close()
	for _, name := range order {
		must(f.Load(child, name))[name].Release()
	}
	runtime.ReadMemStats(&after)
	if heap, peak := after.TotalAlloc-before.TotalAlloc, child.Stats().PeakBytes; heap > layers*size || peak > size || *fsys.opened > 20 {
		t.Errorf("the load took %d bytes of Go's heap, %d of tensors and %d passes", heap, peak, *fsys.opened)
	}
}

func TestOpenFSNamesTheFileAtFault(t *testing.T) {
	const shard = "model-00002-of-00003.safetensors"
	missing, short := inMemory("testdata/sharded"), inMemory("testdata/sharded")
	whole := short[shard].Data
	damaged := archive(short, zip.Store)
	damaged[bytes.Index(damaged, whole)+len(whole)-1] ^= 1
	delete(missing, shard)
	short[shard].Data = whole[:len(whole)-1]
	for cause, fsys := range map[string]fs.FS{"not exist": missing, "cut short": short, "checksum": unzip(damaged)} {
		if _, err := safetensors.OpenFS(fsys); err == nil || !strings.Contains(err.Error(), shard) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %s", err, cause)
		}
	}
	if _, err := safetensors.OpenFS(fstest.MapFS{}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("no weights give %v", err)
	}
}
