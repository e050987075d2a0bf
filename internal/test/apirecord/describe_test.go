package apirecord

import (
	"fmt"
	"go/types"
	"regexp"
	"slices"
	"strings"
)

// hidden stands for a type that users cannot name.
const hidden = "<hidden>"

var (
	unexportedType = regexp.MustCompile(`\w+\.[a-z]\w*|` + hidden + `\.\w+`)
	// Other structs may gain a field that stops them being comparable.
	promisedComparable = []string{"ebb.Scope", "ebb.Stats", "ebb.Tensor"}
)

func isInternal(p *types.Package) bool { return strings.Contains(p.Path()+"/", "/internal/") }

// describePackage gives a line to each part of a declaration that can be added without
// harm, so that a change breaks users' programs only if a line goes.
func describePackage(p *types.Package) (lines []string) {
	for _, name := range p.Scope().Names() {
		object := p.Scope().Lookup(name)
		if !object.Exported() {
			continue
		}
		switch object := object.(type) {
		case *types.Const:
			lines = append(lines, fmt.Sprintf("const %s %s = %s", name, spell(object.Type()), object.Val()))
		case *types.Var:
			lines = append(lines, fmt.Sprintf("var %s %s", name, spell(object.Type())))
		case *types.Func:
			lines = append(lines, "func "+name+signature(object.Signature()))
		case *types.TypeName:
			lines = append(lines, describeType(object)...)
		}
	}
	return lines
}

func describeType(object *types.TypeName) (lines []string) {
	name := object.Name()
	if object.IsAlias() {
		return []string{fmt.Sprintf("type %s = %s", name, spell(types.Unalias(object.Type())))}
	}
	t := object.Type().(*types.Named)
	declared := "type " + name + typeParameters(t.TypeParams()) + " "
	switch underlying := t.Underlying().(type) {
	case *types.Interface:
		return describeInterface(declared, name, underlying)
	case *types.Struct:
		lines = append(describeFields(name, underlying), declared+"struct")
		if slices.Contains(promisedComparable, spell(t)) && types.Comparable(t) {
			lines = append(lines, declared+"is comparable")
		}
	case *types.Signature:
		// Users cannot write an option that takes a hidden type, so that type may change.
		spelled := spell(underlying)
		if spelled == "func(*"+hidden+")" {
			spelled = "option"
		}
		lines = []string{declared + spelled}
	default:
		lines = []string{declared + spell(underlying)}
	}
	onValues := types.NewMethodSet(t)
	for method := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		receiver := name
		if onValues.Lookup(method.Obj().Pkg(), method.Obj().Name()) == nil {
			receiver = "(*" + name + ")"
		}
		// An embedded field that has a line of its own stands for its methods.
		path := method.Index()
		if method.Obj().Exported() && (len(path) == 1 || !t.Underlying().(*types.Struct).Field(path[0]).Exported()) {
			lines = append(lines, "method "+receiver+"."+method.Obj().Name()+signature(method.Type().(*types.Signature)))
		}
	}
	return lines
}

func describeFields(name string, fields *types.Struct) (lines []string) {
	for field := range fields.Fields() {
		inner := field.Type()
		if pointer, ok := inner.(*types.Pointer); ok {
			inner = pointer.Elem()
		}
		promoted, isStruct := inner.Underlying().(*types.Struct)
		switch {
		case field.Exported() && field.Embedded():
			lines = append(lines, fmt.Sprintf("field %s embeds %s", name, spell(field.Type())))
		case field.Exported():
			lines = append(lines, fmt.Sprintf("field %s.%s %s", name, field.Name(), spell(field.Type())))
		case field.Embedded() && isStruct:
			lines = append(lines, describeFields(name, promoted)...)
		}
	}
	return lines
}

// describeInterface gives one line in all to an interface that users can implement,
// since a new method would break them.
func describeInterface(declared, name string, t *types.Interface) (lines []string) {
	if !t.IsMethodSet() {
		// A constraint may come to allow more types.
		for term := range strings.SplitSeq(strings.TrimSuffix(strings.TrimPrefix(spell(t), "interface{"), "}"), " | ") {
			lines = append(lines, declared+"allows "+term)
		}
		return lines
	}
	var methods []string
	for method := range t.Methods() {
		if method.Exported() {
			methods = append(methods, method.Name()+signature(method.Signature()))
		}
	}
	if len(methods) == t.NumMethods() {
		return []string{declared + "interface{" + strings.Join(methods, "; ") + "}"}
	}
	for _, method := range methods {
		lines = append(lines, "method "+name+"."+method)
	}
	return append(lines, declared+"sealed interface")
}

// signature leaves out the names of parameters, which callers do not depend on.
func signature(f *types.Signature) string {
	list := func(tuple *types.Tuple) (spelled []string) {
		for v := range tuple.Variables() {
			spelled = append(spelled, spell(v.Type()))
		}
		return spelled
	}
	parameters, results := list(f.Params()), list(f.Results())
	if last := len(parameters) - 1; f.Variadic() {
		parameters[last] = "..." + strings.TrimPrefix(parameters[last], "[]")
	}
	text := typeParameters(f.TypeParams()) + "(" + strings.Join(parameters, ", ") + ")"
	switch len(results) {
	case 0:
		return text
	case 1:
		return text + " " + results[0]
	}
	return text + " (" + strings.Join(results, ", ") + ")"
}

func typeParameters(list *types.TypeParamList) string {
	var spelled []string
	for p := range list.TypeParams() {
		spelled = append(spelled, p.Obj().Name()+" "+spell(p.Constraint()))
	}
	if spelled == nil {
		return ""
	}
	return "[" + strings.Join(spelled, ", ") + "]"
}

func spell(t types.Type) string {
	if f, ok := t.(*types.Signature); ok {
		return "func" + signature(f)
	}
	return unexportedType.ReplaceAllString(types.TypeString(t, func(p *types.Package) string {
		if isInternal(p) {
			return hidden
		}
		return p.Name()
	}), hidden)
}
