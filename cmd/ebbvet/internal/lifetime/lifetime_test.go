package lifetime_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/tools/go/analysis/analysistest"

	"github.com/ebbml/ebb/cmd/ebbvet/internal/lifetime"
)

// The cases are in this module, so that they are checked against the real root package.
const module, cases = "../../../..", "./cmd/ebbvet/internal/lifetime/testdata/"

func TestCases(t *testing.T) {
	var patterns []string
	for name := range strings.FieldsSeq("closing escape outer loops detach client ignore program") {
		patterns = append(patterns, cases+name)
	}
	if err := lifetime.Analyzer.Flags.Set("exact", "true"); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = lifetime.Analyzer.Flags.Set("exact", "false") }()
	analysistest.Run(t, module, lifetime.Analyzer, patterns...)
}

func TestAPlainLoopIsNoMistakeByDefault(t *testing.T) {
	for _, result := range analysistest.Run(new(failures), module, lifetime.Analyzer, cases+"loops") {
		if result.Err != nil || len(result.Diagnostics) > 0 {
			t.Errorf("got %v, %v", result.Diagnostics, result.Err)
		}
	}
}

type failures []string

func (f *failures) Errorf(format string, args ...any) { *f = append(*f, fmt.Sprintf(format, args...)) }

// An expectation cannot share the directive's line, where it would be the reason.
func TestIgnoreNeedsAReason(t *testing.T) {
	var got failures
	analysistest.Run(&got, module, lifetime.Analyzer, cases+"noreason")
	if len(got) != 1 || !strings.Contains(got[0], "needs a reason") {
		t.Errorf("got %q, want one report of a missing reason", got)
	}
}
