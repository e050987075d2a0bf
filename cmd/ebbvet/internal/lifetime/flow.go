package lifetime

import (
	"go/ast"
	"go/types"

	"golang.org/x/tools/go/cfg"
)

// A point is a position in a control-flow graph, before one of a block's nodes.
type point struct {
	block *cfg.Block
	index int
}

// enclosingFunc returns the innermost function around at, and its graph.
func (c *checker) enclosingFunc(at cursor) (cursor, *cfg.CFG) {
	for fn := range at.Parent().Enclosing((*ast.FuncDecl)(nil), (*ast.FuncLit)(nil)) {
		if lit, ok := fn.Node().(*ast.FuncLit); ok {
			return fn, c.graphs.FuncLit(lit)
		}
		return fn, c.graphs.FuncDecl(fn.Node().(*ast.FuncDecl))
	}
	return cursor{}, nil
}

// pointOf returns the point before the node of g that n is a part of.
func pointOf(g *cfg.CFG, n ast.Node) (point, bool) {
	for _, block := range g.Blocks {
		for i, each := range block.Nodes {
			if block.Live && within(each, n) {
				return point{block, i}, true
			}
		}
	}
	return point{}, false
}

// follow visits the nodes on every path from a point. A path ends where visit
// returns false.
func follow(from point, visit func(ast.Node) bool) {
	seen := map[*cfg.Block]bool{}
paths:
	for todo := []point{from}; len(todo) > 0; todo = todo[1:] {
		at := todo[0]
		for _, n := range at.block.Nodes[at.index:] {
			if !visit(n) {
				continue paths
			}
		}
		for _, next := range at.block.Succs {
			if !seen[next] {
				seen[next] = true
				todo = append(todo, point{block: next})
			}
		}
	}
}

// A fate says whether, on some path, a value is read or lasts until a return.
type fate struct{ read, lasts bool }

func (c *checker) isReadFrom(from point, p place) (f fate) {
	follow(from, func(n ast.Node) bool {
		f.read = f.read || c.reads(n, p)
		if ret, ok := n.(*ast.ReturnStmt); ok {
			f.lasts = true
			f.read = f.read || len(ret.Results) == 0 && p.root.Kind() == types.ResultVar
		}
		return !f.read && !c.overwrites(n, p)
	})
	return f
}

// isReadAfter reports whether what p holds at the end of a region may be read later.
func (c *checker) isReadAfter(r *region, p place) bool {
	for at := r.at; ; {
		fn, g := c.enclosingFunc(at)
		if g == nil {
			return false
		}
		var from point
		if loop, ok := at.Node().(*ast.RangeStmt); ok {
			for _, block := range g.Blocks {
				if block.Stmt == loop && block.Kind == cfg.KindRangeLoop {
					from.block = block
				}
			}
		} else if from, ok = pointOf(g, at.Node()); ok {
			if c.overwrites(from.block.Nodes[from.index], p) {
				return false
			}
			from.index++
		}
		if from.block == nil {
			return false
		}
		f := c.isReadFrom(from, p)
		if f.read || !f.lasts || within(fn.Node(), p.root) {
			return f.read
		}
		at = fn
	}
}
