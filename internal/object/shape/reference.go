package shape

import (
	"maps"
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/kubewake/kubewake/internal/object/keypath"
)

// Reference is a place where a source's config names a field, for a [Schema] to check.
type Reference struct {
	// Key is the config key that holds it: keep, drop, filter or fieldSelector. It is changed for a path in changed().
	Key   string
	steps []keypath.Step
	// presence means that a filter only asks whether the field is there.
	presence bool
	// needed means that the filter is false unless the field equals one of values.
	needed bool
	// values are the constants that the field is compared with.
	values []ref.Val
}

// References returns the fields that Keep, Drop and Filter name. What does not compile names none.
func (o Options) References() []Reference {
	var all []Reference
	for i, path := range slices.Concat(o.Keep, o.Drop) {
		r := Reference{Key: "keep"}
		if i >= len(o.Keep) {
			r.Key = "drop"
		}
		if r.steps, _ = keypath.ParsePlain(path); r.steps != nil {
			all = append(all, r)
		}
	}
	if o.Filter == "" {
		return all
	}
	if f, err := compileFilter(o.Filter); err == nil {
		all = append(all, f.References...)
	}
	return all
}

// ChangedReference is for one reading of a path in changed().
func ChangedReference(steps []keypath.Step) Reference { return Reference{Key: "changed", steps: steps} }

// FieldReference is for one term of a field selector.
func FieldReference(field, value string) Reference {
	steps, _ := keypath.ParsePlain(field) // A field that is no path is the API server's to refuse.
	return Reference{Key: "fieldSelector", steps: steps, values: []ref.Val{types.String(value)}}
}

// under reports whether the reference is to a field with these keys, or to something in it.
func (r Reference) under(keys ...string) bool {
	return len(r.steps) >= len(keys) && slices.EqualFunc(r.steps[:len(keys)], keys, func(s keypath.Step, key string) bool { return s.Key == key })
}

// role is what a part of a filter means for the whole.
type role uint8

const (
	operand     role = iota // any value
	negated                 // a condition that may count when it is false
	alternative             // a condition that counts when it is true
	required                // a condition without which the filter is false
)

// scope holds the path that each variable stands for. One that stands for no path is absent.
type scope map[string][]keypath.Step

// path returns the field that an expression reads, if it is nothing but that.
func (vars scope) path(e ast.Expr) ([]keypath.Step, bool) {
	var from ast.Expr
	var last keypath.Step
	switch e.Kind() {
	case ast.IdentKind:
		steps, ok := vars[e.AsIdent()]
		return steps, ok
	case ast.SelectKind:
		from, last = e.AsSelect().Operand(), keypath.Step{Key: e.AsSelect().FieldName()}
	case ast.CallKind:
		call := e.AsCall()
		if name := call.FunctionName(); name != operators.Index && name != operators.OptIndex && name != operators.OptSelect {
			return nil, false
		}
		key, named := call.Args()[1].AsLiteral().(types.String)
		from, last = call.Args()[0], keypath.Step{Key: string(key), Every: !named, Quoted: named}
	default:
		return nil, false
	}
	steps, ok := vars.path(from)
	return append(slices.Clone(steps), last), ok
}

// finder collects the references of a filter.
type finder struct{ found []Reference }

func filterReferences(root ast.Expr) []Reference {
	var f finder
	f.visit(root, scope{"object": nil}, required)
	// Beside a has() of the same field, a comparison with null is only defensive.
	tested := map[string]bool{}
	for _, r := range f.found {
		tested[keypath.Format(r.steps)] = tested[keypath.Format(r.steps)] || r.presence
	}
	for i, r := range f.found {
		if tested[keypath.Format(r.steps)] {
			f.found[i].values = slices.DeleteFunc(r.values, isNull)
		}
	}
	return f.found
}

func isNull(v ref.Val) bool { return v.Type() == types.NullType }

func (f *finder) visit(e ast.Expr, vars scope, as role) {
	if steps, ok := vars.path(e); ok {
		r := Reference{Key: "filter", steps: steps, presence: e.Kind() == ast.SelectKind && e.AsSelect().IsTestOnly()}
		if as != operand && !r.presence {
			r.values = []ref.Val{types.True}
		}
		f.found = append(f.found, r)
		return
	}
	switch e.Kind() {
	case ast.SelectKind:
		f.visit(e.AsSelect().Operand(), vars, operand)
	case ast.ListKind:
		for _, element := range e.AsList().Elements() {
			f.visit(element, vars, operand)
		}
	case ast.CallKind:
		f.call(e.AsCall(), vars, as)
	case ast.ComprehensionKind:
		f.loop(e.AsComprehension(), vars)
	default:
	}
}

func (f *finder) call(call ast.CallExpr, vars scope, as role) {
	inner := operand
	switch name := call.FunctionName(); name {
	case operators.LogicalAnd:
		inner = max(as, negated)
	case operators.LogicalOr:
		inner = min(max(as, negated), alternative)
	case operators.LogicalNot:
		inner = negated
	case operators.Equals, operators.NotEquals, operators.In, operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals:
		equality := name == operators.Equals || name == operators.In
		for i, side := range call.Args() {
			steps, ok := vars.path(side)
			values := constants(call.Args()[1-i], name == operators.In)
			if !ok || len(values) == 0 || name == operators.In && i == 1 {
				continue
			}
			if name != operators.Equals || as < alternative {
				values = slices.DeleteFunc(values, isNull)
			}
			f.found = append(f.found, Reference{Key: "filter", steps: steps, values: values, needed: equality && as == required})
			return
		}
	}
	if call.IsMemberFunction() {
		f.visit(call.Target(), vars, operand)
	}
	for _, argument := range call.Args() {
		f.visit(argument, vars, inner)
	}
}

// constants returns an expression's value, or those of a list's elements, as far as they are written out.
func constants(e ast.Expr, list bool) []ref.Val {
	candidates := []ast.Expr{e}
	if list {
		candidates = e.AsList().Elements()
	}
	var values []ref.Val
	for _, c := range candidates {
		if c.Kind() == ast.LiteralKind {
			values = append(values, c.AsLiteral())
		}
	}
	return values
}

func (f *finder) loop(loop ast.ComprehensionExpr, vars scope) {
	f.visit(loop.IterRange(), vars, operand)
	f.visit(loop.AccuInit(), vars, operand)
	inner := maps.Clone(vars)
	for _, name := range []string{loop.IterVar(), loop.IterVar2(), loop.AccuVar()} {
		delete(inner, name)
	}
	switch steps, ok := vars.path(loop.IterRange()); {
	case ok && loop.HasIterVar2():
		inner[loop.IterVar2()] = append(slices.Clone(steps), keypath.Step{Every: true})
	case ok:
		inner[loop.IterVar()] = append(slices.Clone(steps), keypath.Step{Every: true, Loops: true})
	}
	f.visit(loop.LoopStep(), inner, operand)
	f.visit(loop.Result(), inner, operand)
}
