package lifetime

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/types/typeutil"
)

// findLongLived marks the variables and fields that are given a new plain scope,
// and the parameters of unexported functions that are only ever given those.
func (c *checker) findLongLived(root cursor) {
	c.longLived = map[types.Object]bool{}
	mark := func(targets, values []ast.Expr) {
		for i, value := range values {
			if object := c.variable(targets[i]); object != nil && c.opensScope(value) {
				c.longLived[object] = true
			}
		}
	}
	arguments := map[*types.Var][]ast.Expr{}
	for at := range root.Preorder() {
		switch n := at.Node().(type) {
		case *ast.AssignStmt:
			mark(n.Lhs, n.Rhs)
		case *ast.ValueSpec:
			mark(names(n), n.Values)
		case *ast.KeyValueExpr:
			mark([]ast.Expr{n.Key}, []ast.Expr{n.Value})
		case *ast.CallExpr:
			fn := typeutil.StaticCallee(c.info, n)
			// A method may also be called through an interface, and a test's calls are not typical.
			if fn == nil || fn.Exported() || fn.Signature().Recv() != nil || c.inTestFile(n.Pos()) {
				continue
			}
			for i, arg := range n.Args[:min(len(n.Args), fn.Signature().Params().Len())] {
				if param := fn.Signature().Params().At(i); isScope(param.Type()) {
					arguments[param] = append(arguments[param], arg)
				}
			}
		}
	}
	for size := -1; size != len(c.longLived); {
		size = len(c.longLived)
		for param, args := range arguments {
			if !slices.ContainsFunc(args, func(e ast.Expr) bool { return !c.longLived[c.variable(e)] }) {
				c.longLived[param] = true
			}
		}
	}
}

// variable returns the variable or field that e names, or nil.
func (c *checker) variable(e ast.Expr) types.Object {
	switch e := ast.Unparen(e).(type) {
	case *ast.Ident:
		return c.info.ObjectOf(e)
	case *ast.SelectorExpr:
		return c.info.ObjectOf(e.Sel)
	}
	return nil
}

// checkLoops reports assignments that orphan a tensor on each turn of a loop.
func (f *function) checkLoops() {
	for _, s := range f.stores {
		assign, ok := s.at.Node().(*ast.AssignStmt)
		loop := enclosingLoop(s.at)
		if !ok || loop == nil || within(loop, s.to.root) || s.to.isElement() || !isTensor(f.info.TypeOf(s.target)) {
			continue
		}
		scope := f.owner(s.value, s.result, "")
		maker := f.longLivedIn(loop, scope)
		if maker == nil || within(loop, scope.root) || !f.repeats(s, loop) || f.isAccountedFor(s, loop) {
			continue
		}
		target, name := types.ExprString(s.target), types.ExprString(maker)
		f.report(assign, "loop", "each iteration leaves the old %s in %s until a collection: to free it at once, loop with %[2]s.Steps(n, &%[1]s)", target, name)
	}
}

// enclosingLoop returns the innermost loop around at in the same function, or nil.
func enclosingLoop(at cursor) ast.Stmt {
	for outer := range at.Enclosing((*ast.ForStmt)(nil), (*ast.RangeStmt)(nil), (*ast.FuncLit)(nil)) {
		loop, _ := outer.Node().(ast.Stmt)
		return loop
	}
	return nil
}

// longLivedIn returns a mention of scope in n, if that scope is long-lived.
func (f *function) longLivedIn(n ast.Node, scope place) ast.Expr {
	for each := range ast.Preorder(n) {
		if e, ok := each.(ast.Expr); ok && scope.known() && f.placeOf(e) == scope && f.longLived[f.variable(e)] {
			return e
		}
	}
	return nil
}

// repeats reports whether s runs again and again. One under a condition, which may
// be true only once, counts if it builds on the old value.
func (f *function) repeats(s store, loop ast.Stmt) bool {
	var block []ast.Stmt
	switch parent := s.at.Parent().Node().(type) {
	case *ast.BlockStmt:
		block = parent.List
	case *ast.CaseClause:
		block = parent.Body
	case *ast.CommClause:
		block = parent.Body
	}
	if len(block) == 0 {
		return false
	}
	switch last := block[len(block)-1].(type) {
	case *ast.ReturnStmt:
		return false
	case *ast.BranchStmt:
		if last.Tok != token.CONTINUE {
			return false
		}
	}
	return s.at.Parent().Parent().Node() == loop || f.reads(s.value, s.to)
}

// isAccountedFor reports whether the loop releases, collects or carries the old values.
func (f *function) isAccountedFor(s store, loop ast.Stmt) bool {
	set := f.aliases(loop, s.to)
	for _, r := range f.regions {
		if r.at.Node() == loop && (f.mayCarryUnseen(r, set) || set.overlaps(f.handedUp(r)...)) {
			return true // checkOuterScopes has the better advice
		}
	}
	return f.isManaged(loop, set) || slices.ContainsFunc(f.stores, func(other store) bool {
		collects := other.to.isElement() || !isTensor(f.info.TypeOf(other.target))
		return collects && within(loop, other.target) && !within(loop, other.to.root) && set.overlaps(f.sources(other.value)...)
	})
}
