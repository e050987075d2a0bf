package lifetime

import (
	"fmt"
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"
)

// A duty is a scope to close or a detached tensor to release.
type duty struct {
	at      cursor // the call that brought it about
	method  string // that ends it
	holders []*types.Var
	// excused is a branch that needs no ending, or nil.
	excused ast.Node
}

// checkEndings reports scopes that are not closed and detached tensors that are not
// released, on some path.
func (f *function) checkEndings() {
	for at := range f.at.Preorder((*ast.CallExpr)(nil)) {
		switch name, receiver := f.coreCall(at.Node()); name {
		case "NewScope", "Child":
			f.checkClosed(at, receiver)
		case "Detach":
			f.checkReleased(at, receiver)
		}
	}
}

func (f *function) checkClosed(at cursor, parent ast.Expr) {
	d := duty{at: at, method: "Close"}
	if !f.findHolder(&d) || parent != nil && !f.childNeedsClose(d, parent) {
		return
	}
	if len(d.holders) == 0 {
		f.report(at.Node(), "close", "this scope is never closed, so its memory waits for a collection: assign it to a variable and defer its Close")
		return
	}
	d.excused = f.refusalBranch(d)
	if where := f.neglect(d); where != "" {
		name := d.holders[0].Name()
		fix := "add defer " + name + ".Close()"
		if enclosingLoop(at) != nil {
			fix = "call " + name + ".Close() before each turn ends"
		}
		f.report(at.Node(), "close", "scope %s is not closed %s: %s", name, where, fix)
	}
}

func (f *function) checkReleased(at cursor, receiver ast.Expr) {
	const advice = "release it, or have a scope Adopt it (for PyTorch's detach, use StopGradient)"
	d := duty{at: at, method: "Release"}
	if receiver == nil || !f.findHolder(&d) {
		return
	}
	// The receiver is the same handle as the result.
	if p := f.placeOf(receiver); p.known() {
		fn, _ := f.enclosingFunc(at)
		isOwn := p.path == "" && p.root.Kind() == types.LocalVar && within(fn.Node(), p.root) && !f.isCopy(p)
		if isOwn {
			d.holders = append(d.holders, p.root)
		} else if len(d.holders) == 0 && at.ParentEdgeKind() != edge.CallExpr_Args || f.isReleased(p) {
			return
		}
	}
	if len(d.holders) == 0 {
		f.report(at.Node(), "detach", "this detached tensor is never released: %s", advice)
	} else if where := f.neglect(d); where != "" {
		f.report(at.Node(), "detach", "detached tensor %s is not released %s: %s", d.holders[0].Name(), where, advice)
	}
}

// isCopy reports whether p was given a tensor that is also held somewhere else.
func (f *function) isCopy(p place) bool {
	return slices.ContainsFunc(f.stores, func(s store) bool { return s.to == p && len(f.sources(s.value)) > 0 })
}

func (f *function) isReleased(p place) bool {
	set := f.aliases(f.at.Node(), p)
	for at := range f.at.Preorder((*ast.CallExpr)(nil)) {
		if name, _ := f.coreCall(at.Node()); name != "Detach" && name != "" && f.mayMove(at.Node().(*ast.CallExpr)) && f.isManaged(at.Node(), set) {
			return true
		}
	}
	return false
}

// findHolder adds the local variable that the call's result is assigned to. It
// reports false if the result becomes someone else's.
func (f *function) findHolder(d *duty) bool {
	var target ast.Expr
	switch kind, i := d.at.ParentEdge(); kind {
	case edge.AssignStmt_Rhs:
		target = d.at.Parent().Node().(*ast.AssignStmt).Lhs[i]
	case edge.ValueSpec_Values:
		target = d.at.Parent().Node().(*ast.ValueSpec).Names[i]
	default:
		return !f.ends(d.at, d.method)
	}
	name, ok := target.(*ast.Ident)
	if !ok || name.Name == "_" {
		return ok
	}
	v := f.placeOf(name).root
	fn, _ := f.enclosingFunc(d.at)
	if v == nil || v.Kind() == types.ResultVar || !within(fn.Node(), v) {
		return false
	}
	d.holders = append(d.holders, v)
	return true
}

// ends reports whether this use of a scope or tensor ends it or passes it on.
func (f *function) ends(use cursor, method string) bool {
	switch kind, i := use.ParentEdge(); kind {
	case edge.ExprStmt_X, edge.AssignStmt_Lhs, edge.ValueSpec_Names, edge.BinaryExpr_X, edge.BinaryExpr_Y:
		return false
	case edge.AssignStmt_Rhs:
		name, ok := use.Parent().Node().(*ast.AssignStmt).Lhs[i].(*ast.Ident)
		return !ok || name.Name != "_"
	case edge.SelectorExpr_X:
		if use.Parent().ParentEdgeKind() != edge.CallExpr_Fun {
			return true
		}
		name := use.Parent().Node().(*ast.SelectorExpr).Sel.Name
		if name == "Detach" || name == "RequireGrad" {
			return f.ends(use.Parent().Parent(), method)
		}
		return name == method
	case edge.CallExpr_Args:
		call := use.Parent().Node().(*ast.CallExpr)
		name, _ := f.coreCall(call)
		if name == "" {
			return method != "Close" || !f.summaryOf(call).Borrows
		}
		return name == "Adopt" || name == "Replace"
	}
	return true
}

// neglect says where a duty is left undone, or returns "".
func (f *function) neglect(d duty) (where string) {
	call := d.at.Node()
	fn, g := f.enclosingFunc(d.at)
	from, ok := pointOf(g, call)
	if !ok {
		return ""
	}
	var endings []ast.Node
	for use := range fn.Preorder((*ast.Ident)(nil)) {
		v, _ := f.info.Uses[use.Node().(*ast.Ident)].(*types.Var)
		if !slices.Contains(d.holders, v) || within(call, use.Node()) || !f.ends(use, d.method) {
			continue
		}
		// An earlier use may have been deferred, or have given the value away.
		if use.Node().Pos() < call.Pos() {
			return ""
		}
		endings = append(endings, use.Node())
	}
	// What lives until main returns goes with the process.
	exits := f.object != nil && fn == f.at && f.object.Name() == "main" && f.pass.Pkg.Name() == "main"
	from.index++
	follow(from, func(n ast.Node) bool {
		if where != "" || slices.ContainsFunc(endings, func(e ast.Node) bool { return within(n, e) }) || d.excused != nil && within(d.excused, n) {
			return false
		}
		if within(n, call) {
			where = "before the loop's next turn"
		} else if _, ok := n.(*ast.ReturnStmt); ok && !exits {
			where = fmt.Sprintf("on the path that returns at line %d", f.pass.Fset.Position(n.Pos()).Line)
		}
		return true
	})
	if where != "" && len(endings) == 0 {
		return "on any path"
	}
	return where
}
