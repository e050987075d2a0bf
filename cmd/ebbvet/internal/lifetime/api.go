package lifetime

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/types/typeutil"
)

const corePath = "github.com/ebbml/ebb"

func isCoreType(t types.Type, name string) bool {
	named, ok := types.Unalias(t).(*types.Named)
	return ok && named.Obj().Name() == name && named.Obj().Pkg() != nil && named.Obj().Pkg().Path() == corePath
}

func isScope(t types.Type) bool  { return isCoreType(t, "Scope") }
func isTensor(t types.Type) bool { return isCoreType(t, "Tensor") }

// holdsTensors reports whether t is a tensor, or is built of types that include one.
func holdsTensors(t types.Type) bool { return holds(t, map[types.Type]bool{}) }

func holds(t types.Type, seen map[types.Type]bool) bool {
	if t == nil || seen[t] || isScope(t) {
		return false
	}
	if isTensor(t) {
		return true
	}
	seen[t] = true
	switch t := t.Underlying().(type) {
	case *types.Struct:
		return slices.ContainsFunc(slices.Collect(t.Fields()), func(v *types.Var) bool { return holds(v.Type(), seen) })
	case *types.Tuple:
		return slices.ContainsFunc(slices.Collect(t.Variables()), func(v *types.Var) bool { return holds(v.Type(), seen) })
	case interface{ Elem() types.Type }:
		return holds(t.Elem(), seen)
	}
	return false
}

// isBareTensors reports whether t is a tensor or a slice of them.
func isBareTensors(t types.Type) bool {
	if slice, ok := types.Unalias(t).(*types.Slice); ok {
		t = slice.Elem()
	}
	return isTensor(t)
}

func handlesTensors(sig *types.Signature) bool {
	return holdsTensors(sig.Params()) || holdsTensors(sig.Results()) || sig.Recv() != nil && holdsTensors(sig.Recv().Type())
}

// coreCall returns the name of the function of the root package that e calls, or
// "", and the receiver if it is a method.
func (c *checker) coreCall(e ast.Node) (name string, receiver ast.Expr) {
	call, ok := e.(*ast.CallExpr)
	if !ok {
		return "", nil
	}
	fn := typeutil.StaticCallee(c.info, call)
	if fn == nil || fn.Pkg() == nil || fn.Pkg().Path() != corePath || c.functions[fn] != nil {
		return "", nil
	}
	return fn.Name(), c.receiver(call)
}

func (c *checker) receiver(call *ast.CallExpr) ast.Expr {
	if sel, ok := ast.Unparen(call.Fun).(*ast.SelectorExpr); ok {
		if s := c.info.Selections[sel]; s != nil && s.Kind() == types.MethodVal {
			return sel.X
		}
	}
	return nil
}

func (c *checker) opensScope(e ast.Expr) bool {
	name, _ := c.coreCall(ast.Unparen(e))
	return name == "NewScope" || name == "Child"
}

// builtin returns the name of the built-in function that is called, or "".
func (c *checker) builtin(call *ast.CallExpr) string {
	if b, ok := typeutil.Callee(c.info, call).(*types.Builtin); ok {
		return b.Name()
	}
	return ""
}

func within(n ast.Node, inner interface{ Pos() token.Pos }) bool {
	return n.Pos() <= inner.Pos() && inner.Pos() < n.End()
}
