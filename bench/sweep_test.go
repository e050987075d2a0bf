package main

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
)

// These methods of Scope manage scopes, handles and gradients.
var notOperations = strings.Fields(`
	Child Close Err Fail Room MemoryLimit Device StatsOn Stats Tree AddCache EvictCaches
	Formula Tidy Tidy2 TidyAll Do DoContext Into IntoAll Steps StepsFunc Keep Adopt Share Replace Transfer
	Backward Gradient Gradients Jacobian Checkpoint Apply StopGradient ZeroGrad`)

// operations lists the methods of Scope, the other functions of the conformance suite, and the losses.
func operations(t *testing.T) (names []string) {
	t.Helper()
	for method := range reflect.TypeFor[ebb.Scope]().Methods() {
		if !slices.Contains(notOperations, method.Name) {
			names = append(names, method.Name)
		}
	}
	for _, list := range []struct{ files, pattern, prefix string }{
		{"../internal/test/conformance/functions.go", `\{"([\w.]+)",`, ""},
		{"../nn/loss*.go", `(?m)^func ([A-Z]\w*)\(s ebb\.Scope`, "nn."},
	} {
		before := len(names)
		files, _ := filepath.Glob(list.files)
		for _, file := range files {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			for _, match := range regexp.MustCompile(list.pattern).FindAllSubmatch(text, -1) {
				names = append(names, list.prefix+string(match[1]))
			}
		}
		if len(names) == before {
			t.Fatalf("%s lists no operation", list.files)
		}
	}
	return names
}

func TestEveryOperationIsSweptOrExcused(t *testing.T) {
	swept, excused, names := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, c := range sweepCases() {
		if names[c.name()] {
			t.Errorf("two cases are named %s", c.name())
		}
		swept[c.operation], names[c.name()] = true, true
	}
	for _, list := range unswept {
		for name := range strings.FieldsSeq(list) {
			excused[name] = true
		}
	}
	for _, name := range operations(t) {
		if swept[name] == excused[name] {
			t.Errorf("%s needs either a case in sweepCases or a reason in unswept", name)
		}
		delete(excused, name)
	}
	for name := range excused {
		t.Errorf("unswept names %s, which is no operation", name)
	}
}

func TestEverySweepCaseRuns(t *testing.T) {
	for _, c := range sweepCases() {
		s := ebb.NewScope()
		call, _ := c.prepare(s)
		before := s.Stats().LiveBytes
		if _ = call.step(); s.Stats().LiveBytes != before {
			t.Errorf("%s: a step leaks", c.name())
		}
		if err := s.Close(); err != nil {
			t.Errorf("%s: %v", c.name(), err)
		}
	}
}

func TestSweepNoticesDisagreement(t *testing.T) {
	exact := sweepCase{dtype: ebb.Float32, args: []any{operand{}}}
	random := sweepCase{dtype: ebb.Float32, args: []any{ebb.NewGenerator(1)}}
	for i, c := range []struct {
		sweepCase
		got   []float64
		agree bool
	}{
		{exact, []float64{1, 2, 3.0001}, true}, {exact, []float64{1, 2, 3.1}, false}, {exact, []float64{1, 2}, false},
		{random, []float64{3, 1, 2}, true}, {random, []float64{2, 2, 2}, false}, {random, []float64{4, 5, 6}, false},
	} {
		if err := c.compare(c.got, []float64{1, 2, 3}); (err == nil) != c.agree {
			t.Errorf("case %d: %v", i, err)
		}
	}
}

func TestSweepPage(t *testing.T) {
	page, err := os.ReadFile(filepath.Join("../docs", sweepPage))
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(string(page), unsweptTable()) {
		t.Errorf("%s should hold this table:\n%s", sweepPage, unsweptTable())
	}
	docs := t.TempDir()
	path := filepath.Join(docs, sweepPage)
	if err := os.Mkdir(filepath.Dir(path), 0o750); err != nil {
		t.Fatal(err)
	}
	if err := writeFile(path, string(page)); err != nil {
		t.Fatal(err)
	}
	if err := publishSweep(docs, []sweepTiming{{"Fast", 1e-6, 16e-6}, {"Slow", 4e-6, 1e-6}}, "noon"); err != nil {
		t.Fatal(err)
	}
	if page, err = os.ReadFile(path); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"2 cases", "2.00 times", "of 1 is met", "speed: 1.", "none is missed", "| Slow | 4.0 | 1.0 | 0.25 |\n| Fast"} {
		if !strings.Contains(string(page), want) {
			t.Errorf("the page lacks %q:\n%s", want, page)
		}
	}
}
