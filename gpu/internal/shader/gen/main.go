// Command gen compiles the shaders in the working folder, or only those that are named, and writes
// the Go struct of each. It needs glslc and spirv-opt on the path.
package main

import (
	"bytes"
	"fmt"
	"go/format"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const maxConstants = 32 // as in package shader

func main() {
	log.SetFlags(0)
	sources := os.Args[1:]
	if len(sources) == 0 {
		sources, _ = filepath.Glob("*.comp") // the pattern is valid
	}
	if err := checkAccess(); err != nil {
		log.Fatal(err)
	}
	for _, source := range sources {
		if err := generate(strings.TrimSuffix(source, ".comp")); err != nil {
			log.Fatalf("%s: %v", source, err)
		}
	}
}

// rawAccess matches the ways to reach memory, or to make an Out, that the driver would not know of.
var rawAccess = regexp.MustCompile(`\.address\b|buffer_reference\b|\b(In|Out|Read\d\w*|Write\d\w*)\s*\(|\bbinding\b`)

func checkAccess() error {
	sources, _ := filepath.Glob("*.comp")
	includes, _ := filepath.Glob("*.glsl")
	for _, name := range append(sources, includes...) {
		text, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		if found := rawAccess.Find(text); found != nil && name != "memory.glsl" {
			return fmt.Errorf("%s has %q: only memory.glsl may use addresses, or barriers could be missed", name, found)
		}
	}
	return nil
}

func run(input []byte, name string, args ...string) ([]byte, error) {
	cmd := exec.Command(name, args...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), os.Stderr
	return cmd.Output()
}

func generate(name string) error {
	const target = "--target-env=vulkan1.2"
	text, err := run(nil, "glslc", target, "-E", name+".comp")
	if err != nil {
		return err
	}
	code, err := run(nil, "glslc", target, "-Werror", "-O", "-o", "-", name+".comp")
	if err == nil {
		// Renumbering keeps a module the same when code that it does not use changes.
		code, err = run(code, "spirv-opt", target, "--scalar-block-layout", "--strip-debug", "--compact-ids", "-", "-o", "-")
	}
	if err != nil {
		return err
	}
	binding, err := bind(name, regexp.MustCompile(`(?m)^#line.*$`).ReplaceAllString(string(text), ""))
	if err != nil {
		return err
	}
	if err := os.WriteFile(name+".spv", code, 0o644); err != nil {
		return err
	}
	return os.WriteFile(name+"_gen.go", binding, 0o644)
}

// A kind says how Go holds and encodes one of GLSL's types.
type kind struct{ goType, encode string }

var (
	constantKinds = map[string]kind{
		"uint":  {"int", "l.constant(uint32(%s))"},
		"bool":  {"bool", "l.constant(bit(%s))"},
		"DType": {"op.DType", "l.constant(uint32(%s))"},
		"Code":  {"op.Code", "l.constant(uint32(%s))"},
	}
	paramKinds = map[string]kind{
		"In":       {"In", "l.putOperand(%s.span, false)"},
		"Out":      {"Out", "l.putOperand(%s.span, true)"},
		"Layout":   {"Layout", "l.putLayout(&%s)"},
		"Side":     {"Side", "l.putSide(&%s)"},
		"Pass":     {"Pass", "l.putPass(&%s)"},
		"uint":     {"int", "l.put32(uint32(%s))"},
		"int":      {"int", "l.put32(uint32(%s))"},
		"bool":     {"bool", "l.put32(bit(%s))"},
		"float":    {"float32", "l.putFloat(%s)"},
		"uint64_t": {"uint64", "l.put64(%s)"},
		"int64_t":  {"int64", "l.put64(uint64(%s))"},
	}

	constantPattern = regexp.MustCompile(`layout\s*\(\s*constant_id\s*=\s*(\d+)\s*\)\s*const\s+(\w+)\s+(\w+)`)
	paramsPattern   = regexp.MustCompile(`(?s)buffer\s+Params\s*\{(.*?)\}`)
	structPattern   = regexp.MustCompile(`(?s)struct\s+(\w+)\s*\{(.*?)\}`)
	widePattern     = regexp.MustCompile(`\b(In|Out|Layout|u?int64_t)\b`) // the types that are aligned to 8 bytes
	memberPattern   = regexp.MustCompile(`^(\w+)\s*(\[\s*\d*\s*\])?$`)
)

// exported turns TILE_ROWS, tile_rows and tileRows into TileRows.
func exported(name string) (result string) {
	if name == strings.ToUpper(name) {
		name = strings.ToLower(name)
	}
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '_' }) {
		result += strings.ToUpper(word[:1]) + word[1:]
	}
	return result
}

type binding struct{ fields, steps, types strings.Builder }

func (b *binding) add(kinds map[string]kind, glslType, name, array string) error {
	k, ok := kinds[glslType]
	if !ok {
		return fmt.Errorf("%s has the type %s, which Go cannot pass", name, glslType)
	}
	name = exported(name)
	fmt.Fprintf(&b.fields, "%s %s%s\n", name, array, k.goType)
	if array == "" {
		fmt.Fprintf(&b.steps, k.encode+"\n", "p."+name)
	} else {
		fmt.Fprintf(&b.steps, "for i := range p.%s {\n"+k.encode+"\n}\n", name, "p."+name+"[i]")
	}
	return nil
}

func (b *binding) addConstants(text string) (count int, err error) {
	constants := constantPattern.FindAllStringSubmatch(text, -1)
	for i, m := range constants {
		if m[1] != strconv.Itoa(i) || i >= maxConstants {
			return 0, fmt.Errorf("the constant %s must have the id %d, and there may be %d", m[3], i, maxConstants)
		}
		// The suffix of its name tells what a number is.
		if glslType := m[2]; glslType == "uint" && strings.HasSuffix(m[3], "TYPE") {
			m[2] = "DType"
		} else if glslType == "uint" && strings.HasSuffix("_"+m[3], "_OP") {
			m[2] = "Code"
		}
		if err := b.add(constantKinds, m[2], m[3], ""); err != nil {
			return 0, err
		}
	}
	return len(constants), nil
}

// addParams also declares a Go type for each of the shader's own structs among them.
func (b *binding) addParams(shader, text string) error {
	block := paramsPattern.FindStringSubmatch(text)
	if block == nil {
		return fmt.Errorf("it has no block %q", "PARAMS")
	}
	kinds := maps.Clone(paramKinds)
	for _, m := range structPattern.FindAllStringSubmatch(text, -1) {
		if _, known := kinds[m[1]]; known || !slices.Contains(strings.Fields(block[1]), m[1]) {
			continue
		}
		var members binding
		if err := members.addMembers(paramKinds, m[2]); err != nil {
			return err
		}
		steps := members.steps.String()
		if widePattern.MatchString(m[2]) {
			steps = "l.align(8)\n" + steps + "l.align(8)\n"
		}
		kinds[m[1]] = kind{shader + m[1], "%s.put(l)"}
		fmt.Fprintf(&b.types, "\n// %[1]s is the shader's %[2]s.\ntype %[1]s struct {\n%[3]s}\n\nfunc (p *%[1]s) put(l *Launch) {\n%[4]s}\n", shader+m[1], m[1], &members.fields, steps)
	}
	return b.addMembers(kinds, block[1])
}

func (b *binding) addMembers(kinds map[string]kind, declarations string) error {
	for declaration := range strings.SplitSeq(declarations, ";") {
		glslType, names, _ := strings.Cut(strings.Join(strings.Fields(declaration), " "), " ")
		for member := range strings.FieldsFuncSeq(names, func(r rune) bool { return r == ',' }) {
			m := memberPattern.FindStringSubmatch(strings.TrimSpace(member))
			if m == nil {
				return fmt.Errorf("cannot read the parameter %q", member)
			}
			if err := b.add(kinds, glslType, m[1], m[2]); err != nil {
				return err
			}
		}
	}
	return nil
}

// bind returns the Go source for a shader, given its text after preprocessing.
func bind(name, text string) ([]byte, error) {
	var b binding
	constants, err := b.addConstants(text)
	if err != nil {
		return nil, err
	}
	b.fields.WriteString("\n")
	if err := b.addParams(exported(name), text); err != nil {
		return nil, err
	}
	imports := `_ "embed"`
	if strings.Contains(b.fields.String(), " op.") {
		imports += "\n\n" + `"github.com/ebbml/ebb/internal/op"`
	}
	return format.Source(fmt.Appendf(nil, `// Code generated from %[1]s.comp by gen. DO NOT EDIT.

package shader

import (
%[3]s
)

//go:embed %[1]s.spv
var code%[2]s string

var module%[2]s = Module{Name: %[1]q, Code: code%[2]s, Constants: %[4]d, UsesMatrices: %[5]t}

// %[2]s holds the constants and then the parameters of %[1]s.comp.
type %[2]s struct {
%[6]s}

func (p *%[2]s) encode(l *Launch) {
l.Module = &module%[2]s
%[7]s}
%[8]s`, name, exported(name), imports, constants, strings.Contains(text, "GL_KHR_cooperative_matrix"), &b.fields, &b.steps, &b.types))
}
