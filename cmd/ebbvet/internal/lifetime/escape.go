package lifetime

import (
	"go/ast"
	"go/types"
	"slices"
)

// checkEscapes reports tensors that can still be reached after their region has
// released them.
func (f *function) checkEscapes() {
	for i, s := range f.stores {
		if _, ok := s.at.Node().(*ast.RangeStmt); ok {
			continue
		}
		r := f.releaser(f.owner(s.value, s.result, ""), s.target, append(f.sources(s.value), s.to))
		if r == nil || within(r.at.Node(), s.to.root) || !f.outlasts(s, r) {
			continue
		}
		// Only the last value in a variable is left when the region ends.
		if !s.isSend() && slices.ContainsFunc(f.stores[i+1:], func(later store) bool {
			return later.to.contains(s.to) && within(r.body(), later.target)
		}) {
			continue
		}
		target, scope := types.ExprString(s.target), r.scope.root.Name()
		switch {
		case s.isSend():
			f.report(s.target, "escape", "the tensor sent on %s is released when its %s region ends: send %s.Keep(t), or t.Detach() for the receiver to release",
				target, r.method, scope)
		case r.method == "Steps" && isTensor(f.info.TypeOf(s.target)) && !s.to.isElement():
			f.report(s.target, "carry", "%s is not carried, so it is released at the end of each turn: pass &%[1]s to Steps", target)
		case r.method == "StepsFunc":
			f.report(s.target, "carry", "%s is not carried, so it is released at the end of each turn: have the sequence of StepsFunc yield it", target)
		case r.method == "Steps":
			f.report(s.target, "escape", "the tensor stored in %s is released at the end of each turn: store %s.Keep(t), or carry it with StepsFunc", target, scope)
		default:
			f.report(s.target, "escape", "the tensor stored in %s is released when its %s region ends: store %s.Keep(t)", target, r.method, scope)
		}
	}
	for _, loop := range f.regions {
		if loop.isLoop() {
			f.checkReturnsFrom(loop)
		}
	}
}

func (f *function) checkReturnsFrom(loop *region) {
	for _, ret := range returns(loop.body()) {
		for _, e := range ret.Results {
			if f.releaser(f.owner(e, 0, ""), e, f.sources(e)) == loop {
				f.report(e, "escape", "the returned tensor is released as the return ends its turn of %s: return %s.Keep(t)", loop.method, loop.scope.root.Name())
			}
		}
	}
}

// checkReturnsPastClose reports a returned tensor whose scope has a deferred Close.
func (f *function) checkReturnsPastClose() {
	for at := range f.at.Preorder((*ast.DeferStmt)(nil)) {
		name, receiver := f.coreCall(at.Node().(*ast.DeferStmt).Call)
		scope := f.placeOf(receiver)
		block, ok := at.Parent().Node().(*ast.BlockStmt)
		if name != "Close" || !scope.known() || !ok {
			continue
		}
		for _, ret := range returns(block) {
			for _, e := range ret.Results {
				if ret.Pos() > at.Node().Pos() && f.owner(e, 0, "") == scope && !f.isManaged(block, f.aliases(block, f.sources(e)...)) {
					f.report(e, "escape", "the returned tensor is released by the deferred %s.Close(): make it in a scope of the caller's, or have that Adopt it",
						types.ExprString(receiver))
				}
			}
		}
	}
}

// releaser returns the region around n whose end releases a tensor that scope owns
// and that is held in the given places, or nil.
func (f *function) releaser(scope place, n ast.Node, held []place) *region {
	for r := f.regionOf(scope, n); r != nil; r = f.regionOf(r.parent, r.call) {
		set := f.aliases(r.body(), held...)
		if f.isManaged(r.body(), set) || r.isLoop() && f.mayCarryUnseen(r, set) {
			return nil
		}
		if !set.overlaps(f.handedUp(r)...) {
			return r
		}
	}
	return nil
}

// handedUp returns the places whose tensors go to the parent when r ends.
func (f *function) handedUp(r *region) (places []place) {
	var values []ast.Expr
	switch r.method {
	case "Steps":
		values = r.call.Args[1:]
	case "Tidy", "Tidy2", "TidyAll", "Formula", "Backward", "Checkpoint":
		for _, ret := range returns(r.body()) {
			values = append(values, ret.Results...)
		}
	}
	for _, e := range values {
		places = append(places, f.sources(e)...)
	}
	return places
}

// outlasts reports whether someone may look at the target of s after r has ended.
func (f *function) outlasts(s store, r *region) bool {
	if s.isSend() {
		return true
	}
	if f.isScratch(s.to, r) {
		return false
	}
	return f.isShared(s) || f.isReadAfter(r, s.to)
}

// isShared reports whether the target of s can be seen from outside the function.
func (f *function) isShared(s store) bool {
	if kind := s.to.root.Kind(); kind != types.ParamVar && kind != types.RecvVar {
		return s.to.isGlobal()
	}
	for e := s.target; ; {
		switch outer := ast.Unparen(e).(type) {
		case *ast.SelectorExpr:
			e = outer.X
		case *ast.IndexExpr:
			e = outer.X
		case *ast.StarExpr:
			return true
		default:
			return false
		}
		switch f.info.TypeOf(e).Underlying().(type) {
		case *types.Pointer, *types.Slice, *types.Map:
			return true
		}
	}
}

// isScratch reports whether r empties the slice that p is in, as code does that
// keeps a slice only for its capacity.
func (f *function) isScratch(p place, r *region) bool {
	for at := range r.at.Preorder((*ast.SliceExpr)(nil), (*ast.CallExpr)(nil)) {
		switch n := at.Node().(type) {
		case *ast.SliceExpr:
			if end, ok := n.High.(*ast.BasicLit); ok && end.Value == "0" && f.placeOf(n.X).contains(p) {
				return true
			}
		case *ast.CallExpr:
			if f.builtin(n) == "clear" && f.placeOf(n.Args[0]).contains(p) {
				return true
			}
		}
	}
	return false
}
