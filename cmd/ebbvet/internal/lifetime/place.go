package lifetime

import (
	"go/ast"
	"go/token"
	"go/types"
	"strings"
)

// element is the step of a path that stands for any index or key.
const element = "[]."

// A place is a variable or a part of one. Pointers count as what they point to.
// The zero place is unknown.
type place struct {
	root *types.Var
	path string // such as "layers.[].keys."
}

func (p place) known() bool            { return p.root != nil }
func (p place) then(step string) place { return place{p.root, p.path + step} }
func (p place) isElement() bool        { return strings.Contains(p.path, element) }
func (p place) isGlobal() bool         { return p.root.Kind() == types.PackageVar }

func (p place) contains(q place) bool {
	return p.known() && p.root == q.root && strings.HasPrefix(q.path, p.path)
}

func (p place) overlaps(q place) bool { return p.contains(q) || q.contains(p) }

func (c *checker) placeOf(e ast.Expr) place {
	var inner ast.Expr
	step := ""
	switch e := ast.Unparen(e).(type) {
	case *ast.Ident:
		if v, ok := c.info.ObjectOf(e).(*types.Var); ok && !v.IsField() && e.Name != "_" {
			return place{root: v}
		}
	case *ast.SelectorExpr:
		if s := c.info.Selections[e]; s == nil {
			inner = e.Sel
		} else if s.Kind() == types.FieldVal {
			inner, step = e.X, e.Sel.Name+"."
		}
	case *ast.IndexExpr:
		inner, step = e.X, element
	case *ast.SliceExpr:
		inner = e.X
	case *ast.StarExpr:
		inner = e.X
	case *ast.UnaryExpr:
		if e.Op == token.AND {
			inner = e.X
		}
	}
	if inner != nil {
		if p := c.placeOf(inner); p.known() {
			return p.then(step)
		}
	}
	return place{}
}

// parts returns the expressions whose very tensors are in the value of e: its
// elements if it is a literal or an append, and otherwise e itself.
func (c *checker) parts(e ast.Expr) []ast.Expr {
	var inner []ast.Expr
	switch e := ast.Unparen(e).(type) {
	case *ast.CompositeLit:
		inner = e.Elts
	case *ast.KeyValueExpr:
		inner = []ast.Expr{e.Value}
	case *ast.UnaryExpr:
		if e.Op != token.AND {
			return nil
		}
		inner = []ast.Expr{e.X}
	case *ast.CallExpr:
		if name, receiver := c.coreCall(e); name == "RequireGrad" && receiver != nil {
			inner = []ast.Expr{receiver}
		} else if c.builtin(e) == "append" || c.info.Types[e.Fun].IsType() {
			inner = e.Args
		} else {
			return []ast.Expr{e}
		}
	default:
		return []ast.Expr{e}
	}
	var all []ast.Expr
	for _, each := range inner {
		all = append(all, c.parts(each)...)
	}
	return all
}

// sources returns the places whose tensors are in the value of e.
func (c *checker) sources(e ast.Expr) (places []place) {
	for _, part := range c.parts(e) {
		if p := c.placeOf(part); p.known() && holdsTensors(c.info.TypeOf(part)) {
			places = append(places, p)
		}
	}
	return places
}

// reads reports whether n looks at the tensors in p.
func (c *checker) reads(n ast.Node, p place) (found bool) {
	ast.Inspect(n, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.AssignStmt:
			for _, e := range n.Rhs {
				found = found || c.reads(e, p)
			}
			return false
		case *ast.FuncLit:
			found = found || c.isReadFrom(point{block: c.graphs.FuncLit(n).Blocks[0]}, p).read
			return false
		case *ast.CallExpr:
			name := c.builtin(n)
			return name != "len" && name != "cap" && name != "clear"
		case ast.Expr:
			if q := c.placeOf(n); q.known() {
				found = found || p.overlaps(q)
				return false
			}
		}
		return !found
	})
	return found
}

// overwrites reports whether n gives all of p a new value.
func (c *checker) overwrites(n ast.Node, p place) bool {
	switch n := n.(type) {
	case *ast.AssignStmt:
		for _, e := range n.Lhs {
			if q := c.placeOf(e); q.contains(p) && !q.isElement() {
				return true
			}
		}
	case *ast.ValueSpec:
		return within(n, p.root)
	}
	return false
}
