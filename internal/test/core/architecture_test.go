package core_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module, root = "github.com/ebbml/ebb", "../../../"

// importsByFolder lists what each package of this module imports on any system, its
// tests aside. The root's folder is ".".
func importsByFolder(t *testing.T) map[string][]string {
	imports := map[string][]string{}
	must(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if entry.IsDir() {
			if _, err := os.Stat(root + name + "/go.mod"); err == nil || entry.Name() == "testdata" || entry.Name()[0] == '.' {
				return fs.SkipDir
			}
			return nil
		}
		if path.Ext(name) != ".go" {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), root+name, nil, parser.ImportsOnly)
		must(t, err)
		list := imports[path.Dir(name)]
		for i := 0; i < len(file.Imports) && !strings.HasSuffix(name, "_test.go"); i++ {
			list = append(list, strings.Trim(file.Imports[i].Path.Value, `"`))
		}
		imports[path.Dir(name)] = list
		return nil
	}))
	return imports
}

func folderOf(imported string) (folder string, ours bool) {
	rest, ours := strings.CutPrefix(imported+"/", module+"/")
	return path.Clean(rest), ours
}

// readLayers maps each pattern in the architecture page's table to its row.
func readLayers(t *testing.T) map[string]int {
	page, err := os.ReadFile(root + "docs/architecture.md")
	must(t, err)
	rows := map[string]int{}
	_, section, _ := strings.Cut(strings.ReplaceAll(string(page), "\r", ""), "| Packages | Under `internal` |")
	table, _, _ := strings.Cut(section, "\n\n")
	quoted := regexp.MustCompile("`(.+?)`")
	for row, line := range strings.Split(table, "\n")[1:] {
		cells := strings.Split(line, "|")
		for i, parent := range []string{"", "internal/"} {
			for _, name := range quoted.FindAllStringSubmatch(cells[i+1], -1) {
				rows[parent+name[1]] = row
			}
		}
	}
	rows["."] = rows["ebb"]
	return rows
}

func TestImportsPointDown(t *testing.T) {
	layers := readLayers(t)
	rowOf := func(folder string) int {
		for pattern, row := range layers {
			if strings.HasPrefix(folder+"/", strings.TrimSuffix(pattern+"/", "*/")) {
				return row
			}
		}
		t.Fatalf("the layers in docs/architecture.md have no place for %s", folder)
		return 0
	}
	for folder, imports := range importsByFolder(t) {
		row := rowOf(folder)
		for _, imported := range imports {
			if target, ours := folderOf(imported); ours && rowOf(target) < row {
				t.Errorf("%s imports %s, which is above it in docs/architecture.md", folder, imported)
			}
		}
	}
}

func TestTheRootNeedsFewModules(t *testing.T) {
	allowed := []string{"golang.org/x/sys/", "github.com/x448/float16/"}
	imports := importsByFolder(t)
	for reached := []string{"."}; len(reached) > 0; reached = reached[1:] {
		folder := reached[0]
		for _, imported := range imports[folder] {
			host, _, _ := strings.Cut(imported, "/")
			if target, ours := folderOf(imported); ours {
				reached = append(reached, target)
			} else if strings.Contains(host, ".") && !slices.ContainsFunc(allowed, func(m string) bool { return strings.HasPrefix(imported+"/", m) }) {
				t.Errorf("%s imports %s, which every user would then have to build", folder, imported)
			}
		}
		delete(imports, folder)
	}
}

// Importing purego links a program against the C library.
func TestOnlyDevicesAndEnginesNeedTheCLibrary(t *testing.T) {
	dynamic := regexp.MustCompile(`^(gpu|engine|cmd|examples|internal/test)(/|$)`)
	for folder, imports := range importsByFolder(t) {
		for _, imported := range imports {
			target, ours := folderOf(imported)
			if !dynamic.MatchString(folder) && (ours && dynamic.MatchString(target) || strings.Contains(imported, "/purego")) {
				t.Errorf("%s imports %s, so programs that use it would not be static", folder, imported)
			}
		}
	}
}
