package optimize_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"os"
	"testing"

	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/internal/files/tensorfile"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/onnx/internal/graph"
	"github.com/ebbml/ebb/onnx/internal/ops"
	"github.com/ebbml/ebb/onnx/internal/optimize"
)

type source struct{ *bytes.Reader }

func (source) Close() error { return nil }

func (s source) Open(location string) (*tensorfile.Shard, error) {
	if location != "" {
		return nil, errors.ErrUnsupported
	}
	return &tensorfile.Shard{Reader: s, Size: s.Size()}, nil
}

// Package onnx checks the results of the same cases.
func TestPatternsAreRewritten(t *testing.T) {
	for _, name := range []string{"rewrite", "quantized"} {
		checkCounts(t, "../../testdata/"+name+".jsonl.gz")
	}
}

func checkCounts(t *testing.T, path string) {
	t.Helper()
	f, err := os.Open(path)
	testkit.Must(t, err)
	defer f.Close()
	r, err := gzip.NewReader(f)
	testkit.Must(t, err)
	for lines := json.NewDecoder(r); lines.More(); {
		var c struct {
			Name   string
			Model  []byte
			Counts map[string]int
		}
		if testkit.Must(t, lines.Decode(&c)); c.Counts == nil {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			data := source{bytes.NewReader(c.Model)}
			file, err := onnxfile.Parse(data, data.Size())
			testkit.Must(t, err)
			m, err := graph.Build(testkit.Scope(t), file, data, graph.Options{})
			testkit.Must(t, err)
			testkit.Must(t, m.Bind(ops.Lookup))
			testkit.Must(t, optimize.Model(m))
			counts := map[string]int{}
			for n := range m.Graph.All() {
				counts[n.Op]++
			}
			for op, want := range c.Counts {
				if counts[op] != want {
					t.Errorf("%s is there %d times, want %d, among %v", op, counts[op], want, counts)
				}
			}
		})
	}
}
