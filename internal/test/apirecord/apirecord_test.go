// Package apirecord keeps api.txt, the list of everything that users can rely on.
package apirecord

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

const (
	module = "github.com/ebbml/ebb"
	record = "../../../api.txt"
)

var update = flag.Bool("update", false, "add new names to api.txt")

func TestTheAPIOnlyGrows(t *testing.T) {
	if testing.Short() {
		t.Skip("it compiles every package")
	}
	text, err := os.ReadFile(record)
	if err != nil {
		t.Fatal(err)
	}
	recorded := strings.FieldsFunc(string(text), func(c rune) bool { return c == '\n' || c == '\r' })
	current := exportedAPI(t)
	for _, line := range without(recorded, current) {
		t.Errorf("removed or changed, which breaks users' programs: %s", line)
	}
	for _, line := range current {
		if strings.Contains(line, hidden) {
			t.Errorf("users cannot name a type in this: %s", line)
		}
	}
	added := without(current, recorded)
	if *update && !t.Failed() {
		if err := os.WriteFile(record, []byte(strings.Join(current, "\n")+"\n"), 0o666); err != nil {
			t.Fatal(err)
		}
	} else if len(added) > 0 {
		t.Errorf("these are new; to promise them, run go test ./internal/test/apirecord -update\n%s", strings.Join(added, "\n"))
	}
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

func exportedAPI(t *testing.T) (lines []string) {
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes}, module+"/...")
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
