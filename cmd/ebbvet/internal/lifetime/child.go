package lifetime

import (
	"go/ast"
	"go/types"
	"slices"
)

// childNeedsClose reports whether it would be a mistake to leave a child for its
// parent to close.
func (f *function) childNeedsClose(d duty, parent ast.Expr) bool {
	p := f.placeOf(parent)
	if !p.known() || len(d.holders) == 0 || f.regionOf(p, parent) != nil || f.lendsTensors(place{root: d.holders[0]}) {
		return false
	}
	if p.path != "" || p.root.Kind() != types.LocalVar {
		return true
	}
	// Children pile up in a local scope only if many are opened.
	for outer := range d.at.Enclosing((*ast.ForStmt)(nil), (*ast.RangeStmt)(nil), (*ast.FuncLit)(nil)) {
		return f.longLived[p.root] && !within(outer.Node(), p.root)
	}
	return false
}

// lendsTensors reports whether tensors of a scope outlast its variable, so that it
// has to stay open.
func (f *function) lendsTensors(scope place) bool {
	for _, s := range f.stores {
		if f.owner(s.value, s.result, "") == scope && (s.isSend() || s.to.isGlobal() || s.to.root.Pos() < scope.root.Pos()) {
			return true
		}
	}
	for at := range f.at.Preorder((*ast.ReturnStmt)(nil)) {
		if slices.ContainsFunc(at.Node().(*ast.ReturnStmt).Results, func(e ast.Expr) bool { return f.owner(e, 0, "") == scope }) {
			return true
		}
	}
	return false
}

// refusalBranch returns the body of an if statement that checks the error of a new
// scope at once, or nil. A scope that was refused needs no Close.
func (f *function) refusalBranch(d duty) ast.Node {
	checked := false
	for next, ok := d.at.Parent().NextSibling(); ok; next, ok = next.NextSibling() {
		branch, isIf := next.Node().(*ast.IfStmt)
		for at := range next.Preorder((*ast.CallExpr)(nil)) {
			name, receiver := f.coreCall(at.Node())
			if name == "Err" && f.placeOf(receiver).root == d.holders[0] && (!isIf || at.Node().Pos() < branch.Body.Pos()) {
				checked = true
			}
		}
		if !checked {
			break
		}
		if isIf {
			return branch.Body
		}
	}
	return nil
}
