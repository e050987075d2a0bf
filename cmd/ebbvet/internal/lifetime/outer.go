package lifetime

import (
	"go/ast"
	"go/types"
	"slices"
)

// checkOuterScopes reports tensors that are made inside a region by the scope that
// the region was opened on, unless they are plainly meant to outlive it.
func (f *function) checkOuterScopes() {
	f.at.Inspect([]ast.Node{(*ast.CallExpr)(nil)}, func(at cursor) bool {
		call := at.Node().(*ast.CallExpr)
		var around []*region
		for _, r := range f.regions {
			if within(r.body(), call) {
				around = append(around, r)
			}
		}
		if len(around) == 0 {
			return true
		}
		maker := f.maker(call, 0)
		scope := f.placeOf(maker)
		i := slices.IndexFunc(around, func(r *region) bool { return r.parent == scope })
		if !scope.known() || scope.isElement() || i < 0 || f.isMeantToLast(at, around[i]) {
			return true
		}
		r, fix := around[len(around)-1], ""
		switch {
		case r.scope.known():
			fix = "use the region's scope, " + r.scope.root.Name()
		case r.isLoop():
			fix = "name the turn's scope, as in for _, s := range s." + r.method + "(...), and use it"
		default:
			fix = "name the function's scope parameter and use it"
		}
		f.report(call, "outer", "%s is outside this %s region, so the region does not free what it makes: %s",
			types.ExprString(maker), r.method, fix)
		return false // once for a formula
	})
}

// isMeantToLast reports whether the result of a call is stored outside r, or is
// moved or released by hand.
func (f *function) isMeantToLast(at cursor, r *region) bool {
	call := at.Node().(*ast.CallExpr)
	isIn := func(e ast.Expr) bool { return slices.Contains(f.parts(e), ast.Expr(call)) }
	for outer := range at.Parent().Enclosing((*ast.CallExpr)(nil)) {
		if outer := outer.Node().(*ast.CallExpr); f.mayMove(outer) && (isIn(f.receiver(outer)) || slices.ContainsFunc(outer.Args, isIn)) {
			return true
		}
	}
	if r.isLoop() && slices.ContainsFunc(returns(r.body()), func(ret *ast.ReturnStmt) bool { return slices.ContainsFunc(ret.Results, isIn) }) {
		return true
	}
	var held []place
	for _, s := range f.stores {
		if isIn(s.value) {
			held = append(held, s.to)
		}
	}
	set := f.aliases(r.body(), held...)
	if f.isManaged(r.body(), set) {
		return true
	}
	// A loop frees only the carried tensors that its turns made.
	if r.method == "Steps" && set.overlaps(f.handedUp(r)...) {
		return false
	}
	return slices.ContainsFunc(set, func(p place) bool { return !within(r.at.Node(), p.root) })
}
