// Package lifetime is the analyzer behind ebbvet. It finds scopes and tensors that
// are freed too early, or only by a collection.
//
// A false alarm costs more than a miss, so each check stays silent where it cannot
// follow a value.
package lifetime

import (
	"fmt"
	"go/ast"
	"go/types"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/passes/ctrlflow"
	"golang.org/x/tools/go/analysis/passes/inspect"
	"golang.org/x/tools/go/ast/inspector"
)

// Analyzer runs all the checks.
var Analyzer = &analysis.Analyzer{
	Name: "ebbvet",
	Doc: `find scopes and tensors that are freed too early, or only by a collection

It reports a tensor that escapes its region and a Steps variable that is not
carried, which are released while the program still needs them. It also reports
likely slips, whose memory waits for a collection: a scope that is not closed, an
outer scope that makes tensors inside a region, and Detach with no release.

The comment "//ebbvet:ignore reason" silences its own line, the statement or
function below it, or, above the package clause, the file.`,
	Requires:  []*analysis.Analyzer{inspect.Analyzer, ctrlflow.Analyzer},
	FactTypes: []analysis.Fact{new(summary)},
	Run:       run,
}

var exact bool

func init() {
	Analyzer.Flags.BoolVar(&exact, "exact", false, "also report loops that leave overwritten tensors to collection")
}

type cursor = inspector.Cursor

// A checker holds what is known of one package.
type checker struct {
	pass    *analysis.Pass
	info    *types.Info
	graphs  *ctrlflow.CFGs
	ignored []span

	functions map[*types.Func]*function
	// longLived holds the variables and fields that are known to hold plain scopes.
	longLived map[types.Object]bool
}

func run(pass *analysis.Pass) (any, error) {
	// The core implements the rules, and so does not follow them. Its tests do.
	inCore := pass.Pkg.Path() == corePath
	if !inCore && !reachesCore(pass.Pkg, map[*types.Package]bool{}) {
		return nil, nil
	}
	c := &checker{
		pass:      pass,
		info:      pass.TypesInfo,
		graphs:    pass.ResultOf[ctrlflow.Analyzer].(*ctrlflow.CFGs),
		functions: map[*types.Func]*function{},
	}
	root := pass.ResultOf[inspect.Analyzer].(*inspector.Inspector).Root()
	var all []*function
	for file := range root.Children() {
		if inCore && !c.inTestFile(file.Node().Pos()) {
			continue
		}
		c.readDirectives(file)
		file.Inspect([]ast.Node{(*ast.FuncDecl)(nil), (*ast.FuncLit)(nil)}, func(at cursor) bool {
			f := c.newFunction(at)
			if all = append(all, f); f.object != nil {
				c.functions[f.object] = f
			}
			return false
		})
	}
	c.findLongLived(root)
	for _, f := range all {
		if f.object != nil && f.object.Exported() && (handlesTensors(f.object.Signature()) || len(scopeParams(f.object.Signature())) > 0) {
			pass.ExportObjectFact(f.object, f.summarize())
		}
		f.checkEndings()
		f.checkEscapes()
		f.checkReturnsPastClose()
		f.checkLaggards()
		f.checkOuterScopes()
		if exact {
			f.checkLoops()
		}
	}
	return nil, nil
}

func reachesCore(pkg *types.Package, seen map[*types.Package]bool) bool {
	for _, imported := range pkg.Imports() {
		if !seen[imported] {
			seen[imported] = true
			if imported.Path() == corePath || reachesCore(imported, seen) {
				return true
			}
		}
	}
	return false
}

func (c *checker) report(at ast.Node, category, format string, args ...any) {
	for _, s := range c.ignored {
		if s.from <= at.Pos() && at.Pos() <= s.to {
			return
		}
	}
	c.pass.Report(analysis.Diagnostic{Pos: at.Pos(), End: at.End(), Category: category, Message: fmt.Sprintf(format, args...)})
}
