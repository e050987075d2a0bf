package ops

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

// listed returns the operators in the table under a heading of the manual's page.
func listed(t *testing.T, heading string) (names []string) {
	page, err := os.ReadFile("../../../docs/onnx-operators.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	_, rows, _ := strings.Cut(section, "---|\n")
	domain := ""
	for row := range strings.Lines(rows) {
		cells := strings.Split(row, "|")
		if given := strings.Trim(cells[1], " `"); given != "" {
			domain = given + "."
		}
		for name := range strings.SplitSeq(cells[3], ",") {
			if name = strings.TrimSpace(name); domain != "ai.onnx." {
				name = domain + name
			}
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		t.Fatalf("the page lists nothing under %s", heading)
	}
	return names
}

func TestTheManualListsEveryOperator(t *testing.T) {
	unlisted := maps.Clone(builders())
	unlisted["Constant"] = nil // which package graph reads as it does an initializer
	for _, name := range listed(t, "Supported") {
		if _, known := unlisted[name]; !known {
			t.Errorf("docs/onnx-operators.md lists %s twice, or no table has it", name)
		}
		delete(unlisted, name)
	}
	if len(unlisted) > 0 {
		t.Errorf("docs/onnx-operators.md lacks %v", slices.Sorted(maps.Keys(unlisted)))
	}
	for _, name := range listed(t, "Refused") {
		if builders()[name] != nil {
			t.Errorf("docs/onnx-operators.md says that %s is refused", name)
		}
	}
}
