// Package apirecord guards api.txt, which lists the declarations that the user docs of the
// last release show. Other exported names may change freely.
package apirecord

import (
	"flag"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

const (
	module = "github.com/ebbml/ebb"
	root   = "../../../"
	record = root + "api.txt"
)

var release = flag.String("release", "", "write api.txt from the release that is checked out in this `folder`")

func TestAChangeToTheReleasedAPIIsInTheChangelog(t *testing.T) {
	if testing.Short() {
		t.Skip("it compiles every package")
	}
	if *release != "" {
		shown := shownNames(t, os.DirFS(*release))
		lines := slices.DeleteFunc(exportedAPI(t, *release), func(line string) bool { return !isShown(line, shown) })
		if err := os.WriteFile(record, []byte(strings.Join(lines, "\n")+"\n"), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	recorded := strings.Split(strings.TrimSpace(read(t, os.DirFS(root), "api.txt")), "\n")
	changelog := read(t, os.DirFS(root), "CHANGELOG.md")
	for _, line := range without(recorded, exportedAPI(t, root)) {
		if !isAnnounced(line, changelog) {
			t.Errorf("the released docs show %s, which has changed or gone, and CHANGELOG.md does not name it under Unreleased:\n%s", nameOf(line), line)
		}
	}
}

func read(t *testing.T, folder fs.FS, name string) string {
	text, err := fs.ReadFile(folder, name)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

func exportedAPI(t *testing.T, folder string) (lines []string) {
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes, Dir: folder}, module+"/...")
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatal("the packages do not load: ", err)
	}
	for _, p := range loaded {
		if p.Name != "main" && !isInternal(p.Types) {
			for _, line := range describePackage(p.Types) {
				lines = append(lines, strings.TrimPrefix(p.PkgPath, "github.com/ebbml/")+": "+line)
			}
		}
	}
	slices.Sort(lines)
	return lines
}

var declared = regexp.MustCompile(`^\S*?(\w+): \w+ (?:\(\*)?(\w+)\)?(?:\.(\w+))?`)

// nameOf returns what a line of api.txt declares, as in nn.Save or Scope.Add.
func nameOf(line string) string {
	match := declared.FindStringSubmatch(line)
	if match[3] != "" {
		return match[2] + "." + match[3]
	}
	return match[1] + "." + match[2]
}

func isAnnounced(line, changelog string) bool {
	_, rest, _ := strings.Cut(changelog, "\n## Unreleased\n")
	unreleased, _, _ := strings.Cut(rest, "\n## ")
	return regexp.MustCompile(`\b` + regexp.QuoteMeta(nameOf(line)) + `\b`).MatchString(unreleased)
}

var (
	fencedCode = regexp.MustCompile("(?ms)^```.*?^```$")
	quotedName = regexp.MustCompile("`[^`\n]+`|\\[[\\w.]+\\]")
	// In prose a name may stand alone. In code it is selected, or is the key of a literal.
	nameInProse = regexp.MustCompile(`(\w*)\.([A-Z]\w*)|\b([A-Z]\w*)`)
	nameInCode  = regexp.MustCompile(`(\w*)\.([A-Z]\w*)|\b([A-Z]\w*):`)
)

// shownNames finds the names in a release's user docs and examples. It returns a.B as both
// "a.B" and ".B", and a name that stands alone as itself.
func shownNames(t *testing.T, folder fs.FS) map[string]bool {
	shown := map[string]bool{}
	find := func(pattern *regexp.Regexp, texts ...string) {
		for _, m := range pattern.FindAllStringSubmatch(strings.Join(texts, " "), -1) {
			shown[m[1]+"."+m[2]], shown["."+m[2]], shown[m[3]] = true, true, true
		}
	}
	err := fs.WalkDir(folder, ".", func(name string, _ fs.DirEntry, err error) error {
		isTest := strings.HasSuffix(name, "_test.go")
		switch {
		case isTest && strings.HasPrefix(path.Base(name), "example"), !isTest && strings.HasPrefix(name, "examples/") && path.Ext(name) == ".go":
			find(nameInCode, read(t, folder, name))
		case name == "README.md", name == "doc.go", strings.HasPrefix(name, "docs/") && path.Ext(name) == ".md" && name != "docs/architecture.md":
			page := read(t, folder, name)
			find(nameInCode, fencedCode.FindAllString(page, -1)...)
			find(nameInProse, quotedName.FindAllString(fencedCode.ReplaceAllString(page, ""), -1)...)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return shown
}

// isShown goes by names and not by types, so it errs towards protecting a line.
func isShown(line string, shown map[string]bool) bool {
	name := nameOf(line)
	_, last, _ := strings.Cut(name, ".")
	isMember := declared.FindStringSubmatch(line)[3] != ""
	return shown[name] || shown[last] || isMember && shown["."+last]
}
