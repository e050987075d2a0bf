package lifetime

import (
	"fmt"
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/types/typeutil"
)

// A summary is what callers need to know of a function.
type summary struct {
	// Owners has, for each result, the index of the scope parameter that owns it, or -1.
	Owners []int
	// Moves is set if the function may release a tensor or change its owner.
	Moves bool
	// Borrows is set if the function only computes in the scopes that it is given, so
	// that closing them is still up to its caller.
	Borrows bool
}

// AFact implements analysis.Fact.
func (*summary) AFact() {}

func (s *summary) String() string {
	return fmt.Sprintf("owners %v, moves %t, borrows %t", s.Owners, s.Moves, s.Borrows)
}

func scopeParams(sig *types.Signature) (scopes []int) {
	for i := range sig.Params().Len() {
		if isScope(sig.Params().At(i).Type()) {
			scopes = append(scopes, i)
		}
	}
	return scopes
}

// conventional summarizes a function whose body is unknown: it makes its tensors
// in its only scope, and one that returns none may do anything with its arguments.
func conventional(sig *types.Signature) *summary {
	scopes := scopeParams(sig)
	s := &summary{Moves: !holdsTensors(sig.Results())}
	for result := range sig.Results().Variables() {
		owner := -1
		if len(scopes) == 1 && isBareTensors(result.Type()) {
			owner, s.Borrows = scopes[0], true
		}
		s.Owners = append(s.Owners, owner)
	}
	return s
}

func (c *checker) summaryOf(call *ast.CallExpr) *summary {
	if fn := typeutil.StaticCallee(c.info, call); fn != nil {
		fn = fn.Origin()
		if f := c.functions[fn]; f != nil {
			return f.summarize()
		}
		if s := new(summary); c.pass.ImportObjectFact(fn, s) {
			return s
		}
	}
	if c.info.Types[call.Fun].IsValue() {
		if sig, ok := c.info.TypeOf(call.Fun).Underlying().(*types.Signature); ok {
			return conventional(sig)
		}
	}
	return &summary{}
}

func (f *function) summarize() *summary {
	if f.summary != nil {
		return f.summary
	}
	sig, body := f.object.Signature(), f.at.Node().(*ast.FuncDecl).Body
	// This is what a recursive call sees.
	if f.summary = conventional(sig); body == nil {
		return f.summary
	}
	s := &summary{Owners: slices.Repeat([]int{-1}, sig.Results().Len()), Borrows: f.borrowsScopes()}
	params := slices.Collect(sig.Params().Variables())
	for _, ret := range returns(body) {
		for i := range s.Owners {
			if s.Owners[i] < 0 && holdsTensors(sig.Results().At(i).Type()) {
				if scope := f.ownerOfReturned(ret, i); scope.path == "" {
					s.Owners[i] = slices.Index(params, scope.root)
				}
			}
		}
	}
	for at := range f.at.Preorder((*ast.CallExpr)(nil)) {
		call := at.Node().(*ast.CallExpr)
		operands := append([]ast.Expr{f.receiver(call)}, call.Args...)
		if slices.ContainsFunc(operands, func(e ast.Expr) bool { return holdsTensors(f.info.TypeOf(e)) }) && f.mayMove(call) {
			s.Moves = true
		}
	}
	f.summary = s
	return s
}

// borrowsScopes reports whether f has scope parameters, and neither closes nor keeps
// them, nor leaves their tensors anywhere but in results that callers can follow.
func (f *function) borrowsScopes() bool {
	sig := f.object.Signature()
	for result := range sig.Results().Variables() {
		t := result.Type()
		_, isFunc := t.Underlying().(*types.Signature)
		isOpaque := isFunc || types.IsInterface(t) && t != types.Universe.Lookup("error").Type()
		if isOpaque || holdsTensors(t) && !isBareTensors(t) {
			return false
		}
	}
	scopes := scopeParams(sig)
	for _, i := range scopes {
		for use := range f.at.Preorder((*ast.Ident)(nil)) {
			if f.info.Uses[use.Node().(*ast.Ident)] == sig.Params().At(i) && f.ends(use, "Close") {
				return false
			}
		}
	}
	return len(scopes) > 0 && !slices.ContainsFunc(f.stores, func(s store) bool { return s.isSend() || f.isShared(s) })
}

func (f *function) ownerOfReturned(ret *ast.ReturnStmt, i int) (scope place) {
	results := f.object.Signature().Results()
	var from []place
	switch len(ret.Results) {
	case 0:
		from = []place{{root: results.At(i)}}
		scope = f.ownerAt(from[0], ret)
	case results.Len():
		scope, from = f.owner(ret.Results[i], 0, ""), f.sources(ret.Results[i])
	default:
		scope = f.owner(ret.Results[0], i, "")
	}
	if !scope.known() || f.isManaged(f.at.Node(), f.aliases(f.at.Node(), from...)) {
		return place{}
	}
	return scope
}

// maker returns the scope in which a call makes one of its results, or nil.
func (c *checker) maker(call *ast.CallExpr, result int) ast.Expr {
	name, receiver := c.coreCall(call)
	if name == "Keep" || name == "Adopt" {
		return nil
	}
	if receiver != nil {
		t := c.info.TypeOf(call)
		if tuple, ok := t.(*types.Tuple); ok && result < tuple.Len() {
			t = tuple.At(result).Type()
		}
		if isScope(c.info.TypeOf(receiver)) && isBareTensors(t) {
			return receiver
		}
		return nil
	}
	if owners := c.summaryOf(call).Owners; result < len(owners) && 0 <= owners[result] && owners[result] < len(call.Args) {
		// A method expression, or a call that spreads results, shifts the arguments.
		if arg := call.Args[owners[result]]; isScope(c.info.TypeOf(arg)) {
			return arg
		}
	}
	return nil
}

// mayMove reports whether a call may release its operands or change their owners.
func (c *checker) mayMove(call *ast.CallExpr) bool {
	switch name, _ := c.coreCall(call); name {
	case "Keep", "Adopt", "Replace", "Detach", "Release":
		return true
	case "":
		fn := typeutil.StaticCallee(c.info, call)
		if fn != nil && fn.Pkg() != c.pass.Pkg && !handlesTensors(fn.Signature()) {
			return false // it sees them as values of type any, as fmt.Println does
		}
		return c.summaryOf(call).Moves
	}
	return false
}
