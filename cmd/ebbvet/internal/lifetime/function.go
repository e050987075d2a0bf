package lifetime

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// A function is an outermost function, with the literals inside it.
type function struct {
	*checker
	at     cursor
	object *types.Func // nil for a literal

	regions []*region
	stores  []store // in source order
	summary *summary
	// owners remembers the owner of what each store stores.
	owners map[ownerKey]place
}

// A region is the body of a Steps loop, or the function given to a method such as Tidy.
type region struct {
	at     cursor // a function literal or a range statement
	call   *ast.CallExpr
	method string
	scope  place // its own, unless that has no name
	parent place // the scope that it was opened on
}

func (r *region) isLoop() bool { return r.method == "Steps" || r.method == "StepsFunc" }

func (r *region) body() *ast.BlockStmt {
	if loop, ok := r.at.Node().(*ast.RangeStmt); ok {
		return loop.Body
	}
	return r.at.Node().(*ast.FuncLit).Body
}

// A store is an assignment, declaration or send of something that holds tensors.
type store struct {
	at     cursor
	target ast.Expr
	to     place
	value  ast.Expr
	result int       // which of the value's results
	done   token.Pos // from where on the target has the value
}

func (s store) isSend() bool {
	_, ok := s.at.Node().(*ast.SendStmt)
	return ok
}

func (c *checker) newFunction(at cursor) *function {
	f := &function{checker: c, at: at, owners: map[ownerKey]place{}}
	if decl, ok := at.Node().(*ast.FuncDecl); ok {
		f.object, _ = c.info.Defs[decl.Name].(*types.Func)
	}
	for each := range at.Preorder() {
		switch n := each.Node().(type) {
		case *ast.AssignStmt:
			f.addStores(each, n.Lhs, n.Rhs, n.End())
		case *ast.ValueSpec:
			f.addStores(each, names(n), n.Values, n.End())
		case *ast.SendStmt:
			f.addStores(each, []ast.Expr{n.Chan}, []ast.Expr{n.Value}, n.End())
		case *ast.RangeStmt:
			if name, _ := c.coreCall(ast.Unparen(n.X)); name == "Steps" || name == "StepsFunc" {
				f.addRegion(each, ast.Unparen(n.X).(*ast.CallExpr), n.Value)
			} else if n.Value != nil {
				f.addStores(each, []ast.Expr{n.Value}, []ast.Expr{n.X}, n.X.End())
			}
		case *ast.FuncLit:
			// Every method of the core that lends a function a scope opens a region.
			_, receiver := c.coreCall(each.Parent().Node())
			if params := n.Type.Params.List; receiver != nil && len(params) > 0 && isScope(c.info.TypeOf(params[0].Type)) {
				var scope ast.Expr
				if len(params[0].Names) == 1 {
					scope = params[0].Names[0]
				}
				f.addRegion(each, each.Parent().Node().(*ast.CallExpr), scope)
			}
		}
	}
	return f
}

func names(spec *ast.ValueSpec) (all []ast.Expr) {
	for _, name := range spec.Names {
		all = append(all, name)
	}
	return all
}

func (f *function) addRegion(at cursor, call *ast.CallExpr, scope ast.Expr) {
	method, receiver := f.coreCall(call)
	f.regions = append(f.regions, &region{at, call, method, f.placeOf(scope), f.placeOf(receiver)})
}

func (f *function) addStores(at cursor, targets, values []ast.Expr, done token.Pos) {
	for i, target := range targets {
		s := store{at: at, target: target, to: f.placeOf(target), done: done}
		switch len(values) {
		case len(targets):
			s.value = values[i]
		case 1:
			s.value, s.result = values[0], i
		default:
			continue
		}
		if s.to.known() && holdsTensors(f.info.TypeOf(target)) {
			f.stores = append(f.stores, s)
		}
	}
}

// regionOf returns the region that a scope belongs to, if n is inside it.
func (f *function) regionOf(scope place, n ast.Node) *region {
	for _, r := range f.regions {
		if scope.known() && r.scope == scope && within(r.body(), n) {
			return r
		}
	}
	return nil
}

// A placeSet is places that may hold the same tensors.
type placeSet []place

func (set placeSet) overlaps(others ...place) bool {
	return slices.ContainsFunc(others, func(p place) bool { return slices.ContainsFunc(set, p.overlaps) })
}

// aliases adds to some places those that are copied to or from them inside n.
func (f *function) aliases(n ast.Node, places ...place) placeSet {
	set := placeSet(slices.Clone(places))
	for size := 0; size != len(set); {
		size = len(set)
		for _, s := range f.stores {
			if !within(n, s.target) {
				continue
			}
			for _, from := range f.sources(s.value) {
				if set.overlaps(from) && !slices.Contains(set, s.to) {
					set = append(set, s.to)
				}
				if set.overlaps(s.to) && !slices.Contains(set, from) {
					set = append(set, from)
				}
			}
		}
	}
	return set
}

// returns lists the return statements of a function, without those of its literals.
func returns(body *ast.BlockStmt) (all []*ast.ReturnStmt) {
	ast.Inspect(body, func(n ast.Node) bool {
		if ret, ok := n.(*ast.ReturnStmt); ok {
			all = append(all, ret)
		}
		_, nested := n.(*ast.FuncLit)
		return !nested
	})
	return all
}
