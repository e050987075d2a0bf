package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/ebbml/ebb/bench/internal/worker"
)

// A side is one column of a row.
type side struct {
	name  string
	start starter
	// adjust changes the row's order for this side.
	adjust func(*worker.Order)
	// apart marks a side that does other work than the first, so its result is not
	// compared and it is no peer.
	apart bool
}

// A starter installs what a side needs, and returns the command of its worker. It may
// point the order at a converted model.
type starter func(context.Context, *installs, *worker.Order) (*exec.Cmd, error)

var (
	ours         = side{name: "ebb", start: startSelf}
	pytorch      = side{name: "PyTorch", start: python("peer_torch.py")}
	transformers = side{name: "transformers", start: python("peer_torch.py", "transformers")}
	onnxRuntime  = side{name: "ONNX Runtime", start: withONNX(python("peer_onnx.py"))}
	torchCompile = side{name: "torch.compile", start: startCompiled}
	openVINO     = side{name: "OpenVINO", start: converted("xml", python("peer_openvino.py"), "networks.py")}
	llamaConda   = side{name: "llama.cpp", start: startCondaLlama}
	llamaNative  = side{name: "llama.cpp, native", start: startNativeLlama}
	gonum        = side{name: "Gonum", start: goPeer("./gonum")}
	gomlx        = side{name: "GoMLX", start: goPeer("./gomlx")}
	gorgonia     = side{name: "Gorgonia", start: goPeer("./gorgonia")}
	djl          = side{name: "DJL", start: startDJL()}
	djlByHand    = side{name: "DJL, closed by hand", start: startDJL("by-hand")}
	tensorFlow   = side{name: "TensorFlow Java", start: java("TensorFlowJava")}
)

// variant is ebb's own worker, on a changed order.
func variant(name string, adjust func(*worker.Order)) side {
	return side{name: name, start: startSelf, adjust: adjust, apart: true}
}

// command gives every runtime the same count of threads.
func command(ctx context.Context, o *worker.Order, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = append(os.Environ(), "HF_HUB_OFFLINE=1", "TRANSFORMERS_VERBOSITY=error", "TF_CPP_MIN_LOG_LEVEL=2", "ORT_DISABLE_TELEMETRY=1")
	// Python must keep its bytecode, or every start would compile PyTorch again.
	cmd.Env = append(cmd.Env, "PYTHONDONTWRITEBYTECODE=")
	for _, variable := range []string{"GOMAXPROCS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"} {
		cmd.Env = append(cmd.Env, variable+"="+strconv.Itoa(o.Threads))
	}
	return cmd
}

func startSelf(ctx context.Context, _ *installs, o *worker.Order) (*exec.Cmd, error) {
	self, err := os.Executable()
	cmd := command(ctx, o, self)
	cmd.Env = append(cmd.Env, workerVariable+"=1")
	return cmd, err
}

// startAlone builds ebb's worker from one file of works, for rows that compare the sizes of small
// processes. This program links all of ebb, which takes more memory than some of those rows' work does.
func startAlone(works string) starter {
	return func(ctx context.Context, in *installs, o *worker.Order) (*exec.Cmd, error) {
		program, err := in.buildGo(ctx, ".", works, "alone.go", "inputs.go")
		return command(ctx, o, program), err
	}
}

func goPeer(name string) starter {
	return func(ctx context.Context, in *installs, o *worker.Order) (*exec.Cmd, error) {
		program, err := in.buildGo(ctx, goFolder, name)
		return command(ctx, o, program), err
	}
}

func python(script string, args ...string) starter {
	return func(ctx context.Context, in *installs, o *worker.Order) (*exec.Cmd, error) {
		program, err := in.interpreter(ctx)
		return command(ctx, o, program, append([]string{in.script(script)}, args...)...), err
	}
}

// startCompiled keeps what torch.compile makes, so that a later run only traces the model.
func startCompiled(ctx context.Context, in *installs, o *worker.Order) (*exec.Cmd, error) {
	folder, err := in.cached("inductor", "", nil, func(string) error { return nil })
	if err != nil {
		return nil, err
	}
	cmd, err := python("peer_networks.py", "compile")(ctx, in, o)
	// Compilers in processes of their own would still be busy while the next side is timed.
	cmd.Env = append(cmd.Env, "TORCHINDUCTOR_CACHE_DIR="+folder, "TORCHINDUCTOR_COMPILE_THREADS=1")
	return cmd, err
}

// withONNX gives a side the row's model as an ONNX file.
func withONNX(start starter) starter { return converted("onnx", start) }

// converted gives a side the row's model in another format, whose script imports the given ones.
func converted(format string, start starter, imports ...string) starter {
	return func(ctx context.Context, in *installs, o *worker.Order) (_ *exec.Cmd, err error) {
		if o.Model != "" {
			kind := cmp.Or(map[string]string{"encode": "bert", "classify": "resnet", "vit": "vit"}[o.Work], "gpt2")
			if o.Weights == "int8" {
				kind += "-int8"
			}
			if o.Model, err = in.export(ctx, format, o.Model, kind, imports...); err != nil {
				return nil, err
			}
		}
		return start(ctx, in, o)
	}
}

// onEngine runs a work of ebb's on the very libraries that the Python peers load.
func onEngine(work string) starter {
	return func(ctx context.Context, in *installs, o *worker.Order) (*exec.Cmd, error) {
		program, err := in.interpreter(ctx)
		o.Work, o.Library = work, filepath.Dir(filepath.Dir(program))
		if err != nil {
			return nil, err
		}
		return startSelf(ctx, in, o)
	}
}

func exportGGUF(ctx context.Context, in *installs, o *worker.Order) (string, error) {
	return in.export(ctx, "gguf", o.Model, map[string]string{"": "f32", "f16": "f16", "int8": "q8_0"}[o.Weights])
}

func startLlama(ctx context.Context, in *installs, o *worker.Order, libraries string) (_ *exec.Cmd, err error) {
	if o.Model, err = exportGGUF(ctx, in, o); err != nil {
		return nil, err
	}
	return python("peer_llama.py", llamaLibrary(libraries))(ctx, in, o)
}

func startCondaLlama(ctx context.Context, in *installs, o *worker.Order) (*exec.Cmd, error) {
	folder, err := in.condaLlama(ctx)
	if err != nil {
		return nil, err
	}
	return startLlama(ctx, in, o, filepath.Join(folder, "lib"))
}

func startNativeLlama(ctx context.Context, in *installs, o *worker.Order) (*exec.Cmd, error) {
	folder, err := in.nativeLlama(ctx)
	if err != nil {
		return nil, err
	}
	return startLlama(ctx, in, o, folder)
}

func java(args ...string) starter {
	return func(ctx context.Context, in *installs, o *worker.Order) (*exec.Cmd, error) {
		classPath, err := in.classPath(ctx)
		return command(ctx, o, "java", append([]string{"-cp", classPath}, args...)...), err
	}
}

func startDJL(args ...string) starter {
	return func(ctx context.Context, in *installs, o *worker.Order) (*exec.Cmd, error) {
		cmd, err := java(append([]string{"Djl"}, args...)...)(ctx, in, o)
		if err != nil {
			return nil, err
		}
		program, err := in.venv(ctx, in.djlTorch, "djl-torch", nil, "torch=="+djlTorch)
		if err != nil {
			return nil, err
		}
		packages, err := exec.CommandContext(ctx, program, "-c", "import sysconfig; print(sysconfig.get_path('platlib'))").Output()
		if err != nil {
			return nil, fmt.Errorf("finding torch: %w", err)
		}
		cmd.Env = append(cmd.Env, "PYTORCH_LIBRARY_PATH="+filepath.Join(strings.TrimSpace(string(packages)), "torch", "lib"),
			"PYTORCH_VERSION="+djlTorch, "PYTORCH_FLAVOR=cpu", "DJL_OFFLINE=true", "OPT_OUT_TRACKING=true")
		return cmd, nil
	}
}

// firstToken is a side whose step starts a program, as a user would.
func firstToken(name string, program func(context.Context, *installs, *worker.Order) ([]string, error)) side {
	return side{name: name, start: func(ctx context.Context, in *installs, o *worker.Order) (_ *exec.Cmd, err error) {
		if o.Command, err = program(ctx, in, o); err != nil {
			return nil, err
		}
		return startSelf(ctx, in, o)
	}}
}

func ebbGenerate(ctx context.Context, in *installs, o *worker.Order) ([]string, error) {
	program, err := in.buildGo(ctx, "..", "./cmd/ebb")
	return []string{program, "generate", "--model", o.Model, "--max-tokens", "1", promptText}, err
}

func transformersGenerate(ctx context.Context, in *installs, o *worker.Order) ([]string, error) {
	program, err := in.interpreter(ctx)
	return []string{program, pythonFolder + "/first_token.py", o.Model, promptText}, err
}

func llamaGenerate(ctx context.Context, in *installs, o *worker.Order) ([]string, error) {
	folder, err := in.condaLlama(ctx)
	if err != nil {
		return nil, err
	}
	model, err := exportGGUF(ctx, in, o)
	return []string{
		filepath.Join(folder, "bin", "llama-completion"), "--model", model, "--prompt", promptText, "--predict", "1",
		"--temp", "0", "--threads", strconv.Itoa(o.Threads), "--no-warmup", "--no-conversation", "--fit", "off",
	}, err
}
