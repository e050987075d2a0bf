package lifetime

import (
	"go/ast"
	"slices"
	"strings"
)

type ownerKey struct {
	store int
	path  string
}

// owner returns the scope that owns a tensor in one result of e, or in the part of
// that result which path names. It goes by the order of the source, not of the run.
func (f *function) owner(e ast.Expr, result int, path string) place {
	if lit := f.literal(e); lit != nil && path != "" {
		step, rest, _ := strings.Cut(path, ".")
		for _, elt := range lit.Elts {
			if pair, ok := elt.(*ast.KeyValueExpr); ok {
				if key, ok := pair.Key.(*ast.Ident); ok && key.Name == step {
					return f.owner(pair.Value, 0, rest)
				}
			}
		}
		if step+"." != element {
			return place{}
		}
	}
	for _, part := range f.parts(e) {
		var scope place
		if call, ok := part.(*ast.CallExpr); ok {
			scope = f.ownerOfResult(call, result)
		} else if p := f.placeOf(part); p.known() && holdsTensors(f.info.TypeOf(part)) {
			scope = f.ownerAt(p.then(path), part)
		}
		if scope.known() {
			return scope
		}
	}
	return place{}
}

func (f *function) literal(e ast.Expr) *ast.CompositeLit {
	if address, ok := ast.Unparen(e).(*ast.UnaryExpr); ok {
		e = address.X
	}
	lit, _ := ast.Unparen(e).(*ast.CompositeLit)
	return lit
}

// ownerAt returns the owner of what was last stored in p before n.
func (f *function) ownerAt(p place, n ast.Node) place {
	for i, s := range slices.Backward(f.stores) {
		if s.done > n.Pos() || !s.to.overlaps(p) || s.isSend() {
			continue
		}
		key := ownerKey{store: i}
		if s.to.contains(p) {
			key.path = p.path[len(s.to.path):]
		}
		if _, ok := s.at.Node().(*ast.RangeStmt); ok {
			key.path = element + key.path
		}
		scope, ok := f.owners[key]
		if !ok {
			scope = f.owner(s.value, s.result, key.path)
			f.owners[key] = scope
		}
		if scope.known() || s.to.contains(p) {
			return scope
		}
	}
	return place{}
}

func (f *function) ownerOfResult(call *ast.CallExpr, result int) place {
	switch name, receiver := f.coreCall(call); name {
	case "Keep":
		if r := f.regionOf(f.placeOf(receiver), call); r != nil && len(call.Args) == 1 && f.owner(call.Args[0], 0, "") == r.scope {
			return r.parent
		}
		return place{}
	case "Adopt":
		return f.placeOf(receiver)
	}
	return f.placeOf(f.maker(call, result))
}

// isManaged reports whether the code inside n may move or release a tensor in set.
func (f *function) isManaged(n ast.Node, set placeSet) (managed bool) {
	ast.Inspect(n, func(n ast.Node) bool {
		if call, ok := n.(*ast.CallExpr); ok && f.mayMove(call) {
			managed = managed || set.overlaps(f.sources(f.receiver(call))...)
			for _, arg := range call.Args {
				managed = managed || set.overlaps(f.sources(arg)...)
			}
		}
		return !managed
	})
	return managed
}
