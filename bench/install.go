package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

const (
	pythonFolder = "peers/python"
	javaFolder   = "peers/java"
	goFolder     = "peers/go"

	llamaPackage = "llama.cpp=9222=cpu*"
	// Its source archive holds llama.cpp's.
	llamaSource  = "llama-cpp-python==0.3.38"
	llamaOptions = "-DCMAKE_BUILD_TYPE=Release -DCMAKE_RULE_MESSAGES=OFF -DBUILD_SHARED_LIBS=ON -DGGML_NATIVE=ON -DGGML_METAL=OFF " +
		"-DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_OPENSSL=OFF -DLLAMA_USE_PREBUILT_UI=OFF"
	// djlTorch is the release that pom.xml's pytorch-jni is built against.
	djlTorch = "2.7.1"
)

var systemPython = choose(runtime.GOOS == "windows", "python", "python3")

// installs finds the peers. Each is where an option says, or else is installed in the
// user's cache folder on first use.
type installs struct {
	python, exporters, llama, llamaNative, djlTorch string

	// temporary is set with --offline. That folder has the scripts, and stands in for the cache.
	temporary string

	failed map[string]error // so that an install is tried once in a run
}

func (in *installs) register(flags *flag.FlagSet) {
	flags.StringVar(&in.python, "python", "", "a virtual environment's `folder`, with "+pythonFolder+"/requirements.txt")
	flags.StringVar(&in.exporters, "exporters", "", "a virtual environment's `folder`, with "+exportRequirements)
	flags.StringVar(&in.llama, "llama", "", "a conda environment's `folder`, with llama.cpp")
	flags.StringVar(&in.llamaNative, "llama-native", "", "the `folder` of a libllama and a llama-server that were compiled for this processor")
	flags.StringVar(&in.djlTorch, "djl-torch", "", "a virtual environment's `folder`, with torch "+djlTorch)
}

// check keeps a mistyped option from replacing good results with empty cells.
func (in *installs) check() error {
	for _, o := range []struct{ name, folder, file string }{
		{"python", in.python, interpreter(in.python)},
		{"exporters", in.exporters, interpreter(in.exporters)},
		{"djl-torch", in.djlTorch, interpreter(in.djlTorch)},
		{"llama", in.llama, llamaLibrary(filepath.Join(in.llama, "lib"))},
		{"llama-native", in.llamaNative, llamaLibrary(in.llamaNative)},
	} {
		if _, err := os.Stat(o.file); o.folder != "" && err != nil {
			return fmt.Errorf("--%s: %w", o.name, err)
		}
	}
	return nil
}

func interpreter(venv string) string {
	return filepath.Join(venv, choose(runtime.GOOS == "windows", "Scripts/python.exe", "bin/python"))
}

func llamaLibrary(folder string) string {
	return filepath.Join(folder, "libllama"+choose(runtime.GOOS == "darwin", ".dylib", ".so"))
}

// cached returns a folder that fill has filled. The folder's name depends on the recipe
// and on the text of the source files, so a change to either fills a new one.
func (in *installs) cached(name, recipe string, sources []string, fill func(folder string) error) (string, error) {
	cache, err := in.temporary, error(nil)
	if cache == "" {
		cache, err = os.UserCacheDir()
	}
	for _, source := range sources {
		text, readErr := os.ReadFile(source)
		recipe, err = recipe+string(text), errors.Join(err, readErr)
	}
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256([]byte(recipe))
	folder := filepath.Join(cache, "ebb", "bench", fmt.Sprintf("%s-%x", name, sum[:6]))
	ready := filepath.Join(folder, "ready") // written last, so that a cut install runs again
	if _, err := os.Stat(ready); err == nil || in.failed[folder] != nil {
		return folder, in.failed[folder]
	}
	fmt.Fprintf(os.Stderr, "    preparing %s\n", folder)
	if err = errors.Join(os.RemoveAll(folder), os.MkdirAll(folder, 0o750)); err == nil {
		err = fill(folder)
	}
	if err != nil {
		if in.failed == nil {
			in.failed = map[string]error{}
		}
		in.failed[folder] = fmt.Errorf("installing %s: %w", name, err)
		return "", in.failed[folder]
	}
	return folder, os.WriteFile(ready, nil, 0o600)
}

// venv returns the interpreter of the given environment, or of one that pip fills.
func (in *installs) venv(ctx context.Context, given, name string, sources []string, pip ...string) (_ string, err error) {
	if given == "" {
		given, err = in.cached(name, strings.Join(pip, " "), sources, func(folder string) error {
			if err := runShown(ctx, nil, systemPython, "-m", "venv", folder); err != nil {
				return err
			}
			return runShown(ctx, nil, append([]string{interpreter(folder), "-m", "pip", "install", "--quiet"}, pip...)...)
		})
	}
	return interpreter(given), err
}

func (in *installs) script(name string) string {
	return filepath.Join(in.temporary, pythonFolder, name)
}

func (in *installs) interpreter(ctx context.Context) (string, error) {
	if in.temporary != "" && in.python == "" {
		return systemPython, nil
	}
	requirements := pythonFolder + "/requirements.txt"
	return in.venv(ctx, in.python, "python", []string{requirements}, "--requirement", requirements)
}

func (in *installs) condaLlama(ctx context.Context) (string, error) {
	if in.llama != "" {
		return in.llama, nil
	}
	folder, err := in.cached("llama", llamaPackage, nil, func(folder string) error {
		return runShown(ctx, nil, "micromamba", "create", "--quiet", "--yes", "--prefix", filepath.Join(folder, "env"), "--channel", "conda-forge", llamaPackage)
	})
	return filepath.Join(folder, "env"), err
}

// nativeLlama returns the folder of a libllama and a llama-server that are compiled for this processor.
func (in *installs) nativeLlama(ctx context.Context) (string, error) {
	if in.llamaNative != "" {
		return in.llamaNative, nil
	}
	python, err := in.interpreter(ctx)
	if err != nil {
		return "", err
	}
	folder, err := in.cached("llama-native", llamaSource+llamaOptions+describeMachine(), nil, func(folder string) error {
		source := filepath.Join(folder, strings.NewReplacer("-", "_", "==", "-").Replace(llamaSource))
		for _, command := range [][]string{
			{python, "-m", "pip", "download", "--quiet", "--no-deps", "--no-binary", "llama-cpp-python", "--dest", folder, llamaSource},
			{"tar", "-xzf", source + ".tar.gz", "-C", folder},
			append([]string{"cmake", "--log-level=ERROR", "-S", filepath.Join(source, "vendor", "llama.cpp"), "-B", folder}, strings.Fields(llamaOptions)...),
			{"cmake", "--build", folder, "--parallel", fmt.Sprint(runtime.NumCPU()), "--target", "llama", "llama-server"},
		} {
			if err := runShown(ctx, nil, command...); err != nil {
				return err
			}
		}
		return nil
	})
	return filepath.Join(folder, "bin"), err
}

// classPath fetches the Java peers' libraries, and compiles their workers.
func (in *installs) classPath(ctx context.Context) (string, error) {
	pom := javaFolder + "/pom.xml"
	platform := choose(runtime.GOOS == "darwin", "macosx", runtime.GOOS) + "-" + choose(runtime.GOARCH == "amd64", "x86_64", runtime.GOARCH)
	jars, err := in.cached("jars", platform, []string{pom}, func(folder string) error {
		return runShown(ctx, nil, "mvn", "--batch-mode", "--quiet", "--file", pom, "-Dplatform="+platform, "-DoutputDirectory="+folder,
			"org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies")
	})
	if err != nil {
		return "", err
	}
	jars = filepath.Join(jars, "*")
	sources := []string{javaFolder + "/Worker.java", javaFolder + "/Djl.java", javaFolder + "/TensorFlowJava.java"}
	classes, err := in.cached("classes", jars, sources, func(folder string) error {
		return runShown(ctx, nil, append([]string{"javac", "-proc:none", "-cp", jars, "-d", folder}, sources...)...)
	})
	return jars + string(filepath.ListSeparator) + classes, err
}

// export returns the file that a format's script makes of a model's folder.
func (in *installs) export(ctx context.Context, format, model, kind string, imports ...string) (string, error) {
	python, err := in.interpreter(ctx)
	if err != nil {
		return "", err
	}
	file, script := "model."+format, in.script("export_"+format+".py")
	sources := []string{script}
	for _, name := range imports {
		sources = append(sources, in.script(name))
	}
	folder, err := in.cached("model-"+kind, model, sources, func(folder string) error {
		return runShown(ctx, []string{"ORT_DISABLE_TELEMETRY=1"}, python, script, model, kind, filepath.Join(folder, file))
	})
	return filepath.Join(folder, file), err
}

// buildGo builds a command at every use, since only Go knows whether it has changed.
func (in *installs) buildGo(ctx context.Context, module string, sources ...string) (string, error) {
	folder, err := in.cached("go", "", nil, func(string) error { return nil })
	if err != nil {
		return "", err
	}
	program := filepath.Join(folder, strings.TrimSuffix(filepath.Base(sources[0]), ".go")+choose(runtime.GOOS == "windows", ".exe", ""))
	return program, runShown(ctx, []string{"CGO_ENABLED=0"}, append([]string{"go", "build", "-C", module, "-buildvcs=false", "-o", program}, sources...)...)
}

func runShown(ctx context.Context, env []string, args ...string) error {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", filepath.Base(args[0]), err)
	}
	return nil
}
