package doctest

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/txtar"
)

// released holds the Go code of the last release's manual and examples, a folder for each program.
const released = "testdata/released.txtar"

var release = flag.String("release", "", "record the programs of the release that is checked out in this `folder`")

func TestTheProgramsOfTheLastReleaseCompile(t *testing.T) {
	if testing.Short() {
		t.Skip("it compiles every package")
	}
	if *release != "" {
		recordPrograms(t, *release)
	}
	positions, programs := token.NewFileSet(), map[string][]*ast.File{}
	var paths []string
	for _, source := range txtar.Parse([]byte(read(t, released))).Files {
		file, err := parser.ParseFile(positions, source.Name, source.Data, 0)
		if err != nil {
			t.Fatal(err)
		}
		programs[path.Dir(source.Name)] = append(programs[path.Dir(source.Name)], file)
		for _, spec := range file.Imports {
			paths = append(paths, strings.Trim(spec.Path.Value, `"`))
		}
	}
	known := importer{}
	for _, p := range loadTypes(t, ".", slices.Compact(slices.Sorted(slices.Values(paths)))) {
		known[p.PkgPath] = p.Types
	}
	config := types.Config{Importer: known, Error: func(err error) {
		if !strings.Contains(err.Error(), "and not used") {
			t.Errorf("%v\n\tIf users gain by this break, put its upgrade step in CHANGELOG.md, and apply that step to %s.", err, released)
		}
	}}
	for name, files := range programs {
		_, _ = config.Check(name, positions, files, nil)
	}
	if len(programs) == 0 {
		t.Error("there are no programs")
	}
}

func loadTypes(t *testing.T, folder string, patterns []string) []*packages.Package {
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes, Dir: folder}, patterns...)
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatal("the packages do not load: ", err)
	}
	return loaded
}

func recordPrograms(t *testing.T, folder string) {
	archive := txtar.Archive{Comment: []byte("The programs of the last release. CONTRIBUTING.md says how to record those of the next.\n\n")}
	add := func(name, source string) {
		archive.Files = append(archive.Files, txtar.File{Name: name, Data: []byte(source)})
	}
	public := slices.DeleteFunc(loadTypes(t, folder, imports), func(p *packages.Package) bool {
		return p.Name == "main" || strings.Contains(p.PkgPath, "/internal/")
	})
	// The modules that lie within this one have imports of their own, and are left out.
	err := filepath.WalkDir(folder, func(file string, entry os.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name, _ := filepath.Rel(folder, file)
		name = filepath.ToSlash(name)
		if entry.IsDir() {
			if _, err := os.Stat(filepath.Join(file, "go.mod")); err == nil && name != "." {
				return filepath.SkipDir
			}
			return nil
		}
		isTest := strings.HasSuffix(name, "_test.go")
		switch {
		case isTest && strings.HasPrefix(entry.Name(), "example"), !isTest && strings.HasPrefix(name, "examples/") && path.Ext(name) == ".go":
			add(name, read(t, file))
		case name == "README.md", strings.HasPrefix(name, "docs/") && path.Ext(name) == ".md" && excerpts[entry.Name()] == "":
			if page := read(t, file); code.MatchString(page) {
				body, header := program(entry.Name(), page), "package page\n"
				for _, p := range public {
					if strings.Contains(body, p.Name+".") && isMeant(p.PkgPath, name) {
						header += fmt.Sprintf("import %q\n", p.PkgPath)
					}
				}
				add(name+"/page.go", header+body)
			}
		}
		return nil
	})
	if err == nil {
		err = os.WriteFile(released, txtar.Format(&archive), 0o666)
	}
	if err != nil {
		t.Fatal(err)
	}
}
