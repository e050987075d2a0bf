package lifetime

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"
)

// mayCarryUnseen reports whether a loop whose carry is not a plain list of addresses
// could reach a tensor in set.
func (f *function) mayCarryUnseen(loop *region, set placeSet) bool {
	if !slices.ContainsFunc(loop.call.Args[1:], func(e ast.Expr) bool { return !isAddress(ast.Unparen(e)) }) {
		return false
	}
	return slices.ContainsFunc(set, func(p place) bool { return !f.isOutOfReach(p, loop) })
}

func isAddress(n ast.Node) bool {
	unary, ok := n.(*ast.UnaryExpr)
	return ok && unary.Op == token.AND
}

// isOutOfReach reports whether p is a local tensor variable whose address is not
// taken, and that no closure outside the loop's body captures.
func (f *function) isOutOfReach(p place, loop *region) bool {
	if p.isGlobal() || !isTensor(p.root.Type()) {
		return false
	}
	for use := range f.at.Preorder((*ast.Ident)(nil)) {
		if f.info.Uses[use.Node().(*ast.Ident)] != p.root {
			continue
		}
		fn, _ := f.enclosingFunc(use)
		captured := !within(fn.Node(), p.root) && !within(loop.body(), use.Node())
		// A turn may also hand the tensor to whatever the sequence ranges over.
		handedOn := false
		if use.ParentEdgeKind() == edge.CallExpr_Args {
			call := use.Parent().Node().(*ast.CallExpr)
			name, _ := f.coreCall(call)
			handedOn = name == "" && !holdsTensors(f.info.TypeOf(call))
		}
		if captured || handedOn || isAddress(use.Parent().Node()) {
			return false
		}
	}
	return true
}

// checkLaggards reports a variable that is not carried and is left with the old value
// of one that is, as prev is by prev, x = x, next.
func (f *function) checkLaggards() {
	for _, r := range f.regions {
		if r.method != "Steps" || !r.scope.known() {
			continue
		}
		carried := placeSet(f.handedUp(r))
		for _, s := range f.stores {
			from := f.placeOf(s.value)
			if !within(r.body(), s.target) || within(r.body(), s.to.root) || !isTensor(f.info.TypeOf(s.target)) ||
				s.to.isElement() || carried.overlaps(s.to) || !slices.Contains(carried, from) {
				continue
			}
			both := placeSet{from, s.to}
			replaced, stillHeld := false, false
			for _, other := range f.stores {
				if within(r.body(), other.target) {
					replaced = replaced || other.to == from && other.done >= s.done && f.owner(other.value, other.result, "") == r.scope
					stillHeld = stillHeld || other.to == s.to && other.done > s.done || carried.overlaps(other.to) && both.overlaps(f.sources(other.value)...)
				}
			}
			if replaced && !stillHeld && !f.isManaged(r.body(), both) && !f.mayCarryUnseen(r, placeSet{s.to}) && f.outlasts(s, r) {
				f.report(s.target, "carry", "%s is not carried, so it is released at the end of each turn: pass &%[1]s to Steps", types.ExprString(s.target))
			}
		}
	}
}
