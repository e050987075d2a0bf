package onnx

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unsafe"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/files/tensorfile"
	"github.com/ebbml/ebb/internal/mem"
)

const maxThreads = 1024

// sessionSettings has sessions use the allocator, and keeps their threads from spinning
// for tens of milliseconds after a run, on processors that ebb's own threads need.
func sessionSettings() [][2]string {
	spinning := [2]string{"session.intra_op.spin_duration_us", "1000"}
	if release < spinDurationRelease {
		spinning = [2]string{"session.force_spinning_stop", "1"} // so each run must wake them
	}
	return [][2]string{{"session.use_env_allocators", "1"}, spinning}
}

func loadProgram(s ebb.Scope, path string, threads int) (*native.Program, error) {
	if threads > maxThreads {
		return nil, fmt.Errorf("%d threads were asked for, and the limit is %d", threads, maxThreads)
	}
	var watched tensorfile.Group
	defer watched.Close()
	if err := watched.Add(path); err != nil {
		return nil, err
	}
	size, kind, err := examine(path)
	if err != nil {
		return nil, err
	}
	if kind != "" {
		return nil, fmt.Errorf("%s is not an ONNX model: it is %s", path, kind)
	}
	if err := native.Afford(s, int(size)); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	private, done, err := isolate(path, &watched)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	defer done()
	handle, held, err := openSession(private, threads)
	if err != nil {
		return nil, cmp.Or(watched.Check(), explain(path, private, err))
	}
	// Some weights never pass through the allocator, and the file's size stands for those.
	p := &native.Program{Name: filepath.Base(path), Bytes: int(max(held, size)), VerifyShapes: true}
	p.Free = func() {
		releaseSession.invoke(handle)
		trim()
	}
	if p.Inputs, err = inputSide.ports(handle); err == nil {
		p.Outputs, err = outputSide.ports(handle)
	}
	if err := cmp.Or(watched.Check(), err); err != nil {
		p.Free()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	p.Run = newSession(handle, p).run
	return p, nil
}

// examine returns a file's size, and what it is if it is plainly no model.
func examine(path string) (int64, tensorfile.Kind, error) {
	f, size, err := tensorfile.Open(path)
	if err != nil {
		return 0, "", err
	}
	defer f.Close()
	return size, tensorfile.KindOf(f), nil
}

// openSession also returns the bytes that the session took from the pool.
func openSession(path string, threads int) (handle uintptr, held int64, err error) {
	options, err := createSessionOptions.get()
	if err != nil {
		return 0, 0, err
	}
	defer releaseSessionOptions.invoke(options)
	// The arena never shrinks, and the runtime would keep a pattern for every shape it meets.
	err = errors.Join(disableCPUMemArena.call(options), disableMemPattern.call(options), setIntraOpNumThreads.call(options, uintptr(threads)))
	for _, setting := range sessionSettings() {
		err = errors.Join(err, addSessionConfigEntry.call(options,
			uintptr(unsafe.Pointer(native.CString(setting[0]))), uintptr(unsafe.Pointer(native.CString(setting[1])))))
	}
	if err != nil {
		return 0, 0, err
	}
	defer trim()
	load := &job{account: mem.Process}
	pool.begin(load)
	err = createSession.call(env, uintptr(unsafe.Pointer(native.CString(path))), options, uintptr(unsafe.Pointer(&handle)))
	if held = pool.end(load); err == nil && load.refusal != nil {
		releaseSession.invoke(handle)
	}
	return handle, held, cmp.Or(load.refusal, err)
}

// explain adds the causes that the runtime's message leaves the user to guess.
func explain(path, private string, err error) error {
	e, ok := errors.AsType[*runtimeError](err)
	if ok {
		e.message = strings.ReplaceAll(e.message, filepath.Dir(private), filepath.Dir(path))
	}
	if ok && e.code == codeInvalidProtobuf {
		return fmt.Errorf("%s is damaged, cut short or not an ONNX model: %w", path, err)
	}
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		// Exporters name external data after the model, as model.onnx_data or model.onnx.data.
		if name := entry.Name(); strings.HasPrefix(name, filepath.Base(path)) && strings.HasSuffix(name, "data") {
			if _, kind, _ := examine(filepath.Join(filepath.Dir(path), name)); kind != "" {
				return fmt.Errorf("%s keeps its weights in %s, which is %s: %w", path, name, kind, err)
			}
		}
	}
	return fmt.Errorf("%s: %w", path, err)
}
