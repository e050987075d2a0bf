package tensorflow

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unsafe"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/files/tensorfile"
)

// WithSignature chooses the signature of a SavedModel that [Load] runs. Without it,
// that is serving_default, or the only one.
func WithSignature(name string) engine.Option { return func(o *native.Options) { o.Signature = name } }

// Load loads a SavedModel, given its folder or its saved_model.pb, into s. The model's
// inputs and outputs are those of one signature, in the order of their names.
//
// A SavedModel is a program that can read and write files, so load only what you trust.
func Load(s ebb.Scope, path string, opts ...engine.Option) (*engine.Model, error) {
	folder, size, err := locate(path)
	if err != nil {
		return nil, err
	}
	if _, err := Find(opts...); err != nil {
		return nil, err
	}
	if err := native.Afford(s, size); err != nil {
		return nil, err
	}
	var watched tensorfile.Group
	defer watched.Close()
	if err := watched.Add(filesIn(folder)...); err != nil {
		return nil, err
	}
	m := &model{graph: tf.newGraph.Call()}
	p := &native.Program{Name: filepath.Base(folder), Bytes: size, Run: m.run, Free: m.free}
	err = m.load(folder, native.Apply(opts), p)
	if err := cmp.Or(watched.Check(), err); err != nil {
		m.free()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	loaded, err := native.Load(s, p)
	return (*engine.Model)(loaded), err
}

// locate returns the model's folder, in a form that TensorFlow cannot take for a URL,
// and the size of its graph and variables.
func locate(path string) (folder string, size int, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", 0, err
	}
	if folder = path; !info.IsDir() && strings.HasPrefix(info.Name(), "saved_model.") {
		folder = filepath.Dir(path)
	}
	for _, name := range []string{"saved_model.pb", "saved_model.pbtxt"} {
		if info, err = os.Stat(filepath.Join(folder, name)); err == nil {
			break
		}
	}
	if err != nil {
		return "", 0, fmt.Errorf("%s is not a SavedModel, which is a folder with a saved_model.pb; Keras writes one with model.export", path)
	}
	size = int(info.Size())
	shards, _ := os.ReadDir(filepath.Join(folder, "variables")) // a model need not have any
	for _, shard := range shards {
		if info, err := os.Stat(filepath.Join(folder, "variables", shard.Name())); err == nil {
			size += int(info.Size())
		}
	}
	folder, err = filepath.Abs(folder)
	return folder, size, err
}

// filesIn lists what TensorFlow may read from a model's folder as it loads.
func filesIn(folder string) []string {
	files := []string{filepath.Join(folder, "saved_model.pb"), filepath.Join(folder, "saved_model.pbtxt")}
	for _, part := range []string{"variables", "assets"} {
		entries, _ := os.ReadDir(filepath.Join(folder, part)) // a model need not have any
		for _, entry := range entries {
			files = append(files, filepath.Join(folder, part, entry.Name()))
		}
	}
	return files
}

// Files lists the files that [Load] reads: those of the SavedModel's folder.
// It loads no library, and does not check that they all exist.
func Files(path string) ([]string, error) {
	folder, _, err := locate(path)
	return filesIn(folder), err
}

// A model is one signature of a session.
type model struct {
	graph, session  uintptr
	inputs, outputs []output
	// keepsInputs says that a run may store a tensor, which must then not be ebb's memory.
	keepsInputs bool
}

// An output is a TF_Output.
type output struct {
	operation uintptr
	index     int32
}

// A buffer is a TF_Buffer.
type buffer struct {
	data *byte
	size int
}

func (m *model) load(folder string, o native.Options, p *native.Program) error {
	s, options, config, metaGraph := takeStatus(), tf.newSessionOptions.Call(), configProto(o.Threads), tf.newBuffer.Call()
	defer s.giveBack()
	defer tf.deleteSessionOptions.Call(options)
	defer tf.deleteBuffer.Call(metaGraph)
	tf.setSessionConfig.Call(options, uintptr(unsafe.Pointer(&config[0])), uintptr(len(config)), uintptr(s))
	if err := s.err(); err != nil {
		return err
	}
	tags := []*byte{native.CString("serve")}
	m.session = tf.loadSession.Call(options, 0, uintptr(unsafe.Pointer(native.CString(folder))),
		uintptr(unsafe.Pointer(&tags[0])), uintptr(len(tags)), m.graph, metaGraph, uintptr(s))
	if err := s.err(); err != nil {
		return err
	}
	b := (*buffer)(native.Pointer(metaGraph))
	loaded := message(unsafe.Slice(b.data, b.size))
	// Without their index TensorFlow leaves the variables unset, and says nothing.
	if _, err := os.Stat(filepath.Join(folder, "variables", "variables.index")); err != nil && hasVariables(loaded.one(metaGraphGraph)) {
		return fmt.Errorf("its variables are missing: %w", err)
	}
	return m.describe(loaded, o.Signature, p)
}

func (m *model) describe(metaGraph message, name string, p *native.Program) error {
	signature, err := findSignature(metaGraph, name)
	if err != nil {
		return err
	}
	var fed, fetched []string
	if p.Inputs, fed, err = portsOf(signature.entries(signatureInputs)); err != nil {
		return err
	}
	if p.Outputs, fetched, err = portsOf(signature.entries(signatureOutputs)); err != nil {
		return err
	}
	m.keepsInputs = keepsTensors(metaGraph.one(metaGraphGraph), fetched)
	if m.inputs, err = m.lookUp(fed); err != nil {
		return err
	}
	m.outputs, err = m.lookUp(fetched)
	return err
}

// lookUp finds tensors with names such as StatefulPartitionedCall:1.
func (m *model) lookUp(names []string) (found []output, err error) {
	for _, name := range names {
		node, position, indexed := strings.Cut(name, ":")
		var index uint64
		if indexed {
			index, err = strconv.ParseUint(position, 10, 31)
		}
		operation := tf.operationByName.Call(m.graph, uintptr(unsafe.Pointer(native.CString(node))))
		if err != nil || operation == 0 || int32(index) >= int32(tf.operationOutputs.Call(operation)) {
			return nil, errors.Join(fmt.Errorf("its signature names the tensor %q, which its graph lacks", name), err)
		}
		found = append(found, output{operation, int32(index)})
	}
	return found, nil
}

func (m *model) free() {
	if m.session != 0 {
		s := takeStatus()
		defer s.giveBack()
		tf.closeSession.Call(m.session, uintptr(s))
		tf.deleteSession.Call(m.session, uintptr(s))
		_ = s.err() // the session is gone either way
	}
	tf.deleteGraph.Call(m.graph)
}
