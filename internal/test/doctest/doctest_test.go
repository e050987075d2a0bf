// Package doctest checks the manual: its Go code compiles, the names in its text exist, and
// its links lead somewhere.
//
// A block of code sees a context ctx, a scope s, what earlier blocks of its page declared,
// and the packages below. A comment such as <!-- var x ebb.Tensor --> declares anything else.
// A block that starts with "package main" is a whole program instead. It is run, and must
// print the block of text that follows it.
package doctest

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

const root = "../../.."

var imports = strings.Fields(`github.com/ebbml/ebb/...
	context errors expvar fmt image io io/fs log log/slog math net/http os slices strconv strings testing time`)

var (
	code        = regexp.MustCompile("(?ms)^```go\n(.*?)^```$|^<!-- (var .*?) -->$")
	inlineCode  = regexp.MustCompile("`[^`\n]+`")
	declaration = regexp.MustCompile(`^(//.*\n)*(func|type) `)
	link        = regexp.MustCompile(`\]\(([^):]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	qualified   = regexp.MustCompile(`(?:^|[^\w./])([a-z]\w*)\.([A-Z]\w*)`)
	exampleLink = regexp.MustCompile("\\[(`Example[^]]+)\\]\\(([^)]+)\\)")
	notInAnchor = regexp.MustCompile(`[^\w -]`)
)

func forEachPage(t *testing.T, check func(t *testing.T, path, text string)) {
	var paths []string
	for _, pattern := range []string{"/*.md", "/docs/*.md", "/docs/*/*.md"} {
		found, err := filepath.Glob(root + pattern)
		if err != nil || len(found) == 0 {
			t.Fatalf("no page matches %s: %v", pattern, err)
		}
		paths = append(paths, found...)
	}
	for _, path := range paths {
		t.Run(strings.TrimPrefix(filepath.ToSlash(path), root+"/"), func(t *testing.T) { check(t, path, read(t, path)) })
	}
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

type importer map[string]*types.Package

func (i importer) Import(path string) (*types.Package, error) { return i[path], nil }

func TestTheCodeCompiles(t *testing.T) {
	if testing.Short() {
		t.Skip("it compiles every package")
	}
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes}, imports...)
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatal("the packages do not load: ", err)
	}
	known := importer{}
	for _, p := range loaded {
		if p.Name != "main" && !strings.Contains(p.PkgPath, "/internal/") {
			known[p.PkgPath] = p.Types
		}
	}
	forEachPage(t, func(t *testing.T, path, text string) {
		if filepath.Base(path) != "CHANGELOG.md" { // whose upgrade steps name what is gone
			checkNames(t, path, text, known)
		}
		if example, ok := excerpts[filepath.Base(path)]; ok {
			checkExcerpts(t, text, read(t, filepath.Join(root, example)))
			return
		}
		files, header := token.NewFileSet(), "package page\n"
		for imported := range known {
			if isMeant(imported, path) {
				header += fmt.Sprintf("import %q\n", imported)
			}
		}
		file, err := parser.ParseFile(files, "", header+program(filepath.Base(path), text), 0)
		if err != nil {
			t.Fatal(err)
		}
		config := types.Config{Importer: known, Error: func(err error) {
			if text := err.Error(); !strings.Contains(text, "and not used") {
				t.Error(text)
			}
		}}
		_, _ = config.Check("page", files, []*ast.File{file}, nil)
	})
}

// isMeant chooses between the two packages called onnx. Only the pages about native engines mean the engine.
func isMeant(imported, page string) bool {
	aboutEngines := strings.Contains(page, "engines") || strings.Contains(page, "exported-models")
	return !strings.HasSuffix(imported, "/onnx") || strings.Contains(imported, "/engine/") == aboutEngines
}

// checkNames looks up each name such as `nn.Save` in the text. It leaves out torch, which
// is also what other libraries call their package.
func checkNames(t *testing.T, path, page string, known importer) {
	for _, span := range inlineCode.FindAllString(code.ReplaceAllString(page, ""), -1) {
		for _, match := range qualified.FindAllStringSubmatch(span, -1) {
			for _, p := range known {
				if p.Name() == match[1] && p.Name() != "torch" && isMeant(p.Path(), path) && p.Scope().Lookup(match[2]) == nil {
					t.Errorf("%s names %s, which package %s lacks", span, match[2], p.Name())
				}
			}
		}
	}
}

// excerpts names, for a page about another module, the file there that its code comes from.
var excerpts = map[string]string{"beam.md": "ebbbeam/example_test.go"}

func checkExcerpts(t *testing.T, page, source string) {
	flatten := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for _, match := range code.FindAllStringSubmatch(page, -1) {
		if !strings.Contains(flatten(source), flatten(match[1])) {
			t.Errorf("this is not in the example:\n%s", match[1])
		}
	}
}

// program nests each block of statements in the one before.
func program(name, page string) string {
	declarations, body, depth := "var ctx context.Context\nvar s ebb.Scope\n", "", 0
	for _, at := range code.FindAllStringSubmatchIndex(page, -1) {
		from, to := max(at[2], at[4]), max(at[3], at[5])
		if strings.HasPrefix(page[from:to], mainPackage) {
			continue
		}
		placed := fmt.Sprintf("//line %s:%d\n%s\n", name, 1+strings.Count(page[:from], "\n"), page[from:to])
		if isComment := at[4] >= 0; isComment || declaration.MatchString(page[from:to]) {
			declarations += placed
		} else {
			body, depth = body+"{\n"+placed, depth+1
		}
	}
	return declarations + "func _() error {\n" + body + strings.Repeat("}\n", depth) + "return nil\n}\n"
}

func TestTheLinksLeadSomewhere(t *testing.T) {
	forEachPage(t, func(t *testing.T, path, text string) {
		prose := inlineCode.ReplaceAllString(code.ReplaceAllString(text, ""), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			target := path
			if file != "" {
				target = filepath.Join(filepath.Dir(path), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Error(err)
			} else if anchor != "" && !hasAnchor(read(t, target), anchor) {
				t.Errorf("%s has no heading for #%s", target, anchor)
			}
		}
	})
}

func TestTheExamplesAreWhereTheLinksSay(t *testing.T) {
	forEachPage(t, func(t *testing.T, path, text string) {
		for _, match := range exampleLink.FindAllStringSubmatch(text, -1) {
			source := read(t, filepath.Join(filepath.Dir(path), match[2]))
			for _, name := range inlineCode.FindAllString(match[1], -1) {
				if !strings.Contains(source, "func "+strings.Trim(name, "`")+"()") {
					t.Errorf("%s has no %s", match[2], name)
				}
			}
		}
	})
}

func hasAnchor(page, anchor string) bool {
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		if strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}
